"""The questions that follow a first regression, through the real sampler, against what was simulated."""

import logging

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import softmax

import sccomp_bayes as scb

pytestmark = pytest.mark.filterwarnings("ignore::sccomp_bayes.ConvergenceWarning")
TYPES = [f"t{j}" for j in range(10)]
LINEAGES = dict(zip(TYPES, ["myeloid"] * 5 + ["NK/T"] * 4 + ["B"], strict=True))
SAMPLES = pd.DataFrame(
    {"group": np.resize(list("ABC"), 60), "age": np.linspace(20, 80, 60), "sex": np.resize(list("ffmm"), 60)},
    [f"s{i}" for i in range(60)],
)
IN_C = (SAMPLES["group"] == "C").to_numpy()


def simulated(shifts, noise=0.2, samples=SAMPLES):
    rng = np.random.default_rng(2)
    logs = np.linspace(1, -1, 10) + shifts + noise * rng.normal(size=(len(samples), 10))
    return scb.io.read_abundance(
        pd.DataFrame(rng.multinomial(5000, softmax(logs, axis=1)), samples.index, TYPES), samples
    )


def fitted(table, formula="~ group", **options):
    return scb.tl.dm_regression(table, formula, copy=True, **{"n_draws": 400} | options)


def chosen(table):
    return table.query("selected")["cell_type"].tolist()


@pytest.fixture(scope="module")
def tripled():
    """The commonest type triples in group C."""
    table = simulated(np.log(3) * np.outer(IN_C, np.eye(10)[0]))
    scb.tl.cell_type_tree(table, pd.Series(LINEAGES))
    return fitted(table, "~ group + age", adjust="sex", variability="~ sex", tree=True)


def test_estimates_and_errors_are_those_of_a_linear_model(tripled):
    logs = np.log(tripled.to_df())
    ratios = logs["t0"] - logs["t5"]
    x = np.column_stack([np.ones(60), SAMPLES["group"] == "B", IN_C, SAMPLES["age"], SAMPLES["sex"] == "m"])
    coef, squares, *_ = np.linalg.lstsq(x, ratios)
    errors = np.sqrt(squares / 55 * np.diag(np.linalg.inv(x.T @ x)))
    found = scb.get.effects(tripled, relative_to="t5").query("cell_type == 't0'")
    np.testing.assert_allclose((found["estimate"] - coef[1:4]) / errors[1:4], 0, atol=0.5)
    np.testing.assert_allclose(found["std_error"], errors[1:4], rtol=0.25)


def test_fold_changes_are_those_of_the_mean_proportions_even_if_one_group_scatters_more():
    table = fitted(simulated(0, noise=np.where(IN_C[:, None] & (np.arange(10) > 6), 1.5, 0.2)))
    means = table.to_df().groupby(SAMPLES["group"]).mean()
    found = scb.get.contrast(table, "group", "C", "A")
    observed = np.log2(means.loc["C"] / means.loc["A"]).to_numpy()
    assert observed.max() > 0.5
    np.testing.assert_allclose(found["log2_fold_change"], observed, atol=0.12)


def test_other_references(tripled):
    typical, total, against = (
        scb.get.contrast(tripled, "group", "C", "A", relative_to=what) for what in ["typical", "total", ["t0", "t1"]]
    )
    shares = softmax(np.linspace(1, -1, 10))
    assert chosen(typical) == ["t0"]
    assert chosen(total) == TYPES
    np.testing.assert_allclose(total["coef"], np.log(3) * np.eye(10)[0] - np.log1p(2 * shares[0]), atol=0.12)
    np.testing.assert_allclose(against["coef"][2:], -np.log1p(2 * shares[0] / shares[:2].sum()), atol=0.15)
    assert "t0" not in scb.get.effects(tripled, relative_to="t0")["cell_type"].tolist()
    nodes = scb.get.node_effects(tripled, relative_to="t9").query("covariate == 'group[C]'").set_index("node")
    assert nodes["selected"].to_dict() == {"myeloid": True, "NK/T": False}
    assert nodes.loc["myeloid", "coef"] == pytest.approx(np.log1p(2 * shares[0] / shares[:5].sum()), abs=0.15)


