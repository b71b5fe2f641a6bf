"""What the user asked to see, checked against what there is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from .._labels import as_list, levels_in_order, text_index
from .._messages import listing

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

Data: TypeAlias = "AnnData | MuData"
Names: TypeAlias = str | Sequence[str] | None
MOST_PANELS = 20
MOST_GROUPS = 60
_FEW_VALUES = 8


def choose(argument: str, wanted: Names, available: Iterable[str]) -> list[str]:
    """The names in `wanted`, in its order; all of them for None."""
    names = list(dict.fromkeys(available))
    if wanted is None:
        return names
    chosen = list(text_index(as_list(wanted)).unique())
    if not chosen:
        raise ValueError(f"`{argument}` is empty. Leave it out, or choose from {listing(names, 20)}.")
    if unknown := [name for name in chosen if name not in names]:
        raise KeyError(f"`{argument}` names {listing(unknown)}. Choose from: {listing(names, 20) or 'none'}.")
    return chosen


def ordered_groups(values: pd.Series, order: Sequence[object] | None, levels: Iterable[object]) -> pd.Categorical:
    """The groups in the user's `order`; by default in that of a fit's `levels`, which start with the baseline."""
    if order is None:
        return as_groups(values, levels)
    return as_groups(values, [*choose("order", as_list(order), levels_in_order(values)), *levels])


def most_abundant(shares: pd.DataFrame, wanted: Names, most: int) -> list[str]:
    """The cell types in `wanted`; by default the `most` abundant ones, in the table's order."""
    if wanted is not None:
        return choose("cell_types", wanted, shares.columns)
    return list(shares.columns[shares.columns.isin(shares.mean().nlargest(most).index)])


def is_continuous(values: pd.Series) -> bool:
    """Whether a column has numbers, and too many different ones to be groups."""
    return values.dtype.kind in "iuf" and values.nunique() > _FEW_VALUES


def as_groups(values: pd.Series, first: Iterable[object] = ()) -> pd.Categorical:
    """A column's groups as text: those in `first`, then the rest in natural order. Missing values come last."""
    natural = levels_in_order(values)
    levels = list(dict.fromkeys([*(level for level in text_index(first) if level in natural), *natural]))
    if len(levels) > MOST_GROUPS:
        raise ValueError(f"{values.name!r} has {len(levels):,} groups, and a figure holds {MOST_GROUPS}. Merge some.")
    names = {level: f"{float(level):.12g}" if values.dtype.kind == "f" else level for level in levels}
    labels = [names.get(label, "(missing)") for label in text_index(values).where(values.notna())]
    return pd.Categorical(labels, list(dict.fromkeys([*names.values(), *labels])))
