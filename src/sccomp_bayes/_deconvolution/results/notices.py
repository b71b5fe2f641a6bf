"""What a user should know before reading a deconvolution."""

import numpy as np
import pandas as pd

from ..._messages import ConvergenceWarning, listing, logger, warn
from ..inputs.library import Library
from .fits import POOR_SCORE, Fits


def report_references(library: Library) -> None:
    """Note the genes in use, and the cell types that some references lack."""
    n_references = len(set(library.references))
    logger.info("Deconvolved with %d profiles on %d genes.", *library.profiles.shape)
    if (lacking := library.by_type(np.ones(len(library.types))) < n_references).any():
        names = listing(library.cell_types[lacking])
        logger.info("Not all %d references have %s. Those that lack a type get weight 0 for it.", n_references, names)


def report_fit(fits: Fits, confused: np.ndarray, samples: np.ndarray, cell_types: pd.Index) -> None:
    """Warn of samples that did not converge, fit poorly or hold unknown cells, and of types that look alike."""
    if not fits.converged.all():
        warn(f"The fit of the samples {listing(samples[~fits.converged])} had not settled.", ConvergenceWarning)
    if (unlike := fits.score < POOR_SCORE).any():
        warn(
            f"The references do not explain the samples {listing(samples[unlike])}, whose fractions cannot be relied "
            "on. Check that they are of the same tissue and species, and that the genes' names are right. "
            "`scb.get.blend_fit` has the scores and the unexplained genes."
        )
    if (foreign := fits.poor & ~unlike).any():
        low, high = (f"{share:.0%}" for share in np.quantile(fits.unexplained[foreign], [0, 1]))
        warn(
            f"In the samples {listing(samples[foreign])}, about {low if low == high else f'{low} to {high}'} of the "
            "RNA seems to come from cells with no reference. Fractions are shares of the known cell types only, and "
            "are less certain. `scb.get.fractions(data, include_unknown=True)` gives shares of the whole sample, and "
            "`scb.get.blend_fit` the genes that may name the missing type."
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
