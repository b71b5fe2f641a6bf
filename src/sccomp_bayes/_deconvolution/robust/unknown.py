"""The share of a sample's RNA that comes from cells with no reference.

Such cells dilute the known types' markers, but not the genes that all cells express, and they add genes of their own.
Another platform can mimic either sign, so the two are weighed together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..estimate import Sample
from ..inputs.library import Library

_OFFSET, _EXPRESSED = 0.03, 0.5  # the average gene is 1
_OWN_MARKERS, _EXTREME = 30, 30  # genes behind the two signs
_LEAST_COMMON = 30  # genes that all types express, without which dilution cannot be seen
_LEAST_SCATTER = 0.1
_FAR, _MOST_A_GENE = 10, 10  # times the highest reference; and what one such gene may count for
_REPORTED, _GUARDED = (0.0, 1.0), (1.0, 2.0)  # log odds over which the share, and the guard against it, are phased in


class Signs(NamedTuple):
    """What a sample shows of unknown cells. Each is near 0 for a complete mixture."""

    diluted: float
    """How far the types' own markers fall below the common genes, over those genes' scatter."""
    lopsided: float
    """The log of how far genes rise above every reference, over how far others fall below them all."""
    dilution: float
    """Minus the log of the known share, as the markers that unknown cells add least to show it."""
    excess: float
    """The root of the share of reads in genes far above every reference."""


@dataclass(frozen=True)
class Unknown:
    """The unknown share of the RNA, and from 0 to 1 how far the fit should guard against it."""

    share: float = 0.0
    guard: float = 0.0


class Calibration(NamedTuple):
    """From signs to a share. `benchmarks/unknown_cells.py` fits these, and judges them on tissues left out."""

    intercept: float = -2.1
    diluted: float = 6.2
    lopsided: float = 4.1
    dilution: float = 1.0
    excess: float = 3.8

    def __call__(self, signs: Signs) -> Unknown:
        odds = self.intercept + self.diluted * signs.diluted + self.lopsided * signs.lopsided
        share = self.size(signs)
        return Unknown(share * _ramp(odds, *_REPORTED), _ramp(odds, *_GUARDED) * _ramp(share, 0, 0.1))

    def size(self, signs: Signs) -> float:
        """The share, if there are unknown cells. Their own genes speak only as far as the markers are unclear."""
        by_excess = self.excess * signs.excess * np.exp(-(max(signs.diluted, 0) ** 2))
        return float(1 - np.exp(-max(self.dilution * signs.dilution, by_excess)))


class UnknownCells:
    """Compares samples with their fits, given the types' mean profiles and which profiles are `sound`."""

    def __init__(self, library: Library, means: np.ndarray, sound: np.ndarray) -> None:
        (n_types, n_genes), ordered = means.shape, np.sort(means.T.copy(), axis=1).T
        lowest, highest = ordered[n_types // 8], ordered[-1]
        self.calibration, self._lowest = Calibration(), lowest + np.float32(0.05)
        self._read = float(np.median(library.read))
        by_type = (library.profiles[sound & (library.types == t)] for t in range(n_types))
        floors, ceilings = zip(*((profiles.min(axis=0), profiles.max(axis=0)) for profiles in by_type), strict=True)
        self._floors, self._ceiling = np.array(floors), np.max(ceilings, axis=0)
        expressed = highest > _EXPRESSED
        n_common = np.count_nonzero(expressed & (4 * lowest > highest))
        self.measurable = bool(n_common >= max(_LEAST_COMMON, 0.05 * expressed.sum()))
        count, others = max(min(_OWN_MARKERS, n_genes // (4 * n_types)), 1), ordered[-2] + 0.1
        self._own = np.array([_lowest(-mean / others * (mean == highest), count) for mean in means])

    def estimate(self, sample: Sample, rna: np.ndarray, fitted: np.ndarray) -> Unknown:
        """`rna` is the types' fractions, and `fitted` their mixture over all genes, with its average gene at 1."""
        expressed = (fitted > _EXPRESSED).nonzero()[0]
        if not self.measurable or len(expressed) < _LEAST_COMMON:
            return Unknown()
        offset = np.float32(_OFFSET + sample.read + self._read / 2)
        seen, expected = sample.single + offset, fitted + offset
        commonness = self._lowest[expressed] / (fitted[expressed] + np.float32(0.05))
        common = expressed.compress(commonness >= _at(commonness, 2 / 3))
        usual = np.log(seen[common] / expected[common])
        centre = _at(usual, 0.5)
        usual -= centre
        scatter = 1.48 * _at(np.abs(usual), 0.5) + _LEAST_SCATTER

        # On another platform, high genes fall and low ones rise. The common genes show by how much.
        levels, usual = np.log(expected[common]), usual.clip(-2 * scatter, 2 * scatter)
        middle = levels.mean()
        levels -= middle
        trend = (np.log(expected[self._own]) - middle) * (levels @ usual / (levels @ levels + 1))
        own = np.sort(np.log(seen[self._own] / expected[self._own]) - centre - trend, axis=1)
        lower, median = own[:, own.shape[1] // 4], own[:, own.shape[1] // 2]
        diluted = -np.sqrt(rna) @ median / np.sqrt(rna).sum()

        # References from several platforms span what a platform can do to a gene.
        scaled, count = sample.single * np.exp(-centre), min(_EXTREME, len(fitted) // 40 + 1)
        seen = scaled + offset
        above = seen / (self._ceiling + offset)
        below = (np.minimum(rna.astype(np.float32) @ self._floors, fitted) + offset) / seen
        high, low = (max(np.log(np.partition(side, -count)[-count:]).mean(), 0) for side in (above, below))
        lopsided = np.log((0.2 + high) / (0.2 + low))
        excess = np.sqrt(np.minimum(scaled[above > _FAR], _MOST_A_GENE).sum() / len(fitted))
        # Scatter alone lowers the lower quartile, so the median bounds what it may claim.
        dilution = min(-np.log(rna @ np.exp(lower)), 3 * diluted)
        return self.calibration(Signs(float(diluted / scatter), float(lopsided), float(dilution), float(excess)))


def _lowest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(values, count - 1)[:count]


def _at(values: np.ndarray, rank: float) -> np.float32:
    """A quantile, without the overhead of `np.quantile`."""
    return np.partition(values, int(len(values) * rank))[int(len(values) * rank)]


def _ramp(value: float, start: float, end: float) -> float:
    return float(min(max((value - start) / (end - start), 0), 1))
