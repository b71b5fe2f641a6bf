from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import get
from .._docstrings import with_shared_parameters
from ._calls import Calls
from ._choices import Data, choose
from ._colors import GREY, INK, UP, group_colors
from ._layout import Sheet, title
from ._text import counted

_R_HAT, _P_VALUE = 1.01, 0.05
_TRACE_POINTS, _MOST_NAMES = 1000, 4


@with_shared_parameters
def diagnostics(
    data: Data,
    *,
    traces: Sequence[tuple[str, str]] | None = None,
    key: str = "dm_regression",
    mod: str | None = None,
) -> Figure:
    """Whether to trust a fit: traces, R-hat and ESS, outlying samples, and the predictive check of each cell type.

    Parameters
    ----------
    {fitted_data}
    traces
        The `(cell_type, covariate)` pairs whose draws to show; by default the two most probable effects, the one with
        the highest R-hat and the one with the lowest ESS.
    {key}
    {mod}

    Returns
    -------
    The figure, which covers the fit of the cell types and not the tree's layers. What needs a look is red, and named.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> figure = scb.pl.diagnostics(adata, traces=[("NK", "disease[fibrosis]"), ("CD8 T", "age")])
    """
    calls = Calls.of(data, scaled=False, key=key, mod=mod)
    effects = calls.table.set_index(["cell_type", "covariate"])
    pairs = _telling(effects) if traces is None else [_checked(pair, effects.index) for pair in traces]
    draws = get.posterior(data, key=key, mod=mod)["posterior"]["coef"]
    check, samples = get.predictive_check(data, key=key, mod=mod), get.outliers(data, key=key, mod=mod)

    sheet = Sheet([(2.7, 1.6)] * 4 + [(2.7, 0.85)] * len(pairs), 2)
    _convergence(sheet.panels[0], effects)
    _outliers(sheet.panels[1], samples)
    _predictive(sheet.panels[2], sheet.panels[3], check)
    for ax, (cell_type, covariate) in zip(sheet.panels[4:], pairs, strict=True):
        _trace(ax, draws.sel(cell_type=cell_type, covariate=covariate).to_numpy())
        effect = effects.loc[cell_type, covariate]
        title(ax, f"{cell_type}\n{calls.words[covariate].label}\nPPI {effect['ppi']:.2f}, R-hat {effect['r_hat']:.3f}")
    caption = (
        f"The fit has {'' if calls.about['converged'] else 'not '}converged. Traces have a colour for each of "
        f"{counted(draws.sizes['chain'], 'chain')}, and are exactly 0 where the effect is absent."
    )
    return sheet.finish(caption, single=False)


def _telling(effects: pd.DataFrame) -> list[tuple[str, str]]:
    probable = list(effects.sort_values("ppi", ascending=False, kind="stable").index)
    worst = [*effects["r_hat"].nlargest(1).index, *effects["ess"].nsmallest(1).index]
    return list(dict.fromkeys([*probable[:2], *worst, *probable[2:4]]))[:4]


def _checked(pair: Any, index: pd.Index) -> tuple[str, str]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"`traces` must be a list of (cell_type, covariate) pairs, but holds {pair!r}.")
    cell_type, covariate = (choose("traces", [name], index.unique(level))[0] for level, name in enumerate(pair))
    return cell_type, covariate


def _trace(ax: Axes, chains: np.ndarray) -> None:
    kept = np.arange(0, chains.shape[1], -(-chains.shape[1] // _TRACE_POINTS))
    colors = group_colors([str(number) for number in range(len(chains))])
    for chain, color in zip(chains, colors.values(), strict=True):
        ax.plot(kept, chain[kept], color=color, linewidth=0.4, alpha=0.7)
    ax.set(xlim=(0, chains.shape[1]), xlabel="Draw", ylabel="Coefficient")
    ax.locator_params(nbins=4)


def _convergence(ax: Axes, effects: pd.DataFrame) -> None:
    is_high = effects["r_hat"] > _R_HAT
    _flagged(ax, effects["ess"], effects["r_hat"], is_high)
    ax.axhline(_R_HAT, color=GREY, linewidth=0.6, linestyle="--")
    ax.set(xlim=(0, None), xlabel="Effective sample size", ylabel="R-hat")
    title(ax, f"R-hat above {_R_HAT}: {is_high.sum()} of {counted(len(effects), 'effect')}")


def _outliers(ax: Axes, samples: pd.DataFrame) -> None:
    ranked = samples.sort_values("distance", ascending=False)
    _flagged(ax, np.arange(len(ranked)) + 1, ranked["distance"], ranked["outlier"])
    ax.locator_params(axis="x", integer=True)
    ax.set(ylim=(0, None), xlabel="Samples, furthest first", ylabel="Distance from prediction\n(median sample = 1)")
    title(ax, f"Outliers: {_named(ranked.loc[ranked['outlier'], 'sample'])}")


def _predictive(spread: Axes, zeros: Axes, check: pd.DataFrame) -> None:
    check = check.sort_values("p_value", kind="stable")
    is_poor = check["p_value"] < _P_VALUE
    spread.vlines(check["observed_sd"], check["expected_sd_lower"], check["expected_sd_upper"], color=GREY, lw=0.6)
    for ax, measure, factor, what in [(spread, "sd", 1, "SD of log residuals"), (zeros, "zeros", 100, "zeros (%)")]:
        _flagged(ax, factor * check[f"observed_{measure}"], factor * check[f"expected_{measure}"], is_poor)
        most = 1.06 * max(ax.dataLim.x1, ax.dataLim.y1, 0.05 * factor)
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--")
        ax.set(xlim=(-0.03 * most, most), ylim=(-0.03 * most, most), xlabel=f"Observed {what}")
    spread.set_ylabel("Expected, with 95% interval")
    zeros.set_ylabel("Expected")
    title(spread, f"Cell types that fit poorly (p < {_P_VALUE}): {_named(check.loc[is_poor, 'cell_type'])}")
    title(zeros, "Samples without a cell of the type")


def _flagged(ax: Axes, x: Any, y: Any, flags: pd.Series) -> None:
    ax.scatter(x, y, s=np.where(flags, 16, 7), c=np.where(flags, UP, INK), linewidths=0, zorder=3)
    ax.locator_params(nbins=4)
    ax.ticklabel_format(useOffset=False)


def _named(names: Iterable[str]) -> str:
    first = list(names)
    rest = f" and {len(first) - _MOST_NAMES} more" if len(first) > _MOST_NAMES else ""
    return (", ".join(first[:_MOST_NAMES]) or "none") + rest
