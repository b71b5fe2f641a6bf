from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from .._arguments import check_share
from .._docstrings import with_shared_parameters
from .._messages import ConvergenceWarning, warn
from .._regression.design.coding import Design
from .._regression.results.effects import describe_nodes, effects_table
from .._regression.results.fitted import Fit
from .._regression.results.layers import ESTIMATE
from .._regression.results.ratios import ratio_table
from .._slots.container import Data
from .._slots.store.regression import read_fit


@with_shared_parameters
def effects(
    data: Data,
    *,
    relative_to: str | Sequence[str] = "typical",
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
) -> pd.DataFrame:
    """The effect of each covariate on each cell type.

    Parameters
    ----------
    {fitted_data}
    relative_to
        What a cell type is measured against. `"typical"` is the type with the median change, which stands for those
        that do not change. `"total"` is all cells, so the effect is on the proportion itself. A cell type or a list of
        them is their sum. Every column is then about that ratio, and a change of under 5% in it counts as none. After
        `within=`, the median and the total are those of the type's lineage.
    {fdr}
    {key}
    {mod}

    Returns
    -------
    A row per covariate and cell type. `attrs` has the fit's parameters (`model`, `formula`, `converged`, scanpy's
    `colors` and more); `fdr`; `tree`, whether it has nodes; `columns`, those that each `covariate` is made of; and
    `variables`: each column of the design, with its levels or its two values, or `None` for any other number.

    `cell_type`, `covariate`
        A number keeps its column's name, a level is `column[level]`, and an interaction joins its parts with `:`.
    `ppi`, `ppi_error`
        The posterior probability that the effect is there, and its Monte Carlo standard error. Under the default
        model its direction must be known too: it is the chance of the likelier direction less that of the other.
    `q_value`, `selected`
        The smallest `fdr` that selects the effect, and whether this one does.
    `coef`, `lower`, `upper`
        The change in natural-log abundance per `unit`, against `relative_to`: the mean and central 95% of all draws,
        zeros included.
    `coef_included`, `lower_included`, `upper_included`
        The same over the draws in which the effect is present; missing if there is none.
    `estimate`, `std_error`
        The effect before any selection or shrinkage, in the units of `coef`: for supplements and meta-analyses.
        Missing under the published model.
    `log2_fold_change`, `log2_fold_change_lower`, `log2_fold_change_upper`
        The change in expected *proportion* per `unit`. Proportions sum to 1, so this moves when other cell types do,
        even where `coef` is 0.
    `r_hat`, `ess`
        Split R-hat and effective sample size of `coef`.
    `unit`, `scale`, `coef_scaled`
        What `coef` is per; a comparable step in those units (a level, the gap between two values, or an SD); and
        `coef` times that step.
    `lineage`
        After `within=`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> found = scb.get.effects(adata, fdr=0.1).query("selected")
    >>> bool((found["q_value"] <= 0.1).all())
    True
    """
    return effects_of(read_fit(data, mod, key), relative_to, fdr)


def effects_of(fit: Fit, relative_to: str | Sequence[str] = "typical", fdr: float = 0.05) -> pd.DataFrame:
    """The table of `effects`, for a fit that has been read."""
    found = (
        fit.effects if _is_typical(relative_to) else ratio_table(fit, fit.design.effects(), relative_to, nodes=False)
    )
    table = finished(found, fit, fdr, relative_to)
    table.attrs["columns"] = _columns_by_effect(fit.design)
    return table


@with_shared_parameters
def node_effects(
    data: Data,
    *,
    relative_to: str | Sequence[str] = "typical",
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
) -> pd.DataFrame:
    """The effect of each covariate on each node of the tree but the root.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted with `tree=True`.
    relative_to
        As in :func:`effects`. Other than for `"typical"`, a node's change is summed from its cell types' fit.
    fdr
        The false discovery rate at which effects are `selected`. Nodes are selected apart from cell types.
    {key}
    {mod}

    Returns
    -------
    The columns of :func:`effects`, for the equal-weight mixture of the layers that hold each node; `r_hat` is the worst
    of theirs. In place of `cell_type`:

    `node`, `members`
        Its name, and a tuple of its cell types.
    `n_layers`
        The number of layers that hold it.
    `few_groups`
        Whether they all have only two or three groups, so that the data cannot say which of those moved.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.cell_type_tree(adata, ["lineage"])
    >>> scb.tl.dm_regression(adata, "~ disease", tree=True)
    >>> len(scb.get.node_effects(adata))
    3
    """
    fit = read_fit(data, mod, key, with_tree=True)
    if _is_typical(relative_to):
        return finished(fit.node_effects, fit, fdr)
    return finished(ratio_table(fit, fit.design.effects(), relative_to, nodes=True), fit, fdr, relative_to)


