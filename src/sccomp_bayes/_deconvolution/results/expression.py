"""A sample's reads, divided among its cell types."""

import numpy as np

from ..inputs.library import Library


def split_by_type(
    values: np.ndarray, weights: np.ndarray, library: Library, types: np.ndarray, genes: np.ndarray
) -> np.ndarray:
    """Samples × `types` × `genes`: the reads that each type is expected to have given, knowing their sum."""
    # The floor divides a gene that no profile in the mixture has by the types' fractions.
    profiles = library.profiles[:, genes].astype(np.float64) + 1e-12
    per_unit = values[:, genes] / (weights @ profiles)
    parts = np.empty((len(values), len(types), len(genes)))
    for place, t in enumerate(types):
        parts[:, place] = weights[:, library.types == t] @ profiles[library.types == t] * per_unit
    return parts
