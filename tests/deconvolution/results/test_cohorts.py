"""Comparisons between deconvolved samples: of abundance, and of expression within types."""

import warnings

import anndata as ad
import numpy as np
import pytest

import sccomp_bayes as scb
from sccomp_bayes._deconvolution.results.cohort import make_comparable
from sccomp_bayes._slots.store.deconvolution import read_evidence

GROUP = np.repeat([0, 1], 20)
TYPES = tuple("ABCDE")


@pytest.fixture
def tissue(make_tissue):
    return make_tissue(types=TYPES)


def study(tissue, response=1.0, fold=1.0, spread=0.2, donors=None):
    """Two groups. In the second, A's genes are multiplied by `response`, and B's abundance by `fold`."""
    shares = tissue.rng.lognormal(0, spread, (len(GROUP), len(TYPES)))
    shares[:, 1] *= fold**GROUP
    profiles = np.array([tissue.new_donor(0.1) for _ in GROUP]) if donors is None else donors.copy()
    profiles[GROUP == 1, 0] *= response
    bulk = tissue.samples(tissue.rng.poisson(4e5 * np.einsum("st,stg->sg", shares, profiles)))
    bulk.obs["group"] = GROUP
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", scb.DataWarning)
        scb.tl.blend(bulk, tissue.references())
    return bulk


def change(amounts):
    logs = np.log(amounts)
    difference = logs[GROUP == 1].mean(axis=0) - logs[GROUP == 0].mean(axis=0)
    return difference - np.median(difference)


def comparable(bulk, groups=()):
    groups = np.array(groups, int).reshape(-1, len(GROUP))
    return make_comparable(read_evidence(bulk, "blend"), GROUP[:, None] - 0.5, np.array([True]), groups)


def test_a_few_responding_markers_are_set_aside(tissue):
    bulk = study(tissue, response=np.where(np.arange(tissue.n_genes) % 36 == 0, 6, 1), spread=0.02)
    assert change(scb.get.fractions(bulk).to_numpy())[0] > 0.4
    assert np.abs(change(comparable(bulk).amounts)).max() < 0.13


def test_a_broad_response_becomes_an_error_and_a_change_of_abundance_does_not(tissue):
    broad = comparable(study(tissue, response=tissue.rng.lognormal(0, 0.8, tissue.n_genes)))
    real = comparable(study(tissue, fold=2))
    assert np.sqrt(broad.systematic[0]) > 0.4
    assert np.sqrt(real.systematic).max() < 0.05
    assert change(real.amounts)[1] == pytest.approx(np.log(2), abs=0.15)


def test_differences_between_paired_donors_do_not_hide_a_response(tissue):
    donors = np.tile([tissue.new_donor(0.6) for _ in range(20)], (2, 1, 1))
    bulk = study(tissue, response=tissue.rng.lognormal(0, 0.15, tissue.n_genes), spread=0.02, donors=donors)
    unpaired, paired = comparable(bulk), comparable(bulk, np.tile(np.arange(20), 2))
    assert unpaired.beyond_chance < 1
    assert paired.beyond_chance > 1.2


def calls(data, **options):
    scb.tl.dm_regression(data, "~ group", **options)
    return scb.get.effects(data).query("selected")["cell_type"].tolist()


@pytest.mark.parametrize("form", ["samples", "slice", "table", "saved"])
def test_expression_is_not_called_as_abundance(tissue, form, tmp_path):
    bulk = study(tissue, response=tissue.rng.lognormal(0.3, 1, tissue.n_genes), spread=0.05)
    assert change(scb.get.fractions(bulk).to_numpy())[0] > 0.3
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    forms = {"slice": bulk[:3:-1].copy(), "table": scb.get.abundance(bulk)[2:, ::-1].copy(), "samples": bulk}
    with pytest.warns(scb.DataWarning, match="change with 'group'.*intervals are widened"):
        assert calls(forms[form] if form in forms else ad.read_h5ad(tmp_path / "bulk.h5ad")) == []


def test_a_real_change_is_called_with_no_warning(tissue):
    assert calls(study(tissue, fold=2)) == ["B"]


def test_fits_that_cannot_be_guarded_say_so(tissue):
    bulk = study(tissue, response=tissue.rng.lognormal(0.3, 1, tissue.n_genes))
    with pytest.warns(scb.DataWarning, match="published model cannot allow"):
        calls(bulk, model="published")
    del bulk.uns["blend_markers"]
    with pytest.warns(scb.DataWarning, match="may be called as a change of abundance"):
        calls(bulk)


def test_a_regression_names_its_poor_fits(tissue):
    bulk = study(tissue)
    bulk.X[3] = tissue.rng.permutation(bulk.X[3])
    with pytest.warns(scb.DataWarning, match="do not explain"):
        scb.tl.blend(bulk, tissue.references())
    with pytest.warns(scb.DataWarning) as caught:
        calls(bulk)
    assert any("fit 1 of the 40 samples poorly: 's3'" in str(warning.message) for warning in caught)


