"""What a samples x cell types table must be before it is taken for counts of cells."""

import numpy as np
import pandas as pd

from ..._limits import check_limit
from ..._messages import listing


def check_size(n_samples: int, n_types: int) -> None:
    """Refuse a table that is empty, or too large to be one of cell types."""
    if not n_samples or not n_types:
        raise ValueError(f"The count table has {n_samples} samples and {n_types} cell types: there is nothing to use.")
    check_limit("samples", n_samples, "For a row a cell, use `scb.tl.cell_abundance`.")
    check_limit("cell types", n_types, "For a column a gene, use `scb.io.read_bulk` and `scb.tl.blend`.")
    check_limit("counts", n_samples * n_types, "Use coarser cell types, or fewer samples.")


def check_unique(labels: pd.Index, what: str, fix: str) -> None:
    """Refuse repeated labels, which results could not be told apart by."""
    if not labels.is_unique:
        raise ValueError(f"More than one {what} is named {listing(labels[labels.duplicated()].unique())}. {fix}")


def refuse_entries(table: pd.DataFrame, bad: np.ndarray, problem: str, fix: str) -> None:
    """If any entry is `bad`, name the first."""
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        value, n_more = table.iat[row, column], int(bad.sum()) - 1
        shown = f" ({value!r})" if isinstance(value, str) else "" if pd.isna(value) else f" ({value})"
        raise ValueError(
            f"{problem} in row {table.index[row]!r}, column {table.columns[column]!r}{shown}"
            f"{f', and {n_more:,} more' if n_more else ''}. {fix}"
        )


def checked_counts(counts: pd.DataFrame, *, whole: bool = True) -> pd.DataFrame:
    """`counts`, unless they are not counts. Only the effective counts of a deconvolution need not be `whole`."""
    check_unique(counts.index, "sample", "Rename them; `anndata.concat` does so with `index_unique='-'`.")
    check_unique(counts.columns, "cell type", "Rename them, or add them up.")
    values = counts.to_numpy()
    refuse_entries(counts, np.isnan(values), "A count is missing", "Write 0 where no cell was seen.")
    raw = "The model needs numbers of cells that were not normalised, scaled or log-transformed."
    refuse_entries(counts, np.isinf(values), "A count is infinite", raw)
    refuse_entries(counts, values < 0, "A count is negative", raw)
    totals = values.sum(axis=1)
    if not totals.any():
        raise ValueError("Every count is 0: there is nothing to use.")
    if not whole:
        return counts

    rounded = values.round()
    fractional = np.abs(values - rounded) > 1e-6
    for total, name in [(1, "proportions"), (100, "percentages")]:
        if (fractional.any() or total == 1) and np.allclose(totals[totals > 0], total, rtol=0.03):
            raise ValueError(
                f"Every row sums to {total}, so these are {name}. The model needs counts of cells, which tell how "
                "precise each proportion is. For deconvolved samples, run `scb.tl.blend` and pass that object."
            )
    refuse_entries(counts, fractional, "A count is fractional", raw)
    refuse_entries(counts, values > 2**53, "A count is too large to be one", raw)
    return pd.DataFrame(rounded, counts.index, counts.columns)
