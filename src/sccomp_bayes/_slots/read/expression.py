"""The expression matrix of an AnnData or of a MuData's modality, and the names of its genes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._labels import as_text
from ..._messages import listing
from ..container import Data, modalities
from .obs import in_memory


@dataclass(frozen=True)
class Expression:
    """A matrix of any kind, still unread, with a row for each of `owner`'s observations."""

    owner: AnnData
    matrix: Any
    var: pd.DataFrame


def read_expression(data: Data, layer: str | None, use_raw: bool) -> Expression:
    """`X`, a layer or `raw`. In a MuData, that of the only modality which has it."""
    if layer is not None and use_raw:
        raise ValueError("`layer` and `use_raw` each choose the matrix. Pass one of them.")
    if not isinstance(data, AnnData):
        owners = {
            name: modality
            for name, modality in modalities(data).items()
            if (layer is None or layer in modality.layers) and (not use_raw or modality.raw is not None)
        }
        if len(owners) != 1:
            raise ValueError(f"Say with `mod=` which modality holds the genes: {listing(owners or modalities(data))}.")
        (data,) = owners.values()
    if use_raw:
        if data.raw is None:
            raise ValueError("`use_raw=True`, but this object has no `raw`.")
        return Expression(data, data.raw.X, in_memory(data.raw.var))
    if layer is not None and layer not in data.layers:
        names = [name for name in data.layers.keys() if name is not None]  # noqa: SIM118
        raise KeyError(f"There is no layer {layer!r}. This object's layers are {listing(names) or 'none'}.")
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise ValueError("This object has no `X`. Name the layer that holds its counts with `layer=`.")
    return Expression(data, matrix, in_memory(data.var))


def gene_names(var: pd.DataFrame, gene_key: str | None) -> np.ndarray:
    """The column `gene_key` if `var` has it, else its index. A missing name is empty."""
    names = var.get(gene_key, var.index).to_numpy(object)
    if pd.api.types.infer_dtype(names, skipna=False) == "string":
        return names
    return np.array(["" if pd.isna(name) else as_text(name) for name in names], object)
