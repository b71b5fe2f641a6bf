"""Marks that several figures draw, each as a few collections however many samples there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Transform

from ._colors import GREY, INK, inked
from ._layout import PAGE, balanced

_MOST_VECTOR_POINTS = 20_000


def jitter(size: int, spread: float) -> np.ndarray:
    """Offsets within ±`spread` that are evenly mixed, and the same every time."""
    return ((np.arange(size) * (np.sqrt(5) - 1) / 2 + 0.5) % 1 * 2 - 1) * spread


def points(ax: Axes, x: Any, y: Any, color: Any = INK, crowd: int | None = None) -> None:
    """A dot for each sample, smaller and fainter if there are many in one `crowd`."""
    density = np.clip(np.sqrt(30 / max(crowd or len(x), 1)), 0.25, 1)
    options = {"alpha": 0.3 + 0.55 * density, "rasterized": len(x) > _MOST_VECTOR_POINTS, "clip_on": False}
    dots = ax.scatter(x, y, s=9 * density, color=inked(color), linewidths=0, zorder=3, gid="samples", **options)
    dots.set_in_layout(False)


def stars(ax: Axes, x: Any, y: Any, transform: Transform) -> None:
    """The mark of a selected effect."""
    marks = ax.scatter(x, y, s=26, marker=(5, 2, 0), c="black", linewidths=0.8, transform=transform, clip_on=False)
    marks.set(gid="selected", in_layout=False)


def crosses(ax: Axes, x: Any, y: Any) -> None:
    """The mark of a sample that was fitted poorly."""
    if len(x):
        ax.scatter(x, y, s=12, marker="x", c="black", linewidths=0.7, zorder=5, gid="poor", clip_on=False)


def rectangles(at: np.ndarray, breadth: float, start: Any, end: Any) -> np.ndarray:
    """Rectangles × corners × (position, value)."""
    start, end = np.broadcast_arrays(start, end)
    sides = at[:, None] + np.array([-1, -1, 1, 1]) * breadth / 2
    return np.stack([sides, np.column_stack([start, end, end, start])], axis=-1)


def boxes(
    ax: Axes, values: Sequence[np.ndarray], at: np.ndarray, breadth: float, colors: Sequence[str], *, upright: bool
) -> np.ndarray:
    """A box for each set of `values`, with whiskers to the last within 1.5 interquartile ranges, and every value.

    Returns the position of each value's dot.
    """
    summaries = [boxplot_stats(one)[0] for one in values]
    low, q1, median, q3, high = np.array([[s[k] for k in ["whislo", "q1", "med", "q3", "whishi"]] for s in summaries]).T
    order = slice(None, None, 1 if upright else -1)
    fills, edges = 0.7 + 0.3 * to_rgba_array(list(colors)), inked(list(colors))
    bodies = list(rectangles(at, breadth, q1, q3)[..., order])
    ax.add_collection(PolyCollection(bodies, fc=fills, ec=edges, lw=0.6, zorder=2, gid="boxes"))
    whiskers = list(rectangles(at, 0, low, high)[:, :2, order])
    ax.add_collection(LineCollection(whiskers, colors=edges, lw=0.6, zorder=1, gid="whiskers"))
    medians = list(rectangles(at, breadth, median, median)[:, 1:3, order])
    ax.add_collection(LineCollection(medians, colors="black", lw=1, zorder=4, gid="medians"))
    sizes = [len(one) for one in values]
    spots = np.repeat(at, sizes) + jitter(sum(sizes), 0.35 * breadth)
    x, y = [spots, np.concatenate(values)][order]
    points(ax, x, y, np.repeat(edges * [0.8, 0.8, 0.8, 1], sizes, axis=0), crowd=3 * max(sizes))
    return spots


def pair_lines(ax: Axes, xy: np.ndarray, units: np.ndarray, steps: np.ndarray, n_sets: int = 1) -> None:
    """Join the dots `xy` of each of `units` from one of its `steps` to the next. A unit of -1 is unknown.

    The lines are fainter the more of them lie in each of `n_sets` places.
    """
    order = np.lexsort([steps, units])
    start, end = order[:-1], order[1:]
    joined = (units[start] == units[end]) & (units[start] >= 0) & (steps[start] != steps[end])
    segments = np.stack([xy[start[joined]], xy[end[joined]]], axis=1)
    alpha = float(np.clip(3 / np.sqrt(len(segments) / n_sets + 1), 0.15, 0.8))
    ax.add_collection(LineCollection(list(segments), colors=GREY, lw=0.4, alpha=alpha, zorder=2.5, gid="pairs"))


def small_multiples(n_panels: int, breadth: float) -> int:
    """The number of columns that fills a page's width and leaves the last row nearly full."""
    return balanced(n_panels, (PAGE + 0.4) / (breadth + 0.5))


def label_outer(panels: Sequence[Axes], n_columns: int, xlabel: str, ylabel: str) -> None:
    """Name the axes of a grid once a row and column. The panels share their x axis."""
    for number, ax in enumerate(panels):
        if isinstance(ax.yaxis.get_major_locator(), MaxNLocator):
            ax.locator_params(axis="y", nbins=4)
        if number % n_columns == 0:
            ax.set_ylabel(ylabel)
        if number + n_columns >= len(panels):
            ax.set_xlabel(xlabel)
        else:
            ax.tick_params(labelbottom=False)
