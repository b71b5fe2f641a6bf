import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.special import softmax

import sccomp_bayes as scb
from sccomp_bayes._regression import sampling
from sccomp_bayes._regression.results.selection import one_posterior_q_values, q_values
from sccomp_bayes._regression.results.summary import summarise

QUICK = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
ESTIMATES = ["ppi", "coef", "lower", "upper", "coef_included", "log2_fold_change", "r_hat", "ess", "ppi_error"]
NEWICK = "((Epi (basal), B)left, ((CD4+ T, NK/T)T/NK, NA), it's, odd: $x$);"


def test_q_values_by_hand():
    ppi = np.array([[1.0, 0.9, 0.9, 0.4], [0.6, 0.5, 0.0, 1.0]])
    published = [[0, 0.05, 0.05, 1.7 / 7], [0.12, 1.1 / 6, 2.7 / 8, 0]]
    np.testing.assert_allclose(one_posterior_q_values(ppi, "published"), published)
    np.testing.assert_allclose(one_posterior_q_values(ppi, "robust"), [[0, 0.2 / 3, 0.2 / 3, 1], [0.2, 1, 1, 0]])
    np.testing.assert_allclose(q_values(ppi), [[0, 0.2 / 3, 0.2 / 3, 1], [1, 1, 1, 0]])


def test_strong_effects_do_not_pay_for_a_null_one():
    ppi = np.array([[1.0] * 20 + [0.0]])
    assert one_posterior_q_values(ppi, "published")[0, -1] < 0.05 < q_values(ppi)[0, -1]


@QUICK
@given(st.lists(st.tuples(st.integers(1, 300), st.floats(0, 1), st.floats(-3, 3)), min_size=1, max_size=3))
def test_a_mixture_against_numpys_weighted_quantiles(layers):
    rng = np.random.default_rng(0)
    parts = [rng.normal(mean, 1, 2 * n + 1) * (rng.random(2 * n + 1) < share) for n, share, mean in layers]
    values = np.concatenate(parts)
    weights = np.concatenate([np.full(len(part), 1 / len(part)) for part in parts])

    def describe(kept):
        if not kept.any():
            return [np.nan] * 3
        bounds = np.quantile(values[kept], [0.025 - 1e-8, 0.975 + 1e-8], weights=weights[kept], method="inverted_cdf")
        return [np.average(values[kept], weights=weights[kept]), *bounds]

    expected = [np.average(values != 0, weights=weights), *describe(np.isfinite(values)), *describe(values != 0)]
    found = summarise([part[part != 0] for part in parts], [len(part) for part in parts])
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_effects_and_posterior_are_the_samplers_draws_in_the_users_units(table, samples, sampled):
    scb.tl.dm_regression(table, "~ age + arm + sex", adjust="sex")
    [(_, posterior)] = sampled
    coef = posterior.coef.astype(float)
    expected = np.stack([coef[:, :, 0] / 2 / samples.age.std(), *(coef[:, :, k] - coef[:, :, 1] for k in (2, 3))], 2)
    found, draws = scb.get.effects(table), scb.get.posterior(table)["posterior"]
    assert found["covariate"].unique().tolist() == list(draws["covariate"]) == ["age", "arm[B]", "arm[C]"]
    np.testing.assert_allclose(draws["coef"], expected, atol=1e-6)
    np.testing.assert_allclose(draws["adjusted_coef"][:, :, 0], coef[:, :, 4], atol=1e-6)
    np.testing.assert_allclose(draws["intercept"], posterior.intercept + coef[:, :, 1:4].mean(axis=2), atol=1e-5)
    np.testing.assert_allclose(found["ppi"], (expected != 0).mean(axis=(0, 1)).ravel())
    np.testing.assert_allclose(found["coef"], expected.mean(axis=(0, 1)).ravel(), atol=1e-6)
    np.testing.assert_allclose(found["coef_scaled"][:6], found["coef"][:6] * samples.age.std())
    assert found["selected"].tolist() == (found["q_value"] <= 0.05).tolist()
    assert scb.get.effects(table, fdr=0.3)["selected"].sum() > found["selected"].sum()
    assert found.attrs["variables"] == {"age": None, "arm": ["A", "B", "C"], "sex": ["f", "m"]}


def test_arviz_reads_the_posterior(table, sampled):
    from arviz_base import extract

    scb.tl.dm_regression(table, "~ sex")
    means = extract(scb.get.posterior(table), var_names="coef").mean("sample")[0]
    np.testing.assert_allclose(means, scb.get.effects(table)["coef"], atol=1e-6)


