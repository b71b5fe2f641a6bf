"""A fit per layer of the tree, and effects pooled over the layers that hold a node (Guo et al., equations 6 to 9).

The flat fit is the one layer whose reported units are the cell types, so both kinds of table are made here.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..design.coding import Comparison
from ..mcmc.diagnostics import diagnose
from ..problem import Convergence, Posterior, Problem
from .draws import SparseDraws
from .proportions import Forecast
from .summary import SUMMARY, mean_and_interval, summarise

FOLD_CHANGE = ("log2_fold_change", "log2_fold_change_lower", "log2_fold_change_upper")
DIAGNOSTICS = ("r_hat", "ess", "ppi_error")


def stacked(convergence: Convergence) -> np.ndarray:
    """`DIAGNOSTICS` × effects × cell types."""
    return np.array([getattr(convergence, name) for name in DIAGNOSTICS])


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
        return replace(self._flat, counts=self._flat.counts @ np.eye(len(self.units[layer]))[self._columns[layer]])

    @property
    def judged(self) -> list[np.ndarray]:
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
    coef: SparseDraws
    """Units × R × chains × draws."""
    forecast: Forecast

    @classmethod
    def of(cls, posterior: Posterior, units: np.ndarray, reported: np.ndarray) -> Self:
        """Keep the `reported` ones of the posterior's columns, which are `units`."""
        columns = np.flatnonzero(reported)
        coef = SparseDraws.of(posterior.coef.transpose(3, 2, 0, 1)[columns])
        return cls(units[columns], columns, coef, Forecast.of(posterior))

    @property
    def n_groups(self) -> int:
        """The number of columns that were fitted."""
        return self.forecast.intercept.shape[1]

    def draws(self, weights: np.ndarray) -> np.ndarray:
        """Units × effects × chains × draws, for a row of `weights` an effect."""
        n_units, n_columns, *draws = self.coef.shape
        effects = weights.astype(np.float32) @ self.coef.dense().reshape(n_units, n_columns, -1)
        return effects.reshape(n_units, len(weights), *draws)


def pool(
    layers: Sequence[Layer], comparisons: Sequence[Comparison], diagnostics: Sequence[np.ndarray] | None = None
) -> dict[str, np.ndarray]:
    """Named columns, each comparisons × units in the units' order. Each layer of a unit has the same weight.

    `diagnostics`, if the sampler has them already, are `DIAGNOSTICS` × comparisons × units for each layer.
    """
    scales = np.array([comparison.scale for comparison in comparisons])
    weights = np.array([comparison.weights for comparison in comparisons]) * scales[:, None]
    held = Counter(unit for layer in layers for unit in layer.units)
    shares, pooled = defaultdict(list), {}
    for number, layer in enumerate(layers):
        draws = layer.draws(weights)
        checks = stacked(diagnose(draws.transpose(2, 3, 1, 0))) if diagnostics is None else diagnostics[number]
        folds = np.stack([layer.forecast.log2_fold_change(one)[layer.columns] for one in comparisons], axis=1)
        for k, unit in enumerate(layer.units):
            present = [effect[effect != 0] for effect in draws[k]]
            shares[unit].append(_Share(present, draws[k, 0].size, folds[k], checks[..., k]))
            if len(shares[unit]) == held[unit]:
                pooled[unit] = _mixture(shares.pop(unit))
    values = np.stack([pooled[unit] for unit in sorted(pooled)], axis=-1)
    values[1 : len(SUMMARY)] /= scales[:, None]
    return dict(zip([*SUMMARY, *FOLD_CHANGE, *DIAGNOSTICS], values, strict=True))


@dataclass(frozen=True)
class _Share:
    """One layer's part in one unit's effects."""

    present: list[np.ndarray]
    n_draws: int
    folds: np.ndarray
    diagnostics: np.ndarray


def _mixture(shares: list[_Share]) -> np.ndarray:
    n_draws = [share.n_draws for share in shares]
    summaries = [summarise(parts, n_draws) for parts in zip(*(share.present for share in shares), strict=True)]
    folds = mean_and_interval(np.hstack([share.folds for share in shares]))
    r_hat, ess, ppi_error = np.stack([share.diagnostics for share in shares], axis=1)
    # The layers are independent runs, so the variances of their means add.
    mixed = r_hat.max(axis=0), len(shares) ** 2 / (1 / ess).sum(axis=0), np.linalg.norm(ppi_error, axis=0) / len(shares)
    return np.array([*zip(*summaries, strict=True), *folds, *mixed])
