"""The calls together, and among those of scanpy and mudata."""

import tracemalloc

import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import sccomp_bayes as scb
from sccomp_bayes._compute import tasks
from sccomp_bayes._limits import LIMITS

pytestmark = pytest.mark.filterwarnings("ignore::sccomp_bayes.ConvergenceWarning", "ignore::FutureWarning")
QUICK = {"n_chains": 1, "n_draws": 10}


@pytest.fixture(scope="module")
def study():
    cells, bulk = scb.datasets.simulated_cells(), scb.datasets.simulated_bulk()
    references = scb.tl.reference_profiles(cells, "cell_type", "patient")
    scb.tl.cell_abundance(cells, "patient", "cell_type")
    scb.tl.blend(bulk, references)
    for data in (cells, bulk):
        scb.tl.cell_type_tree(data, "abundance")
        scb.tl.dm_regression(data, "~ disease", **QUICK)
    return cells, bulk, references


def test_scanpy_and_a_fit_leave_each_other_working(study):
    for data, column in [(study[0].copy(), "cell_type"), (study[1].copy(), "disease")]:
        before = scb.get.effects(data)
        data.raw = data
        sc.pp.filter_genes(data, min_counts=int(data.X.sum() / data.n_vars))
        sc.pp.log1p(data)
        sc.pp.pca(data, n_comps=2, svd_solver="arpack")
        assert len(sc.pl.pca(data, color=column, show=False).collections[0].get_offsets()) == data.n_obs
        plt.close("all")
        pd.testing.assert_frame_equal(scb.get.effects(data), before)


def test_a_result_never_replaces_something_of_another_kind(study):
    cells, bulk, references = (data.copy() for data in study)
    bulk.uns["pca"], bulk.obsm["X_pca"] = {"variance": np.ones(2)}, np.zeros((bulk.n_obs, 2))
    for call in [
        lambda: scb.tl.cell_abundance(cells, "patient", "cell_type", key_added="patient_metadata"),
        lambda: scb.tl.cell_type_tree(cells, "abundance", key_added="dm_regression"),
        lambda: scb.tl.dm_regression(bulk, "~ age", key_added="blend"),
        lambda: scb.tl.blend(bulk, references, key_added="pca"),
    ]:
        with pytest.raises(ValueError, match="would be lost"):
            call()
    assert not bulk.obsm["X_pca"].any()
    assert [len(scb.get.effects(data)) for data in (cells, bulk)] == [10, 10]


@pytest.mark.parametrize("mod", [None, "rna"])
@pytest.mark.parametrize("kind", ["cells", "bulk", "table"])
def test_a_modality_has_the_covariates_of_its_mudata(study, kind, mod):
    rna = {"cells": study[0], "bulk": study[1], "table": scb.get.abundance(study[0])}[kind].copy()
    other = ad.AnnData(np.ones((3, 1)), obs=pd.DataFrame(index=[*rna.obs_names[[7, 2]], "further"]))
    mdata = md.MuData({"other": other, "rna": rna})
    owners = rna.obs["patient"].astype(str) if kind == "cells" else rna.obs_names.to_series()
    mdata.obs["dose"] = owners.str[1:].astype(float)
    table = scb.get.abundance(mdata, mod=mod)
    assert table.obs["dose"].tolist() == [float(name[1:]) for name in table.obs_names]

    scb.tl.dm_regression(mdata, "~ dose", mod=mod, **QUICK)
    assert set(scb.get.effects(mdata, mod=mod)["covariate"]) == {"dose"}
    mdata.obs["dose"] *= 2
    with pytest.raises(ValueError, match="'dose' has changed"):
        scb.get.effects(mdata, mod=mod)


def test_a_covariate_read_as_bytes_is_text(study):
    bulk = study[1].copy()
    bulk.obs["arm"] = [b"drug", b"placebo"] * 20
    scb.tl.dm_regression(bulk, "~ arm", **QUICK)
    assert set(scb.get.effects(bulk)["covariate"]) == {"arm[placebo]"}


@pytest.mark.parametrize(
    ("what", "call"),
    [
        *(
            (what, lambda cells, *_: scb.tl.cell_abundance(cells, "patient", "cell_type"))
            for what in ["samples", "cell types", "counts"]
        ),
        *(
            (what, lambda _, bulk, __: scb.tl.dm_regression(bulk, "~ age + sex + disease"))
            for what in ["samples", "cell types", "counts", "design columns", "coefficients"]
        ),
        *((what, lambda _, *rest: scb.tl.blend(*rest)) for what in ["samples", "cell types", "reference profiles"]),
        ("reference profiles", lambda cells, *_: scb.tl.reference_profiles(cells, "cell_type", "patient")),
        ("tree layers", lambda _, bulk, __: scb.tl.dm_regression(bulk, "~ age", tree=True)),
        ("expression values", lambda _, *rest: scb.get.cell_type_expression(*rest)),
    ],
)
def test_every_limit_is_enforced(study, monkeypatch, what, call):
    monkeypatch.setitem(LIMITS, what, 2)
    with pytest.raises(ValueError, match=f"{what} are more than the limit of 2"):
        call(*study)


def test_long_work_shows_its_progress_to_the_end(study, monkeypatch, capsys):
    class Eager(tasks._Bar):
        def __init__(self, **options):
            super().__init__(**options | {"delay": 0, "mininterval": 0})

    monkeypatch.setattr(tasks, "_Bar", Eager)
    bulk = scb.tl.blend(*study[1:], copy=True)
    scb.tl.dm_regression(bulk, "~ age", **QUICK)
    shown = capsys.readouterr().err
    assert "Deconvolving: 100%" in shown
    assert "Sampling: 100%" in shown


def test_sparse_cells_are_never_made_dense():
    n_cells, n_genes = 20_000, 5_000
    rows = np.arange(n_cells)
    obs = pd.DataFrame({"cell_type": rows % 3}, rows.astype(str))
    cells = ad.AnnData(sparse.csr_matrix((np.full(n_cells, 50.0), (rows, rows % n_genes))), obs=obs)
    tracemalloc.start()
    try:
        references = scb.tl.reference_profiles(cells, "cell_type", None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert references.X.sum() == 50 * n_cells
    assert peak < n_cells * n_genes / 4
