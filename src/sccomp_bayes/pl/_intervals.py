from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import get
from .._arguments import check_count
from .._docstrings import with_shared_parameters
from ..get._wording import Wording, contrast_label, plain_wording
from ._calls import FEW_GROUPS, Calls, Labels, detached, relabelled, selected_or_probable
from ._choices import Data, Names, choose
from ._colors import DOWN, GREY, INK, UP
from ._layout import Sheet
from ._text import PLAIN, label_headed_rows, row_pitch

_MEMBER_LETTERS = 36


@with_shared_parameters
def credible_intervals(
    data: Data,
    *,
    covariates: Names = None,
    cell_types: Names = None,
    nodes: bool = False,
    variability: bool = False,
    contrast: tuple[str, Any, Any] | None = None,
    at: Mapping[str, Any] | None = None,
    selected_only: bool = True,
    n_effects: int = 60,
    included: bool = True,
    scaled: bool = True,
    relative_to: str | Sequence[str] = "typical",
    labels: Labels = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The selected effects with their 95% credible intervals and PPIs, grouped by covariate.

    Parameters
    ----------
    {fitted_data}
    {covariates}
    cell_types
        Cell types, or nodes, to draw whether or not they are selected.
    nodes
        Draw the tree's nodes in place of the cell types.
    variability
        Draw the changes of :func:`~sccomp_bayes.get.variability` in place of those of abundance.
    contrast
        A `(column, level, baseline)` of :func:`~sccomp_bayes.get.contrast`, to draw in place of the fit's effects.
    at
        Values of other covariates for `contrast`.
    selected_only
        Leave out the effects that are not selected. If none is, the ten most probable are drawn.
    n_effects
        With `selected_only`, the most effects to draw: the greatest of each covariate. The default fills a page.
    included
        Draw the `_included` columns, from the draws in which the effect is present. Otherwise use all draws.
    {scaled}
    {relative_to}
    {labels}
    {fdr}
    {key}
    {mod}
    {ax}

    Returns
    -------
    The axes. Selected effects are red or blue, and the others hollow and grey.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> ax = scb.pl.credible_intervals(adata, contrast=("age", 70, 40), selected_only=False)
    """
    check_count("n_effects", n_effects, 1)
    where: dict[str, Any] = {"relative_to": relative_to, "fdr": fdr, "key": key, "mod": mod}
    calls = _instead(Calls.of(data, scaled=scaled, **where), data, nodes, contrast, at, where)
    if variability:
        if nodes or contrast is not None or not np.array_equal(relative_to, "typical"):
            raise ValueError("Variability has no `nodes`, `contrast` or `relative_to`. Leave those out.")
        calls = _of_variability(calls, detached(get.variability(data, fdr=fdr, key=key, mod=mod))[0])
    table, words = calls.table, relabelled(calls.words, labels)
    names = table["node" if nodes else "cell_type"]
    groups = choose("covariates", covariates, table["covariate"])
    table = table[table["covariate"].isin(groups) & names.isin(choose("cell_types", cell_types, names))]
    caption = [calls.verdict(table["selected"].sum(), "In colour")]
    if selected_only and cell_types is None:
        table, why = selected_or_probable(table)
        caption[0] += why + f" Only {n_effects} are drawn, the greatest of each covariate." * (len(table) > n_effects)
        ranks = table["coef"].abs().groupby(table["covariate"]).rank(method="first", ascending=False)
        table = table.loc[ranks.nsmallest(n_effects).index]
    columns = [name + "_included" * included for name in ["coef", "lower", "upper"]]
    if included:
        caption.append("Means and 95% credible intervals are of the draws that include the effect.")
        if not table["selected"].all():
            caption.append("Beside a low PPI, an interval that excludes zero is no evidence of an effect.")
    else:
        caption.append("Means and 95% credible intervals are of all draws, zeros included.")
    if nodes and table["few_groups"].any():
        caption.append(FEW_GROUPS)

    if "lineage" in table and not nodes:
        names = table["cell_type"].astype(str) + " (of " + table["lineage"].astype(str) + ")"
    table = table.assign(group=table["covariate"].map(groups.index), name=_node_labels(table) if nodes else names)
    table = table.sort_values(["group", columns[0]], ascending=[True, False])
    n_rows = len(table) + table["group"].nunique()
    sheet = Sheet([(2.8, max(n_rows * row_pitch(n_rows), 0.6))], ax=ax)
    ax = sheet.corner
    rows = label_headed_rows(ax, list(table["name"]), [words[name].label for name in table["covariate"]])
    mean, lower, upper = table[columns].to_numpy().T * calls.steps(table)
    colors = np.where(table["selected"], np.where(mean > 0, UP, DOWN), GREY)
    ax.vlines(np.zeros(len(rows)), rows - 0.5, rows + 0.5, color=INK, linewidth=0.6, zorder=1)
    ax.hlines(rows, lower, upper, colors=list(colors), linewidth=1.2, gid="intervals")
    faces = np.where(table["selected"], colors, "white")
    ax.scatter(mean, rows, s=18, c=faces, edgecolors=list(colors), linewidths=0.9, zorder=3, gid="means")
    for row, text in [(rows[0] - 1, "PPI"), *zip(rows, table["ppi"].map("{:.2f}".format), strict=True)]:
        ax.annotate(text, (1, row), (5, 0), ax.get_yaxis_transform(), "offset points", va="center", **PLAIN)
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(("Change in ln(SD between samples)" if variability else calls.meaning) + ", if present" * included)
    return sheet.finish(" ".join(caption), single=True)


def _instead(
    calls: Calls,
    data: Data,
    nodes: bool,
    contrast: tuple[str, Any, Any] | None,
    at: Mapping[str, Any] | None,
    where: dict[str, Any],
) -> Calls:
    """`calls` with the nodes or the contrast, if those are to be drawn."""
    if contrast is None:
        if at:
            raise ValueError("`at` sets the other covariates of a contrast. Pass `contrast=` too.")
        return replace(calls, table=detached(get.node_effects(data, **where))[0]) if nodes else calls
    if not isinstance(contrast, tuple | list) or len(contrast) != 3:
        raise TypeError(f"`contrast` must be (column, level, baseline), not {contrast!r}.")
    table, _ = detached(get.contrast(data, *contrast, at=at, nodes=nodes, **where))
    return replace(calls, table=table, words={table["covariate"].iloc[0]: Wording(contrast_label(*contrast, at))})


def _of_variability(calls: Calls, table: pd.DataFrame) -> Calls:
    """An effect takes the words of the main formula's only if it is the same comparison, with the same baseline."""
    main, own = (dict(zip(one["covariate"], one["unit"], strict=True)) for one in [calls.table, table])
    words = {
        name: calls.words[name] if main.get(name) == unit else plain_wording(name, unit) for name, unit in own.items()
    }
    return replace(calls, table=table, words=words)


def _node_labels(table: pd.DataFrame) -> list[str]:
    """Each node with its members, or their number if they would not fit."""
    labels = []
    for node, members, few_groups in table[["node", "members", "few_groups"]].to_numpy():
        held = ", ".join(members)
        held = held if len(held) <= _MEMBER_LETTERS else f"{len(members)} types"
        labels.append(f"{node} ({held}){' †' * few_groups}")
    return labels