@with_shared_parameters
def contrast(
    data: Data,
    column: str,
    level: Any,
    baseline: Any,
    *,
    at: Mapping[str, Any] | None = None,
    nodes: bool = False,
    relative_to: str | Sequence[str] = "typical",
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
) -> pd.DataFrame:
    """Compare any two levels, or any two values, of a covariate, from the draws of the one fit.

    Parameters
    ----------
    {fitted_data}
    column
        The covariate's column, without any transform.
    level
        The level or number of interest. A list stands for the mean of its levels.
    baseline
        What it is compared with, in the same way.
    at
        Values of other covariates, such as `{"sex": "female"}`; `coef` depends on those that interact with `column`.
        The rest stay at their reference: a number's mean, and the average of the levels (in the published model, the
        baseline).
    nodes
        Report the tree's nodes in place of the cell types.
    {relative_to}
    fdr
        The false discovery rate, within this contrast, at which effects are `selected`.
    {key}
    {mod}

    Returns
    -------
    The columns of :func:`effects` or :func:`node_effects`. `ppi` is the probability that the two differ.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> scb.get.contrast(adata, "age", 70, 40).loc[0, "covariate"]
    'age[70 vs 40]'
    """
    fit = read_fit(data, mod, key, with_tree=nodes)
    comparison = fit.design.contrast(column, level, baseline, at or {})
    if not _is_typical(relative_to):
        return finished(ratio_table(fit, [comparison], relative_to, nodes=nodes), fit, fdr, relative_to)
    if nodes and fit.tree:
        layers, units = fit.layers, describe_nodes(fit.tree, fit.layers)
    else:
        layers, units = [fit.flat], fit.cell_types
    found = [layer.effects([comparison]) for layer in layers]
    if fit.params["n_draws"] is None and not all(effect.reached for [effect] in found):
        warn(
            "The chains of this contrast have not converged: see its `r_hat`, `ess` and `ppi_error`.",
            ConvergenceWarning,
        )
    return finished(effects_table(layers, [comparison], fit.design.model, units, found), fit, fdr)


@with_shared_parameters
def variability(data: Data, *, fdr: float = 0.05, key: str = "dm_regression", mod: str | None = None) -> pd.DataFrame:
    """Whether each cell type varies more between the samples of one group.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted with `variability=`.
    fdr
        The false discovery rate at which changes are `selected`.
    {key}
    {mod}

    Returns
    -------
    The columns of :func:`effects`, for the natural log of the ratio of SDs: 0.69 is twice the SD. The SD is that of
    the type's log abundance about its fitted value, without the noise of counting. It is not relative to other types.
    `log2_fold_change` is `estimate` in base 2.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease", variability="~ disease")
    >>> len(scb.get.variability(adata))
    10
    """
    fit = read_fit(data, mod, key)
    if fit.variability is None:
        fit.two_stages("differences in variability")
        raise ValueError('This fit did not test variability. Run `tl.dm_regression` with `variability="~ group"`.')
    return finished(fit.variability, fit, fdr)


def _is_typical(relative_to: Any) -> bool:
    return isinstance(relative_to, str) and relative_to == "typical"


def finished(table: pd.DataFrame, fit: Fit, fdr: float, relative_to: Any = "typical") -> pd.DataFrame:
    """A table with q-values as `get` returns it: selected at `fdr`, and with the fit's `attrs`."""
    check_share("fdr", fdr, 0.05)
    if "coef" in table and "estimate" not in table:  # format 1 has none
        for name in ESTIMATE:
            table.insert(table.columns.get_loc("log2_fold_change"), name, np.nan)
    table.insert(table.columns.get_loc("q_value") + 1, "selected", table["q_value"] <= fdr)
    if fit.tree and "node" in table:
        members = dict(list(zip(fit.tree.names, fit.tree.members, strict=True))[fit.tree.n_leaves :])
        table.insert(1, "members", [members[node] for node in table["node"]])
    reference = list(relative_to) if is_list_like(relative_to) else relative_to  # pandas cannot compare arrays in attrs
    table.attrs = {**fit.description, "fdr": fdr, "relative_to": reference, "tree": fit.tree is not None}
    return table


def _columns_by_effect(design: Design) -> dict[str, list[str]]:
    """The covariate columns that each tested effect is made of."""
    return {
        effect.name: [design.factors[f].variable.column for f in term]
        for term in design.tested_terms
        for effect in design.effects_of(term)
    }
