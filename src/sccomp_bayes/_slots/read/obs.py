"""Columns of `obs`, in memory, wherever they live: in an AnnData, a lazily read file, or a MuData's modalities."""

from collections import Counter
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ..._labels import encode
from ..._messages import listing, warn
from ..container import Data, modalities


def in_memory(table: Any) -> pd.DataFrame:
    """A DataFrame as it is, or the contents of a lazily read one."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def obs_columns(data: Data) -> list[str]:
    """The names that `obs_column` finds. A column of several modalities is listed as `modality:column` for each."""
    own, owned = _global_names(data), _modality_names(data)
    owners = Counter(name for _, name in owned)
    shared = [name for name in owners if name not in own and (owners[name] == 1 or _merged(data, name) is not None)]
    return own + shared + [f"{mod}:{name}" for mod, name in owned if name not in shared]


def obs_column(data: Data, name: str) -> pd.Series:
    """The column `name` (or `modality:name`), with a value for each row of `data`: missing outside its modality."""
    owners = _owners(data, name)
    if not owners:
        names = [str(column) for column in obs_columns(data)]
        close = get_close_matches(str(name), names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listing(names, 20) or 'none'}."
        raise KeyError(f"`obs` has no column {name!r}. {hint}")
    column = _merged(data, name)
    if column is None:
        holders = [mod for mod, modality in modalities(data).items() if name in modality.obs.columns]
        raise ValueError(
            f"The modalities {listing(holders)} disagree on `obs[{name!r}]`. "
            f"Choose one with `mod=`, or as '{holders[0]}:{name}'."
        )
    return column.rename(name)


def column_for(whole: Data, part: Data, name: str) -> pd.Series:
    """A column for the rows of `part`: its own, or else from the rest of the MuData `whole`."""
    if part is whole or name in obs_columns(part):
        return obs_column(part, name)
    return _on_rows(obs_column(whole, name), part)


def inherited_columns(whole: Data, part: Data) -> list[pd.Series]:
    """The columns of a MuData's own `obs` that its modality `part` lacks, for that modality's rows."""
    if part is whole:
        return []
    return [_on_rows(obs_column(whole, name), part) for name in _global_names(whole) if name not in part.obs.columns]


def warn_if_shadowed(data: Data, name: str) -> None:
    """A MuData's own column goes first, but it may be a copy from before a modality's cells were relabelled."""
    for mod, modality in modalities(data).items():
        is_in_both = name in data.obs.columns and name in modality.obs.columns
        if is_in_both and _disagree(_own_column(data, name), _on_rows(_own_column(modality, name), data)):
            warn(
                f"The MuData's own `obs[{name!r}]` is used, and differs from that of {mod!r}. To use that one, count "
                f"the cells by '{mod}:{name}'."
            )


def obs_frame(data: Data) -> pd.DataFrame:
    """Every column of `obs_columns`. For an AnnData this is its own `obs`, so do not change it."""
    if not modalities(data):
        return in_memory(data.obs)
    return pd.DataFrame({name: obs_column(data, name) for name in obs_columns(data)}, index=data.obs_names)


def category_colors(data: Data, name: str) -> dict[str, str]:
    """The colour that scanpy has given each category of a column; empty until a plot has chosen them."""
    for owner, own_name in _owners(data, name):
        if f"{own_name}_colors" in owner.uns:
            colors = np.asarray(owner.uns[f"{own_name}_colors"])
            _, labels = encode(_own_column(owner, own_name))
            if colors.ndim == 1 and len(colors) >= len(labels):
                return dict(zip(labels, map(str, colors), strict=False))
    return {}


def _modality_names(data: Data) -> list[tuple[str, str]]:
    return [(mod, name) for mod, modality in modalities(data).items() for name in modality.obs.columns]


def _global_names(data: Data) -> list[str]:
    pulled = {f"{mod}:{name}" for mod, name in _modality_names(data)}
    return [name for name in data.obs.columns if name not in pulled]


def _owners(data: Data, name: str) -> list[tuple[Data, str]]:
    """Who holds the column, and under what name. A MuData's copy of a modality's column may be out of date."""
    mod, _, rest = str(name).partition(":")
    if mod in modalities(data) and rest in modalities(data)[mod].obs.columns:
        return [(modalities(data)[mod], rest)]
    if name in data.obs.columns:
        return [(data, name)]
    return [(modality, name) for modality in modalities(data).values() if name in modality.obs.columns]


def _own_column(owner: Data, name: str) -> pd.Series:
    column = owner.obs[name] if isinstance(owner.obs, pd.DataFrame) else in_memory(owner.obs[[name]])[name]
    if isinstance(column, pd.DataFrame):
        raise ValueError(f"`obs` has {column.shape[1]} columns named {name!r}. Keep one of them.")
    return column


def _merged(data: Data, name: str) -> pd.Series | None:
    """The column over all that hold it, or None if two of them disagree on a row."""
    columns = [(owner, _own_column(owner, own_name)) for owner, own_name in _owners(data, name)]
    merged, *others = (column if owner is data else _on_rows(column, data) for owner, column in columns)
    for other in others:
        if _disagree(merged, other):
            return None
        if (merged.isna() & other.notna()).any():
            same_dtype = merged.dtype == other.dtype
            merged = (merged if same_dtype else merged.astype(object)).where(merged.notna(), other.to_numpy())
    return merged


def _disagree(left: pd.Series, right: pd.Series) -> bool:
    both = (left.notna() & right.notna()).to_numpy()
    return bool((left[both].to_numpy(object) != right[both].to_numpy(object)).any())


def _on_rows(column: pd.Series, data: Data) -> pd.Series:
    if not column.index.equals(data.obs_names):
        if not column.index.is_unique:
            raise ValueError(f"The `obs` that holds {column.name!r} repeats names. Call `obs_names_make_unique()`.")
        return column.reindex(data.obs_names)
    return column
