"""Stage 1 against its plain density, and against the exact Poisson posterior that it stands in for."""

from itertools import product

import numba
import numpy as np
import pytest
from scipy import integrate, stats

from sccomp_bayes._regression.mcmc.runner import Effort
from sccomp_bayes._regression.models.robust.algebra import orthogonal_columns
from sccomp_bayes._regression.models.robust.estimation import moves
from sccomp_bayes._regression.models.robust.estimation.chain import EstimationChain, prepare
from sccomp_bayes._regression.models.robust.estimation.density import log_density
from sccomp_bayes._regression.models.robust.estimation.estimate import estimate
from sccomp_bayes._regression.models.robust.estimation.measurements import match_poisson, measure
from sccomp_bayes._regression.models.robust.estimation.priors import NoisePriors
from sccomp_bayes._regression.problem import Problem

N, P, K = 12, 4, 2
LEVELS, DONOR, TIME = np.eye(3)[np.arange(N) % 3], np.arange(N) // 3, np.linspace(-1, 1, N) ** 3
COEFFICIENTS, SCALES, WEIGHTS, POOLS, SCORES, SHEAR, UNCHECKED_SCALES = range(7)


def new_chain():
    """Three levels, fractional counts, two lineages, a random intercept and a random slope."""
    rng = np.random.default_rng(0)
    counts = rng.gamma(2, [1, 4, 20, 100], (N, P))
    groups, slopes = np.array([DONOR, DONOR]), np.array([np.ones(N), TIME])
    problem = Problem(counts, LEVELS, np.zeros(3, bool), groups, np.eye(3), slopes, within=np.array([0, 0, 1, 1]))
    chain = EstimationChain(prepare(problem), orthogonal_columns(LEVELS)[0], NoisePriors(), rng)
    chain.warm_up(50)
    return chain


@numba.njit
def run_move(move, rng, data, priors, state, room, work, residuals):
    """One kind of move alone, for the second random term."""
    for _ in range(4):
        for row in range(P + K):
            moves.take_row(data, state, room.y, work, row, 1)
            if move == SCALES:
                moves.move_scales(rng, data, priors, state, room.weight, work, row, 1)
            if move == UNCHECKED_SCALES:
                state.scale[0, row] = rng.normal(-1, 0.5)
            if move in (COEFFICIENTS, SCALES, UNCHECKED_SCALES):
                moves.move_coefficients(rng, data, state, room, work, row, 1)
            else:
                work.residuals[row] = residuals[row]
            if move == WEIGHTS and row < P:
                moves.move_tails(rng, data, priors, state, work, row)
        if move == WEIGHTS:
            moves.move_sample_weights(rng, data, priors, state, work)
        if move == POOLS:
            moves.move_pools(rng, priors, state)
        if move == SCORES:
            moves.move_scores(rng, data, state, room, work)
            return
        if move == SHEAR:
            moves.shear_factors(rng, data, state, work, 0, 1)
            return


def residuals_of(data, state):
    random = sum(
        offsets[:, groups] * slopes
        for offsets, groups, slopes in zip(state.offsets, data.groups, data.slopes, strict=True)
    )
    return np.vstack([data.value - state.depth[data.lineages] - state.coef @ state.design, state.design[:K]]) - random


def entry(name, *index):
    """A way to move the state by a step, and to read its position along that way. Weights move on the log scale."""
    on_logs = "weight" in name or "rate" in name

    def moved(state, step):
        values = getattr(state, name).copy()
        values[index] = values[index] * np.exp(step) if on_logs else values[index] + step
        return state._replace(**{name: values}), step * on_logs

    return moved, lambda state: np.log(getattr(state, name)[index]) if on_logs else getattr(state, name)[index]


def sheared(state, step):
    design, offsets, coef = state.design.copy(), state.offsets.copy(), state.coef.copy()
    design[0] += step * design[1]
    offsets[:, P] += step * offsets[:, P + 1]
    coef[:, 1] -= step * coef[:, 0]
    return state._replace(design=design, offsets=offsets, coef=coef), 0.0


def shifted(state, step):
    design, coef = state.design.copy(), state.coef.copy()
    design[0] += step * design[K + 1]
    coef[:, K + 1] -= step * coef[:, 0]
    return state._replace(design=design, coef=coef), 0.0


WAYS = {
    COEFFICIENTS: [
        entry("coef", 0, 1),
        entry("coef", 3, K + 2),
        entry("offsets", 1, 2, 0),
        entry("offsets", 1, P, 3),
        (shifted, lambda state: state.design[0] @ state.design[K + 1] / N),
    ],
    SCALES: [entry("scale", 0, 1), entry("scale", 2, 3), entry("scale", 0, P + 1), entry("scale", 2, P)],
    WEIGHTS: [
        entry("tail_weight", 3, 5),
        entry("sample_weight", 2),
        entry("stratum_rate", 1),
        entry("stratum_weight", 2, 0),
    ],
    POOLS: [entry("pool_centre", 0), entry("pool_scatter", 0), entry("pool_scatter", 2)],
    SCORES: [entry("design", 0, 3), entry("design", 1, 7), entry("depth", 1, 4)],
    SHEAR: [(sheared, lambda state: state.design[0] @ state.design[1] / (state.design[1] @ state.design[1]))],
}


