"""One regression from end to end: sample the study and its tree, summarise, and say what needs attention."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from .._compute.tasks import Workers
from .._messages import ConvergenceWarning, listing, logger, warn
from .._tree.tree import Tree
from .design.study import Study
from .mcmc import sampling
from .mcmc.diagnostics import shortfall
from .models.priors import Priors
from .results.effects import Fit, describe_nodes, effects_table
from .results.layers import DIAGNOSTICS, Layer, LayerProblems, stacked


def analyse(
    study: Study,
    tree: Tree | None,
    *,
    priors: Priors,
    n_chains: int,
    n_draws: int | None,
    seed: np.random.SeedSequence,
    workers: Workers,
    params: dict[str, Any],
) -> Fit:
    """Fit `study`, and each layer of `tree`. `params` is recorded along with the sampler's settings."""
    model, cell_types, comparisons = study.design.model, study.counts.columns, study.design.effects()
    problems = LayerProblems(study.problem, tree.layers(cell_types) if tree else np.arange(len(cell_types))[None])
    judged = problems.judged
    layers, diagnostics, reached = [], [], []
    with workers:
        posteriors = sampling.fit(
            problems,
            priors=priors,
            n_chains=n_chains,
            n_draws=n_draws,
            seed=seed,
            workers=workers,
            judged=judged,
        )
        for number, posterior in enumerate(posteriors):
            if number == 0:
                flat = posterior
            # The flat fit's units are numbered like the counts' columns, the layers' like the tree's nodes.
            units = problems.units[number] if number else np.arange(len(cell_types))
            layers.append(Layer.of(posterior, units, judged[number] > 0))
            diagnostics.append(stacked(posterior.convergence)[..., layers[-1].columns])
            reached.append(bool(posterior.convergence.reached))
        effects = effects_table(layers[:1], comparisons, model, cell_types.to_frame(name="cell_type"), diagnostics)
        nodes = None
        if tree:
            nodes = effects_table(layers[1:], comparisons, model, describe_nodes(tree, layers[1:]), diagnostics[1:])

    if not reached[0]:
        _warn_of_slow_effects("The chains", effects)
    if nodes is not None and not all(reached[1:]):
        _warn_of_slow_effects(f"The chains of {reached[1:].count(False)} of the tree's layers", nodes)
    samples = pd.DataFrame({"sample": study.counts.index, **flat.sample_check})
    if samples["outlier"].any():
        outliers = listing(samples["sample"][samples["outlier"]])
        logger.warning(f"The samples {outliers} lie far from what the model expects. See `scb.get.outliers`.")
    return Fit(
        params={
            **params,
            "model": model,
            "priors": asdict(priors),
            "n_chains": n_chains,
            "n_draws": n_draws,
            "seed": {"entropy": np.array(seed.entropy, object).tolist(), "spawn_key": list(seed.spawn_key)},
            "converged": all(reached),
        },
        design=study.design,
        counts=study.counts,
        covariates=study.covariates,
        flat=layers[0],
        intercept=np.array(flat.intercept),
        scales={name: np.array(draws) for name, draws in flat.scales.items()},
        effects=effects,
        type_check=pd.DataFrame({"cell_type": cell_types, **flat.type_check}),
        sample_check=samples,
        tree=tree,
        layers=layers[1:],
        node_effects=nodes,
    )


def _warn_of_slow_effects(subject: str, table: pd.DataFrame) -> None:
    needs = shortfall(*table[list(DIAGNOSTICS)].to_numpy().T)
    worst = [
        f"{row['covariate']} on {row.iloc[0]} (R-hat {row['r_hat']:.3f}, ESS {row['ess']:.0f}, "
        f"PPI {row['ppi']:.2f} ± {row['ppi_error']:.3f})"
        for _, row in table.iloc[np.argsort(-needs)[:3]].iterrows()
    ]
    warn(
        f"{subject} have not converged. The worst effects are {'; '.join(worst)}. Raise `n_draws`, or use fewer terms.",
        ConvergenceWarning,
    )
