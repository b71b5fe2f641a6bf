from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._deconvolution.expression import split_by_type
from .._deconvolution.result import checksums
from .._deconvolution.samples import sample_batches
from .._labels import text_index
from .._limits import check_limit
from .._messages import listing
from .._slots.container import Data, resolve
from .._slots.read.bulk import match_bulk
from .._slots.read.references import ReferenceInput
from .._slots.store.deconvolution import KEY, read_blend


def cell_type_expression(
    data: Data,
    references: ReferenceInput,
    *,
    cell_types: str | Iterable[str] | None = None,
    genes: str | Iterable[str] | None = None,
    mod: str | None = None,
    key: str = KEY,
) -> pd.DataFrame:
    """Each sample's expression, divided among its cell types.

    A gene's reads go to the types in proportion to what the fit expects of each. So a change in a gene that several
    types express is spread over all of them: the data cannot say which one changed.

    Parameters
    ----------
    data
        Samples that :func:`~sccomp_bayes.tl.blend` has deconvolved, with the values and genes that it saw.
    references
        The references of the fit. Others are refused.
    cell_types
        The cell types to return, by default all.
    genes
        The genes to return, by default all that are in use.
    mod
        The modality of a MuData to read.
    key
        The `key_added` of the fit.

    Returns
    -------
    A row for each `sample` and `cell_type` (the two levels of the index) and a column for each gene, in the samples'
    own unit and not rounded. Over all types, a sample's rows add up to the sample.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> scb.get.cell_type_expression(bulk, references).xs("NK", level="cell_type").shape
    (40, 400)
    """
    blend = read_blend(resolve(data, mod), key)
    params, types = blend.params, _positions(cell_types, blend.cell_types, "cell types")
    bulk = match_bulk(
        blend.holder, blend.own_references(references), params["layer"], params["use_raw"], params["gene_key"]
    )
    if not np.array_equal(bulk.library.genes, blend.genes):
        raise ValueError(
            "The samples' genes were filtered, reordered or renamed since the fit. Run `scb.tl.blend` again."
        )
    names = text_index(bulk.gene_names)
    columns = _positions(genes, names, "genes in use")
    shape = (len(blend.samples), len(types), len(columns))
    check_limit("expression values", math.prod(shape), "Choose `cell_types` or `genes`, or slice the samples.")

    expression, places, start = np.empty(shape), np.argsort(bulk.rows), 0
    for values, _ in sample_batches(bulk.matrix, bulk.samples, bulk.select, 64):
        rows = places[start : start + len(values)]
        if (changed := ~np.isclose(checksums(values), blend.fits.checksum[rows], rtol=1e-6, atol=0)).any():
            raise ValueError(
                f"The values of the samples {listing(blend.samples[rows[changed]])} have changed since the fit, as "
                "after normalising. Keep the counts in a layer, and run `scb.tl.blend` again with `layer=`."
            )
        expression[rows] = split_by_type(values, blend.fits.weights[rows], bulk.library, types, columns)
        start += len(values)
    index = pd.MultiIndex.from_product([blend.samples, blend.cell_types[types]], names=["sample", "cell_type"])
    return pd.DataFrame(expression.reshape(len(index), len(columns)), index, names[columns], copy=False)


def _positions(chosen: str | Iterable[str] | None, labels: pd.Index, what: str) -> np.ndarray:
    if chosen is None:
        return np.arange(len(labels))
    wanted = text_index(chosen if pd.api.types.is_list_like(chosen) else [chosen])
    positions = labels.get_indexer(wanted)
    if (positions < 0).any():
        raise KeyError(f"{listing(wanted[positions < 0])} are not among the {what}, which are {listing(labels)}.")
    return positions
