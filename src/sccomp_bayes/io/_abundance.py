from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._docstrings import with_shared_parameters
from .._labels import text_index
from .._messages import listing, warn
from .._slots.read.counts import check_size, check_unique, checked_counts
from .._slots.read.metadata import merge_covariates
from .._slots.store.abundance import Abundance, as_table, table_contents
from ._long import long_columns, widened
from ._matrix import Names, chosen, labelled, numbers, read_columns, text_columns
from ._samples import covariates_of, open_samples
from ._sheet import Sheet, Source
from ._strangers import only_cell_types, only_samples


@with_shared_parameters
def read_abundance(
    counts: Source | AnnData,
    samples: Source | None = None,
    *,
    columns: Names = None,
    rows: Names = None,
    exclude: Names = None,
    long: Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read a table of cell counts, a row a sample and a column a cell type.

    Parameters
    ----------
    counts
        A CSV, TSV or Excel file, compressed or not, with the samples' names in its first column. Or a DataFrame, or an
        AnnData of samples × cell types such as `anndata.concat` makes of several tables. Proportions are refused.
    {samples}
    columns, rows
        The cell types and the samples to read. By default all are read, and any that seems to be something else, such
        as a parent gate, a covariate or a mean, is refused. What you name here is taken at your word.
    {exclude}
    long
        For a table with a row for each sample and cell type: its columns of samples, cell types and counts, in that
        order. Needed only where the table or `samples` does not show which is which.
    {decimal}
    {encoding}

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
        if any(option is not None for option in (columns, rows, exclude, long)):
            raise TypeError("`columns`, `rows`, `exclude` and `long` are for files and DataFrames. Slice an AnnData.")
        abundance = table_contents(counts)
        described = open_samples(samples, abundance.counts.index, encoding, decimal)
    else:
        sheet = read_columns(counts, "counts", "sample", encoding, decimal)
        described = open_samples(samples, text_index(sheet.cells.iloc[:, 0]), encoding, decimal)
        known = _as_frame(described)
        long = long or long_columns(sheet, known)
        sheet = widened(sheet, long) if long else labelled(sheet, "sample")
        values = _numbers(chosen(sheet, rows, columns, exclude), sheet)
        if np.isfinite(values.to_numpy()).all() and values.to_numpy().min() >= 0:  # else they are refused below
            values = only_samples(values, sheet.name) if rows is None else values
            values = only_cell_types(values, sheet.name, known.columns) if columns is None else values
        values = checked_counts(values)
        _check_rounded_percentages(values.to_numpy().sum(axis=1))
        abundance = Abundance(values, pd.DataFrame(index=values.index), "table")
    covariates = covariates_of(described, abundance.counts.index, abundance.counts.columns)
    return as_table(replace(abundance, covariates=merge_covariates(abundance.covariates, covariates)))


def _as_frame(samples: Sheet | pd.DataFrame | None) -> pd.DataFrame:
    if isinstance(samples, Sheet):
        return samples.cells.iloc[:, 1:].set_axis(samples.cells.iloc[:, 0])
    return pd.DataFrame(samples)


def _numbers(cells: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    check_size(*cells.shape)
    if len(texts := cells.columns[text_columns(cells)]):
        raise ValueError(
            f"{sheet.name} has text in {listing(texts)}, where counts belong. Leave it out with `exclude=`, or "
            "name the cell types with "
            "`columns=[...]`, and pass covariates as `samples`, which may be the same file. For a table with a row "
            "for each sample and cell type, name its columns with `long=[samples, cell types, counts]`."
        )
    values = numbers(cells, sheet, "sample")
    check_unique(
        values.index, "sample", "Rename them, or leave summaries out with `exclude=`. Or is it a `long=` table?"
    )
    return values


def _check_rounded_percentages(totals: np.ndarray) -> None:
    if len(totals) > 2 and (np.abs(totals - 100) <= 3).all():
        if (totals != 100).any():
            raise ValueError("Every row sums to about 100, so these are rounded percentages. The model needs counts.")
        warn("Every row sums to 100. That is read as 100 cells a sample; if these are percentages, pass the counts.")
