import re
import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import sccomp_bayes as scb
from sccomp_bayes._regression.design.coding import Design
from sccomp_bayes._regression.design.formula import parse_formula
from sccomp_bayes._regression.design.grammar import term_name
from sccomp_bayes._regression.design.study import prepare_study

MODELS = ["robust", "published"]
QUICK = settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))


def study(samples, formula, model="robust", adjust=None):
    counts = pd.DataFrame(1.0, samples.index, list("abcd"))
    return prepare_study(counts, samples, parse_formula(formula, adjust, samples.columns), model, {})


def solve(found, log_abundance):
    """Coefficients that give `log_abundance` exactly."""
    x = np.column_stack([np.ones(len(log_abundance)), found.problem.x])
    coef = np.linalg.lstsq(x, np.asarray(log_abundance, float))[0]
    np.testing.assert_allclose(x @ coef, log_abundance, atol=1e-8)
    return coef[1:]


def effects(found, log_abundance):
    return {one.name: one.weights @ solve(found, log_abundance) for one in found.design.effects()}


def test_terms_adjustments_and_groupings():
    parsed = parse_formula(
        "~ (a + `b c`) * log(x.y) + C(class, 'z (1)') + (1|donor) + ( 1 | `a site` )", ["class", "w/h"], ["w/h"]
    )
    held = {term_name(term): adjusted for term, adjusted in zip(parsed.terms, parsed.adjusted, strict=True)}
    tested = ["a", "b c", "log(x.y)", "a:log(x.y)", "b c:log(x.y)"]
    assert held == dict.fromkeys(tested, False) | {"class": True, "w/h": True}
    assert parsed.groupings == ("donor", "a site")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ age", "left-hand side"),
        ("~ 1", "nothing to test"),
        ("", "nothing to test"),
        ("~ (1|donor)", "nothing to test"),
        ("~ age + (1 + time|donor)", "'time' must be a term of the formula too"),
        ("~ age + (1 + log(age)|donor)", "spelled alike"),
        ("~ age + (0 + age|donor)", "needs its intercept"),
        ("~ age + (1|site + donor)", "Cannot read"),
        ("~ age * (1|donor)", "random term"),
        ("~ " + "*".join(f"(a{i} + b{i})" for i in range(16)), "limit"),
        ("~ " + ":".join(f"(a{i} + b{i})" for i in range(30)), "limit"),
        ("~ (" + "+".join(f"a{i}" for i in range(30)) + ")^99999999999", "limit"),
        ("~ " + "(" * 5000 + "age" + ")" * 5000, "Cannot read"),
        ("~ " + "a + " * 100_000 + "a", "Cannot read"),
        ("~ age + age^2", "poly"),
        ("~ age + age:age", "poly"),
        ("~ age + age-group", "back-ticks"),
        ("~ sex + age:sex", "'age \\* sex'"),
        ("~ age sex", "Cannot read"),
        ("~ age +", "Cannot read"),
        ("~ (age", "Cannot read"),
        ("~ poly(age)", "number of columns"),
        ("~ I(age / 10)", "Compute anything else"),
        ("~ {age + 1}", "Cannot read"),
        ("~ " + "*".join(f"x{i}" for i in range(40)), "limit"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        parse_formula(formula)


def test_a_formula_is_never_run(tmp_path):
    target = tmp_path / "made"
    for formula in [f"~ open('{target}', 'w')", f"~ log(open('{target}', 'w'))", f"~ {{open('{target}', 'w')}}"]:
        with pytest.raises(ValueError, match="Cannot read"):
            parse_formula(formula)
    assert not target.exists()


@QUICK
@given(st.text(min_size=1).filter(lambda name: "`" not in name))
def test_any_name_in_back_ticks(name):
    assert parse_formula(f"~ log(`{name}`) + `{name}`").columns == [name]


@pytest.mark.parametrize("model", MODELS)
def test_effects_are_in_the_users_units(samples, model):
    s = samples
    truth = 0.02 * s.age - 0.3 * np.log2(s.titre) + 0.7 * (s.sex == "m") + (s.arm == "C") + 0.1 * s.dose - 2 * s.smoker
    found = effects(study(s, "~ age + log2(titre) + sex + arm + dose + smoker", model), truth)
    expected = {"age": 0.02, "log2(titre)": -0.3, "sex[m]": 0.7, "arm[B]": 0, "arm[C]": 1, "dose": 0.1, "smoker": -2}
    assert found == pytest.approx(expected)
    assert effects(study(s, "~ scale(age)", model), 0.02 * s.age) == pytest.approx({"scale(age)": 0.02 * s.age.std()})


def test_coding(samples):
    age, formula = (samples.age - samples.age.mean()) / samples.age.std(), "~ age + sex + dose + arm"
    flags = [samples.sex == "m", samples.dose == 15]
    levels = [samples.arm == level for level in "ABC"]
    published, robust = study(samples, formula, "published").problem, study(samples, formula).problem
    np.testing.assert_allclose(published.x, np.column_stack([age, *flags, *levels[1:]]))
    np.testing.assert_allclose(robust.x, np.column_stack([age / 2, *(flag - 0.5 for flag in flags), *levels]))


@QUICK
@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3), st.permutations("ABC"))
def test_the_robust_problem_ignores_units_and_baselines(samples, factor, shift, order):
    formula = "~ age * arm + ns(titre, 3) + dose"
    changed = samples.assign(
        **{name: (samples[name] + shift) * factor for name in ["age", "titre", "dose"]},
        arm=pd.Categorical(samples.arm, order),
    )
    before, after = (study(table, formula).problem.x for table in [samples, changed])
    np.testing.assert_allclose(after @ after.T, before @ before.T, atol=1e-7)


