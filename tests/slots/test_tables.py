import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sccomp_bayes._slots.store.tables import pack_table, unpack_table

FRAME = pd.DataFrame(
    {
        "a/b": [1.5, np.nan, np.inf],
        "": np.array([1, 2, 3], np.uint8),
        "flag": [True, False, True],
        "maybe": pd.array([True, None, False], "boolean"),
        "large": pd.array([2**60 + 1, None, 3], "Int64"),
        "text": ["NA", "007", "é/\n"],
        "members": [("B", "NK/T"), ("B",), ()],
        "level": pd.Categorical(["z", None, "a"], ["z", "unused", "a"], ordered=True),
        "dose": pd.Categorical([10, 2, 10], [10, 2]),
        "day": pd.to_datetime(["2024-01-02", None, "2020-01-01"]),
        "instant": pd.to_datetime(["2024-01-02", None, "2020-01-01"], utc=True),
    },
    index=pd.Index(["x/y", "1", "1"], name="n/a"),
)


@pytest.mark.parametrize("frame", [FRAME, FRAME.iloc[:0, :6], FRAME[[]], FRAME.reset_index(drop=True)])
def test_a_table_survives_h5ad_and_zarr(frame, tmp_path):
    adata = ad.AnnData(uns={"table": pack_table(frame)})
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata.write_zarr(tmp_path / "a.zarr")
    for saved in [ad.read_h5ad(tmp_path / "a.h5ad"), ad.read_zarr(tmp_path / "a.zarr")]:
        pd.testing.assert_frame_equal(unpack_table(saved.uns["table"]), frame)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text(), st.lists(st.none() | st.text() | st.integers() | st.booleans() | st.floats(allow_nan=False)))
def test_any_name_and_mixed_values_come_back(name, values):
    found = unpack_table(pack_table(pd.DataFrame({name: pd.Series(values, dtype=object)})))[name].tolist()
    assert [(type(value), value) for value in found] == [(type(value), value) for value in values]


def test_tables_share_no_memory_with_the_slot():
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    packed = pack_table(frame)
    for table in [frame, unpack_table(packed)]:
        table.loc[0, "x"] = 9
    assert unpack_table(packed)["x"].tolist() == [1, 2]
