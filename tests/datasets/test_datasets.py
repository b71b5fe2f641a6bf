import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import anndata as ad
import numpy as np
import pandas as pd
import pooch
import pytest

import sccomp_bayes as scb
from sccomp_bayes.datasets import _cohorts

FILES = {"X.csv": b"age,a&b,control\n0.5,1,0\n-1,0,1\n2,0,0\n", "Y.csv": b"B,NK/T\n150,51\n100,100\n7,900\n"}


@pytest.fixture(scope="module")
def cells():
    return scb.datasets.simulated_cells()


def test_the_study_is_seeded_and_saves(cells, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    saved, again = ad.read_h5ad(tmp_path / "cells.h5ad"), scb.datasets.simulated_cells()
    assert (saved.X != again.X).nnz == 0
    assert saved.uns["true_effects"].to_dict() == again.uns["true_effects"].to_dict()
    bulk = scb.datasets.simulated_bulk()
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    assert list(bulk.var_names) == list(cells.var_names)
    assert np.allclose(ad.read_h5ad(tmp_path / "bulk.h5ad").obsm["true_fractions"].sum(axis=1), 1)


def test_the_stated_effects_are_those_of_the_fractions():
    bulk = scb.datasets.simulated_bulk(n_samples=1000)
    logs = np.log(bulk.obsm["true_fractions"])
    design = np.c_[bulk.obs["age"], bulk.obs["sex"] == "male", bulk.obs["disease"] == "fibrosis", np.ones(1000)]
    fitted = np.linalg.lstsq(design, logs.sub(logs["CD4 T"], axis=0))[0][:3]
    truth = bulk.uns["true_effects"]["coef"].to_numpy().reshape(3, -1)
    assert (np.abs(fitted - truth).max(axis=1) < [0.004, 0.12, 0.12]).all()
    assert not np.median(truth, axis=1).any()


def test_markers_mark_their_types(cells):
    means = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean()
    markers = cells.var["marker_of"][cells.var["marker_of"].isin(means.index)]
    assert means[markers.index].idxmax().tolist() == markers.tolist()


def test_the_paired_design():
    paired = scb.datasets.simulated_cells(paired=True)
    scb.tl.cell_abundance(paired, "sample", "cell_type", metadata_key="patient")
    table = scb.get.abundance(paired)
    assert (pd.crosstab(table.obs["patient"], table.obs["condition"]).to_numpy() == np.ones((12, 3))).all()
    counts = table.to_df()
    ratio = np.log((counts["B"] + 0.5) / counts.drop(columns=["B", "Monocyte"]).sum(axis=1))
    means = ratio.groupby(table.obs["condition"], observed=True).mean()
    assert (means - means["baseline"]).tolist() == pytest.approx([0, -1, -0.5], abs=0.35)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A made-up cohort on a loopback server, in place of the COVID-19 one. Yields its folder."""
    folder = tmp_path / "remote" / "data2"
    folder.mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    covariates, counts = (hashlib.sha256(content).hexdigest() for content in FILES.values())
    cohort = replace(_cohorts._COHORTS["guo_covid"], covariates_sha256=covariates, counts_sha256=counts)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        monkeypatch.setitem(_cohorts._COHORTS, "guo_covid", cohort)
        monkeypatch.setattr(_cohorts, "_ADDRESS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SCCOMP_BAYES_DATA", raising=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield folder
        server.shutdown()
        thread.join()


def assert_made_up_cohort():
    with pytest.warns(scb.DataWarning, match="misaligned"):
        table = scb.datasets.covid19()
    assert table.to_df().to_dict("index") == {"s001": {"B": 150, "NK/T": 51}, "s003": {"B": 7, "NK/T": 900}}
    assert table.obs.to_dict("list") == {"age": [0.5, 2], "a_b": [1, 0]}


def test_a_cohort_is_downloaded_once_and_a_damaged_copy_is_replaced(served, tmp_path):
    assert_made_up_cohort()
    (served / "X.csv").unlink()
    (tmp_path / "cache" / "guo_covid_Y.csv").write_text("damaged")
    assert_made_up_cohort()


def test_failed_downloads(served):
    (served / "Y.csv").write_text("B,T\n1,2\n")
    with pytest.raises(ValueError, match="hash"):
        scb.datasets.covid19()
    (served / "Y.csv").unlink()
    with pytest.raises(OSError, match="SCCOMP_BAYES_DATA"):
        scb.datasets.covid19()


def test_a_local_folder_replaces_the_network(served, tmp_path, monkeypatch):
    monkeypatch.setenv("SCCOMP_BAYES_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="guo_covid"):
        scb.datasets.covid19()
    (tmp_path / "composition").mkdir()
    local = served.rename(tmp_path / "composition" / "guo_covid")
    assert_made_up_cohort()
    (local / "Y.csv").write_text("B,T\n1,2\n")
    with pytest.raises(ValueError, match="hash"):
        scb.datasets.covid19()


@pytest.mark.filterwarnings("ignore:This cohort's covariates")
@pytest.mark.parametrize(
    ("load", "name"), [("pulmonary_fibrosis", "guo_pf"), ("covid19", "guo_covid"), ("lung_cancer", "guo_nsclc")]
)
def test_cohorts_are_prepared_as_by_their_authors(shared_data, monkeypatch, load, name):
    monkeypatch.setenv("SCCOMP_BAYES_DATA", str(shared_data))
    table = getattr(scb.datasets, load)()
    for found, file in [(table.to_df(), "counts.csv"), (table.obs, "samples.csv")]:
        expected = pd.read_csv(shared_data / "composition" / name / file, index_col=0)
        assert (list(found.index), list(found.columns)) == (list(expected.index), list(expected.columns))
        np.testing.assert_allclose(found, expected)