def test_interactions_and_contrasts(samples):
    s, male = samples, samples.sex == "m"
    truth = 0.9 * male * (s.arm == "C") + 0.03 * s.age * male
    formula = "~ arm * sex + age * sex"
    shared = {"arm[B]": 0, "arm[B]:sex[m]": 0, "arm[C]:sex[m]": 0.9, "age:sex[m]": 0.03}
    at_mean = 0.03 * s.age.mean()
    expected = {
        "robust": {"arm[C]": 0.45, "age": 0.015, "sex[m]": 0.3 + at_mean},
        "published": {"arm[C]": 0, "age": 0, "sex[m]": at_mean},
    }
    for model in MODELS:
        found = study(s, formula, model)
        assert effects(found, truth) == pytest.approx(shared | expected[model])
        contrast, coef = found.design.contrast, solve(found, truth)
        assert contrast("arm", "C", "B", {"sex": "m"}).weights @ coef == pytest.approx(0.9)
        assert contrast("sex", "m", "f", {"arm": "A", "age": 50}).weights @ coef == pytest.approx(1.5)
        assert contrast("age", 70, 40, {"sex": "f"}).weights @ coef == pytest.approx(0)


@pytest.mark.parametrize("other", ["sex", "arm"])
def test_a_change_in_one_group_is_one_column_and_absent_from_the_others(samples, other):
    found = study(samples, f"~ dose * {other}")
    first, last = samples[other].min(), samples[other].max()
    [column] = np.flatnonzero((((samples.dose == 15) & (samples[other] == last)).values == found.problem.x.T).all(1))
    assert found.design.contrast("dose", 15, 5, {other: last}).weights[column] == 1
    assert found.design.contrast("dose", 15, 5, {other: first}).weights[column] == 0


def test_rounding_leaves_no_weight(samples):
    design = study(samples, "~ sex * age").design
    assert np.count_nonzero(design.contrast("sex", "m", "f", {"age": samples.age.mean() + 1e-13}).weights) == 1
    assert np.count_nonzero(design.effects()[0].weights) == 1


