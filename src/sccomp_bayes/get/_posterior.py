from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._docstrings import with_shared_parameters
from .._regression.mcmc.runner import evenly
from .._regression.models.robust.stages import TwoStages
from .._slots.container import Data
from .._slots.store.regression import read_fit

if TYPE_CHECKING:
    from xarray import DataTree


@with_shared_parameters
def posterior(data: Data, *, key: str = "dm_regression", mod: str | None = None) -> DataTree:
    """The draws of the cell types' fit, in the form that ArviZ reads.

    Parameters
    ----------
    {fitted_data}
    {key}
    {mod}

    Returns
    -------
    A tree whose group `observed_data` has the `counts`, and whose group `posterior` has, by `chain` and `draw`:

    `coef`
        By `covariate` and `cell_type`, as in :func:`effects`; exactly 0 where the effect is absent.
    `adjusted_coef`
        The same by `adjusted_covariate`, if there are terms in `adjust`.
    `intercept`
        By `cell_type`: the log abundance with every covariate at its reference.
    The model's scales
        By `cell_type`.

    Under the default model, `coef` comes from the second stage and the others from the first, so a draw of one does
    not go with the same draw of another.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> scb.get.posterior(adata)["posterior"]["coef"].dims
    ('chain', 'draw', 'covariate', 'cell_type')
    """
    from arviz_base import from_dict

    fit = read_fit(data, mod, key)
    tested, adjusted = fit.design.effects(), fit.design.effects(adjusted=True)
    scales = np.array([1, *(effect.scale for effect in tested + adjusted)], float)[:, None]
    weights = np.vstack([fit.design.rows({}), *(effect.weights for effect in tested + adjusted)]) * scales
    if isinstance(source := fit.flat.source, TwoStages):
        draws = _two_stage_draws(source, weights)
    else:
        draws = source.combined(weights).transpose(2, 3, 1, 0).astype(float)
        draws[:, :, 0] += fit.intercept
    draws /= scales
    variables = {"intercept": draws[:, :, 0]}
    variables |= {
        name: kept[:, evenly(kept.shape[1], draws.shape[1])].astype(float) for name, kept in fit.scales.items()
    }
    dims = {name: ["cell_type"] for name in variables} | {"counts": ["sample", "cell_type"]}
    coords = {"sample": list(fit.counts.index), "cell_type": list(fit.counts.columns)}
    for prefix, effects, start in [("", tested, 1), ("adjusted_", adjusted, 1 + len(tested))]:
        if effects:
            variables[f"{prefix}coef"] = draws[:, :, start : start + len(effects)]
            dims[f"{prefix}coef"] = [f"{prefix}covariate", "cell_type"]
            coords[f"{prefix}covariate"] = [effect.name for effect in effects]
    groups = {"posterior": variables, "observed_data": {"counts": np.array(fit.counts)}}
    return from_dict(groups, sample_dims=["chain", "draw"], coords=coords, dims=dims, check_conventions=False)


def _two_stage_draws(stages: TwoStages, weights: np.ndarray) -> np.ndarray:
    """Chains × draws × rows of `weights` × types: stage 2's for the tested effects, and else stage 1's."""
    chosen, estimates = np.stack([effect.draws for effect in stages.known]).transpose(2, 3, 0, 1), stages.estimates
    (n_chains, n_draws, n_tested, n_types), rng = chosen.shape, np.random.default_rng(stages.seed)
    coef = estimates.mean + estimates.errors(evenly(len(estimates.deviations), n_chains * n_draws), rng)
    draws = (np.column_stack([np.arange(len(weights)) == 0, weights]) @ coef).reshape(n_chains, n_draws, -1, n_types)
    draws[:, :, 1 : 1 + n_tested] = chosen
    return draws
