"""Words, orders, axes and lines: what makes a figure fit for a paper."""

import numpy as np
import pandas as pd
import pytest
from artists import caption, labels, marks, shares_of, spans, star_places

import sccomp_bayes as scb
from sccomp_bayes.get._wording import worded_effects


@pytest.fixture(scope="module")
def paired(fit):
    """Twelve donors before and after. Type B falls to nothing in some, and one sample has far too much of C."""
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"time": np.repeat(["before", "after"], 12), "donor": [f"d{k % 12}" for k in range(24)]})
    rates = np.exp(rng.normal(0, 0.1, (24, 8)) + np.tile(rng.normal(0, 0.3, (12, 8)), (2, 1))) * [
        300,
        30,
        9,
        *[300] * 5,
    ]
    rates[12:, 1] /= 30
    rates[3, 2] *= 100
    table = scb.io.read_abundance(
        pd.DataFrame(rng.poisson(rates), columns=list("ABCDEFGH")).rename(str), samples.rename(str)
    )
    scb.tl.cell_type_tree(table, pd.Series(["one"] * 3 + ["two"] * 4 + ["three"], list("ABCDEFGH")))
    fit(table, "~ C(time, 'before') + (1|donor)")
    return table


def texts(ax, gid):
    return [text.get_text() for part in [ax, *ax.child_axes] for text in part.texts if text.get_gid() == gid]


def test_effects_are_worded_with_round_steps(cells, fit):
    table, rng = scb.get.abundance(cells), np.random.default_rng(0)
    table.obs = table.obs.assign(
        cmv=rng.choice(["neg", "pos"], 36),
        follow_up_days=rng.uniform(0, 900, 36),
        titre=2 ** rng.normal(0, 1.2, 36),
        dose=rng.choice([5, 15], 36),
        bmi=rng.normal(25, 3, 36),
    )
    formula = "~ disease + age * cmv + follow_up_days + log(titre) + dose + scale(bmi)"
    fit(table, formula, model="published")
    words = worded_effects(table, scaled=True, key="dm_regression", mod=None)[1]
    assert {name: (one.label, round(one.step, 3)) for name, one in words.items()} == {
        "disease[fibrosis]": ("fibrosis against control", 1),
        "age": ("Age, per 10 years", 10),
        "cmv[pos]": ("CMV: pos against neg", 1),
        "follow_up_days": ("Follow up, per 200 days", 200),
        "log(titre)": ("Titre, per 2-fold rise", 0.693),
        "dose": ("Dose: 15 against 5", 10),
        "scale(bmi)": ("BMI, per SD", 1),
        "age:cmv[pos]": ("Interaction: Age (per 10 years) × CMV pos", 10),
    }
    assert {one.step for one in worded_effects(table, scaled=False, key="dm_regression", mod=None)[1].values()} == {1}


def test_every_figure_of_effects_takes_the_users_words(cells):
    mine = {"covariates": "age", "labels": {"age": "Older"}}
    assert labels(scb.pl.coef_heatmap(cells, **mine).xaxis) == ["Older"]
    assert texts(scb.pl.credible_intervals(cells, **mine), "heading") == ["Older"]
    assert scb.pl.cladogram(cells, **mine).get_title().startswith("Older")
    ax = scb.pl.credible_intervals(cells, contrast=("age", 70, [30, 40]), at={"sex": "male"})
    assert texts(ax, "heading") == ["Age: 70 against the mean of 30 and 40, with sex male"]


def test_the_baseline_is_first_unless_the_user_orders_the_groups(paired):
    for order, expected in [(None, ["before", "after"]), (["after"], ["after", "before"])]:
        ax = scb.pl.proportions(paired, cell_types="B", order=order)
        assert labels(ax.xaxis) == expected
        assert star_places(ax) == pytest.approx([expected.index("after")])
        assert [text.get_text() for text in scb.pl.composition(paired, "time", order=order).texts] == expected
    with pytest.raises(KeyError, match="`order` names 'during'"):
        scb.pl.proportions(paired, order=["during"])