def test_curves_extend_to_new_values_after_reloading(samples):
    knots = np.quantile(samples.age.unique(), [0, 1 / 3, 2 / 3, 1])
    spline = CubicSpline(knots, [0, 2, -1, 1], bc_type="natural")
    for formula, curve, far in [
        ("~ ns(age, df=3)", spline, spline(knots[-1]) + (100 - knots[-1]) * spline(knots[-1], 1)),
        ("~ poly(age, 2)", lambda age: (age / 50 - 1) ** 2, 1),
    ]:
        found = study(samples, formula)
        design, coef = Design.from_json(found.design.to_json()), solve(found, curve(samples.age))
        assert design.contrast("age", 61, 33, {}).weights @ coef == pytest.approx(curve(61) - curve(33))
        assert design.contrast("age", 100, 33, {}).weights @ coef == pytest.approx(far - curve(33))
        np.testing.assert_allclose(np.cov(found.problem.x.T), np.eye(len(coef)) / 4, atol=1e-10)


@pytest.mark.parametrize("dtype", [object, "string", "category", pd.CategoricalDtype(["unused", "f", "m"])])
def test_text_of_any_dtype(samples, dtype):
    assert [one.name for one in study(samples.astype({"sex": dtype}), "~ sex").design.effects()] == ["sex[m]"]


def test_nullable_numbers_and_chosen_baselines(samples):
    nullable = samples.astype({"age": "Float64", "dose": "Int64", "smoker": "boolean", "titre": object})
    formula = "~ age + dose + smoker + titre"
    np.testing.assert_array_equal(study(nullable, formula).problem.x, study(samples, formula).problem.x)
    design = study(samples.astype({"dose": float}), "~ C(arm, 'B') + C(dose, baseline=15)").design
    assert [one.name for one in design.effects()] == ["arm[A]", "arm[C]", "dose[5]"]


def test_adjusted_terms_and_random_intercepts(samples):
    found = study(samples, "~ sex + arm + (1|donor) + (1|smoker)", adjust=["arm", "age"])
    assert found.problem.forced.tolist() == [False, True, True, True, True]
    assert found.problem.report.tolist() == [[1, 0, 0, 0, 0]]
    assert found.problem.groups[0].tolist() == list(range(8)) * 3
    assert found.problem.groups.shape == (2, 24)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("C(g, Treatment('ill'))", "C(g, 'ill')"),
        ('C(g, Treatment(reference="ill"))', "C(g, 'ill')"),
        ("C(g, contr.treatment(base='ill'))", "C(g, 'ill')"),
        ("C(g, levels=['ill', 'well'])", "C(g, 'ill')"),
        ("relevel(factor(g), ref = 'ill')", "C(g, 'ill')"),
        ("factor(g, levels = c('ill', 'well'))", "C(g, 'ill')"),
        ("C(g, non-smoker) + C(h, -1.5)", "C(g, 'non-smoker') + C(h, '-1.5')"),
        ("as.factor(g) + C(h, Treatment)", "C(g) + C(h)"),
        ("Q('a b') + np.log(x) + log(y + 1)", "`a b` + log(x) + log1p(y)"),
        ("standardize(x) + center(y) + splines::ns(z, df = 3)", "scale(x) + y + ns(z, 3)"),
        ("1 + (a + b + c)^2", "a + b + c + a:b + a:c + b:c"),
        ("d * (a + b)**2", "d + a + b + a:b + d:a + d:b + d:a:b"),
        ("t + (t|d)", "t + (1 + t|d)"),
        ("t + (1 + t||d)", "t + (1|d) + (0 + t|d)"),
        ("t + (1|site/d)", "t + (1|site) + (1|site:d)"),
    ],
)
def test_spellings_of_other_tools(theirs, ours):
    assert parse_formula(f"~ {theirs}") == parse_formula(f"~ {ours}")


def test_a_mean_for_each_group_is_the_same_model(samples):
    assert study(samples, "~ 0 + arm").design == study(samples, "~ arm").design


