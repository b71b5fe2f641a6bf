"""Do the sweeps leave the posterior as it is?

Parameters drawn from the prior are an exact posterior draw for the data that they generate. A right sampler that
starts there stays in the posterior, however slowly it mixes, so no function of parameters and data drifts.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from prior_studies import PUBLISHED, ROBUST, X, published_study, robust_study
from scipy.special import gammaln, logsumexp

import sccomp_bayes
from sccomp_bayes._regression.models.published.chain import PublishedChain
from sccomp_bayes._regression.robust import RobustChain

MOST_Z = 4


def published_at_truth(rng):
    problem, truth = published_study(rng)
    chain = PublishedChain(problem, PUBLISHED, rng)
    chain.state.coef[:] = np.vstack([truth.intercept, truth.coef]).T
    chain.state.included[:] = chain.state.coef != 0
    chain.state.slab_variance[:] = truth.scale
    return chain


def describe_published(chain):
    coef, alpha, counts = chain.state.coef, np.exp(chain.prediction()), chain.counts
    total = alpha.sum(axis=1)
    fit = (gammaln(alpha + counts) - gammaln(alpha)).sum() + (
        gammaln(total) - gammaln(total + counts.sum(axis=1))
    ).sum()
    return {
        "log likelihood": fit,
        "included": np.count_nonzero(coef[:, 1:]),
        "intercept": coef[:, 0].mean(),
        "intercept size": (coef[:, 0] ** 2).mean(),
        "effect size": np.abs(coef[:, 1:]).mean(),
        "slab variance": np.log(chain.state.slab_variance).mean(),
    }


def robust_at_truth(rng, grouped):
    problem, truth = robust_study(rng, grouped)
    chain = RobustChain(problem, ROBUST, rng)
    mean, scales, latent, n_types = chain.mean, chain.scales, chain.latent, len(truth.scale)
    # Under a flat prior on a sample's depth, its summed rate is gamma.
    depth = np.log(rng.standard_gamma(problem.counts.sum(axis=1))) - logsumexp(truth.log_abundance, axis=1)
    mean.basis[: len(mean.score_mean)] = np.vstack([depth, truth.scores.T])
    mean.score_mean[1:] = truth.score_mean.T
    mean.coef[:, 1:] = np.vstack([truth.loadings, truth.at_mean, truth.coef]).T
    mean.component[:, 1:] = truth.component.T
    mean.slab[1:, :, 0] = truth.chances
    mean.slab[1:, 1:3, 1] = np.outer(truth.size, [1, -1])
    mean.slab[1:, 1:3, 2] = (0.42 * truth.size[:, None]) ** -2
    scales.sample_weight[:], scales.log_noise[:] = truth.weight, np.log(truth.scale)
    scales.log_loading[:], scales.pool[:] = truth.log_loading, truth.pool
    latent.log_rate[:] = (truth.log_abundance.T + depth).ravel()
    latent.rate[:], latent.mean[:] = np.exp(latent.log_rate), (truth.mean.T + depth).ravel()
    latent.precision[:] = truth.precision.T.ravel()
    rows = np.delete(np.arange(n_types + len(mean.score_mean)), n_types)
    for number, grouping in enumerate(truth.groupings):
        chain.groups.scale_centre[number, rows] = grouping.centre
        chain.groups.log_scale[number, rows] = grouping.log_scale
        chain.groups.values[number, rows, : len(grouping.values)] = grouping.values.T
        chain.groups.precision[number, rows, : len(grouping.values)] = grouping.precision.T
    mean.n_blocks[:] = 2
    return chain


def describe_robust(chain):
    mean, scales, latent, groups = chain.mean, chain.scales, chain.latent, chain.groups
    first, n_types = len(mean.score_mean), len(mean.coef)
    effects, own_scores = mean.coef[:, first + 1 :], mean.basis[1:first] - mean.score_mean[1:]
    values = {
        "log likelihood": latent.counts @ latent.log_rate - latent.rate.sum(),
        "log rate": latent.log_rate.mean(),
        "residual": np.log(np.abs(latent.log_rate - latent.mean)).mean(),
        "standard residual": (latent.precision * (latent.log_rate - latent.mean) ** 2).mean(),
        "included between donors": np.count_nonzero(effects[:, 0]),
        "included within donors": np.count_nonzero(effects[:, 1]),
        "most alike": max((mean.component[:, 1:3] == direction).sum(axis=0).max() for direction in [1, 2]),
        "wide": (mean.component[:, 1:3] == 3).sum(),
        "effect size": np.abs(effects[:, :2]).mean(),
        "adjustment size": np.abs(effects[:, 2]).mean(),
        "intercept size": np.abs(mean.coef[:, first]).mean(),
        "share": mean.slab[1:3, 0, 0].mean(),
        "typical effect": np.log(mean.slab[1:3, 1, 1]).mean(),
        "typical effect's spread": (np.log(mean.slab[1:3, 1, 1] / ROBUST.effect_size) ** 2).mean(),
        "noise": scales.log_noise.mean(),
        "noise spread": scales.log_noise.std(),
        "noise centre": scales.pool[0],
        "noise scatter": scales.pool[1],
        "sample weight": np.log(scales.sample_weight).mean(),
        "loading scale": scales.log_loading.mean(),
        "loadings": np.log(np.abs(mean.coef[:, 1:first])).mean(),
        "scores": (own_scores**2 * scales.sample_weight).mean(),
        "scores along covariates": np.abs(own_scores @ (X - X.mean(axis=0))).mean(),
    }
    rebuilt = mean.coef @ mean.basis
    for number in range(0 if groups is None else len(groups.sizes)):
        own = groups.values[number, :, : groups.sizes[number]]
        rebuilt += own[:n_types, groups.codes[number]]
        values[f"intercepts {number}"] = np.log(np.abs(own[:n_types])).mean()
        values[f"factor intercepts {number}"] = np.log(np.abs(own[n_types + 1 :])).mean()
        values[f"intercept scale {number}"] = groups.log_scale[number, :n_types].mean()
        values[f"factor intercept scale {number}"] = groups.log_scale[number, n_types + 1 :].mean()
        values[f"intercept centre {number}"] = groups.scale_centre[number, 0]
        values[f"factor intercept centre {number}"] = groups.scale_centre[number, -1]
    np.testing.assert_allclose(latent.mean, rebuilt.ravel(), atol=1e-8)
    return values


MODELS = {
    "published": (published_at_truth, describe_published),
    "robust": (lambda rng: robust_at_truth(rng, grouped=False), describe_robust),
    "random-intercepts": (lambda rng: robust_at_truth(rng, grouped=True), describe_robust),
}


@pytest.mark.parametrize("n_studies", [pytest.param(800, id="quick"), pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", MODELS)
def test_nothing_drifts(model, n_studies):
    start, describe = MODELS[model]
    rng, drifts, moved = np.random.default_rng(n_studies), [], []
    for _ in range(n_studies):
        chain = start(rng)
        chain.focus(np.full((3, chain.counts.shape[1]), 3.0))
        before, prediction = describe(chain), chain.prediction()
        chain.sample(1, 25)
        drifts.append([value - before[name] for name, value in describe(chain).items()])
        moved.append(np.mean(chain.prediction() != prediction))
    z = np.mean(drifts, axis=0) / np.std(drifts, axis=0) * np.sqrt(n_studies)
    assert np.mean(moved) > 0.99
    assert {name: round(value, 1) for name, value in zip(before, z, strict=True) if not abs(value) < MOST_Z} == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "file", "right", "wrong"),
    [
        ("published-20000", "published.py", "+ fit[j] + back)", "+ fit[j] + 0.9 * back)"),
        ("robust-quick", "latent.py", "rng.random() < math.exp(total)\n", "rng.random() < math.exp(0.3 * total)\n"),
        ("robust-quick", "latent.py", "- n_samples * steps[j]", "- (n_samples - 1) * steps[j]"),
        ("robust-quick", "columns.py", "fit - step * (n + offset", "fit - step * (offset"),
        ("random-intercepts-quick", "groups.py", "(n_groups + offset", "(n_groups - 1 + offset"),
    ],
)
def test_a_broken_acceptance_ratio_is_caught(tmp_path, case, file, right, wrong):
    package = tmp_path / "sccomp_bayes"
    shutil.copytree(Path(sccomp_bayes.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    kernel = package / "_regression" / "kernels" / file
    assert kernel.read_text().count(right) == 1
    kernel.write_text(kernel.read_text().replace(right, wrong))
    command = [sys.executable, "-m", "pytest", "-m", "", f"{__file__}::test_nothing_drifts[{case}]"]
    run = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert "Left contains" in run.stdout, run.stdout
