"""RNA per cell of each type, which turns fractions of RNA into fractions of cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from .._messages import listing, warn
from .library import Library

_PRIOR_SPREAD, _PRIOR_FREEDOM = 0.2, 4.0  # how a type's RNA per cell varies between samples, in logs


@dataclass(frozen=True)
class CellSizes:
    """A size per type, where it came from, and the standard deviation of its log between samples."""

    values: np.ndarray
    source: str
    spread: float


def cell_sizes(library: Library, given: Mapping[str, float] | None) -> CellSizes:
    """The user's sizes, or else those of the references' cells, or else none."""
    known = library.cell_sizes > 0
    if given is None and not known.any():
        warn(
            "No cell sizes are known, so these are fractions of RNA, which overstate cells that hold much of it. "
            "Pass `cell_sizes=`, or make the references with `scb.tl.reference_profiles`."
        )
        return CellSizes(np.ones(len(library.cell_types)), "none", 0.0)
    measured, spread = _without_depth(library, known) if known.any() else (np.empty(0), _PRIOR_SPREAD)
    if given is not None:
        return CellSizes(_checked(given, library.cell_types), "given", spread)
    if (unknown := library.by_type(known) == 0).any():
        warn(
            f"No reference has a cell size for {listing(library.cell_types[unknown])}, so the average of the other "
            "types stands in. Pass `cell_sizes=` to do better."
        )
        measured[unknown] = np.exp(np.log(measured[~unknown]).mean())
    _check_linked(library, known)
    return CellSizes(measured, "references", spread)


def _check_linked(library: Library, known: np.ndarray) -> None:
    """Sizes of two types can be compared only through references that have both, or through a chain of them."""
    types, references = library.types[known], pd.factorize(library.references[known])[0]
    table = sparse.csr_array((np.ones(len(types)), (types, references)))
    groups = csgraph.connected_components(table @ table.T, directed=False)[1]
    if len(apart := np.unique(types[groups[types] != groups[types[0]]])):
        warn(
            f"No reference links {listing(library.cell_types[apart])} to {library.cell_types[types[0]]!r}, so their "
            "cell sizes cannot be told from their references' depth, which is taken to be equal. If it is not, pass "
            "`cell_sizes=`."
        )


def _without_depth(library: Library, known: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares of log size = type + reference, with the types' means taken out first."""
    types, n_types = library.types[known], len(library.cell_types)
    references = pd.factorize(library.references[known])[0]
    logs, table = np.log(library.cell_sizes[known]), np.zeros((n_types, references.max() + 1))
    np.add.at(table, (types, references), 1)
    per_type = np.maximum(table.sum(axis=1), 1)
    centred = logs - (np.bincount(types, logs, n_types) / per_type)[types]
    normal = np.diag(table.sum(axis=0)) - table.T @ (table / per_type[:, None])
    # The ridge settles what the data cannot: references that share no type are taken to be equally deep.
    depths = np.linalg.solve(normal + 1e-7 * np.eye(len(normal)), np.bincount(references, centred))
    effects = np.bincount(types, logs - depths[references], n_types) / per_type
    residuals = logs - depths[references] - effects[types]
    freedom = max(len(logs) - len(np.unique(types)) - len(depths) + 1, 0)
    variance = (residuals @ residuals + _PRIOR_FREEDOM * _PRIOR_SPREAD**2) / (freedom + _PRIOR_FREEDOM)
    return np.exp(effects), float(np.sqrt(variance))


def _checked(given: Mapping[str, float], cell_types: pd.Index) -> np.ndarray:
    if missing := [name for name in cell_types if name not in given]:
        raise KeyError(f"`cell_sizes` lacks the cell types {listing(missing)}. It has {listing(given) or 'none'}.")
    if bad := [name for name in cell_types if not (isinstance(given[name], Real) and 0 < given[name] < np.inf)]:
        raise ValueError(f"`cell_sizes` must be positive numbers, and those of {listing(bad)} are not.")
    return np.array([given[name] for name in cell_types], np.float64)
