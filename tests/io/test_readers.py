import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import sccomp_bayes as scb

pytestmark = pytest.mark.filterwarnings("error::sccomp_bayes.DataWarning")
COUNTS = pd.DataFrame({"B cells": [12, 30, 7], "NA": [1340, 950, 15], "NK/T": [5, 17, 2]}, ["007", "s2", "NA"])
BULK = pd.DataFrame({"007": [1200.5, 4, 88], "L-1": [3, 2500, 0.125], "NA": [0, 1.5, 12]}, ["TP53", "NA", "CD3E"])
SAMPLES = pd.DataFrame({"arm": ["b", "a", "a"], "bmi": [22.5, 31.25, 27.0]}, ["s2", "007", "NA"])
FORMS = {
    "plain": lambda table: table.to_csv(index_label="id"),
    "blank corner": lambda table: table.to_csv(),
    "tabs": lambda table: table.to_csv(sep="\t"),
    "pipes": lambda table: table.to_csv(sep="|"),
    "decimal commas": lambda table: table.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(decimal=","),
    "byte-order mark and CRLF": lambda table: "\ufeff" + table.to_csv(lineterminator="\r\n"),
    "R": lambda table: table.to_csv(sep="\t", index_label=False, quoting=2),
    "R with spaces": lambda table: table.to_csv(sep=" ", index_label=False, quoting=2),
    "R under a title": lambda table: "Table 1\n" + table.to_csv(sep=";", decimal=",", index_label=False),
    "titles": lambda table: "# Study 4, final\nExported by me\n\n" + table.to_csv(index_label="id"),
    "padded title": lambda table: "Study 4,,,\n,,,\n" + table.to_csv(index_label="id"),
    "empty rows": lambda table: table.to_csv().replace("\n", "\n\n,,\n"),
    "empty columns": lambda table: "".join(f",{line},\n" for line in table.to_csv(index_label="id").splitlines()),
    "padded cells": lambda table: table.to_csv().replace(",", " , "),
    "row numbers": lambda table: table.rename_axis("id").reset_index().to_csv(),
    "ids last": lambda table: table.assign(id=table.index).to_csv(index=False),
}


def assert_reads(counts, samples, bulk):
    table = scb.io.read_abundance(counts, samples)
    assert table.to_df().to_dict("split") == COUNTS.to_dict("split")
    assert table.obs.to_dict("list") == {"arm": ["a", "b", "a"], "bmi": [31.25, 22.5, 27.0]}
    for read in [scb.io.read_bulk, scb.io.read_references]:
        assert read(bulk).to_df().T.to_dict("split") == BULK.to_dict("split")


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(file, form):
    assert_reads(*(file(FORMS[form](table), f"{k}.txt") for k, table in enumerate([COUNTS, SAMPLES, BULK])))


def test_gzip_excel_and_frames(file, tmp_path):
    tables = [COUNTS, SAMPLES, BULK]
    assert_reads(*tables)
    assert_reads(*(table.rename_axis("id").reset_index() for table in tables))
    assert_reads(*(table.convert_dtypes() for table in tables))
    assert_reads(*(file(gzip.compress(table.to_csv().encode()), f"{k}.csv.gz") for k, table in enumerate(tables)))
    for k, table in enumerate(tables):
        table.to_excel(tmp_path / f"{k}.xlsx", startrow=2, startcol=1)
    assert_reads(*(tmp_path / f"{k}.xlsx" for k in range(3)))

    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        COUNTS.to_excel(book, sheet_name="counts")
        SAMPLES.to_excel(book, sheet_name="samples")
    with pytest.raises(ValueError, match=r"one sheet.*'counts', 'samples'"):
        scb.io.read_abundance(tmp_path / "both.xlsx")


@pytest.mark.parametrize("form", ["plain", "R", "decimal commas", "titles"])
def test_tables_of_one_column(file, form):
    assert scb.io.read_bulk(file(FORMS[form](BULK[["L-1"]]))).to_df().T.to_dict() == BULK[["L-1"]].to_dict()
    for name in SAMPLES:
        obs = scb.io.read_abundance(COUNTS, file(FORMS[form](SAMPLES[[name]]))).obs
        assert obs.to_dict() == SAMPLES[[name]].to_dict()


