"""BLEND as published: multinomial reads, with Dirichlet priors on the fractions and on each type's references."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._compute.tasks import checkpoint
from .._messages import listing
from .estimate import Estimate, Sample
from .kernels.em import em_steps
from .kernels.newton import minimise
from .kernels.reads import allocate_reads
from .library import Library

_DEFAULT_PRIOR = {"map": 1.0, "em": 1.00001, "gibbs": 0.01}
_EM_STEPS, _EM_TOLERANCE = 20_000, 1e-8
_VALUES_BETWEEN_CHECKPOINTS = 100_000_000


class Published:
    """The posterior mode under flat priors by Newton steps, from which the paper's two algorithms start."""

    def __init__(
        self, library: Library, method: str, priors: Mapping[str, Any] | None, n_draws: int, n_warmup: int
    ) -> None:
        self.library, self.method, self.n_draws, self.n_warmup = library, method, n_draws, n_warmup
        self.priors = _resolve_priors(priors or {}, method, library)
        self._expressed = library.profiles.any(axis=0)

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample."""
        profiles, observed = self.library.profiles, sample.observed * self._expressed
        weights, fitted, genes = np.zeros(len(profiles)), np.empty(len(observed)), np.empty((3, len(observed)))
        genes[0], genes[1], genes[2] = observed, 1e-10, 1 / len(observed)
        converged = minimise(profiles, genes, False, 1e-11, weights, fitted)
        total = weights.sum()
        weights /= total
        if self.method == "em":
            converged = self._em(sample.values * self._expressed, weights)
        elif self.method == "gibbs":
            # Seeded by its own counts too, a sample's draws do not depend on its place among the others.
            rng = np.random.default_rng([seed, zlib.crc32(sample.values.tobytes())])
            weights, converged = self._gibbs(sample.values * self._expressed, weights, rng), True
        leverage = 1 / (fitted + 1e-3)
        trust = np.ones(len(weights))
        return Estimate(weights * total, converged, trust, profiles, leverage, observed - fitted, sample.read)

    def _em(self, counts: np.ndarray, weights: np.ndarray) -> bool:
        profiles, types, priors = self.library.profiles, self.library.types, self.priors
        n_steps = max(_VALUES_BETWEEN_CHECKPOINTS // profiles.size, 1)
        for _ in range(0, _EM_STEPS, n_steps):
            checkpoint()
            if em_steps(
                profiles, types, counts, priors.alpha, priors.beta, min(n_steps, _EM_STEPS), _EM_TOLERANCE, weights
            ):
                return True
        return False

    def _gibbs(self, counts: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The posterior means of mu and psi, multiplied."""
        library, priors, reads = self.library, self.priors, np.empty(len(weights))
        mu_sum, psi_sum = np.zeros(len(library.cell_types)), np.zeros(len(weights))
        for iteration in range(self.n_warmup + self.n_draws):
            checkpoint()
            order = np.argsort(-weights, kind="stable")
            allocate_reads(library.profiles, counts, weights, order, int(rng.integers(2**63)), reads)
            mu_shape, psi_shape = library.by_type(reads) + priors.alpha, reads + priors.beta
            mu = _dirichlet(mu_shape, np.zeros(len(mu_shape), np.int64), rng)
            weights = np.maximum(mu[library.types] * _dirichlet(psi_shape, library.types, rng), 1e-200)
            if iteration >= self.n_warmup:  # the conditional means have the draws' mean, with less noise
                mu_sum += mu_shape / mu_shape.sum()
                psi_sum += library.within_type(psi_shape)
        return mu_sum[library.types] * psi_sum / self.n_draws**2


def _dirichlet(shapes: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Dirichlet draw within each group, through logs: gamma draws of shape 0.01 often round to zero."""
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(len(shapes)) / shapes
    highest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(highest, groups, logs)
    draws = np.exp(logs - highest[groups])
    return draws / np.bincount(groups, draws)[groups]


@dataclass(frozen=True)
class Priors:
    """Dirichlet parameters: `alpha` for each type's fraction, and `beta` for every reference's weight."""

    alpha: np.ndarray
    beta: float


def _resolve_priors(given: Mapping[str, Any], method: str, library: Library) -> Priors:
    if unknown := [name for name in given if name not in ("alpha", "beta")]:
        raise KeyError(f"`priors` has {listing(unknown)}. The published model's priors are 'alpha' and 'beta'.")
    alpha, beta = (given.get(name, _DEFAULT_PRIOR[method]) for name in ("alpha", "beta"))
    if isinstance(alpha, Mapping) and set(alpha) != set(library.cell_types):
        raise KeyError(f"`priors['alpha']` must name each cell type and no other: {listing(library.cell_types)}.")
    alphas = [alpha[name] if isinstance(alpha, Mapping) else alpha for name in library.cell_types]
    if not all(isinstance(value, Real) and 0 < float(value) < np.inf for value in [*alphas, beta]):
        raise ValueError(f"`priors` must be positive numbers, not alpha={alpha!r} and beta={beta!r}.")
    if method == "em" and min(*alphas, beta) < 1:
        raise ValueError("With `priors` below 1 the posterior has no mode. Use `method='gibbs'`, or 1 or more.")
    return Priors(np.array(alphas, np.float64), float(beta))
