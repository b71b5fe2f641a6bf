"""What the numbers in an expression matrix are: counts, normalised values, or something that cannot be mixed."""

from collections.abc import Sequence

import numpy as np

from .._messages import listing

LARGEST_LOG = 30.0
_LEAST_PEAK = 50.0  # on a linear scale, the top gene is hundreds of times the average expressed gene
_LEAST_GENES = 50


def checked_rows(values: np.ndarray, names: Sequence[str] | np.ndarray, what: str, fix: str) -> np.ndarray:
    """Whether each row holds counts. Rows that are not expression on a linear scale are refused, by name."""
    names, peaks = np.asarray(names, object), values.max(axis=1)
    if (bad := ~np.isfinite(peaks)).any():
        raise ValueError(f"The {what} {listing(names[bad])} have missing or infinite values. Remove those genes.")
    if (bad := values.min(axis=1) < 0).any():
        raise ValueError(f"The {what} {listing(names[bad])} have negative values, as scaled data does. {fix}")
    whole = np.array([(row == np.rint(row)).all() for row in values], bool)
    for row in np.flatnonzero(~whole & (peaks > 1) & (peaks < LARGEST_LOG)):
        expressed = values[row][values[row] > 0]
        # A few genes show nothing by their shape, and are only refused if their values are typical of logs.
        if peaks[row] < _LEAST_PEAK * expressed.mean() and (len(expressed) >= _LEAST_GENES or 3 < peaks[row] < 20):
            raise ValueError(
                f"The {what} look log-transformed: {names[row]!r} is not whole numbers, and its largest value is "
                f"{peaks[row]:.3g}. Cell types add up only on a linear scale. {fix} If they are linear after all, "
                "multiply them by 1,000: their scale does not matter."
            )
    return whole
