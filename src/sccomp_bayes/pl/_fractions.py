from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .. import get
from .._docstrings import with_shared_parameters
from ..get._annotations import bulk_annotation
from ..get._fractions import has_unknown_share
from ._choices import MOST_PANELS, Data, Names, as_groups, is_continuous, most_abundant
from ._colors import Palette, checked_palette, type_colors
from ._layout import Sheet, inches, title
from ._marks import boxes, crosses, label_outer, points, small_multiples
from ._stacked import stacked_bars
from ._text import counted, label_columns, wrap

WHOLES = {"cell": "cells", "rna": "RNA"}
UNKNOWN_COLOR = {"unknown": "#bdbdbd"}


@with_shared_parameters
def fractions(
    data: Data,
    groupby: str | None = None,
    *,
    against: str | None = None,
    cell_types: Names = None,
    kind: Literal["cell", "rna"] = "cell",
    include_unknown: bool | None = None,
    palette: Palette | None = None,
    key: str = "blend",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Estimated fractions: a stacked bar for each sample, or each cell type against a phenotype.

    Parameters
    ----------
    {deconvolved_data}
    groupby
        A column of `obs` that groups the stacked bars. A number with more than eight values orders them instead.
    against
        A column of `obs` to draw each cell type against, in place of the bars. Panels give the Mann–Whitney test for
        two groups, the Kruskal–Wallis test for more without an order, and else Spearman's correlation. These describe
        one cell type at a time, with no adjustment; :func:`~sccomp_bayes.tl.dm_regression` is the test.
    cell_types
        The cell types to draw; by default the most abundant 36 in bars, where the rest are grey, or 20 in panels.
    kind
        Fractions of cells, or of RNA.
    include_unknown
        Draw shares of the whole sample, with the cells that have no reference in grey. By default the bars do if a
        sample has many such cells, and the panels do not. Poor fits are marked with a cross either way.
    palette
        Colours by cell type.
    {key}
    {mod}
    ax
        Where to draw the bars, or one cell type; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes; with `against` the figure, unless `cell_types` is one name or `ax` is given.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> ax = scb.pl.fractions(bulk, "disease")
    >>> figure = scb.pl.fractions(bulk, against="age", cell_types=["CD4 T", "CD8 T"])
    """
    if groupby is not None and against is not None:
        raise ValueError("`groupby` groups the stacked bars, and `against` replaces them. Pass one of the two.")
    fit = get.blend_fit(data, mod=mod, key=key)
    poor, has_unknown = fit["poor_fit"].to_numpy(), has_unknown_share(data, mod, key) and fit["unexplained"].max() > 0.1
    include_unknown = bool(has_unknown and against is None) if include_unknown is None else include_unknown
    shares = get.fractions(data, kind=kind, include_unknown=include_unknown, mod=mod, key=key)
    meaning = f"Share of {'known ' * bool(has_unknown and not include_unknown)}{WHOLES[shares.attrs['kind']]} (%)"
    palette = UNKNOWN_COLOR | checked_palette(palette)
    crossed = f" Crosses: {counted(poor.sum(), 'sample')} with a poor fit or many unknown cells." * bool(poor.any())
    if against is None:
        by = None if groupby is None else bulk_annotation(data, groupby, mod=mod, key=key)[0]
        return stacked_bars(shares, by, cell_types, palette, meaning, ax, crossed.strip(), crossed=poor)

    from ._association import association  # `scipy.stats` is slow to import

    names, colors = most_abundant(shares, cell_types, MOST_PANELS), type_colors(list(shares.columns), palette)
    phenotype, _ = bulk_annotation(data, against, mod=mod, key=key)
    is_known = (phenotype.notna() & ~phenotype.isin([np.inf, -np.inf])).to_numpy()
    phenotype, percent = phenotype[is_known], 100 * shares.loc[is_known, names]
    groups = None if is_continuous(phenotype) else as_groups(phenotype)
    results, caption = association(percent, phenotype, groups)

    breadth = 1.35 if groups is None else max(1.35, 0.2 * len(groups.categories))
    n_columns = small_multiples(len(names), breadth)
    sheet = Sheet([(breadth, 1.2) if len(names) > 1 else (max(breadth, 2.2), 1.8)] * len(names), n_columns, ax)
    for panel, name, result in zip(sheet.panels, names, results, strict=True):
        _against(panel, percent[name].to_numpy(), phenotype, groups, colors[name], poor[is_known])
        title(panel, f"{name}\n{result}")
    label_outer(sheet.panels, n_columns, wrap(against, breadth + 0.2), meaning)
    caption += " Lines: least squares." * (groups is None) + crossed
    if not is_known.all():
        caption += f" Left out: {counted((~is_known).sum(), 'sample')} without a value."
    if cell_types is None and len(names) < shares.shape[1]:
        caption += f" These are the {len(names)} most abundant of {shares.shape[1]} cell types."
    return sheet.finish(caption, single=isinstance(cell_types, str))


def ticks_around(low: float, high: float, n_bins: int) -> np.ndarray:
    """Round ticks, the first and last of which enclose the range."""
    ticks = np.asarray(MaxNLocator(n_bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    return ticks[max(np.searchsorted(ticks, low, "right") - 1, 0) : np.searchsorted(ticks, high) + 1]


def _against(
    ax: Axes, percent: np.ndarray, phenotype: pd.Series, groups: pd.Categorical | None, color: str, poor: np.ndarray
) -> None:
    if groups is None:
        x = phenotype.to_numpy(float)
        points(ax, x, percent, color)
        ax.plot(*np.polynomial.Polynomial.fit(x, percent, 1).linspace(2), color="black", linewidth=1, zorder=4)
        ax.set_xticks(ticks_around(x.min(), x.max(), 3))
    else:
        at, x = np.arange(len(groups.categories)), np.empty(len(percent))
        values = [percent[groups.codes == code] for code in at]
        x[np.argsort(groups.codes, kind="stable")] = boxes(ax, values, at, 0.6, [color] * len(at), upright=True)
        ax.set_xlim(-0.5, len(at) - 0.5)
        label_columns(ax.xaxis, list(groups.categories), inches(ax)[0] / len(at))
    crosses(ax, x[poor], percent[poor])
    ticks = ticks_around(0, percent.max() or 1, 4)
    ax.set(yticks=ticks, ylim=(0, ticks[-1]))
