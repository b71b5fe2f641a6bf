"""The quickstart and the notebooks run, and show what their text says."""

import json
import os
import re
import runpy
from pathlib import Path

import pytest

TUTORIALS = Path(__file__).parents[1] / "tutorials"
NOTEBOOKS = sorted(TUTORIALS.glob("*.ipynb"))
FINDS_THE_TRUTH = (
    "effects.query('abs(true_coef) >= 0.8 or true_coef == -0.03')['selected'].all()"
    " and effects.query('selected').eval('coef * true_coef <= 0').sum() <= 1"
)

# What each notebook's text claims, in the notebook's own variables.
CLAIMS = {
    "cells_to_effects": [
        "right.mean() > 0.99",
        FINDS_THE_TRUTH,
        "abs(fibrosis.loc['Dendritic', 'upper'] - 0.7) < 0.05",
        "effects.query('selected').groupby('covariate').size().to_dict() == {'age': 1, 'disease[fibrosis]': 8}",
        "fibrosis.loc['CD4 T', 'log2_fold_change'] < -0.1 and abs(fibrosis.loc['CD4 T', 'coef']) < 0.1",
        "{'Monocyte', 'Macrophage', 'Dendritic'} in map(set, nodes.query('selected and coef > 0').index)",
    ],
    "deconvolution": [
        FINDS_THE_TRUTH,
        "fit['poor_fit'].eq(purity > 0).all()",
        "fit['unexplained'].corr(fit['true_share']) > 0.9 and fit['unexplained'].le(purity).all()",
        "errors[purity > 0].mean() > errors[purity == 0].mean()",
        "calls[['covariate', 'cell_type']].values.tolist() == [['age', 'CD8 T']]",
        "changes.query('selected')[['cell_type', 'gene']].values.tolist() == [['Macrophage', g] for g in genes]",
    ],
    "mudata_and_dask": [
        "scb.get.effects(loaded).equals(scb.get.effects(mdata))",
        "same_fractions and same_effects",
    ],
    "paired_designs": [
        "both.index[both['paired', 'selected'] != both['true', 'coef'].ne(0)].tolist()"
        " == [('condition[recovered]', 'Pericyte')]",
        "overall.loc['condition', 'selected'] and overall['variance_explained'].idxmax() == '(1|patient)'",
        "set(by_type['cell_type']) == {'B', 'Monocyte', 'Pericyte'}",
        "set(whole['cell_type']) >= {'Fibroblast', 'Endothelial', 'Pericyte'}",
        "set(in_lineages['cell_type']) == {'B', 'Monocyte'}",
        "power.query('n_per_group == 10')['power'].median() < 0.5",
        "not both['unpaired', 'selected'].any()",
        "recovery.set_index('cell_type')['coef'][['Monocyte', 'B']].sub([-0.6, 0.5]).abs().max() < 0.2",
        "not interactions['selected'].any()",
    ],
    "regression_paper": [
        "areas['Published model'] > max(areas['Correlation test'], areas['Linear regression'])",
        "not fibrosis_effects['published', 'selected'].any()",
        "fibrosis_effects.loc['disease'].nlargest(2, ('robust', 'ppi')).index.str.contains('basal|KRT').all()",
        "set(unadjusted['cell_type']) >= {'Epi (basal)', 'Epi (KRT5-/KRT17+)'}",
        "covid_effects.loc[reported, ('published', 'selected')].all()",
        "covid_effects['robust', 'selected'].sum() < covid_effects['published', 'selected'].sum()",
        "not covid_effects.loc['age', ('robust', 'selected')].any()",
        "(compared['published', 'coef'] - paper).abs().max() < 0.25",
        "compared.drop('ever_smoker').xs('selected', axis=1, level=1).all(axis=None)",
        "not compared.loc['ever_smoker', ('robust', 'selected')].any()",
        "cancer_effects.loc[('tumor_stage_early', 'Malignant')].xs('selected', level=1).tolist() == [False, True]",
    ],
}


def test_quickstart_finds_the_truth(capsys):
    runpy.run_path(str(TUTORIALS / "quickstart.py"))
    printed = capsys.readouterr().out
    calls = re.findall(r"Selected (\d) of 9 real effects, and (\d+) of 21 absent ones", printed)
    assert [int(real) >= 7 and int(absent) <= 1 for real, absent in calls] == [True, True]
    assert float(re.search(r"Mean absolute error ([\d.]+),", printed)[1]) < 0.015


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stored_with_clean_outputs(path):
    cells = [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    text = "".join("".join(output.get("text", output.get("data", {}).get("text/plain", ""))) for output in outputs)
    assert not re.search(r"\.py:\d|ipykernel|compiling|%\||ConvergenceWarning", text)


@pytest.mark.tutorial
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_bears_out_its_text(path):
    for module in ["nbclient", "ipykernel", "igraph"]:
        pytest.importorskip(module, reason="needs the docs extra")
    if path.stem == "regression_paper" and not os.environ.get("SCCOMP_BAYES_DATA"):
        pytest.skip("needs the paper's cohorts, in a folder named by SCCOMP_BAYES_DATA")
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {claim}") for claim in CLAIMS[path.stem]]
    runpy.run_path(str(TUTORIALS / "execute.py"))["execute"](notebook)
    assert "ConvergenceWarning:" not in nbformat.writes(notebook)
