from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from .._arguments import check_share
from .._compute.tasks import Workers
from .._deconvolution.inputs.samples import sample_batches
from .._deconvolution.results.expression import split_by_type
from .._deconvolution.results.fits import checksums
from .._docstrings import with_shared_parameters
from .._labels import as_list, text_index
from .._limits import check_limit
from .._messages import listing, muted
from .._regression.design.formula import parse_formula
from .._regression.design.study import Study, prepare_study
from .._regression.design.variables import refuse_missing
from .._slots.container import Data, resolve
from .._slots.read.bulk import Bulk, match_bulk
from .._slots.read.references import ReferenceInput
from .._slots.store.abundance import Abundance, read_abundance
from .._slots.store.deconvolution import KEY, Blend, read_blend

_LEAST_LEVEL = 0.05  # of a gene that is tested; the average gene is 1
_SPARE_SAMPLES = 4


@with_shared_parameters
def cell_type_expression(
    data: Data,
    references: ReferenceInput,
    *,
    cell_types: str | Iterable[str] | None = None,
    genes: str | Iterable[str] | None = None,
    mod: str | None = None,
    key: str = KEY,
) -> pd.DataFrame:
    """Each sample's expression, divided among its cell types.

    A gene's reads go to the types in proportion to what the fit expects of each. So a change in a gene that several
    types express is spread over all of them: the data cannot say which one changed.

    **Do not test these values between groups.** They follow the fractions, so if only abundance changes, about half
    of all genes seem to differ in every type. :func:`differential_expression` is the test.

    Parameters
    ----------
    {unchanged_data}
    {own_references}
    cell_types
        The cell types to return, by default all.
    genes
        The genes to return, by default all that are in use.
    {mod}
    {key}

    Returns
    -------
    A row for each `sample` and `cell_type` (the two levels of the index) and a column for each gene, in the samples'
    own unit and not rounded. Over all types, a sample's rows add up to the sample.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> scb.get.cell_type_expression(bulk, references).xs("NK", level="cell_type").shape
    (40, 400)
    """
    blend = read_blend(resolve(data, mod), key)
    types, bulk = _positions(cell_types, blend.cell_types, "cell types"), _samples_of_fit(blend, references)
    names = text_index(bulk.gene_names)
    columns = _positions(genes, names, "genes in use")
    shape = (len(blend.samples), len(types), len(columns))
    check_limit("expression values", math.prod(shape), "Choose `cell_types` or `genes`, or slice the samples.")

    expression = np.empty(shape)
    for rows, values in _unchanged_values(blend, bulk):
        expression[rows] = split_by_type(values, blend.fits.weights[rows], bulk.library, types, columns)
    index = pd.MultiIndex.from_product([blend.samples, blend.cell_types[types]], names=["sample", "cell_type"])
    return pd.DataFrame(expression.reshape(len(index), len(columns)), index, names[columns], copy=False)


@with_shared_parameters
def differential_expression(
    data: Data,
    references: ReferenceInput,
    covariate: str,
    *,
    adjust: str | Sequence[str] | None = None,
    fdr: float = 0.05,
    n_jobs: int | None = None,
    mod: str | None = None,
    key: str = KEY,
) -> pd.DataFrame:
    """Find the genes whose expression changes within a cell type.

    A change in one type shows most in the samples that have most of that type. So this needs fractions that vary
    between the samples of a group, and several samples for each cell type. A change of abundance alone is not called.

    Parameters
    ----------
    {unchanged_data}
    {own_references}
    covariate
        A column of `obs`: a number, or groups, which are compared with the first. `C(disease, "control")` names another
        baseline.
    adjust
        Further columns, such as sex, batch, or the donor in a paired design. They may change a gene in all types alike.
    fdr
        The false discovery rate at which changes are `selected`.
    {n_jobs}
    {mod}
    {key}

    Returns
    -------
    A row for each `covariate`, `cell_type` and `gene`. Genes under a twentieth of the average gene are left out.

    `baseline`
        The gene's counts per million in this type: in the baseline group, or at a number's mean.
    `change`, `std_error`
        The change in those counts per million: against the baseline, or for one standard deviation of a number.
    `log2_fold_change`
        The same as a ratio, with a little added to both sides so that a gene which is switched on has one.
    `p_value`, `q_value`, `selected`
        The test of the change, its false discovery rate over all types and genes, and whether that is within `fdr`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> int(scb.get.differential_expression(bulk, references, "disease")["selected"].sum())
    0
    """
    from .._deconvolution.results.cohort import make_comparable  # loads the deconvolution's kernels
    from .._deconvolution.results.differential import changes_by_type

    check_share("fdr", fdr, 0.05)
    target, workers = resolve(data, mod), Workers(n_jobs)
    blend, abundance = read_blend(target, key), read_abundance(target, key, data)
    if (evidence := abundance.evidence()) is None:
        raise ValueError(
            "This deconvolution lacks its genes' residuals, as in release 0.1.0. Run `scb.tl.blend` again."
        )
    study = _one_covariate(abundance, covariate, adjust)
    rows, problem = abundance.counts.index.get_indexer(study.counts.index), study.problem
    evidence, tested = replace(evidence, remains=evidence.remains.take(rows)), ~problem.forced
    _check_samples(len(rows), len(blend.cell_types), problem.forced)

    bulk = _samples_of_fit(blend, references)
    check_limit("expression values", len(blend.samples) * len(blend.genes), "Slice the samples.")
    values = np.empty((len(blend.samples), len(blend.genes)), np.float32)
    for places, batch in _unchanged_values(blend, bulk):
        values[places] = batch / batch.mean(axis=1, keepdims=True)
    values = values[rows]
    genes = np.flatnonzero(values.mean(axis=0) > _LEAST_LEVEL)
    read = (blend.fits.is_counts * len(blend.genes) / blend.fits.total)[rows]
    found = make_comparable(evidence, problem.x, tested, problem.groups)
    doubt = np.sqrt(found.systematic.diagonal(axis1=1, axis2=2)[:, tested])
    x, others = problem.x[:, tested], problem.x[:, ~tested]
    changes = changes_by_type(values[:, genes], found.amounts, x, others, read, doubt, workers)

    axes = {"covariate": [effect.name for effect in study.design.effects()], "cell_type": blend.cell_types}
    axes["gene"] = text_index(bulk.gene_names[genes])
    table = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    q_value = stats.false_discovery_control(changes.p_value.reshape(tested.sum(), -1), axis=1)
    per_million = 1e6 / len(blend.genes)
    return table.astype({name: pd.CategoricalDtype(labels) for name, labels in axes.items()}).assign(
        baseline=per_million * changes.baseline.ravel(),
        change=per_million * changes.change.ravel(),
        std_error=per_million * changes.error.ravel(),
        log2_fold_change=changes.log2_fold_change.ravel(),
        p_value=changes.p_value.ravel(),
        q_value=q_value.ravel(),
        selected=q_value.ravel() <= fdr,
    )


