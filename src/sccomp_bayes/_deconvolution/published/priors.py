"""The published model's Dirichlet priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..._messages import listing
from ..inputs.library import Library

_DEFAULT_PRIOR = {"map": 1.0, "em": 1.00001, "gibbs": 0.01}


@dataclass(frozen=True)
class Priors:
    """Dirichlet parameters: `alpha` for each type's fraction, and `beta` for every reference's weight."""

    alpha: np.ndarray
    beta: float


def resolve_priors(given: Mapping[str, Any], method: str, library: Library) -> Priors:
    """The user's priors, checked, and the method's defaults for the rest."""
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
