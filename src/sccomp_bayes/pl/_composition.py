from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .. import get
from .._arguments import check_option
from ._choices import Data, Names, as_groups, choose, is_continuous
from ._colors import Palette, checked_palette, group_colors, type_colors
from ._layout import Sheet, legend
from ._marks import boxes
from ._stacked import stacked_bars
from ._text import LINE, label_rows

SHARE = "Share of cells (%)"


def composition(
    data: Data,
    groupby: str | None = None,
    *,
    kind: Literal["bars", "boxes"] = "bars",
    cell_types: Names = None,
    palette: Palette | None = None,
    key: str = "abundance",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The observed proportions of each sample, as stacked bars or box plots. It needs no fit.

    Parameters
    ----------
    data
        Counted cells, a count table, or deconvolved bulk samples.
    groupby
        A covariate that groups the samples. A number with more than eight values orders the bars instead.
    kind
        A stacked bar for each sample, or a box for each cell type and group, on a square-root axis.
    cell_types
        The cell types to draw. Bars show the rest in grey, and by default name the 36 most abundant.
    palette
        Colours by cell type, in place of scanpy's; for boxes with `groupby`, by group.
    key
        The `key_added` of :func:`~sccomp_bayes.tl.cell_abundance`.
    mod
        The modality of a MuData to read.
    ax
        Where to draw; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> ax = scb.pl.composition(adata, "disease", kind="boxes")
    """
    check_option("kind", kind, ["bars", "boxes"])
    table = get.abundance(data, key=key, mod=mod)
    counts = table.to_df()
    shares = counts.div(counts.sum(axis=1), axis=0)
    by = None if groupby is None else table.obs[choose("groupby", [groupby], table.obs.columns)[0]]
    chosen = scanpy_colors(table) | checked_palette(palette)
    if kind == "bars":
        return stacked_bars(shares, by, cell_types, chosen, SHARE, ax)
    if by is not None and is_continuous(by):
        raise ValueError(f"Boxes need groups, and {groupby!r} is a continuous number. Bin it with `pandas.cut`.")
    colors = type_colors(list(shares.columns), chosen)
    return _box_plot(100 * shares[choose("cell_types", cell_types, shares.columns)], by, colors, palette, ax)


def scanpy_colors(table: AnnData) -> dict[str, str]:
    """The colours in a table from `get.abundance`."""
    return pd.Series(table.var["color"]).dropna().to_dict() if "color" in table.var else {}


def _box_plot(
    percent: pd.DataFrame, by: pd.Series | None, colors: dict[str, str], palette: Palette | None, ax: Axes | None
) -> Axes:
    groups = as_groups(pd.Series("", percent.index) if by is None else by)
    levels, names = list(groups.categories), list(percent.columns)
    of_groups = group_colors(levels, palette)
    row = max(1.3 * LINE, 0.1 * len(levels) + 0.08, 1.5 / len(names))
    sheet = Sheet([(3.6, row * len(names))], ax=ax)
    ax, pitch = sheet.corner, 0.8 / len(levels)
    at = (np.arange(len(names))[:, None] + (np.arange(len(levels)) + 0.5) * pitch - 0.4).ravel()
    values = [column[groups.codes == code] for column in percent.to_numpy().T for code in range(len(levels))]
    fills = [colors[name] for name in names] if by is None else list(of_groups.values()) * len(names)
    boxes(ax, values, at, 0.85 * pitch, fills, upright=False)
    label_rows(ax.yaxis, names)

    most = 1.04 * percent.to_numpy().max() or 1
    ax.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    ticks = [0.0]
    for tick in np.outer(10.0 ** np.arange(-4, 3), [1, 2, 5]).ravel():
        if tick <= most and np.sqrt(tick) - np.sqrt(ticks[-1]) > 0.09 * np.sqrt(most):
            ticks.append(tick)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set(xlim=(-2e-4 * most, most), xlabel=f"{SHARE}, square-root scale", axisbelow=True)
    ax.grid(True, axis="x", color="#ebebeb", linewidth=0.6)
    if by is not None:
        legend(ax, [(Patch(facecolor=color), level) for level, color in of_groups.items()], str(by.name))
    return sheet.finish(single=True)
