"""RNA per cell of each type, which turns fractions of RNA into fractions of cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from ..._messages import listing, warn
from .library import Library

UNKNOWN = "unknown"
_PRIOR_SPREAD, _PRIOR_FREEDOM = 0.2, 4.0  # how a type's RNA per cell varies between samples, in logs
_OTHER_UNIT = 10.0  # a given size this many times the references' is taken to be in another unit


@dataclass(frozen=True)
class CellSizes:
    """RNA per cell over the genes in use, where it came from, and the standard deviation of its log between samples.

    `unknown` is the size of the cells with no reference, if the user gave it.
    """

    values: np.ndarray
    source: str
    spread: float
    unknown: float | None = None


def cell_sizes(library: Library, given: Mapping[str, float] | None) -> CellSizes:
    """The user's sizes, and for the other types those of the references' cells; or else none."""
    cell_types, known = library.cell_types, library.cell_sizes > 0
    if not given and not known.any():
        warn(
            "No cell sizes are known, so these are fractions of RNA, which overstate cells that hold much of it. "
            "Pass `cell_sizes=`, or make the references with `scb.tl.reference_profiles`."
        )
        return CellSizes(np.ones(len(cell_types)), "none", 0.0)
    _check_signature(library)
    # A narrow profile's size rests on few genes, so it is used only if a type would have none without.
    if np.array_equal(library.by_type(known & library.broad) > 0, library.by_type(known) > 0):
        known &= library.broad
    sizes, spread = _without_depth(library, known)
    # A size is that of a whole cell, and the genes in use hold a different share of it in each type.
    coverage = library.by_type(library.coverage * library.broad) / library.by_type(library.broad)
    if given:
        own = _checked(given, cell_types, sizes / coverage) * coverage
        sizes, rest = np.where(np.isnan(own), sizes, own), np.isnan(own)
    else:
        rest = np.ones(len(cell_types), bool)
    if (lacking := np.isnan(sizes)).any():
        warn(
            f"No reference has a cell size for {listing(cell_types[lacking])}, so the average of the other "
            "types stands in. Pass `cell_sizes=` to do better."
        )
        sizes[lacking] = _typical(sizes / coverage) * coverage[lacking]
    if rest.any():
        _check_linked(library, known & rest[library.types])
    unknown = given[UNKNOWN] * coverage.mean() if given and UNKNOWN in given else None
    return CellSizes(sizes, "given" if given else "references", spread, unknown)


def _check_signature(library: Library) -> None:
    """A table of markers does not say what share of a cell's RNA they hold, unless its columns are on one scale."""
    if not (rows := library.signature & library.broad).any():
        return
    what = "The references look like a signature, which holds only marker genes, and cell sizes are of whole cells."
    fix = "Pass the profiles with all their genes: markers are chosen for you."
    if library.read[rows].all() and np.ptp(library.read[rows]) > 0.01 * library.read[rows].min():
        raise ValueError(f"{what} Counts of markers cannot be related to those. {fix} Or leave out the sizes.")
    warn(f"{what} Its columns are taken to be on one scale, such as CPM before the markers were picked. {fix}")


def _check_linked(library: Library, known: np.ndarray) -> None:
    """Sizes of two types can be compared only through references that have both, or through a chain of them."""
    types, references = library.types[known], pd.factorize(library.origins[known])[0]
    table = sparse.csr_array((np.ones(len(types)), (types, references)))
    groups = csgraph.connected_components(table @ table.T, directed=False)[1]
    if len(apart := np.unique(types[groups[types] != groups[types[0]]])):
        warn(
            f"No reference links {listing(library.cell_types[apart])} to {library.cell_types[types[0]]!r}, so their "
            "cell sizes cannot be told from their references' depth, which is taken to be equal. If it is not, pass "
            "`cell_sizes=`."
        )


def _without_depth(library: Library, known: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares of log size = type + reference, with the types' means taken out first. NaN for types with none."""
    types, n_types = library.types[known], len(library.cell_types)
    if not known.any():
        return np.full(n_types, np.nan), _PRIOR_SPREAD
    references = pd.factorize(library.origins[known])[0]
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
    return np.where(table.any(axis=1), np.exp(effects), np.nan), float(np.sqrt(variance))


def _checked(given: Mapping[str, float], cell_types: pd.Index, measured: np.ndarray) -> np.ndarray:
    """The given size of each type, NaN where the references' `measured` one can stand in."""
    names = [name for name in [*cell_types, UNKNOWN] if name in given]
    if bad := [name for name in names if not (isinstance(given[name], Real) and 0 < given[name] < np.inf)]:
        raise ValueError(f"`cell_sizes` must be positive numbers, and those of {listing(bad)} are not.")
    own = np.array([given.get(name, np.nan) for name in cell_types], np.float64)
    if not (rest := np.isnan(own)).any():
        return own
    if np.isnan(measured[rest]).any() or len(names) < len(given):  # a name that matches no type may be a slip
        lacking = rest & np.isnan(measured) if len(names) == len(given) else rest
        raise KeyError(f"`cell_sizes` lacks the cell types {listing(cell_types[lacking])}. It has {listing(given)}.")
    typical = _typical(measured)
    if abs(np.log(_typical(np.array([given[name] for name in names], float)) / typical)) > np.log(_OTHER_UNIT):
        raise ValueError(
            f"`cell_sizes` gives only {listing(names)}, so it must be in the unit of the references' sizes, which are "
            f"about {typical:.3g}. Convert them, or give a size for {listing(cell_types[rest])} too."
        )
    return own


def _typical(sizes: np.ndarray) -> float:
    return float(np.exp(np.nanmean(np.log(sizes))))