def _one_covariate(abundance: Abundance, covariate: str, adjust: str | Sequence[str] | None) -> Study:
    """The design in treatment coding, with the regression's checks of it."""
    formula = parse_formula(covariate, adjust, abundance.covariates.columns)
    tested = [term for term, adjusted in zip(formula.terms, formula.adjusted, strict=True) if not adjusted]
    if formula.random or len(tested) != 1 or len(tested[0]) != 1:
        raise ValueError(
            f"`covariate` must be one column, not {covariate!r}. Put others, and the donor of paired samples, in "
            "`adjust`. Sum the samples of a donor who is in one group only."
        )
    for _, values in abundance.covariates.filter(formula.columns).items():
        refuse_missing(values, "Fill it in, or slice the object to the other samples.")
    prepare = partial(prepare_study, abundance.counts, abundance.covariates, formula, varying={})
    with muted():  # only the default model looks for units
        units = prepare("robust").params["added_groupings"]
    if units:
        raise ValueError(
            f"Samples that share {listing(units)} are alike, and are no independent replicates. If they are in "
            "different groups, put that column in `adjust`. Otherwise sum them, and run `scb.tl.blend` again."
        )
    return prepare("published", add_random=False)


def _check_samples(n_samples: int, n_types: int, forced: np.ndarray) -> None:
    if n_samples < (needed := n_types * (1 + (~forced).sum()) + forced.sum() + _SPARE_SAMPLES):
        raise ValueError(
            f"Each of the {n_types} cell types gets a level and a change of its own, which takes at least {needed} "
            f"samples, and there are {n_samples}. Merge cell types with `rename=` in `scb.tl.blend`."
        )


def _samples_of_fit(blend: Blend, references: ReferenceInput) -> Bulk:
    params = blend.params
    bulk = match_bulk(
        blend.holder, blend.own_references(references), params["layer"], params["use_raw"], params["gene_key"]
    )
    if not np.array_equal(bulk.library.genes, blend.genes):
        raise ValueError(
            "The samples' genes were filtered, reordered or renamed since the fit. Run `scb.tl.blend` again."
        )
    return bulk


def _unchanged_values(blend: Blend, bulk: Bulk) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the results' rows, each with those samples' values on the genes in use."""
    places, start = np.argsort(bulk.rows), 0
    for values, _ in sample_batches(bulk.matrix, bulk.samples, bulk.select, 64):
        rows = places[start : start + len(values)]
        if (changed := ~np.isclose(checksums(values), blend.fits.checksum[rows], rtol=1e-6, atol=0)).any():
            raise ValueError(
                f"The values of the samples {listing(blend.samples[rows[changed]])} have changed since the fit, as "
                "after normalising. Keep the counts in a layer, and run `scb.tl.blend` again with `layer=`."
            )
        yield rows, values
        start += len(values)


def _positions(chosen: str | Iterable[str] | None, labels: pd.Index, what: str) -> np.ndarray:
    if chosen is None:
        return np.arange(len(labels))
    wanted = text_index(as_list(chosen))
    positions = labels.get_indexer(wanted)
    if (positions < 0).any():
        raise KeyError(f"{listing(wanted[positions < 0])} are not among the {what}, which are {listing(labels)}.")
    return positions
