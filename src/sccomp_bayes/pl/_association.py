"""The rank statistics that head the panels of fractions against a phenotype."""

import numpy as np
import pandas as pd
from scipy import stats

_MOST_PERMUTED = 12  # with so few samples, the usual approximation of a p-value is far too small in the tail
_PERMUTATIONS = 9_999


def association(table: pd.DataFrame, phenotype: pd.Series, groups: pd.Categorical | None) -> tuple[list[str], str]:
    """A statistic with its p-value for each column of `table`, and a sentence on what they are."""
    if phenotype.nunique() < 2 or len(phenotype) < 3:
        raise ValueError(f"`against` needs three samples and two different values of {phenotype.name!r}.")
    x = phenotype.to_numpy(float) if groups is None else groups.codes
    if len(np.unique(x)) == 2:
        symbol, name, test = "Δ", "second group's median less the first's, with the Mann–Whitney test", _mann_whitney
    elif phenotype.dtype.kind in "iufmM" or getattr(phenotype.dtype, "ordered", False):
        symbol, name, test = "ρ", "Spearman's correlation", _spearman
    else:
        symbol, name, test = "H", "Kruskal–Wallis statistic", _kruskal_wallis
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


def _spearman(x: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    return stats.pearsonr(stats.rankdata(x), stats.rankdata(values), method=_permutations(len(x)))


def _mann_whitney(x: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    first, second = values[x < x.max()], values[x == x.max()]
    method = _permutations(len(x)) if min(len(first), len(second)) > 1 else None  # SciPy permutes no single value
    return np.median(second) - np.median(first), stats.mannwhitneyu(first, second, method=method or "auto").pvalue


def _kruskal_wallis(x: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    return stats.kruskal(*(values[x == code] for code in np.unique(x)))


def _permutations(n_samples: int) -> stats.PermutationMethod | None:
    return stats.PermutationMethod(_PERMUTATIONS, None, 0) if n_samples <= _MOST_PERMUTED else None
