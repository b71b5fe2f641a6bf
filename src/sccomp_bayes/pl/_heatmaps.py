from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .. import get
from .._docstrings import with_shared_parameters
from ..get._tree import lineages_of
from ._calls import Calls, Labels, selected_types
from ._choices import Data, Names, choose
from ._colors import INK, PALE
from ._layout import Sheet, color_key, inches, margin_panel
from ._text import label_columns, label_rows, row_pitch, width, wrap
from ._tree import brackets, branches, positioned

_TREE_WIDTH = 0.6
_LEAST_LIMIT = 0.5  # so that a fit without effects looks pale


@with_shared_parameters
def ppi_heatmap(
    data: Data,
    *,
    covariates: Names = None,
    cell_types: Names = None,
    selected_only: bool = False,
    tree: bool = False,
    relative_to: str | Sequence[str] = "typical",
    labels: Labels = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each effect, by cell type and covariate, with a dot on the selected ones.

    Parameters
    ----------
    {fitted_data}
    {covariates}
    {heatmap_rows}
    {selected_rows}
    {heatmap_tree}
    {relative_to}
    {labels}
    {fdr}
    {key}
    {mod}
    {ax}

    Returns
    -------
    The heatmap's axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> ax = scb.pl.ppi_heatmap(adata, fdr=0.1)
    """
    calls = Calls.of(data, labels=labels, relative_to=relative_to, fdr=fdr, key=key, mod=mod)
    nodes = get.cell_type_tree(data, key=key, mod=mod) if tree else None
    grid = _Grid.of(calls, covariates, cell_types, selected_only, nodes)
    return _heatmap(calls, grid, grid.table["ppi"], "Probability of an effect (PPI)", ax, "Purples", 0, 1)


@with_shared_parameters
def coef_heatmap(
    data: Data,
    *,
    covariates: Names = None,
    cell_types: Names = None,
    selected_only: bool = False,
    tree: bool = False,
    scaled: bool = True,
    limit: float | None = None,
    relative_to: str | Sequence[str] = "typical",
    labels: Labels = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of each effect, red for a rise and blue for a fall, with a dot on the selected ones.

    Parameters
    ----------
    {fitted_data}
    {covariates}
    {heatmap_rows}
    {selected_rows}
    {heatmap_tree}
    {scaled}
    limit
        The size of effect at both ends of the colour bar; by default the largest, and at least 0.5 if `scaled`.
    {relative_to}
    {labels}
    {fdr}
    {key}
    {mod}
    {ax}

    Returns
    -------
    The heatmap's axes.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> ax = scb.pl.coef_heatmap(adata)
    """
    calls = Calls.of(data, scaled=scaled, labels=labels, relative_to=relative_to, fdr=fdr, key=key, mod=mod)
    nodes = get.cell_type_tree(data, key=key, mod=mod) if tree else None
    grid = _Grid.of(calls, covariates, cell_types, selected_only, nodes)
    values = grid.table["coef"] * calls.steps(grid.table)
    if limit is None:
        limit = max(values.abs().max(), _LEAST_LIMIT * scaled) or _LEAST_LIMIT
    if not 0 < limit < np.inf:
        raise ValueError(f"`limit` must be a positive number, not {limit!r}.")
    return _heatmap(calls, grid, values, calls.meaning, ax, "RdBu_r", -limit, limit)


@dataclass(frozen=True)
class _Grid:
    """The effects to draw, row by row, with each row's lineage and the tree over them."""

    table: pd.DataFrame
    lineages: pd.Series
    nodes: pd.DataFrame | None
    note: str

    @classmethod
    def of(
        cls, calls: Calls, covariates: Names, cell_types: Names, selected_only: bool, nodes: pd.DataFrame | None
    ) -> _Grid:
        table, note, lineages = calls.table, "", calls.lineages
        rows, columns = (
            choose("cell_types", cell_types, table["cell_type"]),
            choose("covariates", covariates, calls.words),
        )
        if selected_only:
            kept, note = selected_types(table[table["cell_type"].isin(rows) & table["covariate"].isin(columns)])
            rows = [row for row in rows if row in kept]
        if nodes is not None:
            nodes = positioned(nodes, rows)
            lineages = lineages_of(nodes) if lineages is None else lineages[lineages_of(nodes).index]
        elif lineages is not None:
            lineages = lineages[rows].iloc[np.argsort(pd.factorize(lineages[rows])[0], kind="stable")]
        else:
            lineages = pd.Series("", rows)
        names = ["cell_type", "covariate"]
        cells = pd.MultiIndex.from_product([lineages.index, columns], names=names)
        return cls(table.set_index(names).loc[cells].reset_index(), lineages, nodes, note)


def _heatmap(
    calls: Calls, grid: _Grid, column: pd.Series, meaning: str, ax: Axes | None, cmap: str, vmin: float, vmax: float
) -> Axes:
    values, selected = (part.to_numpy().reshape(len(grid.lineages), -1) for part in [column, grid.table["selected"]])
    n_rows, n_columns = values.shape
    names = [calls.words[name].label for name in grid.table["covariate"][:n_columns]]
    pitch = max(width(wrap(name, 0.65) for name in names) + 0.1, 0.5)
    if pitch * n_columns > 3.6 or any(wrap(name, pitch - 0.08).count("\n") > 3 for name in names):
        pitch = float(np.clip(2.4 / n_columns, 0.24, 0.4))
    sheet = Sheet([(pitch * n_columns, max(n_rows * row_pitch(n_rows), min(n_rows * 0.3, 1.6)))], ax=ax)
    ax = sheet.corner
    edges: Any = np.arange(n_columns + 1) - 0.5, np.arange(n_rows + 1) - 0.5
    mesh = ax.pcolormesh(*edges, values, cmap=cmap, vmin=vmin, vmax=vmax, edgecolors="white", linewidth=0.5)
    rows, columns = np.nonzero(selected)
    ax.scatter(columns, rows, s=14, c="white", edgecolors="black", linewidths=0.6, gid="selected")
    ax.spines[:].set(visible=True, color=PALE)
    label_rows(ax.yaxis, list(grid.lineages.index))
    label_columns(ax.xaxis, names, inches(ax)[0] / n_columns)
    taken = 0.0
    if grid.nodes is not None:
        side, taken = margin_panel(ax, 0.03, _TREE_WIDTH), _TREE_WIDTH
        lines = list(branches(grid.nodes, "height")[..., ::-1])
        side.add_collection(LineCollection(lines, colors=INK, linewidths=0.6))
        side.set(xlim=(0, 1.03 * grid.nodes["height"].max() or 1), ylim=ax.get_ylim())
    if breadth := width(grid.lineages.unique()):
        side = margin_panel(ax, taken + 0.08, breadth + 0.1)
        brackets(side, grid.lineages, 0, 1)
        side.set(xlim=(0, 1), ylim=ax.get_ylim())
        taken += breadth + 0.18
    extend = ["neither", "min", "max", "both"][int(values.min() < vmin) + 2 * int(values.max() > vmax)]
    color_key(ax, mesh, meaning, right=taken, extend=extend)
    return sheet.finish(calls.verdict(selected.sum(), "Dots") + grid.note, single=True)
