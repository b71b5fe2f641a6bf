"""A deconvolution's result for many samples."""

from dataclasses import dataclass, fields

import numpy as np

POOR_SCORE, POOR_UNEXPLAINED = 0.3, 0.1


@dataclass(frozen=True)
class Fits:
    """A row per sample. `weights` is each profile's share of the RNA; `checksum` tells whether the values changed."""

    weights: np.ndarray
    rna_errors: np.ndarray
    cell_errors: np.ndarray
    unexplained_genes: np.ndarray
    score: np.ndarray
    unexplained: np.ndarray
    effective_cells: np.ndarray
    total: np.ndarray
    checksum: np.ndarray
    is_counts: np.ndarray
    converged: np.ndarray

    @classmethod
    def joined(cls, parts: list["Fits"]) -> "Fits":
        """The rows of all `parts`, in order."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> "Fits":
        """These `rows` only."""
        return Fits(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def poor(self) -> np.ndarray:
        """Which samples the references do not explain."""
        return (self.score < POOR_SCORE) | (self.unexplained > POOR_UNEXPLAINED)


def checksums(values: np.ndarray) -> np.ndarray:
    """A sum per row that moves when values are scaled, transformed or swapped between genes."""
    return np.einsum("sg,g->s", values, 1.5 + np.sin(np.arange(values.shape[1])))
