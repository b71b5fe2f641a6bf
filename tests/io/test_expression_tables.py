"""Which columns are samples, and which rows are genes."""

import numpy as np
import pandas as pd
import pytest

import sccomp_bayes as scb

pytestmark = pytest.mark.filterwarnings("error::sccomp_bayes.DataWarning")
RNG = np.random.default_rng(0)
GENES = pd.DataFrame(
    RNG.poisson(np.exp(RNG.normal(3, 3, (300, 1))), (300, 3)), [f"G{k}" for k in range(300)], ["a", "b", "c"]
).rename_axis("gene")
QUANTIFIERS = {
    "quant.sf": lambda x: pd.DataFrame({"Length": 900, "EffectiveLength": 7.5, "TPM": x / 7, "NumReads": x}),
    "abundance.tsv": lambda x: pd.DataFrame({"length": 900, "eff_length": 7.5, "est_counts": x, "tpm": x / 7}),
    "rsem.genes.results": lambda x: pd.DataFrame(
        {"transcript_id(s)": "T1,T2", "length": 9, "effective_length": 7, "expected_count": x, "TPM": x / 7, "FPKM": 1}
    ),
    "gdc.tsv": lambda x: pd.DataFrame(
        {"gene_type": "lncRNA", "unstranded": x, "stranded_first": 1, "stranded_second": 2, "tpm_unstranded": x / 7}
    ),
}


def assert_is(bulk, genes=GENES):
    assert bulk.to_df().T.to_dict("split") == genes.to_dict("split")


@pytest.mark.parametrize("name", ["Entrez_Gene_Id", "ENTREZID", "Length", "gene_length", "Description", "Chromosome"])
@pytest.mark.parametrize("place", [0, 3])
def test_columns_named_as_facts_about_genes_go_to_var(file, name, place):
    table = GENES.copy()
    table.insert(place, name, "NA" if name == "Description" else np.arange(300) + 1)
    bulk = scb.io.read_bulk(file(table.to_csv(sep="\t")))
    assert_is(bulk)
    assert list(bulk.var) == [name]


@pytest.mark.parametrize("values", [RNG.permutation(9000)[:300], RNG.uniform(size=300), GENES.mean(axis=1)])
def test_other_numbers_about_genes_are_refused_until_the_user_decides(values):
    table = GENES.assign(baseMean=values)
    with pytest.raises(ValueError, match=r"exclude=\['baseMean'\]"):
        scb.io.read_bulk(table)
    assert_is(scb.io.read_bulk(table, exclude="baseMean"))
    assert_is(scb.io.read_bulk(table, columns=table.columns), table)


def test_rows_without_a_gene_are_left_out(file):
    with pytest.warns(scb.DataWarning, match="1 rows .* name no gene"):
        assert_is(scb.io.read_bulk(file(GENES.rename(index={"G0": ""}).to_csv())), GENES[1:])


def test_time_points_are_not_places_on_a_chromosome():
    table = GENES.set_axis(["Start", "Middle", "End"], axis=1)
    assert_is(scb.io.read_bulk(table), table)


def test_several_measures_of_several_samples_are_refused():
    with pytest.raises(ValueError, match=r"columns=\['a_count', 'b_count', 'c_count'\]"):
        scb.io.read_bulk(GENES.add_suffix("_FPKM").join(GENES.add_suffix("_count")))


@pytest.mark.parametrize("name", QUANTIFIERS)
def test_a_quantifiers_file_is_one_sample(file, name):
    paths = [file(QUANTIFIERS[name](GENES[sample]).to_csv(sep="\t"), f"{sample}/{name}") for sample in GENES]
    assert scb.io.read_bulk(paths[0]).X.tolist() == [GENES["a"].tolist()]
    assert_is(scb.io.read_bulk(paths))
    assert_is(scb.io.read_bulk({"x": paths[2]}), GENES[["c"]].set_axis(["x"], axis=1))
    with pytest.raises(ValueError, match="tell them apart"):
        scb.io.read_bulk(paths[:1] * 2)


def test_lists_of_files_are_joined_by_gene(file):
    tables = {sample: QUANTIFIERS["quant.sf"](GENES[sample]) for sample in GENES}
    tables["b"] = tables["b"][::-1]
    assert_is(scb.io.read_bulk(tables, columns="TPM"), GENES / 7)
    with pytest.raises(ValueError, match="'a' and 'c' differ in the genes 'G0'"):
        scb.io.read_bulk({**tables, "c": tables["c"][1:]})
    with pytest.raises(ValueError, match="empty"):
        scb.io.read_bulk([])


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.to_csv(sep="\t", header=False) + "__no_feature\t70\n__too_low_aQual\t9\n",
        lambda x: pd.DataFrame({"name": "TP53", "x": x}).to_csv(sep="\t", header=False) + "__no_feature\t\t70\n",
        lambda x: "N_unmapped\t9\t9\t9\n" + pd.DataFrame({1: x, 2: 0, 3: 1}).to_csv(sep="\t", header=False),
    ],
    ids=["HTSeq", "HTSeq with names", "STAR"],
)
def test_counters_that_write_no_header(file, form):
    genes = GENES.copy()
    genes.iloc[0] = 0
    paths = [file(form(genes[sample]), f"{sample}.txt") for sample in genes]
    assert_is(scb.io.read_bulk(paths), genes)
    with pytest.warns(scb.DataWarning, match="are not genes"):
        assert scb.io.read_bulk(paths[0]).to_df().iloc[0].to_dict() == genes["a"].to_dict()


@pytest.mark.parametrize("text", ["A1BG\t0\t1\nTP53\t4\t5\nLYZ\t1\t2", "E1\tA1BG\t0\t1\nE2\tTP53\t4\t5\nE3\tLYZ\t1\t2"])
def test_other_tables_without_a_header_are_refused(file, text):
    with pytest.raises(ValueError, match="no header"):
        scb.io.read_bulk(file(text))


def test_blank_names_over_the_first_columns(file):
    bulk = scb.io.read_bulk(file("\t\ta.bam\nE1\tTP53\t4\nE2\tLYZ\t5\nE3\tCD3E\t0\n"))
    assert bulk.to_df().to_dict("index") == {"a.bam": {"E1": 4, "E2": 5, "E3": 0}}


def test_a_gct_files_annotations_are_neither_genes_nor_samples(file):
    text = "#1.3\n2\t2\t1\t2\nid\tscore\ta\tb\nage\tna\t40\t50\narm\tna\tx\ty\nG1\t7\t1\t2\nG2\t8\t3\t4\n"
    assert scb.io.read_bulk(file(text, "a.gct")).to_df().to_dict("list") == {"G1": [1, 2], "G2": [3, 4]}
