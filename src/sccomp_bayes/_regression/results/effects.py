"""A finished fit, and the tables that are made from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._tree.tree import Tree
from ..design.coding import Comparison, Design
from ..problem import Model
from .layers import Layer, pool
from .selection import q_values

FEW_GROUPS = 3


@dataclass(frozen=True)
class Fit:
    """All that `get` and `pl` need. Without a tree, `layers` is empty and `node_effects` is None."""

    params: dict[str, Any]
    design: Design
    counts: pd.DataFrame
    covariates: pd.DataFrame
    flat: Layer
    intercept: np.ndarray
    scales: dict[str, np.ndarray]
    effects: pd.DataFrame
    type_check: pd.DataFrame
    sample_check: pd.DataFrame
    tree: Tree | None
    layers: list[Layer]
    node_effects: pd.DataFrame | None

    @property
    def description(self) -> dict[str, Any]:
        """The parameters, and each column of the design with its levels or two values, or None if it has more."""
        variables = {}
        for factor in self.design.factors:
            column = factor.variable.column
            values = sorted(set(self.covariates[column].tolist())) if factor.kind == "binary" else factor.levels
            variables[column] = values or None
        return {**self.params, "variables": variables}


def effects_table(
    layers: Sequence[Layer],
    comparisons: Sequence[Comparison],
    model: Model,
    units: pd.DataFrame,
    diagnostics: Sequence[np.ndarray] | None = None,
) -> pd.DataFrame:
    """A row per comparison and row of `units`, whose first column names them."""
    pooled = pool(layers, comparisons, diagnostics)
    # A sum of several coefficients is present whenever one of them is, even if they all but cancel, as for two groups
    # that changed alike. Its PPI is evidence only if its direction is known.
    compound = np.array([[np.count_nonzero(comparison.weights) > 1] for comparison in comparisons])
    cancelling = compound & (pooled["lower_included"] < 0) & (pooled["upper_included"] > 0)
    q_value = np.where(cancelling, 1.0, q_values(np.where(cancelling, 0.0, pooled["ppi"]), model))
    described = {name: np.tile(column.to_numpy(), len(comparisons)) for name, column in units.items()}
    names, unit, scale = (
        np.repeat([getattr(comparison, name) for comparison in comparisons], len(units))
        for name in ["name", "unit", "scale"]
    )
    columns = {
        units.columns[0]: described.pop(units.columns[0]),
        "covariate": names,
        "ppi": pooled.pop("ppi").ravel(),
        "q_value": q_value.ravel(),
        **{name: values.ravel() for name, values in pooled.items()},
        "unit": unit,
        "scale": scale,
        "coef_scaled": pooled["coef"].ravel() * scale,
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
