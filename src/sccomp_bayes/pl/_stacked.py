"""A stacked bar for each sample."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ._choices import Names, as_groups, is_continuous, most_abundant
from ._colors import MOST_COLORS, PALE, Palette, type_colors
from ._layout import Sheet, inches, legend, legend_below_if_wide
from ._marks import crosses
from ._text import LINE, PLAIN, counted, label_columns, width, wrap

_MOST_NAMED = 48
_BARS_WIDTH, _GAP = 5.5, 0.07


@dataclass(frozen=True)
class _Bars:
    """Where each sample's bar goes, in inches."""

    order: np.ndarray
    left: np.ndarray
    pitch: float
    centres: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, within: np.ndarray) -> Self:
        sizes = np.bincount(codes)
        pitch = np.clip(2 / len(codes), 0.135, 0.35) if len(codes) <= _MOST_NAMED else _BARS_WIDTH / len(codes)
        slots = np.maximum(sizes * pitch, LINE) + _GAP
        centres, order = np.cumsum(slots) - slots / 2, np.lexsort([within, codes])
        rank = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return cls(order, np.repeat(centres - sizes * pitch / 2, sizes) + rank * pitch, pitch, centres, slots)


def stacked_bars(
    shares: pd.DataFrame,
    by: pd.Series | None,
    cell_types: Names,
    palette: Palette,
    meaning: str,
    ax: Axes | None,
    caption: str = "",
    crossed: np.ndarray | None = None,
) -> Axes:
    """Draw `shares`, samples × cell types, grouped or sorted `by` a covariate."""
    shown = most_abundant(shares, cell_types, MOST_COLORS)
    # A type keeps its colour from figure to figure, unless there are so many that two bands could then share one.
    colors = type_colors(list(shares.columns) if shares.shape[1] <= MOST_COLORS else shown, palette)
    layers = [(name, colors[name], shares[name].to_numpy()) for name in shown]
    if n_others := shares.shape[1] - len(shown):
        layers.append((counted(n_others, "other"), PALE, shares.drop(columns=shown).sum(axis=1).to_numpy()))
    groups = None if by is None or is_continuous(by) else as_groups(by)
    ranks = np.zeros(len(shares)) if by is None or groups is not None else by.to_numpy(float, na_value=np.nan)
    bars = _Bars.of(np.zeros(len(shares), int) if groups is None else groups.codes, ranks)

    sheet = Sheet([(bars.slots.sum(), float(np.clip(len(layers) * 0.145, 2.2, 2.8)))], ax=ax)
    is_own, ax, is_named = ax is None, sheet.corner, len(shares) <= _MOST_NAMED
    stretch = inches(ax)[0] / bars.slots.sum()
    # One outline a cell type, which drops to nothing between bars that do not touch.
    edges = np.column_stack([bars.left, bars.left + bars.pitch * (0.88 if is_named else 1)]).ravel()
    has_height = np.column_stack([np.ones(len(shares)), np.append(np.diff(edges)[1::2] < 1e-9, False)]).ravel()
    top = np.full(len(shares), 100.0)
    for name, color, values in layers:
        bottom = top - 100 * values[bars.order]
        low, high = (np.repeat(side, 2) * has_height for side in [bottom, top])
        ax.fill_between(edges, low, high, step="post", facecolor=color, linewidth=0, label=name)
        top = bottom
    ax.set(xlim=(0, bars.slots.sum()), ylim=(0, 100), ylabel=meaning)
    ax.spines["bottom"].set_visible(False)

    middles, xlabel = bars.left + bars.pitch / 2, counted(len(shares), "sample")
    if crossed is not None:
        crosses(ax, middles[crossed[bars.order]], np.full(crossed.sum(), 4.0))
    if by is not None and groups is None:
        ticks = np.unique(np.linspace(0, np.isfinite(ranks).sum() - 1, 5).round().astype(int))
        ax.set_xticks(middles[ticks], [f"{value:.4g}" for value in ranks[bars.order][ticks]], **PLAIN)
        xlabel += f", in order of {by.name}" + " (missing values last)" * bool(np.isnan(ranks).any())
    elif is_named and bars.pitch * stretch > 0.11:
        label_columns(ax.xaxis, list(shares.index[bars.order]), bars.pitch * stretch, middles)
    else:
        ax.set_xticks([])
    if by is not None and groups is not None:
        xlabel += f", by {by.name}"
        names = [wrap(name, slot * stretch) for name, slot in zip(groups.categories, bars.slots, strict=True)]
        fits = (width([name]) < slot * stretch for name, slot in zip(names, bars.slots, strict=True))
        is_level = all(fits) and all(name.count("\n") < 3 for name in names)
        for name, centre in zip(names if is_level else groups.categories, bars.centres, strict=True):
            place: dict[str, Any] = {"ha": "center", "va": "bottom", "rotation": 0 if is_level else 90}
            ax.annotate(name, (centre, 100), (0, 3), textcoords="offset points", **place, **PLAIN)
    ax.set_xlabel(xlabel)
    legend(ax, [(Patch(facecolor=color), name) for name, color, _ in layers], rows=19)
    if is_own:
        legend_below_if_wide(ax)
    return sheet.finish(caption, single=True)
