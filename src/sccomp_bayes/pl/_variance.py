from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from .. import get
from .._docstrings import with_shared_parameters
from ..get._terms import variances_by_type
from ..get._wording import Wording, term_label
from ._calls import Labels, detached, relabelled
from ._choices import Data, Names, choose
from ._colors import PALE, Palette, group_colors, inked
from ._layout import Sheet, legend
from ._marks import jitter, points, rectangles, stars
from ._text import label_rows, row_pitch, wrap

_MOST_ROWS = 40
_MEANING = "Variance explained (%)"


@with_shared_parameters
def variance(
    data: Data,
    *,
    by_type: bool = False,
    cell_types: Names = None,
    labels: Labels = None,
    palette: Palette | None = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How much of the variation between samples each term explains, from :func:`~sccomp_bayes.get.terms`.

    Parameters
    ----------
    {fitted_data}
    by_type
        Draw a stacked bar for each cell type. Otherwise draw a bar for each term, with a dot for each cell type.
    cell_types
        The cell types that get a stacked bar or a dot. By default all get a dot, and the 40 that the tested terms
        explain best get a bar.
    labels
        Your own words for terms, such as `{"(1|donor)": "Mouse"}`.
    palette
        Colours by term.
    fdr
        The false discovery rate at which a term gets a star. The bars of `by_type` have none.
    {key}
    {mod}
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> ax = scb.pl.variance(adata)
    >>> ax = scb.pl.variance(adata, by_type=True)
    """
    each = variances_by_type(data, key=key, mod=mod)
    overall = each.drop_duplicates("term") if by_type else detached(get.terms(data, fdr=fdr, key=key, mod=mod))[0]
    overall, names = overall.set_index("term"), choose("cell_types", cell_types, each["cell_type"])
    percent = 100 * each.pivot(index="cell_type", columns="term", values="variance_explained").loc[names, overall.index]
    words = relabelled({term: Wording(term_label(term, kind)) for term, kind in overall["kind"].items()}, labels)
    residual = dict.fromkeys(overall.index[overall["kind"] == "residual"], PALE)
    overall = overall.assign(
        label=[one.label for one in words.values()], color=group_colors(list(words), palette, residual).values()
    )
    if not by_type:
        return _by_term(overall, percent, fdr, ax)
    caption = ""
    if cell_types is None:
        best = percent.loc[:, overall["kind"] == "tested"].sum(axis=1).nlargest(_MOST_ROWS).index
        if len(best) < len(percent):
            caption = f"These are the {len(best)} of {len(percent)} cell types that the tested terms explain best."
        percent = percent.loc[best]
    return _by_type(overall, percent, caption, ax)


def _by_term(overall: pd.DataFrame, percent: pd.DataFrame, fdr: float, ax: Axes | None) -> Axes:
    sheet = Sheet([(3.0, max(0.32 * len(overall), 0.9))], ax=ax)
    ax, rows, colors = sheet.corner, np.arange(len(overall)), list(overall["color"])
    fills = 0.55 + 0.45 * to_rgba_array(colors)
    ax.barh(rows, 100 * overall["variance_explained"], 0.7, color=fills, edgecolor=inked(colors), lw=0.6, gid="terms")
    spots = (rows + jitter(len(percent), 0.25)[:, None]).ravel()
    points(ax, percent.to_numpy().ravel(), spots, crowd=2 * len(percent))
    label_rows(ax.yaxis, [wrap(label, 2) for label in overall["label"]])
    ax.set(xlim=(0, 100), xlabel=_MEANING)
    selected = rows[overall["selected"].eq(True).to_numpy(bool, na_value=False)]
    stars(ax, np.full(len(selected), 1.025), selected, ax.get_yaxis_transform())
    said = "Stars: terms that change the composition," if len(selected) else "No term is selected"
    return sheet.finish(f"Bars: all cell types together. Dots: each cell type. {said} at FDR {fdr:g}.", single=True)


def _by_type(overall: pd.DataFrame, percent: pd.DataFrame, caption: str, ax: Axes | None) -> Axes:
    sheet = Sheet([(3.0, max(len(percent) * row_pitch(len(percent)), 0.9))], ax=ax)
    ax, rows = sheet.corner, np.arange(len(percent))
    ends = percent.fillna(0).cumsum(axis=1)
    for term, color in overall["color"].items():
        bars = rectangles(rows, 0.8, ends[term] - percent[term].fillna(0), ends[term])[..., ::-1]
        ax.add_collection(PolyCollection(list(bars), fc=color, lw=0, label=term))
    label_rows(ax.yaxis, list(percent.index))
    ax.set(xlim=(0, max(100, ends.max(axis=None))), xlabel=_MEANING)
    legend(ax, [(Patch(facecolor=color), wrap(label, 1.5)) for label, color in overall[["label", "color"]].to_numpy()])
    return sheet.finish(caption, single=True)
