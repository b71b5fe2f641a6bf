"""Tables of effects."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..._tree.tree import Tree
from ..design.coding import Comparison
from ..models.robust.stages import TwoStages
from ..problem import Effect, Model
from .layers import Layer, Share, pool
from .selection import one_posterior_q_values, q_values

FEW_GROUPS = 3


def effects_table(
    layers: Sequence[Layer],
    comparisons: Sequence[Comparison],
    model: Model,
    units: pd.DataFrame,
    effects: Sequence[Sequence[Effect]],
) -> pd.DataFrame:
    """A row per comparison and row of `units`, whose first column names them. `effects` are each layer's."""
    directional = isinstance(layers[0].source, TwoStages)
    pooled = [
        pool(
            [layer.share(one, own[c]) for layer, own in zip(layers, effects, strict=True)],
            one.scale,
            0.0 if directional else None,
        )
        for c, one in enumerate(comparisons)
    ]
    ppi, lower, upper = (
        np.array([one[name] for one in pooled]) for name in ["ppi", "lower_included", "upper_included"]
    )
    if directional:
        return _table(pooled, q_values(ppi), comparisons, units)
    # A sum of several coefficients is present whenever one of them is, even if they all but cancel, as for two groups
    # that changed alike. Its PPI is evidence only if its direction is known.
    compound = np.array([[np.count_nonzero(comparison.weights) > 1] for comparison in comparisons])
    cancelling = compound & (lower < 0) & (upper > 0)
    q_value = np.where(cancelling, 1.0, one_posterior_q_values(np.where(cancelling, 0.0, ppi), model))
    return _table(pooled, q_value, comparisons, units)


def directional_table(
    shares: Iterable[Share], comparisons: Sequence[Comparison], units: pd.DataFrame, negligible: float = 0.0
) -> pd.DataFrame:
    """The same from one share for each comparison. Changes below `negligible`, in a standard step, count as none."""
    pooled = [
        pool([share], one.scale, negligible * np.abs(one.weights).max() * one.scale)
        for share, one in zip(shares, comparisons, strict=True)
    ]
    return _table(pooled, q_values(np.array([one["ppi"] for one in pooled])), comparisons, units)


def _table(
    pooled: list[dict[str, np.ndarray]], q_value: np.ndarray, comparisons: Sequence[Comparison], units: pd.DataFrame
) -> pd.DataFrame:
    values = {name: np.concatenate([one[name] for one in pooled]) for name in pooled[0]}
    described = {name: np.tile(column.to_numpy(), len(comparisons)) for name, column in units.items()}
    names, unit, scale = (
        np.repeat([getattr(comparison, name) for comparison in comparisons], len(units))
        for name in ["name", "unit", "scale"]
    )
    columns = {
        units.columns[0]: described.pop(units.columns[0]),
        "covariate": names,
        "ppi": values.pop("ppi"),
        "q_value": q_value.ravel(),
        **values,
        "unit": unit,
        "scale": scale,
        "coef_scaled": values["coef"] * scale,
    }
    return pd.DataFrame(columns | described)


def describe_nodes(tree: Tree, layers: Sequence[Layer]) -> pd.DataFrame:
    """Every node but the root, with the number of layers that hold it, and whether they all have few groups."""
    held = np.zeros((len(layers), len(tree.names)), int)
    for groups, layer in zip(held, layers, strict=True):
        groups[layer.units] = layer.n_groups
    nodes = slice(tree.n_leaves, -1)
    return pd.DataFrame(
        {
            "node": tree.names[nodes],
            "n_layers": np.count_nonzero(held, axis=0)[nodes],
            "few_groups": held.max(axis=0)[nodes] <= FEW_GROUPS,
        }
    )
