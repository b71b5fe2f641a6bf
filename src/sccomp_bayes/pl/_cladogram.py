from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, product
from string import ascii_lowercase
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Wedge

from .. import get
from .._arguments import check_option
from .._docstrings import with_shared_parameters
from ..get._tree import lineages_of
from ._calls import FEW_GROUPS, Calls, Labels, detached, selected_types
from ._choices import Data, Names, choose
from ._colors import DOWN, GREY, UP, type_colors
from ._layout import PAGE, Sheet, balanced, inches, legend, strip, title
from ._text import SIZE, font, row_pitch, width, wrap
from ._tree import brackets, branches, positioned, runs

_CLEARANCE = 0.11  # inches from the centre of a leaf to its name
_MOST_DEPTH = 4.0
_PAGE_AREA = 80  # square inches
_TINT = 0.22


@with_shared_parameters
def cladogram(
    data: Data,
    covariates: Names = None,
    *,
    layout: Literal["auto", "circular", "rectangular"] = "auto",
    selected_only: bool = False,
    relative_to: str | Sequence[str] = "typical",
    labels: Labels = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """The tree of cell types, with selected cell types and nodes coloured by direction, and all sized by their PPI.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted, and that has a tree from
        :func:`~sccomp_bayes.tl.cell_type_tree`. Nodes are marked if it was fitted with `tree=True`.
    {covariates}
    layout
        Leaves around a circle, or down a column. Rectangular panels share one column of names, and take less room.
        `"auto"` is circular, unless the panels would not fit a page.
    selected_only
        Draw only the branches that lead to a selected cell type or node.
    {relative_to}
    {labels}
    fdr
        The false discovery rate at which cell types and nodes are selected.
    {key}
    {mod}
    ax
        Where to draw one covariate, shrunk to fit if need be; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes if `covariates` is one name or `ax` is given, and otherwise the figure. Selected nodes carry a letter,
    which the legend explains. Colour is the sign of `coef`, not of the fold change in proportion. Branch lengths
    mean nothing.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.cell_type_tree(adata, ["lineage"])
    >>> scb.tl.dm_regression(adata, "~ age + disease", tree=True)
    >>> ax = scb.pl.cladogram(adata, "disease[fibrosis]")
    """
    check_option("layout", layout, ["auto", "circular", "rectangular"])
    calls = Calls.of(data, labels=labels, relative_to=relative_to, fdr=fdr, key=key, mod=mod)
    names, about = choose("covariates", covariates, calls.words), calls.about
    table = calls.table[calls.table["covariate"].isin(names)]
    leaves, note = selected_types(table) if selected_only else (list(table["cell_type"]), "")
    table = table.assign(name=table["cell_type"], kind="leaf", few_groups=False)
    if about["tree"]:
        nodes, _ = detached(get.node_effects(data, relative_to=relative_to, fdr=fdr, key=key, mod=mod))
        nodes = nodes[nodes["covariate"].isin(names)]
        table = pd.concat([table, nodes.assign(name=nodes["node"], kind="node")])
        # A selected node needs a branch to stand on.
        bare = [members for members in nodes.loc[nodes["selected"], "members"] if not set(members) & set(leaves)]
        leaves, note = [*leaves, *chain.from_iterable(bare)], "" if bare else note
    tree = positioned(get.cell_type_tree(data, key=key, mod=mod), leaves)
    table = tree.merge(table, on=["name", "kind"])
    lettered = table[table["selected"] & (table["kind"] == "node")].drop_duplicates("name")
    letters = dict(zip(lettered["name"], _letters(), strict=False))

    shape = _Shape(lineages_of(tree), tree["level"].max(), layout != "rectangular")
    if layout == "auto" and len(names) > 1 and len(names) * np.prod(shape.size(True)) > _PAGE_AREA:
        shape = replace(shape, is_round=False)
    n_columns = balanced(len(names), max(1.4 * PAGE / shape.size(shape.is_round)[0], 1 if shape.is_round else 3))
    is_named = [shape.is_round or (k + 1) % n_columns == 0 or k + 1 == len(names) for k in range(len(names))]
    sheet = Sheet([shape.size(named) for named in is_named], n_columns, ax)
    for panel, name, named in zip(sheet.panels, names, is_named, strict=True):
        effects = table[table["covariate"] == name]
        _draw(panel, shape, tree, effects, letters, named)
        heading = calls.words[name].label + "\nnothing selected" * (not effects["selected"].any())
        if shape.is_round:
            title(panel, heading)
        else:  # over the tree, and not over its names
            panel.set_title(wrap(heading, shape.depth + 0.25), loc="left", y=1, pad=4, **font(SIZE))

    entries = [(_dot(1, UP), "Higher"), (_dot(1, DOWN), "Lower"), (_dot(1), "Not selected")]
    entries += [(_dot(ppi), f"PPI {ppi:g}") for ppi in [0.1, 0.5]]
    entries += [
        (Line2D([], [], linestyle=""), f"{letters[name]}: {name}{' †' * few_groups}")
        for name, few_groups in lettered[["name", "few_groups"]].to_numpy()
    ]
    if shape.is_round:
        entries += [(Patch(facecolor=color, alpha=_TINT), name) for name, color in shape.lineage_colors.items()]
    legend(sheet.corner, entries)
    caption = calls.verdict(table["selected"].sum(), "In colour") + note
    caption += " Size: probability of an effect (PPI)."
    if not about["tree"]:
        caption += " Nodes were not tested."
    if lettered["few_groups"].any():
        caption += f" {FEW_GROUPS}"
    return sheet.finish(caption, single=isinstance(covariates, str))


@dataclass(frozen=True)
class _Shape:
    """A tree's geometry in inches, with the root at the origin."""

    leaves: pd.Series
    """The lineage of each, by name."""
    n_levels: int
    is_round: bool

    @cached_property
    def name_widths(self) -> np.ndarray:
        """Of each leaf."""
        return np.array([width([name]) for name in self.leaves.index])

    @property
    def pitch(self) -> float:
        """From one leaf to the next."""
        return row_pitch(len(self.leaves))

    @property
    def lineage_colors(self) -> dict[str, str]:
        """Clockwise from the top."""
        return type_colors([name for name, _, _ in runs(self.leaves)])

    @property
    def bracket(self) -> float:
        """Where the lines that mark lineages stand, beside a column of leaves."""
        return self.depth + _CLEARANCE + self.name_widths.max() + 0.05

    @property
    def depth(self) -> float:
        """From the root to the leaves."""
        least = max(0.75, len(self.leaves) * max(self.pitch, 0.15) / (2 * np.pi)) if self.is_round else 0.9
        return max(least, min(self.n_levels * 0.14, _MOST_DEPTH))

    def limits(self, named: bool) -> np.ndarray:
        """Of x, and of y."""
        reach = self.depth + _CLEARANCE + self.name_widths * named
        if self.is_round:
            angles = self.angle(np.arange(len(reach)))
            tips = reach * np.array([np.cos(angles), np.sin(angles)])
            low, high = tips.min(axis=1, initial=-self.depth), tips.max(axis=1, initial=self.depth)
            return np.column_stack([low - self.pitch / 2, high + self.pitch / 2])
        lineages = width(self.leaves.unique()) * named
        right = self.bracket + 0.06 + lineages if lineages else reach.max()
        return np.array([[-_CLEARANCE, right], [(0.3 - len(self.leaves)) * self.pitch, 0.7 * self.pitch]])

    def size(self, named: bool) -> Any:
        """A panel's width and height."""
        return tuple(np.ptp(self.limits(named), axis=1))

    def angle(self, place: np.ndarray) -> np.ndarray:
        """Clockwise from the top."""
        return np.pi / 2 - 2 * np.pi * (place + 0.5) / len(self.leaves)

    def points(self, positions: np.ndarray) -> np.ndarray:
        """From (place, level) to (x, y), along the last axis."""
        place, out = positions[..., 0], self.depth * (1 - positions[..., 1] / self.n_levels)
        if self.is_round:
            return np.stack([out * np.cos(self.angle(place)), out * np.sin(self.angle(place))], axis=-1)
        return np.stack([out, -place * self.pitch], axis=-1)


def _draw(
    ax: Axes, shape: _Shape, tree: pd.DataFrame, effects: pd.DataFrame, letters: dict[str, str], named: bool
) -> None:
    zoom = min(1, *np.divide(inches(ax), shape.size(named)))  # the user's own panel may be smaller
    lines = shape.points(branches(tree, "level", 40 if shape.is_round else 2))
    ax.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.6, zorder=1, gid="branches"))
    effects = effects.sort_values("selected", kind="stable")
    xs, ys = shape.points(effects[["place", "level"]].to_numpy(float)).T
    colors = np.where(effects["selected"], np.where(effects["coef"] > 0, UP, DOWN), "white")
    sizes = (zoom * _diameter(effects["ppi"])) ** 2
    edges = list(np.where(effects["selected"], colors, GREY))
    ax.scatter(xs, ys, s=sizes, c=colors, edgecolors=edges, linewidths=0.6, gid="effects")
    for effect, x, y, color in zip(effects.itertuples(), xs, ys, colors, strict=True):
        if effect.selected and effect.kind == "node":
            ink = "white" if effect.ppi > 0.5 else "black"  # a small marker cannot hold a white letter
            ax.text(x, y, letters[effect.name], color=ink, ha="center", va="center", **font(6 * zoom))
        elif effect.kind == "leaf" and named:
            angle = shape.angle(effect.place) if shape.is_round else 0.0
            is_flipped = bool(np.cos(angle) < 0)
            ax.text(
                x + _CLEARANCE * np.cos(angle),
                y + _CLEARANCE * np.sin(angle),
                effect.name,
                color=color if effect.selected and shape.is_round else "black",
                rotation=np.degrees(angle) + 180 * is_flipped,
                rotation_mode="anchor",
                ha="right" if is_flipped else "left",
                va="center",
                **font(SIZE * zoom),
            )
    if shape.is_round:
        tints = shape.lineage_colors
        for name, first, last in runs(shape.leaves):
            start, end = np.degrees(shape.angle(np.array([last + 0.5, first - 0.5])))
            ax.add_patch(Wedge((0, 0), shape.depth, start, end, fc=tints[name], alpha=_TINT, lw=0, zorder=0))
    elif named:
        brackets(ax, shape.leaves, shape.bracket, -shape.pitch, font(SIZE * zoom))
    strip(ax)
    xlim, ylim = shape.limits(named)
    ax.set(xlim=xlim, ylim=ylim, aspect="equal" if shape.is_round else "auto")


def _diameter(ppi: Any) -> Any:
    """In points."""
    return 2 + 7.5 * ppi


def _dot(ppi: float, color: str | None = None) -> Artist:
    return Line2D([], [], ls="", marker="o", ms=_diameter(ppi), mfc=color or "white", mec=color or GREY, mew=0.6)


def _letters() -> Iterator[str]:
    return ("".join(letters) for length in count(1) for letters in product(ascii_lowercase, repeat=length))
