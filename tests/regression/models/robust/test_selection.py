"""Stage 2 against its plain density, and against its posterior by importance sampling from the prior."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from sccomp_bayes._regression.mcmc.runner import Effort
from sccomp_bayes._regression.models.robust.estimates import Evidence
from sccomp_bayes._regression.models.robust.selection import moves
from sccomp_bayes._regression.models.robust.selection.blocks import related_blocks
from sccomp_bayes._regression.models.robust.selection.chain import SelectionChain
from sccomp_bayes._regression.models.robust.selection.density import log_density
from sccomp_bayes._regression.models.robust.selection.priors import SelectionPriors
from sccomp_bayes._regression.models.robust.selection.select import select
from sccomp_bayes._regression.models.robust.selection.state import Masses, Pattern, State

PRIORS = SelectionPriors(0.36, 1.3, unchanged=0.2, block=0.3, n_breadths=4)
EVIDENCE = Evidence(
    estimate=np.array([1.6, 1.0, -0.1, 0.2, -0.5]),
    loadings=np.array([[0.4, 0.35, -0.1, 0.0, -0.2], [0.0, 0.1, 0.3, -0.2, 0.0]]),
    own_variance=np.array([0.1, 0.15, 0.1, 0.2, 0.3]),
    degrees=np.array([6.0, 10, 20, 8, 50]),
    common_spread=0.4,
    lineages=np.zeros(5, np.uint64),
    n_shifts=1,
)
GRID, BLOCKS = PRIORS.grid(), related_blocks(EVIDENCE, PRIORS)


def features(effects, breadth, block, log_size):
    return np.column_stack([effects > 0, effects < 0, effects / 2, breadth > 0, block > 0, log_size])


@pytest.fixture(scope="module")
def exact():
    """Posterior means. All but the shift and the types' own errors is drawn from the prior, as the manual has it."""
    rng, n, e = np.random.default_rng(0), 400_000, EVIDENCE
    chances = np.exp(GRID.log_prior)
    breadth, share, block = np.unravel_index(rng.choice(chances.size, n, p=chances.ravel()), chances.shape)
    block = block * rng.integers(1, len(BLOCKS.pull), n)
    centre = np.where(rng.random(n) < GRID.small_chance, GRID.small_size, GRID.size)
    log_size = rng.normal(np.log(centre), GRID.size_spread)
    size, pull, root = np.exp(log_size)[:, None], BLOCKS.pull[block], np.sqrt(GRID.breadths[breadth])[:, None]
    typical = size * rng.normal(1, GRID.size_variation, (n, 5))
    single = np.where(
        rng.random((n, 5)) < GRID.wide_share,
        rng.normal(0, GRID.wide_multiple * size, (n, 5)),
        rng.choice([-1, 1], (n, 5)) * typical,
    )
    effects = np.where(
        rng.random((n, 5)) < np.abs(pull),
        np.sign(pull) * typical,
        (rng.random((n, 5)) < GRID.shares[share][:, None]) * single,
    )
    effects += root * (rng.normal(size=(n, 2)) @ e.loadings + rng.normal(size=(n, 5)) * np.sqrt(e.own_variance))

    common = rng.lognormal(-(e.common_spread**2) / 2, e.common_spread, (n, 1))
    precision = rng.chisquare(e.degrees, (n, 5)) / ((e.degrees - 2) * e.own_variance * common)
    errors = e.estimate - effects - rng.normal(size=(n, 2)) @ e.loadings
    errors -= np.average(errors, axis=1, weights=precision, keepdims=True)
    weights = softmax((np.log(precision) - precision * errors**2).sum(axis=1) / 2 - np.log(precision.sum(axis=1)) / 2)
    assert 1 / (weights @ weights) > 3000
    return weights @ features(effects, breadth, block, log_size)


def sampled(steps, regroup):
    chain = SelectionChain(EVIDENCE, GRID, BLOCKS, np.random.default_rng(1))
    if regroup:
        chain.focus(np.ones(5), chain.sample(2000, 1))
    chain.tuning = chain.tuning._replace(moves=np.array([moves.STAY, *steps, moves.STAY]))
    chain.warm_up(200)
    draws = chain.sample(40_000, 2)
    return features(draws["effects"], draws["patterns"][:, 0], draws["patterns"][:, 2], draws["log_size"]).mean(axis=0)


@pytest.mark.parametrize(
    ("steps", "regroup"),
    [
        ([moves.BREADTH, moves.SHARE, moves.BLOCK, moves.SIZE, moves.NOISE], False),
        ([moves.BLOCK_AND_KIND, moves.SHIFT, moves.SIZE, moves.NOISE], False),
        ([moves.KIND, moves.BLOCK, moves.SIZE, moves.NOISE], False),
        ([moves.KIND, moves.BLOCK, moves.SIZE, moves.NOISE], True),
    ],
    ids=["steps", "joint jumps", "jumps", "regrouping"],
)
def test_each_set_of_moves_reaches_the_exact_posterior(exact, steps, regroup):
    np.testing.assert_allclose(sampled(steps, regroup), exact, atol=0.025)


def test_a_sampler_that_lacks_a_move_does_not(exact):
    assert np.abs(sampled([moves.KIND, moves.SIZE, moves.NOISE], False) - exact).max() > 0.1


@numba.njit
def compiled_target(evidence, grid, blocks, pattern, state, masses):
    return moves.log_target(evidence, grid, blocks, pattern, state, masses)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32))
def test_the_acceptance_ratio_is_that_of_the_plain_density(seed):
    rng, gaps = np.random.default_rng(seed), []
    variance = rng.gamma(3, 0.1, 5)
    for _ in range(2):
        places = (int(rng.integers(size)) for size in [len(GRID.breadths), len(GRID.shares), len(BLOCKS.pull)])
        given = (
            EVIDENCE,
            GRID,
            BLOCKS,
            Pattern(*places, *rng.normal(0, 0.5, 2).tolist()),
            State(rng.normal(size=2), rng.normal(size=5), variance),
        )
        gaps.append(compiled_target(*given, Masses(*np.zeros((4, 5)))) - log_density(*given))
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-8)


def test_a_shift_of_one_lineage_changes_nothing():
    lineages = np.array([0, 0, 0, 1, 1], np.uint64)
    evidence, priors = EVIDENCE._replace(lineages=lineages, n_shifts=2), replace(PRIORS, block=0.03)
    one, other = (
        select(
            evidence._replace(estimate=evidence.estimate + shift * lineages),
            priors,
            Effort(4, 3000),
            np.random.SeedSequence(0),
            np.ones(5),
        )
        for shift in [0.0, 3.0]
    )
    np.testing.assert_allclose(one.draws.mean(axis=(0, 1)), other.draws.mean(axis=(0, 1)), atol=0.04)
