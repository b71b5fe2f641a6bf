"""Which columns are cell types, and which rows are samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sccomp_bayes as scb

pytestmark = pytest.mark.filterwarnings("error::sccomp_bayes.DataWarning")


def study(n_samples=12, n_types=6, seed=0, cells=3000, noise=0.3, spread=1.0):
    rng = np.random.default_rng(seed)
    weights = np.exp(np.linspace(spread, -spread, n_types) + rng.normal(0, noise, (n_samples, n_types)))
    counts = rng.multinomial(cells, weights / weights.sum(axis=1, keepdims=True))
    return pd.DataFrame(counts, [f"s{k}" for k in range(n_samples)], [f"t{k}" for k in range(n_types)])


COUNTS = study()
UNGATED = np.random.default_rng(1).uniform(1.02, 1.15, len(COUNTS))


def assert_is(table, counts=COUNTS):
    assert table.to_df().to_dict("split") == counts.to_dict("split")


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Lymphoid", COUNTS["t1"] + COUNTS["t3"], "sum of 't1', 't3'"),
        ("T", (COUNTS[["t0", "t2", "t3"]].sum(axis=1) * UNGATED).round(), "sum of 't0', 't2', 't3', and a few"),
        ("Live", (COUNTS.sum(axis=1) * UNGATED**2).round(), "sum of 't0'.*a few more"),
        ("Total events", np.arange(12) ** 2 * 700 + 5000, "a total"),
        ("Age (years)", np.arange(12) * 3 + 30, "fact about"),
        ("mouse_id", np.arange(12) * 7, "fact about"),
        ("nr", np.arange(12) + 5, "numbers the rows"),
    ],
)
def test_a_column_that_is_no_cell_type_is_refused_until_the_user_decides(file, name, values, reason):
    table = COUNTS.assign(**{name: values})
    path = file(table.to_csv())
    with pytest.raises(ValueError, match=f"{reason}.*exclude=") as refusal:
        scb.io.read_abundance(path)
    assert f"`exclude=[{name!r}]`" in str(refusal.value)
    assert_is(scb.io.read_abundance(path, exclude=name))
    assert_is(scb.io.read_abundance(path, columns=table.columns), table)


def test_parent_gates_are_found_with_fewer_samples_than_types():
    counts = study(10, 30)
    gates = {"A": counts.iloc[:, :3].sum(axis=1), "B": counts.iloc[:, [7, 12, 20, 29]].sum(axis=1)}
    with pytest.raises(ValueError, match=r"exclude=\['A', 'B'\]"):
        scb.io.read_abundance(counts.assign(**gates))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.integers(2, 40),
    st.integers(2, 30),
    st.integers(0, 999),
    st.sampled_from([30, 300, 30_000]),
    st.sampled_from([0, 0.1, 0.5]),
    st.sampled_from([0, 1, 4]),
)
def test_true_counts_raise_no_alarm(n_samples, n_types, seed, cells, noise, spread):
    counts = study(n_samples, n_types, seed, cells, noise, spread)
    assert_is(scb.io.read_abundance(counts), counts)


def test_counts_and_covariates_in_one_file(file):
    path = file(COUNTS.assign(crp=np.arange(12) ** 2, arm=["a", "b"] * 6).to_csv())
    with pytest.raises(ValueError, match=r"text in 'arm'.*columns="):
        scb.io.read_abundance(path, path)
    with pytest.raises(ValueError, match="'crp' is a column of `samples` too"):
        scb.io.read_abundance(path, pd.DataFrame({"crp": 1}, COUNTS.index), exclude="arm")
    table = scb.io.read_abundance(path, path, columns=COUNTS.columns)
    assert_is(table)
    assert table.obs["crp"].tolist()[-1] == 121
    with pytest.raises(KeyError, match="`columns` has 'T0'"):
        scb.io.read_abundance(path, columns=["T0", "t1"])


def test_margins_that_both_name_and_numbers_show_are_left_out(file):
    footer = COUNTS.agg(["mean", "std"]).round(1).set_axis(["Mean", "SD"])
    margins = COUNTS.assign(Sum=COUNTS.sum(axis=1))
    for table in [pd.concat([COUNTS, footer]), pd.concat([margins, margins.sum().to_frame("Sum").T])]:
        with pytest.warns(scb.DataWarning, match="left out"):
            assert_is(scb.io.read_abundance(file(table.to_csv())))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Mittelwert", COUNTS.mean().round(), "mean of the rows above"),
        ("controls", COUNTS[7:].sum(), "sum of 's7', 's8'"),
        ("Mean of controls", COUNTS[:5].mean().round(), "named like a summary"),
    ],
)
def test_a_row_that_is_no_sample_is_refused_until_the_user_decides(name, values, reason):
    table = pd.concat([COUNTS, values.to_frame(name).T])
    with pytest.raises(ValueError, match=f"{name!r} is .*{reason}"):
        scb.io.read_abundance(table)
    assert_is(scb.io.read_abundance(table, exclude=[name]))
    assert_is(scb.io.read_abundance(table, rows=table.index), table)


def test_initials_are_samples():
    counts = COUNTS.rename(index={"s3": "SD", "s11": "Max"})
    assert_is(scb.io.read_abundance(counts), counts)


def test_row_numbers_with_gaps_before_numeric_ids(file):
    table = COUNTS.set_axis(range(3, 27, 2))
    table.insert(0, "sample_id", range(101, 113))
    for source in [table, file(table.to_csv())]:
        assert_is(scb.io.read_abundance(source), COUNTS.set_axis([str(k) for k in range(101, 113)]))


def test_ids_under_an_unknown_name_after_row_numbers_are_refused():
    table = COUNTS.set_axis(range(3, 27, 2))
    table.insert(0, "pnr", np.arange(12) ** 2 + 100)
    with pytest.raises(ValueError, match="'pnr' looks like the samples' ids"):
        scb.io.read_abundance(table)


def test_long_tables(file):
    counts = COUNTS.mask(COUNTS < 150, 0).set_axis(list("012345"), axis=1)
    long = counts.rename_axis(index="Var2", columns="Var1").T.stack().rename("Freq").reset_index()
    seurat = file(long.set_axis(range(1, len(long) + 1)).to_csv(quoting=2))
    with pytest.raises(ValueError, match=r"long=\['Var2', 'Var1', 'Freq'\]"):
        scb.io.read_abundance(seurat)
    assert_is(scb.io.read_abundance(seurat, long=["Var2", "Var1", "Freq"]), counts)
    assert_is(scb.io.read_abundance(seurat, pd.DataFrame({"x": 1}, counts.index)), counts)
    without_zeros = long[long["Freq"] > 0].set_axis(["seurat_clusters", "orig.ident", "n"], axis=1)
    assert_is(scb.io.read_abundance(without_zeros), counts)
    assert_is(
        scb.io.read_abundance(file(without_zeros.iloc[:, ::-1].to_csv()), long=["orig.ident", "seurat_clusters", "n"]),
        counts,
    )
    assert scb.io.read_abundance(file("n,cell_type,sample\n4,B,s1\n5,T,s1\n7,T,s2")).X.tolist() == [[4, 5], [0, 7]]
    with pytest.raises(ValueError, match="differ only in case or spacing"):
        scb.io.read_abundance(file("n,cell_type,sample\n4,B,s1\n5,T,s1\n6,b,s2\n7,T,s2"))
    with pytest.raises(ValueError, match="several rows for 's0' and '0'"):
        scb.io.read_abundance(pd.concat([without_zeros] * 2))
