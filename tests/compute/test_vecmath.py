import math

import numba
import numpy as np
import pytest
from scipy import special

from sccomp_bayes._compute import vecmath


@numba.njit(fastmath={"contract", "reassoc", "nsz", "arcp"})
def in_a_loop(function, x):
    result = np.empty_like(x)
    for i in range(len(x)):
        result[i] = function(x[i])
    return result


@numba.njit
def log_rising(a, y):
    return vecmath.log_rising(a, y)


def test_exp_over_its_whole_range():
    x = np.random.default_rng(0).uniform(-700, 700, 100_000)
    np.testing.assert_allclose(in_a_loop(vecmath.exp, x), np.exp(x), rtol=2e-14)
    np.testing.assert_allclose(in_a_loop(vecmath.exp, np.array([1e9, math.nan])), [math.exp(700), math.nan])


def test_log_over_its_whole_range():
    rng = np.random.default_rng(0)
    x = np.exp(np.r_[rng.uniform(-700, 700, 50_000), rng.normal(0, 0.3, 50_000)])
    np.testing.assert_allclose(in_a_loop(vecmath.log, x), np.log(x), rtol=1e-13)


@pytest.mark.parametrize("y", [0, 1, 2, 7, 300, 20_000])
def test_log_rising_is_a_sum_of_logs_for_whole_counts(y):
    for a in np.geomspace(1e-150, 1e70, 400):
        value, slope = log_rising(a, float(y))
        assert value == pytest.approx(np.log(a + np.arange(y)).sum(), rel=1e-12, abs=1e-8)
        assert a * slope == pytest.approx((a / (a + np.arange(y))).sum(), rel=1e-4, abs=1e-9)


def test_log_rising_for_fractional_and_huge_counts():
    for a, y in np.exp(np.random.default_rng(0).uniform([-20, -5], [9, 20], (2000, 2))):
        expected = special.gammaln(a + y) - special.gammaln(a)
        assert log_rising(a, y)[0] == pytest.approx(expected, rel=1e-12, abs=1e-8)
