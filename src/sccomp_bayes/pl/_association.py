"""The rank statistics that head the panels of fractions against a phenotype."""

import numpy as np
import pandas as pd

_MOST_PERMUTED = 12  # with so few samples, the usual approximation of a p-value is far too small in the tail
_PERMUTATIONS = 9999


def association(table: pd.DataFrame, phenotype: pd.Series, groups: pd.Categorical | None) -> tuple[list[str], str]:
    """A statistic with its p-value for each column of `table`, and a sentence on what they are."""
    from scipy import stats

    if phenotype.nunique() < 2 or len(phenotype) < 3:
        raise ValueError(f"`against` needs three samples and two different values of {phenotype.name!r}.")
    x = phenotype.to_numpy(float) if groups is None else groups.codes
    is_ordered = phenotype.dtype.kind != "O" or getattr(phenotype.dtype, "ordered", False) or x.max() == 1
    # The seed's keyword differs between SciPy's releases.
    method = stats.PermutationMethod(_PERMUTATIONS, None, 0) if len(x) <= _MOST_PERMUTED else None
    results = []
    for values in table.to_numpy().T:
        if np.ptp(values) == 0:
            results.append("constant")
            continue
        if is_ordered:
            test = stats.pearsonr(stats.rankdata(x), stats.rankdata(values), method=method)
        else:
            test = stats.kruskal(*(values[x == code] for code in np.unique(x)))
        p_value = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.2g}"
        results.append(f"{'ρ' if is_ordered else 'H'} = {test.statistic:.2f}, {p_value}".replace("-", "−"))
    name = "ρ: Spearman's correlation" if is_ordered else "H: Kruskal–Wallis statistic"
    return results, f"{name}, over {len(x):,} samples. P-values are not adjusted for other cell types or covariates."
