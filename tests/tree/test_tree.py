import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy

import sccomp_bayes as scb
from sccomp_bayes._regression.results.layers import LayerProblems
from sccomp_bayes._slots.store.tree import read_tree
from sccomp_bayes._tree.sources import from_linkage
from sccomp_bayes._tree.tree import build_tree


def letters(names="abcdef"):
    counts = np.random.default_rng(0).integers(1, 99, (8, len(names)))
    index = [f"s{i}" for i in range(8)]
    return scb.io.read_abundance(pd.DataFrame(counts, index, list(names)), pd.DataFrame({"x": [0, 1] * 4}, index))


def nodes(data, source=None):
    if source is not None:
        scb.tl.cell_type_tree(data, source)
    found = scb.get.cell_type_tree(data).query("kind == 'node'")
    return {name: set(members) for name, members in zip(found["name"], found["members"], strict=True)}


def layers(data):
    tree = read_tree(data, "cell_type_tree")
    return [sorted("".join(sorted(tree.members[k])) for k in set(cut)) for cut in tree.layers(data.var_names)[1:]]


@pytest.fixture
def cells():
    cells = scb.datasets.simulated_cells()[::5].copy()
    scb.tl.cell_abundance(cells, "patient", "cell_type")
    return cells


def lineages(cells):
    return {name: set(group) for name, group in cells.obs.groupby("lineage", observed=True)["cell_type"]}


def test_the_table_of_a_tree():
    data = letters()
    scb.tl.cell_type_tree(data, "((d,(b,c,a)inner)outer,e,f)all;")
    found = scb.get.cell_type_tree(data)
    assert found["name"].tolist() == ["all", "outer", "d", "inner", "b", "c", "a", "e", "f"]
    assert found["parent_row"].tolist() == [-1, 0, 1, 1, 3, 3, 3, 0, 0]
    assert found["parent"][1:].tolist() == found["name"][found["parent_row"][1:]].tolist()
    assert found["height"].tolist() == [3, 2, 0, 1, 0, 0, 0, 0, 0]
    assert found["members"][1] == tuple("dbca")


def test_levels():
    data = letters()
    levels = pd.DataFrame(
        {"top": "all", "coarse": list("XXXYYZ"), "fine": ["p", "p", None, "q", "q", "r"]}, list("abcdef")
    )
    for source in [levels, levels.iloc[::-1, ::-1], levels.astype("category"), levels.reset_index()]:
        assert nodes(data, source) == {"p": set("ab"), "Y": set("de"), "X": set("abc")}
        assert layers(data) == [["ab", "c", "de", "f"], ["abc", "de", "f"]]
    data.var["coarse"] = levels["coarse"]
    assert nodes(data, ["coarse"]) == nodes(data, levels["coarse"]) == {"X": set("abc"), "Y": set("de")}
    with pytest.raises(ValueError, match="'p' lies under both 'X', 'Y' of 'coarse'"):
        scb.tl.cell_type_tree(data, levels.assign(fine=list("ppqpqr")))


def test_newick_has_a_layer_per_merge_with_lengths_and_per_level_without():
    data = letters()
    scb.tl.cell_type_tree(data, "(((a,b),c),((d,e)),f);")
    assert layers(data) == [["ab", "c", "de", "f"], ["abc", "de", "f"]]
    scb.tl.cell_type_tree(data, "[made up](((a:1,b:1):1,c:2):3,\n (d:4,e:4)[note]:1, f:5e0);")
    assert layers(data) == [["ab", "c", "d", "e", "f"], ["abc", "d", "e", "f"], ["abc", "de", "f"]]
    scb.tl.cell_type_tree(data, "(((a:0,b:0):0,c:0):1,d:1,e:1,f:1);")
    assert layers(data) == [["ab", "c", "d", "e", "f"], ["abc", "d", "e", "f"]]


