"""Stored results: whose they are, what survives, and the tables made from them."""

import subprocess
import sys

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sccomp_bayes as scb
from sccomp_bayes._slots.store.abundance import read_abundance

TABLES = [scb.get.fractions, scb.get.reference_weights, scb.get.blend_fit, scb.get.fraction_intervals]


def assert_same_tables(left, right):
    for table in TABLES:
        pd.testing.assert_frame_equal(table(left), table(right))


def test_results_follow_slicing_reordering_and_renaming(tissue, fitted):
    moved, again = fitted[[4, 1]].copy(), fitted[[4, 1]].copy()
    moved.obs_names = again.obs_names = ["s1", "s4"]
    scb.tl.blend(again, tissue.references())
    assert_same_tables(moved, again)
    assert_same_tables(fitted[2:4], fitted[2:4].copy())
    assert scb.get.fractions(fitted[:, :5]).shape == (6, 3)
    assert [len(table(fitted[:0])) for table in TABLES] == [0] * 4


def test_parts_fitted_alike_can_be_joined(tissue, fitted):
    parts = [scb.tl.blend(part, tissue.references(), copy=True) for part in (fitted[:2], fitted[2:])]
    assert_same_tables(ad.concat(parts, uns_merge="same"), fitted)
    with pytest.raises(KeyError, match="uns_merge='same'"):
        scb.get.fractions(ad.concat(parts))


@pytest.mark.parametrize("join", ["inner", "outer"])
@pytest.mark.parametrize("uns_merge", ["same", "first"])
@pytest.mark.parametrize("types", [("X", "Y", "Z"), ("A", "B"), ("A", "B", "C", "D"), None])
def test_parts_fitted_differently_are_never_read_as_one(make_tissue, fitted, join, uns_merge, types):
    tissue = make_tissue(types=types or ("A", "B"))
    other = tissue.cohort(2)
    if types:
        scb.tl.blend(other, tissue.references())
    joined = ad.concat([fitted, other], join=join, uns_merge=uns_merge, index_unique="-")
    for table in [*TABLES, scb.get.abundance]:
        with pytest.raises((ValueError, KeyError), match="blend"):
            table(joined)
    if (join, uns_merge) == ("outer", "first"):
        np.testing.assert_array_equal(scb.get.fractions(joined[:6]), scb.get.fractions(fitted))


LABELS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=8)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@settings(max_examples=4, derandomize=True, deadline=None)
@given(names=st.lists(LABELS, min_size=3, max_size=3, unique=True))
def test_any_label_survives_saving(make_tissue, tmp_path_factory, names):
    types = (names[0], "CD8+ T (naive)/NK")
    tissue, folder = make_tissue(types=types, donors=(names[1], "a|b/c" * 2)), tmp_path_factory.mktemp("saved")
    bulk, references = tissue.cohort(2), tissue.references()
    references.obs["cell_type"] = pd.Categorical(references.obs["cell_type"], types)
    bulk.obs_names = [names[2], "L-1 of 2/3"]
    scb.tl.blend(bulk, references)
    found = scb.get.fractions(bulk)
    assert (tuple(found.columns), list(found.index)) == (types, [names[2], "L-1 of 2/3"])
    bulk.write_h5ad(folder / "bulk.h5ad")
    bulk.write_zarr(folder / "bulk.zarr")
    md.MuData({"rna": bulk}).write(folder / "bulk.h5mu")
    for again in [
        ad.read_h5ad(folder / "bulk.h5ad"),
        ad.read_zarr(folder / "bulk.zarr"),
        md.read_h5mu(folder / "bulk.h5mu"),
    ]:
        assert_same_tables(again, bulk)
        assert len(scb.get.cell_type_expression(again, references)) == 4


