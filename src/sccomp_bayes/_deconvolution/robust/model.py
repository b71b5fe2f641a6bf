"""The default model: BLEND's mixture, fitted by relative errors on the genes that tell the types apart."""

import numpy as np

from ..._messages import listing, warn
from ..estimate import Equation, Estimate, Sample
from ..inputs.library import Library
from ..solver.newton import TAIL, Mixture, minimise, relative_errors
from .markers import choose_markers, log_profiles
from .screening import Screen
from .survey import Survey

# Expression is on the library's scale, where the average gene is 1.
_NOISE_FLOOR = 0.02
_MISFIT_OFFSET = 0.2
_HALF_POOLED = 0.4  # misfit at which a type's profile is half the blend of its references, and half their mean
_EVENING = 0.2  # how fast the fractions are drawn towards each other as the misfit grows
_EXCESS, _GUARDED_ROUNDS = 1.4, 4  # beside unknown cells, a gene at this multiple of its fit counts half
_ANY_GENE = 0.2  # what unknown cells are expected to have of a gene that a known type lacks
_ROUGH, _FINE = 3e-3, 3e-6


class Robust:
    """Screens the references, chooses genes and fits them, for each sample alone."""

    def __init__(self, library: Library) -> None:
        self.library, self._logs = library, log_profiles(library)
        self.survey = Survey.of(library, self._logs)
        self._screen = Screen(library, self.survey.medians, self.survey.standing)
        if (aside := self.survey.standing == 0).any():
            warn(
                f"The profiles {listing(library.names[aside])} have another cell type's markers in place of their own "
                "type's, and are set aside. Check their labels."
            )

    def estimate(self, sample: Sample, seed: int) -> Estimate:
        """Fit one sample; the worse the fit, the less it may choose among references; then look for unknown cells."""
        library, trust = self.library, self._screen.trust(sample)
        as_surveyed = (trust == 1).all() and (self.survey.standing == 1).all()
        markers = self.survey.markers if as_surveyed else choose_markers(library, self._logs, trust)
        kept, shares, importance = trust > 0, library.within_type(trust), markers.importance
        profiles, means = library.profiles.take(markers.genes, axis=1), markers.means.take(markers.genes, axis=1)
        observed, offset = sample.observed[markers.genes], _NOISE_FLOOR + sample.read / 2
        loss = relative_errors(observed, offset, importance)
        mixture = minimise(profiles[kept], loss, _ROUGH)

        first_misfit = misfit(observed, mixture.fitted, importance)
        pooling = first_misfit / (first_misfit + _HALF_POOLED)
        pooled = (1 - pooling) * profiles[kept] + pooling * means[library.types[kept]]
        mixture = minimise(pooled, loss, _FINE, mixture.weights)

        def of_references(found: Mixture) -> np.ndarray:
            weights = 1e-12 * shares * (not found.weights.any())
            weights[kept] += found.weights
            return (1 - pooling) * weights + pooling * shares * library.by_type(weights)[library.types]

        weights = of_references(mixture)
        unknown = self.survey.unknown_cells.estimate(sample, *library.mixture(weights))
        if unknown.guard:
            mixture, importance = fit_beside_unknown(
                pooled, means, observed, offset, importance, unknown.guard, mixture
            )
            weights = of_references(mixture)

        expected = mixture.fitted + offset
        leverage = importance * (1 + TAIL) / ((observed + offset + TAIL * expected) * expected)
        variances = library.members(shares) @ profiles**2 - means**2
        equation = Equation(profiles, shares, means, variances, leverage, observed - mixture.fitted, weights)
        weights = evened(weights, library, misfit(observed, mixture.fitted, importance))
        return Estimate(weights, library.mixture(weights)[1], mixture.converged, unknown.share, unknown.guard, equation)


def misfit(observed: np.ndarray, fitted: np.ndarray, importance: np.ndarray) -> float:
    """The mean squared log residual."""
    return float(importance @ np.log((observed + _MISFIT_OFFSET) / (fitted + _MISFIT_OFFSET)) ** 2 / importance.sum())


def fit_beside_unknown(
    profiles: np.ndarray,
    means: np.ndarray,
    observed: np.ndarray,
    offset: float,
    importance: np.ndarray,
    guard: float,
    mixture: Mixture,
    rounds: int = _GUARDED_ROUNDS,
) -> tuple[Mixture, np.ndarray]:
    """Unknown cells only add reads, so genes far above their fit count for less. Also returns the new importance.

    What all cells express gets a profile of its own, which belongs to no type.
    """
    profiles = np.vstack([profiles, means.min(axis=0) + _ANY_GENE])
    mixture = Mixture(np.append(mixture.weights, 0), mixture.fitted, True)
    for _ in range(rounds):
        damped = importance / (1 + guard * ((observed + offset) / (mixture.fitted + offset) / _EXCESS) ** 4)
        damped /= damped.sum()
        mixture = minimise(profiles, relative_errors(observed, offset, damped), _ROUGH, mixture.weights)
    return Mixture(mixture.weights[:-1], mixture.fitted, mixture.converged), damped


def evened(weights: np.ndarray, library: Library, misfit: float) -> np.ndarray:
    """Shrink the log-ratios between types: a platform's bias spreads them, and more so the worse the fit is."""
    amounts = library.by_type(weights)
    shrunk = weights * (amounts + 1e-300)[library.types] ** (1 / (1 + _EVENING * misfit) - 1)
    return shrunk * (amounts.sum() / shrunk.sum())
