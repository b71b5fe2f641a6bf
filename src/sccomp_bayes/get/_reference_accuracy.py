from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._arguments import seed_sequence
from .._deconvolution.inputs.library import build_library
from .._genes import Genes
from .._messages import listing, logger, muted, warn
from .._slots.read.references import ReferenceInput, read_references
from ._concordance import agreement

_NOTE = (
    "These mixtures are made from the references themselves. Real bulk samples come from another platform and hold "
    "other cells, so they do worse, often by several times."
)


def reference_accuracy(
    references: ReferenceInput,
    *,
    rename: Mapping[str, str] | None = None,
    gene_key: str | None = None,
    rng: int | np.random.Generator | np.random.SeedSequence | None = 0,
) -> pd.DataFrame:
    """How well these references tell their cell types apart, before any bulk sample is seen.

    Each reference in turn, twelve at most, is left out. Its profiles are mixed in random shares, and the default model
    deconvolves the mixtures with the other references. **Real bulk samples do worse.** Use this to find the types that
    should be merged, not as the accuracy of a study.

    Parameters
    ----------
    references
        As for :func:`~sccomp_bayes.tl.blend`, with at least two references that have several cell types each.
    rename
        New names for cell types, to see what merging some of them gains.
    gene_key
        A `var` column to match genes by.
    rng
        Seed of the mixtures.

    Returns
    -------
    A row for each cell type and a last row `"mean"`, with the columns of :func:`concordance` for fractions of RNA. A
    type that only one reference has cannot be judged, and has NaN. `confused_with` names the type whose errors mirror
    this one's, if there is one. `attrs["misassigned"]` is the mean share of a mixture that went to a wrong type, and
    `attrs["note"]` repeats the caution above.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bool(scb.get.reference_accuracy(references).loc["mean", "ccc"] > 0.9)
    True
    """
    from .._deconvolution.results.self_test import left_out_mixtures  # loads the deconvolution's kernels

    given = read_references(references, gene_key, rename)
    with muted():  # each study's repeated genes are named once, below
        genes = Genes.from_names(np.concatenate([study.gene_names for study in given.studies]), "the references").ids
    library = build_library(given.studies, genes, given.cell_types)
    parts = list(left_out_mixtures(library, np.random.default_rng(seed_sequence(rng))))
    if not parts:
        raise ValueError(
            "No reference can be left out: that takes one with at least two cell types which other references have "
            "too. Give `scb.tl.reference_profiles` a `reference_key`, such as the donor."
        )
    truth, found = (pd.DataFrame(np.concatenate(part), columns=library.cell_types) for part in zip(*parts, strict=True))
    if (untested := truth.isna().all()).any():
        warn(f"The cell types {listing(truth.columns[untested])} cannot be left out with a reference, and are NaN.")
    errors = found - truth.fillna(0)
    table = agreement(found, truth)
    table["confused_with"] = _mirrors(errors).where(~untested)
    table.attrs = {"misassigned": float(errors.abs().sum(axis=1).mean() / 2), "note": _NOTE}
    logger.warning(_NOTE)
    return table


def _mirrors(errors: pd.DataFrame) -> pd.Series:
    """For each type with notable errors, the one that gains most of what it loses, and loses most of what it gains."""
    products = errors.T @ errors
    size = np.sqrt(np.diag(products)) + 1e-12
    mirrored = products / np.outer(size, size)
    return mirrored.idxmin().where((mirrored.min() < -0.7) & (errors.abs().mean() > 0.1 / errors.shape[1]))