def test_mudata(tissue, fitted, tmp_path):
    references, bulk = tissue.references(), ad.AnnData(fitted.to_df())
    alone = md.MuData({"rna": bulk.copy()})
    scb.tl.blend(alone, references)
    assert "blend" in alone.uns
    assert "blend" not in alone["rna"].uns
    alone.write(tmp_path / "alone.h5mu")
    assert_same_tables(md.read_h5mu(tmp_path / "alone.h5mu"), fitted)
    assert_same_tables(alone[[3, 1]].copy(), fitted[[3, 1]])

    both = md.MuData({"protein": ad.AnnData(pd.DataFrame({"p": 1.0}, bulk.obs_names[::-1])), "rna": bulk})
    with pytest.raises(ValueError, match="mod="):
        scb.tl.blend(both, references)
    assert_same_tables(scb.tl.blend(both, references, mod="rna", copy=True), fitted)
    both["rna"].layers["counts"] = both["rna"].X
    scb.tl.blend(both, references, layer="counts")
    pd.testing.assert_frame_equal(scb.get.fractions(both), scb.get.fractions(fitted)[::-1])
    parts = scb.get.cell_type_expression(both, references).groupby(level="sample").sum()
    np.testing.assert_allclose(parts.loc[fitted.obs_names], fitted.X)


def test_two_results_side_by_side(tissue, fitted):
    first = scb.get.fractions(fitted)
    scb.tl.blend(fitted, tissue.references(), model="published", key_added="paper")
    pd.testing.assert_frame_equal(scb.get.fractions(fitted), first)
    np.testing.assert_array_equal(scb.get.fractions(fitted, key="paper"), fitted.obsm["X_paper"])
    scb.get.fractions(fitted).iloc[0, 0] = 9
    assert fitted.obsm["X_blend"].max() <= 1
    for table_key, key in [("abundance", "blend"), ("blend", "blend"), ("paper", "paper")]:
        counts = scb.get.abundance(fitted, key=table_key).X
        np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), fitted.obsm[f"X_{key}"])


