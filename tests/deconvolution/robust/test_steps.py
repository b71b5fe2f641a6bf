"""Each step of the default model on its own."""

import numpy as np
import pytest

from sccomp_bayes._deconvolution.estimate import Sample
from sccomp_bayes._deconvolution.robust import markers, model
from sccomp_bayes._deconvolution.robust.kernels import least_leads
from sccomp_bayes._deconvolution.robust.screening import Screen
from sccomp_bayes._deconvolution.robust.survey import Survey
from sccomp_bayes._deconvolution.solver.newton import minimise, relative_errors
from sccomp_bayes._slots.read.bulk import match_bulk
from sccomp_bayes._slots.read.references import read_references

MIXTURE = np.array([0.2, 0.3, 0.5])


def library_of(tissue, references=None):
    references = read_references(tissue.references() if references is None else references, None)
    return match_bulk(tissue.exact(MIXTURE), references, None, False, None).library


def test_screening_trusts_the_profiles_that_the_sample_resembles(tissue):
    references = tissue.references()
    references.X[3] = tissue.rng.permutation(references.X[3])
    references.X[7] = references.X[8]
    library = library_of(tissue, references)
    survey = Survey.of(library, markers.log_profiles(library))
    assert survey.standing.round(2).tolist() == [1, 1, 1, 0.05, 1, 1, 1, 0, 1]
    trust = Screen(library, survey.medians, survey.standing).trust(Sample.of(MIXTURE @ tissue.new_donor(), False))
    assert trust.tolist() == [1, 1, 1, 0, 1, 1, 1, 0, 1]


def test_a_shuffled_profile_is_known_even_beside_a_single_sound_one(tissue):
    references = tissue.references()[:6].copy()
    references.X[3:] = tissue.rng.permuted(references.X[3:], axis=1)
    library = library_of(tissue, references)
    survey = Survey.of(library, markers.log_profiles(library))
    assert survey.standing.round(2).tolist() == [1, 1, 1, 0.05, 0.05, 0.05]
    np.testing.assert_allclose(survey.markers.means, library.profiles[:3], rtol=1e-5)


def test_leads_are_the_least_standardised_gap():
    logs, variances = np.random.default_rng(0).random((2, 5, 200), np.float32)
    leader, lead = np.empty(200, np.int32), np.empty(200, np.float32)
    least_leads(logs, variances, leader, lead)
    top = logs.argmax(axis=0)
    gaps = 2 * (logs.max(axis=0) - logs) ** 2 / (variances + variances[top, np.arange(200)])
    np.testing.assert_array_equal(leader, top)
    np.testing.assert_allclose(lead, np.sort(gaps, axis=0)[1], rtol=1e-4)


def test_markers_favour_stable_specific_genes_and_share_out_equally(tissue):
    references = tissue.references()
    references.X[::3, 12] *= [0.05, 1, 20]  # a marker of A on which its references disagree
    library = library_of(tissue, references)
    chosen = markers.choose_markers(library, markers.log_profiles(library), np.ones(9))
    importance = np.bincount(chosen.genes, chosen.importance, tissue.n_genes)
    np.testing.assert_allclose(chosen.means, library.profiles.reshape(3, 3, -1).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(
        np.bincount(np.log(library.profiles + 0.2).reshape(3, 3, -1).mean(axis=0).argmax(axis=0), importance), 1 / 3
    )
    assert importance[np.arange(tissue.n_genes) % 12 < 3].sum() > 0.7  # a quarter of the genes
    assert importance[12] < np.median(importance[::12])


def test_references_are_pooled_only_as_far_as_the_fit_is_off(tissue):
    robust, exact = model.Robust(library_of(tissue)), MIXTURE @ tissue.profiles[0]
    own = [
        robust.estimate(Sample.of(exact * tissue.rng.lognormal(0, spread, len(exact)), False), 0) for spread in [0, 1]
    ]
    shares = [robust.library.within_type(estimate.weights) for estimate in own]
    np.testing.assert_allclose(shares[0], np.repeat([1, 0, 0], 3), atol=1e-3)
    assert shares[1].min() > 0.1


def test_evening_shrinks_log_ratios_and_keeps_the_total(tissue):
    library, weights = library_of(tissue), np.array([0.5, 0.1, 0, 0.3, 0.1, 0, 0, 0, 0])
    np.testing.assert_allclose(model.evened(weights, library, 0), weights)
    evened = model.evened(weights, library, 1 / model._EVENING)
    np.testing.assert_allclose(library.by_type(evened), [2 / 3, 1 / 3, 0])
    assert evened[0] / evened[3] == pytest.approx(5 / 3)


def test_the_guard_ignores_what_unknown_cells_add(tissue):
    genes = np.arange(tissue.n_genes) % 12 < 3
    profiles = np.ascontiguousarray(tissue.n_genes * tissue.profiles[0][:, genes], np.float32)
    observed, importance = MIXTURE @ profiles, np.full(genes.sum(), 1 / genes.sum())
    observed[::6] *= 8  # half of A's markers
    plain = minimise(profiles, relative_errors(observed, 0.02, importance), 1e-6)
    guarded, _ = model.fit_beside_unknown(profiles, profiles, observed, 0.02, importance, 1.0, plain)
    assert plain.weights[0] / plain.weights.sum() > 0.35
    np.testing.assert_allclose(guarded.weights / guarded.weights.sum(), MIXTURE, atol=0.02)
