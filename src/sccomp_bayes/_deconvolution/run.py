"""Batches of samples through a model, on threads or a cluster."""

from collections.abc import Iterable

import numpy as np

from .._compute.tasks import Workers, checkpoint, progress_bar
from .estimate import Model, Sample
from .goodness import judge
from .result import Fits, checksums
from .sizes import CellSizes
from .uncertainty import assess


def fit_samples(
    model: Model,
    sizes: CellSizes,
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
    n_samples: int,
    seed: int,
    workers: Workers,
) -> tuple[Fits, np.ndarray]:
    """Every sample's fit, and for each pair of types the number of samples that cannot tell them apart."""
    parts, confused = [], np.zeros((len(sizes.values),) * 2, np.int64)
    with workers, progress_bar("Deconvolving", n_samples, "sample") as bar:
        shared = workers.share(model)
        for part, pairs in workers.map(_fit_batch, ((shared, sizes, *batch, seed) for batch in batches)):
            parts.append(part)
            confused += pairs
            bar.update(len(part.score))
    return Fits.joined(parts), confused


def _fit_batch(
    model: Model, sizes: CellSizes, values: np.ndarray, is_counts: np.ndarray, seed: int
) -> tuple[Fits, np.ndarray]:
    library, totals, rows, converged = model.library, values.sum(axis=1), [], []
    confused = np.zeros((len(sizes.values),) * 2, np.int64)
    for row, scale, whole in zip(values, values.shape[1] / totals, is_counts, strict=True):
        checkpoint()
        sample = Sample(row, row * scale, scale * whole)
        estimate = model.estimate(sample, seed)
        weights = estimate.weights / estimate.weights.sum()
        fit, spread = judge(sample, weights.astype(np.float32) @ library.profiles), assess(estimate, library, sizes)
        rows.append(
            (
                weights,
                spread.rna_errors,
                spread.cell_errors,
                fit.genes,
                fit.score,
                fit.unexplained,
                spread.effective_cells,
            )
        )
        converged.append(estimate.converged)
        confused += spread.confused
    columns = [*zip(*rows, strict=True), totals, checksums(values), is_counts, converged]
    return Fits(*map(np.array, columns)), confused
