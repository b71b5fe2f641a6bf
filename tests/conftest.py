from pathlib import Path

import matplotlib
import numpy as np
import pytest

from sccomp_bayes._regression import sampling
from sccomp_bayes._regression.mcmc.diagnostics import diagnose
from sccomp_bayes._regression.problem import Checks, Convergence, Posterior

matplotlib.use("agg")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data belongs to others, and is not beside this checkout")
    return folder


def _made_up_posterior(problem, reported, rng, n_draws):
    n_samples, n_types = problem.counts.shape
    shape = (2, n_draws, problem.x.shape[1], n_types)
    present = (rng.random(shape) < rng.random(shape[2:])) | problem.forced[:, None]
    coef = (present * rng.normal(rng.normal(size=shape[2:]), 0.2, shape)).astype(np.float32)
    effects = problem.report @ coef[..., reported]
    found = diagnose(effects, effects != 0)
    return Posterior(
        intercept=rng.normal(np.log(problem.counts.mean(axis=0)), 0.1, (2, n_draws, n_types)).astype(np.float32),
        coef=coef,
        scales={"spread": np.ones((2, n_draws, n_types), np.float32)},
        convergence=Convergence(found.r_hat, found.ess, found.ppi_error, True),
        checks=Checks({"p_value": rng.random(n_types)}, {"outlier": np.zeros(n_samples, bool)}),
    )


@pytest.fixture
def sampled(monkeypatch):
    """Puts made-up draws in place of the sampler's, and lists each problem with the posterior that it got."""
    record = []

    def fit(problems, *, shares, seed, **_):
        rng = np.random.default_rng(seed)
        for number, problem in enumerate(problems):
            record.append((problem, _made_up_posterior(problem, shares[number] > 0, rng, 200 + 50 * number)))
            yield record[-1][1]

    monkeypatch.setattr(sampling, "fit", fit)
    return record
