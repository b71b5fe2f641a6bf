"""A regression's study of deconvolved samples, guarded against changes of expression that pass for abundance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._messages import listing, warn
from .._regression.design.study import Study
from .._slots.store.abundance import Abundance

_NOTABLE_ERROR = 0.05  # in a log abundance
_BEYOND_CHANCE = {"robust": 1.4, "published": 1.2}  # the default model allows for the error whether it is told or not


def guarded(study: Study, abundance: Abundance) -> Study:
    """The study with its problem's counts refitted for the design, and with the error that is left.

    `study.counts` stays as it is stored, so that the fit can later be checked against the object.
    """
    if abundance.source != "blend":
        return study
    if study.variability is not None:
        # The guard below widens the errors of means. Nothing in the residuals bounds the error of an SD.
        raise ValueError(
            "`variability=` needs counted cells. The errors of deconvolved fractions change with expression and with "
            "a type's abundance, and would be called as changes of variability. Leave it out."
        )
    evidence, cell_types, problem = abundance.evidence(), study.counts.columns, study.problem
    if evidence is None or not cell_types.isin(evidence.cell_types).all():
        warn(
            "These fractions come without their genes' residuals, as after release 0.1.0, `anndata.concat` or renaming "
            "cell types. So a change of expression, or of cells with no reference, may be called as a change of "
            "abundance. Run `scb.tl.blend` again, and fit that object."
        )
        return study
    from .._deconvolution.results.cohort import make_comparable  # loads the deconvolution's kernels

    remains = evidence.remains.take(abundance.counts.index.get_indexer(study.counts.index))
    is_intercept = np.ones(len(problem.groups), bool) if problem.slopes is None else (problem.slopes == 1).all(axis=1)
    found = make_comparable(
        replace(evidence, remains=remains), problem.x, ~problem.forced, problem.groups[is_intercept]
    )
    columns = [evidence.cell_types.index(name) for name in cell_types]
    cells, totals = (found.amounts / evidence.sizes)[:, columns], problem.counts.sum(axis=1, keepdims=True)
    # A trace of the stored counts keeps every sample and cell type from being empty.
    counts = cells / (cells.sum(axis=1, keepdims=True) + 1e-300) * totals + 1e-6 * problem.counts
    systematic = found.systematic[columns]

    if remains.poor.any():
        warn(
            f"The references fit {remains.poor.sum():,} of the {len(counts):,} samples poorly: "
            f"{listing(study.counts.index[remains.poor])}. The effects are on shares of the known cell types, and are "
            "no better than those. See `scb.pl.blend_fit`."
        )
    errors = np.sqrt(np.einsum("cr,prs,cs->cp", problem.report, systematic, problem.report).clip(0))
    is_beyond = found.beyond_chance > _BEYOND_CHANCE[study.design.model]
    moved = (problem.report != 0) @ is_beyond & (errors.max(axis=1) > _NOTABLE_ERROR)
    if moved.any():
        names = listing(effect.name for effect, is_moved in zip(study.design.effects(), moved, strict=True) if is_moved)
        folds = np.exp(errors[moved].max(axis=0).clip(max=5))
        consequence = (
            f"What is left could pass for a {np.median(folds):.2f}-fold change in a typical cell type, and for a "
            f"{folds.max():.2f}-fold one in {cell_types[folds.argmax()]!r}. The intervals are widened by that, so "
            "changes of such a size are not called."
            if study.design.model == "robust"
            else "The published model cannot allow for what is left, so its calls may be false: use `model='robust'`."
        )
        warn(
            f"Expression within the cell types, or cells with no reference, change with {names}. The genes that show "
            f"it most were set aside. {consequence} `scb.get.differential_expression` looks for those genes."
        )
    return replace(study, problem=replace(problem, counts=counts, systematic=systematic))
