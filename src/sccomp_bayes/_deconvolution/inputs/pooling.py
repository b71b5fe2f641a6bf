"""Cells summed into profiles, in one pass that never makes a sparse matrix dense."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._compute.tasks import progress_bar
from ..._groups import group_sums
from .blocks import blocks, stored_axis
from .units import looks_logged

_VALUES_JUDGED = 50_000  # by which logs are told from counts
_FIX = "Pass raw counts, with `layer='counts'` or `use_raw=True` if they are kept there."


def pool_cells(matrix: Any, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, bool]:
    """The sum of the rows in each group (-1 for none), and whether the matrix holds whole numbers."""
    sums = np.zeros((n_groups + 1, matrix.shape[1]))
    groups = np.where(groups < 0, n_groups, groups).astype(np.int64)
    axis, whole, peak, some = stored_axis(matrix), True, 0.0, np.empty(0)
    with progress_bar("Pooling cells", matrix.shape[axis], "gene" if axis else "cell") as bar:
        for start, block in blocks(matrix, axis):
            values = block.data if sparse.issparse(block) else block
            peak = np.maximum(peak, values.max(initial=0))
            if not np.isfinite(peak):
                raise ValueError(f"The cells have missing or infinite values. {_FIX}")
            if values.min(initial=0) < 0:
                raise ValueError(f"The cells have negative values, as scaled data does. {_FIX}")
            whole = whole and (values.dtype.kind != "f" or bool((values == np.rint(values)).all()))
            if len(some) < _VALUES_JUDGED:
                some = np.append(some, values.ravel()[:: values.size // _VALUES_JUDGED + 1])
            rows = groups if axis else groups[start : start + block.shape[0]]
            _add(sums, rows, start if axis else 0, block)
            bar.update(block.shape[axis])
    if not whole and looks_logged(np.append(some, peak), peak, whole=False):
        raise ValueError(
            f"The cells look log-transformed: they are not whole numbers, and the largest value is {peak:.3g}. {_FIX}"
        )
    return sums[:-1], whole


def _add(sums: np.ndarray, groups: np.ndarray, first_gene: int, block: Any) -> None:
    if sparse.issparse(block):
        entries = block.tocoo(copy=False)
        places = (groups * sums.shape[1] + first_gene)[entries.row]
        places += entries.col
        np.add.at(sums.reshape(-1), places, entries.data.astype(np.float64))
    else:
        present, codes = np.unique(groups, return_inverse=True)
        sums[present, first_gene : first_gene + block.shape[1]] += group_sums(block.astype(np.float64), codes)
