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
from .._messages import muted
from ..get._concordance import paired
from ._choices import Data
from ._colors import GREY, INK, Palette, type_colors
from ._fractions import WHOLES
from ._layout import Sheet, legend, title
from ._marks import points, rectangles
from ._text import LINE, PLAIN, counted, label_rows

_SIDE = 2.4


def concordance(
    data: Data,
    truth: pd.DataFrame,
    *,
    panel: Literal["both", "scatter", "bars"] = "both",
    kind: Literal["cell", "rna"] = "cell",
    palette: Palette | None = None,
    key: str = "blend",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Estimated against measured fractions, and Lin's concordance correlation coefficient (CCC) of each cell type.

    Parameters
    ----------
    data
        Samples that :func:`~sccomp_bayes.tl.blend` has deconvolved.
    truth
        Measured fractions from 0 to 1, samples × cell types, as for :func:`~sccomp_bayes.get.concordance`.
    panel
        The scatter plot, the bars of CCC, or both.
    kind
        Whether `truth` holds fractions of cells or of RNA.
    palette
        Colours by cell type.
    key
        The `key_added` of the fit.
    mod
        The modality of a MuData to read.
    ax
        Where to draw one `panel`; by default, on a new figure that fits the labels.

    Returns
    -------
    The figure for both panels, and otherwise the axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> figure = scb.pl.concordance(bulk, bulk.obsm["true_fractions"])
    """
    check_option("panel", panel, ["both", "scatter", "bars"])
    scores = get.concordance(data, truth, kind=kind, mod=mod, key=key)
    shares = get.fractions(data, kind=kind, mod=mod, key=key)
    with muted():  # `get.concordance` has given them
        found, truth = paired(shares, truth)
    of_types = type_colors(list(shares.columns), palette)
    colors = [of_types[name] for name in found.columns]

    sizes = {"scatter": (_SIDE, _SIDE), "bars": (1.7, max(LINE * len(colors), min(0.6 * len(colors), _SIDE)))}
    drawn = list(sizes) if panel == "both" else [panel]
    sheet = Sheet([sizes[name] for name in drawn], 2, ax)
    if "scatter" in drawn:
        _scatter(sheet.panels[0], 100 * found.to_numpy(), 100 * truth.to_numpy(), colors)
        sheet.panels[0].set_xlabel(f"Measured share of {WHOLES[kind]} (%)")
        sheet.panels[0].set_ylabel(f"Estimated share of {WHOLES[shares.attrs['kind']]} (%)")
        title(sheet.panels[0], f"{counted(len(found), 'sample')}, mean error {100 * scores['mae'].iloc[-1]:.1f} points")
    if "bars" in drawn:
        _bars(sheet.corner, scores["ccc"], colors)
    else:
        legend(sheet.corner, [(Patch(facecolor=of_types[name]), name) for name in found.columns])
    return sheet.finish(single=panel != "both")


def _scatter(ax: Axes, found: np.ndarray, truth: np.ndarray, colors: list[str]) -> None:
    sample, cell_type = np.nonzero(np.isfinite(truth))
    x, y = truth[sample, cell_type], found[sample, cell_type]
    points(ax, x, y, to_rgba_array(colors)[cell_type], crowd=len(x) // 8 + 1)
    most = 1.04 * np.max([x, y], initial=1)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--")
    ax.set(xlim=(-0.02 * most, most), ylim=(-0.02 * most, most), aspect="equal")
    ax.locator_params(nbins=5)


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
