"""The table of covariates that comes with a count or bulk table."""

import re

import numpy as np
import pandas as pd

from .._labels import MISSING_WORDS, labels, names_ids, surely_names_ids, text_index
from .._messages import listing
from .._slots.read.metadata import has_row_numbers, joined_ids, rows_for
from ._numbers import is_number, to_numbers
from ._sheet import ID_KINDS, Sheet, Source, read_sheet

_UNKNOWN = re.compile(
    r"unknown|unk|missing|none|na|n\.a\.?|n/a|\[?not (available|applicable|reported|known|recorded)\]?|[-–—?.]+", re.I
)


def open_samples(
    source: Source | None, ids: pd.Index, encoding: str, decimal: str | None
) -> Sheet | pd.DataFrame | None:
    """The table as it is, before it is known which of its rows are needed. `ids` may be among its cells."""
    if source is None or isinstance(source, pd.DataFrame):
        return source
    return read_sheet(source, encoding, decimal, "covariates", set(ids))


def covariates_of(table: Sheet | pd.DataFrame | None, samples: pd.Index, other_axis: pd.Index) -> pd.DataFrame:
    """A row of covariates for each of `samples`. Ids that match `other_axis` instead show a transposed table."""
    if table is None:
        return pd.DataFrame(index=samples)
    if isinstance(table, pd.DataFrame):
        return _join(_indexed_frame(table, samples), samples, other_axis, "`samples`")
    rows = _join(_indexed_sheet(table, samples), samples, other_axis, table.name)
    return pd.DataFrame({name: _typed(column, table) for name, column in rows.items()}, index=samples)


def _join(table: pd.DataFrame, samples: pd.Index, other_axis: pd.Index, name: str) -> pd.DataFrame:
    ids = text_index(table.index)
    if not samples.isin(ids).any() and other_axis.isin(ids).any():
        raise ValueError(
            f"The ids of {name} are on the other axis of the table, which seems to be transposed. "
            "Count tables have a row a sample; bulk tables have a column a sample."
        )
    return rows_for(samples, table, name)


def _by_id(table: pd.DataFrame, samples: pd.Index, may_number_rows: bool) -> pd.DataFrame:
    """`table` with its index if that names the samples, and else with the column that does so best."""
    own = text_index(table.index)
    n_own = samples.isin(own).sum()
    if n_own == len(samples) and not may_number_rows:
        return table
    columns = [text_index(column) for _, column in table.items()]
    # Numbers are ids only under a name that says so: ages can match by chance.
    matches = [
        samples.isin(ids).sum() * (names_ids(name, *ID_KINDS["sample"]) or not all(map(is_number, ids)))
        for name, ids in zip(table.columns, columns, strict=True)
    ]
    if max(matches, default=0) < max(n_own, 1):
        return table
    place = int(np.argmax(matches))
    if n_own == len(samples) and not columns[place].equals(own):
        raise ValueError(
            f"The samples' names match both the column {table.columns[place]!r} and the row numbers of their table. "
            "Put the ids first, under a header; for a DataFrame, use `set_index`."
        )
    rest = table.iloc[:, np.arange(table.shape[1]) != place]
    if table.index.name and not may_number_rows:
        rest = rest.reset_index(allow_duplicates=True)
    return rest.set_axis(columns[place])


def _indexed_frame(table: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    if table.index.nlevels > 1:
        return table.set_axis(joined_ids(table.index.to_frame()))
    table = _by_id(table, samples, table.index.name is None and table.index.dtype.kind == "i")
    if has_row_numbers(table) and set(samples) != set(text_index(table.index)):
        raise ValueError(
            f"`samples` has no index or column with the ids {listing(samples)}. Rows are matched by id, never by order."
        )
    return table


def _indexed_sheet(sheet: Sheet, samples: pd.Index) -> pd.DataFrame:
    first, rest = sheet.cells.iloc[:, 0], sheet.cells.iloc[:, 1:]
    ids = text_index(first).rename(first.name)
    table = _by_id(rest.set_axis(ids), samples, first.name == "" and all(map(str.isdecimal, ids)))
    if (unnamed := table.columns == "").any():
        raise ValueError(f"A column of {sheet.name} has no name; it holds {listing(table.iloc[:, unnamed.argmax()])}.")
    return table


def _typed(cells: pd.Series, sheet: Sheet) -> pd.Series:
    """Numbers where a column holds quantities, and text as it was typed everywhere else.

    Doubtful text gets no warning here: the regression judges the columns that it uses.
    """
    column, where = labels(cells), f"Column {cells.name!r} of {sheet.name}"
    texts = [text for text in column.unique() if text not in MISSING_WORDS]
    numbers = [text for text in texts if is_number(text)]
    words = [text for text in texts if not is_number(text)]
    is_code = any(re.fullmatch(r"0\d+|\d{16,}", text) for text in numbers)
    is_id = is_code or names_ids(cells.name, "any") or surely_names_ids(cells.name)

    if numbers and not is_id and all(map(_UNKNOWN.fullmatch, words)) and (not words or len(numbers) > 2):
        values, _ = to_numbers(cells.to_numpy(object), sheet.decimal, sheet.separator, where)
        if (unread := np.isnan(values) & column.isin(numbers)).any():
            raise ValueError(f"{where} has {listing(column[unread])}, which is no number with this `decimal`.")
        are_whole = (np.abs(values) < 2**53).all() and not (values % 1).any()
        return pd.Series(values.astype(np.int64) if are_whole else values, column.index)
    if texts and {text.lower() for text in texts} <= {"true", "false"}:
        return column.str.lower().map({"true": True, "false": False})
    return column.where(column.isin(texts))
