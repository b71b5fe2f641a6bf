from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import check_count
from .._deconvolution.inputs.pooling import pool_cells
from .._labels import encode, text_index, warn_of_missing_as_text
from .._limits import check_limit
from .._messages import listing, warn
from .._slots.container import Data, resolve
from .._slots.read.expression import read_expression
from .._slots.read.obs import column_for
from .._slots.read.references import TOTALS
from .._slots.store.tables import annotation_table


def reference_profiles(
    data: Data,
    cell_type_key: str,
    reference_key: str | None,
    *,
    layer: str | None = None,
    use_raw: bool = False,
    min_cells: int = 10,
    mod: str | None = None,
) -> AnnData:
    """Sum single cells into a profile for each cell type and reference.

    The matrix is read once, a block at a time, so it may be sparse, backed by a file or a Dask array. Batches need no
    correction first: :func:`blend` chooses among the references for each sample.

    Parameters
    ----------
    data
        Cells × genes, with raw counts.
    cell_type_key
        The `obs` column of cell types. Cells without a label are left out.
    reference_key
        The `obs` column that tells references apart, such as the donor or the study. `None` pools all cells of a type.
    layer
        The layer that holds the counts, in place of `X`.
    use_raw
        Take the counts from `raw`.
    min_cells
        A profile needs this many cells.
    mod
        The modality of a MuData that holds the genes. The labels may be anywhere in the MuData.

    Returns
    -------
    Profiles × genes, with summed counts in `X`, and the cells' `var`. `data` is not changed.

    `obs["cell_type"]`, `obs["reference"]`
        What the profile is of.
    `obs["n_cells"]`, `obs["cell_size"]`
        The cells in it, and their mean total count.
    `obsm["total_counts"]`
        The profile's counts over all genes, which keeps the cell sizes right if genes are dropped later.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> list(references.obs.columns)
    ['cell_type', 'reference', 'n_cells', 'cell_size']
    """
    check_count("min_cells", min_cells, 1)
    expression = read_expression(resolve(data, mod), layer, use_raw)
    cells = expression.owner
    types, type_labels = encode(column_for(data, cells, cell_type_key))
    references, reference_labels = np.zeros_like(types), text_index(["reference"])
    if reference_key is not None:
        references, reference_labels = encode(column_for(data, cells, reference_key))

    labelled = (types >= 0) & (references >= 0)
    pairs = np.where(labelled, types.astype(np.int64) * len(reference_labels) + references, -1)
    found, n_cells = np.unique(pairs[labelled], return_counts=True)
    kept, n_cells = found[n_cells >= min_cells], n_cells[n_cells >= min_cells]
    if not len(kept):
        raise ValueError(f"No cell type has {min_cells} labelled cells in any reference. Lower `min_cells`.")
    check_limit("reference profiles", len(kept), "Use a coarser `reference_key`, such as the study.")
    if not labelled.all():
        warn(f"{(~labelled).sum():,} cells lack a cell type or a reference, and are left out.")
    types, references = np.divmod(kept, len(reference_labels))
    warn_of_missing_as_text(type_labels[np.unique(types)])
    if len(lost := np.setdiff1d(found // len(reference_labels), types)):
        warn(
            f"No reference has {min_cells} cells of {listing(type_labels[lost])}, so these types have no profile and "
            "their RNA will go to others. Lower `min_cells`, or use a coarser `reference_key`."
        )

    sums, whole = pool_cells(expression.matrix, pd.Index(kept).get_indexer(pairs), len(kept))
    sizes = sums.sum(axis=1) / n_cells
    if not whole:
        warn(
            "The cells are not whole counts. If they were normalised, their totals say nothing of cell size: pass raw "
            "counts with `layer=` or `use_raw=True`, or give `cell_sizes=` to `scb.tl.blend`."
        )
        if np.allclose(sizes, sizes[0], rtol=0.01):
            sizes[:] = np.nan
    obs = pd.DataFrame(
        {
            "cell_type": pd.Categorical.from_codes(types, type_labels).remove_unused_categories(),
            "reference": pd.Categorical.from_codes(references, reference_labels).remove_unused_categories(),
            "n_cells": n_cells,
            "cell_size": sizes,
        },
        index=text_index(type_labels[types] + "|" + reference_labels[references]),
    )
    return AnnData(sums, obs=obs, var=annotation_table(expression.var), obsm={TOTALS: sums.sum(axis=1)[:, None]})