def test_stored_results_are_read_without_numba(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "bulk.h5ad")
    code = """if True:
        import sys, anndata, sccomp_bayes as scb
        bulk = anndata.read_h5ad(sys.argv[1])
        scb.get.fractions(bulk), scb.get.fraction_intervals(bulk), scb.get.abundance(bulk)
        assert not any("kernels" in name for name in sys.modules if name.startswith("sccomp_bayes"))"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "bulk.h5ad"], check=True)


def test_expression_by_type_recovers_each_types_reads(tissue, model):
    bulk, references = tissue.exact([0.2, 0.3, 0.5]), tissue.references()
    scb.tl.blend(bulk, references, model=model)
    expected = 1e8 * np.array([[0.2], [0.3], [0.5]]) * tissue.profiles[0]
    np.testing.assert_allclose(scb.get.cell_type_expression(bulk, references), expected, rtol=0.01)
    some = scb.get.cell_type_expression(bulk, references, cell_types="C", genes=["g7", "g2"])
    assert (some.index.tolist(), some.columns.tolist()) == ([("s0", "C")], ["g7", "g2"])
    np.testing.assert_allclose(some, expected[2:, [7, 2]], rtol=0.01)
    with pytest.raises(KeyError, match="'TP53' are not among the genes"):
        scb.get.cell_type_expression(bulk, references, genes="TP53")


def test_a_gene_that_no_profile_has_is_still_divided(tissue, model):
    bulk, references = tissue.cohort(1), tissue.references()
    references.X[:, 5], bulk.X[:, 5] = 0, 100
    scb.tl.blend(bulk, references, model=model)
    found = scb.get.cell_type_expression(bulk, references)["g5"]
    np.testing.assert_allclose(found, 100 * scb.get.fractions(bulk, kind="rna").iloc[0])


def test_other_references_or_changed_samples_are_refused(tissue, fitted):
    references, others = tissue.references(), tissue.references()
    others.X[0, 0] *= 2
    for table in [scb.get.fraction_intervals, scb.get.cell_type_expression]:
        with pytest.raises(ValueError, match="not the references of the fit"):
            table(fitted, others)
    with pytest.raises(ValueError, match="genes were filtered"):
        scb.get.cell_type_expression(fitted[:, 10:], references)
    fitted.X[2] *= 2
    with pytest.raises(ValueError, match="'s2' have changed"):
        scb.get.cell_type_expression(fitted, references)


def test_intervals_cover_new_donors(make_tissue, model):
    tissue = make_tissue(donors=tuple("123456"))
    bulk = tissue.cohort(60)
    scb.tl.blend(bulk, tissue.references(), model=model)
    table = scb.get.fraction_intervals(bulk, kind="rna")
    assert pd.Series(bulk.obsm["truth"].ravel()).between(table["lower"], table["upper"]).mean() >= 0.85
    assert (table["upper"] - table["lower"]).mean() < 0.1
    assert (scb.get.fraction_intervals(bulk)["standard_error"] > table["standard_error"]).mean() > 0.95


def test_intervals_cover_under_a_platform_that_favours_one_types_markers(tissue):
    bulk, favoured = tissue.cohort(30), 0.3 * (np.arange(tissue.n_genes) % 12 == 0)
    bulk.X = np.round(bulk.X * tissue.rng.lognormal(favoured, 0.8))
    scb.tl.blend(bulk, tissue.references())
    table = scb.get.fraction_intervals(bulk, kind="rna")
    assert pd.Series(bulk.obsm["truth"].ravel()).between(table["lower"], table["upper"]).mean() >= 0.8
    assert not scb.get.blend_fit(bulk)["poor_fit"].any()


def test_standard_errors_match_counting_noise_and_shrink_with_depth(make_tissue, model):
    tissue, errors = make_tissue(donors=("only",)), []
    for depth in [10**4, 10**6]:
        bulk = tissue.samples(tissue.rng.multinomial(depth, np.array([0.2, 0.3, 0.5]) @ tissue.profiles[0], 80))
        scb.tl.blend(bulk, tissue.references(), model=model)
        errors.append(scb.get.fraction_intervals(bulk, kind="rna")["standard_error"].mean())
        assert 0.8 < errors[-1] / scb.get.fractions(bulk).std().mean() < 1.5
    assert 7 < errors[0] / errors[1] < 14


def test_effective_counts_carry_the_precision(tissue):
    bulk = tissue.exact([[0.2, 0.3, 0.5]] * 2, depth=1e6)
    bulk.X[0] = tissue.rng.poisson(bulk.X[0] / 500)
    bulk.obs["age"] = [30, 40]
    scb.tl.blend(bulk, tissue.references())
    table = read_abundance(bulk)
    totals = table.counts.sum(axis=1)
    np.testing.assert_allclose(table.counts.div(totals, axis=0), scb.get.fractions(bulk))
    assert 100 < totals["s0"] < 2000 < totals["s1"]
    assert table.covariates["age"].tolist() == [30, 40]


def test_concordance(fitted):
    truth, found = pd.DataFrame(fitted.obsm["truth"], fitted.obs_names, list("ABC")), scb.get.fractions(fitted)
    table = scb.get.concordance(fitted, truth.iloc[::-1, ::-1])
    x, y = found["B"], truth["B"]
    assert table.loc["B", "ccc"] == pytest.approx(
        1 - ((x - y) ** 2).mean() / (np.subtract.outer(x.values, y.values) ** 2).mean()
    )
    assert table.loc["B", "pearson"] == pytest.approx(stats.pearsonr(x, y).statistic)
    assert table.loc["mean", "mae"] == pytest.approx((found - truth).abs().to_numpy().mean())
    np.testing.assert_allclose(scb.get.concordance(fitted, found)["ccc"], 1)

    truth.loc["s0", "A"], truth["C"] = np.nan, 0.1
    with pytest.warns(scb.DataWarning, match="lacks the samples 's5'"):
        table = scb.get.concordance(fitted, truth[:5])
    assert table["n_samples"][:3].tolist() == [4, 5, 5]
    assert np.isnan(table.loc["C", "pearson"])
    assert scb.get.concordance(fitted[1:2], truth)[["ccc", "pearson"]].isna().all(axis=None)
    for bad, cause in [
        (truth * 100, "percentages"),
        (truth.T, "Transpose"),
        (truth.reset_index(), "none of the samples"),
    ]:
        with pytest.raises(ValueError, match=cause):
            scb.get.concordance(fitted, bad)


def test_numbered_cell_types_are_chosen_by_number(make_tissue):
    tissue = make_tissue(types=(0, 1, 2))
    bulk = scb.tl.blend(tissue.cohort(2), tissue.references(), copy=True)
    found = scb.get.cell_type_expression(bulk, tissue.references(), cell_types=1)
    assert found.index.tolist() == [("s0", "1"), ("s1", "1")]
