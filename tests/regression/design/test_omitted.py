"""Columns that the formula leaves out, and samples that are no replicates."""

import re
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sccomp_bayes as scb
from sccomp_bayes._regression.design.formula import parse_formula
from sccomp_bayes._regression.design.likeness import Residuals
from sccomp_bayes._regression.design.study import prepare_study

UNIT = np.repeat(np.arange(8), 5)
VISIT = np.tile(np.arange(5), 8)
GROUP = np.where(UNIT < 4, "a", "b")


def counts_with(shifts, seed=0):
    rng = np.random.default_rng(seed)
    weights = np.exp(shifts + rng.normal(0, 0.25, (len(UNIT), 8)))
    drawn = rng.multinomial(3000, weights / weights.sum(axis=1, keepdims=True))
    return pd.DataFrame(drawn, [f"s{i}" for i in range(len(UNIT))], list("ABCDEFGH"))


def alike(codes):
    """Counts with a shift for each code."""
    return counts_with(np.random.default_rng(1).normal(0, 0.5, (max(codes) + 1, 8))[codes])


def text(codes):
    return [f"v{code}" for code in codes]


def prepared(counts, columns, formula="~ group", adjust=None, model="robust", **options):
    """The study, and all that the user is told."""
    samples = pd.DataFrame({"group": GROUP, **columns}, counts.index)
    with warnings.catch_warnings(record=True, action="always") as caught:
        study = prepare_study(counts, samples, parse_formula(formula, adjust), model, {}, **options)
    return study, " ".join(str(one.message) for one in caught)


@pytest.mark.parametrize(
    ("columns", "formula"),
    [
        ({"x": text(UNIT)}, "~ group"),
        ({"x": UNIT + 1}, "~ group"),
        ({"x": 100.0 * UNIT}, "~ group"),
        ({"x": pd.to_datetime(UNIT, unit="D")}, "~ group"),
        ({"x": [None, *text(UNIT[1:])]}, "~ group"),
        ({"x": text(UNIT), "group": ["b", "b", *GROUP[2:]]}, "~ group"),
        ({"x": text(UNIT), "level": np.sqrt(UNIT)}, "~ level"),
        ({"x": text(UNIT), "visit": VISIT}, "~ group * visit"),
        ({"x": text(UNIT), "group": np.where(UNIT < 3, "healthy", np.where(VISIT % 2, "near", "sore"))}, "~ group"),
        ({"age": 30 + 3 * UNIT, "x": text(UNIT), "sex": UNIT % 2}, "~ group"),
    ],
)
def test_a_unit_is_added_whatever_it_is_called(columns, formula):
    study, told = prepared(alike(UNIT), columns, formula)
    assert study.random_terms == ["(1|x)"]
    assert study.params["added_groupings"] == study.params["groupings"] == ["x"]
    assert re.fullmatch(r"The 40 samples [^.]*'x'\. [^.]*\(1\|x\) was added[^.]*\.[^.]*`add_random=False`\.", told)
    assert len(set(zip(study.problem.groups[0, 1:], UNIT[1:], strict=True))) == 8


def test_the_user_can_decline_and_the_published_model_warns():
    study, told = prepared(alike(UNIT), {"x": UNIT}, add_random=False)
    assert (study.random_terms, told) == ([], "")
    study, told = prepared(alike(UNIT), {"x": UNIT}, model="published")
    assert study.random_terms == []
    assert "Use the default model, with (1|x)" in told


def test_ids_that_start_again_in_each_group():
    study, _ = prepared(alike(UNIT), {"cage": UNIT % 4 + 1})
    assert study.random_terms == ["(1|cage)", "(1|cage:group)"]
    assert study.problem.groups[1].tolist() == UNIT.tolist()


def test_a_coarser_unit_is_judged_between_the_finer_ones():
    mouse = np.arange(40) // 2
    cage = mouse // 5
    columns = {"x": text(mouse), "y": text(cage), "same": mouse}
    assert prepared(alike(mouse), columns, "~ group + (1|x)")[1] == ""
    assert prepared(alike(cage), columns, "~ group + (1|x)")[0].params["added_groupings"] == ["y"]


GRADE = np.where(UNIT < 4, 0, UNIT - 3)
TREND = counts_with(np.outer(UNIT, np.linspace(-0.3, 0.3, 8)))


