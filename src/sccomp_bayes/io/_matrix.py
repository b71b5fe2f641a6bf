"""A table of numbers with named rows and columns, from a file or a DataFrame."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._labels import as_text, names_ids, text_index
from .._messages import listing, warn
from .._slots.read.counts import refuse_entries
from .._slots.read.metadata import has_row_numbers, joined_ids
from ._numbers import MISSING, decimal_mark, is_number, parse_numbers
from ._sheet import ID_KINDS, Sheet, Source, read_sheet

_BLANK_CORNERS = ("", "#", "X", "index", "Unnamed: 0")  # what pandas and R call a column that had no name
_FEATURE_COUNTS = ["Chr", "Start", "End", "Strand", "Length"]


@dataclass(frozen=True)
class Matrix:
    """`values` are floats, NaN where missing. `notes` are the columns of text between the row names and them."""

    name: str
    values: pd.DataFrame
    notes: pd.DataFrame


def read_matrix(source: Source, argument: str, row: str, encoding: str, decimal: str | None) -> Matrix:
    """Read the table given as `argument`, in which a row is a `row`: "sample" or "gene"."""
    if isinstance(source, pd.DataFrame):
        name, cells, separator = f"`{argument}`", _labelled_frame(source, row), ","
    else:
        sheet = read_sheet(source, encoding, decimal, numeric=True)
        name, cells, separator, decimal = sheet.name, _labelled_sheet(sheet, row), sheet.separator, sheet.decimal
    if cells.empty:
        raise ValueError(f"{name} is empty: it has {len(cells)} rows and {cells.shape[1]} columns of values.")
    if (unnamed := cells.index == "").any():
        raise ValueError(f"Row {unnamed.argmax() + 1} under the header of {name} names no {row}. Name or remove it.")
    if (unnamed := cells.columns == "").any():
        raise ValueError(f"Column {unnamed.argmax() + 2} of {name} has values but no name. Name or remove it.")

    n_notes = len(_FEATURE_COUNTS) if list(cells.columns[: len(_FEATURE_COUNTS)]) == _FEATURE_COUNTS else 0
    while n_notes < cells.shape[1] - 1 and _is_text(cells.iloc[:, n_notes]):
        n_notes += 1
    return Matrix(name, _numbers(cells.iloc[:, n_notes:], name, separator, decimal), cells.iloc[:, :n_notes])


def _is_text(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return False
    texts = {as_text(value) for value in column.dropna().unique()} - MISSING
    return 2 * sum(any(map(str.isalpha, text)) and not is_number(text) for text in texts) > len(texts)


def _labelled_frame(frame: pd.DataFrame, row: str) -> pd.DataFrame:
    if frame.shape[1] > 1 and frame.index.name is None and frame.index.dtype.kind == "i":
        first = frame.iloc[:, 0]
        if _names_rows(first.name, row) or (has_row_numbers(frame) and _is_text(first)):
            frame = frame.iloc[:, 1:].set_axis(pd.Index(first))
    if frame.index.nlevels == 1 and frame.index.hasnans:
        raise ValueError(
            f"A {row} has no name in the index. If it is called NA, pandas took that for a missing value: "
            "pass the file's path instead, or read it with `keep_default_na=False`."
        )
    rows = joined_ids(frame.index.to_frame()) if frame.index.nlevels > 1 else text_index(frame.index)
    columns = ["|".join(map(as_text, name)) for name in frame.columns] if frame.columns.nlevels > 1 else frame.columns
    return frame.set_axis(rows).set_axis(text_index(columns), axis=1)


def _labelled_sheet(sheet: Sheet, row: str) -> pd.DataFrame:
    cells = sheet.cells
    if cells.shape[1] > 2 and _numbers_its_rows(cells, row):
        cells = cells.iloc[:, 1:]
    named = [place for place, name in enumerate(cells.columns) if _names_rows(name, row)]
    named = [place for place in named if not all(is_number(as_text(cell)) for cell in cells.iloc[:, place])]
    if named and cells.columns[0] and not _names_rows(cells.columns[0], row) and all(map(is_number, cells.iloc[:, 0])):
        cells = cells.iloc[:, [named[0], *np.delete(np.arange(cells.shape[1]), named[0])]]
    corner, names, labels = cells.columns[0], cells.columns[1:], text_index(cells.iloc[:, 0])
    if corner not in _BLANK_CORNERS and not _names_rows(corner, row):
        if all(map(is_number, names)) and list(names) != [str(number) for number in range(len(names))]:
            raise ValueError(
                f"{sheet.name} seems to have no header: it starts with {listing(cells.columns)}. Add one; if these "
                f"numbers are the columns' names, call the first column {row!r}."
            )
        if all(is_number(label) and not re.match(r"0\d", label) for label in labels):
            raise ValueError(
                f"The first column of {sheet.name}, {corner!r}, holds numbers where each {row}'s name belongs. Add a "
                f"column of names; if these are the names, call the column {row!r}."
            )
    cells = cells.iloc[:, 1:].set_axis(labels).set_axis(text_index(names), axis=1)

    end = len(cells)
    while end and all(pd.isna(cell) or cell == "" for cell in cells.iloc[end - 1]):
        end -= 1
    if 0 < end < len(cells):
        warn(f"The last rows of {sheet.name} have no values, and are left out: {listing(labels[end:])}.")
        return cells.iloc[:end]
    return cells


def _numbers_its_rows(cells: pd.DataFrame, row: str) -> bool:
    """Whether the first column is the row numbers that pandas and R write before a column of names."""
    first, second = cells.iloc[:, 0], cells.iloc[:, 1]
    if first.name not in _BLANK_CORNERS or not all(cell.isdecimal() for cell in first):
        return False
    if min(map(int, first)) > 1 or max(map(int, first)) > 10 * len(first):  # ids that are numbers, such as Entrez's
        return False
    return _names_rows(second.name, row) or (_is_text(second) and second.is_unique)


def _numbers(cells: pd.DataFrame, name: str, separator: str, decimal: str | None) -> pd.DataFrame:
    is_parsed = np.array([dtype.kind in "iuf" for dtype in cells.dtypes])
    if is_parsed.all():
        return pd.DataFrame(cells.to_numpy(np.float64, na_value=np.nan), cells.index, cells.columns)
    values = np.empty(cells.shape, order="F")
    values[:, is_parsed] = cells.loc[:, is_parsed].to_numpy(np.float64, na_value=np.nan)

    written = cells.loc[:, ~is_parsed]
    codes, uniques = pd.factorize(written.to_numpy(object).ravel())
    codes, texts = codes.reshape(written.shape), [*(as_text(value).strip() for value in uniques), ""]
    numbers = [text for text in texts if is_number(text)]
    decimal = decimal or decimal_mark(numbers, separator, name)
    found = parse_numbers(texts, decimal)
    is_wrong = np.isnan(found) & np.array([text not in MISSING for text in texts])
    fix = "Apart from the header and the first column, the table must hold only numbers."
    refuse_entries(written, is_wrong[codes], f"{name} has text", fix)
    values[:, ~is_parsed] = found[codes]
    return pd.DataFrame(values, cells.index, cells.columns, copy=False)


def _names_rows(header: object, row: str) -> bool:
    return names_ids(header, *ID_KINDS[row])
