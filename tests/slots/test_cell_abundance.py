import warnings

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sccomp_bayes as scb
from sccomp_bayes._slots.read.obs import obs_column, obs_frame
from sccomp_bayes._slots.store.abundance import read_abundance

pytestmark = pytest.mark.filterwarnings("error::sccomp_bayes.DataWarning")
COUNTS = [[1, 2], [3, 0], [1, 1]]


def cells(**columns):
    obs = pd.DataFrame(columns)
    return ad.AnnData(np.ones((len(obs), 2), np.float32), obs=obs.rename(index=lambda row: f"c{row}"))


@pytest.fixture
def adata():
    adata = cells(
        sample=pd.Categorical(["s1"] * 3 + ["s2"] * 3 + ["s3"] * 2),
        patient=pd.Categorical(["p1"] * 6 + ["p2"] * 2),
        cell_type=pd.Categorical(["B", "NK/T", "NK/T", "B", "B", "B", "B", "NK/T"]),
        region=pd.Categorical(["a", "b", "a", "a", "a", "a", "b", "b"]),
    )
    adata.uns["patient_metadata"] = pd.DataFrame({"age": [30, 99, 20, 10]}, index=["s3", "other", "s2", "s1"])
    return adata


def counted(data, *keys, **options):
    scb.tl.cell_abundance(data, *(keys or ("sample", "cell_type")), **options)
    return scb.get.abundance(data, mod=options.get("mod"))


def test_counts_and_covariates(adata):
    table = counted(adata)
    assert table.X.tolist() == COUNTS
    assert list(table.var_names) == ["B", "NK/T"]
    assert table.obs.to_dict("list") == {
        "sample": ["s1", "s2", "s3"],
        "patient": ["p1", "p1", "p2"],
        "age": [10, 20, 30],
    }
    assert read_abundance(adata).varying == {"region": ("s1",)}


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.text(max_size=4), min_size=2, max_size=5, unique=True), st.integers(0, 99))
def test_any_labels_in_any_order_are_counted_as_pandas_counts_them(labels, seed):
    rng = np.random.default_rng(seed)
    labels = [label.replace("\0", "0") for label in labels]  # pandas hashes text only up to a null character
    adata = cells(sample=rng.choice(labels, 60), cell_type=rng.choice(labels, 60))
    with warnings.catch_warnings(action="ignore", category=scb.DataWarning):
        scb.tl.cell_abundance(adata, "sample", "cell_type")
    found = scb.get.abundance(adata[rng.permutation(60)]).to_df()
    expected = pd.crosstab(adata.obs["sample"], adata.obs["cell_type"])
    assert found.shape == expected.shape
    assert (found.loc[expected.index, expected.columns].to_numpy() == expected.to_numpy()).all()


def test_a_difference_in_the_last_of_many_cells_is_seen():
    sample = np.arange(140_000) % 300
    adata = cells(sample=sample, cell_type=np.arange(140_000) % 7, dose=sample * 0.5, late=sample * 0.5)
    adata.obs.loc["c139999", "late"] = np.nan
    table = counted(adata)
    assert (pd.crosstab(adata.obs["sample"], adata.obs["cell_type"]).to_numpy() == table.X).all()
    assert table.obs["dose"].tolist() == [0.5 * number for number in range(300)]
    assert read_abundance(adata).varying["late"] == (str(139_999 % 300),)


@pytest.mark.parametrize("dtype", ["object", "string", "category", "Int64", "Float64", "float64"])
def test_dtypes_of_labels_and_covariates(dtype):
    def column(values):
        texts = [None if value is None else str(value) for value in values]
        return pd.Series(texts if dtype in ("object", "string") else values, dtype=dtype)

    adata = cells(
        sample=column([10, 10, 9, 9, None, 9]),
        cell_type=column([1, 2, 1, 1, 1, None]),
        arm=column([5, 5, None, None, 1, 1]),
    )
    with pytest.warns(scb.DataWarning, match="2 of 6 cells lack a label"):
        table = counted(adata, metadata=pd.DataFrame({"age": [1, 2]}, index=[10, 9]))
    assert table.to_df().to_dict("index") == {"9": {"1": 2, "2": 0}, "10": {"1": 1, "2": 1}}
    assert table.obs["age"].tolist() == [2, 1]
    assert table.obs["arm"].isna().tolist() == [True, False]


