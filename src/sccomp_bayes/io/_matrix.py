"""A table with named rows and columns, from a file or a DataFrame, and the parts of it that the user has chosen."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._labels import MISSING_WORDS, as_list, as_text, names_ids, text_index
from .._messages import listing, warn
from .._slots.read.counts import refuse_entries
from .._slots.read.metadata import joined_ids
from ._numbers import check_decimal, is_number, to_numbers
from ._sheet import ID_KINDS, Sheet, Source, read_sheet

Names: TypeAlias = str | Iterable[str] | None
BLANK_CORNERS = ("", "#", "X", "index", "Unnamed: 0")  # what pandas and R call a column that had no name


def read_columns(source: Source, argument: str, row: str, encoding: str, decimal: str | None) -> Sheet:
    """The table given as `argument`, with the names of its rows as first column. A `row` is a "sample" or a "gene"."""
    if not isinstance(source, pd.DataFrame):
        sheet = read_sheet(source, encoding, decimal, "expression" if row == "gene" else "counts")
        return replace(sheet, cells=_names_first(sheet.cells, row))
    check_decimal(decimal)
    index, columns = source.index, source.columns
    if index.nlevels == 1 and index.hasnans:
        raise ValueError(
            f"A {row} has no name in the index. If it is called NA, pandas took that for a missing value: "
            "pass the file's path instead, or read it with `keep_default_na=False`."
        )
    names = text_index(["|".join(map(as_text, name)) for name in columns] if columns.nlevels > 1 else columns)
    cells = source.copy(deep=False)
    cells.index, cells.columns = pd.RangeIndex(len(cells)), names
    labels = joined_ids(index.to_frame()) if index.nlevels > 1 else text_index(index)
    is_numbered = index.name is None and index.dtype.kind == "i"
    cells = pd.concat([pd.Series(labels, dtype=object, name="" if is_numbered else row), cells], axis=1)
    return Sheet(f"`{argument}`", _names_first(cells, row), ",", decimal)


def _names_first(cells: pd.DataFrame, row: str) -> pd.DataFrame:
    """Drops the row numbers that pandas and R write, and finds names that are not in the first column."""
    first = text_index(cells.iloc[:, 0])
    if cells.shape[1] < 3 or not len(first) or not all(map(is_number, first)):
        return cells
    second = cells.iloc[:, 1]
    if cells.columns[0] in BLANK_CORNERS and all(map(str.isdecimal, first)):
        # Larger numbers before genes are Entrez ids, and symbols after them are notes.
        may_count_rows = row == "sample" or (min(map(int, first)) <= 1 and max(map(int, first)) <= 10 * len(first))
        if may_count_rows and (_names_rows(second.name, row) or (is_text(second) and second.is_unique)):
            return _names_first(cells.iloc[:, 1:], row)
    if cells.columns[0] and not _names_rows(cells.columns[0], row):
        for place, name in enumerate(cells.columns):
            if _names_rows(name, row) and not all(map(is_number, text_index(cells.iloc[:, place]))):
                return cells.iloc[:, [place, *np.delete(np.arange(cells.shape[1]), place)]]
    return cells


def has_header(sheet: Sheet, row: str) -> bool:
    """Whether the first row names the columns. Numbers do so only under a corner that says what the rows are."""
    corner, *names = sheet.cells.columns
    if corner in BLANK_CORNERS or _names_rows(corner, row) or not names:
        return True
    names = [name for k, name in enumerate(names, 1) if is_number(name) or not is_text(sheet.cells.iloc[:, k])]
    are_clusters = row == "sample" and len(names) > 2 and names == [str(number) for number in range(len(names))]
    return are_clusters or not names or not all(map(is_number, names))


def labelled(sheet: Sheet, row: str) -> Sheet:
    """The sheet with its first column as the index, and without any notes under the table."""
    cells, labels = sheet.cells, text_index(sheet.cells.iloc[:, 0])
    corner = cells.columns[0]
    if not has_header(sheet, row):
        raise ValueError(
            f"{sheet.name} seems to have no header: it starts with {listing(cells.columns)}. Add one; if these "
            f"numbers are the columns' names, call the first column {row!r}."
        )
    is_unsaid = corner not in BLANK_CORNERS and not _names_rows(corner, row)
    if is_unsaid and all(is_number(label) and not re.match(r"0\d", label) for label in labels):
        raise ValueError(
            f"The first column of {sheet.name}, {corner!r}, holds numbers where each {row}'s name belongs. Add a "
            f"column of names; if these are the names, call the column {row!r}."
        )
    cells = cells.iloc[:, 1:]
    cells.index, cells.columns = labels, text_index(cells.columns)
    if cells.empty:
        raise ValueError(f"{sheet.name} is empty: it has {len(cells)} rows and {cells.shape[1]} columns of values.")
    end = len(cells)
    while end and all(pd.isna(cell) or cell == "" for cell in cells.iloc[end - 1]):
        end -= 1
    if 0 < end < len(cells):
        warn(f"The last rows of {sheet.name} have no values, and are left out: {listing(labels[end:])}.")
        cells = cells.iloc[:end]
    return replace(sheet, cells=cells)


def chosen(sheet: Sheet, rows: Names, columns: Names, exclude: Names) -> pd.DataFrame:
    """The cells of the `rows` and `columns` that the user has named, without those in `exclude`."""
    cells = sheet.cells
    if exclude is not None:
        names = _known(exclude, cells.columns.append(cells.index), "exclude", sheet)
        cells = cells.loc[~cells.index.isin(names), ~cells.columns.isin(names)]
    if rows is not None:
        cells = cells.loc[_known(rows, cells.index, "rows", sheet)]
    if columns is not None:
        cells = cells.loc[:, _known(columns, cells.columns, "columns", sheet)]
    return cells


def _known(names: str | Iterable[str], among: pd.Index, argument: str, sheet: Sheet) -> pd.Index:
    wanted = text_index(as_list(names)).unique()
    if len(absent := wanted[~wanted.isin(among)]):
        raise KeyError(f"`{argument}` has {listing(absent)}, but {sheet.name} has {listing(among, 20)}.")
    return wanted


def is_text(column: pd.Series) -> bool:
    """Whether a column holds words, and not numbers with a slip among them."""
    if column.dtype.kind in "iuf":
        return False
    texts = {as_text(value) for value in column.dropna().unique()[:200]} - MISSING_WORDS
    return 2 * sum(any(map(str.isalpha, text)) and not is_number(text) for text in texts) > len(texts)


def text_columns(cells: pd.DataFrame) -> np.ndarray:
    """Which columns hold words."""
    return np.array(
        [dtype.kind not in "iuf" and is_text(cells.iloc[:, k]) for k, dtype in enumerate(cells.dtypes)], bool
    )


def numbers(cells: pd.DataFrame, sheet: Sheet, row: str) -> pd.DataFrame:
    """Some `cells` of the sheet as floats, NaN where missing. Each needs a name for its row and its column."""
    if (unnamed := cells.index == "").any():
        raise ValueError(
            f"Row {unnamed.argmax() + 1} under the header of {sheet.name} names no {row}. Name or remove it."
        )
    if (unnamed := cells.columns == "").any():
        held = listing(cells.iloc[:3, unnamed.argmax()])
        raise ValueError(f"A column of {sheet.name} has values but no name; it starts with {held}. Name or remove it.")
    values = np.empty(cells.shape, order="F")
    is_parsed = np.array([dtype.kind in "iuf" for dtype in cells.dtypes], bool)
    for places in np.array_split(np.flatnonzero(is_parsed), 1 + values.size // 10_000_000):
        values[:, places] = cells.iloc[:, places].to_numpy(np.float64, na_value=np.nan)
    if not is_parsed.all():
        written = cells.loc[:, ~is_parsed]
        values[:, ~is_parsed], is_wrong = to_numbers(
            written.to_numpy(object), sheet.decimal, sheet.separator, sheet.name
        )
        fix = "Correct it, or leave its row or column out with `exclude=`."
        refuse_entries(written, is_wrong, f"{sheet.name} has text", fix)
    return pd.DataFrame(values, cells.index, cells.columns, copy=False)


def _names_rows(header: object, row: str) -> bool:
    return names_ids(header, *ID_KINDS[row])
