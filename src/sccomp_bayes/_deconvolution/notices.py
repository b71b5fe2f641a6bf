"""What a user should know before reading a deconvolution."""

import numpy as np
import pandas as pd

from .._messages import ConvergenceWarning, listing, logger, warn
from .library import Library
from .result import Fits


def report_references(library: Library) -> None:
    """Note the genes in use, and the cell types that some references lack."""
    n_references = len(set(library.references))
    logger.info("Deconvolved with %d profiles on %d genes.", *library.profiles.shape)
    if (lacking := library.by_type(np.ones(len(library.types))) < n_references).any():
        names = listing(library.cell_types[lacking])
        logger.info("Not all %d references have %s. Those that lack a type get weight 0 for it.", n_references, names)


def report_fit(fits: Fits, confused: np.ndarray, samples: np.ndarray, cell_types: pd.Index) -> None:
    """Warn of samples that are not counts, did not converge or fit poorly, and of types that look alike."""
    if not fits.is_counts.all():
        warn(
            f"{(~fits.is_counts).sum():,} of {len(samples):,} samples are not whole counts, and are taken as TPM or "
            "the like, unrounded. Counts are preferred: they also tell how deep a sample is."
        )
    if not fits.converged.all():
        warn(f"The fit of the samples {listing(samples[~fits.converged])} had not settled.", ConvergenceWarning)
    if fits.poor.any():
        warn(
            f"The references do not explain the samples {listing(samples[fits.poor])}. Fractions cover the known cell "
            "types only, so a missing type, another tissue or a very different platform distorts them. "
            "`scb.get.blend_fit` has the scores and the unexplained genes."
        )
    misfit = 1 - fits.score
    if (odd := ~fits.poor & (misfit > 2 * np.median(misfit) + 0.02)).any():
        warn(
            f"The references fit the samples {listing(samples[odd])} much worse than the others, as if they held a "
            "further cell type or were of low quality. Fractions cover the known cell types only. "
            "`scb.get.blend_fit` has the scores and the unexplained genes."
        )
    pairs = np.argwhere(np.triu(2 * confused > len(samples), 1))
    if len(pairs):
        named = "; ".join(f"{cell_types[first]!r} and {cell_types[second]!r}" for first, second in pairs[:6])
        warn(
            f"The data cannot tell these cell types apart: {named}{'; and more' if len(pairs) > 6 else ''}. Trust only "
            "the sum of each pair, or give both the same label in the references."
        )
