import re
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._messages import listing, warn
from .._slots.read.counts import check_size, checked_counts
from .._slots.read.metadata import merge_covariates
from .._slots.store.abundance import Abundance, as_table, table_contents
from ._matrix import read_matrix
from ._samples import read_samples
from ._sheet import Source


def read_abundance(
    counts: Source | AnnData,
    samples: Source | None = None,
    *,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read a table of cell counts, a row a sample and a column a cell type.

    Parameters
    ----------
    counts
        A CSV, TSV or Excel file, compressed or not, with the samples' names in its first column. Or a DataFrame, or an
        AnnData of samples × cell types such as `anndata.concat` makes of several tables. Proportions are refused.
    samples
        Covariates, a row a sample, as a file or a DataFrame. Rows are matched by name, in any order.
    decimal
        The decimal mark of the files. Needed only where they leave it open, as `1,234` does.
    encoding
        The encoding of text files.

    Returns
    -------
    Samples × cell types, with the counts in `X` and the covariates in `obs`. It is valid `data`, also when sliced.

    Examples
    --------
    >>> import pandas as pd
    >>> import sccomp_bayes as scb
    >>> counts = pd.DataFrame({"B": [12, 30], "T": [140, 95]}, index=["s1", "s2"])
    >>> samples = pd.DataFrame({"age": [71, 34]}, index=["s2", "s1"])
    >>> scb.io.read_abundance(counts, samples).obs["age"].tolist()
    [34, 71]
    """
    if isinstance(counts, AnnData):
        abundance = table_contents(counts)
    else:
        matrix = read_matrix(counts, "counts", "sample", encoding, decimal)
        if matrix.notes.shape[1]:
            raise ValueError(
                f"{matrix.name} has text in {listing(matrix.notes.columns)}. It must have a column for each cell type "
                "and no others: pass covariates as `samples`, and pivot a long table first."
            )
        check_size(*matrix.values.shape)
        values = checked_counts(matrix.values)
        _refuse_totals(values, "column")
        _refuse_totals(values.T, "row")
        _check_rounded_percentages(values.to_numpy().sum(axis=1))
        abundance = Abundance(values, pd.DataFrame(index=values.index), "table")
    covariates = read_samples(samples, abundance.counts.index, abundance.counts.columns, encoding, decimal)
    return as_table(replace(abundance, covariates=merge_covariates(abundance.covariates, covariates)))


def _refuse_totals(counts: pd.DataFrame, what: str) -> None:
    """A spreadsheet's margin would pass for a cell type or a sample."""
    values = counts.to_numpy()
    is_sum = (2 * values == values.sum(axis=1, keepdims=True)).all(axis=0)
    is_beyond_chance = len(np.unique(values, axis=0)) > 3 and values.any(axis=0).sum() > 2 and values.sum() > 500
    for name in counts.columns[is_sum]:
        if is_beyond_chance or re.search(r"total|sum|^all\b", name, re.IGNORECASE):
            raise ValueError(f"The {what} {name!r} is the sum of the other {what}s. Remove it.")


def _check_rounded_percentages(totals: np.ndarray) -> None:
    if len(totals) > 2 and (np.abs(totals - 100) <= 3).all():
        if (totals != 100).any():
            raise ValueError("Every row sums to about 100, so these are rounded percentages. The model needs counts.")
        warn("Every row sums to 100. That is read as 100 cells a sample; if these are percentages, pass the counts.")
