"""One regression from end to end: sample the study and its tree, summarise, and say what was found."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._compute.tasks import Workers
from .._tree.tree import Tree
from . import sampling
from .design.checks import warn_of_few_types
from .design.coding import Comparison
from .design.study import Study, within_lineages
from .models.priors import Priors
from .models.robust.posterior import TwoStagePosterior
from .problem import FORECAST_DRAWS, Checks, Effect, Posterior
from .results.draws import SparseDraws
from .results.effects import describe_nodes, directional_table, effects_table
from .results.fitted import Fit, describe_cell_types
from .results.layers import Layer, LayerProblems, Share
from .results.proportions import Forecast
from .results.report import describe, warn_of_slow_effects


def analyse(
    study: Study,
    tree: Tree | None,
    lineages: pd.Series | None,
    *,
    priors: Priors,
    n_chains: int,
    n_draws: int | None,
    seed: np.random.SeedSequence,
    workers: Workers,
    params: dict[str, Any],
) -> Fit:
    """Fit `study`, within `lineages` or with each layer of `tree`. `params` is recorded with the settings."""
    study = study if lineages is None else within_lineages(study, lineages)
    warn_of_few_types(study.counts.shape[1])
    model, names, comparisons = study.design.model, study.counts.columns, study.design.effects()
    params = {
        **params,
        **study.params,
        "random_terms": study.random_terms,
        "model": model,
        "priors": asdict(priors),
        "n_chains": n_chains,
        "n_draws": n_draws,
        "seed": {"entropy": np.array(seed.entropy, object).tolist(), "spawn_key": list(seed.spawn_key)},
    }
    problems = LayerProblems(study.problem, tree.layers(names) if tree else np.arange(len(names))[None])
    shares, cell_types = problems.shares, describe_cell_types(names, params)
    layers, effects, reached = [], [], []
    with workers:
        posteriors = sampling.fit(
            problems, shares=shares, priors=priors, n_chains=n_chains, n_draws=n_draws, seed=seed, workers=workers
        )
        for number, posterior in enumerate(posteriors):
            if number == 0:
                flat = posterior
            # The flat fit's units are numbered like the counts' columns, the layers' like the tree's nodes.
            units = problems.units[number] if number else np.arange(len(names))
            codes = np.zeros(len(units), np.int64) if number else study.problem.lineages
            layer, own, converged = _kept(posterior, units, shares[number] > 0, codes, comparisons)
            layers.append(layer)
            effects.append(own)
            reached.append(converged)
        table = effects_table(layers[:1], comparisons, model, cell_types, effects[:1])
        nodes = tree and effects_table(layers[1:], comparisons, model, describe_nodes(tree, layers[1:]), effects[1:])

    checks, scatter, variability = flat.checks or Checks({}, {}), None, None
    if isinstance(flat, TwoStagePosterior):
        layers[0], scatter = replace(layers[0], source=replace(flat.stages, known=flat.effects)), flat.scatter
        if flat.variability and study.variability:
            tested = study.variability.effects()
            variability = directional_table(map(_of_sds, flat.variability, tested), tested, cell_types)
    fit = Fit(
        params={**params, "converged": all(reached)},
        design=study.design,
        counts=study.counts,
        covariates=study.covariates,
        flat=layers[0],
        intercept=np.array(flat.intercept) if isinstance(flat, Posterior) else None,
        scales={name: np.array(draws) for name, draws in flat.scales.items()},
        scatter=scatter,
        effects=table,
        variability=variability,
        type_check=pd.DataFrame({"cell_type": names, **checks.types}),
        sample_check=pd.DataFrame({"sample": study.counts.index, **checks.samples}),
        tree=tree,
        layers=layers[1:],
        node_effects=nodes,
    )
    describe(fit)
    if not reached[0]:
        of_sds = None if variability is None else variability.assign(cell_type=variability["cell_type"] + "'s SD")
        warn_of_slow_effects("The chains", pd.concat([table, of_sds]), fit)
    if nodes is not None and not all(reached[1:]):
        warn_of_slow_effects(f"The chains of {reached[1:].count(False)} of the tree's layers", nodes, fit)
    return fit


def _kept(
    posterior: Posterior | TwoStagePosterior,
    units: np.ndarray,
    reported: np.ndarray,
    lineages: np.ndarray,
    comparisons: list[Comparison],
) -> tuple[Layer, list[Effect], bool]:
    """What is kept of the `reported` columns, which are among `units`; their effects; and whether they converged."""
    columns = np.flatnonzero(reported)
    if isinstance(posterior, TwoStagePosterior):
        forecast = Forecast.of(posterior.mean_shares[:, 0], posterior.mean_shares[:, 1:], lineages)
        return Layer(units[columns], columns, posterior.stages, forecast), posterior.effects, posterior.reached
    forecast = Forecast.of(np.concatenate(posterior.intercept), np.concatenate(posterior.coef), lineages)
    layer = Layer(units[columns], columns, SparseDraws.of(posterior.coef.transpose(3, 2, 0, 1)[columns]), forecast)
    return layer, layer.effects(comparisons, posterior.convergence.stacked()), posterior.convergence.reached


def _of_sds(effect: Effect, comparison: Comparison) -> Share:
    """An effect on the log SD, with the ratio of SDs before selection as its fold change per unit."""
    normal = ndtri((np.arange(FORECAST_DRAWS) + 0.5) / FORECAST_DRAWS)
    ratios = effect.estimate[:, None] + effect.std_error[:, None] * normal
    return Share(np.arange(len(ratios)), effect, ratios / (comparison.scale * np.log(2)))
