from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .. import get
from ._calls import EFFECT, baselines, covariate_labels, detached, verdict
from ._choices import Data, Names, choose
from ._colors import INK, PALE
from ._layout import Sheet, color_key, inches, margin_panel
from ._text import LINE, label_columns, label_rows, width
from ._tree import branches, positioned

_TREE_WIDTH = 0.6
_LEAST_LIMIT = 0.5  # so that a fit without effects looks pale


def ppi_heatmap(
    data: Data,
    *,
    covariates: Names = None,
    cell_types: Names = None,
    tree: bool = False,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each effect, by cell type and covariate, with a dot on the selected ones.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted.
    covariates
        The columns, named as in :func:`~sccomp_bayes.get.effects`; by default, all.
    cell_types
        The rows; by default, all. Leaving some out does not change which effects are selected.
    tree
        Order the rows by the tree of cell types, and draw it beside them.
    fdr
        The false discovery rate at which effects are selected.
    key
        The `key_added` of the fit.
    mod
        The modality of a MuData to read.
    ax
        Where to draw; by default, on a new figure that fits the labels.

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
    table, nodes = _chosen(data, covariates, cell_types, tree, fdr, key, mod)
    labels = {name: name for name in table["covariate"]}
    return _heatmap(table, nodes, "ppi", labels, "Posterior inclusion probability", ax, cmap="Purples", vmin=0, vmax=1)


def coef_heatmap(
    data: Data,
    *,
    covariates: Names = None,
    cell_types: Names = None,
    tree: bool = False,
    scaled: bool = True,
    limit: float | None = None,
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of each effect, red for a rise and blue for a fall, with a dot on the selected ones.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted.
    covariates
        The columns, named as in :func:`~sccomp_bayes.get.effects`; by default, all.
    cell_types
        The rows; by default, all. Leaving some out does not change which effects are selected.
    tree
        Order the rows by the tree of cell types, and draw it beside them.
    scaled
        Draw `coef_scaled`, which compares across covariates: a number's effect is for one SD, whose size its label
        gives. Otherwise draw `coef`, per unit.
    limit
        The size of effect at both ends of the colour bar; by default the largest, and at least 0.5 if `scaled`.
    fdr
        The false discovery rate at which effects are selected.
    key
        The `key_added` of the fit.
    mod
        The modality of a MuData to read.
    ax
        Where to draw; by default, on a new figure that fits the labels.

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
    table, nodes = _chosen(data, covariates, cell_types, tree, fdr, key, mod)
    column = "coef_scaled" if scaled else "coef"
    if limit is None:
        limit = max(table[column].abs().max(), _LEAST_LIMIT * scaled) or _LEAST_LIMIT
    if not 0 < limit < np.inf:
        raise ValueError(f"`limit` must be a positive number, not {limit!r}.")
    labels = covariate_labels(table, table.attrs, scaled)
    return _heatmap(table, nodes, column, labels, f"{EFFECT}\n(posterior mean)", ax, "RdBu_r", -limit, limit)


def _chosen(
    data: Data, covariates: Names, cell_types: Names, tree: bool, fdr: float, key: str, mod: str | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The effects to draw, row by row, and the tree over them."""
    table, about = detached(get.effects(data, fdr=fdr, key=key, mod=mod))
    rows, nodes = choose("cell_types", cell_types, table["cell_type"]), None
    if tree:
        nodes = positioned(get.cell_type_tree(data, key=key, mod=mod), rows)
        rows = list(nodes.loc[nodes["kind"] == "leaf", "name"])
    names = ["cell_type", "covariate"]
    cells = pd.MultiIndex.from_product([rows, choose("covariates", covariates, table["covariate"])], names=names)
    table = table.set_index(names).loc[cells].reset_index()
    table.attrs = about
    return table, nodes


def _heatmap(
    table: pd.DataFrame,
    nodes: pd.DataFrame | None,
    column: str,
    labels: dict[str, str],
    meaning: str,
    ax: Axes | None,
    cmap: str,
    vmin: float,
    vmax: float,
) -> Axes:
    values, selected = (table[name].to_numpy().reshape(-1, len(labels)) for name in [column, "selected"])
    n_rows, n_columns = values.shape
    names = [label.replace(" (per ", "\n(per ") for label in labels.values()]
    pitch = max(width(names) + 0.06, 0.5)
    if pitch * n_columns > 3.3 or (ax is not None and pitch * n_columns > inches(ax)[0]):
        names, pitch = list(labels.values()), float(np.clip(2.4 / n_columns, 0.27, 0.5))
    sheet = Sheet([(pitch * n_columns, max(n_rows * LINE, min(n_rows * 0.45, 1.9)))], ax=ax)
    ax = sheet.corner
    edges: Any = np.arange(n_columns + 1) - 0.5, np.arange(n_rows + 1) - 0.5
    mesh = ax.pcolormesh(*edges, values, cmap=cmap, vmin=vmin, vmax=vmax, edgecolors="white", linewidth=0.5)
    rows, columns = np.nonzero(selected)
    ax.scatter(columns, rows, s=16, c="white", edgecolors="black", linewidths=0.6, gid="selected")
    ax.spines[:].set(visible=True, color=PALE)
    label_rows(ax.yaxis, list(table["cell_type"][::n_columns]))
    label_columns(ax.xaxis, names, inches(ax)[0] / n_columns)
    if nodes is not None:
        side = margin_panel(ax, 0.03, _TREE_WIDTH)
        side.add_collection(LineCollection(list(branches(nodes, "height")[..., ::-1]), colors=INK, linewidths=0.6))
        side.set(xlim=(0, 1.03 * nodes["height"].max() or 1), ylim=ax.get_ylim())
    extend = ["neither", "min", "max", "both"][int(values.min() < vmin) + 2 * int(values.max() > vmax)]
    color_key(ax, mesh, meaning, right=0 if nodes is None else _TREE_WIDTH, extend=extend)
    return sheet.finish(verdict(selected.sum(), table.attrs, "Dots") + baselines(labels, table.attrs), single=True)
