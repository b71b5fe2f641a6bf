from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .. import get
from .._arguments import check_option
from .._docstrings import with_shared_parameters
from .._messages import muted
from ..get._concordance import comparable_fractions, paired
from ._choices import MOST_PANELS, Data, most_abundant
from ._colors import GREY, INK, Palette, type_colors
from ._fractions import UNKNOWN_COLOR, WHOLES, ticks_around
from ._layout import Sheet, legend, title
from ._marks import points, rectangles, small_multiples
from ._text import LINE, PLAIN, counted, label_rows, wrap

_SIDE, _SMALL_SIDE = 2.4, 1.25
_FAR_RARER = 10


@with_shared_parameters
def concordance(
    data: Data,
    truth: pd.DataFrame,
    *,
    panel: Literal["both", "scatter", "bars", "types"] = "both",
    log: bool | None = None,
    kind: Literal["cell", "rna"] = "cell",
    palette: Palette | None = None,
    key: str = "blend",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Estimated against measured fractions, and Lin's concordance correlation coefficient (CCC) of each cell type.

    Parameters
    ----------
    {deconvolved_data}
    truth
        Measured fractions from 0 to 1, samples × cell types, as for :func:`~sccomp_bayes.get.concordance`.
    panel
        The scatter plot, the bars of CCC, or both. `"types"` gives each cell type a scatter plot of its own, on its
        own scale and with 90% intervals.
    log
        Whether the joint scatter plot has logarithmic axes. By default it has if some types are far rarer than others.
    kind
        Whether `truth` holds fractions of cells or of RNA.
    palette
        Colours by cell type.
    {key}
    {mod}
    ax
        Where to draw one `panel`; by default, on a new figure that fits the labels.

    Returns
    -------
    The figure for `"both"` and `"types"`, and otherwise the axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> figure = scb.pl.concordance(bulk, bulk.obsm["true_fractions"])
    """
    check_option("panel", panel, ["both", "scatter", "bars", "types"])
    scores = get.concordance(data, truth, kind=kind, mod=mod, key=key)
    shares = comparable_fractions(data, truth, kind, mod, key)
    with muted():  # `get.concordance` has given them
        found, truth = paired(shares, truth)
    of_types = type_colors(list(shares.columns), palette, UNKNOWN_COLOR)
    colors = [of_types[name] for name in found.columns]
    axes = f"Measured share of {WHOLES[kind]} (%)", f"Estimated share of {WHOLES[shares.attrs['kind']]} (%)"
    if panel == "types":
        intervals = get.fraction_intervals(data, kind=kind, mod=mod, key=key)
        known = 1 - shares["unknown"] if len(intervals) < shares.size else 1.0
        bounds = [
            intervals.pivot(index="sample", columns="cell_type", values=side).mul(known, axis=0).reindex_like(found)
            for side in ["lower", "upper"]
        ]
        return _by_type(found, truth, bounds, scores["ccc"], of_types, axes, ax)

    sizes = {"scatter": (_SIDE, _SIDE), "bars": (1.7, max(LINE * len(colors), min(0.6 * len(colors), _SIDE)))}
    drawn = list(sizes) if panel == "both" else [panel]
    sheet = Sheet([sizes[name] for name in drawn], 2, ax)
    if "scatter" in drawn:
        is_log = bool(truth.mean().max() > _FAR_RARER * truth.mean().min()) if log is None else log
        _scatter(sheet.panels[0], 100 * found.to_numpy(), 100 * truth.to_numpy(), colors, is_log)
        sheet.panels[0].set(xlabel=axes[0], ylabel=axes[1])
        title(sheet.panels[0], f"{counted(len(found), 'sample')}, mean error {100 * scores['mae'].iloc[-1]:.1f} points")
    if "bars" in drawn:
        _bars(sheet.corner, scores["ccc"], colors)
    else:
        legend(sheet.corner, [(Patch(facecolor=of_types[name]), name) for name in found.columns])
    return sheet.finish(single=panel != "both")


def _by_type(
    found: pd.DataFrame,
    truth: pd.DataFrame,
    bounds: list[pd.DataFrame],
    ccc: pd.Series,
    colors: dict[str, str],
    axes: tuple[str, str],
    ax: Axes | None,
) -> Axes | Figure:
    names = most_abundant(truth, None, MOST_PANELS)
    sheet = Sheet([(_SMALL_SIDE, _SMALL_SIDE)] * len(names), small_multiples(len(names), _SMALL_SIDE), ax)
    for number, (panel, name) in enumerate(zip(sheet.panels, names, strict=True)):
        x, y, lower, upper = (100 * table[name].to_numpy() for table in [truth, found, *bounds])
        panel.vlines(x, lower, upper, colors[name], linewidth=0.6, alpha=0.45, gid="intervals")
        points(panel, x, y, colors[name])
        _equal_axes(panel, np.nanmax([x, y, upper], initial=0.1), 3)
        title(panel, f"{name}\nCCC {_score(ccc[name])}")
        panel.set_xlabel(wrap(axes[0], _SMALL_SIDE) * (number + sheet.n_columns >= len(names)))
        panel.set_ylabel(wrap(axes[1], _SMALL_SIDE) * (number % sheet.n_columns == 0))
    caption = "Vertical lines: 90% intervals. Dashed: equality. CCC: Lin's concordance correlation coefficient."
    if len(names) < found.shape[1]:
        caption += f" These are the {len(names)} most abundant of {found.shape[1]} cell types."
    return sheet.finish(caption, single=False)


def _scatter(ax: Axes, found: np.ndarray, truth: np.ndarray, colors: list[str], is_log: bool) -> None:
    sample, cell_type = np.nonzero(np.isfinite(truth))
    x, y = truth[sample, cell_type], found[sample, cell_type]
    points(ax, x, y, to_rgba_array(colors)[cell_type], crowd=len(x) // 8 + 1)
    if not is_log:
        _equal_axes(ax, np.max([x, y], initial=1), 5)
        return
    # The axes are linear below `least`, so that an estimate of zero has its place.
    least = 1.0 if np.quantile(x, 0.05) > 0.5 else 0.1
    ticks = [0, *(tick for tick in (0.1, 1, 10, 100) if tick >= least)]
    for scale, axis in [(ax.set_xscale, ax.xaxis), (ax.set_yscale, ax.yaxis)]:
        scale("symlog", linthresh=least, linscale=0.35)
        axis.set_ticks([], minor=True)
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks], **PLAIN)
    ax.plot(ticks, ticks, color=GREY, linewidth=0.6, linestyle="--")
    ax.set(xlim=(-0.1 * least, 100), ylim=(-0.1 * least, 100), box_aspect=1)


def _equal_axes(ax: Axes, most: float, n_bins: int) -> None:
    ticks = ticks_around(0, most, n_bins)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--")
    limits = (-0.02 * ticks[-1], ticks[-1])
    ax.set(xticks=ticks, yticks=ticks, xlim=limits, ylim=limits, aspect="equal")


def _bars(ax: Axes, ccc: pd.Series, colors: list[str]) -> None:
    values, mean = ccc.to_numpy()[:-1], ccc.iloc[-1]
    bars = rectangles(np.arange(len(values)), 0.7, 0, np.nan_to_num(values))[..., ::-1]
    ax.add_collection(PolyCollection(list(bars), facecolors=colors, linewidths=0, gid="ccc"))
    for row, value in enumerate(values):
        ax.annotate(_score(value), (1, row), (5, 0), ax.get_yaxis_transform(), "offset points", va="center", **PLAIN)
    ax.axvline(0, color=INK, linewidth=0.6)
    if np.isfinite(mean):
        ax.axvline(mean, color=INK, linewidth=0.6, linestyle="--")
    label_rows(ax.yaxis, list(ccc.index[:-1]))
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(1.1 * np.nan_to_num(values).min(initial=0), 1), xlabel="Lin's CCC")
    ax.locator_params(axis="x", nbins=4, steps=[1, 2.5, 5, 10])
    title(ax, f"Mean CCC {_score(mean)}")


def _score(value: float) -> str:
    return f"{value:.2f}".replace("-", "−") if np.isfinite(value) else "undefined"
