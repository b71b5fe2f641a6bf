"""EM and the Gibbs sampler against SciPy and exact posteriors."""

import warnings

import numba
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import optimize, special, stats

import sccomp_bayes as scb
from sccomp_bayes._deconvolution.published.kernels import _log_mass_over, allocate_reads

log_mass_over = numba.njit(lambda height, n, p, k: _log_mass_over(height, n, p, k))


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0.3), (25, 0.39), (21, 0.5), (60, 0.8), (5000, 0.001), (5000, 0.003), (10**7, 0.4)]
)
def test_reads_are_binomial(n, p):
    profiles, weights, reads = np.ones((2, 1), np.float32), np.array([p, 1 - p]), np.empty(2)
    counts, order, draws = np.array([float(n)]), np.arange(2), []
    for seed in np.random.default_rng(n).integers(2**63, size=20_000):
        allocate_reads(profiles, counts, weights, order, seed, reads)
        draws.append(reads[0])
    edges = np.unique([-1, *stats.binom.ppf([0.002, *np.linspace(0.02, 0.98, 25), 0.998], n, p), n])
    expected = np.diff(stats.binom.cdf(edges, n, p)) * len(draws)
    assert stats.chisquare(np.histogram(draws, edges + 0.5)[0], expected).pvalue > 1e-3


@pytest.mark.parametrize(("n", "p", "k"), [(21, 0.5, 0), (21, 0.5, 21), (900, 0.02, 3), (1e7, 0.4, 4_003_000)])
def test_the_rejection_bound_is_the_binomial_mass(n, p, k):
    expected = stats.binom.logpmf(k, n, p) - stats.binom.logpmf(np.floor((n + 1) * p), n, p) - np.log(0.3)
    assert log_mass_over(0.3, float(n), p, float(k)) == pytest.approx(expected, abs=1e-6)


def test_the_reads_of_many_genes_are_independent():
    rng, reads, totals = np.random.default_rng(0), np.empty(3), []
    profiles, counts = rng.random((3, 300), np.float32), np.round(rng.lognormal(3, 2, 300))
    weights = np.array([0.6, 0.3, 0.1])
    for seed in rng.integers(2**63, size=4000):
        allocate_reads(profiles, counts, weights, np.arange(3), seed, reads)
        totals.append(reads.copy())
    chances = weights[:, None] * profiles / (weights @ profiles)
    scores = (totals - chances @ counts) / np.sqrt((chances * (1 - chances)) @ counts)
    np.testing.assert_allclose([scores.mean(axis=0), scores.std(axis=0) - 1], 0, atol=0.05)


PROFILES = np.array([[6, 3, 1], [2, 7, 1], [1, 2, 7]]) / 10
COUNTS = np.array([7, 2, 4])


def tiny(**options):
    """Type A has two references and B has one. Returns A's fraction and the weight of its first reference."""
    obs = pd.DataFrame({"cell_type": list("AAB"), "reference": list("xyx"), "cell_size": 1.0}, index=list("123"))
    warnings.simplefilter("ignore", scb.DataWarning)
    bulk = AnnData(COUNTS[None].astype(float))
    scb.tl.blend(bulk, AnnData(10 * PROFILES, obs=obs), model="published", **options)
    return scb.get.fractions(bulk).iloc[0, 0], scb.get.reference_weights(bulk)["weight"][0]


@pytest.mark.parametrize(("alpha", "beta"), [((2.0, 1.0), 1.5), ((0.5, 0.5), 0.3)])
def test_gibbs_meets_the_exact_posterior(alpha, beta):
    # Gauss-Jacobi nodes integrate a polynomial likelihood against Beta priors exactly.
    (mu, mu_mass), (psi, psi_mass) = (special.roots_jacobi(20, b - 1, a - 1) for a, b in [alpha, (beta, beta)])
    mu, psi = np.meshgrid((mu + 1) / 2, (psi + 1) / 2, indexing="ij")
    chances = np.stack([mu * psi, mu * (1 - psi), 1 - mu], axis=-1) @ PROFILES
    mass = np.outer(mu_mass, psi_mass) * (chances**COUNTS).prod(axis=-1)
    priors = {"alpha": dict(zip("AB", alpha, strict=True)), "beta": beta}
    found = tiny(method="gibbs", priors=priors, n_draws=12_000)
    np.testing.assert_allclose(found, [np.average(mu, weights=mass), np.average(psi, weights=mass)], atol=0.015)


def test_em_finds_the_mode_under_its_priors():
    def loss(point):
        mu, psi = point
        likelihood = COUNTS @ np.log(np.array([mu * psi, mu * (1 - psi), 1 - mu]) @ PROFILES)
        return -likelihood - stats.beta.logpdf(mu, 2, 5) - stats.beta.logpdf(psi, 3, 3)

    expected = optimize.minimize(loss, [0.5, 0.5], bounds=[(0.01, 0.99)] * 2, tol=1e-12).x
    np.testing.assert_allclose(tiny(method="em", priors={"alpha": {"A": 2, "B": 5}, "beta": 3}), expected, atol=1e-5)


def test_the_three_methods_agree_and_only_gibbs_is_random(tissue, deconvolve):
    bulk, references = tissue.cohort(2), tissue.references()
    mode = deconvolve(bulk, references, model="published")
    np.testing.assert_allclose(deconvolve(bulk, references, model="published", method="em"), mode, atol=1e-5)
    gibbs = {"model": "published", "method": "gibbs", "n_draws": 100, "n_warmup": 20}
    draws = deconvolve(bulk, references, **gibbs)
    np.testing.assert_allclose(draws, mode, atol=0.005)
    np.testing.assert_array_equal(deconvolve(bulk[1:], references, n_jobs=1, **gibbs), draws[1:])
    assert (deconvolve(bulk, references, rng=1, **gibbs) != draws).all()


def test_published_fractions_are_the_authors(shared_data, deconvolve):
    folder = shared_data / "deconvolution" / "pbmc_kang_donors"
    theirs, genes = pd.read_csv(folder / "authors_em.csv", index_col=0), (folder / "authors_em_genes.txt").read_text()
    bulk = scb.io.read_bulk(folder / "bulk.csv.gz")[theirs.index, genes.split()]
    found = deconvolve(bulk, scb.io.read_references(folder / "references.csv.gz"), model="published")
    np.testing.assert_allclose(found, theirs, atol=0.01)
