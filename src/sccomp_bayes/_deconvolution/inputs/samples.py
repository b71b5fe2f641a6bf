"""Bulk samples, checked and brought onto the genes in use, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._genes import Selection
from ..._messages import listing
from .blocks import dense_rows
from .units import checked_rows

_FIX = "Pass counts or TPM, with `layer='counts'` or `use_raw=True` if they are kept there."


def sample_batches(
    matrix: Any, names: np.ndarray, select: Selection, size: int, *, need_counts: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Samples × genes in use, and whether each sample is counts."""
    for start, block in dense_rows(matrix):
        labels = names[start : start + len(block)]
        whole, values = checked_rows(block, labels, "samples", _FIX), select(block)
        if (empty := ~values.any(axis=1)).any():
            raise ValueError(f"The samples {listing(labels[empty])} are zero in every shared gene. Remove them.")
        if need_counts and not whole.all():
            raise ValueError(
                f"`method='gibbs'` assigns single reads, and the samples {listing(labels[~whole])} are not whole "
                "numbers. Pass counts, or use `method='map'`."
            )
        for first in range(0, len(values), size):
            yield values[first : first + size], whole[first : first + size]
