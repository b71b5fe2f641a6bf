from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .. import get
from .._docstrings import with_shared_parameters
from ..get._annotations import bulk_annotation
from ..get._fractions import measures_unknown
from ._choices import Data, as_groups
from ._colors import INK, PALE, UP
from ._fractions import UNKNOWN_COLOR
from ._layout import Sheet, inches, legend
from ._marks import points, rectangles
from ._text import PLAIN, counted, label_columns, wrap

_MOST_NAMED, _PITCH = 48, 0.135
_UNKNOWN = UNKNOWN_COLOR["unknown"]


@with_shared_parameters
def blend_fit(
    data: Data, groupby: str | None = None, *, key: str = "blend", mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """How well the references explain each sample: its score, and the share of its RNA from unknown cells.

    Parameters
    ----------
    {deconvolved_data}
    groupby
        A column of `obs` that groups the samples. A group that fits worse than the others cannot be compared with them.
    {key}
    {mod}
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> ax = scb.pl.blend_fit(bulk, "disease")
    """
    table = get.blend_fit(data, mod=mod, key=key)
    groups = None if groupby is None else as_groups(bulk_annotation(data, groupby, mod=mod, key=key)[0])
    codes = np.zeros(len(table), int) if groups is None else groups.codes
    order = np.argsort(codes, kind="stable")
    table, codes, is_named = table.iloc[order], codes[order], len(table) <= _MOST_NAMED
    is_measured = measures_unknown(data, mod, key)
    at, poor = np.arange(len(table)), table["poor_fit"].to_numpy()

    sheet = Sheet([(max(_PITCH * len(table), 2) if is_named else 5.5, 1.9)], ax=ax)
    ax = sheet.corner
    bars = rectangles(at, 0.8 if is_named else 1, 0, table["unexplained"].fillna(0).to_numpy() * is_measured)
    ax.add_collection(PolyCollection(list(bars), facecolors=_UNKNOWN, linewidths=0, gid="unknown"))
    points(ax, at, table["score"], np.where(poor, UP, INK), crowd=len(table) // 4 + 1)
    ax.set(xlim=(-0.7, len(table) - 0.3), ylim=(0, 1.03), ylabel="Score, and unknown share")
    pitch = inches(ax)[0] / max(len(table), 1)
    if is_named and pitch > 0.11:
        label_columns(ax.xaxis, list(table.index), pitch)
    else:
        ax.set_xticks([])
    ax.set_xlabel(counted(len(table), "sample") + f", by {groupby}" * (groups is not None))
    if groups is not None:
        for code, name in enumerate(groups.categories):
            own = at[codes == code]
            is_level = len(own) * pitch > 0.5
            text, turn = (wrap(name, len(own) * pitch), 0) if is_level else (name, 90)
            place: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "bottom", "rotation": turn}
            ax.annotate(text, (own.mean(), 1.03), (0, 3), **place, **PLAIN)
            if code:
                ax.axvline(own[0] - 0.5, color=PALE, linewidth=0.8, zorder=0)
    dots = [Line2D([], [], marker="o", markersize=3, linestyle="", color=color) for color in (INK, UP)]
    legend(
        ax, [(dots[0], "Score"), (dots[1], "Score of a poor fit"), (Patch(facecolor=_UNKNOWN), "Unknown share of RNA")]
    )
    caption = f"The score is 1 for an exact mixture of the references. Poor fits: {poor.sum():,} of {len(poor):,}."
    if not is_measured:
        caption += " The unknown share was not measured."
    return sheet.finish(caption, single=True)
