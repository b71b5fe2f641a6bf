from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._docstrings import with_shared_parameters
from .._regression.results.fitted import Fit
from .._slots.container import Data
from .._slots.store.regression import read_fit
from ._effects import effects_of
from ._tree import lineages_of, tree_table

_OBSERVED = ["share", "baseline_share", "n_samples", "baseline_n_samples"]
_REPORTED = [
    *("log2_fold_change", "log2_fold_change_lower", "log2_fold_change_upper"),
    *("estimate", "std_error", "coef", "lower", "upper", "ppi", "q_value", "selected"),
]


@with_shared_parameters
def summary(
    data: Data,
    *,
    relative_to: str | Sequence[str] = "typical",
    fdr: float = 0.05,
    key: str = "dm_regression",
    mod: str | None = None,
) -> pd.DataFrame:
    """The table for a supplement: each effect beside the observed shares and the sizes of its groups.

    Parameters
    ----------
    {fitted_data}
    {relative_to}
    {fdr}
    {key}
    {mod}

    Returns
    -------
    A row per `covariate` and `cell_type`, with the columns of :func:`effects` that a paper reports, and:

    `lineage`
        The lineage of `within=`, or the largest node of the fit's tree that holds the type and that you named.
    `share`, `baseline_share`
        The type's mean observed proportion in the group and in its baseline. After `within=`, it is the share of the
        lineage. A number with more than two values, or an interaction, has the `share` over all samples alone.
    `n_samples`, `baseline_n_samples`
        The samples that those means are over.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ disease")
    >>> scb.get.summary(adata)[["cell_type", "n_samples", "baseline_n_samples"]].head(1)
      cell_type  n_samples  baseline_n_samples
    0     CD4 T         18                  18
    """
    fit = read_fit(data, mod, key)
    found = effects_of(fit, relative_to, fdr)
    attrs, found.attrs = found.attrs, {}
    table = found.assign(lineage=found["cell_type"].map(_lineages(fit))).join(
        _observed(fit), on=["covariate", "cell_type"]
    )
    table = table[["cell_type", "lineage", "covariate", "unit", *_OBSERVED, *_REPORTED]]
    table.attrs = attrs
    return table


def _lineages(fit: Fit) -> dict[str, str]:
    if fit.tree is None:
        return dict(zip(fit.counts.columns, fit.params.get("lineages", []), strict=False))
    return {name: lineage for name, lineage in lineages_of(tree_table(fit.tree)).items() if lineage}


def _observed(fit: Fit) -> pd.DataFrame:
    design, shares, parts = fit.design, fit.observed_shares, {}
    bases = design.bases(fit.covariates)
    for term in design.tested_terms:
        has_groups = len(term) == 1 and design.factors[term[0]].kind != "numeric"
        for level, effect in enumerate(design.effects_of(term), 1):
            group, baseline = (
                (shares[bases[term[0]][:, k] > 0.5] for k in [level, 0]) if has_groups else (shares, shares[:0])
            )
            columns = group.mean(), baseline.mean(), group.count(), baseline.count() * (1 if has_groups else np.nan)
            parts[effect.name] = pd.concat(columns, axis=1, keys=_OBSERVED)
    return pd.concat(parts).astype({"baseline_n_samples": "Int64"})
