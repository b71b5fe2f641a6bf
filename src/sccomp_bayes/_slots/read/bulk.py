"""Bulk samples matched with references: what a fit starts from, and what is computed from it later."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._deconvolution.inputs.library import GeneMismatchError, Library, build_library
from ..._genes import Genes, Selection
from ..._labels import text_index
from ..._limits import check_limit
from ..._messages import listing
from ..container import Data
from .counts import check_unique
from .expression import gene_names, read_expression
from .references import References


@dataclass(frozen=True)
class Bulk:
    """An unread matrix, and how its columns become the library's genes.

    `gene_names` is what the samples call those genes. `rows` gives each row of the results its row of the matrix.
    """

    matrix: Any
    samples: np.ndarray
    rows: np.ndarray
    select: Selection
    gene_names: np.ndarray
    library: Library


def match_bulk(data: Data, references: References, layer: str | None, use_raw: bool, gene_key: str | None) -> Bulk:
    """Find the samples' matrix, and the genes that it shares with the references."""
    expression = read_expression(data, layer, use_raw)
    n_samples, n_genes = expression.matrix.shape
    if not n_samples or not n_genes:
        raise ValueError(f"`data` has {n_samples} samples and {n_genes} genes: there is nothing to deconvolve.")
    samples = text_index(expression.owner.obs_names)
    if gene_key is not None and not any(gene_key in var for var in [expression.var, *references.gene_tables]):
        raise KeyError(f"`gene_key={gene_key!r}` is a `var` column of neither the samples nor the references.")
    names = gene_names(expression.var, gene_key)
    genes = Genes.from_names(names, "the samples")
    try:
        library = build_library(references.studies, genes.ids, references.cell_types)
    except GeneMismatchError as error:
        raise ValueError(f"{error} {_remedy(samples, expression.var, references)}") from None
    check_limit("samples", n_samples, "Deconvolve them in parts: a sample's result does not depend on the others.")

    rows = np.arange(n_samples)
    if expression.owner is not data and not samples.equals(text_index(data.obs_names)):
        check_unique(samples, "sample", "Call `obs_names_make_unique()`.")
        if (rows := samples.get_indexer(text_index(data.obs_names))).min() < 0:
            raise ValueError("The modality with the genes lacks some of this MuData's samples. Name it with `mod=`.")
    select = genes.selection(library.genes)
    return Bulk(expression.matrix, samples.to_numpy(), rows, select, names[select.first], library)


def _remedy(samples: pd.Index, var: pd.DataFrame, references: References) -> str:
    """Look for the genes where they may be instead."""

    def agree(left: np.ndarray, right: np.ndarray) -> bool:
        left_ids, right_ids = ({name.split(".")[0] for name in names} for names in (left, right))
        return 2 * len(left_ids & right_ids) > min(len(left_ids), len(right_ids))

    wanted = [study.gene_names for study in references.studies]
    if any(agree(samples.to_numpy(), names) for names in wanted):
        return "The gene names are on the other axis, in `obs_names`: transpose the samples with `.T`."
    for column in dict.fromkeys(name for table in [var, *references.gene_tables] for name in table.columns):
        if all(agree(gene_names(var, column), gene_names(table, column)) for table in references.gene_tables):
            return f"The `var` column {listing([column])} has ids that match: pass `gene_key={column!r}`."
    return "Give both the same kind of id, from the same species, as `var_names` or in a `var` column `gene_key`."
