"""A deconvolution's result for many samples."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

POOR_SCORE, POOR_UNKNOWN = 0.08, 0.2
RESIDUAL_OFFSET = 0.05  # added before the markers' residuals are taken; the average gene is 1


@dataclass(frozen=True)
class Rows:
    """Arrays that each have a row for every sample."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The rows of all `parts`, in order."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def stacked(cls, rows: list[dict[str, object]]) -> Self:
        """From each sample's values by name."""
        return cls(*(np.array([row[field.name] for row in rows]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> Self:
        """These `rows` only."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Fits(Rows):
    """`weights` is each profile's share of the known RNA; `checksum` tells whether the values changed."""

    weights: np.ndarray
    rna_errors: np.ndarray
    cell_errors: np.ndarray
    unexplained_genes: np.ndarray
    score: np.ndarray
    unexplained: np.ndarray
    poor: np.ndarray
    effective_cells: np.ndarray
    total: np.ndarray
    checksum: np.ndarray
    is_counts: np.ndarray
    converged: np.ndarray


@dataclass(frozen=True)
class Remains(Rows):
    """What a regression needs of each sample: the types' amounts, the markers' log residuals, and two flags."""

    amounts: np.ndarray
    residuals: np.ndarray
    guard: np.ndarray
    poor: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """The samples' `remains`, with the types' mean profiles over the markers, those genes' importance, and sizes."""

    cell_types: list[str]
    means: np.ndarray
    importance: np.ndarray
    sizes: np.ndarray
    remains: Remains


def checksums(values: np.ndarray) -> np.ndarray:
    """A sum per row that moves when values are scaled, transformed or swapped between genes."""
    return np.einsum("sg,g->s", values, 1.5 + np.sin(np.arange(values.shape[1])))
