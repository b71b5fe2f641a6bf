"""What figures of a deconvolution need to know of its samples."""

from __future__ import annotations

import pandas as pd

from .._slots.container import Data, resolve
from .._slots.read.obs import category_colors, column_for, obs_columns
from .._slots.store.deconvolution import read_blend


def bulk_annotation(data: Data, column: str, *, mod: str | None, key: str) -> tuple[pd.Series, dict[str, str]]:
    """A column of `obs` for the rows of `get.fractions`, and scanpy's colours for its groups."""
    blend = read_blend(resolve(data, mod), key)
    owner = blend.holder if column in obs_columns(blend.holder) else data
    values = column_for(data, blend.holder, column)
    if values.isna().all():
        raise ValueError(f"`obs[{column!r}]` has no value for any of the deconvolved samples.")
    return values.set_axis(blend.samples), category_colors(owner, column)
