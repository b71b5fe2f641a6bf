"""A fit per layer of the tree, and effects pooled over the layers that hold a node (Guo et al., equations 6 to 9).

The flat fit is the one layer whose reported units are the cell types, so both kinds of table are made here.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..design.coding import Comparison
from ..mcmc.diagnostics import diagnose
from ..models.robust.stages import TwoStages
from ..problem import Effect, Problem
from .draws import SparseDraws
from .proportions import Forecast
from .summary import SUMMARY, mean_and_interval, summarise

ESTIMATE = ("estimate", "std_error")
FOLD_CHANGE = ("log2_fold_change", "log2_fold_change_lower", "log2_fold_change_upper")
DIAGNOSTICS = ("r_hat", "ess", "ppi_error")


class LayerProblems(Sequence[Problem]):
    """The problem of each row of `cuts` (see `Tree.layers`), its counts summed only when it is asked for."""

    def __init__(self, flat: Problem, cuts: np.ndarray) -> None:
        self._flat = flat
        self.units = [np.array(list(dict.fromkeys(cut))) for cut in cuts]
        self._columns = [_positions(cut, units) for cut, units in zip(cuts, self.units, strict=True)]
        self._held = np.bincount(np.concatenate(self.units))

    def __len__(self) -> int:
        return len(self.units)

    def __getitem__(self, layer: Any) -> Any:
        if layer == 0:
            return self._flat
        flat, members = self._flat, np.eye(len(self.units[layer]))[self._columns[layer]]
        counts, systematic = flat.counts @ members, flat.systematic
        if systematic is not None:  # at worst, a group's members err alike
            systematic = np.tensordot(members.T * flat.counts.sum(axis=0) / counts.sum(axis=0)[:, None], systematic, 1)
        return replace(flat, counts=counts, systematic=systematic, variability=None)

    @property
    def shares(self) -> list[np.ndarray]:
        """Each column's share in a reported effect. Cell types are reported from the flat fit alone."""
        n_leaves = len(self.units[0])
        return [np.ones(n_leaves), *((units >= n_leaves) / self._held[units] for units in self.units[1:])]


def _positions(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    order = among.argsort()
    return order[np.searchsorted(among, values, sorter=order)]


@dataclass(frozen=True)
class Layer:
    """What is kept of one posterior."""

    units: np.ndarray
    """The cell types or nodes that it reports, by number."""
    columns: np.ndarray
    """Their columns in its problem."""
    source: SparseDraws | TwoStages
    """Where effects come from: draws of units × R × chains × draws, or the default model's estimates."""
    forecast: Forecast

    @property
    def n_groups(self) -> int:
        """The number of columns that were fitted."""
        return self.forecast.intercept.shape[1]

    def effects(self, comparisons: Sequence[Comparison], diagnostics: np.ndarray | None = None) -> list[Effect]:
        """Of its units. A sampler that has their `diagnostics` (3 × comparisons × units) can spare that work."""
        weights = np.array([comparison.weights * comparison.scale for comparison in comparisons])
        if isinstance(self.source, TwoStages):
            return [self.source.effect(row) for row in weights]
        draws = self.source.combined(weights)
        if diagnostics is None:
            by_draw = draws.transpose(2, 3, 1, 0)
            diagnostics = diagnose(by_draw, by_draw != 0).stacked()
        unknown = np.full(len(self.units), np.nan)
        return [Effect(draws[:, c], diagnostics[:, c], unknown, unknown) for c in range(len(weights))]

    def share(self, comparison: Comparison, effect: Effect) -> "Share":
        """Its part in the pooled `effect`."""
        return Share(self.units, effect, self.forecast.log2_fold_change(comparison)[self.columns])


@dataclass(frozen=True)
class Share:
    """One layer's part in one comparison."""

    units: np.ndarray
    effect: Effect
    log2_fold_change: np.ndarray
    """Units × draws."""


def pool(shares: Sequence[Share], scale: float, negligible: float | None) -> dict[str, np.ndarray]:
    """Named columns with a value for each unit, in order. Each layer of a unit has the same weight.

    With a size that is `negligible`, the PPI is about a change beyond it whose direction is known.
    """
    places = defaultdict(list)
    for share in shares:
        for row, unit in enumerate(share.units):
            places[unit].append((share, row))
    values = np.array([_mixture(places[unit], negligible) for unit in sorted(places)]).T
    values[1 : len(SUMMARY) + len(ESTIMATE)] /= scale
    return dict(zip([*SUMMARY, *ESTIMATE, *FOLD_CHANGE, *DIAGNOSTICS], values, strict=True))


def _mixture(places: list[tuple[Share, int]], negligible: float | None) -> list[Any]:
    draws = [share.effect.draws[row].ravel() for share, row in places]
    ppi, *summary = summarise([part[part != 0] for part in draws], [part.size for part in draws])
    if negligible is not None:
        beyond = [
            (np.count_nonzero(part > negligible) - np.count_nonzero(part < -negligible)) / part.size for part in draws
        ]
        ppi = abs(sum(beyond) / len(draws))
    estimate, error = np.array([[share.effect.estimate[row], share.effect.std_error[row]] for share, row in places]).T
    folds = mean_and_interval(np.hstack([share.log2_fold_change[row] for share, row in places]))
    r_hat, ess, ppi_error = np.array([share.effect.diagnostics[:, row] for share, row in places]).T
    # The layers are independent runs, so the variances of their means add.
    mixed = r_hat.max(), len(places) ** 2 / (1 / ess).sum(), np.sqrt(ppi_error @ ppi_error) / len(places)
    return [ppi, *summary, estimate.mean(), np.sqrt(error @ error / len(places) + estimate.var()), *folds, *mixed]