def test_random_slopes(samples):
    samples["site"] = np.arange(24) // 2 % 2
    found = study(samples, "~ log(titre) + sex + C(arm, 'B') + (1 + log(titre) + sex + arm|site) + (1|donor)")
    slopes = ["log(titre)", "sex", "arm[B]", "arm[A]", "arm[C]"]
    assert found.random_terms == ["(1|site)", *(f"({name}|site)" for name in slopes), "(1|donor)"]
    x, ones = found.problem.x, np.ones(24)
    np.testing.assert_allclose(found.problem.slopes, [ones, *(x - x.mean(axis=0)).T, ones])
    np.testing.assert_array_equal(found.problem.groups, [samples.site] * 6 + [samples.donor.factorize()[0]])


@pytest.mark.parametrize("model", MODELS)
def test_a_list_of_levels_stands_for_their_mean(samples, model):
    found = study(samples, "~ arm + log(age)", model)
    coef = solve(found, samples.arm.map({"A": 1, "B": 2, "C": 6}).astype(float) + np.log(samples.age))
    against_rest = found.design.contrast("arm", "A", ["B", "C"], {})
    assert (against_rest.name, against_rest.term) == ("arm[A vs mean(B, C)]", "arm")
    assert against_rest.weights @ coef == pytest.approx(-3)
    assert found.design.contrast("age", (20, 80), [10], {}).weights @ coef == pytest.approx(np.log(4))
    assert [one.term for one in found.design.effects()] == ["arm", "arm", "log(age)"]
    for level, message in [(["C", "B"], "are both"), (["A", "A"], "twice"), ([], "a list of them")]:
        with pytest.raises((ValueError, TypeError), match=message):
            found.design.contrast("arm", level, ["B", "C"], {})


def test_variability_is_a_second_design_on_the_same_samples(counts, samples):
    samples.loc["s3", "age"] = np.nan
    arguments = counts, samples, parse_formula("~ arm + (1|donor)"), "robust", {}
    with pytest.warns(scb.DataWarning, match="'age': 's3'"):
        found = prepare_study(*arguments, variability=parse_formula("~ age"), missing="drop")
    assert found.variability.term_names == ["age"]
    assert list(found.covariates) == ["arm", "donor", "age"]
    assert list(found.counts.index) == list(found.covariates.index) == list(samples.index.drop("s3"))
    with pytest.raises(ValueError, match="no random terms"):
        prepare_study(*arguments, variability=parse_formula("~ sex + (1|donor)"))


def test_samples_with_a_missing_value_are_dropped_on_request(counts, samples):
    samples = samples[["age"]].copy()
    samples.loc["s3", "age"] = np.nan
    data, by_hand = scb.io.read_abundance(counts, samples), scb.io.read_abundance(counts.drop("s3"), samples)
    options = {"model": "published", "n_draws": 50}
    with pytest.raises(ValueError, match='missing="drop"'):
        scb.tl.dm_regression(data, "~ age")
    with warnings.catch_warnings(record=True, action="always") as caught:
        scb.tl.dm_regression(data, "~ age", missing="drop", **options)
        scb.tl.dm_regression(by_hand, "~ age", **options)
    assert "1 of 24 samples are left out" in str(caught[0].message)
    for same in [data, data[data.obs_names != "s3"]]:
        pd.testing.assert_frame_equal(scb.get.effects(same), scb.get.effects(by_hand))
    data.obs.loc["s3", "age"] = 50
    with pytest.raises(ValueError, match="'s3' were removed, added or renamed"):
        scb.get.effects(data)


def first_is(column, value):
    return lambda s: s[column].astype(object).where(s.index != "s0", value)