def test_changed_genes_are_found_in_their_own_type(tissue):
    changed = np.isin(np.arange(tissue.n_genes) % 60, [0, 7])
    bulk = study(tissue, response=np.where(changed, 5, 1), fold=2, spread=0.7)
    table = scb.get.differential_expression(bulk, tissue.references(), "group")
    true = (table["cell_type"] == "A") & table["gene"].isin(np.array(tissue.genes)[changed])
    assert table["selected"][true].mean() > 0.8
    assert (~true)[table["selected"]].mean() <= 0.1
    assert table["log2_fold_change"][true].median() == pytest.approx(np.log2(5), abs=0.4)


def test_abundance_alone_changes_no_gene_and_adjusting_removes_a_batch(tissue):
    bulk, references = study(tissue, fold=3, spread=0.7), tissue.references()
    assert not scb.get.differential_expression(bulk, references, "group")["selected"].any()
    bulk.obs["lab"] = np.where(np.arange(40) % 5 == 0, 1 - GROUP, GROUP)
    bulk.X[bulk.obs["lab"] == 1, 8::24] *= 2
    scb.tl.blend(bulk, references)
    warnings.simplefilter("ignore", scb.DataWarning)
    plain, adjusted = (scb.get.differential_expression(bulk, references, "group", adjust=a) for a in [None, "lab"])
    assert np.abs(adjusted["change"] / adjusted["std_error"]).max() < 4.5
    is_moved = plain["gene"].isin(tissue.genes[8::24])
    assert abs(adjusted["log2_fold_change"][is_moved].median()) < 0.15 < plain["log2_fold_change"][is_moved].median()


def test_levels_and_bad_requests(tissue):
    bulk, references = study(tissue, spread=0.7), tissue.references()
    bulk.obs["arm"] = np.resize(["low", "placebo", "high"], 40)
    table = scb.get.differential_expression(bulk, references, "C(arm, 'placebo')")
    assert table["covariate"].unique().tolist() == ["arm[high]", "arm[low]"]
    with pytest.raises(ValueError, match="must be one column"):
        scb.get.differential_expression(bulk, references, "arm + group")
    with pytest.raises(KeyError, match="no covariate 'age'"):
        scb.get.differential_expression(bulk, references, "age")
    with pytest.raises(ValueError, match="at least 14 samples"):
        scb.get.differential_expression(bulk[15:25], references, "group")


def test_repeated_donors_are_not_taken_for_replicates(tissue):
    bulk, references = (
        tissue.samples(tissue.rng.poisson(np.repeat(study(tissue, spread=0.7).X[::4], 4, axis=0))),
        tissue.references(),
    )
    bulk.obs["group"], bulk.obs["donor"] = GROUP, np.repeat(list("abcdefghij"), 4)
    scb.tl.blend(bulk, references)
    with pytest.raises(ValueError, match="share 'donor' are alike"):
        scb.get.differential_expression(bulk, references, "group")


def test_reference_accuracy_names_the_types_to_merge(tissue):
    tissue.logs[1] = tissue.logs[0]
    references = tissue.references([tissue.new_donor() for _ in tissue.donors])
    with pytest.warns(scb.DataWarning, match="'E' cannot be left out"):
        table = scb.get.reference_accuracy(references[~references.obs_names.isin(["4", "9"])])
    assert table["confused_with"].dropna().to_dict() == {"A": "B", "B": "A"}
    assert table["ccc"][["C", "D"]].min() > 0.95 > 0.8 > table["ccc"]["A"]
    assert np.isnan(table["ccc"]["E"])
    assert "do worse" in table.attrs["note"]
    assert scb.get.reference_accuracy(references, rename={"B": "A"}).attrs["misassigned"] < 0.03
    with pytest.raises(ValueError, match="No reference can be left out"):
        scb.get.reference_accuracy(references[:5])


def test_the_variability_of_fractions_is_refused(tissue):
    bulk = study(tissue)
    for data in [bulk, scb.get.abundance(bulk)]:
        with pytest.raises(ValueError, match="`variability=` needs counted cells"):
            calls(data, variability="~ group")
        assert "dm_regression" not in data.uns


def test_a_test_of_expression_checks_its_design_as_a_regression_does(tissue):
    bulk, references = study(tissue, fold=6, spread=0.4), tissue.references()
    bulk.obs["lab"] = np.where(np.arange(40) % 10 == 0, 1 - GROUP, GROUP)
    with pytest.warns(scb.DataWarning, match="'group' is not in the formula.*pass `adjust="):
        scb.get.differential_expression(bulk, references, "lab")
    bulk.obs = bulk.obs[[]].assign(age=np.r_[999, tissue.rng.uniform(20, 80, 39)])
    with pytest.warns(scb.DataWarning, match="decided by 's0' alone"):
        scb.get.differential_expression(bulk, references, "age")
    bulk.obs.loc["s0", "age"] = np.nan
    with pytest.raises(ValueError, match=r"missing value for 's0'\. Fill it in, or slice"):
        scb.get.differential_expression(bulk, references, "age")
