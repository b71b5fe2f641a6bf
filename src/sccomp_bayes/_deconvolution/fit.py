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
    """The samples' fits, how many of them cannot tell each pair of types apart, and the seconds that each took."""

    fits: Fits
    remains: Remains
    confused: np.ndarray
    seconds: list[float]


def batch_size(model: Model) -> int:
    """How many samples make a task."""
    return int(np.clip(_VALUES_A_BATCH // model.library.profiles.size, 1, 16))


def fit_samples(
    model: Model,
    sizes: CellSizes,
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
    n_samples: int,
    seed: int,
    workers: Workers,
) -> Outcome:
    """Fit batches of values on the genes in use, each with whether its rows are counts."""
    fits, remains, confused = [], [], np.zeros((len(sizes.values),) * 2, np.int64)
    seconds: list[float] = []
    with workers, progress_bar("Deconvolving", n_samples, "sample") as bar:
        shared = workers.share(model)
        for part in workers.map(_fit_batch, ((shared, sizes, *batch, seed) for batch in batches)):
            if not seconds:
                workers.limit_default(1 + int(np.median(part.seconds) / _SECONDS_A_THREAD))
            fits.append(part.fits)
            remains.append(part.remains)
            confused += part.confused
            seconds += part.seconds
            bar.update(len(part.fits.score))
    return Outcome(Fits.joined(fits), Remains.joined(remains), confused, seconds)


def _fit_batch(model: Model, sizes: CellSizes, values: np.ndarray, is_counts: np.ndarray, seed: int) -> Outcome:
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
    return Outcome(Fits.stacked(rows), Remains.stacked(rows), confused, np.diff(clock).tolist())
