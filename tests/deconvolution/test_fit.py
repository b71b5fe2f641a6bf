"""What comes back from mixtures whose truth is known."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sccomp_bayes as scb
from sccomp_bayes._slots import container

MIXTURE = [0.2, 0.3, 0.5]


def misassigned(found, bulk):
    return np.abs(found - bulk.obsm["truth"]).sum(axis=1).mean() / 2


@pytest.mark.parametrize("donors", [("only",), ("d1", "d2", "d3")])
@pytest.mark.parametrize("truth", [MIXTURE, [0.6, 0, 0.4], [0, 1, 0]])
def test_an_exact_mixture_comes_back(make_tissue, model, donors, truth):
    tissue = make_tissue(donors=donors)
    bulk = tissue.exact(truth)
    scb.tl.blend(bulk, tissue.references(), model=model)
    np.testing.assert_allclose(scb.get.fractions(bulk), [truth], atol=1e-3)
    assert scb.get.blend_fit(bulk)["score"].item() > 0.9999


@pytest.mark.parametrize(
    "profiles",
    [
        np.eye(3) * 100,
        np.eye(3) * 90 + 10,
        np.repeat(np.eye(3), 40, axis=1) * 90 + 10,
        np.random.default_rng(0).integers(1, 100, (3, 8)),
        np.random.default_rng(0).gamma(2, 50, (3, 500)),
        np.random.default_rng(0).dirichlet(np.ones(300), 3),
    ],
    ids=["identity", "three genes", "blocks", "eight genes", "unrelated", "proportions"],
)
def test_toy_tables_come_back(deconvolve, model, profiles):
    table = pd.DataFrame(profiles.T, columns=list("ABC")).rename(index="g{}".format)
    bulk = scb.io.read_bulk((1e5 * table / table.sum() @ MIXTURE).to_frame("s"))
    np.testing.assert_allclose(deconvolve(bulk, scb.io.read_references(table), model=model), [MIXTURE], atol=0.005)


def test_new_donors_and_an_absent_type(tissue, deconvolve, model):
    bulk = tissue.cohort()
    assert misassigned(deconvolve(bulk, tissue.references(), model=model), bulk) < 0.06
    without = tissue.samples(tissue.rng.poisson(1e6 * np.array([0.5, 0.5, 0]) @ tissue.new_donor()))
    assert 0 <= deconvolve(without, tissue.references(), model=model)[0, 2] <= 0.01


def test_the_default_withstands_a_platform_bias_that_misleads_the_multinomial(tissue, deconvolve):
    bulk = tissue.cohort()
    bulk.X = np.round(bulk.X * tissue.rng.lognormal(0, 0.7, tissue.n_genes))
    robust, published = (deconvolve(bulk, tissue.references(), model=name) for name in ["robust", "published"])
    assert misassigned(robust, bulk) < min(0.06, misassigned(published, bulk))


def test_the_study_that_the_sample_came_from_gets_the_weight(tissue, model):
    first, second = (tissue.references(tissue.profiles[[k]], [f"study {k + 1}"]) for k in range(2))
    bulk = tissue.exact(MIXTURE, depth=1e6)
    scb.tl.blend(bulk, [first[:, 20:], second[:, :-30]], model=model)
    weights = scb.get.reference_weights(bulk)
    assert (weights.query("reference == 'study 1'")["weight"] > 0.99).all()
    assert scb.get.blend_fit(bulk).attrs["n_genes"] == tissue.n_genes - 50


def test_studies_with_the_same_reference_names_stay_apart(tissue):
    bulk = tissue.exact(MIXTURE, donor=1)
    scb.tl.blend(bulk, [tissue.references(tissue.profiles[[k]], ["donor"]) for k in range(2)])
    weights = scb.get.reference_weights(bulk).groupby("reference", observed=True)["weight"].mean()
    assert weights.to_dict() == pytest.approx({"donor": 0, "donor (2)": 1}, abs=0.01)


def test_a_type_in_one_reference_only(make_tissue, model, caplog):
    tissue = make_tissue(types=tuple("ABCDEFGH"))
    references, bulk = tissue.references(), tissue.exact(np.full(8, 1 / 8))
    with caplog.at_level("INFO", "sccomp_bayes"):
        scb.tl.blend(bulk, references[~references.obs_names.isin(["15", "23"])], model=model)
    np.testing.assert_allclose(scb.get.fractions(bulk), np.full((1, 8), 1 / 8), atol=1e-3)
    rare = scb.get.reference_weights(bulk).query("cell_type == 'H'")
    assert rare["weight"].tolist() == [1, 0, 0]
    assert rare["available"].tolist() == [True, False, False]
    assert "references have 'H'" in caplog.text


def test_hundreds_of_references(make_tissue, model):
    tissue = make_tissue(donors=tuple(map(str, range(120))))
    bulk = tissue.exact(MIXTURE, donor=77)
    scb.tl.blend(bulk, tissue.references(), model=model)
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=1e-3)
    assert (scb.get.reference_weights(bulk).query("reference == '77'")["weight"] > 0.99).all()


@pytest.mark.parametrize(
    "junk", ["shuffled", "off-tissue", "a few reads", "markers", "markers as NaN", "markers among zeros"]
)
def test_a_poor_reference_spoils_nothing(make_tissue, tissue, deconvolve, junk):
    bulk, references = tissue.cohort(), tissue.references()
    extra, is_marker = tissue.references([tissue.new_donor()], ["junk"]), np.arange(tissue.n_genes) % 60 < 3
    if junk == "shuffled":
        extra.X = tissue.rng.permuted(extra.X, axis=1)
    elif junk == "off-tissue":
        baseline = tissue.profiles[0].min(axis=0)
        extra.X = 1e6 * baseline * np.exp(3.0 * (np.arange(tissue.n_genes) % 12 == np.arange(5, 8)[:, None]))
    elif junk == "a few reads":
        extra.X = tissue.rng.multinomial(10, tissue.new_donor()).astype(float)
    elif junk == "markers":
        extra = extra[:, is_marker]
    else:
        extra.X[:, ~is_marker] = np.nan if "NaN" in junk else 0
    before = misassigned(deconvolve(bulk, references), bulk)
    scb.tl.blend(bulk, [references, extra])
    assert misassigned(bulk.obsm["X_blend"], bulk) < before + 0.01
    assert scb.get.blend_fit(bulk).attrs["n_genes"] == tissue.n_genes


def test_mislabelled_profiles_are_named_and_set_aside(tissue, fitted):
    swapped, before = tissue.references([tissue.new_donor()[[1, 0, 2]]], ["swapped"])[:2], fitted.obsm["X_blend"]
    with pytest.warns(scb.DataWarning, match=r"'A\|swapped', 'B\|swapped' have another cell type's markers"):
        scb.tl.blend(fitted, [tissue.references(), swapped])
    np.testing.assert_allclose(fitted.obsm["X_blend"], before, atol=0.002)


def test_a_rare_subtype_is_kept_as_a_reference_of_its_type(make_tissue):
    tissue = make_tissue(donors=tuple("12345"))
    subtype = tissue.profiles[4, 0] * np.exp(3.0 * (np.arange(tissue.n_genes) % 12 == 7))
    tissue.profiles[4, 0] = subtype / subtype.sum()
    bulk = tissue.samples(np.round(1e7 * np.array(MIXTURE) @ (0.7 * tissue.profiles[0] + 0.3 * tissue.profiles[4])))
    scb.tl.blend(bulk, tissue.references())
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=0.002)


def test_the_zeros_of_a_shallow_reference_stay_zeros(tissue):
    shallow = tissue.references([tissue.rng.multinomial(150, tissue.profiles[0]) / 1e6], ["shallow"])
    bulk = tissue.samples(np.round(1000 * shallow.X[0]))
    scb.tl.blend(bulk, [tissue.references(), shallow], model="published")
    assert scb.get.blend_fit(bulk)["score"].item() > 0.9999


def test_a_type_known_only_by_its_markers_narrows_the_genes_and_says_so(tissue):
    references = tissue.references()
    is_c = references.obs["cell_type"] == "C"
    with pytest.warns(scb.DataWarning, match="'C' has few genes, which leaves 100"):
        scb.tl.blend(tissue.exact(MIXTURE), [references[~is_c], references[is_c, :100]])


def test_cell_sizes_turn_rna_into_cells(make_tissue, model):
    tissue = make_tissue(types=("A", "B"))
    bulk, references = tissue.exact([2 / 3, 1 / 3]), tissue.references()
    scb.tl.blend(bulk, references, model=model, cell_sizes=pd.Series({"B": 1, "A": 2, "unused": 5}))
    cells, rna = scb.get.fractions(bulk), scb.get.fractions(bulk, kind="rna")
    np.testing.assert_allclose([cells.iloc[0], rna.iloc[0]], [[0.5, 0.5], [2 / 3, 1 / 3]], atol=1e-3)
    assert (cells.attrs["kind"], rna.attrs["kind"]) == ("cell", "rna")

    del references.obs["cell_size"]
    with pytest.warns(scb.DataWarning, match="fractions of RNA"):
        scb.tl.blend(bulk, references, model=model)
    assert scb.get.fractions(bulk).attrs["kind"] == "rna"


def test_a_references_depth_is_taken_out_of_its_sizes(tissue):
    references, bulk = tissue.references(), tissue.exact(np.array([1, 2, 4]) / 7)
    references.obs["cell_size"] = np.outer([100, 1000, 30], [1, 2, 4]).ravel()
    scb.tl.blend(bulk, references[[0, 1, 2, 3, 7, 8]])  # the deep reference has only A, the shallow one lacks it
    np.testing.assert_allclose(scb.get.fractions(bulk), np.full((1, 3), 1 / 3), atol=1e-3)


def test_sizes_from_references_that_share_no_type_are_doubted(tissue):
    with pytest.warns(scb.DataWarning, match="No reference links 'C' to 'A'"):
        scb.tl.blend(tissue.exact(MIXTURE), tissue.references()[[0, 1, 5]])


def test_sizes_count_only_the_genes_in_use(tissue):
    references = tissue.references()[:3]
    bulk = tissue.exact(MIXTURE)[:, np.arange(tissue.n_genes) % 24 != 0].copy()  # half of A's markers are gone
    scb.tl.blend(bulk, references)
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=1e-3)


def test_tpm_is_accepted_without_a_warning_and_not_rounded(tissue, model):
    bulk = tissue.samples(1e6 * np.array(MIXTURE) @ tissue.profiles[0])
    scb.tl.blend(bulk, tissue.references(), model=model)
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=1e-4)
    assert scb.get.blend_fit(bulk)["unit"].item() == "normalised"


def test_a_sample_ignores_its_neighbours(tissue, deconvolve, model):
    bulk, references = tissue.cohort(20), tissue.references()
    bulk.X[3] /= 7
    together = deconvolve(bulk, references, model=model, n_jobs=2)
    np.testing.assert_array_equal(deconvolve(bulk[17:18], references, model=model, n_jobs=1), together[17:18])


def test_shuffled_genes_and_a_missing_type_are_flagged(make_tissue, model):
    tissue = make_tissue(types=("A", "B", "C", "tumour"))
    references, bulk = tissue.references(), tissue.exact([[*MIXTURE, 0]] * 3 + [[0.2, 0.2, 0.3, 0.3]], depth=1e6)
    bulk.X[2] = tissue.rng.permutation(bulk.X[2])
    with pytest.warns(scb.DataWarning) as caught:
        scb.tl.blend(bulk, references[references.obs["cell_type"] != "tumour"], model=model)
    assert "do not explain the samples 's2'," in str(caught[0].message)
    assert "In the samples 's3', about" in str(caught[1].message)
    fit = scb.get.blend_fit(bulk)
    assert fit["poor_fit"].tolist() == [False, False, True, True]
    assert fit["score"]["s2"] < 0.05 < fit["score"]["s3"] < fit["score"]["s0"]
    assert fit["unexplained_genes"]["s0"] == ()
    assert {int(gene[1:]) % 12 for gene in fit["unexplained_genes"]["s3"]} == {3}


def test_a_sample_that_fits_worse_than_its_cohort_is_named(tissue):
    bulk = tissue.cohort()
    bulk.X[4] = np.round(bulk.X[4] * tissue.rng.lognormal(0, 0.4, tissue.n_genes))
    with pytest.warns(scb.DataWarning, match="samples 's4' much worse"):
        scb.tl.blend(bulk, tissue.references())


@pytest.mark.parametrize("identical", [True, False])
def test_twin_types_are_named_and_their_sum_is_right(tissue, model, identical):
    tissue.logs[1] = tissue.logs[0]
    profiles = np.array([tissue.new_donor(0.0 if identical else 0.25) for _ in tissue.donors])
    bulk = tissue.cohort(9)
    if not identical:
        profiles[:, 1] = profiles[:, 0] * tissue.rng.lognormal(0, 0.02, profiles[:, 0].shape)
    with pytest.warns(scb.DataWarning, match="cannot tell these cell types apart: 'A' and 'B'\\."):
        scb.tl.blend(bulk, tissue.references(profiles), model=model)
    assert np.abs(bulk.obsm["X_blend"] - bulk.obsm["truth"])[:, 2].mean() < 0.06


@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), model=st.sampled_from(["robust", "published"]))
def test_order_and_scale_change_nothing(make_tissue, deconvolve, seed, model):
    tissue = make_tissue(seed=seed)
    rng, bulk, references = tissue.rng, tissue.cohort(3), tissue.references()
    expected = pd.DataFrame(deconvolve(bulk, references, model=model), bulk.obs_names, tissue.types)
    assert (expected >= 0).all(axis=None)
    np.testing.assert_allclose(expected.sum(axis=1), 1)

    references.X *= 10 ** rng.uniform(-1, 4, (references.n_obs, 1))
    references.obs["cell_type"] = pd.Categorical(references.obs["cell_type"], rng.permutation(tissue.types))
    bulk, references = (
        data[rng.permutation(data.n_obs)][:, rng.permutation(data.n_vars)] for data in (bulk, references)
    )
    found = pd.DataFrame(
        deconvolve(bulk, references, model=model), bulk.obs_names, references.obs["cell_type"].cat.categories
    )
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-3)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), model=st.sampled_from(["robust", "published"]), n_genes=st.integers(3, 30))
def test_any_small_table_gives_finite_results(seed, model, n_genes):
    rng = np.random.default_rng(seed)
    values = rng.poisson(rng.choice([0.3, 3, 1000]) * rng.gamma(0.3, size=(7, n_genes))).astype(float)
    values[np.arange(7), rng.integers(2, size=7)] += 1
    values[0, :2] += 1
    obs = pd.DataFrame({"cell_type": list("AABBC"), "reference": list("xyxyx")}).rename(index=str)
    warnings.simplefilter("ignore", scb.DataWarning)
    bulk = ad.AnnData(values[5:])
    scb.tl.blend(bulk, ad.AnnData(values[:5], obs=obs), model=model)
    assert all(np.isfinite(array).all() for array in bulk.obsm.values())
    assert bulk.obsm["X_blend"].min() >= 0
    np.testing.assert_allclose(bulk.obsm["X_blend"].sum(axis=1), 1)


def test_the_default_is_accurate_on_real_blood(shared_data, deconvolve):
    folder = shared_data / "deconvolution" / "blood_hoek"
    bulk, references = scb.io.read_bulk(folder / "bulk.csv.gz"), scb.io.read_references(folder / "references.csv.gz")
    bulk.obsm["truth"] = pd.read_csv(folder / "truth.csv", index_col=0).loc[bulk.obs_names].to_numpy()
    sizes = pd.read_csv(folder / "cell_sizes.csv", index_col=0)["size"]
    assert misassigned(deconvolve(bulk, references, cell_sizes=sizes), bulk) < 0.03


def test_an_interrupt_while_storing_leaves_the_earlier_result_whole(tissue, fitted, monkeypatch):
    before, real = {name: part.copy() for name, part in fitted.obsm.items()}, container.row_checksums

    def interrupted(parts, of_slot):
        if parts[0].dtype == np.float16:  # the markers' residuals, which are sealed after the fractions
            raise KeyboardInterrupt
        return real(parts, of_slot)

    monkeypatch.setattr(container, "row_checksums", interrupted)
    with pytest.raises(KeyboardInterrupt):
        scb.tl.blend(fitted, tissue.references()[:6])
    np.testing.assert_equal(dict(fitted.obsm), before)


def test_a_users_embedding_is_not_overwritten(tissue, fitted):
    fitted.obsm["X_scvi"] = np.ones((fitted.n_obs, 2))
    with pytest.raises(ValueError, match=r"X_scvi.*would be lost"):
        scb.tl.blend(fitted, tissue.references(), key_added="scvi")
    joined = ad.concat([fitted[:3], fitted[3:]])  # which drops `uns`, and keeps our own `obsm`
    scb.tl.blend(joined, tissue.references())
    np.testing.assert_allclose(joined.obsm["X_blend"], fitted.obsm["X_blend"])


def test_two_sizes_for_one_type_are_refused(tissue):
    with pytest.raises(ValueError, match="entry of `cell_sizes` is named 'A'"):
        scb.tl.blend(tissue.cohort(), tissue.references(), cell_sizes=pd.Series([1, 2, 3, 9], list("ABCA")))
