from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._arguments import check_count, check_option, seed_sequence
from .._compute.tasks import Workers, single_threaded_blas
from .._deconvolution.estimate import Model
from .._deconvolution.fit import batch_size, fit_samples
from .._deconvolution.inputs import sizes as size_step
from .._deconvolution.inputs.cell_types import refuse_split_types
from .._deconvolution.inputs.samples import sample_batches
from .._deconvolution.published.model import Published
from .._deconvolution.results.fits import Evidence
from .._deconvolution.results.notices import report_fit, report_references
from .._deconvolution.robust.model import Robust
from .._docstrings import with_shared_parameters
from .._slots.container import Data, resolve, store
from .._slots.read.bulk import match_bulk
from .._slots.read.references import ReferenceInput, by_label, read_references
from .._slots.store.abundance import blend_mark, check_markable
from .._slots.store.deconvolution import KEY, check_blend_writable, seal_blend, seal_evidence


@with_shared_parameters
def blend(
    data: Data,
    references: ReferenceInput,
    *,
    model: Literal["robust", "published"] = "robust",
    method: Literal["map", "em", "gibbs"] = "map",
    cell_sizes: Mapping[str, float] | pd.Series | None = None,
    rename: Mapping[str, str] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    gene_key: str | None = None,
    priors: Mapping[str, Any] | None = None,
    n_draws: int = 2000,
    n_warmup: int = 500,
    rng: int | np.random.Generator | np.random.SeedSequence | None = 0,
    n_jobs: int | None = None,
    executor: Any = None,
    mod: str | None = None,
    key_added: str = KEY,
    copy: bool = False,
) -> Data | None:
    """Estimate the fractions of cell types in bulk RNA-seq samples.

    Each sample gets its own profile of each type, blended from all of that type's references (Huang et al., 2025). Pass
    every reference that you have: no markers, normalisation or batch correction are needed. A sample's result does
    not depend on the other samples. Afterwards :func:`dm_regression` works on the same object.

    Parameters
    ----------
    data
        Samples × genes, as counts or TPM, not log-transformed. The matrix may be sparse, backed or a Dask array.
    references
        Profiles × genes from :func:`reference_profiles` or :func:`~sccomp_bayes.io.read_references`, or a list of
        them. They may differ in their genes, cell types and units. NaN marks a gene that a profile did not measure.
    model
        `"robust"` fits relative errors on the genes that tell the types apart, and sets aside references that do not
        resemble the sample. `"published"` is the paper's multinomial model.
    method
        For the published model: `"map"` finds the posterior mode under flat priors by Newton steps; `"em"` is the
        paper's EM algorithm; `"gibbs"` is its sampler, which needs counts and gives posterior means.
    cell_sizes
        RNA per whole cell of each type, in any unit. By default they come from the references' cells, with each
        reference's depth taken out. If only some types are given, they must be in the unit of the references' sizes,
        which stand in for the rest. `"unknown"` may give the size of the cells that have no reference. Without any
        sizes, the cell fractions are RNA fractions, and a warning says so.
    rename
        New names for the references' cell types, such as `{"B cells": "B", "CD4 T": "T", "CD8 T": "T"}`, to join
        studies or merge subtypes. Without it, types that no reference has both of, and that seem to be the same or
        nested, are refused. `{}` keeps them apart.
    layer
        The layer that holds the samples' expression, in place of `X`.
    use_raw
        Take the samples' expression from `raw`.
    gene_key
        A `var` column to match genes by, in whichever of the samples and references have it. The versions of Ensembl
        ids are ignored, and repeated genes are added up.
    priors
        For `"em"` and `"gibbs"`, the Dirichlet parameters `"alpha"` of the fractions (a number, or one for each cell
        type) and `"beta"` of the references' weights. The defaults are 1.00001 for EM and 0.01 for Gibbs.
    n_draws
        Draws that the Gibbs sampler keeps.
    n_warmup
        Draws that it discards first.
    rng
        Seed of the Gibbs sampler. The other methods are not random.
    {n_jobs}
    executor
        A :class:`concurrent.futures.Executor` or a Dask `Client` that runs the batches of samples.
    {mod}
    key_added
        The name of the result, in place of `blend` in the slots below.
    {copy}

    Returns
    -------
    `None`, or the copy. Read the result with :func:`~sccomp_bayes.get.fractions`.

    `obsm["X_blend"]`
        Cell fractions, samples × types, each row summing to 1.
    `obsm["blend_weights"]`, `obsm["blend_fit"]`
        Each profile's share of a sample's RNA; the sample's fit and standard errors.
    `uns["blend"]`
        The labels of those columns, the genes in use, and the parameters.
    `obsm["blend_markers"]`, `uns["blend_markers"]` and their neighbours
        The markers' residuals and profiles, by which a regression tells expression from abundance.
    `uns["abundance"]`
        Marks the object's samples × cell types table: the result under the default key if there is one, else this one.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.datasets.simulated_bulk()
    >>> scb.tl.blend(bulk, references)
    >>> scb.get.fractions(bulk).shape
    (40, 10)
    """
    target, workers = resolve(data, mod), Workers(n_jobs, executor)
    _check_options(model, method, priors, n_draws, n_warmup)
    check_blend_writable(data, mod, key_added, copy)
    check_markable(data, mod, key_added, copy)
    seed = int(np.random.default_rng(seed_sequence(rng)).integers(2**63))
    given = read_references(references, gene_key, rename)
    bulk = match_bulk(target, given, layer, use_raw, gene_key)
    library = bulk.library
    if rename is None:
        refuse_split_types(library, given.studies)
    sizes = size_step.cell_sizes(library, by_label(cell_sizes, "cell_sizes"))

    params: dict[str, Any] = {"model": model, "method": method, "layer": layer, "use_raw": bool(use_raw)}
    params |= {"gene_key": gene_key, "rename": given.rename, "references": given.fingerprint()}
    fitter: Model
    with single_threaded_blas():  # its threads would spin for longer than the set-up takes
        if model == "robust":
            fitter = Robust(library)
        else:
            fitter = Published(library, method, by_label(priors, "priors"), int(n_draws), int(n_warmup))
            params["priors"] = {"alpha": fitter.priors.alpha.tolist(), "beta": fitter.priors.beta}
    if method == "gibbs":
        params |= {"n_draws": int(n_draws), "n_warmup": int(n_warmup), "seed": seed}
    params["measures_unknown"] = fitter.survey.unknown_cells.measurable

    size = batch_size(fitter) if method == "map" else 1
    batches = sample_batches(bulk.matrix, bulk.samples, bulk.select, size, need_counts=method == "gibbs")
    outcome = fit_samples(fitter, sizes, batches, size, len(bulk.samples), seed, workers)
    report_references(library)
    report_fit(outcome.fits, outcome.confused, bulk.samples, library.cell_types)
    markers, remains = fitter.survey.markers, outcome.remains.take(bulk.rows)
    means = markers.means.take(markers.genes, axis=1)
    evidence = Evidence(list(library.cell_types), means, markers.importance, sizes.values, remains)
    result = seal_blend(key_added, library, sizes, outcome.fits.take(bulk.rows), params)
    return store(data, mod, [result, seal_evidence(key_added, evidence), blend_mark(target, key_added)], copy)


def _check_options(model: str, method: str, priors: object, n_draws: int, n_warmup: int) -> None:
    check_option("model", model, ["robust", "published"])
    check_option("method", method, ["map", "em", "gibbs"])
    if model == "robust" and method != "map":
        raise ValueError(f"`method={method!r}` is an algorithm of the paper's model. Add `model='published'`.")
    if priors is not None and method == "map":
        raise ValueError("`priors` need `model='published'` with `method='em'` or `method='gibbs'`.")
    check_count("n_draws", n_draws, 1)
    check_count("n_warmup", n_warmup, 0)
