"""Mixtures of one reference's profiles, deconvolved with the other references."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..._compute.tasks import checkpoint
from ..._messages import muted
from ..estimate import Sample
from ..inputs.library import Library
from ..robust.model import Robust

_MOST_REFERENCES, _MIXTURES = 12, 120


def left_out_mixtures(library: Library, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each reference, the true and the estimated RNA fractions, mixtures × types. NaN where a type is not mixed."""
    codes, n_types = pd.factorize(library.origins)[0], len(library.cell_types)
    usable = {}
    for code in range(codes.max() + 1):
        # A type's only profiles stay in the references, and out of the mixtures.
        rows = (codes == code) & np.isin(library.types, library.types[codes != code])
        if len(set(library.types[rows])) > 1:
            usable[code] = rows
    chosen = rng.permutation(list(usable))[:_MOST_REFERENCES]
    for rows in map(usable.__getitem__, chosen):
        with muted():
            model = Robust(library.subset(~rows))
        found, truth = np.zeros((2, _MIXTURES // len(chosen), n_types))
        for number in range(len(truth)):
            checkpoint()
            weights = rows * rng.standard_exponential(len(rows)) / library.by_type(rows)[library.types].clip(1)
            truth[number], values = library.mixture(weights)
            estimate = model.estimate(Sample.of(values.astype(np.float64), False), 0)
            found[number] = model.library.mixture(estimate.weights)[0]
        yield np.where(library.by_type(rows) > 0, truth, np.nan), found
