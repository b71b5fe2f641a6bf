"""The artists hold the numbers and the calls of the tables."""

import anndata
import matplotlib.pyplot as plt
import mudata
import numpy as np
import pandas as pd
import pytest
from artists import caption, labels, marks, shares_of, spans, star_places
from matplotlib.colors import to_hex
from scipy import stats

import sccomp_bayes as scb
from sccomp_bayes.pl._association import association

RED, BLUE = "#b2182b", "#2166ac"


@pytest.mark.parametrize("fdr", [0.01, 0.3])
@pytest.mark.parametrize(
    ("figure", "column", "options"),
    [
        ("ppi_heatmap", "ppi", {"tree": True}),
        ("coef_heatmap", "coef", {}),
        ("coef_heatmap", "coef", {"scaled": False}),
    ],
)
def test_heatmaps_hold_the_table_and_its_calls(cells, figure, column, options, fdr):
    table = scb.get.effects(cells, fdr=fdr)
    ax = getattr(scb.pl, figure)(cells, fdr=fdr, **options)
    rows, covariates, mesh = labels(ax.yaxis), table["covariate"].unique(), ax.collections[0]
    expected = table.pivot(index="cell_type", columns="covariate", values=column).loc[rows, covariates]
    expected["age"] *= 10 if options == {} else 1
    np.testing.assert_allclose(mesh.get_array(), expected)
    assert mesh.norm.vmin == (0 if column == "ppi" else -mesh.norm.vmax)
    dots = {(rows[int(y)], covariates[int(x)]) for x, y in marks(ax, "selected").get_offsets()}
    assert dots == set(map(tuple, table.query("selected")[["cell_type", "covariate"]].to_numpy())) != set()


def test_a_tree_orders_the_rows_also_of_a_subset(cells):
    leaves = list(scb.get.cell_type_tree(cells).query("kind == 'leaf'")["name"])
    assert labels(scb.pl.ppi_heatmap(cells, tree=True).yaxis) == leaves
    ax = scb.pl.ppi_heatmap(cells, tree=True, cell_types=leaves[::-3])
    assert labels(ax.yaxis) == leaves[::-3][::-1]
    starts = np.array([branch[0] for branch in ax.child_axes[0].collections[0].get_segments()])
    assert list(starts[starts[:, 0] == 0, 1]) == [0, 1, 2, 3]


@pytest.mark.parametrize("included", [True, False])
@pytest.mark.parametrize("nodes", [False, True])
def test_intervals_are_those_of_the_selected_effects(cells, nodes, included):
    table = (scb.get.node_effects if nodes else scb.get.effects)(cells, fdr=0.2).query("selected")
    ax = scb.pl.credible_intervals(cells, nodes=nodes, included=included, fdr=0.2)
    columns = [name + "_included" * included for name in ["coef", "lower", "upper"]]
    expected = table[columns].mul(np.where(table["covariate"] == "age", 10, 1), axis=0).sort_values(columns[0])
    means = np.array(marks(ax, "means").get_offsets())
    order = means[:, 0].argsort()
    np.testing.assert_allclose(np.column_stack([means[:, 0], spans(marks(ax, "intervals"), 0)])[order], expected)
    for name, row in zip(table.loc[expected.index].iloc[:, 0], means[order, 1], strict=True):
        assert labels(ax.yaxis)[int(row)].split(" (")[0] == name
    assert ("draws that include the effect" in caption(ax)) == included


def test_intervals_of_a_contrast_colour_only_its_calls(cells):
    table = scb.get.contrast(cells, "age", 70, 40).set_index("cell_type")
    ax = scb.pl.credible_intervals(cells, contrast=("age", 70, 40), selected_only=False)
    table = table.loc[labels(ax.yaxis)[1:]]
    faces = [to_hex(color) for color in marks(ax, "means").get_facecolors()]
    assert faces == list(np.where(table["selected"], np.where(table["coef"] > 0, RED, BLUE), "#ffffff"))


