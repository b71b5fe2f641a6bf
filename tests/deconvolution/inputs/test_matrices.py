"""Objects as people have them, and what is refused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sccomp_bayes as scb
from sccomp_bayes._deconvolution import fit as run
from sccomp_bayes._deconvolution.inputs import blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")
FORMS = ["int", "csr", "csc", "dask", "dask csr", "view", "layer", "raw", "backed", "backed csr", "backed csc", "lazy"]


@pytest.fixture
def stored_as(tmp_path, monkeypatch):
    """The same data in another form, with the options that find it. Blocks are made small, so that there are many."""
    monkeypatch.setattr(blocks, "_DENSE_VALUES", 1500)
    monkeypatch.setattr(blocks, "_SPARSE_VALUES", 4000)

    def store(data, form):
        data, dense = data.copy(), data.X.copy()
        if form == "int":
            data.X = dense.astype(np.int32)
        if "cs" in form:
            data.X = sparse.csr_matrix(dense).asformat(form[-3:])
        if "dask" in form:
            data.X = da.from_array(data.X, chunks=(5, -1) if "csr" in form else (7, 250), asarray=False)
        if form == "view":
            return ad.concat([data, data], index_unique="-")[: data.n_obs], {}
        if form in ("layer", "raw"):
            data.layers["counts"], data.raw = dense, data.copy()
            data.X = np.log1p(dense)
            return (data, {"layer": "counts"}) if form == "layer" else (data[:, :9].copy(), {"use_raw": True})
        if "backed" in form or form == "lazy":
            data.write_h5ad(path := tmp_path / "data.h5ad")
            return ad.experimental.read_lazy(path) if form == "lazy" else ad.read_h5ad(path, backed="r"), {}
        return data, {}

    return store


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_samples_gives_the_same(tissue, deconvolve, stored_as, form):
    bulk, references = tissue.cohort(9), tissue.references()
    data, options = stored_as(bulk, form)
    scb.tl.blend(data, references, **options)
    np.testing.assert_array_equal(scb.get.fractions(data), deconvolve(bulk, references))
    parts = scb.get.cell_type_expression(data, references)
    np.testing.assert_allclose(parts.groupby(level="sample", sort=False).sum(), bulk.X)


@pytest.mark.parametrize("form", ["csr", "dask", "backed", "lazy"])
def test_every_form_of_references_gives_the_same(tissue, fitted, deconvolve, stored_as, form):
    references, _ = stored_as(tissue.references(), form)
    np.testing.assert_array_equal(deconvolve(fitted, references), fitted.obsm["X_blend"])
    assert len(scb.get.fraction_intervals(fitted, references)) == 18


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"type": rng.choice(["NK/T", "B (naive)"], 90), "donor": rng.choice([7, 12], 90)})
    return ad.AnnData(rng.poisson(0.4, (90, 300)).astype(np.float32), obs=obs.rename(index=str))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_cells_is_summed_exactly(cells, stored_as, form):
    data, options = stored_as(cells, form)
    references = scb.tl.reference_profiles(data, "type", "donor", **options)
    groups = cells.to_df().groupby([cells.obs["type"], cells.obs["donor"]])
    np.testing.assert_array_equal(references.X, groups.sum())
    assert references.obs_names.tolist() == ["B (naive)|7", "B (naive)|12", "NK/T|7", "NK/T|12"]
    assert references.obs["n_cells"].tolist() == groups.size().tolist()
    np.testing.assert_allclose(references.obs["cell_size"], groups.sum().sum(axis=1) / groups.size())


def test_unlabelled_cells_and_rare_types_are_named(cells, tmp_path):
    labels = cells.obs["type"].to_numpy(object)
    labels[:3], labels[3:5] = "rare", None
    cells.obs["type"] = pd.Categorical(labels, ["unused", "rare", "NK/T", "B (naive)"])
    with pytest.warns(scb.DataWarning) as caught:
        references = scb.tl.reference_profiles(cells, "type", None)
    assert ["2 cells lack" in str(caught[0].message), "cells of 'rare'," in str(caught[1].message)] == [True, True]
    references.write_h5ad(tmp_path / "references.h5ad")
    assert references.obs["cell_type"].cat.categories.tolist() == ["NK/T", "B (naive)"]
    assert references.X.sum() == cells.X[5:].sum()


def test_cells_that_are_not_counts(cells):
    counts = cells.X.copy()
    for values, cause in [
        (np.log1p(counts), "log-transformed.*layer="),
        (counts - 0.5, "negative"),
        (counts * np.nan, "missing"),
    ]:
        cells.X = values
        with pytest.raises(ValueError, match=cause):
            scb.tl.reference_profiles(cells, "type", "donor")
    cells.X = 1e4 * counts / counts.sum(axis=1, keepdims=True)
    with pytest.warns(scb.DataWarning, match="not whole counts"):
        assert scb.tl.reference_profiles(cells, "type", "donor").obs["cell_size"].isna().all()


def test_cell_labels_in_another_modality(cells):
    protein = ad.AnnData(np.ones((90, 2)), obs=cells.obs[::-1].copy(), var=pd.DataFrame(index=["p", "q"]))
    both = md.MuData({"protein": protein, "rna": ad.AnnData(cells.X)})
    found = scb.tl.reference_profiles(both, "type", "donor", mod="rna")
    np.testing.assert_array_equal(found.X, scb.tl.reference_profiles(cells, "type", "donor").X)
    with pytest.raises(ValueError, match="mod="):
        scb.tl.reference_profiles(both, "type", "donor")


def test_repeated_genes_are_added_up(tissue, fitted):
    bulk = fitted[:, [*range(tissue.n_genes), 0]].copy()
    bulk.X[:, 0], bulk.X[:, -1] = fitted.X[:, 0] - 3, 3
    with pytest.warns(scb.DataWarning, match="1 columns of the samples repeat a gene.*'g0'"):
        scb.tl.blend(bulk, tissue.references())
    np.testing.assert_array_equal(bulk.obsm["X_blend"], fitted.obsm["X_blend"])


def test_ids_of_two_kinds(tissue, fitted, deconvolve):
    bulk, references = fitted.copy(), tissue.references()
    bulk.var_names = [f"ENSG{number:011}.17" for number in range(tissue.n_genes)]
    with pytest.raises(ValueError, match=r"only 0 genes.*'ENSG00000000000'.*'g0'.*same kind of id"):
        scb.tl.blend(bulk, references)
    bulk.var["symbol"] = tissue.genes
    with pytest.raises(ValueError, match="gene_key='symbol'"):
        scb.tl.blend(bulk, references)
    np.testing.assert_array_equal(deconvolve(bulk, references, gene_key="symbol"), fitted.obsm["X_blend"])
    references.var_names = [f"ENSG{number:011}.2" for number in range(tissue.n_genes)]
    scb.tl.blend(bulk, references)
    np.testing.assert_array_equal(bulk.obsm["X_blend"], fitted.obsm["X_blend"])
    assert scb.get.cell_type_expression(bulk, references).columns.tolist() == bulk.var_names.tolist()


def changed(data, values=None, **obs):
    data = data.copy()
    data.X, data.obs = data.X if values is None else values(data.X), data.obs.assign(**obs)
    return data


def with_value(value):
    return lambda values: np.where(np.arange(len(values))[:, None] == 1, value, values)


REFUSED = {
    "samples look log-transformed.*layer=": lambda b, r: (changed(b, lambda x: np.log2(x + 1)), r, {}),
    "references look log-transformed": lambda b, r: (b, changed(r, lambda x: np.log2(x + 1)), {}),
    "other axis.*transpose": lambda b, r: (ad.AnnData(b.to_df().T), r, {}),
    "profiles are in columns": lambda b, r: (b, r.T, {}),
    "'s1' have missing": lambda b, r: (changed(b, with_value(np.nan)), r, {}),
    "'s1' have negative": lambda b, r: (changed(b, with_value(-1)), r, {}),
    "'s1' are zero": lambda b, r: (changed(b, with_value(0)), r, {}),
    r"'B\|d1' are zero": lambda b, r: (b, changed(r, with_value(0)), {}),
    r"'B\|d1' have missing or infinite": lambda b, r: (b, changed(r, with_value(np.inf)), {}),
    "more than once.*reference_profiles": lambda b, r: (b, changed(r, reference="same"), {}),
    "lack a 'cell_type'": lambda b, r: (b, changed(r, cell_type=[None, *"BCABCABC"]), {}),
    "'cell_size' of '0'": lambda b, r: (b, changed(r, cell_size=-1.0), {}),
    "At least two": lambda b, r: (b, r[:1], {}),
    "nothing to deconvolve": lambda b, r: (b[:0].copy(), r, {}),
    "must be an AnnData or a list": lambda b, r: (b, r.to_df(), {}),
    "limit of 5,000": lambda b, r: (b, [r] * 600, {}),
    "table of cell counts": lambda b, r: (scb.io.read_abundance(b.to_df()), r, {}),
    "lacks the cell types 'C'": lambda b, r: (b, r, {"cell_sizes": {"A": 1, "B": 1, "c": 1}}),
    "those of 'B' are not": lambda b, r: (b, r, {"cell_sizes": {"A": 1, "B": 0, "C": 1}}),
    "no layer 'counts'": lambda b, r: (b, r, {"layer": "counts"}),
    "no `raw`": lambda b, r: (b, r, {"use_raw": True}),
    "column of neither": lambda b, r: (b, r, {"gene_key": "symbol"}),
    "`model` must be": lambda b, r: (b, r, {"model": "paper"}),
    "Add `model='published'`": lambda b, r: (b, r, {"method": "em"}),
    "`priors` need": lambda b, r: (b, r, {"priors": {"alpha": 2}}),
    "no mode": lambda b, r: (b, r, {"model": "published", "method": "em", "priors": {"beta": 0.5}}),
    "has 'gamma'": lambda b, r: (b, r, {"model": "published", "method": "em", "priors": {"gamma": 2}}),
    "not whole numbers": lambda b, r: (changed(b, lambda x: x / 3), r, {"model": "published", "method": "gibbs"}),
    "without '/'": lambda b, r: (b, r, {"key_added": "a/b"}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_input_is_refused_by_name_and_changes_nothing(tissue, cause):
    bulk, references, options = REFUSED[cause](tissue.cohort(2), tissue.references())
    before = set(bulk.uns), set(bulk.obsm)
    with pytest.raises((ValueError, KeyError, TypeError), match=cause):
        scb.tl.blend(bulk, references, **options)
    assert (set(bulk.uns), set(bulk.obsm)) == before


def test_an_interrupted_fit_changes_nothing_and_leaves_no_thread(tissue, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "judge", interrupt)
    bulk, threads = tissue.cohort(40), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        scb.tl.blend(bulk, tissue.references())
    assert not bulk.uns
    assert set(threading.enumerate()) <= threads


def test_executors_give_the_same_numbers(tissue, deconvolve):
    from dask.distributed import Client

    bulk, references = tissue.cohort(40), tissue.references()
    expected = deconvolve(bulk, references, n_jobs=1)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(deconvolve(bulk, references, executor=pool), expected)
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        np.testing.assert_array_equal(deconvolve(bulk, references, executor=client), expected)