@pytest.mark.parametrize("model", ["robust", "published"])
def test_contrasts(table, sampled, model):
    scb.tl.dm_regression(table, "~ arm * sex + age", model=model)
    effects = scb.get.effects(table).set_index("covariate")
    ca, ba, cb, bc = (scb.get.contrast(table, "arm", *pair) for pair in ["CA", "BA", "CB", "BC"])
    assert list(ca) == list(scb.get.effects(table))
    np.testing.assert_allclose(ca[ESTIMATES], effects.loc["arm[C]", ESTIMATES], rtol=1e-4, atol=1e-6)
    for column in ["coef", "log2_fold_change"]:
        np.testing.assert_allclose(cb[column], ca[column] - ba[column], atol=1e-5)
    np.testing.assert_allclose(cb[["coef", "lower", "upper"]], -bc[["coef", "upper", "lower"]])
    female, male = (scb.get.contrast(table, "arm", "C", "A", at={"sex": sex})["coef"] for sex in "fm")
    np.testing.assert_allclose(male - female, effects.loc["arm[C]:sex[m]", "coef"], atol=1e-5)
    np.testing.assert_allclose(ca["coef"], (male + female) / 2 if model == "robust" else female, atol=1e-5)
    years = scb.get.contrast(table, "age", 70, 40)
    np.testing.assert_allclose(years[["ppi", "coef"]], effects.loc["age", ["ppi", "coef"]] * [1, 30], atol=1e-5)