@pytest.mark.parametrize("layout", ["circular", "rectangular"])
def test_cladograms_colour_the_calls_and_size_the_evidence(cells, layout):
    query = "covariate == 'disease[fibrosis]'"
    leaves, nodes = (get(cells, fdr=0.2).query(query) for get in [scb.get.effects, scb.get.node_effects])
    ax = scb.pl.cladogram(cells, "disease[fibrosis]", layout=layout, fdr=0.2)
    dots = marks(ax, "effects")
    assert len(dots.get_offsets()) == len(leaves) + len(nodes)
    key = dict(text.get_text().removesuffix(" †").split(": ") for text in ax.get_legend().get_texts()[5:])
    assert set(key.values()) == set(nodes.query("selected")["node"]) != set()
    table = pd.concat([leaves.set_index("cell_type"), nodes.set_index("node")])
    for text in ax.texts:
        effect = table.loc[key.get(text.get_text(), text.get_text())]
        nearest = np.linalg.norm(dots.get_offsets() - text.get_position(), axis=1).argmin()
        color = "#ffffff" if not effect["selected"] else RED if effect["coef"] > 0 else BLUE
        assert to_hex(dots.get_facecolors()[nearest]) == color
        assert np.sqrt(dots.get_sizes()[nearest]) == pytest.approx(2 + 7.5 * effect["ppi"])
    assert len(scb.pl.cladogram(cells, layout=layout).axes) == 3


def test_bars_of_proportions_are_the_predictions_under_the_samples(cells):
    figure = scb.pl.proportions(cells)
    selected = scb.get.effects(cells).query("selected and covariate == 'disease[fibrosis]'")
    assert {ax.get_title() for ax in figure.axes} == set(selected["cell_type"])
    expected = scb.get.predict(cells, {"disease": ["control", "fibrosis"]}, average_others=True)
    for ax in figure.axes:
        own = 100 * expected.loc[expected["cell_type"] == ax.get_title(), ["proportion", "lower", "upper"]].to_numpy()
        np.testing.assert_allclose(spans(marks(ax, "predicted"), 1)[:, 1], own[:, 0], rtol=1e-5)
        np.testing.assert_allclose(spans(marks(ax, "intervals"), 1), own[:, 1:], rtol=1e-5)
        x, y = marks(ax, "samples").get_offsets().T
        np.testing.assert_allclose(y, shares_of(cells)[ax.get_title()])
        assert list(x.round()) == list(scb.get.abundance(cells).obs["disease"] == "fibrosis")
        assert star_places(ax) == pytest.approx([1])


def test_a_curve_is_drawn_for_each_group(cells):
    ax = scb.pl.proportions(cells, "age", cell_types="B", groupby="disease")
    for line, level in zip(ax.lines, ["control", "fibrosis"], strict=True):
        expected = scb.get.predict(cells, {"age": line.get_xdata(), "disease": level}, average_others=True)
        np.testing.assert_allclose(line.get_ydata(), 100 * expected.query("cell_type == 'B'")["proportion"], rtol=1e-5)
    assert marks(ax, "calls").get_text() == "not selected"


def test_an_interaction_splits_the_bars(awkward):
    data = awkward[33]
    ax = scb.pl.proportions(data, "group", cell_types=data.var_names[3], scale="linear")
    new = pd.MultiIndex.from_product([["f", "m"], labels(ax.xaxis)], names=["sex", "group"]).to_frame(index=False)
    expected = scb.get.predict(data, new, average_others=True)["proportion"][3::33]
    np.testing.assert_allclose(spans(marks(ax, "predicted"), 1)[:, 1], 100 * expected, rtol=1e-5)
    assert ax.get_legend().get_title().get_text() == "Sex"


def test_transformed_adjusted_and_oddly_named_covariates(cells, fit):
    table = scb.get.abundance(cells)
    table.obs = table.obs.assign(lower=np.arange(36) % 3, observed=table.obs["sex"] == "male")
    fit(table, "~ ns(age, 2) + C(lower) + observed", adjust="disease")
    for column, ticks in [("lower", ["0", "1", "2"]), ("observed", ["False", "True"])]:
        assert labels(scb.pl.proportions(table, column, cell_types="NK").xaxis) == ticks
    assert len(scb.pl.proportions(table, "age", cell_types="NK").lines) == 1
    assert "not tested" in caption(scb.pl.proportions(table, "disease", cell_types="NK"))


def test_with_nothing_selected_figures_say_so(awkward):
    assert not scb.get.effects(awkward[3])["selected"].any()
    for figure in ["ppi_heatmap", "coef_heatmap", "credible_intervals", "cladogram", "proportions"]:
        result = getattr(scb.pl, figure)(awkward[3])
        assert caption(result).startswith("Nothing selected here at FDR 0.05.")
        assert result.figure.axes[0].has_data()


