from __future__ import annotations

import pandas as pd

from .._docstrings import with_shared_parameters
from .._slots.container import Data
from .._slots.store.regression import tree_in
from .._tree.tree import Tree


@with_shared_parameters
def cell_type_tree(data: Data, *, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """The tree of cell types, as a table.

    Parameters
    ----------
    data
        An object with a tree from :func:`~sccomp_bayes.tl.cell_type_tree`, or with a fit that used one.
    key
        The `key_added` of a tree, or of a fit; by default, that of the fit if there is one. A fit with `tree=True`
        gives its own tree, which matches :func:`node_effects` whatever was stored since. Any other fit gives
        `uns["cell_type_tree"]`.
    {mod}

    Returns
    -------
    A row per leaf and node in drawing order: depth first, the root first, each node before its children.

    `name`, `kind`
        A `"leaf"`, `"node"` or `"root"`. A node may share its name with a leaf, but not with another node.
    `parent`, `parent_row`
        Its parent's name and row; missing and -1 for the root.
    `members`
        A tuple of the cell types under it.
    `height`
        0 for a leaf; for a node, its distance or else its level, counted from the finest.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.cell_type_tree(adata, ["lineage"])
    >>> scb.get.cell_type_tree(adata)["kind"].tolist()[:3]
    ['root', 'node', 'leaf']
    """
    return tree_table(tree_in(data, mod, key))


def tree_table(tree: Tree) -> pd.DataFrame:
    """The table of `cell_type_tree`."""
    order = tree.drawing_order()
    row = {node: position for position, node in enumerate(order)}
    return pd.DataFrame(
        {
            "name": [tree.names[k] for k in order],
            "kind": ["root", *("leaf" if k < tree.n_leaves else "node" for k in order[1:])],
            "parent": [None, *(tree.names[tree.parent[k]] for k in order[1:])],
            "parent_row": [row.get(tree.parent[k], -1) for k in order],
            "members": [tree.members[k] for k in order],
            "height": tree.height[order],
        }
    )


def lineages_of(tree: pd.DataFrame) -> pd.Series:
    """Each leaf's outermost node that the user has named, or "" if it has none."""
    named = tree[(tree["kind"] == "node") & ~tree["name"].str.fullmatch(r"node_\d+")]
    found = {member: name for name, members in named[["name", "members"]].to_numpy()[::-1] for member in members}
    leaves = tree.loc[tree["kind"] == "leaf", "name"]
    return pd.Series([found.get(leaf, "") for leaf in leaves], list(leaves))
