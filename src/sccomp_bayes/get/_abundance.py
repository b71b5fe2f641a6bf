from __future__ import annotations

from anndata import AnnData

from .._docstrings import with_shared_parameters
from .._slots.container import Data, resolve
from .._slots.store.abundance import as_table, read_abundance


@with_shared_parameters
def abundance(data: Data, *, key: str = "abundance", mod: str | None = None) -> AnnData:
    """The samples × cell types table that a regression of `data` would use.

    Parameters
    ----------
    {counted_data}
    {table_key}
    {mod}

    Returns
    -------
    A new AnnData that is itself valid `data`, also when sliced. `X` has the counts, `obs` the covariates, and
    `var["color"]` scanpy's colours if there are any. For bulk samples `X` has effective counts: the cell fractions
    times the number of cells that would estimate them as precisely as the deconvolution does.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> list(scb.get.abundance(adata).obs)
    ['patient', 'age', 'sex', 'disease']
    """
    return as_table(read_abundance(resolve(data, mod), key, data))
