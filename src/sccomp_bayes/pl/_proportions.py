from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .. import get
from ._calls import detached, verdict
from ._choices import Data, Names, as_groups, choose
from ._colors import INK, Palette, group_colors, type_colors
from ._composition import SHARE, scanpy_colors
from ._layout import Sheet, inches, legend, title
from ._marks import jitter, label_outer, points, rectangles, small_multiples
from ._text import SMALL, label_columns, wrap

_MOST_SELECTED, _RUNNERS_UP, _CURVE_POINTS = 12, 4, 30


def proportions(
    data: Data,
    column: str | None = None,
    *,
    cell_types: Names = None,
    groupby: str | None = None,
    palette: Palette | None = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Predicted proportions with their 95% intervals, and each sample's observed one, in a panel for each cell type.

    Groups get bars, and a number gets a curve. The predictions hold the other covariates at their average, while the
    samples are drawn as observed, so the two part where covariates are confounded.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted.
    column
        The covariate's column, without level or transform; by default, the one with the most selected effects.
    cell_types
        The cell types that get a panel. By default those with a selected effect of `column`, at most twelve; if there
        is none, the four most probable.
    groupby
        A covariate with groups, to draw apart; by default, the first that interacts with `column`.
    palette
        Colours by cell type, in place of scanpy's; with `groupby`, by group.
    fdr
        The false discovery rate at which effects are selected.
    key
        The `key_added` of the fit.
    mod
        The modality of a MuData to read.
    ax
        Where to draw one cell type; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes if `cell_types` is one name or `ax` is given, and otherwise the figure. Each panel names its selected
    effects.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> ax = scb.pl.proportions(adata, "age", cell_types="CD8 T", groupby="disease")
    """
    effects, about = detached(get.effects(data, fdr=fdr, key=key, mod=mod))
    column, groupby = _axes_of(effects, about, column, groupby)
    all_types = list(effects["cell_type"].unique())
    effects = effects[[column in about["columns"][name] for name in effects["covariate"]]]
    names, caption = _panels_of(effects, about, column, cell_types, all_types)

    fitted, _ = detached(get.predict(data, key=key, mod=mod))
    observed = 100 * fitted["observed"].to_numpy().reshape(-1, len(all_types))
    samples = fitted.iloc[:: len(all_types)]
    x, groups = _covariate(samples, column), pd.Series("", samples.index)
    if groupby is not None:
        groups = _covariate(samples, groupby)
    levels, series = as_groups(x) if about["variables"][column] else None, as_groups(groups)
    grid = _grid(x, levels, groups, series)
    new = pd.DataFrame(grid, columns=[column, groupby or ""]).iloc[:, : 1 if groupby is None else 2]
    predicted, _ = detached(get.predict(data, new, average_others=True, key=key, mod=mod))
    expected = 100 * predicted[["proportion", "lower", "upper"]].to_numpy().T
    expected = expected.reshape(3, len(series.categories), -1, len(all_types))

    current = {}
    with suppress(KeyError):  # a fit that was set apart has only the colours that it was made with
        current = scanpy_colors(get.abundance(data, key=about["abundance_key"], mod=mod))
    of_types = type_colors(all_types, palette, current, about["colors"])
    of_groups = group_colors(list(series.categories), palette)
    breadth = 1.35 if levels is None else max(1.3, len(levels.categories) * max(0.2, 0.14 * len(of_groups)))
    n_columns = small_multiples(len(names), breadth)
    sheet = Sheet([(breadth, 1.3) if len(names) > 1 else (max(breadth, 2.2), 1.8)] * len(names), n_columns, ax)
    for panel, name in zip(sheet.panels, names, strict=True):
        colors, number = [of_types[name]] if groupby is None else list(of_groups.values()), all_types.index(name)
        if levels is None:
            along = new[column].to_numpy(float).reshape(len(colors), -1)
            _curves(panel, along, expected[..., number], x.to_numpy(float), observed[:, number], series, colors)
        else:
            _bars(panel, expected[..., number], levels, observed[:, number], series, colors)
        panel.set_ylim(bottom=0)
        _head(panel, name, effects[effects["cell_type"] == name])
    label_outer(sheet.panels, n_columns, wrap(column, breadth + 0.2), SHARE)
    if groupby is not None:
        legend(sheet.corner, [(Patch(facecolor=color), level) for level, color in of_groups.items()], groupby)
    caption += f" {'Curves' if levels is None else 'Bars'}: predicted mean and its 95% credible interval"
    caption += ", other covariates at their average" * (len(about["variables"]) > new.shape[1]) + ". Dots: samples."
    return sheet.finish(caption, single=isinstance(cell_types, str))


def _axes_of(
    effects: pd.DataFrame, about: Mapping[str, Any], column: str | None, groupby: str | None
) -> tuple[str, str | None]:
    """The covariate along the x axis, and the one in colour."""
    variables, columns = about["variables"], about["columns"]
    if column is None:
        evidence = effects.assign(column=effects["covariate"].map(columns)).explode("column").groupby("column")
        column = evidence.agg({"selected": "sum", "ppi": "max"}).sort_values(["selected", "ppi"]).index[-1]
    (column,) = choose("column", [str(column)], variables)
    grouping = [name for name, levels in variables.items() if levels and name != column]
    if groupby is not None:
        return column, choose("groupby", [groupby], grouping)[0]
    partners = {name for parts in columns.values() if column in parts for name in parts}
    return column, next((name for name in grouping if name in partners), None)


def _panels_of(
    effects: pd.DataFrame, about: Mapping[str, Any], column: str, cell_types: Names, all_types: list[str]
) -> tuple[list[str], str]:
    """The cell types to draw, and the caption that says why."""
    names = choose("cell_types", cell_types, all_types)
    if effects.empty:
        return names[: _MOST_SELECTED if cell_types is None else None], f"{column} was adjusted for, and not tested."
    why = ""
    if cell_types is None:
        ranked = effects.assign(size=effects["coef_scaled"].abs()).sort_values(["ppi", "size"], ascending=False)
        selected = list(ranked.loc[ranked["selected"], "cell_type"].unique())
        names = selected[:_MOST_SELECTED] or list(ranked["cell_type"].unique()[:_RUNNERS_UP])
        if not selected:
            why = f" The cell types with the most probable effects of {column} are drawn."
        elif len(selected) > len(names):
            why = f" These are the {len(names)} most probable of {len(selected)} cell types with such effects."
    return names, verdict(effects.loc[effects["cell_type"].isin(names), "selected"].sum(), about, "Starred") + why


def _covariate(samples: pd.DataFrame, column: str) -> pd.Series:
    is_renamed = column in ("sample", "cell_type", "proportion", "lower", "upper", "observed")
    return samples[column + "_covariate" * is_renamed].rename(column)


def _grid(x: pd.Series, levels: pd.Categorical | None, groups: pd.Series, series: pd.Categorical) -> list[Any]:
    """The (x, group) pairs to predict at, group by group. A curve spans the samples of its own group."""
    pairs: list[Any] = []
    for code in range(len(series.categories)):
        own = series.codes == code
        if levels is None:
            along = np.linspace(x[own].min(), x[own].max(), _CURVE_POINTS)
        else:
            along = x.iloc[np.unique(levels.codes, return_index=True)[1]]
        pairs += product(along, groups[own][:1])
    return pairs


def _bars(
    ax: Axes,
    expected: np.ndarray,
    levels: pd.Categorical,
    observed: np.ndarray,
    series: pd.Categorical,
    colors: list[str],
) -> None:
    n_levels, pitch = len(levels.categories), 0.76 / len(colors)
    at = np.arange(n_levels) + (np.arange(len(colors))[:, None] + 0.5) * pitch - 0.38
    mean, lower, upper = expected.reshape(3, -1)
    edges = np.repeat(to_rgba_array(colors), n_levels, axis=0)
    bars = list(rectangles(at.ravel(), 0.9 * pitch, 0, mean))
    ax.add_collection(PolyCollection(bars, fc=0.55 + 0.45 * edges, ec=edges, lw=0.6, gid="predicted"))
    ax.vlines(at.ravel(), lower, upper, color="black", linewidth=1.3, zorder=4, gid="intervals")
    offsets = jitter(len(observed), 0.28 * pitch)
    spots = at[series.codes, levels.codes] + offsets + np.copysign(0.1 * pitch, offsets)  # clear of the interval
    points(ax, spots, observed, crowd=len(observed) * 3 // 2)
    ax.set_xlim(-0.55, n_levels - 0.45)
    label_columns(ax.xaxis, list(levels.categories), inches(ax)[0] / (n_levels + 0.1))


def _curves(
    ax: Axes,
    along: np.ndarray,
    expected: np.ndarray,
    x: np.ndarray,
    observed: np.ndarray,
    series: pd.Categorical,
    colors: list[str],
) -> None:
    for grid, (mean, lower, upper), color in zip(along, expected.swapaxes(0, 1), colors, strict=True):
        ax.fill_between(grid, lower, upper, color=color, alpha=0.25, linewidth=0, gid="intervals")
        ax.plot(grid, mean, color=color, linewidth=1.4, zorder=4, gid="predicted")
    points(ax, x, observed, INK if len(colors) == 1 else to_rgba_array(colors)[series.codes])
    ax.locator_params(axis="x", nbins=3)


def _head(ax: Axes, name: str, effects: pd.DataFrame) -> None:
    """Title a panel with its cell type, over its selected effects."""
    calls = "\n".join(f"* {name}" for name in effects.loc[effects["selected"], "covariate"])
    calls = wrap(calls or ("not tested" if effects.empty else "not selected"), inches(ax)[0] + 0.2)
    place: dict[str, Any] = {"ha": "center", "va": "bottom", "color": INK, "gid": "calls"}
    note = ax.annotate(calls, (0.5, 1), (0, 3), "axes fraction", "offset points", **place, **SMALL)
    title(ax, name, pad=8 + note.get_window_extent().height * 72 / ax.figure.dpi)
