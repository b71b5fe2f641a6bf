from __future__ import annotations

import pandas as pd

from .._compute.tasks import single_threaded_blas
from .._docstrings import with_shared_parameters
from .._regression.results.terms import terms_table
from .._slots.container import Data
from .._slots.store.regression import read_fit
from ._effects import finished


@with_shared_parameters
def terms(
    data: Data, *, by_type: bool = False, fdr: float = 0.05, key: str = "dm_regression", mod: str | None = None
) -> pd.DataFrame:
    """Whether each term changes the composition at all, over all its levels, and the variance that it explains.

    Parameters
    ----------
    data
        An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted with the default model.
    by_type
        Ask it of each cell type, in place of the whole composition.
    fdr
        The false discovery rate at which rows are `selected`: over the terms, or with `by_type` within each term.
    {key}
    {mod}

    Returns
    -------
    A row per `term`, or per `term` and `cell_type`, with the `attrs` of :func:`effects`.

    `kind`
        `"tested"`, `"adjusted"`, `"random"` or `"residual"`.
    `ppi`, `q_value`, `selected`
        For a tested term: the probability that any of its levels or columns has an effect. No baseline is involved.
    `variance_explained`
        Its share of the variance of the log-ratios between samples, without the noise of counting. The shares sum to
        1, over the terms. Another seed moves one by up to about 0.04.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> scb.get.terms(adata)["term"].tolist()
    ['age', 'disease', 'residual']
    """
    fit = read_fit(data, mod, key)
    with single_threaded_blas():
        return finished(terms_table(fit, by_type=by_type), fit, fdr)


def variances_by_type(data: Data, *, key: str, mod: str | None) -> pd.DataFrame:
    """The table of `terms(by_type=True)` without its tests."""
    with single_threaded_blas():
        return terms_table(read_fit(data, mod, key), by_type=True, test=False)