def test_lines_join_each_donors_samples(paired):
    shares = shares_of(paired)["D"].to_numpy().reshape(2, 12).T
    boxes = scb.pl.composition(paired, "time", kind="boxes", cell_types=["D", "A"], pair_by="donor")
    for ax, axis in [(scb.pl.proportions(paired, cell_types="D"), 1), (boxes, 0)]:
        ends = np.array(marks(ax, "pairs").get_segments())[:12, :, axis]
        np.testing.assert_allclose(sorted(ends.tolist()), sorted(shares.tolist()))
    assert "joined" not in caption(scb.pl.proportions(paired, pair_by=False))


def test_an_outlier_gets_a_log_axis_that_still_shows_zeros(paired):
    assert "log scale" in caption(scb.pl.proportions(paired, cell_types="C"))
    assert "log scale" not in caption(scb.pl.proportions(paired, cell_types="A"))
    ax = scb.pl.proportions(paired, cell_types="B", scale="log")
    shares = marks(ax, "samples").get_offsets()[:, 1]
    assert ax.get_ylim()[0] < shares.min() == 0 < shares.max() < ax.get_ylim()[1]
    assert labels(ax.yaxis)[0] == "0"
    tenfold = np.diff(ax.transData.transform([(0, 1), (0, 10), (0, 100)])[:, 1])
    assert tenfold[0] == pytest.approx(tenfold[1], rel=0.01)


def test_boxes_star_the_calls_of_a_current_fit(paired):
    ax = scb.pl.composition(paired, "time", kind="boxes")
    rows = marks(ax, "selected").get_offsets()[:, 1]
    assert {labels(ax.yaxis)[round(row)] for row in rows} == set(scb.get.effects(paired).query("selected")["cell_type"])
    assert all(rows > rows.round())
    assert "against before" in caption(ax)
    for data, options in [(paired, {"fit_key": None}), (paired[2:], {})]:
        assert caption(scb.pl.composition(data, "time", kind="boxes", **options)) == ""


def test_a_slice_is_not_called_all_cells(paired):
    assert scb.pl.composition(paired).get_ylabel() == "Share of cells (%)"
    assert scb.pl.composition(paired[:, :3]).get_ylabel() == "Share of these 3 cell types (%)"


def test_a_rare_type_that_changes_is_not_among_the_others():
    rates = np.tile(np.geomspace(5000, 100, 60), (10, 1))
    rates[5:, -1] /= 10
    counts = pd.DataFrame(np.random.default_rng(0).poisson(rates)).rename(index=str, columns="t{}".format)
    table = scb.io.read_abundance(counts, pd.DataFrame({"group": np.repeat(["a", "b"], 5)}, counts.index))
    assert {"t0", "t59"} <= {band.get_label() for band in scb.pl.composition(table, "group").collections}


def test_lineages_are_named_and_rows_can_be_the_selected_ones(paired):
    assert texts(scb.pl.ppi_heatmap(paired, tree=True), "lineage") == ["one", "two"]
    assert texts(scb.pl.cladogram(paired, layout="rectangular").axes[0], "lineage") == ["one", "two"]
    assert [text.get_text() for text in scb.pl.cladogram(paired).axes[0].get_legend().get_texts()][5:] == ["one", "two"]
    selected = list(scb.get.effects(paired).query("selected")["cell_type"])
    assert labels(scb.pl.coef_heatmap(paired, selected_only=True).yaxis) == selected
    assert len(marks(scb.pl.cladogram(paired, selected_only=True).axes[0], "effects").get_offsets()) == len(selected)


def test_the_ordination_is_a_principal_component_analysis(cells):
    counts = scb.get.abundance(cells).to_df()
    logs = np.log(counts.div(counts.sum(axis=1), axis=0) + 0.5 / counts.sum(axis=1).median())
    logs = logs.sub(logs.mean(axis=1), axis=0)
    left, sizes, right = np.linalg.svd(logs - logs.mean(), full_matrices=False)
    for color in ["disease", "age", None]:
        ax = scb.pl.ordination(cells, color, components=(3, 1), n_types=2)
        scores = np.array(marks(ax, "samples").get_offsets())
        np.testing.assert_allclose(np.abs(scores), np.abs(left * sizes)[:, [2, 0]], atol=1e-5)
    assert ax.get_ylabel() == f"PC1 ({sizes[0] ** 2 / (sizes**2).sum():.0%} of variance)"
    driver = counts.columns[np.abs(right[0]).argmax()]
    assert labels(ax.child_axes[0].yaxis)[4] == driver
    assert np.corrcoef(scores[:, 1], logs[driver])[0, 1] > 0
    with pytest.raises(ValueError, match="from 1 to 9"):
        scb.pl.ordination(cells, components=(1, 10))


