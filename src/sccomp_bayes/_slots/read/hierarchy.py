"""What an object itself knows of how its cell types are related: annotation levels, and scanpy's dendrogram."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._labels import encode, text_index
from ..._messages import listing
from ..container import Data, modalities
from ..store.abundance import Abundance
from .obs import column_for, in_memory, obs_column

_CELLS_PER_TYPE = 500


def annotation_levels(whole: Data, data: Data, abundance: Abundance, columns: Sequence[str]) -> pd.DataFrame:
    """Each cell type's label in `columns`, which are of `obs` for cells and of `var` for a count table.

    `data` holds the counts. It is `whole`, or a modality of it.
    """
    if abundance.cell_type_key is None:
        var = in_memory(data.var)
        if missing := [column for column in columns if column not in var or abundance.source == "blend"]:
            raise KeyError(
                f"This object has no cells, and no column {listing(missing)} that describes its cell types. "
                "Pass a table of levels, indexed by cell type."
            )
        return var[list(columns)]
    type_codes, types = encode(obs_column(data, abundance.cell_type_key))
    levels = {}
    for column in columns:
        codes, names = encode(column_for(whole, data, column))
        known = (type_codes >= 0) & (codes >= 0)
        of_type, label = np.divmod(
            pd.unique(type_codes[known].astype(np.int64) * len(names) + codes[known]), len(names)
        )
        level = pd.Series(names[label], types[of_type])
        level = level[level.index.isin(abundance.counts.columns)]
        if not level.index.is_unique:
            split = level.index[level.index.duplicated()][0]
            raise ValueError(
                f"The cells of {split!r} have several values of {column!r}: {listing(level[split])}. "
                "Each cell type must lie within one group of every level."
            )
        levels[column] = level
    return pd.DataFrame(levels, abundance.counts.columns)


def expression_linkage(data: Data, abundance: Abundance) -> tuple[np.ndarray, list[str]]:
    """The linkage and leaves of scanpy's dendrogram: the stored one if it is of these cell types, else a new one."""
    if abundance.cell_type_key is None:
        raise ValueError(
            "A tree from expression needs single cells. Use `source='abundance'`, a table of levels, or Newick text."
        )
    cells, column = _expression_holder(data, abundance.cell_type_key)
    types, stored = abundance.counts.columns, f"dendrogram_{column}"
    found = next((holder.uns[stored] for holder in [cells, data] if stored in holder.uns), None)
    if found is None or sorted(text_index(found["categories_ordered"])) != sorted(types):
        codes, names = encode(obs_column(data, abundance.cell_type_key))
        codes = np.append(types.get_indexer(names), -1)[codes]
        codes = codes if cells is data else codes[data.obs_names.get_indexer(cells.obs_names)]
        return _linkage(cells, codes, types), list(types)
    # A leaf's number is its category's at the time of the call, which may since have been reordered.
    leaves = text_index(found["categories_ordered"])[np.argsort(found["categories_idx_ordered"])]
    return np.asarray(found["linkage"]), list(leaves)


def _expression_holder(data: Data, key: str) -> tuple[AnnData, str]:
    """The AnnData whose expression describes the labelled cells, and what it calls their labels."""
    every = modalities(data)
    mod, _, rest = key.partition(":")
    if not every or mod in every:
        return (every[mod], rest) if every else (data, key)
    holders = [name for name, modality in every.items() if key in modality.obs.columns] or list(every)
    if len(holders) > 1 and "rna" not in holders:
        raise ValueError(
            f"Any of the modalities {listing(holders)} could give the tree. Count the cells by "
            f"'{holders[0]}:{key}' or with `mod=`, or pass another `source`."
        )
    return every["rna" if "rna" in holders else holders[0]], key


def _linkage(cells: AnnData, codes: np.ndarray, types: pd.Index) -> np.ndarray:
    """What `scanpy.tl.dendrogram` finds by default. Its arguments differ between versions, and it is slow to import."""
    from scipy.cluster.hierarchy import linkage

    if len(absent := types[np.bincount(codes + 1, minlength=len(types) + 1)[1:] == 0]):
        raise ValueError(f"No cell of {listing(absent)} has expression here. Pass another `source`.")
    if "X_pca" in cells.obsm:
        rows = np.flatnonzero(codes >= 0)
        profiles = np.asarray(cells.obsm["X_pca"])[rows]
    else:
        of_type = [np.flatnonzero(codes == code) for code in range(len(types))]
        rows = np.sort(np.concatenate([found[:: -(-len(found) // _CELLS_PER_TYPE)] for found in of_type]))
        profiles = _components(cells, rows)
    means = pd.DataFrame(profiles).groupby(codes[rows]).mean()
    return linkage(means.to_numpy(np.float64), "complete", "correlation")


def _components(cells: AnnData, rows: np.ndarray) -> np.ndarray:
    """Principal components of some cells' expression, which is first normalised and logged if it is raw counts."""
    import scanpy as sc

    if cells.X is None or cells.n_vars < 3:
        raise ValueError("These cells have no expression to build a tree from. Use `source='abundance'`, or levels.")
    matrix: Any = cells.X[rows]
    matrix = (matrix.compute() if hasattr(matrix, "compute") else matrix).astype(np.float32)
    if sparse.issparse(matrix) and min(matrix.shape) <= sc.settings.N_PCS:
        matrix = matrix.toarray()
    values = matrix.data if sparse.issparse(matrix) else matrix
    if not np.isfinite(values).all() or not values.any():
        raise ValueError("`X` is all zero, or has missing values. Use `source='abundance'`, or annotation levels.")
    if (values >= 0).all() and (values == np.round(values)).all():
        # As `sc.pp.normalize_total` does, without its seconds of compiling.
        totals = np.asarray(matrix.sum(axis=1)).ravel().clip(1)
        matrix = np.log1p(sparse.diags_array(np.median(totals) / totals) @ matrix)
    return matrix if min(matrix.shape) <= sc.settings.N_PCS else sc.pp.pca(matrix)
