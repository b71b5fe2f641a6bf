"""A long table, with a row for each sample and cell type, as Seurat's `table()` and dplyr's `count()` give."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .._labels import header_words, names_ids, refuse_two_spellings, text_index
from .._messages import listing
from .._slots.read.counts import check_size
from ._matrix import BLANK_CORNERS, numbers, text_columns
from ._sheet import Sheet

_CELL_TYPE = re.compile(r"type|(.* )?(cell ?type|cluster|annotation|population)s?( .*)?")


def long_columns(sheet: Sheet, samples: pd.DataFrame) -> list[str] | None:
    """The columns of samples, types and counts if the table is a long one."""
    cells = sheet.cells.iloc[:, int(sheet.cells.columns[0] in BLANK_CORNERS) :]
    if cells.shape[1] != 3 or not cells.columns.is_unique or (are_text := text_columns(cells)).all():
        return None
    count = cells.columns[~are_text][-1]
    keys = list(cells.columns.drop(count))
    first, second = (text_index(cells[key]) for key in keys)
    is_type = [bool(_CELL_TYPE.fullmatch(header_words(key))) for key in keys]
    if first.is_unique or second.is_unique or not (are_text[1:].any() or any(is_type) or count in ("Freq", "n")):
        return None
    ids = text_index([*samples.index, *samples.to_numpy().ravel()])
    is_listed = [labels.isin(ids).all() for labels in (first, second)]
    for is_sample in [is_listed, is_type[::-1], [names_ids(key, "donor", "sample") for key in keys]]:
        if is_sample[0] != is_sample[1]:
            return [*(keys if is_sample[0] else keys[::-1]), count]
    raise ValueError(
        f"{sheet.name} is a long table, which does not say whether {keys[0]!r} ({listing(first.unique(), 3)}) or "
        f"{keys[1]!r} ({listing(second.unique(), 3)}) holds the samples. Name the columns of samples, cell types and "
        f"counts, in that order: `long={[*keys, count]}` or `long={[*keys[::-1], count]}`."
    )


def widened(sheet: Sheet, columns: Sequence[str]) -> Sheet:
    """Samples × cell types. A pair without a row has no cells."""
    cells = sheet.cells
    if len(columns) != 3 or len(set(columns)) != 3 or any(list(cells.columns).count(name) != 1 for name in columns):
        raise ValueError(
            f"`long` must name three columns of {sheet.name}: the samples, the cell types and the counts. It has "
            f"{listing(filter(None, cells.columns), 20)}."
        )
    sample, cell_type = (text_index(cells[name].astype(object).where(cells[name].notna(), "")) for name in columns[:2])
    if (blank := (sample == "") | (cell_type == "")).any():
        raise ValueError(f"Row {blank.argmax() + 1} under the header of {sheet.name} lacks its sample or cell type.")
    (rows, samples), (places, cell_types) = sample.factorize(), cell_type.factorize()
    check_size(len(samples), len(cell_types))
    refuse_two_spellings(columns[0], list(samples))
    refuse_two_spellings(columns[1], list(cell_types))
    if (again := pd.Index(rows * len(cell_types) + places).duplicated()).any():
        raise ValueError(
            f"{sheet.name} has several rows for {sample[again][0]!r} and {cell_type[again][0]!r}. If another column "
            f"tells them apart, make it a part of the names in {columns[0]!r}."
        )
    counts = np.zeros((len(samples), len(cell_types)))
    counts[rows, places] = numbers(cells[[columns[2]]].set_axis(sample), sheet, "sample").iloc[:, 0]
    return replace(sheet, cells=pd.DataFrame(counts, samples, cell_types))
