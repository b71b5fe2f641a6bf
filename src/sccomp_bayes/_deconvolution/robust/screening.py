"""How far each reference can stand for its cell type in a given sample."""

import numpy as np

from ..estimate import Sample
from ..inputs.library import Library
from .markers import best_of_each_type

_OWN_GENES = 100  # by which a profile is looked for in a sample
_TRACE = 0.001  # presence at which no profile is better than another
_AGREEMENT, _LEAST_STANDING = (0.2, 0.6), 0.05  # over this range, a profile's standing rises to 1
_LEAST_LEAD = np.log(2)  # markers that are weaker may be chance, and judge no profile
_LEAST_SHARED = 0.25  # a type that correlates less with the others gives nothing to judge its profiles by
_PRESENCE = (0.15, 0.5)  # over this range, as a share of its type's best, its trust rises from 0 to 1


class Screen:
    """Asks of each profile whether the sample has the genes that set it apart."""

    def __init__(self, library: Library, medians: np.ndarray, standing: np.ndarray) -> None:
        self._types, self._n_types, self._standing = library.types, len(library.cell_types), standing
        typical = np.exp(medians)
        others = 1 + (typical.sum(axis=0) - typical) / (self._n_types - 1)
        count = int(np.clip(len(library.genes) // (4 * self._n_types), 1, _OWN_GENES))
        ratios = (profile / others[t] for profile, t in zip(library.profiles, library.types, strict=True))
        self._own = np.array([np.argpartition(-ratio, count - 1)[:count].copy() for ratio in ratios])
        levels = np.take_along_axis(library.profiles, self._own, axis=1).astype(np.float64)
        self._per_level = np.divide(1, levels, out=np.zeros_like(levels), where=levels > 0)

    def trust(self, sample: Sample) -> np.ndarray:
        """From 0 to 1 for each profile. The best of each type has 1."""
        ratios = np.sort((sample.observed[self._own] + sample.read / 2) * self._per_level, axis=1)
        presence = (ratios[:, (ratios.shape[1] - 1) // 2] + _TRACE) * self._standing
        best = np.zeros(self._n_types)
        np.maximum.at(best, self._types, presence)
        return np.interp(presence / best[self._types], _PRESENCE, (0, 1))


def are_plausible(library: Library, logs: np.ndarray) -> np.ndarray:
    """Which profiles share the levels that genes have in every cell, at least a third as well as their type's best."""
    centred = logs[:, :: logs.shape[1] // 2000 + 1]
    centred = centred - centred.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    rest = centred.sum(axis=0) - library.members(np.ones(len(logs))) @ centred
    rest /= np.linalg.norm(rest, axis=1, keepdims=True) + 1e-9
    correlation, best = (centred @ rest.T)[np.arange(len(logs)), library.types], np.zeros(len(rest))
    np.maximum.at(best, library.types, correlation)
    return (3 * correlation > best[library.types]) | (best[library.types] < _LEAST_SHARED)


def type_medians(library: Library, logs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Types × genes, of the profiles marked in `rows`. Sorting is several times faster than `np.median`."""
    ordered = (np.sort(logs[rows & (library.types == t)].T.copy(), axis=1) for t in range(len(library.cell_types)))
    return np.array([(own[:, (own.shape[1] - 1) // 2] + own[:, own.shape[1] // 2]) / 2 for own in ordered])


def standing_of_profiles(medians: np.ndarray, logs: np.ndarray, types: np.ndarray, plausible: np.ndarray) -> np.ndarray:
    """Up to 1 for each profile, by how clearly it shows its type's markers; 0 if it shows another type's instead."""
    runner_up, highest = np.sort(medians.T.copy(), axis=1)[:, -2:].T
    leader, lead = medians.argmax(axis=0), highest - runner_up
    # A profile's lead over the next type in each type's markers, as a share of that type's median lead.
    agreement, own = np.zeros((len(types), len(medians))), np.ones(len(types))
    for t, genes in enumerate(best_of_each_type(lead**2, leader, len(medians))):
        weights = lead[genes]
        if weights @ weights > _LEAST_LEAD * weights.sum():
            agreement[:, t] = (logs[:, genes] - runner_up[genes]) @ weights / (weights @ weights)
            own[types == t] = agreement[types == t, t]
    mislabelled = (own < _AGREEMENT[0]) & (agreement.max(axis=1) > _AGREEMENT[1])
    mislabelled &= np.isin(types, types[~mislabelled])  # a type keeps at least one profile
    return np.where(mislabelled, 0, np.interp(own * plausible, _AGREEMENT, (_LEAST_STANDING, 1)))