def band_heights(ax, x):
    """The height of each band at `x`, by probing its outline."""
    probes = np.column_stack([np.full(2000, x), np.arange(0.025, 100, 0.05)])
    return [band.get_paths()[0].contains_points(probes).sum() / 20 for band in ax.collections]


def test_stacked_bars_hold_each_samples_shares(cells, bulk):
    for ax, shares in [
        (scb.pl.composition(cells, "disease"), shares_of(cells)),
        (scb.pl.fractions(bulk, "sex", kind="rna"), 100 * scb.get.fractions(bulk, kind="rna")),
    ]:
        assert [text.get_text() for text in ax.get_legend().get_texts()] == list(shares.columns)
        for x, sample in list(zip(ax.get_xticks(), labels(ax.xaxis), strict=True))[::7]:
            np.testing.assert_allclose(band_heights(ax, x), shares.loc[sample], atol=0.1)
    ax = scb.pl.composition(cells, cell_types="NK")
    nk = shares_of(cells)["NK"].iloc[0]
    np.testing.assert_allclose(band_heights(ax, ax.get_xticks()[0]), [nk, 100 - nk], atol=0.1)


def test_boxes_hold_the_quartiles_of_each_group(cells):
    ax = scb.pl.composition(cells, "disease", kind="boxes")
    grouped = shares_of(cells).groupby(scb.get.abundance(cells).obs["disease"], observed=True)
    quartiles = np.column_stack([grouped.quantile(q).to_numpy().T.ravel() for q in [0.25, 0.75]])
    np.testing.assert_allclose(spans(marks(ax, "boxes"), 0), quartiles)
    assert len(marks(ax, "samples").get_offsets()) == 360


def test_scanpys_colours_are_used_even_if_chosen_after_the_fit(cells):
    coloured = cells.copy()
    colors = coloured.uns["cell_type_colors"] = [f"#0000{k}0" for k in range(10)]
    assert [to_hex(band.get_facecolor()[0]) for band in scb.pl.composition(coloured).collections] == colors
    for palette, color in [(None, colors[2]), ({"NK": "red"}, "#ff0000")]:
        ax = scb.pl.proportions(coloured, cell_types="NK", palette=palette)
        assert to_hex(marks(ax, "predicted").get_edgecolor()[0]) == color


def test_diagnostics_hold_the_draws_and_the_checks(cells):
    convergence, _, spread, _, trace = scb.pl.diagnostics(cells, traces=[("NK", "age")]).axes
    np.testing.assert_allclose(convergence.collections[0].get_offsets(), scb.get.effects(cells)[["ess", "r_hat"]])
    check = scb.get.predictive_check(cells).sort_values("p_value", kind="stable")
    np.testing.assert_allclose(spread.collections[1].get_offsets(), check[["observed_sd", "expected_sd"]])
    draws = scb.get.posterior(cells)["posterior"]["coef"].sel(cell_type="NK", covariate="age")
    np.testing.assert_allclose([line.get_ydata() for line in trace.lines], draws)


def test_fractions_against_a_phenotype_give_its_statistic(bulk):
    samples, shares = bulk.copy(), 100 * scb.get.fractions(bulk)["B"]
    samples.obs["age"] = samples.obs["age"].astype("Int64").mask(np.arange(40) < 2)
    ax = scb.pl.fractions(samples, against="age", cell_types="B")
    known = np.column_stack([bulk.obs["age"], shares])[2:]
    np.testing.assert_allclose(marks(ax, "samples").get_offsets(), known)
    test = stats.spearmanr(known)
    assert ax.get_title() == f"B\nρ = {test.statistic:.2f}, p = {test.pvalue:.2g}".replace("-", "−")
    assert "2 samples without a value" in caption(ax)
    samples.obs["site"] = np.resize(["a", "b", "c"], 40)
    test = stats.kruskal(*(shares.iloc[start::3] for start in range(3)))
    assert f"H = {test.statistic:.2f}" in scb.pl.fractions(samples, against="site", cell_types="B").get_title()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1, 2, 3, 4, 5, 8, 11], [6, 7, 9, 10, 12, 13, 14], "Δ = 6.00, p = 0.017"),  # 60 of the 3,432 divisions
        ([0, 0, 0], [1, 2, 3], "Δ = 2.00, p = 0.1"),  # 2 of 20, with ties
        ([5], [1, 2, 3], "Δ = −3.00, p = 0.5"),  # 2 of 4
    ],
)
def test_two_small_groups_get_mann_and_whitneys_exact_p_value(first, second, expected):
    groups = pd.Categorical(["a"] * len(first) + ["b"] * len(second))
    assert association(pd.DataFrame({"B": first + second}), pd.Series(groups), groups)[0] == [expected]


