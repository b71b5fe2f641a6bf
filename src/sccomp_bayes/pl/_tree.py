"""Where a tree's nodes and branches go, and the names of its lineages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._messages import listing
from ._colors import INK
from ._text import PLAIN


def positioned(tree: pd.DataFrame, cell_types: Sequence[str]) -> pd.DataFrame:
    """The rows of `get.cell_type_tree` that lead to `cell_types`, with their `place` along the leaves and `level`."""
    is_leaf = (tree["kind"] == "leaf").to_numpy()
    if lacking := sorted(set(cell_types) - set(tree["name"][is_leaf])):
        raise ValueError(f"The tree lacks the cell types {listing(lacking)}. Run `tl.cell_type_tree` again.")
    kept = is_leaf & tree["name"].isin(cell_types).to_numpy()
    first = np.where(kept, np.cumsum(kept) - 1.0, np.inf)
    last, level, parents = np.where(kept, first, -np.inf), np.zeros(len(tree), int), tree["parent_row"].to_numpy()
    place = np.zeros(len(tree))
    for row in reversed(range(len(tree))):  # children come after their parent
        if kept[row]:
            place[row] = (first[row] + last[row]) / 2
            if (parent := parents[row]) >= 0:
                kept[parent], level[parent] = True, max(level[parent], level[row] + 1)
                first[parent], last[parent] = min(first[parent], place[row]), max(last[parent], place[row])
    return tree.assign(place=place, level=level)[kept]


def branches(tree: pd.DataFrame, depth: str, n_points: int = 2) -> np.ndarray:
    """Branches × points × (place, depth): from each node up to its parent's depth, then across in `n_points`."""
    children = tree[tree["parent_row"] >= 0]
    start, end = (rows[["place", depth]].to_numpy(float) for rows in [children, tree.loc[children["parent_row"]]])
    elbow = np.column_stack([start[:, 0], end[:, 1]])
    return np.concatenate([start[:, None], np.linspace(elbow, end, n_points, axis=1)], axis=1)


def runs(lineages: pd.Series) -> list[tuple[str, int, int]]:
    """Each named run of neighbours in one lineage, with its first and last place."""
    names = lineages.to_numpy()
    firsts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    lasts = np.append(firsts[1:], len(names)) - 1
    return [(names[first], int(first), int(last)) for first, last in zip(firsts, lasts, strict=True) if names[first]]


def brackets(ax: Axes, lineages: pd.Series, x: float, pitch: float, text: dict[str, Any] = PLAIN) -> None:
    """A line beside the rows of each lineage, with its name. `x` is in inches, and rows are `pitch` apart."""
    for name, first, last in runs(lineages):
        ends = pitch * (first - 0.35), pitch * (last + 0.35)
        ax.plot([x, x], ends, color=INK, linewidth=1.2, solid_capstyle="butt", clip_on=False)
        ax.annotate(name, (x, np.mean(ends)), (4, 0), textcoords="offset points", va="center", gid="lineage", **text)
