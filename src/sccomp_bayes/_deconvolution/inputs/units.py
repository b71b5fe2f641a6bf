"""What the numbers in an expression matrix are: counts, normalised values, or something that cannot be mixed."""

from collections.abc import Sequence

import numpy as np

from ..._messages import listing

_LARGEST_LOG = 30.0
_LEAST_GENES, _LEAST_ROUNDED_GENES = 50, 200


def looks_logged(values: np.ndarray, peak: float, whole: bool) -> bool:
    """Whether values whose largest is `peak` have the shape of logs. Small values alone are no sign of them."""
    if not 1 < peak < _LARGEST_LOG:
        return False
    expressed = values[values > 0]
    mean = expressed.mean()
    if whole:  # shallow counts are mostly 0 and 1, with a long tail
        return bool(len(expressed) >= max(_LEAST_ROUNDED_GENES, 0.3 * len(values)) and 3 < peak < 5.5 * mean)
    if len(expressed) < _LEAST_GENES:  # a few genes show nothing by their shape
        return 3 < peak < 20
    # On a linear scale, the high genes are many times the typical one, and the top gene is hundreds of times.
    typical, high = np.quantile(expressed, [0.5, 0.9])
    if peak >= 50 * mean or high < 2.5 * typical:
        return bool(peak < 50 * mean)
    # Undone, logs give a long tail. Linear values give either none, or a few genes that hold everything.
    undone = np.sort(np.exp2(expressed) - 1)
    return bool(np.expm1(peak) > 100 * np.expm1(expressed).mean() and undone[-5:].sum() < 0.95 * undone.sum())


def checked_rows(values: np.ndarray, names: Sequence[str] | np.ndarray, what: str, fix: str) -> np.ndarray:
    """Whether each row holds counts. Rows that are not expression on a linear scale are refused, by name."""
    names, peaks = np.asarray(names, object), values.max(axis=1)
    if (bad := ~np.isfinite(peaks)).any():
        raise ValueError(f"The {what} {listing(names[bad])} have missing or infinite values. Remove those genes.")
    if (bad := values.min(axis=1) < 0).any():
        raise ValueError(f"The {what} {listing(names[bad])} have negative values, as scaled data does. {fix}")
    whole = np.array([(row == np.rint(row)).all() for row in values], bool)
    for name, row, peak, is_whole in zip(names, values, peaks, whole, strict=True):
        if looks_logged(row, peak, is_whole):
            raise ValueError(
                f"The {what} look log-transformed: the values of {name!r} lie close together, and the largest is "
                f"{peak:.3g}. Cell types add up only on a linear scale. {fix} If they are linear after all, "
                "multiply them by 1,000: their scale does not matter."
            )
    return whole