def test_variability_is_labelled_with_its_own_baseline(cells, fit):
    table = scb.get.abundance(cells)
    table.obs["arm"] = np.resize(list("ABC"), 36)
    fit(table, "~ arm + disease", variability="~ C(arm, 'B') + disease")
    ax = scb.pl.credible_intervals(table, variability=True, selected_only=False)
    headings = {text.get_text() for text in ax.texts if text.get_gid() == "heading"}
    assert headings == {"Arm: A against B", "Arm: C against B", "fibrosis against control"}


def test_few_samples_get_an_exact_p_value(bulk):
    samples = bulk[:4].copy()
    samples.obs["rank"] = scb.get.fractions(samples)["B"].rank()
    assert scb.pl.fractions(samples, against="rank", cell_types="B").get_title().endswith(f"1.00, p = {2 / 24:.2g}")


def test_reference_weights_are_ordered_by_the_annotation(bulk):
    ax = scb.pl.reference_weights(bulk, "disease", cell_types="NK", n_references=4)
    table = scb.get.reference_weights(bulk).query("cell_type == 'NK'")
    weights = table.pivot(index="sample", columns="reference", values="weight")
    order = bulk.obs.sort_values("disease", kind="stable").index
    image, named = ax.images[0].get_array(), labels(ax.xaxis)[:-1]
    assert set(named) == set(weights.mean().nlargest(4).index)
    np.testing.assert_allclose(image[:, :-1], weights.loc[order, named])
    np.testing.assert_allclose(image.sum(axis=1), 1)
    strip = [to_hex(color) for color in np.array(ax.child_axes[0].images[0].get_array())[:, 0]]
    assert strip == [to_hex(patch.get_facecolor()) for patch in ax.get_legend().get_patches() for _ in range(20)]


def test_concordance_matches_by_name_and_skips_missing_values(bulk):
    truth = bulk.obsm["true_fractions"].copy()
    truth.iloc[0, 0] = np.nan
    scatter, bars = scb.pl.concordance(bulk, truth.iloc[::-1, ::-1]).axes
    pairs = 100 * np.column_stack([truth.to_numpy().ravel(), scb.get.fractions(bulk).to_numpy().ravel()])
    np.testing.assert_allclose(marks(scatter, "samples").get_offsets(), pairs[1:])
    np.testing.assert_allclose(spans(marks(bars, "ccc"), 0).sum(axis=1), scb.get.concordance(bulk, truth)["ccc"][:-1])


