"""Fractions that can be compared along covariates.

Expression that follows a covariate, and unknown cells that do, move the markers and so the fractions. With the whole
cohort in view this shows: a gene's residual then follows the covariate. Such genes are weighted down and the samples
fitted again. What is left cannot be told from a change of abundance, and becomes an error of the coefficients.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import erf

from ..._compute.tasks import checkpoint, single_threaded_blas
from ..._groups import group_means
from ..robust.model import fit_beside_unknown
from ..solver.newton import Mixture, minimise, relative_errors
from .fits import RESIDUAL_OFFSET, Evidence

_ROUNDS = 5
_LEAST_SPREAD = 0.02  # of the genes' changes: genes within twice this keep most of their weight
_RIDGE = 0.1
_SHARED = 0.7  # of the variance of the genes' changes, what a type's markers are taken to have in common
_OWN_ALLOWANCE = 1.5  # one type's markers are few, so chance gets more room there
_SD_PER_MAD = 1.4826


@dataclass(frozen=True)
class Comparable:
    """Samples × types `amounts` of RNA, and types × columns × columns `systematic` covariances of log coefficients.

    `beyond_chance` is, for each column, how many times as far as by chance the genes' residuals move with it.
    """

    amounts: np.ndarray
    systematic: np.ndarray
    beyond_chance: np.ndarray


def make_comparable(evidence: Evidence, x: np.ndarray, tested: np.ndarray, groups: np.ndarray) -> Comparable:
    """`x` is samples × columns with no intercept, `tested` marks columns, and `groups` numbers each random term's."""
    means, remains = evidence.means.astype(np.float32), evidence.remains
    importance = _by_specificity(evidence.importance, means)
    span = np.maximum(2 * x.std(axis=0), 1e-9)
    x, amounts, weights = x / span, remains.amounts.astype(np.float64), importance
    logs = _log_mixtures(amounts, means) + remains.residuals
    with single_threaded_blas():
        for _ in range(_ROUNDS):
            changes = _gene_changes(logs, amounts, means, weights, x, groups)[0]
            spread = np.maximum(_spread(changes, importance), _LEAST_SPREAD)
            outlying = (np.abs(changes) / spread[:, None])[tested].max(axis=0, initial=0)
            weights = importance / (1 + (outlying / 2) ** 4)
            weights /= weights.sum()
            amounts = np.array(
                [_refit(*sample, means, weights) for sample in zip(logs, amounts, remains.guard, strict=True)]
            )
        changes, scatter, overlap = _gene_changes(logs, amounts, means, weights, x, groups)

    def excess(among: np.ndarray, allowance: float) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of some genes' changes, less the `allowance` times that of chance; and the spreads' ratio."""
        spread, scaled = _spread(changes, among), changes * np.sqrt(among * weights / importance)
        scaled /= np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
        noise = _spread_by_chance(scatter, among / among.sum()) ** 2 * overlap
        values, axes = np.linalg.eigh(np.outer(spread, spread) * (scaled @ scaled.T) - allowance * noise)
        return (axes * np.maximum(values, 0)) @ axes.T, spread / (allowance * np.sqrt(noise.diagonal()) + 1e-3)

    # A response in one type hardly shows among all markers, so each type's own are looked at too.
    overall, ratio = excess(importance, 1)
    influence, systematic = np.abs(_influence(amounts.mean(axis=0), means, weights)), []
    for leverage, is_own in zip(influence, means == means.max(axis=0), strict=True):
        own, own_ratio = excess(importance * (leverage / weights) * is_own + 1e-12 * importance, _OWN_ALLOWANCE)
        ratio = np.maximum(ratio, own_ratio)
        systematic.append(_SHARED * max(leverage.sum(), 1) * max(overall, own, key=np.trace))
    return Comparable(amounts, np.array(systematic) / np.outer(span, span), ratio)


def _by_specificity(importance: np.ndarray, means: np.ndarray) -> np.ndarray:
    """A gene's bias cancels between samples, but a wrong share of it between types shrinks every change."""
    runner_up, highest = np.sort(means, axis=0)[-2:]
    importance, leader = importance * (np.log((highest + 0.1) / (runner_up + 0.1)) + 0.02), means.argmax(axis=0)
    importance /= np.bincount(leader, importance)[leader]
    return importance / importance.sum()


