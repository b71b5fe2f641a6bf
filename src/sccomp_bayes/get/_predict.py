from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._docstrings import with_shared_parameters
from .._messages import listing
from .._regression.results.fitted import Fit
from .._slots.container import Data
from .._slots.store.regression import read_fit


@with_shared_parameters
def predict(
    data: Data,
    samples: pd.DataFrame | Mapping[str, Any] | None = None,
    *,
    average_others: bool = False,
    key: str = "dm_regression",
    mod: str | None = None,
) -> pd.DataFrame:
    """Expected proportions, for the fitted samples or for new covariates.

    Parameters
    ----------
    {fitted_data}
    samples
        A row of covariates for each prediction, in the user's units; by default, the fitted samples. Random intercepts
        need no column: predictions are for the population.
    average_others
        Hold the covariates that `samples` lacks at their average over the fitted samples, instead of refusing.
    {key}
    {mod}

    Returns
    -------
    A row per `sample` and `cell_type`, with the `attrs` of :func:`effects`.

    `proportion`, `lower`, `upper`
        The mean proportion among samples with these covariates, and its central 95% interval. Single samples vary more.
        After `within=`, it is the share of the type's `lineage`.
    `observed`
        The sample's own proportion, for the fitted samples.
    The covariates
        Under their own names, or as `<name>_covariate` if a column above has that name.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> expected = scb.get.predict(adata, {"age": [40, 70], "disease": "fibrosis"})
    >>> expected.groupby("age")["proportion"].sum().round(3).to_dict()
    {40: 1.0, 70: 1.0}
    """
    fit = read_fit(data, mod, key)
    covariates = fit.covariates if samples is None else _new_covariates(fit, samples, average_others)
    averages = {f: basis.mean(axis=0, keepdims=True) for f, basis in fit.design.bases(fit.covariates).items()}
    rows = fit.design.rows(averages | fit.design.bases(covariates))
    expected = fit.flat.forecast.expected_proportions(rows)

    sample, cell_type = np.indices(expected.shape[1:]).reshape(2, -1)
    columns = {"sample": covariates.index.to_numpy()[sample], "cell_type": fit.counts.columns.to_numpy()[cell_type]}
    columns |= zip(["proportion", "lower", "upper"], expected.reshape(3, -1), strict=True)
    if samples is None:
        columns["observed"] = fit.observed_shares.to_numpy().ravel()
    if "lineage" in fit.cell_types:
        columns["lineage"] = fit.cell_types["lineage"].to_numpy()[cell_type]
    for name, values in covariates.items():
        columns[f"{name}_covariate" if name in columns else name] = values.array[sample]
    table = pd.DataFrame(columns)
    table.attrs = fit.description
    return table


def _new_covariates(fit: Fit, samples: Any, average_others: bool) -> pd.DataFrame:
    if isinstance(samples, Mapping):
        samples = pd.DataFrame(samples if any(np.ndim(values) for values in samples.values()) else [samples])
    if not isinstance(samples, pd.DataFrame):
        raise TypeError(f"`samples` must be a DataFrame or a dict of covariates, not a {type(samples).__name__}.")
    given = [column for column in fit.design.columns if column in samples]
    missing = [column for column in fit.design.columns if column not in samples]
    if missing and not (average_others and given):
        fix = "Add them, or pass `average_others=True`." if given else "It needs at least one."
        raise KeyError(f"`samples` lacks the covariates {listing(missing)}. {fix}")
    if samples.empty:
        raise ValueError("`samples` has no rows.")
    return samples[given]
