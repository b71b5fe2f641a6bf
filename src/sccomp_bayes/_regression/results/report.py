"""What the user is told after a fit."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from ..._messages import ConvergenceWarning, listing, logger, warn
from ..mcmc.diagnostics import shortfall
from ..models.published import posterior as published
from ..models.robust.selection import select
from ..models.robust.stages import TwoStages
from .fitted import Fit
from .layers import DIAGNOSTICS

_FDR = 0.05
_MOST_NAMED = 8


def describe(fit: Fit) -> None:
    """Say what was tested, how many effects were selected, and whether the fit converged."""
    (n_samples, n_types), sizes = fit.counts.shape, Counter(fit.params.get("lineages", []))
    scope = f" within {len(sizes)} lineage{'s' if len(sizes) > 1 else ''}" if sizes else ""
    sentences = [f"Tested {n_types} cell types{scope} in {n_samples:,} samples."]
    for what, table in [("", fit.effects), (" nodes", fit.node_effects), (" changes of variability", fit.variability)]:
        if table is not None:
            sentences.append(f"Selected{what} at an FDR of {_FDR}: {_counts(_selected(table))}.")
    sentences.append("The fit converged." if fit.params["converged"] else "The fit has not converged.")
    selected = _selected(fit.effects)
    if n_types > 3 and len(broad := selected.index[selected > n_types / 2]):
        sentences.append(
            f'Most cell types change with {listing(broad)}, so "the types that do not change" is a weak reference: '
            "effects are relative to the middle type. See `log2_fold_change`, or `relative_to=` in `get.effects`."
        )
    if pairs := [lineage for lineage, size in sizes.items() if size == 2]:
        sentences.append(
            f"In a lineage of two types ({listing(pairs)}), a rise in one is a fall in the other, so both are selected."
        )
    if (outliers := fit.sample_check.query("outlier")["sample"]).size:
        sentences.append(f"The samples {listing(outliers)} lie far from what the model expects: see `get.outliers`.")
    logger.warning(" ".join(sentences))  # the lowest level that Python shows unasked


def _selected(table: pd.DataFrame) -> pd.Series:
    return (table["q_value"] <= _FDR).groupby(table["covariate"], sort=False).sum()


def _counts(selected: pd.Series) -> str:
    if len(selected) > _MOST_NAMED:
        return f"{selected.sum()} over {len(selected)} comparisons"
    return ", ".join(f"{count} for {name}" for name, count in selected.items())


def warn_of_slow_effects(subject: str, table: pd.DataFrame, fit: Fit) -> None:
    """Name the effects that are furthest from converging, and the `n_draws` that should do."""
    needs = np.nan_to_num(shortfall(*table[list(DIAGNOSTICS)].to_numpy().T), nan=np.inf)
    worst = [
        f"{row['covariate']} on {row.iloc[0]} (R-hat {row['r_hat']:.3f}, ESS {row['ess']:.0f}, "
        f"PPI {row['ppi']:.2f} ± {row['ppi_error']:.3f})"
        for _, row in table.iloc[np.argsort(-needs)[:3]].iterrows()
    ]
    if fit.params["n_draws"]:
        fix = "Leave out `n_draws`, so that the chains run until they have."
    else:
        longest = select.MOST_SWEEPS if isinstance(fit.flat.source, TwoStages) else published.MOST_SWEEPS
        n_draws = 10_000 * math.ceil(longest * np.clip(needs.max(), 1.2, 3) / 10_000)
        fix = (
            "If these are rare cell types, merge them with related ones. Otherwise leave out the terms that have few "
            f"samples a level, or run again with `n_draws={n_draws}`."
        )
    warn(f"{subject} have not converged. The worst effects are {'; '.join(worst)}. {fix}", ConvergenceWarning)
