import numpy as np
import pandas as pd
import pytest

import sccomp_bayes as scb
from sccomp_bayes._regression import sampling
from sccomp_bayes._regression.mcmc.diagnostics import diagnose
from sccomp_bayes._regression.problem import Checks, Convergence, Posterior

TYPES = ["Epi (basal)", "CD4+ T", "NK/T", "B", "it's, odd: $x$", "NA"]


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.uniform(20, 80, 24).round(1),
        "titre": rng.uniform(1, 500, 24),
        "sex": np.tile(["f", "m"], 12),
        "arm": np.repeat(["A", "B", "C"], 8),
        "dose": np.tile([5, 5, 5, 15, 15, 15], 4),
        "smoker": rng.permutation(24) < 10,
        "donor": np.arange(24) % 8 + 101,
    }
    return pd.DataFrame(columns, [f"s{i}" for i in range(24)])


@pytest.fixture
def counts(samples):
    """NK/T is a quarter as abundant in arm C."""
    rng = np.random.default_rng(1)
    alpha = 40 * np.where(np.outer(samples["arm"] == "C", np.array(TYPES) == "NK/T"), 0.25, 1)
    return pd.DataFrame([rng.multinomial(2000, rng.dirichlet(row)) for row in alpha], samples.index, TYPES)


@pytest.fixture
def table(counts, samples):
    return scb.io.read_abundance(counts, samples)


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
