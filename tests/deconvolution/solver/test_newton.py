"""The solver against SciPy and the conditions of an optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from sccomp_bayes._deconvolution.solver.kernels import minimise_quadratic
from sccomp_bayes._deconvolution.solver.newton import TAIL, minimise, multinomial, relative_errors


def solved(profiles, observed, relative, offset):
    importance = np.full(len(observed), 1 / len(observed))
    mixture = minimise(
        profiles, relative_errors(observed, offset, importance) if relative else multinomial(observed), 1e-11
    )
    assert mixture.converged
    np.testing.assert_allclose(mixture.fitted, mixture.weights @ profiles.astype(float), rtol=1e-6, atol=1e-12)
    return mixture.weights


@pytest.mark.parametrize(("n_profiles", "n_genes", "zeros"), [(5, 300, 0), (200, 700, 0), (20, 500, 0.7), (40, 10, 0)])
def test_multinomial_mode_meets_the_optimality_conditions(n_profiles, n_genes, zeros):
    rng = np.random.default_rng(0)
    profiles = rng.gamma(0.5, size=(n_profiles, n_genes)) * (rng.random((n_profiles, n_genes)) >= zeros)
    profiles = (profiles / profiles.mean(axis=1, keepdims=True)).astype(np.float32)
    profiles[1] = profiles[0]
    observed = rng.poisson(5 * rng.gamma(3, 1 / 3, n_genes) * (rng.dirichlet(np.full(n_profiles, 0.3)) @ profiles))
    weights = solved(profiles, observed / observed.mean(), False, 1e-10)
    gain = profiles @ (observed / observed.sum() / (weights @ profiles + 1e-300))
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    assert gain.max() < 1 + 1e-4
    np.testing.assert_allclose(gain[weights > 1e-6], 1, atol=1e-4)


def test_relative_errors_maximise_the_beta_prime_likelihood():
    rng = np.random.default_rng(1)
    profiles = rng.lognormal(0, 1, (4, 200)).astype(np.float32)
    observed = np.array([0.5, 0.3, 0.2, 0]) @ profiles * rng.lognormal(0, 0.5, 200)

    def loss(weights):
        ratio = (observed + 0.02) / (weights @ profiles + 0.02)
        return -(stats.betaprime.logpdf(ratio, 3, 3 * TAIL, scale=TAIL) + np.log(ratio)).mean()

    expected = optimize.minimize(loss, np.full(4, 0.25), bounds=[(0, None)] * 4, tol=1e-14).x
    np.testing.assert_allclose(solved(profiles, observed, True, 0.02), expected, atol=1e-4)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), size=st.integers(1, 25))
def test_the_quadratic_step_is_nonnegative_least_squares_from_any_start(seed, size):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(40, size)), rng.normal(size=40)
    weights = rng.random(size) * (rng.random(size) < 0.5)
    minimise_quadratic(matrix.T @ matrix, matrix.T @ target, weights, np.empty(size, int), np.empty((size + 1, size)))
    np.testing.assert_allclose(weights, optimize.nnls(matrix, target)[0], atol=1e-8)