def test_contrasts_flip_scale_and_agree_with_the_effects(tripled):
    effects, sizes = scb.get.effects(tripled).set_index("covariate"), ["coef", "estimate", "log2_fold_change"]
    ca, ba, cb, bc = (scb.get.contrast(tripled, "group", *pair) for pair in ["CA", "BA", "CB", "BC"])
    np.testing.assert_allclose(ca[["ppi", *sizes]], effects.loc["group[C]", ["ppi", *sizes]])
    np.testing.assert_allclose(cb[["ppi", *sizes]], bc[["ppi", *sizes]] * [1, -1, -1, -1])
    np.testing.assert_allclose(cb["log2_fold_change"], ca["log2_fold_change"] - ba["log2_fold_change"], atol=1e-5)
    np.testing.assert_allclose(cb[sizes], ca[sizes] - ba[sizes], atol=0.15)
    years = scb.get.contrast(tripled, "age", 70, 40)[["ppi", "coef", "std_error"]]
    np.testing.assert_allclose(years, effects.loc["age", list(years)] * [1, 30, 30], rtol=1e-4, atol=1e-7)
    draws = scb.get.posterior(tripled)["posterior"]["coef"]
    np.testing.assert_allclose(draws.mean(["chain", "draw"]).values.ravel(), effects["coef"], atol=1e-6)
    np.testing.assert_allclose(np.abs(np.sign(draws).mean(["chain", "draw"])).values.ravel(), effects["ppi"])


def test_terms(tripled):
    whole, by_type = scb.get.terms(tripled).set_index("term"), scb.get.terms(tripled, by_type=True)
    assert whole["kind"].to_dict() == {"group": "tested", "age": "tested", "sex": "adjusted", "residual": "residual"}
    assert whole["selected"].tolist() == [True, False, False, False]
    assert by_type.query("q_value < 0.01")[["term", "cell_type"]].to_numpy().tolist() == [["group", "t0"]]
    np.testing.assert_allclose(by_type.groupby("cell_type")["variance_explained"].sum(), 1)
    explained = np.log(3) ** 2 * 2 / 9
    assert by_type["variance_explained"][0] == pytest.approx(explained / (explained + 0.2**2), abs=0.1)


def test_a_term_that_is_known_poorly_takes_no_variance_from_another():
    samples = pd.DataFrame({"donor": [f"d{i // 6}" for i in range(60)], "on": np.resize([0, 1], 60)}).rename(index=str)
    rng, age = np.random.default_rng(3), np.linspace(-1, 1, 10)
    levels = rng.normal(0, 0.8, (10, 10))
    levels -= np.outer(age, age @ levels) / (age @ age)  # no trend with age at all, so its corrected variance is < 0
    shifts = levels.repeat(6, axis=0) + 0.5 * np.outer(samples["on"], np.eye(10)[0])
    table = simulated(shifts, noise=0.1, samples=samples.assign(age=age.repeat(6)))
    alone, adjusted = (
        scb.get.terms(fitted(table, "~ on + (1|donor)", adjust=adjust), by_type=True).query("cell_type == 't0'")
        for adjust in [None, "age"]
    )
    for shares in [alone["variance_explained"], adjusted["variance_explained"]]:
        assert shares.iloc[0] / shares.iloc[-1] == pytest.approx((0.9 * 0.5 / 2) ** 2 / 0.1**2, rel=0.3)


def test_random_terms_get_their_variance():
    samples = pd.DataFrame({"donor": [f"d{i // 4}" for i in range(160)], "time": np.resize([0, 1, 2, 3], 160)}).rename(
        index=str
    )
    levels, slopes = np.random.default_rng(1).normal(0, [[[0.4]], [[0.2]]], (2, 40, 10)).repeat(4, axis=1)
    table = simulated(levels + slopes * (samples[["time"]].to_numpy() - 1.5), samples=samples)
    table = fitted(table, "~ time + (1 + time|donor)", n_draws=200)
    variances = np.array([0, 0.4**2, 0.2**2 * 1.25, 0.2**2])
    np.testing.assert_allclose(scb.get.terms(table)["variance_explained"], variances / variances.sum(), atol=0.07)
    error = np.sqrt((0.2**2 + 0.2**2 / 5) / 40)
    assert scb.get.effects(table)["std_error"].mean() == pytest.approx(error, rel=0.25)


