"""Joining a table of covariates to samples: by id, never by position."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._labels import as_text, names_ids, text_index
from ..._messages import listing


def has_row_numbers(table: pd.DataFrame) -> bool:
    """Whether the index is what pandas numbers rows with, even if they have since been sorted or filtered."""
    return table.index.name is None and table.index.dtype.kind == "i" and 0 in table.index


def joined_ids(table: pd.DataFrame) -> pd.Index:
    """Each row's values as one id, in the way that several sample keys make one name."""
    return text_index("_".join(map(as_text, row)) for row in table.itertuples(index=False))


def indexed_by(table: pd.DataFrame, key: Sequence[str], name: str) -> pd.DataFrame:
    """`table` with its ids as the index: its columns or index levels named `key`, or else the index that it has."""
    levels = table.index.to_frame(index=False)
    if all(column in table.columns for column in key):
        return table.drop(columns=list(key)).set_axis(joined_ids(table[list(key)]))
    if has_row_numbers(table) or _has_rival_ids(table):
        raise ValueError(
            f"{name} has no column {listing(key)}, and its index seems only to number its rows. Rows are matched by "
            "id, so give that name to its column or index of ids, or choose another `obs` column with `metadata_key=`."
        )
    return table.set_axis(joined_ids(levels[list(key)] if set(key) <= set(levels.columns) else levels))


def _has_rival_ids(table: pd.DataFrame) -> bool:
    """Whether ids could match both an unnamed index of numbers, as filtering leaves one, and a column of ids."""
    if table.index.name is not None or table.index.dtype.kind != "i":
        return False
    own = text_index(table.index)
    rivals = (text_index(ids) for name, ids in table.items() if names_ids(name, "any", "donor", "sample"))
    return any(ids.is_unique and ids.isin(own).sum() > 1 and not ids.equals(own) for ids in rivals)


def rows_for(ids: pd.Index, table: pd.DataFrame, name: str, fix: str = "") -> pd.DataFrame:
    """The row of `table` for each id. Other rows are ignored, and a row may be repeated if it says the same."""
    if not table.columns.is_unique:
        raise ValueError(f"{name} has several columns named {listing(table.columns[table.columns.duplicated()])}.")
    table = table.set_axis(text_index(table.index))
    if len(absent := ids[~ids.isin(table.index)].unique()):
        raise ValueError(
            f"{name} has no row for {listing(absent)}. Its ids are {listing(table.index) or 'none'}. "
            + (fix or "Add the rows, correct the ids, or leave those samples out.")
        )
    table = table[table.index.isin(ids)]
    first = table[~table.index.duplicated()]
    if len(first) < len(table):
        differs = (table.map(str) != first.loc[table.index].map(str)).to_numpy(bool)
        if differs.any():
            raise ValueError(
                f"{name} has several rows for {listing(table.index[differs.any(axis=1)].unique())}, which differ in "
                f"{listing(table.columns[differs.any(axis=0)])}. Keep one row an id."
            )
    return first.loc[ids]


def merge_covariates(from_obs: pd.DataFrame, metadata: pd.DataFrame) -> pd.DataFrame:
    """Both tables' columns. One that is in both must say the same there, as either could be the one that is meant."""
    merged = dict(from_obs.items())
    for name, column in metadata.items():
        if name in merged:
            own = merged[name]
            both = (own.notna() & column.notna()).to_numpy()
            if len(samples := metadata.index[both][_differ(own[both], column[both])]):
                raise ValueError(
                    f"`obs` and the metadata disagree on {name!r} for {listing(samples)}: {own[samples[0]]} and "
                    f"{column[samples[0]]} for the first. Correct, rename or drop one of the two columns."
                )
            column = max(column, own, key=_preference)
        merged[name] = column
    return pd.DataFrame(merged, index=from_obs.index)


def _differ(left: pd.Series, right: pd.Series) -> np.ndarray:
    if left.dtype.kind in "biuf" and right.dtype.kind in "biuf":
        return ~np.isclose(left.to_numpy(float), right.to_numpy(float), rtol=1e-6, atol=0)  # `obs` is often float32
    return text_index(left) != text_index(right)


def _preference(column: pd.Series) -> tuple[int, bool, bool]:
    """The fuller column, then the one whose levels someone has put in an order, then numbers over their text."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    is_arranged = is_categorical and not column.cat.categories.is_monotonic_increasing
    return column.count(), is_arranged, column.dtype.kind in "biuf"