@pytest.mark.parametrize(
    ("separator", "late", "value"), [(";", "0,5", 0.5), ("\t", "1.5", 1.5), (",", '"1,234.5"', 1234.5)]
)
def test_numbers_that_first_appear_far_down(file, separator, late, value):
    rows = [["gene", "a", "b"], *([f"g{k}", "1", "2"] for k in range(200)), ["last", "3", late]]
    assert scb.io.read_bulk(file("\n".join(map(separator.join, rows)))).X[:, -1].tolist() == [3, value]


@pytest.mark.parametrize(("text", "decimal"), [("1.000", ","), ("1,000", ".")])
def test_ambiguous_thousands_need_the_decimal_mark(file, text, decimal):
    path = file("sample;B;T\n" + "".join(f"s{k};5;{k}\n" for k in range(99)) + f"last;7;{text}\n")
    with pytest.raises(ValueError, match=f"'{text}'.*decimal="):
        scb.io.read_abundance(path)
    assert scb.io.read_abundance(path, decimal=decimal).X[-1].tolist() == [7, 1000]


def test_other_encodings_are_named(file):
    for encoding in ["cp1252", "utf-16"]:
        path = file("sample,Épi,T\ns1,4,5\n".encode(encoding))
        with pytest.raises(ValueError, match="encoding="):
            scb.io.read_abundance(path)
        assert list(scb.io.read_abundance(path, encoding=encoding).var_names) == ["Épi", "T"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("sample,B,T\n", "no header with rows"),
        ("sample1,4,5\nsample2,6,7\nsample3,8,9", "no header"),
        ("B,T,NK\n4,5,6\n7,8,9", "'B', holds numbers"),
        ("sample,B,T\ns1,4,\ns2,6,7", "missing in row 's1', column 'T'"),
        ("sample,B,T\ns1,4,-5\ns2,6,7", "negative in row 's1', column 'T'"),
        ("sample,B,T\ns1,4,5\ns2,6.5,7", "fractional in row 's2', column 'B'"),
        ("sample,B,T\ns1,4,five\ns2,6,7", "'five'"),
        ("sample,B,T\ns1,0.25,0.75\ns2,1,0", "proportions"),
        ("sample,B,T\ns1,25.5,74.5\ns2,10,90", "percentages"),
        ("sample,B,T,NK\ns1,33,33,33\ns2,10,80,10\ns3,51,25,25", "rounded percentages"),
        ("sample,B,T\ns1,0,0", "Every count is 0"),
        ("sample,B,B\ns1,4,5", "cell type is named 'B'"),
        ("sample,B,T\ns1,4,5\ns1,6,7", "sample is named 's1'"),
        ("sample,arm,B,T\ns1,ctrl,4,5\ns2,case,6,7", "text in 'arm'"),
        ("sample,B,T,n\na,40,50,90\nb,6,70,76\nc,1,200,201\nd,9,9,18", "column 'n' is the sum"),
        ("sample,B,T\ns1,4,5\n,6,7", "names no sample"),
        ("sample,B,T\ns1,4,5\ns2,6,7,8\ns3,1,2", "no name"),
        ("sample,B,T\n" + "".join(f"s{k},4,5\n" for k in range(199)) + "x,1,2,3", "too many fields"),
        ("sample;B;T\ns1;4.5;5,5", "mixes decimal marks"),
    ],
)
def test_bad_counts_are_refused_by_name(file, text, message):
    with pytest.raises(ValueError, match=message):
        scb.io.read_abundance(file(text))


def test_names_that_are_numbers(file):
    table = scb.io.read_abundance(file("donor,0,1\n101,4,5\n7,6,7"), file("age,donor\n7,101\n64,7", "samples.csv"))
    assert table.to_df().to_dict() == {"0": {"101": 4, "7": 6}, "1": {"101": 5, "7": 7}}
    assert table.obs["age"].tolist() == [7, 64]
    numbered = pd.DataFrame({"B": [4, 6], "T": [5, 7]}, ["1", "2"])
    assert scb.io.read_abundance(numbered, file(",donor\n2,1\n1,1")).obs["donor"].tolist() == ["1", "1"]
    with pytest.raises(ValueError, match="both the column 'donor' and the row numbers"):
        scb.io.read_abundance(numbered, file(",donor\n2,1\n1,2"))
    by_entrez = pd.DataFrame({"sample1": [4, 5], "sample2": [6, 7]}, [1, 2])
    for source in [by_entrez, file(by_entrez.to_csv())]:
        assert scb.io.read_bulk(source).to_df().T.to_dict() == by_entrez.rename(index=str).to_dict()


