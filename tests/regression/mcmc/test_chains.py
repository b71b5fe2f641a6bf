"""The chain runner, its diagnostics and its predictive checks."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import signal
from scipy.special import softmax

import sccomp_bayes as scb
from sccomp_bayes._regression.mcmc.diagnostics import diagnose


def autoregressive(rng, memory, shape):
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=1)


@pytest.mark.parametrize("memory", [0.3, 0.9, 0.99])
def test_diagnostics_agree_with_arviz(memory):
    draws = autoregressive(np.random.default_rng(0), memory, (4, 1000, 6)) ** 3
    draws[..., 3:] *= np.abs(draws[..., 3:]) > 0.2
    found, axes = diagnose(draws * 1e-30), {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(draws, method="z_scale", **axes), atol=1e-3)
    np.testing.assert_allclose(found.ess, array_stats.ess(draws, method="bulk", **axes), rtol=0.05)


def test_a_ppi_error_is_the_spread_between_runs():
    draws = (autoregressive(np.random.default_rng(1), 0.9, (4, 1000, 500)) > 0.3) * 1.0
    assert diagnose(draws, draws).ppi_error.mean() == pytest.approx(draws.mean(axis=(0, 1)).std(), rel=0.1)


def test_chains_that_disagree_have_not_converged():
    draws = np.zeros((4, 100, 2))
    assert diagnose(np.zeros((4, 100, 2))).reached
    draws[0, :, 0] = 1 + np.random.default_rng(0).random(100)
    found = diagnose(draws)
    assert found.r_hat[0] > 2
    assert not found.reached


def study(seed=0, n_samples=40, noise=0.3):
    rng = np.random.default_rng(seed)
    x = np.arange(n_samples) % 2
    log_abundance = noise * rng.normal(size=(n_samples, 9))
    log_abundance[:, 0] += 1.2 * x
    names = [f"s{i}" for i in range(n_samples)]
    counts = pd.DataFrame(rng.multinomial(3000, softmax(log_abundance, axis=1)), names, list("ABCDEFGHI"))
    return counts, pd.DataFrame({"x": x}, names)


def fitted(counts, samples, **options) -> ad.AnnData:
    data = scb.io.read_abundance(counts, samples)
    scb.tl.dm_regression(data, "~ x", **options)
    return data


@pytest.mark.parametrize("model", ["robust", "published"])
def test_a_default_fit_meets_its_stated_targets(model):
    effects = scb.get.effects(fitted(*study(), model=model))
    assert effects["r_hat"].max() <= 1.01
    assert effects["ess"].min() >= 400
    assert effects["ppi_error"].max() <= 0.02
    assert list(effects.query("selected")["cell_type"]) == ["A"]
    assert effects["coef"][0] == pytest.approx(1.2, abs=0.25)


@pytest.mark.parametrize("model", ["robust", "published"])
def test_the_cap_ends_a_run_with_a_warning_that_says_what_to_try(monkeypatch, model):
    for module in ["published.posterior", "robust.estimation.estimate", "robust.selection.select"]:
        monkeypatch.setattr(f"sccomp_bayes._regression.models.{module}.MOST_SWEEPS", 4000)
    monkeypatch.setattr("sccomp_bayes._regression.mcmc.diagnostics.LEAST_ESS", 10**6)
    with pytest.warns(scb.ConvergenceWarning, match="run again with `n_draws=[0-9]+`"):
        data = fitted(*study(n_samples=8), model=model)
    sizes = scb.get.posterior(data)["posterior"].sizes
    assert 3000 <= sizes["chain"] * sizes["draw"] <= 6000


@pytest.mark.filterwarnings("ignore::sccomp_bayes.ConvergenceWarning")
def test_the_predictive_check_finds_the_type_that_one_precision_cannot_fit():
    counts, samples = study(noise=np.r_[np.full(8, 0.3), 2.0])
    published, robust = (
        scb.get.predictive_check(fitted(counts, samples, model=model, n_draws=200)) for model in ["published", "robust"]
    )
    assert published["p_value"].iloc[-1] < 0.05
    assert published["observed_sd"].iloc[-1] > published["expected_sd_upper"].iloc[-1]
    assert robust["p_value"].min() > 0.05


@pytest.mark.parametrize("model", ["robust", "published"])
def test_a_scrambled_sample_is_named(model):
    counts, samples = study()
    counts.loc["s7"] = [3, 2000, 10, 0, 900, 5, 40, 1, 300]
    outliers = scb.get.outliers(fitted(counts, samples, model=model)).reset_index()
    assert list(outliers.query("outlier")["sample"]) == ["s7"]


@pytest.mark.parametrize(
    ("priors", "error", "cause"),
    [
        ({"slab_scale": 1}, ValueError, "no prior 'slab_scale'"),
        ({"inclusion": 1}, ValueError, "below 1"),
        ({"effect_size": float("nan")}, ValueError, "above 0"),
        (0.2, TypeError, "dict"),
    ],
)
def test_bad_priors_are_refused(priors, error, cause):
    with pytest.raises(error, match=cause):
        fitted(*study(), priors=priors)


@pytest.mark.filterwarnings("ignore::sccomp_bayes.ConvergenceWarning")
@pytest.mark.parametrize("model", ["robust", "published"])
def test_the_prior_on_inclusion_reaches_the_sampler(model):
    low, high = (
        scb.get.effects(fitted(*study(n_samples=6), model=model, priors={"inclusion": share}))["ppi"]
        for share in [0.02, 0.45]
    )
    assert high[1:].mean() > 3 * low[1:].mean()


def test_predictions_with_few_donors_match_the_data_whatever_the_seed():
    counts, samples = study(n_samples=16, noise=0.1)
    donor = np.arange(16) // 2
    counts = (counts * np.random.default_rng(0).lognormal(0, 0.7, (8, 9))[donor]).round()
    data = scb.io.read_abundance(counts, samples.assign(donor=donor))
    means = []
    for seed in range(4):
        scb.tl.dm_regression(data, "~ x + (1|donor)", rng=seed)
        means.append(scb.get.predict(data).groupby("cell_type", observed=True)[["proportion", "observed"]].mean())
    logs = np.log([mean["proportion"] for mean in means])
    assert logs.std(axis=0).mean() < 0.025
    np.testing.assert_allclose(np.exp(logs.mean(axis=0)), means[0]["observed"], rtol=0.12)
