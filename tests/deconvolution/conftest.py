import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import sccomp_bayes as scb


@dataclass
class Tissue:
    """Cell types with a common long-tailed baseline and some markers each, in donors who differ."""

    types: tuple = ("A", "B", "C")
    donors: tuple = ("d1", "d2", "d3")
    n_genes: int = 600
    seed: int = 0

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.genes = [f"g{number}" for number in range(self.n_genes)]
        logs = self.rng.normal(0, 1.5, self.n_genes) + self.rng.normal(0, 0.3, (len(self.types), self.n_genes))
        self.logs = logs + 3.0 * (np.arange(self.n_genes) % 12 == np.arange(len(self.types))[:, None])
        self.profiles = np.array([self.new_donor() for _ in self.donors])

    def new_donor(self, spread=0.25):
        profiles = np.exp(self.logs + self.rng.normal(0, spread, self.logs.shape))
        return profiles / profiles.sum(axis=1, keepdims=True)

    def references(self, profiles=None, donors=None):
        profiles, donors = self.profiles if profiles is None else profiles, donors or self.donors
        obs = pd.DataFrame(
            [(t, d, 1.0) for d in donors for t in self.types], columns=["cell_type", "reference", "cell_size"]
        )
        values = 1e6 * np.reshape(profiles, (-1, self.n_genes))
        return AnnData(values, obs=obs.rename(index=str), var=pd.DataFrame(index=self.genes))

    def samples(self, values):
        values = np.atleast_2d(values).astype(float)
        obs = pd.DataFrame(index=[f"s{number}" for number in range(len(values))])
        return AnnData(values, obs=obs, var=pd.DataFrame(index=self.genes))

    def exact(self, fractions, donor=0, depth=1e8):
        return self.samples(np.round(depth * np.atleast_2d(fractions) @ self.profiles[donor]))

    def cohort(self, n_samples=6, depth=1e6):
        """Samples of further donors, with their fractions in `obsm["truth"]`."""
        truth = self.rng.dirichlet(np.full(len(self.types), 3.0), n_samples)
        bulk = self.samples([self.rng.poisson(depth * shares @ self.new_donor()) for shares in truth])
        bulk.obsm["truth"] = truth
        return bulk


@pytest.fixture(scope="session")
def make_tissue():
    return Tissue


@pytest.fixture
def tissue():
    return Tissue()


@pytest.fixture(params=["robust", "published"])
def model(request):
    return request.param


@pytest.fixture(scope="session")
def deconvolve():
    """The cell fractions of a copy, as an array, whatever the warnings."""

    def run(bulk, references, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scb.DataWarning)
            return scb.tl.blend(bulk, references, copy=True, **options).obsm["X_blend"]

    return run


@pytest.fixture
def fitted(tissue):
    bulk = tissue.cohort()
    scb.tl.blend(bulk, tissue.references())
    return bulk


@pytest.fixture(autouse=True)
def _only_expected_warnings():
    with warnings.catch_warnings():
        for category in (scb.DataWarning, scb.ConvergenceWarning, RuntimeWarning):
            warnings.simplefilter("error", category)
        yield