def test_newick_labels():
    table = letters(["Epi (basal)", "CD4+ T", "NK/T", "B", "it's, odd: $x$", "NA"])
    expected = {"T (all)": {"CD4+ T", "NK/T"}, "the rest": {"Epi (basal)", "it's, odd: $x$"}}
    assert nodes(table, "((CD4+ T, NK/T)'T (all)', (Epi (basal), it's, odd: $x$)the rest, B, NA)") == expected
    assert nodes(table, "((CD4+_T,NK/T)'T (all)',('Epi (basal)','it''s, odd: $x$')'the rest',B,NA);") == expected
    assert nodes(letters(), "((a,b)100,(c,d)100,e,f);") == {"100": set("ab"), "100 (2)": set("cd")}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("((a,b),(c,d),e,g);", "lacks the cell types 'f' and has the unknown leaves 'g'"),
        ("((a,b),(c,d),e,f,a);", "repeats the leaves 'a'"),
        ("((a,b),(c,d),e,f", "never closed"),
        ("((a,b),(c,d)),e,f);", "Newick"),
        ("((a,b),c);(d,e,f);", "one tree"),
        ("((a,b),(c,d),e,f (x));", "bracket after 'f'"),
        ("((a:1,b:x):1,c:1,d:1,e:1,f:1);", "branch length 'x'"),
        ("tree.nwk", "not the name of its file"),
        ("expression", "needs single cells"),
        (np.ones((3, 4)), "shape"),
        (np.ones((5, 4)), "exactly once"),
        (pd.Series(list("XXY"), list("abc")), "lacks the cell types 'd', 'e', 'f'"),
    ],
)
def test_bad_trees_leave_nothing_behind(source, message):
    data = letters()
    with pytest.raises(ValueError, match=message):
        scb.tl.cell_type_tree(data, source)
    assert list(data.uns) == ["abundance"]


@pytest.mark.parametrize("size", [502, 1500])
def test_deep_trees(size):
    data = letters([f"t{i}" for i in range(size)])
    text = "(" * (size - 1) + "t0" + "".join(f",t{i})" for i in range(1, size))
    if size == 502:
        assert len(nodes(data, text)) == 500
    else:
        with pytest.raises(ValueError, match="1,498 tree layers are more than the limit"):
            scb.tl.cell_type_tree(data, text)


@settings(derandomize=True, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.integers(3, 12), st.integers(0, 99))
def test_the_layers_of_a_linkage_are_scipys_cuts(size, seed):
    names = [f"t{i}" for i in range(size)]
    linkage = hierarchy.linkage(np.random.default_rng(seed).normal(size=(size, 2)), "average")
    tree = build_tree(*from_linkage(linkage, names))
    assert tree.names[:size] == [names[k] for k in hierarchy.leaves_list(linkage)]
    for ours, theirs in zip(tree.layers(names), hierarchy.cut_tree(linkage).T[:-1], strict=True):
        np.testing.assert_array_equal(ours == ours[:, None], theirs == theirs[:, None])


def test_annotation_levels(cells):
    assert nodes(cells, ["lineage", "cell_type"]) == nodes(cells, ["lineage"]) == lineages(cells)
    with pytest.raises(ValueError, match="several values of 'patient'"):
        scb.tl.cell_type_tree(cells, ["patient"])


def test_abundances_join_types_that_move_together():
    rng = np.random.default_rng(0)
    rates = np.exp(5 + rng.normal(size=(40, 3))[:, [0, 1, 2, 0, 1, 2]])
    data = scb.io.read_abundance(pd.DataFrame(rng.poisson(rates), [f"s{i}" for i in range(40)], list("abcdef")))
    found = list(nodes(data, "abundance").values())
    assert all(set(pair) in found for pair in ["ad", "be", "cf"])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("form", ["memory", "backed", "mudata"])
def test_expression_finds_the_lineages_and_leaves_no_trace(cells, form, tmp_path):
    data = cells
    if form == "backed":
        cells.write_h5ad(tmp_path / "cells.h5ad")
        data = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    elif form == "mudata":
        del cells.uns["abundance"]
        data = md.MuData({"adt": ad.AnnData(obs=cells.obs[[]][::-2]), "gex": cells})
        scb.tl.cell_abundance(data, "patient", "cell_type")
    keys, total = set(data.uns), cells.X.sum()
    found = list(nodes(data, "expression").values())
    assert all(members in found for members in lineages(cells).values())
    assert (set(data.uns) - keys, list(cells.obsm), cells.X.sum()) == ({"cell_type_tree"}, [], total)


def test_scanpys_dendrogram_is_reused_unless_it_is_stale(cells):
    import scanpy as sc

    types = cells.obs["cell_type"].cat.categories
    positions = np.random.default_rng(0).normal(size=(len(types), 20))
    positions[-1] = positions[0] + 0.01 * positions[1]
    cells.obsm["odd"] = positions[cells.obs["cell_type"].cat.codes]
    sc.tl.dendrogram(cells, "cell_type", use_rep="odd")
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.reorder_categories(np.roll(types, 3))
    assert nodes(cells, "expression")["node_1"] == {types[0], types[-1]}

    fewer = cells[cells.obs["cell_type"] != types[1]].copy()
    scb.tl.cell_abundance(fewer, "patient", "cell_type")
    found = list(nodes(fewer, "expression").values())
    assert all(members - {types[1]} in found for members in lineages(cells).values())


