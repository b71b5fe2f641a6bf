from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from .._arguments import check_count
from .._docstrings import with_shared_parameters
from .._labels import refuse_two_spellings, warn_of_missing_as_text
from .._messages import listing, warn
from .._slots.container import Data, check_writable, holder_of, resolve
from .._slots.read.metadata import merge_covariates
from .._slots.read.obs import obs_column, obs_columns
from .._slots.store.abundance import MADE_BY, Counting, write_cell_counts


@with_shared_parameters
def cell_abundance(
    data: Data,
    sample_key: str | Sequence[str],
    cell_type_key: str,
    *,
    metadata: pd.DataFrame | str | Literal[False] | None = None,
    metadata_key: str | Sequence[str] | None = None,
    min_cells: int = 1,
    mod: str | None = None,
    key_added: str = "abundance",
    copy: bool = False,
) -> Data | None:
    """Count the cells of each type in each sample, from their labels in `obs`.

    The covariates of a sample are the `obs` columns that are constant within samples, and its row of `metadata`.
    They are read afresh whenever they are used, so they can be added or corrected later. Once cells are filtered or
    relabelled, the counts are refused until this is run again. `X` is never read.

    Parameters
    ----------
    data
        Cells, with their labels in `obs`. Cells that lack a label are left out, with a warning.
    sample_key
        The `obs` column that names the samples, or several whose combinations do, as in `"donor1_treated"`.
    cell_type_key
        The `obs` column of cell types.
    metadata
        Covariates, a row an id: a table, or the name of one in `uns`. By default `uns["patient_metadata"]` if it is
        there; `False` for none. Ids are in the table's column named `metadata_key`, or else in its index.
    metadata_key
        The `obs` column with the ids of `metadata`, such as the patient where each has several samples. By default
        `sample_key`.
    min_cells
        Samples with fewer cells are left out, and named in a warning.
    {mod}
    key_added
        Where in `uns` to store the counts.
    {copy}

    Returns
    -------
    `None`, or the copy. Sets `uns[key_added]`: the counts, the metadata and the parameters. Read it with
    :func:`~sccomp_bayes.get.abundance`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.get.abundance(adata).shape
    (36, 10)
    """
    cells = resolve(data, mod)
    check_writable(data, mod, key_added, MADE_BY, copy)
    sample_keys = _names(sample_key, "sample_key")
    if not isinstance(cell_type_key, str):
        raise TypeError(f"`cell_type_key` must be the name of an `obs` column, not a {type(cell_type_key).__name__}.")
    if cell_type_key in sample_keys:
        raise ValueError(f"{cell_type_key!r} cannot name both the samples and the cell types.")
    check_count("min_cells", min_cells, 0)
    counting = Counting(
        sample_keys,
        cell_type_key,
        max(int(min_cells), 1),
        sample_keys if metadata_key is None else _names(metadata_key, "metadata_key"),
        _entry_to_follow(cells, metadata),
    )

    counted, keys = counting.tally(cells), listing([*sample_keys, cell_type_key])
    if counted.counts.empty:
        raise ValueError(f"No sample has {counting.min_cells:,} or more cells with labels in {keys}.")
    if len(counted.counts) > 1 and counted.counts.sum(axis=1).max() == 1:
        raise ValueError(f"Every sample has a single cell. Does {listing(sample_keys)} name samples, and not cells?")
    refuse_two_spellings(cell_type_key, list(counted.counts.columns))
    table = counting.metadata(cells, metadata if isinstance(metadata, pd.DataFrame) else None)
    if table is None and metadata_key is not None:
        raise ValueError("`metadata_key` is given, but there is no table to join. Pass it as `metadata=`.")
    joined = counting.join(cells, counted, table)
    # Called for its refusal of a column on which `obs` and the metadata disagree.
    in_both = [obs_column(cells, name) for name in obs_columns(cells) if name in joined]
    merge_covariates(counted.describe(in_both)[0], joined)

    n_unlabelled, small_samples = counted.left_out()
    if n_unlabelled:
        warn(f"{n_unlabelled:,} of {cells.n_obs:,} cells lack a label in {keys}, and are not counted.")
    warn_of_missing_as_text([*counted.counts.index, *counted.counts.columns])
    if len(small_samples):
        warn(f"Samples with fewer than {min_cells:,} cells are left out: {listing(small_samples, 50)}.")
    return write_cell_counts(data, mod, key_added, counting, counted, table, copy)


def _names(key: str | Sequence[str], argument: str) -> list[str]:
    names = [key] if isinstance(key, str) else key
    if not isinstance(names, Sequence | pd.Index) or not len(names) or not all(isinstance(n, str) for n in names):
        raise TypeError(f"`{argument}` must be the name of an `obs` column, or a list of such names.")
    return list(dict.fromkeys(names))


def _entry_to_follow(cells: Data, metadata: object) -> str | None:
    if metadata is None:
        return "patient_metadata"
    if metadata is False or isinstance(metadata, pd.DataFrame):
        return None
    if not isinstance(metadata, str):
        raise TypeError(f"`metadata` must be a DataFrame or the name of one in `uns`, not a {type(metadata).__name__}.")
    if holder_of(cells, metadata) is None:
        raise KeyError(f"`metadata={metadata!r}` is not in `uns`, which has {listing(cells.uns, 20) or 'nothing'}.")
    return metadata