def test_variability_is_the_log_ratio_of_sds():
    table = fitted(simulated(0, noise=np.where(IN_C[:, None] & (np.arange(10) == 1), 0.8, 0.2)), variability="~ group")
    found = scb.get.variability(table)
    assert list(found) == list(scb.get.effects(table))
    [row] = found.query("q_value < 0.01").itertuples()
    assert (row.cell_type, row.covariate) == ("t1", "group[C]")
    assert row.estimate == pytest.approx(np.log(4), abs=2 * row.std_error)
    assert 1 < found["std_error"].median() / np.sqrt(1 / 19) < 1.4  # robustness costs a little at the normal


def test_within_lineages(tmp_path):
    table = simulated(np.outer(IN_C, [0, 0, 1, 0, 0, -2, -2, -2, -2, 0]))
    table.var["lineage"] = list(LINEAGES.values())
    with pytest.warns(scb.DataWarning, match="leaves out 't9'"):
        by_name, by_mapping = fitted(table, within="lineage"), fitted(table, within=LINEAGES)
    by_name.write_h5ad(tmp_path / "fit.h5ad")
    found = scb.get.contrast(ad.read_h5ad(tmp_path / "fit.h5ad"), "group", "C", ["A", "B"])
    assert_frame_equal(found, scb.get.contrast(by_mapping, "group", "C", ["A", "B"]))
    assert chosen(found) == ["t2"]
    assert found["lineage"].tolist() == list(LINEAGES.values())[:9]
    np.testing.assert_allclose(
        scb.get.predict(by_name).groupby(["sample", "lineage"])[["proportion", "observed"]].sum(), 1, rtol=1e-5
    )
    shares = table.to_df()["t2"] / table.to_df().iloc[:, :5].sum(axis=1)
    row = scb.get.summary(by_name).set_index(["covariate", "cell_type"]).loc["group[C]", "t2"]
    assert [row["share"], row["n_samples"], row["lineage"]] == [pytest.approx(shares[IN_C].mean()), 20, "myeloid"]
    with pytest.raises(ValueError, match="none of 'NK/T'"):
        scb.get.effects(by_name, relative_to="t0")


@pytest.mark.filterwarnings("ignore::sccomp_bayes.DataWarning")
def test_samples_without_a_lineage_say_nothing_about_it():
    table = simulated(np.outer(IN_C, np.eye(10)[6]))
    table.X[:12, 5:9] = 0
    found = scb.get.contrast(fitted(table, within=LINEAGES, variability="~ sex"), "group", "C", "A")
    assert chosen(found) == ["t6"]
    assert found["estimate"][6] == pytest.approx(1, abs=0.2)


def test_a_lineage_that_a_group_lacks_is_left_out():
    table = simulated(0)
    table.X[IN_C, 5:] = 0
    lineages = LINEAGES | {"t9": "NK/T"}
    with pytest.warns(scb.DataWarning, match=r"'NK/T' cannot show 'group\[C\]' within"):
        fit = fitted(table, "~ group + age", within=lineages)
    assert scb.get.effects(fit)["cell_type"].unique().tolist() == TYPES[:5]
    table.X[IN_C, :5], table.X[IN_C, 5:] = 0, 100
    table.X[SAMPLES["group"] == "B", 5:] = 0
    with pytest.raises(ValueError, match="no other lineage is left"):
        fitted(table, within=lineages)


def test_few_types_are_counted_after_lone_ones_are_left_out():
    with pytest.warns(scb.DataWarning) as caught:
        fitted(simulated(0), within=dict(zip(TYPES, ["trio"] * 3 + list("abcdefg"), strict=True)))
    assert any("With three cell types" in str(warning.message) for warning in caught)


def test_a_lineage_of_two_types_is_named(caplog):
    fitted(simulated(0), within=dict(zip(TYPES, ["pair"] * 2 + ["rest"] * 8, strict=True)))
    assert "In a lineage of two types ('pair')" in caplog.text


def test_the_fold_change_of_an_sd_is_per_unit():
    found = scb.get.variability(fitted(simulated(0), variability="~ age + group"))
    np.testing.assert_allclose(found["log2_fold_change"], found["estimate"] / np.log(2), atol=1e-6)


