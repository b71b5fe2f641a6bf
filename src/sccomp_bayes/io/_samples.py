"""The table of covariates that comes with a count or bulk table."""

import re

import numpy as np
import pandas as pd

from .._messages import listing, warn
from .._slots.labels import text_index
from .._slots.metadata import has_row_numbers, joined_ids, rows_for
from ._numbers import MISSING, decimal_mark, is_number, parse_numbers
from ._sheet import Sheet, Source, names_ids, read_sheet

_GROUP_WORDS = "batch|replicate|lane|plate|pool|site|centre|center|family|litter|cage"
_UNKNOWN = re.compile(r"unknown|unk|missing|none|na|n\.a\.?|n/a|not (available|reported|known|recorded)|[-–—?.]+", re.I)


def read_samples(
    source: Source | None, samples: pd.Index, other_axis: pd.Index, encoding: str, decimal: str | None
) -> pd.DataFrame:
    """A row of covariates for each of `samples`. Ids that match `other_axis` instead show a transposed table."""
    if source is None:
        return pd.DataFrame(index=samples)
    if isinstance(source, pd.DataFrame):
        return _join(_indexed_frame(source, samples), samples, other_axis, "`samples`")
    sheet = read_sheet(source, encoding, decimal, ids=set(samples))
    rows = _join(_indexed_sheet(sheet.cells, samples), samples, other_axis, sheet.name)
    return pd.DataFrame({name: _typed(column, sheet) for name, column in rows.items()}, index=samples)


def _join(table: pd.DataFrame, samples: pd.Index, other_axis: pd.Index, name: str) -> pd.DataFrame:
    ids = text_index(table.index)
    if not samples.isin(ids).any() and other_axis.isin(ids).any():
        raise ValueError(
            f"The ids of {name} are on the other axis of the table, which seems to be transposed. "
            "Count tables have a row a sample; bulk tables have a column a sample."
        )
    return rows_for(samples, table, name)


def _id_column(table: pd.DataFrame, samples: pd.Index) -> int | None:
    """The column that names the most samples. Numbers count only under a name for ids: an age can match by chance."""
    matches = [
        samples.isin(ids := text_index(column)).sum() * (names_ids(str(name)) or not all(map(is_number, ids)))
        for name, column in table.items()
    ]
    return int(np.argmax(matches)) if any(matches) else None


def _by_column(table: pd.DataFrame, place: int) -> pd.DataFrame:
    return table.iloc[:, np.arange(table.shape[1]) != place].set_axis(text_index(table.iloc[:, place]))


def _indexed_frame(table: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    if table.index.nlevels > 1:
        return table.set_axis(joined_ids(table.index.to_frame()))
    is_numbered = table.index.name is None and table.index.dtype.kind == "i"
    if not is_numbered and samples.isin(text_index(table.index)).any():
        return table
    if (place := _id_column(table, samples)) is not None:
        return _by_column(table, place)
    if has_row_numbers(table) and set(samples) != set(text_index(table.index)):
        raise ValueError(
            f"`samples` has no index or column with the ids {listing(samples)}. Rows are matched by id, never by order."
        )
    return table


def _indexed_sheet(cells: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    first = cells.iloc[:, 0]
    is_numbered = first.name == "" and all(map(str.isdecimal, first))
    place = _id_column(cells, samples) if is_numbered or not samples.isin(first).any() else 0
    table = _by_column(cells, place or 0)
    if place and is_numbered:
        table = table.iloc[:, 1:]
    if (unnamed := table.columns == "").any():
        raise ValueError(
            f"A column of the samples table has no name; it holds {listing(table.loc[:, unnamed].iloc[:, 0])}."
        )
    return table


def _typed(column: pd.Series, sheet: Sheet) -> pd.Series:
    """Numbers where a column holds quantities, and text as it was typed everywhere else."""
    where = f"Column {column.name!r} of {sheet.name}"
    texts = [text for text in column.unique() if text not in MISSING]
    numbers = [text for text in texts if is_number(text)]
    words = [text for text in texts if not is_number(text)]
    is_id = names_ids(str(column.name), _GROUP_WORDS) or any(re.fullmatch(r"0\d+|\d{16,}", text) for text in numbers)

    if numbers and not is_id and all(map(_UNKNOWN.fullmatch, words)) and (not words or len(numbers) > 2):
        if words:
            warn(f"{where} holds numbers, so {listing(words)} is read as missing for {_having(column, words)}.")
        mark = sheet.decimal or decimal_mark(numbers, sheet.separator, where)
        values = pd.Series(parse_numbers(column, mark), column.index)
        if (unread := values.isna() & column.isin(numbers)).any():
            raise ValueError(f"{where} has {listing(column[unread])}, which is no number with `decimal={mark!r}`.")
        return values.astype(np.int64) if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values

    if texts and {text.lower() for text in texts} <= {"true", "false"}:
        return column.str.lower().map({"true": True, "false": False})
    if not is_id and numbers and words and column.isin(numbers).sum() >= column.isin(words).sum():
        warn(
            f"{where} is read as text, because of {listing(words)} for {_having(column, words)}. "
            "If it holds quantities, correct those, or a model will take each value for a group of its own."
        )
    if marks := [text for text in column.unique() if text and text in MISSING]:
        warn(f"{where} has {listing(marks)}, which is kept as text. Empty those cells if they mean a missing value.")
    return column.where(column != "")


def _having(column: pd.Series, texts: list[str]) -> str:
    return listing(column.index[column.isin(texts)])