def test_variance_figures_hold_the_table_of_terms(paired):
    overall, each = scb.get.terms(paired), scb.get.terms(paired, by_type=True)
    each = 100 * each.pivot(index="cell_type", columns="term", values="variance_explained")[overall["term"]]
    ax = scb.pl.variance(paired, labels={"time": "Visit"})
    assert labels(ax.yaxis) == ["Visit", "Donor (random)", "Unexplained"]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], 100 * overall["variance_explained"])
    np.testing.assert_allclose(marks(ax, "samples").get_offsets()[:, 0], each.to_numpy().ravel())
    assert list(marks(ax, "selected").get_offsets()[:, 1]) == [0]
    ax = scb.pl.variance(paired, by_type=True)
    assert labels(ax.yaxis)[0] == "B"
    for bars in ax.collections:
        np.testing.assert_allclose(
            np.diff(spans(bars, 0))[:, 0], each.loc[labels(ax.yaxis), bars.get_label()], atol=1e-4
        )


@pytest.mark.parametrize(
    ("reference", "words"), [("total", "share of all cells"), ("A", "ratio to A"), (["A", "D"], "ratio to A + D")]
)
def test_effects_can_be_relative_to_the_total_or_to_chosen_types(paired, reference, words):
    table = scb.get.effects(paired, relative_to=reference).set_index("cell_type")
    ax = scb.pl.coef_heatmap(paired, relative_to=reference, tree=True)
    np.testing.assert_allclose(ax.collections[0].get_array().ravel(), table.loc[labels(ax.yaxis), "coef"])
    assert words in scb.pl.credible_intervals(paired, relative_to=reference).get_xlabel()
    assert f"relative to {words.split(' ', 2)[2]}" in caption(scb.pl.cladogram(paired, relative_to=reference))


def test_a_fit_within_lineages_is_drawn_as_shares_of_them(paired, fit):
    data, lineages = paired.copy(), dict(zip("ABCDEFGH", ["x", "x", "y", "y", "x", "x", "y", "y"], strict=True))
    fit(data, "~ time + (1|donor)", within=lineages)
    ax = scb.pl.proportions(data, cell_types="B")
    shares = shares_of(data)
    np.testing.assert_allclose(
        marks(ax, "samples").get_offsets()[:, 1], 100 * shares["B"] / shares[list("ABEF")].sum(axis=1)
    )
    assert (ax.get_title(), ax.get_ylabel().replace("\n", " ")) == ("B\nof x", "Share of the lineage (%)")
    ax = scb.pl.coef_heatmap(data)
    assert (labels(ax.yaxis), texts(ax, "lineage")) == (list("ABEFCDGH"), ["x", "y"])
    assert "B (of x)" in labels(scb.pl.credible_intervals(data).yaxis)
    assert "within lineages" in caption(scb.pl.composition(data, "time", kind="boxes"))


def test_of_too_many_intervals_each_covariate_keeps_its_greatest(cells):
    table = scb.get.effects(cells).query("selected")
    greatest = table.loc[table["coef"].abs().groupby(table["covariate"]).idxmax(), "cell_type"]
    ax = scb.pl.credible_intervals(cells, n_effects=len(greatest))
    assert [label for label in labels(ax.yaxis) if label] == list(greatest)
    assert f"Only {len(greatest)} are drawn" in caption(ax)


def test_intervals_of_variability(cells, fit):
    table = scb.get.abundance(cells)
    fit(table, "~ disease", variability="~ disease + sex")
    ax = scb.pl.credible_intervals(table, variability=True, selected_only=False, included=False)
    [means] = [part.get_offsets()[:, 0] for part in ax.collections if part.get_gid() == "means"]
    np.testing.assert_allclose(np.sort(means), np.sort(scb.get.variability(table)["coef"]))
    assert texts(ax, "heading") == ["fibrosis against control", "Sex: male against female"]
    assert "SD" in ax.get_xlabel()
    with pytest.raises(ValueError, match="Variability has no"):
        scb.pl.credible_intervals(table, variability=True, relative_to="total")
