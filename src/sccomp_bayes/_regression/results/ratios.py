"""Effects relative to the total or to chosen cell types, from the draws of the cell types' fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from ..._labels import text_index
from ..._messages import listing
from ..design.coding import Comparison
from ..mcmc.diagnostics import diagnose
from ..models.robust.stages import TwoStages
from ..problem import Effect
from .effects import describe_nodes, directional_table
from .fitted import Fit
from .layers import Share

NEGLIGIBLE = 0.05
"""One type's change moves every other's share a little. Less than this is not counted as a change."""


def ratio_table(fit: Fit, comparisons: Sequence[Comparison], relative_to: Any, *, nodes: bool) -> pd.DataFrame:
    """A row per comparison and cell type or node, but for one that is its own reference."""
    names, lineages = fit.counts.columns, fit.lineages
    units, members = fit.cell_types, np.eye(len(names), dtype=bool)
    if nodes and fit.tree:
        units = describe_nodes(fit.tree, fit.layers)
        members = np.array([names.isin(under) for under in fit.tree.members[fit.tree.n_leaves : -1]])
    references = _reference_types(fit, relative_to) & (lineages[members.argmax(axis=1), None] == lineages)
    kept = (members != references).any(axis=1)
    if not kept.any():
        raise ValueError("`relative_to` leaves nothing to compare with it. Choose other cell types.")
    effects = fit.flat.effects(comparisons)
    shares = (_ratio(fit, *pair, members[kept], references[kept]) for pair in zip(comparisons, effects, strict=True))
    return directional_table(shares, comparisons, units[kept], NEGLIGIBLE)


def _reference_types(fit: Fit, relative_to: Any) -> np.ndarray:
    names = fit.counts.columns
    if isinstance(relative_to, str) and relative_to == "total":
        return np.ones(len(names), bool)
    wanted = text_index(relative_to if is_list_like(relative_to) else [relative_to])
    if len(unknown := wanted.difference(names, sort=False)) or wanted.empty:
        raise ValueError(
            f"`relative_to` must be 'typical', 'total', or cell types of the fit, not {listing(unknown) or 'empty'}. "
            f"The fit has {listing(names, 20)}."
        )
    chosen = names.isin(wanted)
    if (without := ~np.isin(fit.lineages, fit.lineages[chosen])).any():
        raise ValueError(
            "This fit is within lineages, so each type is compared with the types of its own. `relative_to` has none "
            f"of {listing(fit.cell_types['lineage'][without].unique())}. Add a type of each, or use 'total'."
        )
    return chosen


def _ratio(fit: Fit, comparison: Comparison, effect: Effect, members: np.ndarray, references: np.ndarray) -> Share:
    """The change in the log of each row's summed `members` over its summed `references`."""
    proportions, signs = fit.flat.forecast.proportions(comparison.rows).astype(float), comparison.signs
    folds = np.tensordot(signs, np.log2(members @ proportions) - np.log2(references @ proportions), 1)
    midway = np.exp(np.average(np.log(proportions).mean(axis=2), axis=0, weights=np.abs(signs)))
    distinct, which = np.unique(references, axis=0, return_inverse=True)

    def ratios(change: np.ndarray) -> np.ndarray:
        return _of_sums(change, members, midway) - _of_sums(change, distinct, midway)[which.ravel()]

    draws = ratios(effect.draws.reshape(len(midway), -1)).reshape(-1, *effect.draws.shape[1:])
    by_draw, limit = draws.transpose(1, 2, 0), NEGLIGIBLE * np.abs(comparison.weights).max() * comparison.scale
    diagnostics = diagnose(by_draw, np.sign(by_draw) * (np.abs(by_draw) > limit)).stacked()
    estimate = error = np.full(len(members), np.nan)
    if isinstance(fit.flat.source, TwoStages):
        estimate, pull = ratios(effect.estimate[:, None])[:, 0].astype(float), np.zeros(members.shape)
        for group, sign in [(members, 1), (references, -1)]:
            for side in [0.5, -0.5]:
                abundance = group * midway * np.exp(side * effect.estimate)
                pull += sign / 2 * abundance / abundance.sum(axis=1, keepdims=True)
        error = np.sqrt(fit.flat.source.estimates.evidence(comparison.weights * comparison.scale).variance_of(pull))
    return Share(np.arange(len(members)), Effect(draws, diagnostics, estimate, error), folds)


def _of_sums(change: np.ndarray, groups: np.ndarray, midway: np.ndarray) -> np.ndarray:
    """Groups × draws: the log change of each group's sum. It is exactly 0 where no member changes."""
    if (groups.sum(axis=1) == 1).all():
        return change[groups.argmax(axis=1)]
    weights, half = groups * midway / (groups @ midway)[:, None], change.astype(float) / 2
    return (np.log1p(weights @ np.expm1(half)) - np.log1p(weights @ np.expm1(-half))).astype(np.float32)
