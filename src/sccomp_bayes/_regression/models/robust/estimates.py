"""What stage 1 hands to stage 2, and stores: every coefficient's estimate, and its errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...lineages import centred

_EXTRA_FACTORS = 3


class Evidence(NamedTuple):
    """One comparison. Its errors are `scores @ loadings`, plus a Student t for each type, plus each lineage's shift."""

    estimate: np.ndarray
    loadings: np.ndarray
    own_variance: np.ndarray
    degrees: np.ndarray
    """Of each type's t."""
    common_spread: float
    """The SD of the log of a factor that multiplies all own variances."""
    lineages: np.ndarray
    n_shifts: int
    """The number of lineages, or 0 if the estimates are absolute."""

    def variance_of(self, weights: np.ndarray) -> np.ndarray:
        """Of each row of `weights @ estimate`."""
        return ((weights @ self.loadings.T) ** 2).sum(axis=1) + weights**2 @ self.own_variance

    @property
    def variance(self) -> np.ndarray:
        """Of each type's estimate."""
        return (self.loadings**2).sum(axis=0) + self.own_variance


@dataclass(frozen=True)
class Estimates:
    """Coefficients of the intercept and the R columns, for P types: a mean, plus a deviation, plus a normal error."""

    mean: np.ndarray
    """(1 + R) × P."""
    deviations: np.ndarray
    """Draws × (1 + R) × P: the part of the errors that types share."""
    covariance: np.ndarray
    """P × (1 + R) × (1 + R): the part that each has alone."""
    own_spread: np.ndarray
    common_spread: float
    """How unsure that covariance is, as the SD of its log: for each type, and for all together."""
    n_factors: int
    lineages: np.ndarray
    relative: bool
    """Whether only differences between the types of a lineage are known."""

    def evidence(self, weights: np.ndarray, unsure: np.ndarray | float = 0.0) -> Evidence:
        """On the comparison `weights @ coef`. Each type may have its own row of weights, and a further variance."""
        by_type = np.pad(np.broadcast_to(weights, (len(self.covariance), len(self.mean) - 1)), [(0, 0), (1, 0)])
        alone = (by_type[:, None] @ self.covariance @ by_type[..., None])[:, 0, 0] + unsure
        estimate, deviations = (np.einsum("jr,...rj->...j", by_type, values) for values in [self.mean, self.deviations])
        if self.relative:
            precision = 1 / (alone + deviations.var(axis=0))
            estimate, deviations = (centred(values, precision, self.lineages) for values in [estimate, deviations])
        shared, own, n_types = deviations.T @ deviations / len(deviations), alone, len(alone)
        first = n_types - min(self.n_factors + _EXTRA_FACTORS, n_types - 1)
        for _ in range(2):  # principal factors, which also drop most of the noise of sampling
            sd, rest = np.sqrt(own), shared + np.diag(alone - own)
            values, vectors = linalg.eigh(rest / np.outer(sd, sd), subset_by_index=[first, n_types - 1])
            # An eigenvector's sign is the library's choice, and must not change the draws of stage 2.
            vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
            loadings = np.ascontiguousarray((vectors * np.sqrt(values.clip(0))).T * sd)
            own = alone + (np.diag(shared) - (loadings**2).sum(axis=0)).clip(0)
        # Twice the degrees that such an unsure variance implies, which is what errors show in real null studies.
        degrees = 8 + 4 / (np.expm1(self.own_spread**2) * (alone / own) ** 2 + 0.01)
        lineages, n_shifts = self.lineages.astype(np.uint64), int(self.lineages.max() + 1) * self.relative
        return Evidence(estimate, loadings, own, degrees, max(self.common_spread, 0.01), lineages, n_shifts)

    def total_covariance(self) -> np.ndarray:
        """P × (1 + R) × (1 + R)."""
        deviations = self.deviations.transpose(2, 1, 0)
        return self.covariance + deviations @ deviations.transpose(0, 2, 1) / len(self.deviations)

    def errors(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws × (1 + R) × P about 0, from the deviations at `positions`."""
        values, vectors = np.linalg.eigh(self.covariance)
        normals = rng.standard_normal((*values.shape, len(positions))) * np.sqrt(values.clip(0))[..., None]
        return self.deviations[positions] + (vectors @ normals).transpose(2, 1, 0)


@dataclass(frozen=True)
class Scatter:
    """How log abundances vary apart from the covariates, counting aside. Part 0 is the noise, then each random term."""

    loadings: np.ndarray
    """Draws × parts × K × P."""
    own_sd: np.ndarray
    """Draws × parts × P."""