def test_unused_categories_are_left_out_even_past_the_limit(adata):
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.add_categories([f"t{k}" for k in range(3000)])
    adata.obs["sample"] = adata.obs["sample"].cat.set_categories(["s0", "s1", "s2", "s3"])
    assert counted(adata).X.tolist() == COUNTS


def test_small_samples_are_dropped_and_named(adata):
    with pytest.warns(scb.DataWarning, match=r"fewer than 3 cells.*'s3'"):
        assert counted(adata, min_cells=3).X.tolist() == COUNTS[:2]


def test_several_sample_keys_and_metadata_by_patient(adata):
    metadata = pd.DataFrame({"patient": ["p2", "p1", "p1"], "sex": ["f", "m", "m"]})
    table = counted(adata, ["sample", "region"], "cell_type", metadata=metadata, metadata_key="patient")
    assert table.obs["sex"].to_dict() == {"s1_a": "m", "s1_b": "m", "s2_a": "m", "s3_b": "f"}
    assert table.X.tolist() == [[1, 1], [0, 1], [3, 0], [1, 1]]

    adata.obs.loc[adata.obs["sample"] == "s2", "patient"] = "p2"
    assert scb.get.abundance(adata).obs.loc["s2_a", "sex"] == "f"

    by_both = pd.DataFrame({"region": list("baab"), "sample": ["s3", "s2", "s1", "s1"], "dose": [4, 3, 1, 2]})
    for metadata in [by_both, by_both.set_index(["region", "sample"])]:
        assert counted(adata, ["sample", "region"], "cell_type", metadata=metadata).obs["dose"].tolist() == [1, 2, 3, 4]


