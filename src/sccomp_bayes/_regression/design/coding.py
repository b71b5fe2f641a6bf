"""The sampler's columns, and the linear maps from their coefficients to effects in the user's units."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from ..._labels import as_list
from ..._messages import listing
from ..problem import Model
from .grammar import Variable, term_name
from .variables import Factor


@dataclass(frozen=True)
class Comparison:
    """A reported effect: a signed sum of design rows, two for a main effect and four for an interaction of two."""

    name: str
    unit: str
    scale: float
    """A step that compares across covariates (a level, the gap between two values, an SD), in units."""
    rows: np.ndarray
    signs: np.ndarray
    term: str = ""
    """The one of `Design.term_names` that it belongs to. A contrast belongs to its column's main effect."""

    @property
    def weights(self) -> np.ndarray:
        """The effect is `weights @ coef`."""
        total = self.signs @ self.rows
        # A weight left by rounding would count its column's draws towards the PPI.
        return np.where(np.abs(total) > 1e-9 * np.abs(total).max(), total, 0.0)


@dataclass(frozen=True)
class Design:
    """All that is needed to build a row for any sample. A term lists positions in `factors`."""

    model: Model
    factors: list[Factor]
    terms: list[list[int]]
    adjusted: list[bool]

    def to_json(self) -> str:
        """The design as data."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """The inverse of `to_json`."""
        fields = json.loads(text)
        factors = [Factor(**{**one, "variable": Variable(**one["variable"])}) for one in fields.pop("factors")]
        return cls(factors=factors, **fields)

    @property
    def columns(self) -> list[str]:
        """The covariate columns that rows are built from."""
        return list(dict.fromkeys(factor.variable.column for factor in self.factors))

    @property
    def term_names(self) -> list[str]:
        """Each term as the formula spells it."""
        return [term_name(tuple(self.factors[f].variable for f in term)) for term in self.terms]

    @property
    def widths(self) -> list[int]:
        """Each term's number of columns."""
        return [prod(self._coding(f, term).shape[1] for f in term) for term in self.terms]

    @property
    def tested_terms(self) -> list[list[int]]:
        """Those that are not only adjusted for."""
        return [term for term, is_adjusted in zip(self.terms, self.adjusted, strict=True) if not is_adjusted]

    @property
    def tested_factors(self) -> list[int]:
        """The positions of the factors that are in a tested term."""
        return sorted({f for term in self.tested_terms for f in term})

    @property
    def forced(self) -> np.ndarray:
        """Which columns are only adjusted for."""
        return np.repeat(self.adjusted, self.widths)

    def bases(self, samples: pd.DataFrame) -> dict[int, np.ndarray]:
        """The basis of each factor whose column `samples` has."""
        columns = enumerate(factor.variable.column for factor in self.factors)
        return {f: self.factors[f].basis(samples[column]) for f, column in columns if column in samples}

    def rows(self, bases: Mapping[int, np.ndarray]) -> np.ndarray:
        """Design rows. A factor without a basis is held at its reference; a basis of one row serves all rows."""
        size = max((len(basis) for basis in bases.values()), default=1)
        blocks = []
        for term in self.terms:
            coded = [bases.get(f, self._reference(f)) @ self._coding(f, term) for f in term]
            block = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(max(len(a), len(b)), -1), coded)
            if self.model == "robust" and any(self.factors[f].kind == "numeric" for f in term):
                block = block / 2  # an SD of 0.5, like that of two equal groups
            blocks.append(np.broadcast_to(block, (size, block.shape[1])))
        return np.hstack(blocks)

    def effects(self, adjusted: bool = False) -> list[Comparison]:
        """The tested effects, or those that are only adjusted for."""
        terms = [term for term, is_adjusted in zip(self.terms, self.adjusted, strict=True) if is_adjusted == adjusted]
        return [effect for term in terms for effect in self.effects_of(term)]

    def effects_of(self, term: list[int]) -> list[Comparison]:
        """The effects of one of `terms`."""
        return [self._crossed(term, steps) for steps in product(*(_steps(self.factors[f]) for f in term))]

    def probes(self, position: int) -> list[Comparison]:
        """Comparisons that between them see any effect of a term, and favour no level: each against the others."""
        term = self.terms[position]
        return [self._crossed(term, steps) for steps in product(*(_even_steps(self.factors[f]) for f in term))]

    def contrast(self, column: str, level: Any, baseline: Any, at: Mapping[str, Any]) -> Comparison:
        """`column` at `level` against `baseline`, with other columns as in `at` or at their reference.

        Either side may be a list of values, which stands for their mean.
        """
        if unknown := [name for name in [column, *at] if name not in self.columns]:
            raise KeyError(f"The fit has no covariate {listing(unknown)}. It has {listing(self.columns, 20)}.")
        if column in at:
            raise ValueError(f"`at` sets the other covariates, not {column!r} itself.")
        if not all(np.ndim(value) == 0 for value in at.values()):
            raise TypeError("Each value of `at` must be a single value.")
        sides = [_side("level", level), _side("baseline", baseline)]
        values = pd.DataFrame({**at, column: sides[0] + sides[1]}, np.repeat(["level", "baseline"], [*map(len, sides)]))
        unit = " vs ".join(str(side[0]) if len(side) == 1 else f"mean({', '.join(map(str, side))})" for side in sides)
        where = "".join(f", {name}={value}" for name, value in at.items())
        signs = np.concatenate(
            [np.full(len(side), sign / len(side)) for side, sign in zip(sides, [1, -1], strict=True)]
        )
        term = next(factor.variable.name for factor in self.factors if factor.variable.column == column)
        found = Comparison(f"{column}[{unit}{where}]", unit, 1.0, self.rows(self.bases(values)), signs, term)
        if np.abs(found.weights).max() <= 1e-12 * np.abs(found.rows).max():
            raise ValueError(f"`level` and `baseline` are both {level!r}. A contrast needs two values.")
        if found.weights[self.forced].any():
            raise ValueError(
                f"This contrast of {column!r} rests on a term in `adjust`, which is always in the model and cannot "
                "be tested. Fit again without it in `adjust`, or read its draws from `get.posterior`."
            )
        return found

    def _coding(self, f: int, term: list[int]) -> np.ndarray:
        """The matrix from a factor's basis to its columns in `term`."""
        identity = np.eye(self.factors[f].width)
        if self.factors[f].kind == "numeric":
            return identity
        if self.model == "published":
            return identity[:, 1:]
        # An interaction keeps a column for each level, even of two. With one product column, an effect in one group
        # alone would need two coefficients to cancel, and its absence from the other group would get a PPI of 1.
        return np.array([[-0.5], [0.5]]) if len(identity) == 2 and len(term) == 1 else identity

    def _reference(self, f: int) -> np.ndarray:
        """A number's mean; the baseline level in the published model, and the average of the levels otherwise."""
        width = self.factors[f].width
        if self.factors[f].kind == "numeric":
            return np.zeros((1, width))
        return np.eye(1, width) if self.model == "published" else np.full((1, width), 1 / width)

    def _crossed(self, term: list[int], steps: Sequence[Comparison]) -> Comparison:
        corners = np.array(list(product([0, 1], repeat=len(term))))
        return Comparison(
            name=":".join(step.name for step in steps),
            unit=" × ".join(step.unit for step in steps),
            scale=float(np.prod([step.scale for step in steps])),
            rows=self.rows({f: step.rows[side] for f, step, side in zip(term, steps, corners.T, strict=True)}),
            signs=np.prod([step.signs[side] for step, side in zip(steps, corners.T, strict=True)], axis=0),
            term=term_name(tuple(self.factors[f].variable for f in term)),
        )


