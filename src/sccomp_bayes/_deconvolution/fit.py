"""Batches of samples through a model, on threads or a cluster."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._compute.tasks import Workers, checkpoint, progress_bar
from .estimate import Model, Sample
from .inputs.sizes import CellSizes
from .results.fits import POOR_SCORE, POOR_UNKNOWN, RESIDUAL_OFFSET, Fits, Remains, checksums
from .results.goodness import judge
from .results.uncertainty import assess

_VALUES_A_BATCH = 10_000_000  # samples × profiles × genes: some tens of milliseconds
# A quicker sample is mostly Python, where threads only wait for each other: two take up to half as long again as one.
_SECONDS_A_THREAD = 0.002


@dataclass(frozen=True)
class Outcome:
    """The samples' fits, and for each pair of types the number of samples that cannot tell them apart."""

    fits: Fits
    remains: Remains
    confused: np.ndarray


def batch_size(model: Model) -> int:
    """How many samples make a task."""
    return int(np.clip(_VALUES_A_BATCH // model.library.profiles.size, 1, 16))


def fit_samples(
    model: Model,
    sizes: CellSizes,
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
    samples_a_batch: int,
    n_samples: int,
    seed: int,
    workers: Workers,
) -> Outcome:
    """Fit batches of values on the genes in use, each with whether its rows are counts."""
    fits, remains, confused = [], [], np.zeros((len(sizes.values),) * 2, np.int64)
    if samples_a_batch > 1:
        workers.limit_default(1)  # the first batch, alone, shows how many threads are of use
    with workers, progress_bar("Deconvolving", n_samples, "sample") as bar:
        shared = workers.share(model)
        parts = workers.map(_fit_batch, ((shared, sizes, *batch, seed) for batch in batches))
        for number, (part, seconds_a_sample) in enumerate(parts):
            if number == 0:
                workers.limit_default(1 + int(seconds_a_sample / _SECONDS_A_THREAD))
            fits.append(part.fits)
            remains.append(part.remains)
            confused += part.confused
            bar.update(len(part.fits.score))
    return Outcome(Fits.joined(fits), Remains.joined(remains), confused)


def _fit_batch(
    model: Model, sizes: CellSizes, values: np.ndarray, is_counts: np.ndarray, seed: int
) -> tuple[Outcome, float]:
    """Also returns the seconds that a sample took: the median, which a compile in the first does not move."""
    library, markers, rows = model.library, model.survey.markers.genes, []
    confused, clock = np.zeros((len(sizes.values),) * 2, np.int64), [time.perf_counter()]
    for row, whole, checksum in zip(values, is_counts, checksums(values), strict=True):
        checkpoint()
        sample = Sample.of(row, whole)
        estimate = model.estimate(sample, seed)
        fitted, amount = estimate.fitted, estimate.weights.sum()
        fit = judge(sample, fitted)
        spread = assess(estimate, sample.read, fit.gap, library, sizes)
        offset = RESIDUAL_OFFSET + sample.read
        residuals = np.log((sample.observed[markers] + offset) / (amount * fitted[markers] + offset))
        rows.append(
            {
                "weights": estimate.weights / amount,
                "rna_errors": spread.rna_errors,
                "cell_errors": spread.cell_errors,
                "unexplained_genes": fit.genes,
                "score": fit.score,
                "unexplained": estimate.unknown,
                "poor": fit.score < POOR_SCORE or estimate.unknown > POOR_UNKNOWN,
                "effective_cells": spread.effective_cells,
                "total": row.sum(),
                "checksum": checksum,
                "is_counts": whole,
                "converged": estimate.converged,
                "amounts": library.by_type(estimate.weights),
                "residuals": residuals.astype(np.float16),
                "guard": estimate.guard,
            }
        )
        confused += spread.confused
        clock.append(time.perf_counter())
    return Outcome(Fits.stacked(rows), Remains.stacked(rows), confused), float(np.median(np.diff(clock)))
