"""Multinomial reads, with Dirichlet priors on the fractions and on each type's references."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._compute.tasks import checkpoint
from ..estimate import Equation, Estimate, Sample
from ..inputs.library import Library
from ..robust.markers import log_profiles
from ..robust.survey import Survey
from ..solver.kernels import mix, project
from ..solver.newton import Mixture, minimise, multinomial
from .gibbs import posterior_means
from .priors import resolve_priors

_EM_STEPS, _EM_TOLERANCE = 20_000, 1e-8
_ROUGH, _FINE = 0.02, 2e-6  # the last step leaves about the square of what it promised
_LEADING_SHARE, _LEAST_LEADING = 8, 800


class Published:
    """The posterior mode under flat priors by Newton steps, from which the paper's two algorithms start."""

    def __init__(
        self, library: Library, method: str, priors: Mapping[str, Any] | None, n_draws: int, n_warmup: int
    ) -> None:
        self.library, self.method, self.n_draws, self.n_warmup = library, method, n_draws, n_warmup
        self.priors = resolve_priors(priors or {}, method, library)
        self.survey = Survey.of(library, log_profiles(library))
        level = self.survey.markers.means.max(axis=0)
        # The highest genes hold most reads. They give the solver its start, and decide the uncertainty.
        self._leading = np.sort(np.argsort(-level)[: max(len(level) // _LEADING_SHARE, _LEAST_LEADING)])
        self._expressed, self._profiles = library.profiles.any(axis=0), library.profiles.take(self._leading, axis=1)
        self._shares = library.within_type(np.ones(len(library.types)))
        members = library.members(self._shares)
        self._means = members @ self._profiles
        self._variances = members @ self._profiles**2 - self._means**2

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample."""
        observed = sample.observed * self._expressed
        mode = self._mode(observed)
        total, converged = mode.weights.sum(), mode.converged
        weights = mode.weights / total
        if self.method == "em":
            weights, converged = self._em(sample.values * self._expressed, weights)
        elif self.method == "gibbs":
            # Seeded by its own counts too, a sample's draws do not depend on its place among the others.
            rng = np.random.default_rng([seed, zlib.crc32(sample.values.tobytes())])
            counts = sample.values * self._expressed
            weights = posterior_means(self.library, self.priors, counts, weights, self.n_draws, self.n_warmup, rng)
            converged = True
        rna, mixed = self.library.mixture(weights)
        unknown = self.survey.unknown_cells.estimate(sample, rna, mixed)
        fitted, weights = mode.fitted[self._leading], weights * total
        leverage, residuals = 1 / (fitted + 1e-3), observed[self._leading] - fitted
        equation = Equation(self._profiles, self._shares, self._means, self._variances, leverage, residuals, weights)
        return Estimate(weights, mixed, converged, unknown.share, unknown.guard, equation)

    def _mode(self, observed: np.ndarray) -> Mixture:
        leading, start = observed[self._leading], None
        if len(leading) < len(observed) and leading.any():
            start = minimise(self._profiles, multinomial(leading), _ROUGH).weights
        return minimise(self.library.profiles, multinomial(observed), _FINE, start)

    def _em(self, counts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, bool]:
        """The paper's EM algorithm, on the products of mu and psi."""
        library, fitted, pull = self.library, np.empty(len(counts)), np.empty(len(weights))
        for _ in range(_EM_STEPS):
            checkpoint()
            mix(library.profiles, weights, fitted)
            project(library.profiles, np.divide(counts, fitted, out=fitted, where=fitted > 0), pull)
            reads = weights * pull
            mu = library.by_type(reads) + (self.priors.alpha - 1)
            updated = (mu / mu.sum())[library.types] * library.within_type(reads + (self.priors.beta - 1) + 1e-200)
            updated[updated < 1e-100] = 0
            change, weights = np.abs(updated - weights).sum(), updated
            if change < _EM_TOLERANCE:
                return weights, True
        return weights, False
