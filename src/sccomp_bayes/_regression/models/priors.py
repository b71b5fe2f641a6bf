"""The priors that a user may set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import TypeAlias

from ..problem import Model


@dataclass(frozen=True)
class PublishedPriors:
    """The priors of Guo et al., sections 3.2 and 5.1."""

    inclusion: float = 0.2
    """Probability of each effect: the mean of the paper's Beta(0.4, 1.6), of which each indicator has its own."""
    slab_shape: float = 2.0
    slab_scale: float = 10.0
    """Of the inverse gamma on a cell type's slab variance."""
    intercept_variance: float = 10.0


@dataclass(frozen=True)
class RobustPriors:
    """Centres of the default model's priors. The data move each of them."""

    inclusion: float = 0.36
    """The share of cell types that change, where single types do."""
    effect_size: float = 1.3
    """Their typical effect, in natural-log units between two groups or per two SDs: 3.7-fold."""


Priors: TypeAlias = PublishedPriors | RobustPriors


def resolve_priors(model: Model, given: Mapping[str, float] | None) -> Priors:
    """The model's priors, with the user's values in place of the defaults."""
    kind = PublishedPriors if model == "published" else RobustPriors
    names = [field.name for field in fields(kind)]
    if given is None:
        return kind()
    if not isinstance(given, Mapping):
        raise TypeError(f"`priors` must be a dict with keys from {names}, not {type(given).__name__}.")
    for name, value in given.items():
        if name not in names:
            raise ValueError(f"The {model} model has no prior {name!r}. Choose from {names}.")
        upper = 1 if name == "inclusion" else math.inf
        if not isinstance(value, Real) or not 0 < float(value) < upper:
            raise ValueError(f"`priors[{name!r}]` must be a number above 0 and below {upper}, not {value!r}.")
    return kind(**{name: float(value) for name, value in given.items()})