def test_ids_stay_text_and_quantities_become_numbers(file):
    text = "sample,donor,code,PatientID,n_samples,smoker\n007,101,01,1E5,2,TRUE\n"
    text += "s2,102,02,2E3,NA,false\nNA,101,10,3E1,4,True"
    obs = scb.io.read_abundance(COUNTS, file(text)).obs
    assert obs.drop(columns="n_samples").to_dict("list") == {
        "donor": ["101", "102", "101"],
        "code": ["01", "02", "10"],
        "PatientID": ["1E5", "2E3", "3E1"],
        "smoker": [True, False, True],
    }
    np.testing.assert_array_equal(obs["n_samples"], [2, np.nan, 4])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["34", "unknown", "71", "50"], [34, None, 71, 50]),
        (["34", ">89", "71", "50"], ["34", ">89", "71", "50"]),
        (["case", "NA", "", "None"], ["case", None, None, "None"]),
    ],
)
def test_doubtful_covariates_are_left_for_the_regression_to_judge(file, values, expected):
    counts = pd.DataFrame({"B": [1, 2, 3, 4], "T": 9}, [f"s{k}" for k in range(4)])
    path = file(pd.DataFrame({"x": values}, counts.index).to_csv(index_label="sample"))
    column = scb.io.read_abundance(counts, path).obs["x"]
    assert [None if pd.isna(value) else value for value in column] == expected


def test_a_measurement_with_an_ids_word_in_its_name_is_a_number(file):
    obs = scb.io.read_abundance(COUNTS, file("sample,age_donor,hb_donor\n007,30,12\ns2,41,14\nNA,30,15")).obs
    assert obs.to_dict("list") == {"age_donor": [30, 41, 30], "hb_donor": [12, 14, 15]}


def test_samples_are_joined_by_id_only():
    for samples, message in [
        (SAMPLES.reset_index(drop=True), "never by order"),
        (SAMPLES.rename(index={"007": 7}), "no row for '007'"),
        (SAMPLES.set_axis(["NK/T", "B cells", "x"]), "transposed"),
    ]:
        with pytest.raises(ValueError, match=message):
            scb.io.read_abundance(COUNTS, samples)


def test_a_table_can_be_sliced_edited_and_concatenated():
    table = scb.io.read_abundance(COUNTS, SAMPLES)
    table.obs["dose"] = [1, 2, 3]
    table.var["lineage"] = ["b", "other", "t"]
    part = scb.get.abundance(table[["NA", "s2"], ["NK/T", "B cells"]])
    assert (part.X.tolist(), part.obs["dose"].tolist()) == ([[2, 7], [17, 30]], [3, 2])
    assert part.var["lineage"].tolist() == ["t", "b"]

    with pytest.raises(KeyError, match="concat"):
        scb.get.abundance(ad.concat([table[:1], table[1:]]))
    for whole in [
        scb.io.read_abundance(ad.concat([table[:1], table[1:]])),
        ad.concat([table[:1], table[1:]], uns_merge="same"),
    ]:
        pd.testing.assert_frame_equal(scb.get.abundance(whole).to_df(), table.to_df())
    with pytest.raises(ValueError, match="missing in row '007', column 'NK/T'"):
        scb.io.read_abundance(ad.concat([table[:1, :2], table[1:]], join="outer"))
    with pytest.raises(ValueError, match="Transpose"):
        scb.get.abundance(table.T)

    table.X = sparse.csr_matrix(np.array([[0, 0, 0], [1, 2, 3], [4, 5, 6]]))
    with pytest.warns(scb.DataWarning, match=r"without any cells.*'007'"):
        assert scb.get.abundance(table).obs["dose"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [(np.log1p, "fractional"), (lambda x: x / x.sum(axis=1, keepdims=True), "proportions"), (np.negative, "negative")],
)
def test_counts_changed_after_reading_are_refused(change, message):
    table = scb.io.read_abundance(COUNTS)
    table.X = change(table.X)
    with pytest.raises(ValueError, match=message):
        scb.get.abundance(table)


