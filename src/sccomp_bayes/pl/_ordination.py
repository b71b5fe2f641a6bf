from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import get
from .._arguments import check_count
from .._docstrings import with_shared_parameters
from .._labels import encode, with_cells
from .._ratios import centred_log_ratios
from ..get._wording import column_label
from ._calls import calls_on
from ._choices import Data, is_continuous, ordered_groups
from ._colors import GREY, INK, PALE, Palette, group_colors
from ._composition import covariate_of
from ._layout import Sheet, color_key, legend, margin_panel
from ._marks import pair_lines
from ._text import LINE, label_headed_rows, width

_MARKERS = "osD^v"  # beside colour, for groups past the eighth


@with_shared_parameters
def ordination(
    data: Data,
    color: str | None = None,
    *,
    components: tuple[int, int] = (1, 2),
    n_types: int = 6,
    order: Sequence[Any] | None = None,
    pair_by: str | None = None,
    palette: Palette | None = None,
    key: str = "abundance",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The samples on two principal components of their centred log-ratios, and the cell types that drive each.

    It needs no fit. Samples that lie close together have alike compositions, so groups, batches and outliers show.

    Parameters
    ----------
    {counted_data}
    color
        A covariate that colours the samples: groups, or a number.
    components
        The two components to draw, counted from 1.
    n_types
        How many cell types to list for each component: those with the greatest loadings. 0 leaves the list out.
    order
        The groups of `color` in the order in which to list and colour them. By default a fit's baseline comes first.
    pair_by
        A covariate, such as the donor, whose samples are joined by lines.
    palette
        Colours by group.
    {table_key}
    {mod}
    ax
        Where to draw the samples; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes of the samples. A cell type with a positive loading is commoner further along that axis.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> ax = scb.pl.ordination(adata, color="disease")
    """
    check_count("n_types", n_types, 0)
    table = get.abundance(data, key=key, mod=mod)
    scores, loadings, shares = _principal_components(with_cells(table.to_df()), components)
    by = pd.Series("", table.obs_names) if color is None else covariate_of(table, "color", color)
    calls = calls_on(data, str(color), key, key="dm_regression", mod=mod)  # so that groups keep their colours
    groups = None if is_continuous(by) else ordered_groups(by, order, calls.about["variables"][color] if calls else [])
    colors = {} if groups is None else group_colors(list(groups.categories), palette)
    units = None if pair_by is None else encode(covariate_of(table, "pair_by", pair_by))[0]

    n_listed = min(n_types, len(loadings))
    side = max(2.6, (2 * n_listed + 2) * LINE)
    sheet = Sheet([(side, side)], ax=ax)
    ax = sheet.corner
    style: dict[str, Any] = {"s": float(np.clip(2000 / len(by), 6, 26)), "linewidths": 0.3, "edgecolors": "white"}
    if groups is None:
        cmap = colormaps["viridis"].with_extremes(bad=PALE)
        values = by.to_numpy(float, na_value=np.nan)
        dots = ax.scatter(
            scores[:, 0], scores[:, 1], c=values, cmap=cmap, plotnonfinite=True, zorder=3, gid="samples", **style
        )
        color_key(ax, dots, column_label(str(color)))
        taken = 0.85
    else:
        taken = _draw_groups(ax, scores, groups, colors, color, style)
    if units is not None:
        pair_lines(ax, scores, units, np.arange(len(units)))
    names = [f"PC{number}" for number in components]
    xlabel, ylabel = (f"{name} ({share:.0%} of variance)" for name, share in zip(names, shares, strict=True))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.set_aspect("equal", adjustable="datalim")  # so that distances mean the same in every direction
    ax.locator_params(nbins=5)
    if n_listed:
        _list_loadings(ax, loadings.set_axis(names, axis=1), n_listed, taken + 0.2)
    caption = f"Principal components of the centred log-ratios of {len(loadings):,} cell types in {len(by):,} samples."
    return sheet.finish(caption + f" Lines join the samples of one {pair_by}." * bool(pair_by), single=True)


def _principal_components(counts: pd.DataFrame, components: Any) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """Scores, loadings and shares of the variance. Each component points towards its greatest loading."""
    most = min(counts.shape) - 1
    if most < 2:
        raise ValueError(f"An ordination needs three samples and three cell types, not {counts.shape}.")
    if np.shape(components) != (2,) or len(set(components) & set(range(1, most + 1))) < 2:
        raise ValueError(f"`components` must be two different numbers from 1 to {most}, not {components!r}.")
    logs = centred_log_ratios(counts.to_numpy(float))
    logs -= logs.mean(axis=0)
    variances, directions = np.linalg.eigh(logs.T @ logs)
    if variances.sum() < 1e-12:
        raise ValueError("All samples have the same composition, so there is nothing to draw.")
    chosen = -np.array(components, int)
    loadings = directions[:, chosen]
    loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), [0, 1]])
    return logs @ loadings, pd.DataFrame(loadings, counts.columns), np.abs(variances[chosen]) / variances.sum()


def _draw_groups(
    ax: Axes,
    scores: np.ndarray,
    groups: pd.Categorical,
    colors: dict[str, str],
    name: str | None,
    style: dict[str, Any],
) -> float:
    """Returns the inches that the legend takes."""
    shapes, fills = np.arange(len(colors)) // 8 % len(_MARKERS), np.array(list(colors.values()))
    for shape in np.unique(shapes):
        own = shapes[groups.codes] == shape
        x, y = scores[own].T
        ax.scatter(x, y, c=fills[groups.codes[own]], marker=_MARKERS[shape], zorder=3, gid="samples", **style)
    if name is None:
        return 0
    handles = [Line2D([], [], ls="", marker=_MARKERS[k], ms=4.5, color=c) for k, c in zip(shapes, fills, strict=True)]
    legend(ax, list(zip(handles, colors, strict=True)), column_label(name))
    box: Any = ax.get_legend()
    return float(box.get_window_extent().width / ax.figure.dpi) + 0.1


def _list_loadings(ax: Axes, loadings: pd.DataFrame, n_listed: int, start: float) -> None:
    listed = pd.concat(
        {name: values[values.abs().nlargest(n_listed).index].sort_values()[::-1] for name, values in loadings.items()}
    )
    components, names = (list(listed.index.get_level_values(level)) for level in [0, 1])
    panel = margin_panel(ax, start + width(names), 1.0)
    rows = label_headed_rows(panel, names, components)
    panel.barh(rows, listed, 0.65, color=GREY, gid="loadings")
    panel.vlines(np.zeros(len(rows)), rows - 0.5, rows + 0.5, color=INK, linewidth=0.6)
    reach = float(np.ceil(10 * listed.abs().max()) / 10)
    panel.spines["bottom"].set_visible(True)
    panel.set(xlim=(-reach, reach), xticks=[-reach, 0, reach], xlabel="Loading")
