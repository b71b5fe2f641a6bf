from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from .._docstrings import with_shared_parameters
from .._labels import text_index
from .._slots.container import Data, resolve
from .._slots.store.deconvolution import KEY, Blend, read_blend


@with_shared_parameters
def fractions(
    data: Data,
    *,
    kind: Literal["cell", "rna"] = "cell",
    include_unknown: bool = False,
    mod: str | None = None,
    key: str = KEY,
) -> pd.DataFrame:
    """The estimated fractions of each sample.

    Parameters
    ----------
    {deconvolved_data}
    kind
        `"cell"` for fractions of cells; `"rna"` for fractions of RNA, which come before the cell-size step.
    include_unknown
        Give shares of the whole sample, with a last column `unknown` for the cells that have no reference. Those are
        taken to hold as much RNA as the sample's average known cell, unless `cell_sizes` had `"unknown"`.
    {mod}
    {key}

    Returns
    -------
    Samples × cell types. A row sums to 1: by default over the types in the references, whatever else the sample holds.
    `attrs["kind"]` says what they are fractions of: `"rna"` also if no cell sizes were known.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> scb.get.fractions(bulk).attrs["kind"]
    'cell'
    """
    blend = read_blend(resolve(data, mod), key)
    table = pd.DataFrame(blend.fractions(kind), blend.samples, blend.cell_types)
    if include_unknown:
        unknown = _unknown_share(blend, kind)
        table = table.mul(1 - unknown, axis=0)
        table["unknown"] = unknown
    table.attrs["kind"] = "rna" if blend.params["cell_size_source"] == "none" else kind
    return table


def measures_unknown(data: Data, mod: str | None, key: str) -> bool:
    """Whether `unexplained` is a share of unknown cells. It is not on a panel, or from release 0.1.0."""
    return read_blend(resolve(data, mod), key).params.get("measures_unknown", False)


def has_unknown_share(data: Data, mod: str | None, key: str) -> bool:
    """Whether `include_unknown=True` can be answered."""
    return measures_unknown(data, mod, key) and "unknown" not in read_blend(resolve(data, mod), key).cell_types


def _unknown_share(blend: Blend, kind: str) -> np.ndarray:
    if "measures_unknown" not in blend.params:
        raise ValueError("Release 0.1.0 made this deconvolution, and gave no unknown share. Run `scb.tl.blend` again.")
    if not blend.params["measures_unknown"]:
        raise ValueError(
            "The unknown share cannot be measured on these genes: too few are expressed by all cell types. Use "
            "samples and references with all their genes, not a panel or a signature."
        )
    if "unknown" in blend.cell_types:
        raise ValueError("The references have a cell type called 'unknown'. Give it another name with `rename=`.")
    rna, size = blend.fits.unexplained, blend.params["unknown_size"]
    if kind == "rna" or size is None:
        return rna
    cells = rna / size
    return cells / (cells + (1 - rna) / (blend.cell_fractions @ blend.params["cell_sizes"]))


@with_shared_parameters
def reference_weights(data: Data, *, mod: str | None = None, key: str = KEY) -> pd.DataFrame:
    """How each sample's profile of each cell type is blended from the references.

    Parameters
    ----------
    {deconvolved_data}
    {mod}
    {key}

    Returns
    -------
    A row for each sample, cell type and reference, in that order.

    `sample`, `cell_type`, `reference`
        Categorical labels.
    `weight`
        Sums to 1 within a sample and type. NaN where the sample has none of the type, and so nothing to choose by.
    `available`
        Whether the reference has a profile of the type. If not, its weight is 0.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> list(scb.get.reference_weights(bulk).columns)
    ['sample', 'cell_type', 'reference', 'weight', 'available']
    """
    blend = read_blend(resolve(data, mod), key)
    codes, references = pd.factorize(blend.references)
    weights = np.zeros((len(blend.samples), len(blend.cell_types), len(references)))
    available = np.zeros(weights.shape, bool)
    with np.errstate(invalid="ignore"):
        weights[:, blend.types, codes] = blend.fits.weights / blend.fractions("rna")[:, blend.types]
    available[:, blend.types, codes] = True
    table = blend.long_table(reference=text_index(references))
    return table.assign(weight=weights.ravel(), available=available.ravel())


@with_shared_parameters
def blend_fit(data: Data, *, mod: str | None = None, key: str = KEY) -> pd.DataFrame:
    """How well the references explain each sample.

    Parameters
    ----------
    {deconvolved_data}
    {mod}
    {key}

    Returns
    -------
    A row for each sample. `attrs["n_genes"]` is the number of genes in use.

    `score`
        The squared correlation between the logs of the sample and of its fit, over all genes in use: 1 for an exact
        mixture, and near 0 for shuffled genes.
    `unexplained`
        The estimated share of the RNA that comes from cells with no reference. It is 0 unless there are clear signs of
        them, so small shares and types that resemble a known one are missed. NaN on a panel of markers.
    `poor_fit`
        Whether `score` is below 0.08, as when genes are mixed up, or `unexplained` above 0.2. Another platform lowers
        the score, but not so far.
    `unexplained_genes`
        Up to ten genes over four times their fit, the furthest first. They often name what is missing.
    `effective_cells`
        The number of counted cells whose noise equals that from the genes' scatter, which is only part of the error.
        :func:`~sccomp_bayes.tl.dm_regression` uses it.
    `total`, `unit`
        The sample's sum over the genes in use, and `"counts"` or `"normalised"`.
    `converged`
        Whether the solver settled.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> bool(scb.get.blend_fit(bulk)["poor_fit"].any())
    False
    """
    blend = read_blend(resolve(data, mod), key)
    fits = blend.fits
    columns = {
        "score": fits.score,
        "unexplained": np.where(blend.params.get("measures_unknown", True), fits.unexplained, np.nan),
        "poor_fit": fits.poor,
        "unexplained_genes": [tuple(blend.genes[row[row >= 0]]) for row in fits.unexplained_genes.astype(np.int64)],
        "effective_cells": fits.effective_cells,
        "total": fits.total,
        "unit": pd.Categorical.from_codes(fits.is_counts.astype(np.int8), ["normalised", "counts"]),
        "converged": fits.converged.astype(bool),
    }
    table = pd.DataFrame(columns, index=blend.samples)
    table.attrs["n_genes"] = len(blend.genes)
    return table
