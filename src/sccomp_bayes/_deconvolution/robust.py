"""The default model: BLEND's mixture, fitted by relative errors on the genes that tell the types apart."""

import numpy as np

from .estimate import Estimate, Sample
from .kernels.contrasts import LOG_OFFSET, add_best, gene_scores, type_moments
from .kernels.newton import TAIL, minimise
from .library import Library

# Expression is on the library's scale, where the average gene is 1.
_OWN_GENES = 100  # by which a profile is looked for in a sample
_AGREEMENT = (0.5, 0.9)  # over which a profile's standing rises to 1
_LEAST_STANDING = 0.05
_PRESENCE = (0.15, 0.5)  # over which its trust does: its presence, over that of the type's most present profile
_TRACE = 0.001  # presence at which no profile is better than another
_MARKERS, _SEPARATING = 100, 1000
_SEPARATING_SHARE = 2.0  # against the markers' 1, given many replicates
_NOISE_FLOOR = 0.02

_TREND_OFFSET = 0.5
_BACKGROUND_PENALTY = 0.003
_TOLERANCE = 1e-8


class Robust:
    """Trusts references, weighs genes and fits them for each sample alone."""

    def __init__(self, library: Library) -> None:
        self.library = library
        profiles, n_types = library.profiles, len(library.cell_types)
        self._logs = np.log(profiles + np.float32(LOG_OFFSET))
        typical = np.exp(library.members(1 / library.by_type(np.ones(len(profiles)))[library.types]) @ self._logs)
        others = (typical.sum(axis=0) - typical) / (n_types - 1) + (1 - LOG_OFFSET)
        n_own = int(np.clip(profiles.shape[1] // (4 * n_types), 1, _OWN_GENES))
        self._own = np.array(
            [_highest(profile / others[t], n_own) for profile, t in zip(profiles, library.types, strict=True)]
        )
        self._own_levels = np.take_along_axis(profiles, self._own, axis=1)
        self._standing = self._rate_profiles()

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample."""
        trust = self._trust(sample)
        importance, means = self._weigh_genes(trust)
        used, kept = np.flatnonzero(importance > 0), trust > 0
        all_profiles = self.library.profiles.take(used, axis=1)

        # The last profile is a background that belongs to no type; the last gene, never seen, is its prior.
        profiles = np.zeros((kept.sum() + 1, len(used) + 1), np.float32)
        profiles[:-1, :-1], profiles[-1, :-1], profiles[-1, -1] = all_profiles[kept], means[:, used].min(axis=0), 1
        genes = np.empty((3, len(used) + 1))
        genes[0, :-1], genes[1, :-1], genes[2, :-1] = (
            sample.observed[used],
            _NOISE_FLOOR + sample.read / 2,
            importance[used],
        )
        genes[:, -1] = 0, 1, _BACKGROUND_PENALTY
        mixture, fitted, weights = np.zeros(len(profiles)), np.empty(len(used) + 1), np.zeros(len(trust))
        minimise(profiles, genes, True, 1e3 * _TOLERANCE, mixture, fitted)

        weights[kept] = mixture[:-1] + 1e-12
        level = np.log(means.mean(axis=0) + np.float32(_TREND_OFFSET))
        slope = self._trend(sample, weights, level)
        bias = np.exp(slope * (level[used] - level[used] @ importance[used]))
        genes[:2, :-1] /= bias
        converged = minimise(profiles, genes, True, _TOLERANCE, mixture, fitted)

        weights[kept] = mixture[:-1] if mixture[:-1].any() else weights[kept]
        observed, offset, fitted = genes[0, :-1], genes[1, :-1], fitted[:-1]
        damping = (1 + TAIL) / ((observed + offset) / (fitted + offset) + TAIL)
        leverage = importance[used] * damping / (fitted + offset) ** 2
        return Estimate(weights, converged, trust, all_profiles, leverage, observed - fitted, sample.read / bias)

    def _rate_profiles(self) -> np.ndarray:
        """Each profile's standing, up to 1: how clearly it shows the markers that its type's profiles have in common."""
        types, agreement = self.library.types, np.ones(len(self.library.types))
        moments, leader, scores, _ = self._compare_types(agreement)
        markers = np.zeros(len(leader))
        add_best(scores[0], leader, _MARKERS, True, 1.0, markers)
        for t in np.unique(leader[markers > 0]):
            own = np.flatnonzero((markers > 0) & (leader == t))
            runner_up = np.sort(moments[1][:, own], axis=0)[-2]
            leads = (self._logs[np.ix_(types == t, own)] - runner_up) @ markers[own]
            agreement[types == t] = leads / leads.mean()
        return np.interp(agreement, _AGREEMENT, (_LEAST_STANDING, 1))

    def _compare_types(self, trust: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The kernels' moments, leaders and scores, and the degrees of freedom of the variances within types."""
        library, n_types, n_genes = self.library, len(self.library.cell_types), len(self.library.genes)
        shares = trust / library.by_type(trust)[library.types]
        replicates = 1 / library.by_type(shares**2)
        moments = np.zeros((3, n_types, n_genes), np.float32)
        type_moments(library.profiles, self._logs, library.types, shares, moments)
        leader, scores = np.empty(n_genes, np.int32), np.empty((2, n_genes), np.float32)
        gene_scores(moments, replicates, library.by_type(shares * library.read), leader, scores)
        return moments, leader, scores, replicates.sum() - n_types

    def _trust(self, sample: Sample) -> np.ndarray:
        """From 0 to 1 for each profile: how much of the genes that set it apart the sample has, within its type."""
        ratios = (sample.observed[self._own] + sample.read / 2) / (self._own_levels + 1e-9)
        presence = np.sort(ratios, axis=1)[:, (ratios.shape[1] - 1) // 2] + _TRACE
        presence *= self._standing
        best = np.zeros(len(self.library.cell_types))
        np.maximum.at(best, self.library.types, presence)
        return np.interp(presence / best[self.library.types], _PRESENCE, (0, 1))

    def _weigh_genes(self, trust: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's importance, summing to 1, and each type's mean profile."""
        moments, leader, scores, freedom = self._compare_types(trust)
        importance = np.zeros(len(leader))
        add_best(scores[0], leader, _MARKERS, True, 1.0, importance)
        # Genes that are no clear markers are only safe where replicates have shown that they are stable.
        add_best(scores[1], leader, _SEPARATING, False, _SEPARATING_SHARE * (freedom + 0.5) / (freedom + 4), importance)
        if not importance.any():
            importance[:] = 1
        return importance / importance.sum(), moments[0]

    def _trend(self, sample: Sample, weights: np.ndarray, level: np.ndarray) -> float:
        """The slope of all genes' log residuals on their level in the references, shrunk by its standard error."""
        fitted = (weights / weights.sum()).astype(np.float32) @ self.library.profiles
        residuals = np.log((sample.observed.astype(np.float32) + _TREND_OFFSET) / (fitted + _TREND_OFFSET))
        centred = level - level.mean()
        covariance, variance = float(centred @ residuals), float(centred @ centred) + 1e-3
        explained = covariance**2 / variance
        return covariance / variance * explained / (explained + float(residuals.var()) + 1e-12)


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(-scores, count - 1)[:count]
