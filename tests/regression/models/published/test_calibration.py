"""Simulation-based calibration of whole fits, warm-up and tuning included (Talts et al. 2018)."""

import numpy as np
import pytest
from prior_studies import PUBLISHED, published_study
from scipy import stats

from sccomp_bayes._regression.mcmc.runner import Effort
from sccomp_bayes._regression.models.published.posterior import sample_posterior


def quantile_of(truth, draws, rng):
    """Uniform if the draws are from the posterior. Ties, as at an absent effect, are broken at random."""
    return np.mean(draws < truth) + rng.random() * np.mean(draws == truth)


@pytest.mark.slow
def test_the_truth_is_a_typical_draw():
    rng, quantiles, covered, ppis, present = np.random.default_rng(0), [], [], [], []
    while len(quantiles) < 400:
        problem, truth = published_study(rng)
        if not problem.counts.any(axis=0).all():  # choosing by the data alone leaves the posterior as it is
            continue
        seed, judged = np.random.SeedSequence(len(quantiles)), np.ones(len(truth.scale))
        fit = sample_posterior(problem, PUBLISHED, Effort(4, None), seed, judged, flat=False)
        (scale,) = fit.scales.values()
        pairs = [(truth.coef[r, 0], fit.coef[:, :, r, 0]) for r in range(3)]
        pairs += [(truth.intercept[0], fit.intercept[..., 0]), (truth.scale[0], scale[..., 0])]
        quantiles.append([quantile_of(*pair, rng) for pair in pairs])
        draws = fit.coef[:, :, :2].reshape(-1, 2 * len(judged)).T
        for value, effect in zip(truth.coef[:2].ravel(), draws, strict=True):
            if value != 0:
                covered.append(effect.any() and 0.025 < np.mean(effect[effect != 0] < value) < 0.975)
        ppis.append((draws != 0).mean(axis=1))
        present.append(truth.coef[:2].ravel() != 0)

    p_values = [stats.kstest(column, "uniform").pvalue for column in np.transpose(quantiles)]
    print(f"KS p-values {np.round(p_values, 3)}, 95% intervals cover {np.mean(covered):.3f}")
    assert min(p_values) > 0.001
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
    for low, high in [(0, 0.2), (0.2, 0.5), (0.5, 0.9), (0.9, 1)]:
        inside = (low <= np.array(ppis)) & (np.array(ppis) <= high)
        surprise = (inside * (np.array(present) - np.array(ppis))).sum(axis=1)
        assert abs(surprise.mean()) < 4 * stats.sem(surprise)