@pytest.mark.parametrize(
    ("counts", "columns", "options"),
    [
        (counts_with(0), {"donor": UNIT, "batch": text(UNIT // 2)}, {}),
        (alike(GRADE), {"x": text(GRADE), "y": np.where(GRADE, GRADE, np.nan)}, {}),
        (TREND, {"x": 30 + 3 * UNIT, "y": 30.5 + UNIT}, {}),
        (alike(UNIT), {"age": 30 + 3 * UNIT, "age band": text(UNIT // 2), "genotype": text(UNIT)}, {}),
        (alike(UNIT // 2), {"level": np.arange(40.0), "x": text(UNIT // 2)}, {"formula": "~ level"}),
        (alike(VISIT), {"batch": VISIT}, {}),
        (alike(UNIT), {"x": UNIT, "donor": UNIT + 5}, {"formula": "~ group + (1|x)"}),
        (alike(UNIT), {"x": UNIT, "donor": UNIT, "t": VISIT}, {"formula": "~ t", "adjust": "C(x)"}),
        (counts_with(0), {"x": GROUP, "y": [[1]] * 40, "z": np.inf, "w": None, 5: UNIT, "id": range(40)}, {}),
    ],
)
def test_what_is_no_unit_raises_no_alarm(counts, columns, options):
    study, told = prepared(counts, columns, **options)
    assert (study.params["added_groupings"], told) == ([], "")


def test_confounders_are_named_and_not_added():
    day, group = UNIT // 2, np.where((UNIT < 4) ^ (np.arange(40) % 10 == 0), "a", "b")
    for values, fix in [(text(day), "adjust='x'"), (np.array([3, 9, 4, 8])[day], "adjust='C(x)'")]:
        study, told = prepared(alike(day), {"group": group, "x": values})
        assert study.random_terms == []
        assert told.startswith("'x' is not in the formula")
        assert fix in told
    assert "adjust='x'" in prepared(TREND, {"group": group, "x": UNIT + 0.5})[1]
    assert prepared(counts_with(0), {"group": group, "batch": day})[1] == ""
    assert prepared(alike(day), {"group": group, "x": text(day)}, adjust="x")[1] == ""


def test_pairs_and_lone_batches_are_named():
    pair = np.arange(40) % 20
    assert "can hide effects: add (1|x)" in prepared(alike(pair), {"x": pair})[1]
    assert re.findall(r"\(1\|\w+", prepared(alike(pair), {"donor": pair, "x": text(pair)})[1]) == ["(1|donor"]
    assert "only one value of 'run'" in prepared(counts_with(0), {"run": GRADE})[1]


def test_the_test_of_groups_is_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    x, codes = np.column_stack([GROUP == "a", rng.normal(size=40)]), rng.permutation(UNIT)
    for groups, freedom in [(codes, 7), (UNIT, 6)]:
        residuals = Residuals(rng.normal(size=(40, 1)) + (groups[:, None] == 2), x)
        left = residuals.values[:, 0]
        full = np.column_stack([x, np.eye(8)[groups]])
        unexplained = ((left - full @ np.linalg.lstsq(full, left)[0]) ** 2).sum()
        ratio = (1 - unexplained) / freedom / (unexplained / (37 - freedom))
        assert residuals.by_groups(groups).p_value == pytest.approx(stats.f.sf(ratio, freedom, 37 - freedom) / 0.8)


def test_few_units_are_found_by_chance_among_correlated_types():
    rng, x = np.random.default_rng(0), (GROUP == "a")[:, None] * 1.0
    noise = (rng.standard_t(4, (40, 3)) @ rng.normal(size=(3, 20)) + rng.normal(size=(40, 20)) for _ in range(400))
    assert np.mean([Residuals(y, x).by_groups(UNIT).p_value < 0.05 for y in noise]) < 0.05 + 3 * 0.011


def test_copies_are_fitted_once(counts, samples):
    counts.loc["s4"] = counts.loc["s2"]
    data = scb.io.read_abundance(counts, samples[["arm", "age"]])
    with pytest.raises(ValueError, match=r"'s4' have exactly the counts of 's2'.*another value of 'age'"):
        scb.tl.dm_regression(data, "~ age")
    with pytest.warns(scb.DataWarning, match="'s4' are left out: they have exactly the counts of 's2'"):
        scb.tl.dm_regression(data, "~ arm", model="published")
    assert list(scb.get.outliers(data)["sample"].sort_values()) == sorted(samples.index.drop("s4"))


def test_few_cells_can_have_the_same_counts_by_chance():
    counts = counts_with(0) // 200
    assert counts.duplicated().any()
    assert len(prepared(counts, {})[0].counts) == 40


def test_an_added_unit_is_recorded_and_survives_saving(tmp_path, sampled):
    counts = alike(UNIT)
    data = scb.io.read_abundance(counts, pd.DataFrame({"group": GROUP, "x": [np.nan, *UNIT[1:]]}, counts.index))
    with pytest.warns(scb.DataWarning, match="was added"):
        scb.tl.dm_regression(data, "~ group")
    data.write_h5ad(tmp_path / "fit.h5ad")
    assert scb.get.effects(ad.read_h5ad(tmp_path / "fit.h5ad")).attrs["added_groupings"] == ["x"]
