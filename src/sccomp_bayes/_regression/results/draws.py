"""Compact storage for spike-and-slab draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class SparseDraws:
    """An array that is mostly zeros, as a bit for each entry and the entries that are not."""

    shape: np.ndarray
    present: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, draws: np.ndarray) -> Self:
        """Pack `draws`."""
        flat = draws.ravel()
        present = flat != 0
        return cls(np.array(draws.shape), np.packbits(present), np.compress(present, flat))

    def dense(self) -> np.ndarray:
        """The array that was packed."""
        flat = np.zeros(self.shape.prod(), self.values.dtype)
        flat[np.flatnonzero(np.unpackbits(self.present).view(bool))] = self.values
        return flat.reshape(self.shape)

    def combined(self, weights: np.ndarray) -> np.ndarray:
        """Units × effects × chains × draws, from units × R × chains × draws and a row of `weights` an effect."""
        n_units, n_columns, *draws = self.shape
        effects = weights.astype(np.float32) @ self.dense().reshape(n_units, n_columns, -1)
        return effects.reshape(n_units, len(weights), *draws)