@pytest.mark.parametrize(
    ("column", "formula", "options", "message"),
    [
        (first_is("age", np.nan), "~ x", {}, "'x' has a missing value for 's0'"),
        (first_is("sex", ""), "~ x", {}, "'x' has a missing value for 's0'"),
        (first_is("donor", None), "~ age + (1|x)", {}, "'x' has a missing value for 's0'"),
        (first_is("age", np.inf), "~ x", {}, "'x' is infinite for 's0'"),
        (first_is("age", 0), "~ log(x)", {}, "'log\\(x\\)' is not defined for 's0'"),
        (first_is("age", "unknown"), "~ x", {}, "mostly numbers apart from 'unknown'"),
        (lambda s: first_is("dose", "?")(s).astype(str), "~ x", {}, "mostly numbers apart from '\\?'"),
        (first_is("sex", "NA"), "~ x", {}, "missing value for 's0'.*If 'NA' is a group"),
        (first_is("arm", "a"), "~ C(x, 'B')", {}, "'A', 'a', which differ only in case"),
        (first_is("arm", "A "), "~ age + (1|x)", {}, "'A ', 'A', which differ only in case or spacing"),
        (lambda s: s.age.round().astype(str), "~ x", {}, "too few samples of each"),
        (1, "~ x", {}, "'x' is '1' in every sample"),
        (lambda s: s.index, "~ x", {}, "level for each sample"),
        (lambda s: s.age * 12, "~ age + sex + x", {}, "'age', 'x' are collinear"),
        (lambda s: s.arm == "A", "~ sex + arm", {"adjust": "x"}, "'arm', 'x' are collinear"),
        (lambda s: (s.arm != "A") & (s.sex == "m"), "~ arm * x", {}, "every combination"),
        (0, "~ C(donor) * arm + age", {}, "only 24 samples"),
        (0, "~ 0 + age", {}, "removes the intercept"),
        (0, "~ age - 1", {}, "removes the intercept"),
        (lambda s: s.donor * 2.5, "~ x + (1 + x|donor)", {}, "'x' does not vary within any value of 'donor'"),
        (0, "~ arm + (1 + arm|donor)", {}, "the slopes are the samples' own noise"),
        (0, "~ log(sex)", {}, "needs numbers"),
        (0, "~ poly(dose, 2)", {}, "distinct values"),
        (0, "~ C(arm, 'D')", {}, "'D' is not a level"),
        (0, "~ age", {"adjust": "age"}, "nothing to test"),
        (0, "~ age * sex", {"adjust": "age:sex"}, "needs its parts"),
        (0, "~ age + (1|donor)", {"model": "published"}, "no random intercepts"),
        (0, "~ age + (1|x)", {}, "several groups"),
        (range(24), "~ age + (1|x)", {}, "one sample a level"),
        (0, "~ arm + (1|arm)", {}, "both a fixed term"),
    ],
)
def test_bad_designs(samples, column, formula, options, message):
    with pytest.raises(ValueError, match=message):
        study(samples.assign(x=column), formula, **options)


def test_missing_and_varying_columns(samples):
    with pytest.raises(KeyError, match=r"no covariate 'Age'.*Did you mean `age`"):
        study(samples, "~ Age")
    cells = scb.datasets.simulated_cells()
    cells.obs["region"] = np.where(np.arange(cells.n_obs) == cells.obs["patient"].eq("P01").argmax(), "apex", "base")
    scb.tl.cell_abundance(cells, "patient", "cell_type")
    with pytest.raises(ValueError, match="'region' varies between the cells of 'P01'"):
        scb.tl.dm_regression(cells, "~ region")


