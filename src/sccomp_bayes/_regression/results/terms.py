"""Whether a term changes anything, over all its levels, and how much of the variance it explains."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..lineages import centred
from ..mcmc.runner import Effort
from ..models.robust.estimates import Estimates, Scatter
from ..models.robust.selection.select import select
from ..models.robust.stages import TwoStages, standard_form
from .fitted import Fit
from .selection import q_values

_UNCHANGED = 0.25
"""The prior chance that a term changes nothing at all."""
_EFFORT = Effort(n_chains=2, n_draws=600)


def terms_table(fit: Fit, *, by_type: bool, test: bool = True) -> pd.DataFrame:
    """A row per term, or per term and cell type. Without `test`, which is the slow part, it has only the variances."""
    stages, scatter = fit.two_stages("overall tests or the variance explained")
    design, random = fit.design, fit.params["random_terms"]
    kinds = [*("adjusted" if held else "tested" for held in design.adjusted), *["random"] * len(random), "residual"]
    weights = 1 / (scatter.own_sd**2).sum(axis=1).mean(axis=0).astype(float)
    variances = np.vstack([_fixed_variances(fit, stages.estimates, weights), _other_variances(scatter, weights, fit)])
    variances = variances if by_type else variances.sum(axis=1, keepdims=True)

    tested, (ppi, q_value) = np.flatnonzero(np.array(kinds) == "tested"), np.full((2, *variances.shape), np.nan)
    for position in tested.tolist() if test else []:
        probes = [probe.weights for probe in design.probes(position)]
        ppi[position] = _any_of([(_of_types if by_type else _of_composition)(stages, probe) for probe in probes])
    if test:
        q_value[tested] = q_values(ppi[tested]) if by_type else q_values(ppi[tested].T).T

    n_rows = variances.shape[1]
    types = {name: np.tile(column, len(kinds)) for name, column in fit.cell_types.items()} if by_type else {}
    names = {
        "term": np.repeat([*design.term_names, *random, "residual"], n_rows),
        **types,
        "kind": np.repeat(kinds, n_rows),
    }
    shares = variances / variances.sum(axis=0)
    return pd.DataFrame({**names, "ppi": ppi.ravel(), "q_value": q_value.ravel(), "variance_explained": shares.ravel()})


def _of_types(stages: TwoStages, weights: np.ndarray) -> np.ndarray:
    return np.abs(np.sign(stages.effect(weights).draws).mean(axis=(1, 2), dtype=float))


def _of_composition(stages: TwoStages, weights: np.ndarray) -> np.ndarray:
    evidence, priors = (
        stages.evidence(standard_form(weights)[0]),
        replace(stages.priors, unchanged=_UNCHANGED),
    )
    draws = select(evidence, priors, _EFFORT, np.random.SeedSequence(stages.seed), stages.shares).draws
    return draws.any(axis=2).mean(axis=(0, 1))[None]


def _any_of(ppis: list[np.ndarray]) -> np.ndarray:
    """The mean of the probes' odds is that of the account in which any one of them, equally likely, sees the change."""
    if len(ppis) == 1:
        return ppis[0]
    odds = np.mean([ppi / np.maximum(1 - ppi, 1e-4) for ppi in ppis], axis=0)
    return odds / (1 + odds)


def _fixed_variances(fit: Fit, estimates: Estimates, weights: np.ndarray) -> np.ndarray:
    """Terms × types: the variance of the fitted values less that of their errors, shared out by what each adds last."""
    design, x = fit.design, fit.design.rows(fit.design.bases(fit.covariates))
    x, owner = x - x.mean(axis=0), np.repeat(np.arange(len(design.terms)), design.widths)
    mean, covariance = centred(estimates.mean[1:], weights, fit.lineages), estimates.total_covariance()[:, 1:, 1:]
    gram = x.T @ x / len(x)

    def explained(terms: list[int]) -> np.ndarray:
        kept = np.isin(owner, terms)
        form = (
            gram[:, kept] @ np.linalg.pinv(gram[np.ix_(kept, kept)], 1e-10, hermitian=True) @ gram[kept]
            if terms
            else 0 * gram
        )
        return ((form @ mean) * mean).sum(axis=0) - (covariance * form).sum(axis=(1, 2))

    parts = []
    for position, term in enumerate(design.terms):
        others = [number for number, other in enumerate(design.terms) if not set(term) <= set(other)]
        parts.append(explained([*others, position]) - explained(others))
    # A term without an effect comes out below zero as often as not, and must not take that from the others.
    total = explained(list(range(len(design.terms)))) - np.minimum(parts, 0).sum(axis=0)
    shares = np.maximum(parts, 1e-12)
    return shares / shares.sum(axis=0) * total.clip(0)


def _other_variances(scatter: Scatter, weights: np.ndarray, fit: Fit) -> np.ndarray:
    """Each random term's, and then the residual, by type."""
    shared = (centred(scatter.loadings.astype(float), weights, fit.lineages) ** 2).sum(axis=2)
    return np.roll((shared + scatter.own_sd**2).mean(axis=0), -1, axis=0)
