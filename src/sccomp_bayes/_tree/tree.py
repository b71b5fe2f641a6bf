"""A tree of cell types, and the layers that cut across it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._labels import with_cells
from .._limits import check_limit
from .._messages import listing


class Clade(NamedTuple):
    """A group of cell types that a source proposes as a node."""

    name: str | None
    members: frozenset[str]
    height: float


@dataclass(frozen=True)
class Tree:
    """Leaves come first, then the nodes in order of merging; the root is last, and its parent is -1."""

    names: list[str]
    parent: np.ndarray
    height: np.ndarray

    @cached_property
    def n_leaves(self) -> int:
        """The number of cell types."""
        return int(self.parent[:-1].min())

    @cached_property
    def members(self) -> list[tuple[str, ...]]:
        """The cell types under each leaf and node, in drawing order."""
        leaves: list[list[int]] = [[k] if k < self.n_leaves else [] for k in range(len(self.names))]
        for k, parent in enumerate(self.parent[:-1]):
            leaves[parent] += leaves[k]
        return [tuple(self.names[leaf] for leaf in sorted(below)) for below in leaves]

    @cached_property
    def first_layer(self) -> np.ndarray:
        """The layer in which each first appears. Nodes of equal height share one, unless one holds the other."""
        stacked = np.zeros(len(self.names))
        for k, parent in enumerate(self.parent[:-1]):
            if self.height[k] == self.height[parent]:
                stacked[parent] = max(stacked[parent], stacked[k] + 1)
        return np.unique(np.column_stack([self.height, stacked]), axis=0, return_inverse=True)[1]

    def drawing_order(self) -> list[int]:
        """Depth first from the root, each node before its children."""
        place = {name: k for k, name in enumerate(self.names[: self.n_leaves])}
        return sorted(range(len(self.names)), key=lambda k: (place[self.members[k][0]], -len(self.members[k])))

    def layers(self, cell_types: Sequence[str]) -> np.ndarray:
        """Layers × cell types: the leaf or node that holds each. The leaves' own layer is first; the root has none."""
        place = {name: k for k, name in enumerate(self.names[: self.n_leaves])}
        cuts = [np.array([place[name] for name in cell_types])]
        for layer in range(1, self.first_layer[-1]):
            above = self.parent[cuts[-1]]
            cuts.append(np.where(self.first_layer[above] == layer, above, cuts[-1]))
        return np.array(cuts)

    def clades(self) -> list[Clade]:
        """The nodes, as `build_tree` takes them."""
        nodes = range(self.n_leaves, len(self.names))
        return [Clade(self.names[k], frozenset(self.members[k]), float(self.height[k])) for k in nodes]


def tree_over(counts: pd.DataFrame, leaves: Sequence[str], clades: Iterable[Clade]) -> Tree:
    """The tree of the cell types that have cells. Leaves that differ from the cell types are refused."""
    present = set(with_cells(counts))
    differences = {
        "repeats the leaves": [name for name, times in Counter(leaves).items() if times > 1],
        "lacks the cell types": sorted(present - set(leaves)),
        "has the unknown leaves": sorted(set(leaves) - set(counts)),
    }
    if found := [f"{what} {listing(names)}" for what, names in differences.items() if names]:
        raise ValueError(
            f"The tree {' and '.join(found)}. Run `tl.cell_type_tree` with a source whose leaves are the cell types."
        )
    return build_tree([leaf for leaf in leaves if leaf in present], clades)


def build_tree(leaves: Sequence[str], clades: Iterable[Clade]) -> Tree:
    """Join nested `clades`, each given after those inside it, over `leaves`; other members are ignored.

    Clades with the same members are one node, with the lowest height and the outermost name.
    """
    everything = frozenset(leaves)
    merged: dict[frozenset[str], tuple[str | None, float]] = {}
    for name, members, height in clades:
        if len(members := members & everything) > 1:
            inner_name, lowest = merged.get(members, (None, height))
            merged[members] = (name or inner_name, lowest)
    merged.setdefault(everything, (None, 1 + max((height for _, height in merged.values()), default=0)))
    nodes = sorted(merged, key=lambda members: (merged[members][1], len(members)))

    # Walking up from each leaf gives its path; leaves sort by path, so that every node's leaves are adjacent.
    place = {leaf: k for k, leaf in enumerate(leaves)}
    paths = {leaf: [k] for leaf, k in place.items()}
    for members in nodes:
        first = min(place[leaf] for leaf in members)
        for leaf in members:
            paths[leaf].append(first)
    ordered = sorted(leaves, key=lambda leaf: paths[leaf][::-1])

    top, parent = {leaf: k for k, leaf in enumerate(ordered)}, np.full(len(leaves) + len(nodes), -1)
    for k, members in enumerate(nodes, len(leaves)):
        parent[[top[leaf] for leaf in members]] = k
        top.update(dict.fromkeys(members, k))
    names = [merged[members][0] or f"node_{k}" for k, members in enumerate(nodes[:-1], 1)]
    heights = [0.0] * len(leaves) + [merged[members][1] for members in nodes]
    tree = Tree([*ordered, *_distinct([*names, merged[everything][0] or "root"])], parent, np.array(heights, float))
    check_limit("tree layers", tree.first_layer[-1] - 1, "Give a tree of a few annotation levels instead.")
    return tree


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in taken:
            number += 1
            candidate = f"{name} ({number})"
        taken[candidate] = None
    return list(taken)
