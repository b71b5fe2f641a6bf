import warnings

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import sccomp_bayes as scb

QUICK = {"n_draws": 150, "n_chains": 2, "n_jobs": 1}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def quietly(call, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return call(*arguments, **options)


@pytest.fixture(scope="session")
def fit():
    return lambda data, formula, **options: quietly(scb.tl.dm_regression, data, formula, **QUICK, **options)


@pytest.fixture(scope="session")
def cells(fit):
    adata = scb.datasets.simulated_cells()
    scb.tl.cell_abundance(adata, "patient", "cell_type")
    scb.tl.cell_type_tree(adata, "abundance")
    fit(adata, "~ age + sex + disease", tree=True)
    return adata


@pytest.fixture(scope="session")
def bulk(cells, fit):
    samples = scb.datasets.simulated_bulk()
    scb.tl.blend(samples, scb.tl.reference_profiles(cells, "cell_type", "patient"))
    scb.tl.cell_type_tree(samples, "abundance")
    fit(samples, "~ age + disease")
    return samples


def awkward_names(number):
    stem = "CD4+ tissue-resident memory T cell (activated)"
    return [r"_NK/T $\bad$", *(f"{stem[: 5 + 13 * k % 42]} {k}" for k in range(1, number))]


@pytest.fixture(scope="session")
def awkward(fit, tmp_path_factory):
    """Fits with long and hostile labels, read back from a file, by number of cell types."""
    fits = {}
    for n_types, n_samples, formula in [(3, 6, "~ group"), (33, 200, "~ age + group * sex + site"), (150, 24, "~ age")]:
        rng, names = np.random.default_rng(n_types), awkward_names(n_types)
        columns = {
            "age": rng.uniform(20, 80, n_samples),
            "group": np.resize(["_healthy control", r"$\severe$ disease"], n_samples),
            "sex": rng.choice(["f", "m"], n_samples),
            "site": rng.choice([f"Hospital number {k}" for k in range(6)], n_samples, p=[0.03, 0.03, *[0.235] * 4]),
        }
        samples = pd.DataFrame(columns, [rf"$\s$_{k}" for k in range(n_samples)])
        logs = rng.normal(0, 1, n_types) + rng.normal(0, 0.3, (n_samples, n_types))
        logs[::2, 3:6] += 1
        table = scb.io.read_abundance(
            pd.DataFrame(rng.multinomial(5000, softmax(logs, 1)), samples.index, names), samples
        )
        scb.tl.cell_type_tree(
            table, pd.Series([rf"_lineage $\l$ {k // min(3, n_types - 1)}" for k in range(n_types)], names)
        )
        fit(table, formula, tree=True)
        path = tmp_path_factory.mktemp("figures") / "fit.h5ad"
        table.write_h5ad(path)
        fits[n_types] = anndata.read_h5ad(path)
    return fits


@pytest.fixture(scope="session")
def awkward_bulk():
    """Mixtures of cell types with long and hostile labels, and their true fractions, by number of cell types."""
    cases = {}
    for n_types, n_samples in [(3, 4), (33, 200)]:
        rng, names = np.random.default_rng(n_types), awkward_names(n_types)
        genes = [f"G{k}" for k in range(600)]
        base = rng.lognormal(3, 1.5, (len(genes), n_types))
        profiles = {
            rf"{name}|_study $\s$ {study}": base[:, k] * rng.lognormal(0, 0.2, len(genes))
            for k, name in enumerate(names)
            for study in range(2)
        }
        truth = pd.DataFrame(
            rng.dirichlet(np.full(n_types, 2), n_samples), [rf"$\s${k}" for k in range(n_samples)], names
        )
        reads = pd.DataFrame(rng.poisson(100 * base @ truth.to_numpy().T), genes, truth.index)
        samples = scb.io.read_bulk(reads)
        samples.obs["stage"] = np.resize(["_early", r"$\late$ and severe", "in between"], n_samples)
        samples.obs["score"] = rng.normal(size=n_samples)
        quietly(scb.tl.blend, samples, scb.io.read_references(pd.DataFrame(profiles, genes)))
        cases[n_types] = samples, truth
    return cases
