"""The default model: BLEND's mixture, fitted by relative errors on the genes that tell the types apart."""

import numpy as np

from .contrasts import log_profiles, weigh_genes
from .estimate import Estimate, Sample
from .kernels.newton import TAIL, minimise
from .library import Library
from .trust import Screen

# Expression is on the library's scale, where the average gene is 1.
_NOISE_FLOOR = 0.02
_TREND_OFFSET = 0.5
_BACKGROUND_PENALTY = 0.003
_ROUGH, _FINE = 1e-4, 1e-8


class Robust:
    """Trusts references, weighs genes and fits them for each sample alone."""

    def __init__(self, library: Library) -> None:
        self.library, self._logs = library, log_profiles(library)
        self._screen = Screen(library, self._logs)

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample, take out the bias that follows a gene's level, and fit again."""
        trust = self._screen.trust(sample)
        importance, means = weigh_genes(self.library, self._logs, trust)
        used, kept = np.flatnonzero(importance > 0), trust > 0
        importance, all_profiles = importance[used], self.library.profiles.take(used, axis=1)

        # The last profile is a background that belongs to no type; the last gene, never seen, is its prior.
        profiles, genes = np.zeros((kept.sum() + 1, len(used) + 1), np.float32), np.empty((3, len(used) + 1))
        profiles[:-1, :-1] = all_profiles[kept]
        profiles[-1, :-1] = means.take(used, axis=1).min(axis=0)
        profiles[-1, -1], genes[:, -1] = 1, (0, 1, _BACKGROUND_PENALTY)
        observed, offset = genes[0, :-1], genes[1, :-1]
        observed[:], offset[:], genes[2, :-1] = sample.observed[used], _NOISE_FLOOR + sample.read / 2, importance
        mixture, fitted, weights = np.zeros(len(profiles)), np.empty(len(used) + 1), np.zeros(len(trust))
        minimise(profiles, genes, True, _ROUGH, mixture, fitted)

        weights[kept] = mixture[:-1] + 1e-12
        level = np.log(means.mean(axis=0) + np.float32(_TREND_OFFSET))
        bias = np.exp(self._trend(sample, weights, level) * (level[used] - level[used] @ importance))
        observed /= bias
        offset /= bias
        converged = minimise(profiles, genes, True, _FINE, mixture, fitted)

        if mixture[:-1].any():
            weights[kept] = mixture[:-1]
        expected = fitted[:-1] + offset
        leverage = importance * (1 + TAIL) / ((observed + offset + TAIL * expected) * expected)
        return Estimate(weights, converged, trust, all_profiles, leverage, observed - fitted[:-1], sample.read / bias)

    def _trend(self, sample: Sample, weights: np.ndarray, level: np.ndarray) -> float:
        """The slope of all genes' log residuals on their level in the references, shrunk by its standard error."""
        fitted = (weights / weights.sum()).astype(np.float32) @ self.library.profiles
        residuals = np.log((sample.observed.astype(np.float32) + _TREND_OFFSET) / (fitted + _TREND_OFFSET))
        centred = level - level.mean()
        covariance, variance = float(centred @ residuals), float(centred @ centred) + 1e-3
        explained = covariance**2 / variance
        return covariance / variance * explained / (explained + float(residuals @ residuals) / len(level) + 1e-12)
