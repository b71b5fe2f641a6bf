"""Which samples a fit leaves out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import i0e

from ..._labels import is_missing, labels
from ..._messages import listing, warn
from .variables import refuse_missing

_BY_CHANCE = 1e-3  # that any two samples of a study have the same counts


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


def copied_samples(counts: pd.DataFrame, covariates: pd.DataFrame) -> pd.Index:
    """The samples that repeat an earlier one's counts, as after joining tables that overlap."""
    is_copy = counts.duplicated().to_numpy()
    if not is_copy.any():
        return counts.index[:0]
    values = counts.to_numpy()
    totals = values.sum(axis=1)
    # The chance that two Poisson counts are equal, given equal totals as often as this study has them.
    equal_totals = np.mean(pd.Index(totals[~is_copy]).duplicated())
    chance = np.log(i0e(2 * values)).sum(axis=1) + np.log1p(equal_totals / i0e(2 * totals))
    is_copy = is_copy & (chance < np.log(2 * _BY_CHANCE / len(values) ** 2))
    codes = np.unique(values, axis=0, return_inverse=True)[1].ravel()
    first = np.unique(codes, return_index=True)[1][codes]
    for column, text in covariates.apply(labels).items():
        if (differs := is_copy & (text.to_numpy() != text.to_numpy()[first])).any():
            raise ValueError(
                f"The samples {listing(counts.index[differs])} have exactly the counts of "
                f"{listing(counts.index[first[differs]])}, so they are copies, but another value of {column!r}. "
                "Leave out the ones that are wrong."
            )
    if is_copy.any():
        warn(
            f"The samples {listing(counts.index[is_copy], 20)} are left out: they have exactly the counts of "
            f"{listing(counts.index[first[is_copy]], 20)}, and copies are no replicates."
        )
    return counts.index[is_copy]


def still_left_out(
    params: Mapping[str, Any], in_use: pd.Index, counts: pd.DataFrame, covariates: pd.DataFrame
) -> np.ndarray:
    """Which of an object's samples a fit with `params` left out, for a reason that still holds."""
    lacking, copies = (counts.index.isin(params.get(key, [])) for key in ["incomplete_samples", "copied_samples"])
    if lacking.any():
        lacking &= incomplete(covariates.reindex(columns=in_use))
    if copies.any():
        copies &= counts.duplicated(keep=False).to_numpy()
    return lacking | copies