def test_the_limit_on_columns():
    wide = pd.DataFrame({"a": np.arange(900) % 30, "b": np.arange(900) // 30})
    with pytest.raises(ValueError, match="960 design columns are more than the limit"):
        study(wide, "~ C(a) * C(b)")


def test_warnings(samples):
    with pytest.warns(scb.DataWarning, match="No replicates.*'sex=f', 'sex=m'"):
        study(samples[:2], "~ sex")
    with pytest.warns(scb.DataWarning, match="only one sample with 'arm=C'"):
        study(samples[:17], "~ arm")
    with pytest.warns(scb.DataWarning, match="only one value of 'site' with 'sex=f'"):
        study(samples.assign(site=samples.donor.where(samples.sex == "m", 0)), "~ sex + (1|site)")
    for dtype in [str, "category"]:
        with pytest.warns(scb.DataWarning, match="'years' holds numbers as text or categories"):
            study(samples.assign(years=samples["donor"].astype(dtype)), "~ years")
    with warnings.catch_warnings(action="error"):
        study(samples.astype({"dose": str}), "~ dose + arm * sex + (1|donor)")


def test_numbered_batches_are_groups_and_not_a_trend(samples):
    samples["batch"] = samples["passage"] = np.arange(24) // 2 % 4 + 1
    assert study(samples, "~ sex", adjust="batch").design.factors[1].levels == ["1", "2", "3", "4"]
    assert [study(samples, formula).design.factors[0].kind for formula in ["passage", "scale(batch)"]] == 2 * [
        "numeric"
    ]


def test_text_has_the_baseline_that_it_has_after_saving(samples):
    data = AnnData(obs=samples.assign(day=np.tile(["d10", "d2", "d7"], 8)))
    before = study(data.obs, "~ day").design.factors[0].levels
    data.strings_to_categoricals()
    assert before == study(data.obs, "~ day").design.factors[0].levels == ["d2", "d7", "d10"]


def test_a_control_group_that_is_not_the_baseline_is_pointed_out(samples):
    samples = samples.drop(columns="donor").assign(disease=np.tile(["COPD", "Control", "IPF"], 8))
    with pytest.warns(scb.DataWarning, match=r"compared with 'COPD'.*C\(disease, 'Control'\)"):
        study(samples, "~ disease")
    with warnings.catch_warnings(action="error"):
        assert study(samples, "~ C(disease, 'Control')").design.factors[0].levels[0] == "Control"
        study(samples, "~ C(disease, 'COPD')")
        study(samples, "~ age", adjust="disease")
        study(samples.astype({"disease": pd.CategoricalDtype(["IPF", "Control", "COPD"])}), "~ disease")


def test_case_and_control(samples):
    with pytest.warns(scb.DataWarning, match="compared with 'Case'"):
        study(samples.assign(status=np.tile(["Case", "Control"], 12)), "~ status")


def test_a_measurement_named_like_an_id_is_a_number(samples):
    values = np.tile([31, 44, 45, 52], 6)
    for name, kind in {"age_donor": "numeric", "hb_mouse": "numeric", "donor": "levels", "seq_batch": "levels"}.items():
        assert study(samples.assign(**{name: values}), f"~ {name}").design.factors[0].kind == kind
    assert study(samples.assign(bm_donor=np.tile([1, 2, 3], 8)), "~ bm_donor").design.factors[0].kind == "levels"


def test_levels_that_differ_in_nothing_but_case_are_meant(samples):
    assert len(study(samples.assign(x=np.tile(["AA", "Aa", "aa"], 8)), "~ x").design.factors[0].levels) == 3


def test_dates_are_the_same_levels_by_every_way_in(counts, samples):
    text = np.tile(["2024-03-01", "2023-12-24", "2024-01-15"], 8)
    dates = samples.assign(day=pd.to_datetime(text))
    for table in [samples.assign(day=text), dates, scb.io.read_abundance(counts, dates).obs]:
        design = study(table, "~ day").design
        assert design.factors[0].levels == sorted(set(text))
        assert design.contrast("day", dates.day.iloc[0], text[1], {}).weights.tolist() == [-1, 0, 1]


@pytest.mark.parametrize(("formula", "far"), [("~ age", ["s3"]), ("~ ns(age, 2)", ["s3"]), ("~ age", ["s3", "s9"])])
def test_samples_that_decide_a_trend_are_named(samples, formula, far):
    samples.loc[far, "age"] = 999
    with pytest.warns(scb.DataWarning, match="decided by .* alone, with 'age' at '999") as caught:
        study(samples, formula)
    assert sorted(re.findall(r"s\d+", str(caught[0].message))) == far


def test_ordinary_numbers_decide_nothing():
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=size) for size in [4, 6, 10, 40] for _ in range(10)] + [np.repeat([0, 1, 10, 100], 3)]
    with warnings.catch_warnings(action="error"):
        for values in columns:
            study(pd.DataFrame({"x": values}), "~ x")
