from pathlib import Path

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest

import sccomp_bayes as scb
from sccomp_bayes._slots.container import read_slot, seal, store

RELEASED = Path(__file__).parents[1] / "stored" / "format_1"
SLOT = {
    "text": '["NK/T", "é"]',
    "names": np.array(["NK/T", "é"], object),
    "list": [1.5, 2.0],
    "scalars": {"count": 3, "share": np.float32(0.1), "flag": True, "nothing": None, "one": np.array([7])},
    "empty": {"dict": {}, "array": np.zeros((0, 3))},
    "draws": np.asfortranarray(np.array([[1, np.nan, 3], [4, 5, 6]], np.float32)),
}


def stored(rows=range(4), slot=SLOT):
    data = ad.AnnData(obs=pd.DataFrame(index=[f"s{row}" for row in rows]))
    store(data, None, [seal("fit", slot, made_by="tl.fit", obsm={"X_fit": np.add.outer(rows, [0.5, np.nan, 2])})])
    return data


def test_a_whole_result_survives_every_format(tmp_path):
    stored().write_h5ad(tmp_path / "a.h5ad")
    stored().write_zarr(tmp_path / "a.zarr")
    mudata.MuData({"bulk": stored()}).write_h5mu(tmp_path / "a.h5mu")
    for data in [
        ad.read_h5ad(tmp_path / "a.h5ad", backed="r"),
        ad.read_zarr(tmp_path / "a.zarr"),
        ad.experimental.read_lazy(tmp_path / "a.zarr"),
        mudata.read_h5mu(tmp_path / "a.h5mu"),
        stored()[[3, 1]],
        ad.concat([stored([0, 1]), stored([5])], uns_merge="same"),
    ]:
        assert read_slot(data, "fit", "tl.fit")[1]["text"] == SLOT["text"]


def test_the_checksum_is_part_of_the_format():
    assert stored().uns["fit"]["checksum"] == 252242910


@pytest.mark.parametrize(
    "change",
    [{"text": ""}, {"draws": np.zeros((2, 3), np.float32)}, {"scalars": {}}, {"format_version": 0}, {"list": None}],
)
def test_a_changed_entry_is_refused(change):
    data = stored()
    data.uns["fit"].update(change)
    with pytest.raises(ValueError, match=r"damaged.*tl\.fit"):
        read_slot(data, "fit", "tl.fit")


def test_changed_and_foreign_rows_are_named():
    data, other = stored(), stored([9], {**SLOT, "text": "other"})
    with pytest.raises(ValueError, match="merged from objects with different results"):
        read_slot(ad.concat([data, other], uns_merge="same"), "fit", "tl.fit")
    with pytest.raises(ValueError, match="samples 's9' does not belong"):
        read_slot(ad.concat([data, other], uns_merge="first"), "fit", "tl.fit")
    data.obsm["X_fit"][2] = 0
    with pytest.raises(ValueError, match="samples 's2' does not belong"):
        read_slot(data, "fit", "tl.fit")


def test_tables_of_different_cell_types_can_be_joined():
    parts = [scb.io.read_abundance(pd.DataFrame({"B": [4], name: [7]}, [name.lower()])) for name in ["T", "NK"]]
    joined = scb.get.abundance(ad.concat(parts, join="outer", fill_value=0, uns_merge="same"))
    assert joined.to_df().to_dict("list") == {"B": [4, 4], "NK": [0, 7], "T": [7, 0]}


@pytest.mark.parametrize("model", ["robust", "published"])
@pytest.mark.parametrize(
    "piece",
    ["effects/array_0", "effects/array_1", "effects/array_2", "flat/coef/present", "flat/coef/values", "intercept"],
)
def test_format_1_is_refused_once_a_piece_reads_as_zeros(model, piece):
    data = ad.read_h5ad(RELEASED / f"{model}.h5ad")
    entry = data.uns["dm_regression"]
    for name in piece.split("/"):
        entry = entry[name]
    entry[:] = 0
    with pytest.raises(ValueError, match="damaged"):
        scb.get.effects(data)


def test_a_deconvolution_of_format_1_is_refused_once_a_row_reads_as_zeros():
    data = ad.read_h5ad(RELEASED / "blend_robust.h5ad")
    data.obsm["X_blend"][2] = 0
    with pytest.raises(ValueError, match="damaged"):
        scb.get.fractions(data)