def _log_mixtures(amounts: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.log(amounts.astype(np.float32) @ means + np.float32(RESIDUAL_OFFSET))


def _refit(logs: np.ndarray, start: np.ndarray, guard: float, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    checkpoint()
    observed = np.exp(logs, dtype=np.float64) - RESIDUAL_OFFSET
    if guard:
        mixture = Mixture(start, start @ means, True)
        mixture, _ = fit_beside_unknown(means, means, observed, RESIDUAL_OFFSET, weights, guard, mixture, 2)
    else:
        mixture = minimise(means, relative_errors(observed, RESIDUAL_OFFSET, weights), 1e-5, start)
    return mixture.weights if mixture.weights.any() else start


def _gene_changes(
    logs: np.ndarray, amounts: np.ndarray, means: np.ndarray, weights: np.ndarray, x: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's effect on each gene's residual; each gene's scatter; the effects' covariance for a scatter of 1."""
    residuals = logs - _log_mixtures(amounts, means)
    residuals -= (residuals @ weights.astype(np.float32))[:, None]
    fractions = np.log(amounts / amounts.sum(axis=1, keepdims=True) + 0.02)
    x, fractions, residuals = _decorrelated(x, fractions, residuals, groups)

    # References that are off make residuals follow the fractions. That is no change of expression, and the fractions'
    # own variation between like samples tells how much of it there is.
    solve = np.linalg.pinv(x, rtol=1e-6)
    freedom = len(x) - 1 - np.trace(solve @ x)
    axes, lengths, turn = np.linalg.svd(fractions - x @ (solve @ fractions), full_matrices=False)
    kept = slice(0, max(min(round(freedom) // 3, len(lengths) - 1), 0))
    penalised = lengths[kept] ** 2 + _RIDGE * (lengths**2).mean() + 1e-12
    slopes = (lengths[kept] / penalised)[:, None] * axes[:, kept].T
    directions = fractions @ turn[kept].T
    solve = solve - solve @ directions @ slopes
    changes = solve.astype(np.float32) @ residuals

    left = residuals - x.astype(np.float32) @ changes
    left -= directions.astype(np.float32) @ (slopes.astype(np.float32) @ residuals)
    freedom -= (lengths[kept] ** 2 / penalised).sum()
    scatter = np.sqrt(np.einsum("sg,sg->g", left, left) / max(freedom, 1)) + 1e-9
    return changes - _weighted_medians(changes, weights)[:, None], scatter, solve @ solve.T


def _spread_by_chance(scatter: np.ndarray, weights: np.ndarray) -> float:
    """What `_spread` gives for normal errors with these standard deviations."""
    return _SD_PER_MAD * brentq(lambda size: weights @ erf(size / scatter / np.sqrt(2)) - 0.5, 0, 2 * scatter.max())


def _decorrelated(x: np.ndarray, fractions: np.ndarray, residuals: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The three tables centred, with as much of each group's mean taken out as makes samples independent."""
    tables = [table - table.mean(axis=0) for table in (x, fractions, residuals)]
    for codes in groups:
        sizes = np.bincount(codes)
        left = tables[2] - (tables[0] @ (np.linalg.pinv(tables[0], rtol=1e-6) @ tables[2])).astype(np.float32)
        within = ((left - _group_means(left, codes)) ** 2).sum() / max(len(codes) - len(sizes), 1)
        between = max((left**2).sum() / (len(codes) - 1) - within, 0)
        share = (1 - 1 / np.sqrt(1 + sizes * between / (within + 1e-12)))[codes, None]
        tables = [table - share.astype(table.dtype) * _group_means(table, codes) for table in tables]
        tables = [table - table.mean(axis=0) for table in tables]
    return tables


def _group_means(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's group's mean, in the table's own precision."""
    return group_means(table, codes).astype(table.dtype)[codes]


def _spread(changes: np.ndarray, importance: np.ndarray) -> np.ndarray:
    return _SD_PER_MAD * _weighted_medians(np.abs(changes), importance)


def _weighted_medians(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(rows, 0.5, axis=1, weights=weights, method="inverted_cdf")


def _influence(amounts: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Types × genes: how a type's log amount follows a gene's log. It is larger for rare or look-alike types."""
    amounts = np.maximum(amounts, 0.002 * amounts.sum())
    shares = amounts[:, None] * means / (amounts @ means + RESIDUAL_OFFSET)
    information = (shares * weights) @ shares.T
    information += np.diag(1e-3 * information.diagonal() + 1e-12)
    return np.linalg.solve(information, shares * weights)
