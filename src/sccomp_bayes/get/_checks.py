from __future__ import annotations

import pandas as pd

from .._docstrings import with_shared_parameters
from .._slots.container import Data
from .._slots.store.regression import read_fit


@with_shared_parameters
def predictive_check(data: Data, *, key: str = "dm_regression", mod: str | None = None) -> pd.DataFrame:
    """Whether repeats of the study, drawn from the fitted model, look like each cell type's data.

    Parameters
    ----------
    {fitted_data}
    {key}
    {mod}

    Returns
    -------
    A row per `cell_type`, with the observed and expected spread of its log residuals (`observed_sd`, `expected_sd` and
    its 95% interval), its share of samples without a cell (`observed_zeros`, `expected_zeros`), and a `p_value` that is
    small where the model cannot reproduce them.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> len(scb.get.predictive_check(adata))
    10
    """
    return read_fit(data, mod, key).type_check


@with_shared_parameters
def outliers(data: Data, *, key: str = "dm_regression", mod: str | None = None) -> pd.DataFrame:
    """How far each sample's composition lies from what the fitted model expects of it.

    Parameters
    ----------
    {fitted_data}
    {key}
    {mod}

    Returns
    -------
    A row per `sample`, with its `distance` as a multiple of the median sample's, and whether it is an `outlier`.
    Outliers stay in the fit.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> len(scb.get.outliers(adata))
    36
    """
    return read_fit(data, mod, key).sample_check
