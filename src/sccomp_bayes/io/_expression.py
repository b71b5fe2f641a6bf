import re
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._limits import check_limit
from .._messages import listing, warn
from .._slots.read.counts import check_unique, refuse_entries
from .._slots.store.tables import annotation_table
from ._matrix import read_matrix
from ._samples import read_samples
from ._sheet import Source

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{1,2}-(Mar|Sep|Oct|Dec|Feb|Nov|Apr)")
_SUMMARY = re.compile(r"(?i:(grand )?total|sum)|__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)")


def read_bulk(
    table: Source,
    samples: Source | None = None,
    *,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read bulk expression, a row a gene and a column a sample.

    Parameters
    ----------
    table
        Counts or TPM, not log-transformed: a CSV, TSV or Excel file, compressed or not, with the genes in its first
        column, or a DataFrame. Rows of the same gene are summed, with a warning.
    samples
        Covariates, a row a sample, as a file or a DataFrame. Rows are matched by name, in any order.
    decimal
        The decimal mark of the files. Needed only where they leave it open, as `1,234` does.
    encoding
        The encoding of text files.

    Returns
    -------
    Samples × genes, for :func:`~sccomp_bayes.tl.blend`. `obs` has the covariates, and `var` any columns of text that
    come before the first sample, such as gene symbols.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> genes_in_rows = scb.datasets.simulated_bulk().to_df().T
    >>> scb.io.read_bulk(genes_in_rows).shape
    (40, 400)
    """
    values, var = _read_expression(table, "sample", encoding, decimal)
    obs = read_samples(samples, values.columns, values.index, encoding, decimal)
    return AnnData(np.array(values.T, order="C"), obs=annotation_table(obs), var=var)


def read_references(table: Source, *, decimal: Literal[".", ","] | None = None, encoding: str = "utf-8-sig") -> AnnData:
    """Read reference profiles, a row a gene and a column a profile.

    Parameters
    ----------
    table
        Expression that is not log-transformed, as a file or DataFrame like that of :func:`read_bulk`. A column is named
        `<cell type>`, or `<cell type>|<reference>` where a type has several profiles; the last `|` divides the two.
    decimal
        The decimal mark of the file. Needed only where it leaves it open, as `1,234` does.
    encoding
        The encoding of a text file.

    Returns
    -------
    Profiles × genes, for :func:`~sccomp_bayes.tl.blend`, with the `obs` columns `cell_type` and `reference`. A column
    that names no reference belongs to the one called `"reference"`.

    Examples
    --------
    >>> import pandas as pd
    >>> import sccomp_bayes as scb
    >>> table = pd.DataFrame({"B|d1": [90, 2], "B|d2": [70, 1], "T|d1": [3, 80]}, index=["CD79A", "CD3E"])
    >>> scb.io.read_references(table).obs["cell_type"].tolist()
    ['B', 'B', 'T']
    """
    values, var = _read_expression(table, "profile", encoding, decimal)
    names = values.columns
    check_limit("reference profiles", len(names), "Are genes in rows? Pool single cells with `tl.reference_profiles`.")
    parts = [[part.strip() for part in name.rsplit("|", 1)] if "|" in name else [name, "reference"] for name in names]
    if incomplete := [name for name, pair in zip(names, parts, strict=True) if not all(pair)]:
        raise ValueError(f"The columns {listing(incomplete)} need a cell type before the '|' and a reference after it.")
    if renamed := [name for name in names if (match := re.fullmatch(r"(.+)\.\d+", name)) and match[1] in names]:
        warn(
            f"The columns {listing(renamed)} are read as cell types of their own, but look like repeated names that R "
            "or pandas numbered. Name several profiles of one type '<cell type>|<reference>'."
        )
    obs = pd.DataFrame(parts, index=names, columns=["cell_type", "reference"])
    obs = obs.apply(lambda column: pd.Categorical(column, column.unique()))
    return AnnData(np.array(values.T, order="C"), obs=annotation_table(obs), var=var)


def _read_expression(
    table: Source, column: str, encoding: str, decimal: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes x columns with each gene once, and what else the table says of the genes."""
    matrix = read_matrix(table, "table", "gene", encoding, decimal)
    values, notes = matrix.values, matrix.notes
    if summaries := [gene for gene in values.index if _SUMMARY.fullmatch(gene)]:
        warn(f"The rows {listing(summaries)} of {matrix.name} are totals and not genes, and are left out.")
        values, notes = values.drop(summaries), notes.drop(summaries)
    array = values.to_numpy()
    fix = "Name several profiles of one type '<cell type>|<reference>'." if column == "profile" else "Rename them."
    check_unique(values.columns, column, fix)
    if not (array.min(initial=0) >= 0 and array.max(initial=0) < np.inf):
        refuse_entries(values, np.isnan(array), f"{matrix.name} lacks a value", "Fill it in, or remove that gene.")
        linear = "Expression must be counts or TPM, not scaled or log-transformed."
        refuse_entries(values, np.isinf(array), f"{matrix.name} has an infinite value", linear)
        refuse_entries(values, array < 0, f"{matrix.name} has a negative value", linear)
    if dates := [gene for gene in values.index if _DATE.fullmatch(gene)]:
        warn(f"The genes {listing(dates)} look like names that a spreadsheet turned into dates.")
    if (repeats := values.index.duplicated()).any():
        genes = values.index[repeats].unique()
        warn(f"{repeats.sum():,} rows of {matrix.name} repeat a gene, and were added to its first: {listing(genes)}.")
        notes = notes[~repeats]
        summed = array[~repeats]
        np.add.at(summed, notes.index.get_indexer(values.index[repeats]), array[repeats])
        values = pd.DataFrame(summed, notes.index, values.columns, copy=False)
    return values, annotation_table(notes)