def _side(argument: str, given: Any) -> list[Any]:
    """One side of a contrast, as a list of values."""
    values = as_list(given)
    if not values or isinstance(given, Mapping) or any(map(is_list_like, values)):
        raise TypeError(f"`{argument}` must be a single value or a list of them, not {given!r}.")
    if len(set(values)) < len(values):
        raise ValueError(f"`{argument}` names a value twice: {listing(values)}.")
    return values


def _even_steps(factor: Factor) -> list[Comparison]:
    if len(factor.levels) <= 2:
        return _steps(factor)
    identity, signs = np.eye(factor.width), np.array([1.0, -1.0])
    others = (1 - identity) / (factor.width - 1)
    return [
        Comparison(level, "", 1.0, np.array([identity[k], others[k]]), signs) for k, level in enumerate(factor.levels)
    ]


def _steps(factor: Factor) -> list[Comparison]:
    """The effects of one factor, on its own basis."""
    name, identity, signs = factor.variable.name, np.eye(factor.width), np.array([1.0, -1.0])
    if factor.kind == "levels":
        return [
            Comparison(f"{name}[{level}]", f"{level} vs {factor.levels[0]}", 1.0, identity[[k, 0]], signs)
            for k, level in enumerate(factor.levels)
            if k
        ]
    if factor.whitening is not None:
        return [
            Comparison(f"{name}[{k}]", "per SD", 1.0, np.outer(signs / 2, row), signs)
            for k, row in enumerate(identity, 1)
        ]
    unit = "per SD" if factor.variable.basis == "scale" else "True vs False" if factor.levels else "per unit"
    scale = factor.step / factor.unit
    rows = identity[::-1] if factor.kind == "binary" else signs[:, None] / 2
    return [Comparison(name, unit, scale, rows, signs / scale)]
