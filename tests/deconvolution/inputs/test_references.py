"""Cell types' names, cell sizes and units, as several studies bring them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import sccomp_bayes as scb
from sccomp_bayes._deconvolution.inputs.units import looks_logged

MIXTURE = np.array([0.2, 0.3, 0.5])
SIZES = {"A": 1.0, "B": 2.0, "C": 4.0}


def two_studies(tissue, names):
    """The second study calls its types `names`, and is on another platform."""
    first, second = (tissue.references(tissue.profiles[[k]], [f"study {k}"]) for k in range(2))
    second.obs["cell_type"], second.X = names, second.X * tissue.rng.lognormal(0, 0.5, tissue.n_genes)
    return [first, second]


@pytest.mark.parametrize("name", ["B cells", "b", "naive B", "Bursa-derived"])
def test_a_type_under_two_names_is_refused_with_the_rename_that_joins_it(tissue, deconvolve, name):
    bulk, studies = tissue.cohort(2), two_studies(tissue, ["A", name, "C"])
    with pytest.raises(ValueError, match=f"rename=..({name}': 'B|B': '{name})'"):
        scb.tl.blend(bulk, studies)
    assert deconvolve(bulk, studies, rename={}).shape == (2, 4)
    joined = deconvolve(bulk, studies, rename={name: "B"})
    studies[1].obs["cell_type"] = list("ABC")
    np.testing.assert_allclose(joined, deconvolve(bulk, studies))


def test_subtypes_beside_another_studys_whole_type_are_merged(make_tissue):
    tissue = make_tissue(types=("B", "NK", "T", "other"))
    fine = tissue.references([tissue.profiles[1][[0, 1, 2, 2]]], ["fine"])
    fine.obs["cell_type"], fine.X[3] = ["B", "NK", "helper", "killer"], 1e6 * tissue.profiles[2, 2]
    studies, bulk = [tissue.references(tissue.profiles[:1], ["coarse"]), fine], tissue.exact([[0.2, 0.3, 0.4, 0.1]])
    with pytest.raises(ValueError, match=r"rename={'helper': 'T', 'killer': 'T'}"):
        scb.tl.blend(bulk, studies)
    scb.tl.blend(bulk, studies, rename={"helper": "T", "killer": "T"})
    np.testing.assert_allclose(scb.get.fractions(bulk), [[0.2, 0.3, 0.4, 0.1]], atol=0.002)
    assert "fine (killer)" in set(scb.get.reference_weights(bulk)["reference"])
    assert len(scb.get.cell_type_expression(bulk, studies)) == 4
    with pytest.raises(KeyError, match="`rename` has 'Helper'"):
        scb.tl.blend(bulk, studies, rename={"Helper": "T"})


def test_one_name_spelt_twice_is_refused_however_the_references_are_labelled(tissue):
    references = tissue.references()
    references.obs["reference"], references.obs["cell_type"] = list("rstuvwxyz"), [*"ABCABC", "A", "B cells", "C"]
    with pytest.raises(ValueError, match="'B cells' and 'B'"):
        scb.tl.blend(tissue.cohort(1), references)


def test_different_types_from_different_studies_are_accepted(make_tissue):
    tissue = make_tissue(types=("B", "NK", "CD14+ Mono", "CD14- Mono"), donors=("x", "y"))
    scb.tl.blend(bulk := tissue.exact([[0.25] * 4]), tissue.references()[[0, 1, 2, 4, 5, 7]])
    np.testing.assert_allclose(scb.get.fractions(bulk), 0.25, atol=0.03)


def sized(tissue):
    """A sample whose fractions of cells are `MIXTURE`, and references with no sizes."""
    references, rna = tissue.references()[:3].copy(), MIXTURE * list(SIZES.values())
    del references.obs["cell_size"]
    return tissue.exact(rna / rna.sum()), references


def test_whole_cell_sizes_hold_on_a_panel(tissue):
    bulk, references = sized(tissue)
    panel = bulk[:, (np.arange(tissue.n_genes) % 12 < 3) & (np.arange(tissue.n_genes) % 24 != 0)].copy()
    scb.tl.blend(panel, references, cell_sizes=SIZES)
    np.testing.assert_allclose(scb.get.fractions(panel), [MIXTURE], atol=0.002)


def test_a_signature_is_taken_on_one_scale_and_counts_of_markers_are_refused(tissue):
    bulk, references = sized(tissue)
    signature = references[:, (np.arange(tissue.n_genes) % 12 < 3) & (np.arange(tissue.n_genes) % 24 != 0)].copy()
    with pytest.warns(scb.DataWarning, match="signature"):
        scb.tl.blend(bulk, signature, cell_sizes=SIZES)
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=0.002)
    signature.X = np.round(signature.X * [[1], [30], [4]])
    with pytest.raises(ValueError, match="signature"):
        scb.tl.blend(bulk, signature, cell_sizes=SIZES)


def test_references_from_cells_keep_their_sizes_when_genes_are_dropped(tissue):
    bulk, _ = sized(tissue)
    counts = np.round(1e6 * tissue.profiles[0] * [[size] for size in SIZES.values()])
    cells = AnnData(counts, obs=pd.DataFrame({"type": list("ABC")}, list("123")), var=bulk.var)
    references = scb.tl.reference_profiles(cells, "type", None, min_cells=1)
    scb.tl.blend(bulk, references[:, np.arange(tissue.n_genes) % 24 != 0])
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=0.002)


def test_wider_references_without_sizes_keep_those_of_narrow_ones(tissue):
    bulk, wide = sized(tissue)
    narrow = wide[:, :240].copy()
    narrow.obs["cell_size"] = narrow.X.sum(axis=1) * list(SIZES.values())
    scb.tl.blend(bulk, [narrow, wide])
    assert scb.get.fractions(bulk).attrs["kind"] == "cell"
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=0.002)


def test_some_sizes_may_be_given_in_the_references_unit(tissue):
    bulk, references = sized(tissue)
    references.obs["cell_size"] = [1000, 7000, np.nan]
    scb.tl.blend(bulk, references, cell_sizes={"B": 2000, "C": 4000})
    np.testing.assert_allclose(scb.get.fractions(bulk), [MIXTURE], atol=0.002)
    with pytest.raises(ValueError, match="unit of the references"):
        scb.tl.blend(bulk, references, cell_sizes={"B": 2, "C": 4})
    for sizes in [{"B": 2000}, {"b": 2000, "C": 4000}]:
        with pytest.raises(KeyError, match="lacks the cell types"):
            scb.tl.blend(bulk, references, cell_sizes=sizes)


TPM = np.random.default_rng(0).lognormal(0, 2, 8000) * (np.arange(8000) % 5 > 0)
TPM *= 1e6 / TPM.sum()
FORMS = {
    "log2": (np.log2(TPM + 1), True),
    "log10": (np.log10(TPM + 1), True),
    "rounded log2": (np.log2(TPM + 1).round(), True),
    "rounded natural log": (np.log1p(TPM).round(), True),
    "scanpy's log1p": (np.log1p(TPM / 100), True),
    "small and linear": (TPM * 8 / TPM.max(), False),
    "the same without its top genes": ((lambda low: 3.3 * low / low.max())(np.sort(TPM)[:7760]), False),
    "a small linear panel": (27 * np.random.default_rng(1).random(400) ** 6 * np.linspace(0.1, 1, 400), False),
    "a few reads": (np.random.default_rng(0).poisson(TPM * 20 / TPM.max()).astype(float), False),
}


@pytest.mark.parametrize("form", FORMS)
def test_logs_are_told_by_their_shape(form):
    values, is_logged = FORMS[form]
    assert looks_logged(values, values.max(), bool((values % 1 == 0).all())) == is_logged


def test_the_immune_references_deconvolve_blood(shared_data, monkeypatch):
    monkeypatch.setenv("SCCOMP_BAYES_DATA", str(shared_data))
    warnings.filterwarnings("ignore", "The data cannot tell")
    folder = shared_data / "deconvolution" / "blood_hoek"
    bulk, truth = scb.io.read_bulk(folder / "bulk.csv.gz"), pd.read_csv(folder / "truth.csv", index_col=0)
    for tissue, n_types in {"pbmc": 5, "blood": 6, "tumour": 9}.items():
        scb.tl.blend(bulk, scb.datasets.immune_references(tissue))
        found = scb.get.fractions(bulk)
        assert (found.shape[1], found.attrs["kind"]) == (n_types, "cell")
        assert (found.assign(T=found["CD4 T"] + found["CD8 T"])[truth.columns] - truth).abs().mean(axis=None) < 0.025
