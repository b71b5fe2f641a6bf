"""Random terms as the sampler takes them: each sample's group, and what the group's effect is multiplied by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from ..._labels import labels, refuse_two_spellings
from ..._limits import check_limit
from .coding import Design
from .grammar import RandomTerm, term_name


@dataclass(frozen=True)
class RandomColumn:
    """An intercept, or one column of a slope."""

    name: str
    codes: np.ndarray
    values: np.ndarray


def random_columns(
    terms: Sequence[RandomTerm], covariates: pd.DataFrame, design: Design, bases: Mapping[int, np.ndarray]
) -> list[RandomColumn]:
    """The columns of `terms`, unless the samples cannot tell one from a fixed term or from their own noise."""
    columns = []
    for grouping in dict.fromkeys(term.columns for term in terms):
        codes, name = _groups(covariates, grouping, design), ":".join(grouping)
        own = [intercept(name, codes)]
        for term in terms:
            if term.columns == grouping and term.slope:
                own += _slopes(term, codes, design, bases)
        if len(own) > 1:
            _refuse_saturated(own, name)
        columns += own
    check_limit("design columns", len(columns), "Use fewer random slopes.")
    return columns


def intercept(grouping: str, codes: np.ndarray) -> RandomColumn:
    """The random intercept of the groups `codes`."""
    return RandomColumn(f"(1|{grouping})", codes, np.ones(len(codes)))


def group_codes(table: pd.DataFrame) -> np.ndarray:
    """A number from 0 for each combination of labels, in order of appearance."""
    return pd.MultiIndex.from_arrays([labels(values) for _, values in table.items()]).factorize()[0]


def _groups(covariates: pd.DataFrame, grouping: tuple[str, ...], design: Design) -> np.ndarray:
    for column in grouping:
        refuse_two_spellings(column, list(labels(covariates[column]).unique()))
    codes, name = group_codes(covariates[list(grouping)]), ":".join(grouping)
    if set(grouping) <= set(design.columns):
        raise ValueError(f"{name!r} is both a fixed term and the random intercept (1|{name}). Keep one.")
    if not codes.any():
        value = labels(covariates[grouping[-1]]).iloc[0]
        raise ValueError(f"(1|{name}) needs several groups, but {name!r} is {value!r} in every sample.")
    if codes.max() + 1 == len(codes):
        raise ValueError(f"(1|{name}) has one sample a level, so it is the samples' own noise. Leave it out.")
    return codes


def _slopes(term: RandomTerm, codes: np.ndarray, design: Design, bases: Mapping[int, np.ndarray]) -> list[RandomColumn]:
    variables = [factor.variable for factor in design.factors]
    positions = [variables.index(variable) for variable in term.slope]
    x = replace(design, terms=[positions], adjusted=[False]).rows(bases)
    first = np.unique(codes, return_index=True)[1]
    varies = (np.abs(x - x[first][codes]) > 1e-9).any(axis=0)
    name = term_name(term.slope)
    if not varies.any():
        raise ValueError(
            f"{name!r} does not vary within any value of {term.grouping!r}, so no group has a slope of its own. "
            f"Write (1|{term.grouping})."
        )
    names = [name]
    if x.shape[1] > 1:
        names = [":".join(parts) for parts in product(*(design.factors[f].column_names for f in positions))]
    return [
        RandomColumn(f"({names[k]}|{term.grouping})", codes, x[:, k] - x[:, k].mean()) for k in np.flatnonzero(varies)
    ]


def _refuse_saturated(columns: list[RandomColumn], grouping: str) -> None:
    """Slopes that pass through every sample of every group leave nothing to tell them from noise."""
    codes, x = columns[0].codes, np.column_stack([column.values for column in columns])
    blocks = np.split(x[np.argsort(codes)], np.cumsum(np.bincount(codes))[:-1])
    if all(np.linalg.matrix_rank(block) == len(block) for block in blocks):
        raise ValueError(
            f"No value of {grouping!r} has more samples than its intercept and slopes can fit exactly, so the slopes "
            f"are the samples' own noise. Write (1|{grouping}), which is right for one sample a condition."
        )
