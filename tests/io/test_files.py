import gzip
import zipfile

import openpyxl
import pandas as pd
import pytest

import sccomp_bayes as scb
from sccomp_bayes._limits import LIMITS

TEXT = "sample,B,T\ns1,10,20\ns2,30,45\n"
COUNTS = {"B": {"s1": 10, "s2": 30}, "T": {"s1": 20, "s2": 45}}
ROWS = [["sample", "B", "T"], ["s1", 10, 20], ["s2", 30, 45]]


def read(path, **options):
    return scb.io.read_abundance(path, **options).to_df().to_dict()


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def test_zip_xls_and_text_that_is_called_xls(file, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", TEXT)
        archive.writestr("__MACOSX/._a.csv", "\0")
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("counts")
    for i, row in enumerate(ROWS):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    book.save(tmp_path / "a.xls")
    for path in [tmp_path / "a.zip", tmp_path / "a.xls", file(TEXT, "b.xls")]:
        assert read(path) == COUNTS
    with pytest.raises(ValueError, match=r"c\.xls is damaged"):
        read(file((tmp_path / "a.xls").read_bytes()[:700], "c.xls"))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "xlsx"])
def test_damaged_files_are_named(file, tmp_path, suffix):
    packed = gzip.compress(TEXT.encode() * 9)
    cut = workbook(tmp_path / "whole.xlsx").read_bytes()[:900]
    for damaged in [cut] if suffix == "xlsx" else [packed[:-9], packed[:12] + b"\xff" * 9 + packed[21:]]:
        with pytest.raises(ValueError, match=rf"a\.{suffix} is damaged"):
            read(file(damaged, f"a.{suffix}"))


def test_a_far_cell_in_a_workbook(tmp_path):
    assert read(workbook(tmp_path / "a.xlsx", XFD50000=" ")) == COUNTS


def test_numbers_typed_as_text_in_a_workbook(tmp_path):
    path = workbook(tmp_path / "a.xlsx", B2="4.100")
    with pytest.raises(ValueError, match=r"'4\.100'.*decimal="):
        read(path)
    assert read(path, decimal=",")["B"] == {"s1": 4100, "s2": 30}
    assert scb.io.read_bulk(workbook(tmp_path / "b.xlsx", B2=4.125), decimal=",").X[0, 0] == 4.125


@pytest.mark.parametrize("limit", [name for name in LIMITS if name.endswith(("file", "workbook"))])
def test_each_limit_is_checked(file, tmp_path, monkeypatch, limit):
    path = workbook(tmp_path / "a.xlsx") if "workbook" in limit else file(gzip.compress(TEXT.encode()), "a.csv.gz")
    monkeypatch.setitem(LIMITS, limit, 2)
    with pytest.raises(ValueError, match=f"{limit} are more than the limit"):
        (scb.io.read_bulk if "expression" in limit else read)(path)


def test_a_large_file_is_never_held_as_text(file, monkeypatch):
    monkeypatch.setitem(LIMITS, "values in another file", 100)
    text = "gene,a,b,c,d,e,symbol\n" + "".join(f"g{k},1,2,3,4,5,x\n" for k in range(200))
    assert scb.io.read_bulk(file(text)).shape == (5, 200)
    with pytest.raises(ValueError, match="large, and has text"):
        scb.io.read_bulk(file(text + "last,1,2,3,4,five,x"))


def test_two_files_in_two_encodings(file):
    counts = file(TEXT.replace("B", "naïve").encode("cp1252"))
    table = scb.io.read_abundance(counts, file("sample,arm\ns1,Sjögren\ns2,none", "b.csv"), encoding="cp1252")
    assert (table.var_names[0], table.obs["arm"].iloc[0]) == ("naïve", "Sjögren")


def test_quotes_as_r_escapes_them(file):
    assert list(read(file('"B \\"naive\\" 1"\t"T"\n"s1"\t10\t20\n"s2"\t30\t45\n'))) == ['B "naive" 1', "T"]
    obs = scb.io.read_abundance(file(TEXT), file('id,folder\ns1,"C:\\a\\"\ns2,C:\\b', "b.csv")).obs
    assert obs["folder"].tolist() == ["C:\\a\\", "C:\\b"]


@pytest.mark.parametrize(
    "head",
    [
        "#Specimen\tClass\n#STRING\tSTRING\n#1\t1\nPATIENT\tarm\n",
        "#SampleID\tarm\n#q2:types\tcategorical\n",
        "# id\tarm\n",
    ],
)
def test_comments_as_wide_as_the_table(file, head):
    obs = scb.io.read_abundance(pd.DataFrame(COUNTS), file(head + "s1\tx\ns2\ty\n")).obs
    assert obs.to_dict("list") == {"arm": ["x", "y"]}


@pytest.mark.parametrize(
    ("separator", "late", "value"),
    [(";", "0,5", 0.5), ("\t", "1.5", 1.5), (",", '"1,234.5"', 1234.5), (";", "1.000", None)],
)
def test_wide_tables_whose_marks_first_appear_far_down(file, separator, late, value):
    rows = [["gene", *"abcdef"], *([f"g{k}", *"123456"] for k in range(200)), ["last", *"12345", late]]
    path = file("\n".join(map(separator.join, rows)))
    if value is None:
        with pytest.raises(ValueError, match="decimal="):
            scb.io.read_bulk(path)
    else:
        assert scb.io.read_bulk(path).X[:, -1].tolist() == [1, 2, 3, 4, 5, value]