def surprises(chain, advance, ways, n_draws):
    """Under the density, its slope along any way has mean 0, and a covariance of -1 with the position (Stein)."""
    positions, slopes = np.empty((2, n_draws, len(ways)))
    for draw in range(n_draws):
        advance()
        for number, (moved, position) in enumerate(ways):
            up, down = (
                log_density(chain.data, chain.priors, state) + volume
                for state, volume in (moved(chain.state, step) for step in [1e-4, -1e-4])
            )
            positions[draw, number], slopes[draw, number] = position(chain.state), (up - down) / 2e-4
    batches = (
        np.hstack([slopes, 1 + slopes * (positions - positions.mean(axis=0))])
        .reshape(20, -1, 2 * len(ways))
        .mean(axis=1)
    )
    return np.abs(batches.mean(axis=0)) / stats.sem(batches)


def surprises_of_move(move, ways, n_draws):
    chain = new_chain()

    def advance():
        given = chain.rng, chain.data, chain.priors, chain.state
        run_move(move, *given, *chain.workspace(), residuals_of(chain.data, chain.state))

    return surprises(chain, advance, ways, n_draws)


@pytest.mark.parametrize("n_draws", [pytest.param(200, id="quick"), pytest.param(6000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("move", WAYS, ids=["coefficients", "scales", "weights", "pools", "scores", "shear"])
def test_each_move_keeps_the_density(move, n_draws):
    assert surprises_of_move(move, WAYS[move], n_draws).max() < 4.5


def test_a_move_without_its_acceptance_step_does_not():
    assert surprises_of_move(UNCHECKED_SCALES, WAYS[SCALES], 200).max() > 4.5


@pytest.mark.parametrize("n_draws", [pytest.param(100, id="quick"), pytest.param(3000, marks=pytest.mark.slow)])
def test_whole_sweeps_keep_the_density(n_draws):
    chain, ways = new_chain(), [way for some in WAYS.values() for way in some[:2]]
    assert surprises(chain, lambda: chain.warm_up(20), ways, n_draws).max() < 4.5


def test_the_record_has_the_mean_and_covariance_of_the_draws():
    chain, errors = new_chain(), []
    for _ in range(4000):
        mean = chain.sample(1, 1)["mean"][0]
        errors.append(chain.state.coef[:, K:] - mean.T)
    whitened = np.linalg.solve(np.linalg.cholesky(chain.covariance()), np.transpose(errors, (1, 2, 0)))
    np.testing.assert_allclose(whitened @ whitened.transpose(0, 2, 1) / 4000, np.tile(np.eye(3), (P, 1, 1)), atol=0.15)


@pytest.mark.parametrize(("y", "mean", "variance"), list(product([0, 0.3, 2, 25], [-2, 1, 3], [0.1, 1.5])))
def test_a_measurement_moves_the_log_rate_as_its_count_does(y, mean, variance):
    def moment(power):
        return integrate.quad(
            lambda x: x**power * np.exp(y * x - np.exp(x) - (x - mean) ** 2 / 2 / variance), -12, 8, epsabs=0
        )[0]

    exact = moment(1) / moment(0)
    (value,), (precision,) = match_poisson(*np.array([[y], [mean], [variance]], float))
    total = precision + 1 / variance
    assert (precision * value + mean / variance) / total == pytest.approx(exact, abs=0.01)
    assert 1 / total == pytest.approx(moment(2) / moment(0) - exact**2, rel=0.15 if y > 10 * np.exp(exact) else 0.03)


def test_a_stray_cell_is_no_absurd_measurement():
    counts = np.column_stack([np.r_[1, np.zeros(199), np.full(20, 5)], np.full((220, 3), 500)])
    value, _ = measure(counts, (np.arange(220) >= 200)[:, None] - 0.5, np.zeros(4, int))
    assert value[0, 0] - value[0, -1] < 3


def test_measurements_of_rare_types_do_not_follow_the_depth():
    """Pseudo-counts make every rare type seem commoner in shallow samples."""
    rng, deep = np.random.default_rng(0), np.arange(2000) % 2
    rates = np.array([0.3, 1, 300, 300, 300]) * rng.lognormal(0, 0.5, (2000, 5)) * np.where(deep, 10, 1)[:, None]
    value, variance = measure(rng.poisson(rates), deep[:, None] - 0.5, np.zeros(5, int))
    means = [np.average(value[:, deep == k], axis=1, weights=1 / (variance[:, deep == k] + 0.25)) for k in [0, 1]]
    np.testing.assert_allclose(means[1] - means[0], (means[1] - means[0])[2:].mean(), atol=0.15)


@pytest.mark.parametrize("paired", [False, True])
def test_estimates_lie_within_their_errors_of_the_truth(paired):
    """Poisson counts from under one to hundreds, with correlated noise."""
    rng, x, z = np.random.default_rng(1), np.arange(24) % 2 - 0.5, []
    groups = np.array([np.arange(24) // 2] if paired else np.zeros((0, 24)), int)
    for seed in range(20):
        effects = rng.normal(0, 0.7, 12)
        logs = np.linspace(0, 6, 12) + np.outer(x, effects) + rng.normal(0, 0.3, (24, 12))
        logs += rng.normal(size=(24, 2)) @ rng.normal(0, 0.3, (2, 12)) + paired * rng.normal(0, 0.7, (12, 12)).repeat(
            2, 0
        )
        problem = Problem(rng.poisson(np.exp(logs)).astype(float), x[:, None], np.zeros(1, bool), groups, np.eye(1))
        evidence = estimate(problem, Effort(1, 200), np.random.SeedSequence(seed), np.ones(12)).estimates.evidence(
            np.ones(1)
        )
        pairs = np.eye(12)[:6] - np.eye(12)[6:]
        z.append(pairs @ (evidence.estimate - effects) / np.sqrt(evidence.variance_of(pairs)))
    assert abs(np.mean(z)) < 0.25
    assert 0.8 < np.std(z) < 1.2
