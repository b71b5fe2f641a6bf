"""Any matrix that holds expression (dense, sparse, backed by a file, Dask), read a block at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

_DENSE_VALUES, _SPARSE_VALUES = 2**22, 2**24


def blocks(matrix: Any, axis: int = 0) -> Iterator[tuple[int, Any]]:
    """Each block's first row (or column), and the block as a NumPy array or SciPy sparse matrix."""

    def part(whole: Any, start: int, stop: int) -> Any:
        return whole[:, start:stop] if axis else whole[start:stop]

    if hasattr(matrix, "compute"):
        for start, stop in pairwise(np.cumsum([0, *matrix.chunks[axis]]).tolist()):
            for offset, block in blocks(part(matrix, start, stop).compute(), axis):
                yield start + offset, block
        return
    if sparse.issparse(matrix) and matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    step = max((_SPARSE_VALUES if hasattr(matrix, "format") else _DENSE_VALUES) // max(matrix.shape[1 - axis], 1), 1)
    for start in range(0, matrix.shape[axis], step):
        block = part(matrix, start, min(start + step, matrix.shape[axis]))
        yield start, block if sparse.issparse(block) else np.asarray(block)


def stored_axis(matrix: Any) -> int:
    """The axis along which blocks are cheap to read."""
    if hasattr(matrix, "compute"):
        return int(len(matrix.chunks[0]) == 1 and len(matrix.chunks[1]) > 1)
    return int(getattr(matrix, "format", None) == "csc")


def dense_rows(matrix: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Each block's first row, and the block as float64. Nothing may write to it."""
    step = max(_DENSE_VALUES // max(matrix.shape[1], 1), 1)
    for start, block in blocks(matrix):
        for offset in range(0, block.shape[0], step):
            rows = block[offset : offset + step]
            yield start + offset, np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)


def dense(matrix: Any) -> np.ndarray:
    """A whole matrix, which must be small and not empty, as a new array of float64."""
    return np.concatenate([block for _, block in dense_rows(matrix)])
