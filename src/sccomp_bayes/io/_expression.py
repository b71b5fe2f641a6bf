import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._docstrings import with_shared_parameters
from .._genes import Genes
from .._labels import text_index
from .._limits import check_limit
from .._messages import listing, warn
from .._slots.read.counts import check_unique, refuse_entries
from .._slots.store.tables import annotation_table
from ._genes import expression
from ._matrix import Names, read_columns
from ._samples import covariates_of, open_samples
from ._sheet import Source

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{1,2}-(Mar|Sep|Oct|Dec|Feb|Nov|Apr)")


@with_shared_parameters
def read_bulk(
    table: Source | Iterable[str | PathLike[str]] | Mapping[str, Source],
    samples: Source | None = None,
    *,
    columns: Names = None,
    exclude: Names = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read bulk expression, a row a gene and a column a sample.

    Parameters
    ----------
    table
        Counts or TPM, not log-transformed: a CSV, TSV or Excel file, compressed or not, with the genes in its first
        column, or a DataFrame. Rows of the same gene are summed, with a warning. Or a list of files with one sample
        each, as salmon, kallisto, RSEM, STAR, HTSeq and the GDC write them. Those samples are named after their files,
        or after their folders where the files' names are alike; a mapping of names to files names them as you like.
    {samples}
    columns
        The samples to read. For files with one sample each, the measure to read, such as `"TPM"`; by default counts.
    {exclude}
    {decimal}
    {encoding}

    Returns
    -------
    Samples × genes, for :func:`~sccomp_bayes.tl.blend`. `obs` has the covariates, and `var` the columns that describe
    genes, such as symbols and lengths.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> genes_in_rows = scb.datasets.simulated_bulk().to_df().T
    >>> scb.io.read_bulk(genes_in_rows).shape
    (40, 400)
    """
    if isinstance(table, str | PathLike | pd.DataFrame) or not isinstance(table, Iterable):
        values, notes = _read_expression(table, columns, exclude, "sample", encoding, decimal)
    else:
        values, notes = _read_each(
            table if isinstance(table, Mapping) else _named(table), columns, exclude, encoding, decimal
        )
    obs = covariates_of(open_samples(samples, values.columns, encoding, decimal), values.columns, values.index)
    return _as_anndata(values, obs, notes)


@with_shared_parameters
def read_references(
    table: Source,
    *,
    columns: Names = None,
    exclude: Names = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> AnnData:
    """Read reference profiles, a row a gene and a column a profile.

    Parameters
    ----------
    table
        Expression that is not log-transformed, as a file or DataFrame like that of :func:`read_bulk`. A column is named
        `<cell type>`, or `<cell type>|<reference>` where a type has several profiles; the last `|` divides the two.
    columns
        The profiles to read. By default every column that does not describe the genes.
    {exclude}
    {decimal}
    {encoding}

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
    values, notes = _read_expression(table, columns, exclude, "profile", encoding, decimal)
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
    return _as_anndata(values, obs, notes)


def _as_anndata(values: pd.DataFrame, obs: pd.DataFrame, notes: pd.DataFrame) -> AnnData:
    matrix = np.require(values.to_numpy().T, requirements=["C", "W"])
    return AnnData(matrix, obs=annotation_table(obs), var=annotation_table(notes))


def _named(files: Iterable[str | PathLike[str]]) -> dict[str, Path]:
    """Each file under the shortest of its names that tells it from the others."""
    paths = [Path(file).expanduser().absolute() for file in files]
    stems = [re.sub(r"[._]?ReadsPerGene$", "", path.name.split(".")[0]) for path in paths]
    for names in (stems, [path.parent.name for path in paths], [path.name for path in paths]):
        if all(names) and len(set(names)) == len(paths):
            return dict(zip(names, paths, strict=True))
    raise ValueError("Neither the files' names nor their folders tell them apart. Pass a mapping of names to files.")


def _read_each(
    files: Mapping[str, Source], columns: Names, exclude: Names, encoding: str, decimal: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes × samples from a table for each sample, and what the first says of the genes."""
    if not files:
        raise ValueError("The list of files is empty. Check the folder and the pattern that it was made with.")
    for place, (name, file) in enumerate(files.items()):
        values, described = _read_expression(file, columns, exclude, "sample", encoding, decimal, of_one=True)
        if values.shape[1] > 1:
            raise ValueError(
                f"The file of {name!r} has {listing(values.columns)}. Name the one to read with `columns=`."
            )
        if not place:
            check_limit("values in an expression file", len(values) * len(files), "Read the files in several parts.")
            notes, matrix = described, np.empty((len(values), len(files)), order="F")
        if not values.index.equals(notes.index) and len(differing := values.index.symmetric_difference(notes.index)):
            raise ValueError(
                f"The files of {next(iter(files))!r} and {name!r} differ in the genes {listing(differing)}. "
                "Quantify all samples against the same annotation."
            )
        matrix[:, place] = values.iloc[:, 0].reindex(notes.index)
    return pd.DataFrame(matrix, notes.index, text_index(files), copy=False), notes


def _read_expression(
    table: Source, columns: Names, exclude: Names, column: str, encoding: str, decimal: str | None, of_one: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes × columns with each gene once, and what else the table says of the genes."""
    sheet = read_columns(table, "table", "gene", encoding, decimal)
    values, notes = expression(sheet, columns, exclude, of_one=of_one)
    array = values.to_numpy()
    fix = "Name several profiles of one type '<cell type>|<reference>'." if column == "profile" else "Rename them."
    check_unique(values.columns, column, fix)
    if not (array.min(initial=0) >= 0 and array.max(initial=0) < np.inf):
        refuse_entries(values, np.isnan(array), f"{sheet.name} lacks a value", "Fill it in, or remove that gene.")
        linear = "Expression must be counts or TPM, not scaled or log-transformed."
        refuse_entries(values, np.isinf(array), f"{sheet.name} has an infinite value", linear)
        refuse_entries(values, array < 0, f"{sheet.name} has a negative value", linear)
    if dates := [gene for gene in values.index if _DATE.fullmatch(gene)]:
        warn(f"The genes {listing(dates)} look like names that a spreadsheet turned into dates.")
    if not values.index.is_unique:
        genes = Genes.of(values.index.to_numpy(object), f"rows of {sheet.name}")
        summed = genes.selection(genes.ids)
        notes = notes.iloc[summed.first]
        values = pd.DataFrame(summed(array.T).T, notes.index, values.columns, copy=False)
    return values, notes
