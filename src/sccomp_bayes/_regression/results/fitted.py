"""A finished fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._tree.tree import Tree
from ..design.coding import Design
from ..lineages import sum_by_lineage
from ..models.robust.estimates import Scatter
from ..models.robust.stages import TwoStages
from .layers import Layer


@dataclass(frozen=True)
class Fit:
    """All that `get` and `pl` need. Without a tree, `layers` is empty and `node_effects` is None."""

    params: dict[str, Any]
    design: Design
    counts: pd.DataFrame
    covariates: pd.DataFrame
    flat: Layer
    intercept: np.ndarray | None
    """Its draws, unless the fit has two stages."""
    scales: dict[str, np.ndarray]
    scatter: Scatter | None
    effects: pd.DataFrame
    variability: pd.DataFrame | None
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

    @property
    def cell_types(self) -> pd.DataFrame:
        """The columns that describe them in tables."""
        return describe_cell_types(self.counts.columns, self.params)

    @property
    def lineages(self) -> np.ndarray:
        """Each type's lineage by number: 0 for all, unless the fit is within lineages."""
        return np.broadcast_to(self.flat.forecast.lineages, self.counts.shape[1])

    @property
    def observed_shares(self) -> pd.DataFrame:
        """Samples × cell types: shares of the lineage, missing where a sample has none of it."""
        totals = sum_by_lineage(self.counts.to_numpy(float), self.lineages)
        return self.counts / np.where(totals > 0, totals, np.nan)

    def two_stages(self, wanted: str) -> tuple[TwoStages, Scatter]:
        """What only the default model keeps. `wanted` says what for."""
        if isinstance(self.flat.source, TwoStages) and self.scatter is not None:
            return self.flat.source, self.scatter
        if self.design.model == "published":
            raise ValueError(f"The published model cannot give {wanted}. Fit again with `model='robust'`, the default.")
        raise ValueError(f"This fit was made by release 0.1.0, and cannot give {wanted}. Run `tl.dm_regression` again.")


def describe_cell_types(names: pd.Index, params: dict[str, Any]) -> pd.DataFrame:
    """`cell_type`, and `lineage` if the fit is within lineages."""
    return pd.DataFrame({"cell_type": names, **({"lineage": params["lineages"]} if "lineages" in params else {})})
