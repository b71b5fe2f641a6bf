"""Cells that no reference stands for."""

import warnings

import numpy as np
import pandas as pd
import pytest

import sccomp_bayes as scb

KNOWN = np.array([0.2, 0.3, 0.5])


@pytest.fixture
def tumours(make_tissue):
    """Samples with 0, 30, 60 and 90% of a fourth type, and references of the other three."""
    tissue, shares = make_tissue(types=("A", "B", "C", "tumour"), n_genes=2400), np.array([0, 0.3, 0.6, 0.9])
    mixed = np.column_stack([np.outer(1 - shares, KNOWN), shares])
    references = tissue.references()
    warnings.simplefilter("ignore", scb.DataWarning)
    bulk = tissue.samples([tissue.rng.poisson(5e6 * row @ tissue.new_donor()) for row in mixed])
    return bulk, references[references.obs["cell_type"] != "tumour"].copy(), shares


def test_the_share_is_found_and_the_known_types_keep_theirs(tumours, model):
    bulk, references, shares = tumours
    scb.tl.blend(bulk, references, model=model)
    fit = scb.get.blend_fit(bulk)
    np.testing.assert_allclose(fit["unexplained"], shares, atol=0.2)
    assert fit["unexplained"].iloc[0] == 0
    assert fit["poor_fit"].tolist() == [False, True, True, True]
    if model == "robust":
        np.testing.assert_allclose(scb.get.fractions(bulk)[:3], [KNOWN] * 3, atol=0.04)


def test_shares_of_the_whole_sample(tumours):
    bulk, references, _ = tumours
    scb.tl.blend(bulk, references, cell_sizes={"A": 1, "B": 2, "C": 1, "unknown": 5})
    rna, cells = (scb.get.fractions(bulk, kind=kind, include_unknown=True) for kind in ["rna", "cell"])
    np.testing.assert_allclose(rna["unknown"], scb.get.blend_fit(bulk)["unexplained"])
    expected = rna / [1, 2, 1, 5]
    np.testing.assert_allclose(cells, expected.div(expected.sum(axis=1), axis=0), atol=1e-6)
    assert scb.get.concordance(bulk, cells).loc["unknown", "ccc"] == pytest.approx(1)
    assert (
        scb.get.fraction_intervals(bulk)
        .groupby("sample", observed=True)["standard_error"]
        .mean()
        .is_monotonic_increasing
    )


def test_a_share_that_cannot_be_measured_is_not_given_as_zero(tumours):
    bulk, references, _ = tumours
    panel = scb.tl.blend(bulk[:, np.arange(bulk.n_vars) % 12 < 3], references, copy=True)
    assert scb.get.blend_fit(panel)["unexplained"].isna().all()
    with pytest.raises(ValueError, match="cannot be measured on these genes"):
        scb.get.fractions(panel, include_unknown=True)
    scb.tl.blend(bulk, references, rename={"A": "unknown"})
    with pytest.raises(ValueError, match="rename="):
        scb.get.fractions(bulk, include_unknown=True)


def test_real_mixtures_with_a_cancer_line(shared_data):
    folder = shared_data / "deconvolution" / "lung_wang"
    bulk = scb.io.read_bulk(folder / "bulk.csv.gz")
    with pytest.warns(scb.DataWarning, match="cells with no reference"):
        scb.tl.blend(bulk, scb.io.read_references(folder / "references.csv.gz"), cell_sizes={"CAF": 1, "TIL": 1})
    assert scb.get.concordance(bulk, pd.read_csv(folder / "truth.csv", index_col=0))["mae"].max() < 0.08
