from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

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
from .._labels import encode
from ..get._wording import column_label, whole_of
from ._calls import Calls, detached
from ._choices import Data, Names, as_groups, choose, ordered_groups
from ._colors import INK, Palette, group_colors, inked, type_colors
from ._composition import covariate_of, scanpy_colors
from ._layout import Sheet, inches, legend, title
from ._marks import jitter, label_outer, pair_lines, points, rectangles, small_multiples, stars
from ._scales import SCALE_NAMES, Scale, share_axis
from ._text import SMALL, label_columns, width, wrap

_MOST_SELECTED, _RUNNERS_UP, _CURVE_POINTS = 12, 4, 30
_FEW_LEVELS, _MOST_WIDE = 8, 8  # with more levels, a page holds only two panels across
_FLATTENED = 6  # times the greatest prediction: a sample that leaves the rest no room on a linear axis


@with_shared_parameters
def proportions(
    data: Data,
    column: str | None = None,
    *,
    cell_types: Names = None,
    groupby: str | None = None,
    order: Sequence[Any] | None = None,
    scale: Literal["auto", "linear", "sqrt", "log"] = "auto",
    pair_by: str | bool | None = True,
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
    {fitted_data}
    column
        The covariate's column, without level or transform; by default, the one with the most selected effects.
    cell_types
        The cell types that get a panel. By default those with a selected effect of `column`, as many as a page holds;
        if there is none, the four most probable.
    groupby
        A covariate with groups, to draw apart; by default, the first that interacts with `column`.
    order
        The groups of `column` in the order in which to draw them. By default the baseline comes first.
    scale
        The axis of the shares. `"auto"` is linear, unless a few samples would flatten a panel; then it is logarithmic.
    pair_by
        A covariate whose samples are joined by lines. `True` takes the random term of the fit, if its samples span
        the values of `column`, and `False` draws no lines.
    palette
        Colours by cell type, in place of scanpy's; with `groupby`, by group.
    {fdr}
    {key}
    {mod}
    ax
        Where to draw one cell type; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes if `cell_types` is one name or `ax` is given, and otherwise the figure. Selected effects have stars.
    After a fit with `within=`, the shares are those of each cell type's lineage.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> ax = scb.pl.proportions(adata, "age", cell_types="CD8 T", groupby="disease")
    """
    check_option("scale", scale, ["auto", *SCALE_NAMES])
    calls = Calls.of(data, fdr=fdr, key=key, mod=mod)
    about, all_types, lineages = calls.about, list(calls.table["cell_type"].unique()), calls.lineages
    column, groupby = _axes_of(calls, column, groupby)
    effects = calls.table[[column in calls.words[name].columns for name in calls.table["covariate"]]]
    names, caption = _panels_of(calls, effects, column, cell_types, all_types)

    fitted, _ = detached(get.predict(data, key=key, mod=mod))
    observed = 100 * fitted.pivot(index="sample", columns="cell_type", values="observed")
    samples = fitted.drop_duplicates("sample").set_index("sample", drop=False)
    current, whole = None, "cells"
    with suppress(KeyError):  # a fit that was set apart has only the colours and covariates that it was made with
        current = get.abundance(data, key=about["abundance_key"], mod=mod)
        whole = whole_of(data, current.n_vars, key=about["abundance_key"], mod=mod)
    layout = _Layout.of(samples, calls, column, groupby, order, _pairing(samples, current, calls, pair_by))
    new = pd.DataFrame(layout.grid(), columns=[column, groupby or ""]).iloc[:, : 1 if groupby is None else 2]
    predicted, _ = detached(get.predict(data, new, average_others=True, key=key, mod=mod))
    shape = 3, len(layout.series.categories), -1
    expected = {
        name: 100 * rows[["proportion", "lower", "upper"]].to_numpy().T.reshape(shape)
        for name, rows in predicted[predicted["cell_type"].isin(names)].groupby("cell_type", observed=True)
    }
    if scale == "auto":
        scale = (
            "log" if any(observed[name].max() > _FLATTENED * expected[name][0].max() for name in names) else "linear"
        )

    of_types = type_colors(all_types, palette, None if current is None else scanpy_colors(current), about["colors"])
    of_groups = group_colors(list(layout.series.categories), palette)
    breadth = layout.breadth
    n_columns = small_multiples(len(names), breadth)
    sheet = Sheet([(breadth, 1.3) if len(names) > 1 else (max(breadth, 2.2), 1.8)] * len(names), n_columns, ax)
    for panel, name in zip(sheet.panels, names, strict=True):
        colors = [of_types[name]] if groupby is None else list(of_groups.values())
        layout.draw(panel, expected[name], observed.loc[samples.index, name].to_numpy(), colors, scale)
        heading = name if lineages is None else f"{name}\nof {lineages[name]}"
        _head(panel, heading, calls, effects[effects["cell_type"] == name], layout.levels)
    meaning = f"Share of {whole if lineages is None else 'the lineage'} (%)"
    label_outer(sheet.panels, n_columns, wrap(column_label(column), breadth + 0.2), wrap(meaning, 1.55))
    if groupby is not None:
        entries: Any = [(Patch(facecolor=color), level) for level, color in of_groups.items()]
        legend(sheet.corner, entries, column_label(groupby))
    caption += f" {'Curves' if layout.levels is None else 'Bars'}: predicted mean and its 95% credible interval"
    caption += ", other covariates at their average" * (len(about["variables"]) > new.shape[1]) + ". Dots: samples"
    caption += "." if layout.units is None else f", joined within each {layout.units.name}."
    caption += "" if scale == "linear" else f" Shares are on a {SCALE_NAMES[scale]} scale."
    return sheet.finish(caption, single=isinstance(cell_types, str))


def _axes_of(calls: Calls, column: str | None, groupby: str | None) -> tuple[str, str | None]:
    """The covariate along the x axis, and the one in colour."""
    variables, columns = calls.about["variables"], {name: list(words.columns) for name, words in calls.words.items()}
    if column is None:
        evidence = calls.table.assign(column=calls.table["covariate"].map(columns)).explode("column").groupby("column")
        column = evidence.agg({"selected": "sum", "ppi": "max"}).sort_values(["selected", "ppi"]).index[-1]
    (column,) = choose("column", [str(column)], variables)
    grouping = [name for name, levels in variables.items() if levels and name != column]
    if groupby is not None:
        return column, choose("groupby", [groupby], grouping)[0]
    partners = {name for parts in columns.values() if column in parts for name in parts}
    return column, next((name for name in grouping if name in partners), None)


def _panels_of(
    calls: Calls, effects: pd.DataFrame, column: str, cell_types: Names, all_types: list[str]
) -> tuple[list[str], str]:
    """The cell types to draw, and the caption that says why."""
    names = choose("cell_types", cell_types, all_types)
    most = _MOST_SELECTED if len(calls.about["variables"][column] or []) <= _FEW_LEVELS else _MOST_WIDE
    if effects.empty:
        caption = f"{column_label(column)} was adjusted for, and not tested."
        return names[: most if cell_types is None else None], caption
    why = ""
    if cell_types is None:
        # Of effects that are all but certain, the greatest come first.
        ranked = effects.assign(ppi=effects["ppi"].round(2), size=effects["coef_scaled"].abs())
        ranked = ranked.sort_values(["ppi", "size"], ascending=False)
        selected = list(ranked.loc[ranked["selected"], "cell_type"].unique())
        names = selected[:most] or list(ranked["cell_type"].unique()[:_RUNNERS_UP])
        if not selected:
            why = " The cell types with the most probable effects are drawn."
        elif len(selected) > len(names):
            why = f" These are the {len(names)} clearest of {len(selected)} cell types with such effects."
    mark = f"Stars, against {calls.baseline(column)}" if calls.about["variables"][column] else "Stars"
    return names, calls.verdict(effects.loc[effects["cell_type"].isin(names), "selected"].sum(), mark) + why


def _pairing(samples: pd.DataFrame, current: Any, calls: Calls, pair_by: str | bool | None) -> list[pd.Series]:
    """The columns whose samples may be joined."""
    if not isinstance(pair_by, str):
        return [_covariate(samples, name) for name in calls.about["groupings"] if pair_by and name in samples]
    if current is None:
        return [_covariate(samples, choose("pair_by", [pair_by], calls.about["groupings"])[0])]
    return [covariate_of(current, "pair_by", pair_by).loc[samples.index]]


def _covariate(samples: pd.DataFrame, column: str) -> pd.Series:
    is_taken = column in ("sample", "cell_type", "proportion", "lower", "upper", "observed", "lineage")
    return samples[f"{column}_covariate" if is_taken and f"{column}_covariate" in samples else column].rename(column)


@dataclass(frozen=True)
class _Layout:
    """Where the samples go in every panel. `levels` is None for a number."""

    x: pd.Series
    levels: pd.Categorical | None
    groups: pd.Series
    series: pd.Categorical
    units: pd.Series | None

    @classmethod
    def of(
        cls,
        samples: pd.DataFrame,
        calls: Calls,
        column: str,
        groupby: str | None,
        order: Sequence[Any] | None,
        pairings: list[pd.Series],
    ) -> _Layout:
        x, variables = _covariate(samples, column), calls.about["variables"]
        if order is not None and not variables[column]:
            raise ValueError(f"`order` is for groups, and {column!r} is a number.")
        levels = ordered_groups(x, order, variables[column]) if variables[column] else None
        groups = pd.Series("", samples.index) if groupby is None else _covariate(samples, groupby)
        spanning = [units for units in pairings if (x.groupby(units, observed=True).nunique() > 1).any()]
        units = max(spanning, key=pd.Series.nunique, default=None)
        return cls(x, levels, groups, as_groups(groups, variables.get(groupby) or []), units)

    @property
    def breadth(self) -> float:
        """A panel's width in inches, which holds the names of a few groups side by side."""
        if self.levels is None:
            return 1.35
        names = list(self.levels.categories)
        named = len(names) * (width(wrap(name, 0.6) for name in names) + 0.1)
        return max(1.3, len(names) * max(0.21, 0.16 * len(self.series.categories)), named * (named < 1.9))

    def grid(self) -> list[Any]:
        """The (x, group) pairs to predict at, group by group. A curve spans the samples of its own group."""
        pairs: list[Any] = []
        for code in range(len(self.series.categories)):
            own = self.series.codes == code
            if self.levels is None:
                along = self._curve(own)
            else:
                along = self.x.iloc[np.unique(self.levels.codes, return_index=True)[1]]
            pairs += product(along, self.groups[own][:1])
        return pairs

    def draw(self, ax: Axes, expected: np.ndarray, observed: np.ndarray, colors: list[str], scale: Scale) -> None:
        """One cell type. `expected` is its mean and bounds × groups × values of x."""
        if self.levels is None:
            spots = steps = self._curves(ax, expected, colors)
        else:
            spots, steps = self._bars(ax, self.levels, expected, colors, scale), self.levels.codes
        is_coloured = self.levels is None and len(colors) > 1
        seen = ~np.isnan(observed)  # a sample may have no cell of the lineage
        dots = to_rgba_array(colors)[self.series.codes[seen]] if is_coloured else INK
        points(ax, spots[seen], observed[seen], dots, crowd=len(observed) * (2 if self.levels is None else 3) // 2)
        if self.units is not None:
            pair_lines(ax, np.column_stack([spots, observed])[seen], encode(self.units)[0][seen], steps[seen])
        # Beside zeros, a log axis need not reach down to a prediction that is a fraction of one cell.
        drawn = expected[:, expected[1] > np.nanmin(observed, where=observed > 0, initial=100) * (observed == 0).any()]
        share_axis(ax, "y", scale, np.r_[observed[seen], drawn.ravel(), expected.max()], inches(ax)[1])

    def _curve(self, own: np.ndarray) -> np.ndarray:
        return np.linspace(self.x[own].min(), self.x[own].max(), _CURVE_POINTS)

    def _curves(self, ax: Axes, expected: np.ndarray, colors: list[str]) -> np.ndarray:
        for code, ((mean, lower, upper), color) in enumerate(zip(expected.swapaxes(0, 1), inked(colors), strict=True)):
            along = self._curve(self.series.codes == code)
            ax.fill_between(along, lower, upper, color=color, alpha=0.25, linewidth=0, gid="intervals")
            ax.plot(along, mean, color=color, linewidth=1.4, zorder=4, gid="predicted")
        ax.locator_params(axis="x", nbins=3)
        return self.x.to_numpy(float)

    def _bars(
        self, ax: Axes, levels: pd.Categorical, expected: np.ndarray, colors: list[str], scale: Scale
    ) -> np.ndarray:
        n_levels, pitch = len(levels.categories), 0.76 / len(colors)
        at = np.arange(n_levels) + (np.arange(len(colors))[:, None] + 0.5) * pitch - 0.38
        mean, lower, upper = expected.reshape(3, -1)
        fills, edges = (np.repeat(part, n_levels, axis=0) for part in [to_rgba_array(colors), inked(colors)])
        if scale == "log":  # which has no zero for a bar to stand on
            left, right = at.ravel() + 0.45 * pitch * np.array([[-1], [1]])
            ax.hlines(mean, left, right, colors=list(edges), linewidth=2, zorder=3.5, gid="predicted")
        else:
            bars = list(rectangles(at.ravel(), 0.9 * pitch, 0, mean))
            ax.add_collection(PolyCollection(bars, fc=0.55 + 0.45 * fills, ec=edges, lw=0.6, gid="predicted"))
        ax.vlines(at.ravel(), lower, upper, color="black", linewidth=1.3, zorder=4, gid="intervals")
        ax.set_xlim(-0.55, n_levels - 0.45)
        label_columns(ax.xaxis, list(levels.categories), inches(ax)[0] / (n_levels + 0.1))
        offsets = jitter(len(levels), 0.24 * pitch)
        return at[self.series.codes, levels.codes] + offsets + np.copysign(0.08 * pitch, offsets)  # clear of the line


def _head(ax: Axes, heading: str, calls: Calls, effects: pd.DataFrame, levels: pd.Categorical | None) -> None:
    """Title a panel. A group that differs from the baseline gets a star, and other selected effects are named."""
    selected = [calls.words[name] for name in effects.loc[effects["selected"], "covariate"]]
    places: dict[str | None, float] = {}
    if levels is not None:
        places = {level: (k + 0.55) / (len(levels.categories) + 0.1) for k, level in enumerate(levels.categories)}
    elif len(effects) == 1:  # a trend, which needs no name
        places = {None: 0.5}
    starred = [places[words.level] for words in selected if words.level in places]
    stars(ax, starred, np.full(len(starred), 1.04), ax.transAxes)
    named = "\n".join(f"* {words.label}" for words in selected if words.level not in places)
    if not selected:
        named = "not tested" if effects.empty else "not selected"
    rise = 9 if starred else 2
    place: dict[str, Any] = {"ha": "center", "va": "bottom", "color": INK, "gid": "calls"}
    pad = rise + 3.0
    if named:
        text = wrap(named, inches(ax)[0] + 0.25)
        note = ax.annotate(text, (0.5, 1), (0, rise), "axes fraction", "offset points", **place, **SMALL)
        pad += note.get_window_extent().height * 72 / ax.figure.dpi
    title(ax, heading, pad=pad)
