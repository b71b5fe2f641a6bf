from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from .._docstrings import with_shared_parameters
from .._labels import text_index
from .._messages import listing, warn
from .._slots.container import Data
from .._slots.read.counts import check_unique
from ._fractions import KEY, fractions, has_unknown_share


@with_shared_parameters
def concordance(
    data: Data, truth: pd.DataFrame, *, kind: Literal["cell", "rna"] = "cell", mod: str | None = None, key: str = KEY
) -> pd.DataFrame:
    """Agreement between estimated and measured fractions, across samples.

    Parameters
    ----------
    {deconvolved_data}
    truth
        Measured fractions from 0 to 1, samples × cell types, matched by name. Missing values are left out, and nothing
        is renormalised. With a column `unknown`, shares of the whole sample are compared.
    kind
        Whether `truth` holds fractions of cells or of RNA.
    {mod}
    {key}

    Returns
    -------
    A row for each cell type, and a last row `"mean"`. A measure that is undefined for a type is NaN, and left out of
    the mean.

    `ccc`
        Lin's concordance correlation coefficient, which is 1 only on the line of equality. Its mean is the mCCC.
    `pearson`
        Pearson's r, which ignores shifts and scale.
    `mae`, `rmse`, `bias`
        The mean absolute, root mean squared and mean signed error of the estimates.
    `n_samples`
        The samples compared.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> bool(scb.get.concordance(bulk, bulk.obsm["true_fractions"]).loc["mean", "ccc"] > 0.9)
    True
    """
    return agreement(*paired(comparable_fractions(data, truth, kind, mod, key), truth))


def comparable_fractions(
    data: Data, truth: pd.DataFrame, kind: Literal["cell", "rna"], mod: str | None, key: str
) -> pd.DataFrame:
    """The estimates: shares of the whole sample if `truth` has unknown cells and the fit measured them."""
    known = fractions(data, kind=kind, mod=mod, key=key)
    if "unknown" in getattr(truth, "columns", ()) and has_unknown_share(data, mod, key):
        return fractions(data, kind=kind, include_unknown=True, mod=mod, key=key)
    return known


def agreement(found: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """The table of `concordance`, for two tables with the same labels."""
    found = found.where(truth.notna())
    covariance = ((found - found.mean()) * (truth - truth.mean())).mean()
    spreads = [table.var(ddof=0).where(table.nunique() > 1, 0.0) for table in (found, truth)]
    error = found - truth
    table = pd.DataFrame(
        {
            "ccc": 2 * covariance / (sum(spreads) + error.mean() ** 2).where(sum(spreads) > 0),
            "pearson": covariance / np.sqrt(spreads[0] * spreads[1]).where(lambda scale: scale > 0),
            "mae": error.abs().mean(),
            "rmse": np.sqrt((error**2).mean()),
            "bias": error.mean(),
            "n_samples": truth.count(),
        }
    )
    return pd.concat([table, table.mean().to_frame("mean").T]).rename_axis("cell_type")


def paired(found: pd.DataFrame, truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables on the samples and cell types that they share, in the order of `found`."""
    if not isinstance(truth, pd.DataFrame):
        raise TypeError(f"`truth` must be a DataFrame of samples × cell types, not a {type(truth).__name__}.")
    truth = truth.set_axis(text_index(truth.index)).set_axis(text_index(truth.columns), axis=1)
    if found.columns.isin(truth.index).any() and not found.columns.isin(truth.columns).any():
        raise ValueError("`truth` has its cell types in rows. Transpose it with `.T`.")
    for what, ours, theirs in [("sample", found.index, truth.index), ("cell type", found.columns, truth.columns)]:
        check_unique(ours, what, "Call `obs_names_make_unique()`.")
        check_unique(theirs, f"{what} of `truth`", "Keep one of each.")
        if not (shared := ours.isin(theirs)).any():
            raise ValueError(f"`truth` has none of the {what}s {listing(ours, 3)}. It has {listing(theirs, 3)}.")
        if not shared.all():
            warn(f"`truth` lacks the {what}s {listing(ours[~shared])}, which are left out.")
    found = found.loc[found.index.isin(truth.index), found.columns.isin(truth.columns)]
    truth = truth.loc[found.index, found.columns].astype(np.float64)
    if (truth < 0).any(axis=None) or (truth > 1 + 1e-6).any(axis=None):
        raise ValueError("`truth` must hold fractions from 0 to 1. Divide percentages by 100, and counts by their sum.")
    return found, truth
