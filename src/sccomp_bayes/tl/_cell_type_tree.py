from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._docstrings import with_shared_parameters
from .._labels import text_index, with_cells
from .._slots.container import Data, check_writable, holder_of, resolve
from .._slots.read.hierarchy import annotation_levels, expression_linkage
from .._slots.store.abundance import Abundance, read_abundance
from .._slots.store.tree import MADE_BY, write_tree
from .._tree import sources as tree_sources
from .._tree.tree import tree_over


@with_shared_parameters
def cell_type_tree(
    data: Data,
    source: str | Sequence[str] | pd.DataFrame | pd.Series | np.ndarray = "expression",
    *,
    abundance_key: str = "abundance",
    key_added: str = "cell_type_tree",
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Store a tree of the cell types, for `tl.dm_regression(tree=True)` and for figures.

    Parameters
    ----------
    {counted_data}
    source
        `"expression"`
            scanpy's dendrogram of the cell types. A stored one is reused if it is of the same cell types.
        `"abundance"`
            Cell types join by the correlation of their log-ratios across samples.
        A list of columns
            Annotation levels from coarse to fine: of `obs` for cells, of `var` for a count table.
        A DataFrame or Series
            The same levels, with the cell types as the index or as a column.
        A SciPy linkage
            Leaf `i` is column `i` of :func:`~sccomp_bayes.get.abundance`.
        Newick text
            Such as `"((B, Plasma)B lineage, (CD4+ T, NK/T)T lineage, Epi (basal));"`.
    {abundance_key}
    key_added
        Where in `uns` the tree goes.
    {mod}
    {copy}

    Returns
    -------
    `None`, or the copy. Sets:

    `uns[key_added]`
        The names, parents and heights of the leaves and nodes. :func:`~sccomp_bayes.get.cell_type_tree` reads it.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.cell_type_tree(adata, ["lineage", "cell_type"])
    >>> scb.get.cell_type_tree(adata)["kind"].value_counts().to_dict()
    {'leaf': 10, 'node': 3, 'root': 1}
    """
    target = resolve(data, mod)
    check_writable(data, mod, key_added, MADE_BY, copy)
    abundance = read_abundance(target, abundance_key, needed=())
    if (n_types := with_cells(abundance.counts).shape[1]) < 2:
        raise ValueError(f"A tree needs two cell types with cells, not {n_types}.")
    kind, (leaves, clades) = _read(source, data, holder_of(target, abundance_key), abundance)
    return write_tree(data, mod, key_added, tree_over(abundance.counts, leaves, clades), kind, copy)


def _by_cell_type(table: pd.DataFrame, cell_types: list[str]) -> pd.DataFrame:
    """`table` with its index, unless a column names more of the cell types."""
    choices = [table.index, *(column for _, column in table.items())]
    best = int(np.argmax([len(set(text_index(labels)) & set(cell_types)) for labels in choices]))
    return table.set_index(table.columns[best - 1]) if best else table


def _read(source: Any, whole: Data, holder: Data, abundance: Abundance) -> tuple[str, tree_sources.Outline]:
    cell_types = list(abundance.counts.columns)
    if isinstance(source, str):
        if source == "expression":
            return source, tree_sources.from_linkage(*expression_linkage(holder, abundance))
        if source == "abundance":
            return source, tree_sources.from_abundance(with_cells(abundance.counts))
        if source.lstrip().startswith(("(", "[")):
            return "newick", tree_sources.from_newick(source, cell_types)
    elif isinstance(source, pd.DataFrame | pd.Series):
        return "table", tree_sources.from_levels(_by_cell_type(pd.DataFrame(source), cell_types))
    elif np.ndim(source) == 2:
        return "linkage", tree_sources.from_linkage(source, cell_types)
    elif np.ndim(source) == 1 and all(isinstance(column, str) for column in source):
        return "levels", tree_sources.from_levels(annotation_levels(whole, holder, abundance, list(source)))
    raise ValueError(
        "`source` must be 'expression', 'abundance', a list of columns, a table of levels, a linkage, or Newick text "
        f"(not the name of its file), and is {source!r:.80}."
    )