def test_layers_are_fitted_on_summed_counts_and_pooled(sampled):
    data = letters("fbdace")
    scb.tl.cell_type_tree(data, "(((a:1,b:1)ab:2,c:3)abc:2,((d:2,e:2)de:2,f:4)def:1);")
    scb.tl.dm_regression(data, "~ x", tree=True)
    counts, ppi = data.to_df(), {}
    for (problem, posterior), groups in zip(sampled[1:], layers(data), strict=True):
        assert problem.counts.shape[1] == len(groups)
        for group in groups:
            [column] = np.flatnonzero((counts[list(group)].sum(axis=1).to_numpy() == problem.counts.T).all(axis=1))
            ppi.setdefault(group, []).append((posterior.coef[..., column] != 0).mean())
    found = scb.get.node_effects(data).set_index("node")
    assert found["ppi"].to_dict() == pytest.approx({node: np.mean(ppi[node]) for node in ["ab", "de", "abc", "def"]})
    assert found["n_layers"].tolist() == [2, 2, 2, 1]
    assert found["few_groups"].tolist() == [False, False, True, True]
    again = scb.get.contrast(data, "x", 1, 0, nodes=True).set_index("node")
    pd.testing.assert_frame_equal(*(t.drop(columns=["covariate", "unit"]) for t in [found, again]), rtol=1e-4)

    problems = LayerProblems(sampled[0][0], read_tree(data, "cell_type_tree").layers(data.var_names))
    assert [sorted(weights) for weights in problems.shares[2:]] == [[0, 0, 0.5, 0.5], [0, 0.5, 0.5], [0.5, 1]]


def test_a_fit_keeps_its_own_tree(sampled):
    data = letters()
    first = nodes(data, "((a,b),(c,d),e,f);")
    scb.tl.dm_regression(data, "~ x", tree=True)
    assert nodes(data, "((a,b,c),d,e,f);") == first
    assert len(scb.get.cell_type_tree(data, key="cell_type_tree")) == 8
    fewer = data[:, :5].copy()
    with pytest.raises(ValueError, match="unknown leaves 'f'"):
        scb.tl.dm_regression(fewer, "~ x", tree=True)
    assert nodes(fewer, "((a,e),b,c,d);") == {"node_1": set("ae")}
    scb.tl.cell_type_tree(data, "(a,b,c,d,e,f);")
    with pytest.raises(ValueError, match="no node"):
        scb.tl.dm_regression(data, "~ x", tree=True)


def test_a_type_without_cells_may_be_in_the_tree_or_not():
    data = letters()
    data.X[:, 0] = 0
    assert nodes(data, "((a,b),(c,d),e,f);") == nodes(data, "(b,(c,d),e,f);") == {"node_1": set("cd")}


@pytest.mark.parametrize("cohort", ["guo_pf", "guo_covid", "guo_nsclc"])
def test_the_papers_trees_have_a_layer_per_merge(shared_data, cohort):
    folder = shared_data / "composition" / cohort
    data, levels = scb.io.read_abundance(folder / "counts.csv"), pd.read_csv(folder / "tree.csv", index_col=0)
    merges = {f"node_{k}": set(levels.index[levels[f"layer_{k}"] == f"node_{k}"]) for k in range(1, data.n_vars - 1)}
    assert nodes(data, levels.iloc[:, ::-1]) == merges
    assert [len(groups) for groups in layers(data)] == list(range(data.n_vars - 1, 1, -1))


def test_a_missing_value_written_as_text_is_no_lineage():
    assert nodes(letters(), pd.Series(["X", "X", "nan", "nan", "NA", "NA"], list("abcdef"))) == {"X": set("ab")}


def test_lineages_in_a_mudata_are_those_of_the_counted_labels(cells, sampled):
    expected = {name: lineage for lineage, members in lineages(cells).items() for name in members}
    table = scb.get.abundance(cells)
    table.var["lineage"] = table.var_names.map(expected)
    own, inherited = md.MuData({"rna": cells.copy()}), md.MuData({"rna": cells.copy()})
    own.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"NK": "Pericyte", "Pericyte": "NK"})
    inherited.obs["lineage"] = inherited["rna"].obs.pop("lineage")
    for data, mod in [
        (own, None),
        (inherited, "rna"),
        (md.MuData({"a": table, "b": ad.AnnData(obs=table.obs[[]])}), None),
    ]:
        scb.tl.dm_regression(data, "~ disease", within="lineage", mod=mod)
        assert scb.get.effects(data).set_index("cell_type")["lineage"].to_dict() == expected


def test_a_summary_names_each_types_outermost_named_node(sampled):
    data = letters()
    scb.tl.cell_type_tree(data, "(((a,b)inner,c),((d,e)fine)outer,f);")
    scb.tl.dm_regression(data, "~ x", tree=True)
    assert scb.get.summary(data)["lineage"].fillna("").tolist() == ["inner", "inner", "", "outer", "outer", ""]
