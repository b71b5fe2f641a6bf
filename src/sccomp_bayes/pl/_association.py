"""The rank statistics that head the panels of fractions against a phenotype, without the slow `import scipy.stats`."""

import math
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import special

_MOST_PERMUTED = 12  # with so few samples, the usual approximation of a p-value is far too small in the tail
_PERMUTATIONS = 10_000


def association(table: pd.DataFrame, phenotype: pd.Series, groups: pd.Categorical | None) -> tuple[list[str], str]:
    """A statistic with its p-value for each column of `table`, and a sentence on what they are."""
    if phenotype.nunique() < 2 or len(phenotype) < 3:
        raise ValueError(f"`against` needs three samples and two different values of {phenotype.name!r}.")
    x = phenotype.to_numpy(float) if groups is None else groups.codes
    is_ordered = phenotype.dtype.kind != "O" or getattr(phenotype.dtype, "ordered", False)
    is_pair = len(np.unique(x)) == 2
    symbol, name, test = (
        ("ρ", "Spearman's correlation", spearman) if is_ordered else ("H", "Kruskal–Wallis statistic", kruskal_wallis)
    )
    if is_pair:  # permuting Spearman's correlation with two groups is Mann and Whitney's test
        symbol, name, test = "Δ", "second group's median less the first's, with the Mann–Whitney test", _two_groups
    results = []
    for values in table.to_numpy().T:
        if np.ptp(values) == 0:
            results.append("constant")
            continue
        statistic, p_value = test(x, values)
        shown = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
        results.append(f"{symbol} = {statistic:.2f}, {shown}".replace("-", "−"))
    caveat = "P-values are not adjusted for other cell types or covariates."
    return results, f"{symbol}: {name}, over {len(x):,} samples. {caveat}"


def spearman(x: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Spearman's correlation, and its two-sided p-value."""
    left, right = _unit_ranks(x), _unit_ranks(values)
    rho = float(np.clip(left @ right, -1, 1))
    if len(x) > _MOST_PERMUTED:
        return rho, special.betainc(len(x) / 2 - 1, 0.5, 1 - rho**2)
    null = right[_orders(len(x))] @ left
    return rho, min(1.0, 2 * np.mean(null >= rho - 1e-9), 2 * np.mean(null <= rho + 1e-9))


def _two_groups(x: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    return np.median(values[x == x.max()]) - np.median(values[x < x.max()]), spearman(x, values)[1]


def kruskal_wallis(codes: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The statistic, corrected for ties, and its p-value. Every code from 0 to the largest is in use."""
    sums, sizes = np.bincount(codes, _unit_ranks(values)), np.bincount(codes)
    statistic = (len(values) - 1) * (sums**2 / sizes).sum()
    return statistic, special.chdtrc(len(sizes) - 1, statistic)


def _unit_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks with a mean of 0 and a length of 1."""
    ranks = pd.Series(values).rank().to_numpy() - (len(values) + 1) / 2
    return ranks / np.linalg.norm(ranks)


def _orders(size: int) -> np.ndarray:
    """Every order of `size` items, or else the one that they have and many at random."""
    if math.factorial(size) <= _PERMUTATIONS:
        return np.array(list(permutations(range(size))))
    orders = np.tile(np.arange(size), (_PERMUTATIONS, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    return orders
