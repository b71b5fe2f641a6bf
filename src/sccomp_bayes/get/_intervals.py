from __future__ import annotations

from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from .._arguments import check_share
from .._docstrings import with_shared_parameters
from .._slots.container import Data, resolve
from .._slots.read.references import ReferenceInput
from .._slots.store.deconvolution import KEY, read_blend


@with_shared_parameters
def fraction_intervals(
    data: Data,
    references: ReferenceInput | None = None,
    *,
    level: float = 0.9,
    kind: Literal["cell", "rna"] = "cell",
    mod: str | None = None,
    key: str = KEY,
) -> pd.DataFrame:
    """An interval for each fraction.

    It covers counting noise, the scatter of genes around the fit, the differences between a type's references, the
    bias of another platform, the distortion by unknown cells that were noticed, and for cell fractions the variation of
    cell size between samples. It leaves out wrong cell sizes. These are not the Gibbs sampler's credible intervals,
    which are far too narrow.

    Parameters
    ----------
    {deconvolved_data}
    references
        The references of the fit; others are refused. They may be left out, as the fit keeps its standard errors.
    level
        The share of true fractions that the intervals are meant to cover.
    kind
        Fractions of cells, or of RNA.
    {mod}
    {key}

    Returns
    -------
    A row for each sample and cell type: `sample`, `cell_type`, `fraction`, `lower`, `upper` and `standard_error`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> scb.get.fraction_intervals(bulk, references).shape
    (400, 6)
    """
    check_share("level", level, 0.9)
    blend = read_blend(resolve(data, mod), key)
    if references is not None:
        blend.own_references(references)
    fractions = blend.fractions(kind).ravel()
    errors = (blend.fits.cell_errors if kind == "cell" else blend.fits.rna_errors).ravel()
    reach = NormalDist().inv_cdf((1 + level) / 2) * errors
    lower, upper = np.clip([fractions - reach, fractions + reach], 0, 1)
    return blend.long_table().assign(fraction=fractions, lower=lower, upper=upper, standard_error=errors)