def test_predictions_summarise_the_draws(table, samples, counts, sampled):
    scb.tl.dm_regression(table, "~ age + sex")
    [(problem, posterior)] = sampled
    logs = posterior.intercept[:, :, None] + problem.x @ posterior.coef
    expected = softmax(logs, axis=-1).reshape(400, -1)
    found = scb.get.predict(table)
    np.testing.assert_allclose(found["proportion"], expected.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(found[["lower", "upper"]].T, np.sort(expected, axis=0)[[9, -10]], rtol=1e-4)
    np.testing.assert_allclose(found["observed"], counts.to_numpy().ravel() / 2000)
    assert_frame_equal(
        scb.get.predict(table, samples), found.drop(columns="observed"), check_dtype=False, check_categorical=False
    )

    pair = scb.get.predict(table, {"sex": ["m", "f"]}, average_others=True)
    at_mean = scb.get.predict(table, {"sex": ["m", "f"], "age": samples.age.mean()})
    np.testing.assert_allclose(pair["proportion"], at_mean["proportion"], rtol=1e-5)


def test_the_fold_change_is_that_of_the_proportions(table, sampled, monkeypatch):
    made_up = sampling.fit

    def one_type_triples(problems, **options):
        posterior = next(made_up(problems, **options))
        coef = np.zeros_like(posterior.coef)
        coef[..., 0] = np.log(3)
        yield replace(posterior, coef=coef, intercept=0 * posterior.intercept)

    monkeypatch.setattr(sampling, "fit", one_type_triples)
    scb.tl.dm_regression(table, "~ sex", model="published")
    found = scb.get.effects(table)
    np.testing.assert_allclose(found["log2_fold_change"], np.log2([3 / 8 * 6] + [1 / 8 * 6] * 5), rtol=1e-5)
    assert found["ppi"].tolist() == [1, 0, 0, 0, 0, 0]
    assert found["coef_included"].isna().tolist() == [False] + [True] * 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: scb.get.contrast(t, "arm", "D", "A"), ValueError, "no level 'D'"),
        (lambda t: scb.get.contrast(t, "arm", "A", "A"), ValueError, "two values"),
        (lambda t: scb.get.contrast(t, "arm", "B", "A", at={"Sex": "f"}), KeyError, "no covariate 'Sex'"),
        (lambda t: scb.get.contrast(t, "arm", "B", "A", at={"arm": "C"}), ValueError, "other covariates"),
        (lambda t: scb.get.contrast(t, "sex", "m", "f"), ValueError, "`adjust`"),
        (lambda t: scb.get.contrast(t, "age", "old", 3), ValueError, "needs numbers"),
        (lambda t: scb.get.contrast(t, "arm", "B", "A", nodes=True), ValueError, "tree=True"),
        (lambda t: scb.get.node_effects(t), ValueError, "tree=True"),
        (lambda t: scb.get.effects(t, fdr=5), ValueError, "between 0 and 1"),
        (lambda t: scb.get.effects(t, key="other"), KeyError, "tl.dm_regression"),
        (lambda t: scb.get.predict(t, {"arm": "A", "Age": 3, "sex": "f"}), KeyError, "lacks the covariates 'age'"),
        (lambda t: scb.get.predict(t, {"arm": "D", "age": 3, "sex": "f"}), ValueError, "no level 'D'"),
        (lambda t: scb.get.predict(t, {"arm": "A", "age": None, "sex": "f"}), ValueError, "missing value"),
    ],
)
def test_bad_requests(table, sampled, call, error, message):
    scb.tl.dm_regression(table, "~ arm + age", adjust="sex")
    with pytest.raises(error, match=message):
        call(table)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "dm"},
        {"n_chains": 0},
        {"n_draws": 2.5},
        {"rng": -1},
        {"tree": NEWICK},
        {"key_added": "abundance"},
        {"adjust": 3},
    ],
)
def test_bad_options_are_refused_before_sampling(table, sampled, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        scb.tl.dm_regression(table, "~ sex", **options)
    assert not sampled
    assert list(table.uns) == ["abundance"]


def everything(data):
    return [
        scb.get.effects(data),
        scb.get.node_effects(data),
        scb.get.contrast(data, "arm", "B", "C", at={"age": 30}, nodes=True),
        scb.get.predict(data),
        scb.get.predictive_check(data),
        scb.get.outliers(data),
        scb.get.cell_type_tree(data),
        scb.get.posterior(data)["posterior"].to_dataset().to_dataframe(),
    ]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr", "h5mu", "apart"])
def test_saving_loses_nothing(table, sampled, tmp_path, suffix):
    data, path = md.MuData({"cells": table}) if suffix == "h5mu" else table, tmp_path / f"fit.{suffix}"
    scb.tl.cell_type_tree(data, NEWICK)
    scb.tl.dm_regression(data, "~ arm * poly(age, 2) + smoker + (1|donor)", tree=True, rng=2**127 + 1)
    before = everything(data)
    if suffix == "apart":
        again = ad.AnnData(uns={"dm_regression": data.uns["dm_regression"]})
    elif suffix == "zarr":
        data.write_zarr(path)
        again = ad.read_zarr(path)
    else:
        data.write(path)
        again = md.read_h5mu(path) if suffix == "h5mu" else ad.read_h5ad(path)
    for left, right in zip(before, everything(again), strict=True):
        assert_frame_equal(left, right, check_exact=True)
    assert scb.get.effects(again).attrs["seed"]["entropy"] == 2**127 + 1


@settings(QUICK, max_examples=8)
@given(st.lists(st.text(st.characters(categories="LNPS"), min_size=1), min_size=4, max_size=4, unique=True))
def test_any_label_survives(counts, samples, sampled, tmp_path, names):
    levels = [f"x{name}" for name in names[:2]]
    covariates = samples[["sex"]].replace(dict(zip("fm", levels, strict=True)))
    table = scb.io.read_abundance(counts.iloc[:, :4].set_axis(names, axis=1), covariates)
    scb.tl.cell_type_tree(table, pd.Series([names[0], names[0], names[1], names[1]], names))
    scb.tl.dm_regression(table, "~ sex", tree=True)
    table.write_h5ad(tmp_path / "fit.h5ad")
    again = ad.read_h5ad(tmp_path / "fit.h5ad")
    assert scb.get.contrast(again, "sex", *levels)["cell_type"].tolist() == names
    assert scb.get.node_effects(again)["members"].tolist() == [tuple(names[:2]), tuple(names[2:])]


def test_a_fit_of_format_1_is_still_read():
    """Five cell types of the simulated study, as 0.1.0 saved them under anndata 0.12. Never write this file again."""
    data = ad.read_h5ad(Path(__file__).parents[2] / "stored/format_1/simulated_study.h5ad")
    assert scb.get.effects(data).loc[7, ["cell_type", "ppi", "coef"]].tolist() == ["NK", 1, pytest.approx(-1.3738995)]
    assert scb.get.contrast(data, "age", 70, 40, nodes=True)["coef"][0] == pytest.approx(-0.261497, rel=1e-4)
    expected = scb.get.predict(data, {"age": 50, "disease": "fibrosis"})
    assert expected["proportion"][2] == pytest.approx(0.0365428, rel=1e-4)
    assert scb.get.node_effects(data)["members"][0] == ("CD4 T", "CD8 T")


def test_a_changed_object_does_not_pass_off_its_old_fit(table, sampled):
    scb.tl.dm_regression(table, "~ sex + age")
    assert_frame_equal(scb.get.effects(table[::-1, ::-1]), scb.get.effects(table))
    relabelled, recounted, renamed = table.copy(), table.copy(), table.copy()
    relabelled.obs["sex"] = relabelled.obs["sex"].to_numpy()[::-1]
    recounted.X[3, 0] += 1
    renamed.obs_names = renamed.obs_names[::-1]
    for changed, cause in [
        (table[:20], "samples 's20', 's21'"),
        (table[:, 1:], "cell types 'Epi \\(basal\\)'"),
        (relabelled, "covariate 'sex'"),
        (recounted, "counts of 's3'"),
        (renamed, "counts of 's0'"),
    ]:
        for call in [scb.get.effects, scb.get.predict, scb.get.outliers, scb.get.posterior]:
            with pytest.raises(ValueError, match=f"not a fit of this object.*{cause}"):
                call(changed)


def test_a_fit_of_cells_follows_the_cells_not_the_genes(sampled):
    cells = scb.datasets.simulated_cells()
    scb.tl.cell_abundance(cells, "patient", "cell_type")
    fitted = scb.tl.dm_regression(cells, "~ disease", copy=True)
    assert "dm_regression" not in cells.uns
    assert_frame_equal(scb.get.effects(fitted[:, :5]), scb.get.effects(fitted))
    fewer = fitted[100:].copy()
    for _ in range(2):
        with pytest.raises(ValueError, match="not a fit of this object"):
            scb.get.effects(fewer)
        scb.tl.cell_abundance(fewer, "patient", "cell_type")


@pytest.mark.filterwarnings("ignore:Samples without")
def test_empty_and_few_cell_types(counts, samples, sampled):
    counts.loc["s0"], counts["B"], samples.loc["s0", "age"] = 0, 0, np.nan
    table = scb.io.read_abundance(counts, samples)
    with pytest.warns(scb.DataWarning, match="Cell types without any cells.*'B'"):
        scb.tl.dm_regression(table, "~ age")
    assert sampled[0][0].counts.shape == (23, 5)
    assert "B" not in set(scb.get.effects(table)["cell_type"])
    for n_types, message in [(2, "only their ratio"), (3, "cannot be told")]:
        with pytest.warns(scb.DataWarning, match=message):
            scb.tl.dm_regression(table[:, :n_types].copy(), "~ age")
    with pytest.raises(ValueError, match="two cell types"):
        scb.tl.dm_regression(table[:, 2:4].copy(), "~ age")


def test_slow_chains_and_outliers_are_named(table, sampled, monkeypatch, caplog):
    made_up = sampling.fit

    def troubled(problems, **options):
        posterior = next(made_up(problems, **options))
        posterior.convergence.r_hat[0, 2] = 1.5
        posterior.checks.samples["outlier"][5] = True
        yield replace(posterior, convergence=replace(posterior.convergence, reached=False))

    monkeypatch.setattr(sampling, "fit", troubled)
    with (
        caplog.at_level(logging.WARNING),
        pytest.warns(scb.ConvergenceWarning, match=r"are sex\[m\] on NK/T \(R-hat 1.5"),
    ):
        scb.tl.dm_regression(table, "~ sex")
    assert "'s5'" in caplog.text
    assert scb.get.outliers(table).query("outlier")["sample"].tolist() == ["s5"]
    assert not scb.get.effects(table).attrs["converged"]


def test_an_interrupted_fit_leaves_the_earlier_one(table, sampled, monkeypatch):
    scb.tl.cell_type_tree(table, NEWICK)
    scb.tl.dm_regression(table, "~ sex")
    before, made_up = scb.get.effects(table), sampling.fit

    def interrupted(problems, **options):
        yield next(made_up(problems, **options))
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        scb.tl.dm_regression(table, "~ age", tree=True)
    assert_frame_equal(scb.get.effects(table), before)


def test_every_kind_of_seed(table, sampled):
    def coef(rng):
        return scb.get.effects(scb.tl.dm_regression(table, "~ sex", rng=rng, copy=True))["coef"].tolist()

    sequence, generator = np.random.SeedSequence(7), np.random.default_rng(7)
    assert coef(7) == coef(np.int64(7)) == coef(sequence) == coef(sequence) != coef(8)
    assert coef(np.random.default_rng(7)) == coef(generator) != coef(generator)
    assert coef(None) != coef(None)


def test_reading_a_fit_loads_no_numba(table, sampled, tmp_path):
    scb.tl.dm_regression(table, "~ arm")
    table.write_h5ad(tmp_path / "fit.h5ad")
    script = (
        "import sys, anndata, sccomp_bayes as scb; data = anndata.read_h5ad(sys.argv[1]); before = set(sys.modules);"
        "scb.get.contrast(data, 'arm', 'B', 'C'); scb.get.predict(data);"
        "sys.exit(bool({'numba'} & set(sys.modules) - before))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "fit.h5ad"]).returncode == 0
