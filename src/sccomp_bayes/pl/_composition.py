from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .. import get
from .._arguments import check_option, check_share
from .._docstrings import with_shared_parameters
from .._labels import encode
from .._ratios import centred_log_ratios
from ..get._wording import column_label, whole_of
from ._calls import Calls, calls_on
from ._choices import Data, Names, as_groups, choose, is_continuous, ordered_groups
from ._colors import MOST_COLORS, Palette, checked_palette, group_colors, type_colors
from ._layout import Sheet, inches, legend
from ._marks import boxes, pair_lines, stars
from ._scales import SCALE_NAMES, Scale, share_axis
from ._stacked import stacked_bars
from ._text import LINE, label_rows

_PAGE_HEIGHT = 8.5


@with_shared_parameters
def composition(
    data: Data,
    groupby: str | None = None,
    *,
    kind: Literal["bars", "boxes"] = "bars",
    cell_types: Names = None,
    order: Sequence[Any] | None = None,
    scale: Literal["sqrt", "log", "linear"] = "sqrt",
    pair_by: str | None = None,
    palette: Palette | None = None,
    fdr: float = 0.05,
    key: str = "abundance",
    fit_key: str | None = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The observed proportions of each sample, as stacked bars or box plots. It needs no fit.

    Parameters
    ----------
    {counted_data}
    groupby
        A covariate that groups the samples. A number with more than eight values orders the bars instead.
    kind
        A stacked bar for each sample, or a box for each cell type and group.
    cell_types
        The cell types to draw; bars show the rest in grey. Of more than a page holds, the default is the most
        abundant and those that differ most between the groups.
    order
        The groups in the order in which to draw them. By default a fit's baseline comes first.
    scale
        The axis of the boxes.
    pair_by
        A covariate, such as the donor, whose samples are joined by lines from box to box.
    palette
        Colours by cell type, in place of scanpy's; for boxes with `groupby`, by group.
    fdr
        The false discovery rate at which a box gets a star.
    {table_key}
    fit_key
        The `key_added` of a fit. If there is one of these samples that tests `groupby`, its selected effects get
        stars. `None` draws no stars.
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
    >>> ax = scb.pl.composition(adata, "disease", kind="boxes")
    """
    check_option("kind", kind, ["bars", "boxes"])
    check_option("scale", scale, list(SCALE_NAMES))
    check_share("fdr", fdr, 0.05)
    table = get.abundance(data, key=key, mod=mod)
    counts = table.to_df()
    shares = counts.div(counts.sum(axis=1), axis=0)
    meaning = f"Share of {whole_of(data, table.n_vars, key=key, mod=mod)} (%)"
    by, calls = None if groupby is None else covariate_of(table, "groupby", groupby), None
    if by is not None and not is_continuous(by):
        calls = calls_on(data, str(by.name), key, fdr=fdr, key=fit_key, mod=mod)
        by = pd.Series(
            ordered_groups(by, order, calls.about["variables"][by.name] if calls else []), by.index, name=by.name
        )
    elif order is not None or pair_by is not None or (by is not None and kind == "boxes"):
        which = (
            "there is no `groupby`" if by is None else f"{groupby!r} is a continuous number: bin it with `pandas.cut`"
        )
        raise ValueError(f"Boxes, `order` and `pair_by` need groups, and {which}.")
    chosen = scanpy_colors(table) | checked_palette(palette)
    if kind == "bars":
        if pair_by is not None:
            raise ValueError('`pair_by` joins the dots of boxes. Pass `kind="boxes"` too.')
        names, caption = _telling_types(counts, by, calls, cell_types, MOST_COLORS)
        return stacked_bars(shares, by, names, chosen, meaning, ax, caption)

    groups = as_groups(pd.Series("", shares.index) if by is None else by)
    row = max(1.3 * LINE, (0.1 if pair_by is None else 0.2) * len(groups.categories) + 0.08)
    names, caption = _telling_types(counts, by, calls, cell_types, max(int(_PAGE_HEIGHT / row), 4))
    of_types, of_groups = type_colors(list(shares.columns), chosen), group_colors(list(groups.categories), palette)
    colors = [of_types[name] for name in names] if by is None else list(of_groups.values()) * len(names)
    units = None if pair_by is None else encode(covariate_of(table, "pair_by", pair_by))[0]
    sheet = Sheet([(3.6, max(row * len(names), 1.5))], ax=ax)
    ax = sheet.corner
    at = _box_plot(ax, 100 * shares[names], groups, colors, units, scale)
    ax.set_xlabel(meaning + f", {SCALE_NAMES[scale]} scale" * (scale != "linear"))
    if by is not None:
        entries: Any = [(Patch(facecolor=color), level) for level, color in of_groups.items()]
        legend(ax, entries, column_label(str(by.name)), right=0.1 * bool(calls))
    if calls:
        caption = (
            f"{_star_boxes(ax, calls, str(groupby), pd.DataFrame(at, names, groups.categories))} {caption}".strip()
        )
    return sheet.finish((caption + f" Lines join the samples of one {pair_by}." * bool(pair_by)).strip(), single=True)


def covariate_of(table: AnnData, argument: str, column: str) -> pd.Series:
    """The column of a table from `get.abundance` that `argument` names."""
    return table.obs[choose(argument, [column], table.obs.columns)[0]]


def scanpy_colors(table: AnnData) -> dict[str, str]:
    """The colours in a table from `get.abundance`."""
    return pd.Series(table.var["color"]).dropna().to_dict() if "color" in table.var else {}


def _telling_types(
    counts: pd.DataFrame, by: pd.Series | None, calls: Calls | None, wanted: Names, most: int
) -> tuple[list[str], str]:
    """The cell types to draw, in the table's order, and a caption's sentence if that is not all of them."""
    if wanted is not None or counts.shape[1] <= most:
        return choose("cell_types", wanted, counts.columns), ""
    ranked, why = counts.div(counts.sum(axis=1), axis=0).mean().nlargest(most).index, ""
    if by is not None and not is_continuous(by):
        logs = pd.DataFrame(centred_log_ratios(counts.to_numpy(float)), counts.index, counts.columns)
        change = logs.groupby(by, observed=True).transform("mean").std()
        selected = [] if calls is None else calls.table.loc[calls.table["selected"], "cell_type"]
        strongest = change.index[np.lexsort([-change, ~change.index.isin(selected)])]
        ranked = ranked[: most // 2].append(strongest).unique()[:most]
        why = ", and those that differ most between the groups"
    names = list(counts.columns[counts.columns.isin(ranked)])
    return names, f"{most} of {counts.shape[1]} cell types are named: the most abundant{why}."


def _box_plot(
    ax: Axes, percent: pd.DataFrame, groups: pd.Categorical, colors: list[str], units: np.ndarray | None, scale: Scale
) -> np.ndarray:
    """Returns cell types × groups: where each box lies."""
    n_types, n_groups = percent.shape[1], len(groups.categories)
    pitch = 0.8 / n_groups
    at = np.arange(n_types)[:, None] + (np.arange(n_groups) + 0.5) * pitch - 0.4
    values = [column[groups.codes == code] for column in percent.to_numpy().T for code in range(n_groups)]
    spots = boxes(ax, values, at.ravel(), (0.85 if units is None else 0.4) * pitch, colors, upright=False)
    if units is not None:
        order = np.argsort(groups.codes, kind="stable")
        in_type = np.where(units[order] < 0, -1, units[order] + (units.max() + 1) * np.arange(n_types)[:, None])
        dots = np.column_stack([np.concatenate(values), spots])
        pair_lines(ax, dots, in_type.ravel(), np.tile(groups.codes[order], n_types), n_types)
    label_rows(ax.yaxis, list(percent.columns))
    share_axis(ax, "x", scale, percent.to_numpy(), inches(ax)[0])
    ax.set_axisbelow(True)
    ax.grid(True, axis="x", color="#e3e3e3", linewidth=0.6)
    for row in range(1, n_types * (n_groups > 1), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f6f6f6", linewidth=0, zorder=0)
    return at


def _star_boxes(ax: Axes, calls: Calls, column: str, at: pd.DataFrame) -> str:
    """Mark the groups that differ from the baseline, and say so."""
    found = calls.table[calls.table["selected"] & calls.table["cell_type"].isin(at.index)]
    rows = [at.loc[name, calls.words[effect].level] for name, effect in found[["cell_type", "covariate"]].to_numpy()]
    stars(ax, np.full(len(rows), 1.02), rows, ax.get_yaxis_transform())
    return calls.verdict(len(rows), f"Stars, against {calls.baseline(column)}")