def test_slow_chains_of_variability_are_named_so():
    with pytest.warns(scb.ConvergenceWarning, match=r"on t\d's SD"):
        fitted(simulated(0), "~ sex", variability="~ age + sex * group", n_draws=4)


def test_tables_with_an_array_of_references_can_be_joined(tripled):
    tables = [scb.get.effects(tripled, relative_to=tripled.var_names[k : k + 2]) for k in [0, 2]]
    assert tables[0].attrs["relative_to"] == ["t0", "t1"]
    assert len(pd.concat(tables)) == 2 * len(tables[0])


def test_the_summary_of_a_number_has_no_baseline(tripled):
    row = scb.get.summary(tripled).set_index(["covariate", "cell_type"]).loc["age", "t7"]
    assert [row["share"], row["n_samples"], row["lineage"]] == [
        pytest.approx(tripled.X[:, 7].mean() / 5000),
        60,
        "NK/T",
    ]
    assert pd.isna(row["baseline_share"]) and pd.isna(row["baseline_n_samples"])


def test_power_lies_near_a_t_tests(tripled):
    found = (
        scb.get.power(tripled, n_per_group=[100, 6], fold_change=1.5, share_changing=0.3)
        .groupby("n_per_group")["power"]
        .mean()
    )
    plain = stats.nct.sf(stats.t.isf(0.005, 10), 10, np.log(1.5) / 0.22 * np.sqrt(3))
    assert found[6] == pytest.approx(plain, abs=0.2)
    assert found[100] > 0.95


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_answer_survives_saving_in_a_mudata(tripled, tmp_path):
    md.MuData({"table": tripled.copy()}).write(tmp_path / "fit.h5mu")
    again = md.read_h5mu(tmp_path / "fit.h5mu")
    for ask in [
        scb.get.terms,
        scb.get.summary,
        scb.get.variability,
        lambda data: scb.get.effects(data, relative_to="total"),
        lambda data: scb.get.contrast(data, "group", "C", "B", nodes=True),
    ]:
        assert_frame_equal(ask(again), ask(tripled), check_exact=True)


def test_a_fit_says_what_it_found(caplog):
    with caplog.at_level(logging.WARNING):
        fitted(simulated(np.outer(IN_C, np.linspace(-2, 2, 10))), n_draws=None)
    assert "Tested 10 cell types in 60 samples" in caplog.text
    assert "0 for group[B], " in caplog.text and "The fit converged." in caplog.text
    assert "Most cell types change with 'group[C]'" in caplog.text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"within": "lineage"}, KeyError, "no column 'lineage'"),
        ({"within": {"t0": "a", "t1": "a"}}, ValueError, "no lineage for the cell types 't2'"),
        ({"within": dict(zip(TYPES, TYPES, strict=True))}, ValueError, "lineage of its own"),
        ({"within": 3}, TypeError, "mapping"),
        ({"within": LINEAGES, "tree": True}, ValueError, "one fit with each"),
        ({"within": LINEAGES, "model": "published"}, ValueError, "published model has no `within="),
        ({"variability": "~ group", "model": "published"}, ValueError, "published model has no `variability="),
        ({"variability": True}, TypeError, "formula"),
        ({"variability": "~ height"}, KeyError, "no covariate 'height'"),
    ],
)
def test_bad_options_leave_the_object_as_it_was(options, error, message):
    table = simulated(0)
    with pytest.raises(error, match=message):
        scb.tl.dm_regression(table, "~ group", **options)
    assert list(table.uns) == ["abundance"]


def test_bad_questions(tripled):
    published = fitted(simulated(0), model="published", n_draws=20)
    assert scb.get.effects(published)["estimate"].isna().all()
    for ask, message in [
        (lambda: scb.get.effects(tripled, relative_to="T0"), "not 'T0'"),
        (lambda: scb.get.effects(tripled, relative_to=[]), "not empty"),
        (lambda: scb.get.power(tripled, n_per_group=[5, 1]), "at least 2"),
        (lambda: scb.get.power(tripled, n_per_group=5, fold_change=1), "other than 1"),
        (lambda: scb.get.variability(fitted(simulated(0), n_draws=20)), "did not test variability"),
        (lambda: scb.get.terms(published), "published model cannot"),
        (lambda: scb.get.power(published, n_per_group=5), "published model cannot"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()