def test_joined_names_cannot_collide():
    adata = cells(a=["x_y", "x_y", "x"], b=["z", "z", "y_z"], cell_type=list("BTB"))
    with pytest.raises(ValueError, match="same name, 'x_y_z'"):
        counted(adata, ["a", "b"], "cell_type")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cell_type_key": "celltype"}, KeyError, "Did you mean 'cell_type'"),
        ({"cell_type_key": "sample"}, ValueError, "both"),
        ({"sample_key": []}, TypeError, "sample_key"),
        ({"min_cells": 9}, ValueError, "No sample has 9"),
        ({"min_cells": 0.5}, ValueError, "min_cells"),
        ({"key_added": "a/b"}, ValueError, "without '/'"),
        ({"metadata": "clinical"}, KeyError, "patient_metadata"),
        ({"metadata": pd.DataFrame({"age": [1, 2, 3]})}, ValueError, "only to number its rows"),
        ({"metadata": pd.DataFrame({"age": [1, 2]}, ["s1", "s2"])}, ValueError, "no row for 's3'"),
        ({"metadata": pd.DataFrame({"age": [1, 2, 3, 4]}, ["s1", "s2", "s3", "s1"])}, ValueError, "'s1'.*'age'"),
        ({"metadata": pd.DataFrame({"patient": ["p1"] * 3}, ["s1", "s2", "s3"])}, ValueError, "'patient' for 's3'"),
        ({"metadata_key": "region"}, ValueError, "'region' has several values within the samples 's1'"),
        ({"metadata_key": "patient", "metadata": False}, ValueError, "no table to join"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(adata, options, error, message):
    with pytest.raises(error, match=message):
        scb.tl.cell_abundance(adata, **{"sample_key": "sample", "cell_type_key": "cell_type", **options})
    assert list(adata.uns) == ["patient_metadata"]


def test_cell_names_are_not_samples(adata):
    adata.obs["barcode"] = adata.obs_names
    with pytest.raises(ValueError, match="single cell"):
        counted(adata, "barcode", "cell_type")


def test_an_unprepared_object_is_refused(adata):
    with pytest.raises(KeyError, match="cell_abundance"):
        scb.get.abundance(adata)


def test_the_genes_of_counted_cells_are_not_read_as_a_table(adata):
    counted(adata)
    with pytest.raises(ValueError, match="holds genes"):
        scb.io.read_abundance(adata)


def test_a_missing_label_turned_to_text_is_pointed_out():
    with pytest.warns(scb.DataWarning, match="'nan' is counted as a label"):
        assert list(counted(cells(sample=["a", "a"], cell_type=["B", "nan"])).var_names) == ["B", "nan"]


def test_stale_counts_are_refused(adata):
    counted(adata)
    relabelled, renamed, unlabelled = adata.copy(), adata.copy(), adata.copy()
    relabelled.obs.loc["c3", "cell_type"] = "NK/T"
    renamed.obs["cell_type"] = renamed.obs["cell_type"].cat.rename_categories({"B": "Plasma"})
    del unlabelled.obs["cell_type"]
    doubled = ad.concat([adata, adata], index_unique="-", uns_merge="same")
    for changed in [adata[1:], adata[:6].copy(), adata[:0], relabelled, renamed, unlabelled, doubled]:
        with pytest.raises(ValueError, match=r"cell_abundance` again"):
            scb.get.abundance(changed)


def test_harmless_changes_are_followed(adata):
    counted(adata)
    adata = adata[::-1, :1].copy()
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.reorder_categories(["NK/T", "B"])
    adata.obs["bmi"] = adata.obs["sample"].map({"s1": 21.0, "s2": 22.0, "s3": 23.0}).astype(float)
    adata.uns["patient_metadata"].loc["s1", "age"] = 11
    table = scb.get.abundance(adata)
    assert table.X[:, ::-1].tolist() == COUNTS
    assert table.obs[["bmi", "age"]].to_numpy().tolist() == [[21, 11], [22, 20], [23, 30]]
    del adata.uns["patient_metadata"]
    assert scb.get.abundance(adata).obs["age"].tolist() == [10, 20, 30]


def test_a_column_in_obs_and_metadata_keeps_its_chosen_baseline(adata):
    adata.obs["patient"] = adata.obs["patient"].cat.reorder_categories(["p2", "p1"])
    adata.uns["patient_metadata"]["patient"] = ["p2", "p9", "p1", "p1"]
    assert list(counted(adata).obs["patient"].cat.categories) == ["p2", "p1"]


def test_colours_follow_the_table(adata):
    adata.uns["cell_type_colors"] = ["#ff0000", "#00ff00"]
    assert read_abundance(counted(adata)[:, ["NK/T"]][[0, 2]][:1]).colors == {"NK/T": "#00ff00"}


def test_copy_and_views_leave_the_original_alone(adata):
    assert scb.get.abundance(scb.tl.cell_abundance(adata, "sample", "cell_type", copy=True)).X.tolist() == COUNTS
    with pytest.warns(ad.ImplicitModificationWarning):
        assert counted(adata[:6]).X.tolist() == COUNTS[:2]
    assert "abundance" not in adata.uns


def test_backed_and_lazy_files(adata, tmp_path):
    adata.uns["cell_type_colors"] = ["#ff0000", "#00ff00"]
    adata.write_h5ad(tmp_path / "raw.h5ad")
    table = counted(adata)
    for name, data in [("cells", adata), ("table", table)]:
        data.write_zarr(tmp_path / f"{name}.zarr")
        data.write_h5ad(tmp_path / f"{name}.h5ad")
        for opened in [
            ad.experimental.read_lazy(tmp_path / f"{name}.zarr"),
            ad.read_h5ad(tmp_path / f"{name}.h5ad", "r"),
        ]:
            found = scb.get.abundance(opened)
            assert (found.X.tolist(), found.obs["age"].tolist()) == (COUNTS, [10, 20, 30])
            assert found.var["color"].tolist() == ["#ff0000", "#00ff00"]
    backed = ad.read_h5ad(tmp_path / "raw.h5ad", backed="r")
    for data in [backed, ad.experimental.read_lazy(tmp_path / "raw.h5ad")]:
        assert counted(data).obs["age"].tolist() == [10, 20, 30]
    with pytest.raises(ValueError, match="to_memory"):
        counted(backed[:6])


@pytest.fixture
def mdata(adata):
    protein = ad.AnnData(np.ones((3, 1)), obs=pd.DataFrame({"region": ["z", "z", "z"]}, ["c7", "c1", "c0"]))
    protein.obs["sample"] = ["s3", "s1", "s1"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return md.MuData({"protein": protein.copy(), "rna": adata})


def test_mudata_with_labels_in_one_modality(mdata):
    table = counted(mdata)[["s1", "s2", "s3"]]
    assert (table.X.tolist(), table.obs["age"].tolist()) == (COUNTS, [10, 20, 30])
    assert "abundance" not in mdata["rna"].uns
    assert {"cell_type", "sample", "rna:region", "protein:region"} <= set(obs_frame(mdata))
    with pytest.raises(ValueError, match=r"disagree.*'protein:region'"):
        obs_column(mdata, "region")
    with pytest.raises(ValueError, match="copy"):
        counted(mdata[:3])

    mdata["rna"].obs.loc["c0", "cell_type"] = "NK/T"
    with pytest.raises(ValueError, match="relabelled"):
        scb.get.abundance(mdata)


def test_a_global_column_that_hides_a_relabelled_modality_is_pointed_out(mdata):
    mdata.obs["cell_type"] = mdata["rna"].obs["cell_type"]
    counted(mdata)
    mdata["rna"].obs.loc["c0", "cell_type"] = "NK/T"
    with pytest.warns(scb.DataWarning, match="'rna:cell_type'"):
        scb.get.abundance(mdata)


def test_a_modality_is_counted_on_its_own(mdata):
    assert counted(mdata, mod="rna").X.tolist() == COUNTS
    assert "abundance" not in mdata.uns
    assert scb.get.abundance(mdata).X.tolist() == COUNTS


@pytest.mark.parametrize("suffix", ["h5ad", "zarr", "h5mu"])
def test_awkward_metadata_survives_saving(adata, suffix, tmp_path):
    metadata = pd.DataFrame(
        {
            "CD4/CD8": pd.array([0.5, None, 2.0], "Float64"),
            "mixed": [1, "two", None],
            "text": pd.array(["a", None, "NA"], "string"),
            "smoker": [True, None, False],
            "day": pd.to_datetime(["2024-01-02", None, "2023-05-06"]),
            "band": pd.cut([1, 5, 9], 2),
            7: pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True),
        },
        index=["s1", "s2", "s3"],
    )
    data = md.MuData({"rna": adata}) if suffix == "h5mu" else adata
    with pytest.warns(scb.DataWarning, match=r"'CD4/CD8'.*'CD4_CD8'"):
        table = counted(data, metadata=metadata)
    path = tmp_path / f"saved.{suffix}"
    getattr(data, f"write_{suffix}")(path)
    found = read_abundance({"h5ad": ad.read_h5ad, "zarr": ad.read_zarr, "h5mu": md.read_h5mu}[suffix](path))
    assert found.counts.to_numpy().tolist() == COUNTS
    for name in metadata.columns.drop("band"):
        pd.testing.assert_series_equal(found.covariates[name], metadata[name], check_index_type=False)

    table.write_h5ad(tmp_path / "table.h5ad")
    obs = scb.get.abundance(ad.read_h5ad(tmp_path / "table.h5ad")).obs
    pd.testing.assert_frame_equal(obs, table.obs)
    assert obs["mixed"].tolist()[:2] == ["1", "two"]
    assert list(obs["7"].cat.categories) == ["low", "high"]


def test_two_spellings_of_a_cell_type_are_refused():
    with pytest.raises(ValueError, match="'B', 'B ', which differ only"):
        counted(cells(sample=list("xxyy"), cell_type=["B", "T", "B ", "T"]))


def test_references_point_out_a_missing_label_turned_to_text():
    with pytest.warns(scb.DataWarning, match="'nan' is counted as a label"):
        scb.tl.reference_profiles(cells(cell_type=["B", "T", "nan"]), "cell_type", None, min_cells=1)


def test_the_row_numbers_of_filtered_metadata_are_no_ids():
    adata = cells(sample=[1, 1, 2, 2], cell_type=list("BTBT"))
    metadata = pd.DataFrame({"patient_id": [9, 2, 1], "age": [90, 20, 10]}).query("age < 90")
    with pytest.raises(ValueError, match="seems only to number its rows"):
        counted(adata, metadata=metadata)
    assert counted(adata, metadata=metadata.set_index("patient_id")).obs["age"].tolist() == [10, 20]
    assert counted(adata, metadata=metadata[["age"]].set_axis([2, 1])).obs["age"].tolist() == [10, 20]


def test_unchanged_cells_are_not_counted_again_even_after_saving(tmp_path, monkeypatch):
    adata = cells(sample=["s10", "s10", "s2", "s2"], cell_type=list("TBBB"))
    expected = counted(adata).to_df()
    adata.copy().write_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.setattr("sccomp_bayes._slots.read.cells.check_limit", lambda *_: pytest.fail("They were counted."))
    for data in [adata, ad.read_h5ad(tmp_path / "cells.h5ad")]:
        pd.testing.assert_frame_equal(scb.get.abundance(data).to_df(), expected)
