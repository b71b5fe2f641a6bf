"""Designs that can be fitted, but whose results are easily misread."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from natsort import natsorted
from scipy.special import stdtrit

from ..._messages import listing, warn
from .coding import Design
from .grammar import quoted

_CONTROL = re.compile(r"(healthy.?)?(controls?|ctr?l)|healthy|normal|untreated|placebo|vehicle|wt|wild.?type", re.I)
_FAR = 6  # SDs of the other samples


def warn_of_no_replicates(
    design: Design, bases: Mapping[int, np.ndarray], covariates: pd.DataFrame, groups: Mapping[str, np.ndarray]
) -> None:
    """Name the tested groups that have one sample, or one level of a random intercept."""
    units = {"sample": np.arange(len(covariates))} | {f"value of {name!r}": codes for name, codes in groups.items()}
    for term in design.tested_terms:
        if any(design.factors[f].kind == "numeric" for f in term):
            continue
        cells = np.ravel_multi_index([bases[f].argmax(axis=1) for f in term], [design.factors[f].width for f in term])
        columns = [design.factors[f].variable.column for f in term]
        for unit, codes in units.items():
            alone = [cell for cell in np.unique(cells) if np.ptp(codes[cells == cell]) == 0]
            if alone:
                examples = covariates[columns].iloc[[np.argmax(cells == cell) for cell in alone]]
                names = [", ".join(f"{name}={value}" for name, value in row.items()) for _, row in examples.iterrows()]
                warn(
                    f"No replicates: there is only one {unit} with {listing(names)}. Without replicates, the "
                    "variation between samples cannot be estimated for a group, nor told from its effect."
                )
                break


def warn_of_deciding_samples(design: Design, bases: Mapping[int, np.ndarray], covariates: pd.DataFrame) -> None:
    """Name the few samples whose values lie so far out that a trend is theirs alone, such as an age of 999."""
    for f, factor in enumerate(design.factors):
        if factor.kind == "numeric" and len(far := _far_out(bases[f][:, 0])):
            column = factor.variable.column
            warn(
                f"The effect of {factor.variable.name!r} is decided by {listing(covariates.index[far])} alone, with "
                f"{column!r} at {listing(covariates[column].iloc[far].unique())}, far from all other samples. If that "
                "is a slip or a code for a missing value, correct it. If it is true, consider a logarithm."
            )


def _far_out(values: np.ndarray) -> np.ndarray:
    """The positions of at most a fifth of `values` that hold most of their variance, beyond a wide gap."""
    centred = values - np.median(values)
    order = np.argsort(np.abs(centred))
    ranked, n = centred[order], len(values)
    kept = np.arange(max(n - max(n // 5, 1), 3), n)
    means = np.cumsum(ranked)[kept - 1] / kept
    squares = np.maximum(np.cumsum(ranked**2)[kept - 1] - kept * means**2, 0)
    # Among few samples, chance alone leaves wide gaps.
    reach = np.maximum(_FAR, -stdtrit(kept - 1, 0.001 / n)) * np.sqrt(squares / (kept - 1))
    gaps = np.abs(ranked[kept]) - np.abs(ranked[kept - 1])
    decides = (gaps > reach) & (squares > 1e-12) & (squares < 0.5 * n * values.var())
    return order[kept[decides.argmax()] :] if decides.any() else order[:0]


def warn_of_few_types(n_types: int) -> None:
    """Say what shares cannot show when a fit has only `n_types`."""
    if n_types == 2:
        warn(
            "With two cell types only their ratio can be identified: a rise in one is a fall in the other, and the "
            "change is split between them. Read `log2_fold_change` and its interval instead."
        )
    elif n_types == 3:
        warn(
            "With three cell types, a change in one cannot be told from the opposite change in the other two. The "
            "PPIs assume that fewer types changed; `log2_fold_change` means the same either way."
        )


def warn_of_odd_baselines(design: Design, covariates: pd.DataFrame) -> None:
    """The level that sorts first silently decides the sign of effects, and which comparisons are listed."""
    for factor in (design.factors[f] for f in design.tested_factors):
        column, levels = factor.variable.column, factor.levels
        is_chosen = factor.variable.argument or getattr(covariates[column].dtype, "ordered", False)
        controls = [level for level in levels if _CONTROL.fullmatch(level)]
        if is_chosen or levels not in (sorted(levels), natsorted(levels)):
            continue
        if controls and levels[0] not in controls:
            warn(
                f"The levels of {column!r} are compared with {levels[0]!r}, which sorts first, and not with "
                f"{controls[0]!r}. Choose the baseline in the formula, as in C({quoted(column)}, {controls[0]!r})."
            )
