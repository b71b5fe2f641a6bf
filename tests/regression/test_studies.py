"""Studies that trip other tools up, through the real samplers."""

import numpy as np
import pandas as pd
import pytest

import sccomp_bayes as scb

pytestmark = pytest.mark.filterwarnings("ignore::sccomp_bayes.ConvergenceWarning")
MODELS = ["robust", "published"]


def fitted(counts, samples, formula, **options):
    table = scb.io.read_abundance(counts, samples)
    scb.tl.dm_regression(table, formula, **{"n_draws": 500} | options)
    return table


def planted(samples, log_change, spread=0.0):
    """Eight cell types, of which `t0` changes; `spread` is added to every type's log abundance."""
    rng = np.random.default_rng(0)
    logs = rng.normal(5.5, 0.15, (len(samples), 8)) + spread
    logs[:, 0] += np.asarray(log_change)
    return pd.DataFrame(rng.poisson(np.exp(logs)), samples.index, [f"t{k}" for k in range(8)])


def calls(table):
    return table.query("selected")[["covariate", "cell_type"]].to_numpy().tolist()


@pytest.mark.parametrize("model", MODELS)
def test_units_change_no_call(samples, model):
    counts = planted(samples, 0.003 * samples["titre"])
    own, large = (
        scb.get.effects(fitted(counts, samples.assign(titre=samples["titre"] * unit + 7), "~ titre", model=model))
        for unit in [1, 1e6]
    )
    assert calls(own) == calls(large) == [["titre", "t0"]]
    assert [own["coef"][0], large["coef"][0] * 1e6] == pytest.approx([0.003, 0.003], rel=0.25)
    assert own["unit"][0] == "per unit"


def test_the_baseline_changes_no_contrast(counts, samples):
    tables = [fitted(counts, samples.astype({"arm": pd.CategoricalDtype(list(o))}), "~ arm") for o in ["ABC", "CBA"]]
    first, second = (scb.get.contrast(table, "arm", "C", "A") for table in tables)
    assert calls(first) == calls(second) == [["arm[C vs A]", "NK/T"]]
    np.testing.assert_allclose(first[["ppi", "coef"]], second[["ppi", "coef"]], atol=0.1)
    assert not any(scb.get.contrast(table, "arm", "B", "A")["selected"].any() for table in tables)


@pytest.mark.parametrize("model", MODELS)
def test_groups_that_changed_alike_are_not_called_different(samples, model):
    samples["group"] = np.repeat(list("ABCDEF"), 4)
    table = fitted(planted(samples, 1.5 * samples["group"].isin(["E", "F"])), samples, "~ group", model=model)
    assert calls(scb.get.effects(table)) == [["group[E]", "t0"], ["group[F]", "t0"]]
    alike = scb.get.contrast(table, "group", "F", "E")
    assert (alike["ppi"][0] > 0.9) == (model == "published")
    assert calls(alike) == []


def test_an_effect_in_one_sex_is_not_called_in_the_other(samples):
    table = fitted(planted(samples, 1.2 * (samples["dose"] == 15) * (samples["sex"] == "f")), samples, "~ dose * sex")
    female, male = (scb.get.contrast(table, "dose", 15, 5, at={"sex": sex}) for sex in "fm")
    assert calls(female) == [["dose[15 vs 5, sex=f]", "t0"]]
    assert female["coef"][0] == pytest.approx(1.2, abs=0.3)
    assert calls(male) == []


@pytest.mark.parametrize("model", MODELS)
def test_an_adjusted_confounder_takes_its_own_effect(samples, model):
    samples["protocol"] = (samples["sex"] == "m") ^ (np.arange(24) < 4)
    table = fitted(planted(samples, 1.0 * samples["protocol"]), samples, "~ sex", adjust="protocol", model=model)
    found, draws = scb.get.effects(table), scb.get.posterior(table)["posterior"]["adjusted_coef"]
    assert set(found["covariate"]) == {"sex[m]"}
    assert calls(found) == []
    assert (draws != 0).all()
    assert float(draws[..., 0].mean() - draws[..., 1:].mean()) == pytest.approx(1, abs=0.3)


def test_pairing_finds_what_donors_hide():
    pairs = pd.DataFrame({"donor": np.arange(12) // 2, "treated": np.arange(12) % 2}, [f"s{i}" for i in range(12)])
    donors = np.random.default_rng(1).normal(0, 1, (6, 8))[pairs["donor"]]
    table = fitted(planted(pairs, np.log(2) * pairs["treated"], donors), pairs, "~ treated + (1|donor)")
    assert calls(scb.get.effects(table)) == [["treated", "t0"]]


@pytest.mark.parametrize("model", MODELS)
def test_a_zero_in_a_common_type_does_not_run_away(samples, model):
    samples = samples[:12]
    counts = planted(samples, 0).iloc[:, :4].copy()
    counts.iloc[9, 0] = 0
    found = scb.get.effects(fitted(counts, samples, "~ arm", model=model))
    assert found[["coef", "lower", "upper"]].abs().max(axis=None) < 5


@pytest.mark.parametrize("model", MODELS)
def test_a_tree_finds_a_lineage_for_any_number_of_threads(samples, model):
    counts = planted(samples, 0, np.outer(samples["sex"] == "m", np.arange(8) < 2))
    table, found = scb.io.read_abundance(counts, samples), []
    scb.tl.cell_type_tree(table, "(((t0,t1)changed,t2),(t3,t4)same,t5,t6,t7);")
    for n_jobs in [1, 2]:
        scb.tl.dm_regression(table, "~ sex", model=model, tree=True, n_draws=300, n_jobs=n_jobs)
        found.append(scb.get.node_effects(table).set_index("node"))
    pd.testing.assert_frame_equal(*found, check_exact=True)
    assert found[0].loc["changed", "coef"] == pytest.approx(1, abs=0.25)
    assert found[0].loc["changed", "ppi"] > 0.95 > 0.5 > found[0].loc["same", "ppi"]


@pytest.mark.parametrize("model", MODELS)
def test_order_changes_no_answer_and_predictions_meet_the_data(counts, samples, model):
    table, reversed_table = (fitted(c, samples, "~ arm", model=model) for c in [counts, counts.iloc[::-1, ::-1]])
    one, other = (
        scb.get.effects(t).set_index(["covariate", "cell_type"]).sort_index() for t in [table, reversed_table]
    )
    np.testing.assert_allclose(one[["ppi", "coef"]], other[["ppi", "coef"]], atol=0.1)
    means = scb.get.predict(table).groupby(["arm", "cell_type"], observed=True)[["proportion", "observed"]].mean()
    np.testing.assert_allclose(means["proportion"], means["observed"], atol=0.025)


def test_a_lost_type_and_an_all_but_unseen_one_do_not_drag_the_few_others(samples):
    n_false, male = 0, (samples["sex"] == "m").to_numpy()
    for seed in range(5):
        counts = planted(samples, 1.2 * male, np.random.default_rng(seed).normal(0, 0.2, (24, 8))).iloc[:, :6].copy()
        counts["t1"], counts["t2"] = np.eye(24, dtype=int)[3], counts["t2"] * male
        found = {name for _, name in calls(scb.get.effects(fitted(counts, samples, "~ sex")))}
        assert {"t0", "t2"} <= found
        n_false += len(found) - 2
    assert n_false <= 2
