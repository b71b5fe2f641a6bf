"""The columns that a design tests and those that it leaves out, in the form in which they are compared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._labels import encode, header_words, is_missing, names_ids, names_measurement
from .coding import Design
from .likeness import remainder, span, unit_columns

# Kinds of sample, which are chosen and not drawn. In the counts they look just like donors.
_TRAIT = re.compile(r"\b(genotype|diagnosis|subtype|disease|condition|treatment|tissue)$")


@dataclass(frozen=True)
class LeftOut:
    """A column that is left out. A sample without a value is a group of its own."""

    name: str
    codes: np.ndarray
    is_known: np.ndarray
    numbers: np.ndarray | None
    """Its values, if they may be a quantity."""
    may_be_groups: bool

    @property
    def is_donor(self) -> bool:
        """Whether it is named like a person or an animal."""
        return self.may_be_groups and names_ids(self.name, "donor")

    @property
    def is_id(self) -> bool:
        """Whether it is named like a donor, a sample or a batch."""
        return self.may_be_groups and names_ids(self.name, "donor", "sample", "group", "run")

    @property
    def is_trait(self) -> bool:
        """Whether its name rules out a unit, as that of a band of ages does."""
        return names_measurement(self.name) or _TRAIT.search(header_words(self.name)) is not None


@dataclass(frozen=True)
class Tested:
    """A variable of a tested term."""

    name: str
    values: np.ndarray
    """Each sample's level, numbered from 0, or its number."""
    has_levels: bool
    weights: np.ndarray
    """Samples × effects, of length 1: each sample's part in an estimate."""


def left_out_column(name: object, values: pd.Series) -> LeftOut | None:
    """The column, unless it can tell nothing."""
    is_known = ~is_missing(values)
    if not isinstance(name, str) or is_known.sum() < 3:
        return None
    codes = encode(values if values.dtype != object else values.map(str))[0]
    if np.ptp(codes[is_known]) == 0 and is_known.all():
        return None
    codes = pd.factorize(np.where(is_known, codes, -1 - np.arange(len(codes))))[0]
    if values.dtype.kind not in "iuf":
        return LeftOut(name, codes, is_known, None, True)
    numbers = values.to_numpy(float, na_value=np.nan)
    if np.isinf(numbers).any():
        return None
    is_whole = not (numbers[is_known] % 1).any()
    if is_whole and names_ids(name, "any", "donor", "sample", "group", "run"):
        return LeftOut(name, codes, is_known, None, True)
    filled = np.where(is_known, numbers, numbers[is_known].mean())
    return LeftOut(name, codes, is_known, filled, is_whole and not names_measurement(name))


def tested_variables(design: Design, bases: Mapping[int, np.ndarray]) -> list[Tested]:
    """Each variable that is in a tested term."""
    found = []
    for f in design.tested_factors:
        factor, basis = design.factors[f], bases[f]
        column = factor.variable.column
        others = [bases[g] for g, other in enumerate(design.factors) if other.variable.column != column]
        weights = unit_columns(remainder(basis, span(np.column_stack([basis[:, :0], *others]))))
        has_levels = factor.kind != "numeric"
        found.append(Tested(column, basis.argmax(axis=1) if has_levels else basis[:, 0], has_levels, weights))
    return found
