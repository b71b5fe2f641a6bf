"""Do the sweeps leave the posterior as it is?

Parameters drawn from the prior are an exact posterior draw for the data that they generate. A right sampler that
starts there stays in the posterior, however slowly it mixes, so no function of parameters and data drifts.
"""

import numpy as np
import pytest
from prior_studies import PUBLISHED, published_study

from sccomp_bayes._regression.models.published.chain import PublishedChain
from sccomp_bayes._regression.models.published.density import log_density

MOST_Z = 4


def chain_at_truth(rng):
    problem, truth = published_study(rng)
    chain = PublishedChain(problem, PUBLISHED, rng)
    chain.state.coef[:] = np.vstack([truth.intercept, truth.coef]).T
    chain.state.included[:] = chain.state.coef != 0
    chain.state.slab_variance[:] = truth.scale
    return problem, chain


def describe(problem, state):
    return {
        "log density": log_density(problem, PUBLISHED, state),
        "included": np.count_nonzero(state.coef[:, 1:]),
        "intercept": state.coef[:, 0].mean(),
        "intercept size": (state.coef[:, 0] ** 2).mean(),
        "effect size": np.abs(state.coef[:, 1:]).mean(),
        "slab variance": np.log(state.slab_variance).mean(),
    }


def drifting(n_studies, **tuning):
    rng, drifts, moved = np.random.default_rng(n_studies), [], []
    for _ in range(n_studies):
        problem, chain = chain_at_truth(rng)
        chain.focus(np.full(4, 3.0))
        chain.tuning = chain.tuning._replace(**tuning)
        before, prediction = describe(problem, chain.state), chain.prediction()
        chain.sample(1, 25)
        drifts.append([value - before[name] for name, value in describe(problem, chain.state).items()])
        moved.append(np.mean(chain.prediction() != prediction))
    assert np.mean(moved) > 0.9
    z = np.mean(drifts, axis=0) / np.std(drifts, axis=0).clip(1e-12) * np.sqrt(n_studies)
    return {name: round(value, 1) for name, value in zip(before, z, strict=True) if not abs(value) < MOST_Z}


@pytest.mark.parametrize("n_studies", [pytest.param(800, id="quick"), pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "tuning", [{}, {"ridge_rate": 0.0}, {"order": np.zeros(0, np.int64)}], ids=["all moves", "types", "ridges"]
)
def test_nothing_drifts(tuning, n_studies):
    assert drifting(n_studies, **tuning) == {}


def test_a_sampler_without_its_acceptance_step_drifts():
    assert drifting(200, climb=True)
