"""Both stages of the default model, for the effects that a fit reports."""

from dataclasses import dataclass, replace

import numpy as np

from ...mcmc.predictive import predictive_checks
from ...mcmc.runner import Effort, evenly
from ...problem import FORECAST_DRAWS, Checks, Effect, Problem
from ..priors import RobustPriors
from .borrowing import describe_columns
from .estimates import Scatter
from .estimation.estimate import draw_scatter, estimate, sweep_nanoseconds
from .estimation.measurements import Measurements
from .mean_shares import mean_share_draws
from .selection import select
from .selection.priors import SelectionPriors
from .stages import TwoStages
from .variability import estimate_variability

_NOISE_DRAWS = 250
_WITHIN_LINEAGES = 0.6
"""The share of changing types is this much of the usual: a lineage has few types to hold its reference in place."""
_VARIABILITY_PRIORS = SelectionPriors(inclusion=0.25, effect_size=0.8, unchanged=0.05, broad=0.25)
"""Changes of the SD are rarer than those of the mean, and typically about twofold."""


@dataclass(frozen=True)
class TwoStagePosterior:
    """Only a flat fit has `checks` and `scatter`."""

    stages: TwoStages
    effects: list[Effect]
    mean_shares: np.ndarray
    scales: dict[str, np.ndarray]
    reached: bool
    checks: Checks | None = None
    scatter: Scatter | None = None
    variability: list[Effect] | None = None


def sample_posterior(
    problem: Problem,
    priors: RobustPriors,
    effort: Effort,
    seed: np.random.SeedSequence,
    shares: np.ndarray,
    *,
    flat: bool,
) -> TwoStagePosterior:
    """Sample until the types with `shares` in a reported effect have converged."""
    first_seed, second_seed, other_seed = seed.spawn(3)
    n_effects = len(problem.report) + (0 if problem.variability is None else len(problem.variability.report))
    costs = np.cumsum([1500 * sweep_nanoseconds(problem), 4500 * n_effects * select.sweep_nanoseconds(len(shares))])
    halfway, rng = 0.9 * costs[0] / costs[1], np.random.default_rng(other_seed)
    first = estimate(problem, effort.part(0, halfway), first_seed, shares)
    if problem.within is not None:
        priors = replace(priors, inclusion=_WITHIN_LINEAGES * priors.inclusion)
    stages = TwoStages(
        first.estimates,
        first.convergence.r_hat.max(axis=0),
        first.convergence.ess.min(axis=0),
        shares,
        SelectionPriors.of(priors, len(shares)),
        effort.n_chains,
        effort.n_draws,
        int(second_seed.generate_state(1)[0]),
        problem.report,
        *describe_columns(problem.x, problem.forced),
    )
    tasks = [(stages, weights) for weights in problem.report]
    if (spread := problem.variability) is not None:
        measured = Measurements(first.chains[0].data.value, first.chains[0].data.variance)
        of_spread = replace(
            stages,
            estimates=estimate_variability(problem, measured, first.estimates.mean, spread.x, rng),
            priors=_VARIABILITY_PRIORS,
            r_hat=np.ones(len(shares)),  # these estimates need no chains ...
            ess=np.full(len(shares), np.inf),
            terms=np.full(spread.x.shape[1], -1),  # ... and borrow nothing
        )
        tasks += [(of_spread, weights) for weights in spread.report]
    effects = effort.part(halfway, 0.9).gather(TwoStages.effect, tasks)

    n_kept = first.noise_scale.shape[1]
    posterior = TwoStagePosterior(
        stages,
        effects[: len(problem.report)],
        mean_share_draws(problem, first.estimates, FORECAST_DRAWS, rng),
        {"noise_scale": first.noise_scale[:, evenly(n_kept, min(n_kept, _NOISE_DRAWS))]},
        first.convergence.reached and all(effect.reached for effect in effects),
        variability=effects[len(problem.report) :] or None,
    )
    if not flat:
        return posterior
    chains, scatter = draw_scatter(first.chains, effort)
    return replace(posterior, checks=predictive_checks(problem, chains, effort.part(0.9, 1)), scatter=scatter)