def test_the_table_of_deconvolved_samples_is_valid_until_it_is_changed(tmp_path):
    bulk = scb.datasets.simulated_bulk(n_samples=6)
    references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    scb.tl.blend(bulk, references)
    table = scb.get.abundance(bulk[::-1])
    np.testing.assert_allclose(table.X / table.X.sum(axis=1, keepdims=True), scb.get.fractions(bulk)[::-1])
    assert table.obs["age"].tolist() == bulk.obs["age"].tolist()[::-1]
    table.write_h5ad(tmp_path / "table.h5ad")
    rejoined = scb.io.read_abundance(ad.concat([table[:2], ad.read_h5ad(tmp_path / "table.h5ad")[2:]]))
    np.testing.assert_array_equal(scb.get.abundance(rejoined[:, :4]).X, table.X[:, :4])
    table.X = np.log1p(table.X)
    with pytest.raises(ValueError, match="no longer holds the effective counts"):
        scb.get.abundance(table)


def test_genes_are_not_taken_for_cell_types():
    with pytest.raises(ValueError, match=r"limit.*read_bulk"):
        scb.io.read_abundance(pd.DataFrame(np.ones((2, 3000), int)))


def test_repeated_genes_are_summed(file):
    with pytest.warns(scb.DataWarning, match="1 rows.*'Y_RNA'"):
        bulk = scb.io.read_bulk(file("gene,s1,s2\nY_RNA,3,1\nTP53,9,9\nY_RNA,4,0"))
    assert bulk.to_df().to_dict("list") == {"Y_RNA": [7, 1], "TP53": [9, 9]}


def test_the_tables_of_counting_programs(file):
    feature_counts = (
        "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ta.bam\nG1\t1;1\t5;9\t7;20\t+;+\t15\t3\n"
    )
    assert scb.io.read_bulk(file(feature_counts + "G2\t2\t1\t8\t-\t8\t4\n")).to_df().to_dict("index") == {
        "a.bam": {"G1": 3, "G2": 4}
    }
    gct = scb.io.read_bulk(file("#1.2\n2\t2\nName\tDescription\ta\tb\nE1\tTP53\t1\t2\nE2\tNA\t3\t4\n"))
    assert (gct.X.tolist(), gct.var["Description"].tolist()) == ([[1, 3], [2, 4]], ["TP53", "NA"])
    with pytest.warns(scb.DataWarning, match="'__no_feature'"):
        assert list(scb.io.read_bulk(file("gene,a\nG1,3\n__no_feature,900")).var_names) == ["G1"]
    with pytest.warns(scb.DataWarning, match="'7-Sep'.*dates"):
        scb.io.read_bulk(file("gene,a\nG1,3\n7-Sep,9"))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "lacks a value"), (-1, "negative"), (np.inf, "infinite")])
def test_bad_expression_is_refused_by_name(value, message):
    with pytest.raises(ValueError, match=f"{message}.*'CD3E', column 'L-1'"):
        scb.io.read_bulk(BULK.replace(0.125, value))


def test_reference_names(file):
    obs = scb.io.read_references(file("gene,T|d2,NK|T|d1,B\ng1,1,2,3\ng2,4,5,6")).obs
    assert obs.to_dict("list") == {"cell_type": ["T", "NK|T", "B"], "reference": ["d2", "d1", "reference"]}
    for header, message in [("T,T", "is named 'T'"), ("T,B|", "reference after")]:
        with pytest.raises(ValueError, match=message):
            scb.io.read_references(file(f"gene,{header}\ng1,1,2"))
    with pytest.warns(scb.DataWarning, match=r"'T\.1'"):
        scb.io.read_references(file("gene,T,T.1\ng1,1,2"))


names = st.lists(
    st.text("abNA07 ,;/\"'#.é()", min_size=1, max_size=6).map(str.strip).filter(bool),
    min_size=3,
    max_size=3,
    unique=True,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(names, names, st.sampled_from(",;\t"))
def test_any_label_survives_a_file(tmp_path_factory, samples, cell_types, separator):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    counts = pd.DataFrame(COUNTS.to_numpy(), samples, cell_types)
    counts.to_csv(path, sep=separator, index_label="sample")
    assert scb.io.read_abundance(path).to_df().to_dict("split") == counts.to_dict("split")
