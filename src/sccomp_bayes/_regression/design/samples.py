"""Which samples a fit leaves out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._messages import listing, warn
from .variables import is_missing, refuse_missing


def incomplete(covariates: pd.DataFrame) -> np.ndarray:
    """Whether each sample lacks a value in any column."""
    return np.any([np.zeros(len(covariates), bool), *(is_missing(values) for _, values in covariates.items())], axis=0)


def incomplete_samples(covariates: pd.DataFrame, missing: str) -> pd.Index:
    """The samples to leave out for a missing value, if the user allows it."""
    lacking = covariates.index[incomplete(covariates)]
    if lacking.empty:
        return lacking
    columns = [column for column, values in covariates.items() if is_missing(values).any()]
    if missing != "drop":
        fix = 'Fill it in, or pass `missing="drop"` to fit the samples that have every covariate in use.'
        refuse_missing(covariates[columns[0]], fix)
    if len(covariates) - len(lacking) < 2:
        raise ValueError(f"Fewer than two samples have all of {listing(columns)}. Leave a covariate out.")
    warn(
        f"{len(lacking):,} of {len(covariates):,} samples are left out, as they have a missing value in "
        f"{listing(columns)}: {listing(lacking, 20)}."
    )
    return lacking


def still_left_out(params: Mapping[str, Any], in_use: pd.Index, covariates: pd.DataFrame) -> np.ndarray:
    """Which of an object's samples a fit with `params` left out, for a reason that still holds."""
    left_out = covariates.index.isin(params.get("incomplete_samples", []))
    if left_out.any():
        left_out &= incomplete(covariates.reindex(columns=in_use))
    return left_out
