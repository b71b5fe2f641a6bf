"""What the numbers show of a count table: columns and rows that were calculated from the others."""

from collections.abc import Iterator
from math import comb

import numpy as np

_MANY = 30  # cells; the ratios of smaller counts are mostly noise and zeros
_BEYOND_CHANCE = 9  # bits of evidence, on top of those that the search for a fitting set of parts uses up
_MOST_PARTS, _MOST_WHOLES, _MOST_ROWS = 400, 200, 100


def sums_of_others(values: np.ndarray, *, with_remainder: bool) -> dict[int, np.ndarray]:
    """The columns that are sums of other columns, each with its parts.

    `with_remainder` also finds a parent gate that holds some cells which are in none of its parts.
    """
    totals, found = values.sum(axis=0), {}
    rows = values[np.argsort(-values.sum(axis=1), kind="stable")[:_MOST_ROWS]]
    fingerprints = (rows * np.sqrt(np.arange(2, 2 + rows.shape[1]))).sum(axis=1)
    rows = rows[np.unique(fingerprints, return_index=True)[1]]  # a copy of a row is no further evidence
    for place in np.argsort(-totals, kind="stable")[:_MOST_WHOLES]:
        whole = rows[:, place]
        for parts, search, least_share in _likely_parts(rows, int(place)):
            if len(parts) < 2 or (rows[:, parts].sum(axis=1) > whole).any():
                continue
            rest = values[:, place] - values[:, parts].sum(axis=1)
            if rest.min() < 0 or (rest.any() and not with_remainder):
                continue
            if rest.any():
                evidence = _bits_of_a_close_sum(whole, rows[:, parts], least_share)
            else:
                evidence = _bits_of_a_match(whole)
            if evidence > np.log2(len(totals)) + search + _BEYOND_CHANCE:
                found[int(place)] = parts
                break
    return dict(sorted(found.items()))


def _likely_parts(rows: np.ndarray, place: int) -> Iterator[tuple[np.ndarray, float, float]]:
    """Columns that may add up to that at `place`, the bits spent on choosing them, and the share that they need."""
    whole, totals = rows[:, place], rows.sum(axis=0)
    others = np.setdiff1d(np.flatnonzero(totals), place)
    inside = others[(rows[:, others] <= whole[:, None]).all(axis=0)]
    if len(inside) < 2 or totals[inside].sum() < whole.sum() / 2:
        return
    yield others, 0, 0.5
    for neighbours in (others[others > place], others[others < place][::-1]):
        yield np.sort(neighbours[totals[neighbours].cumsum() <= whole.sum()]), 1, 0.75
    if len(inside) <= _MOST_PARTS:
        from scipy.optimize import nnls

        weights = nnls(rows[:, inside] / (whole[:, None] + 1), whole / (whole + 1), maxiter=30 * len(inside))[0]
        parts = inside[weights > 0.5]
        yield parts, np.log2(float(comb(len(inside), len(parts)) * len(inside))), 0.75


def means_of_rows_above(values: np.ndarray) -> np.ndarray:
    """Which rows are the rounded mean of all the rows above them, beyond chance. Copies of one row are not."""
    means = np.cumsum(values[:-1], axis=0) / np.arange(1, len(values))[:, None]
    matches = (
        np.flatnonzero((np.abs(values[1:] - means) <= 0.5).all(axis=1) & (values[1:] != values[0]).any(axis=1)) + 1
    )
    spread = np.minimum(values.var(axis=0), values.mean(axis=0))
    return matches if _bits_of_a_match(spread) > np.log2(len(values)) + _BEYOND_CHANCE else matches[:0]


def _bits_of_a_match(counts: np.ndarray) -> float:
    """How unlikely it is to hit each of `counts` exactly, if counting noise were all that made them differ."""
    return float(np.log2(np.maximum(2 * np.pi * counts, 1)).sum() / 2)


def _bits_of_a_close_sum(whole: np.ndarray, parts: np.ndarray, least_share: float) -> float:
    """How much more closely `whole` follows the sum of `parts` than any one of them. A true cell type hardly does."""
    whole, parts = whole[whole >= _MANY], parts[whole >= _MANY]
    if len(whole) < 3:
        return 0
    shares = (parts.sum(axis=1) + 0.5) / (whole + 0.5)
    closeness = np.log((parts + 0.5) / (whole[:, None] + 0.5)).std(axis=0).min() / max(np.log(shares).std(), 1e-3)
    return (len(whole) - 1) * np.log2(closeness) if np.median(shares) > least_share and closeness > 2.5 else 0