def test_figures_read_mudata_a_fit_set_apart_and_a_fit_of_fractions(cells, bulk, tmp_path):
    mudata.MuData({"cells": cells.copy(), "bulk": bulk.copy()}).write(tmp_path / "both.h5mu")
    both = mudata.read_h5mu(tmp_path / "both.h5mu")
    apart = anndata.AnnData(uns={"other": cells.uns["dm_regression"]})
    for name in ["coef_heatmap", "credible_intervals", "cladogram", "proportions"]:
        figure = getattr(scb.pl, name)
        assert caption(figure(apart, key="other")) == caption(figure(both, mod="cells"))
        assert "at FDR 0.05" in caption(figure(both, mod="bulk"))
    assert "Nodes were not tested" in caption(scb.pl.cladogram(bulk, "age"))
    assert {text.get_text() for text in scb.pl.fractions(both, "disease").texts} == {"control", "fibrosis"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda cells, bulk: scb.pl.ppi_heatmap(cells, covariates="disease"), KeyError, r"disease\[fibrosis\]"),
        (lambda cells, bulk: scb.pl.coef_heatmap(cells, cell_types=[]), ValueError, "empty"),
        (lambda cells, bulk: scb.pl.credible_intervals(cells, fdr=5), ValueError, "between 0 and 1"),
        (lambda cells, bulk: scb.pl.credible_intervals(bulk, nodes=True), ValueError, "tree=True"),
        (lambda cells, bulk: scb.pl.cladogram(cells, layout="round"), ValueError, "circular"),
        (lambda cells, bulk: scb.pl.proportions(cells, "sex", groupby="age"), KeyError, "disease"),
        (lambda cells, bulk: scb.pl.composition(cells, "age", kind="boxes"), ValueError, "continuous"),
        (lambda cells, bulk: scb.pl.diagnostics(cells, traces=("NK", "age")), TypeError, "pairs"),
        (lambda cells, bulk: scb.pl.fractions(bulk, against="agee"), KeyError, "Did you mean 'age'"),
        (lambda cells, bulk: scb.pl.fractions(bulk, palette="viridis"), TypeError, "dict"),
        (lambda cells, bulk: scb.pl.reference_weights(cells), KeyError, "tl.blend"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_opened(cells, bulk, call, error, message):
    with pytest.raises(error, match=message):
        call(cells, bulk)
    assert not plt.get_fignums()


def test_an_effect_that_no_draw_includes_keeps_its_row_and_shifts_no_colour(cells, monkeypatch):
    table = scb.get.effects(cells)
    table.loc[table["covariate"] == "sex[male]", ["coef_included", "lower_included", "upper_included"]] = np.nan
    monkeypatch.setattr(scb.get, "effects", lambda *_, **__: table)
    ax = scb.pl.credible_intervals(cells, selected_only=False)
    assert len(labels(ax.yaxis)) == 33
    lines = marks(ax, "intervals")
    painted = zip(lines.get_paths(), lines.get_colors(), strict=True)
    rows = [int(path.vertices[0, 1]) for path, color in painted if to_hex(color) in (RED, BLUE)]
    assert sorted(labels(ax.yaxis)[row] for row in rows) == sorted(table.query("selected")["cell_type"])


@pytest.mark.parametrize("n_types", [33, 150])
def test_no_two_bands_share_a_colour(awkward, n_types):
    bands = scb.pl.composition(awkward[n_types]).collections
    assert len({to_hex(band.get_facecolor()[0]) for band in bands}) == len(bands) == min(n_types, 37)


def test_unknown_cells_and_poor_fits_are_drawn():
    cells, bulk = scb.datasets.simulated_cells(), scb.datasets.simulated_bulk()
    references = scb.tl.reference_profiles(cells, "cell_type", "patient")
    bulk.X[:3, 300:] *= 40
    with pytest.warns(scb.DataWarning):
        scb.tl.blend(bulk, references)
    fit = scb.get.blend_fit(bulk)
    assert fit["poor_fit"].tolist() == [True] * 3 + [False] * 37
    ax = scb.pl.blend_fit(bulk)
    np.testing.assert_allclose(marks(ax, "samples").get_offsets()[:, 1], fit["score"])
    np.testing.assert_allclose(spans(marks(ax, "unknown"), 1).sum(axis=1), fit["unexplained"])
    bars = scb.pl.fractions(bulk)
    assert bars.get_legend().get_texts()[-1].get_text() == "unknown"
    assert len(marks(bars, "poor").get_offsets()) == 3
    panel = scb.pl.fractions(bulk, against="disease", cell_types="B")
    np.testing.assert_allclose(marks(panel, "poor").get_offsets()[:, 1], 100 * scb.get.fractions(bulk)["B"][:3])


def test_two_groups_get_a_difference_and_ticks_that_enclose_the_data(bulk):
    ax, shares = scb.pl.fractions(bulk, against="disease", cell_types="B"), 100 * scb.get.fractions(bulk)["B"]
    control, fibrosis = (values for _, values in shares.groupby(bulk.obs["disease"], observed=True))
    difference, p_value = ax.get_title().replace("−", "-").removeprefix("B\nΔ = ").split(", p = ")
    assert float(difference) == pytest.approx(fibrosis.median() - control.median(), abs=0.005)
    assert float(p_value) == pytest.approx(stats.mannwhitneyu(control, fibrosis).pvalue, abs=0.02)
    assert ax.get_yticks()[-1] >= shares.max()


def test_concordance_by_type_draws_the_intervals(bulk):
    panel = scb.pl.concordance(bulk, bulk.obsm["true_fractions"], panel="types").axes[0]
    intervals = scb.get.fraction_intervals(bulk).query("cell_type == @panel.get_title().split('\\n')[0]")
    ends = np.array(marks(panel, "intervals").get_segments())[:, :, 1]
    np.testing.assert_allclose(ends, 100 * intervals[["lower", "upper"]])
