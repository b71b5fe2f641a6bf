"""DataFrames in forms that h5ad, zarr and h5mu save, and that every supported anndata reads back."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._labels import as_text, encode, text_index
from ..._messages import listing, warn


def pack_table(frame: pd.DataFrame) -> dict[str, Any]:
    """A table as numeric arrays and one JSON text, so that no label is a key and no dtype is left to anndata."""
    arrays: dict[str, np.ndarray] = {}
    layout = {
        "names": _pack(frame.columns, arrays),
        "index": _pack(frame.index, arrays),
        "index_name": frame.index.name,
        "columns": [_pack(column, arrays) for _, column in frame.items()],
    }
    return {"layout": json.dumps(layout, default=_jsonable), **arrays}


def unpack_table(packed: Mapping[str, Any]) -> pd.DataFrame:
    """The table that `pack_table` was given. Objects that JSON has no form for come back as their text."""
    layout = json.loads(packed["layout"])
    index = _unpack(layout["index"], packed).rename(layout["index_name"])
    columns = [_unpack(column, packed) for column in layout["columns"]]
    frame = pd.DataFrame(
        {place: pd.Series(column, dtype=column.dtype) for place, column in enumerate(columns)}, range(len(index))
    )
    frame.index, frame.columns = index, _unpack(layout["names"], packed)
    return frame


def pack_counts(counts: pd.DataFrame) -> dict[str, Any]:
    """A samples × cell types table as the entries `labels` and `counts` of a slot."""
    return {"labels": json.dumps([list(counts.index), list(counts.columns)]), "counts": np.array(counts)}


def unpack_counts(slot: Mapping[str, Any]) -> pd.DataFrame:
    """The table that `pack_counts` was given."""
    return pd.DataFrame(np.asarray(slot["counts"]), *map(text_index, json.loads(slot["labels"])))


def _pack(values: pd.Series | pd.Index, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    def keep(array: np.ndarray) -> str:
        name = f"array_{len(arrays)}"
        arrays[name] = np.array(array)
        return name

    dtype = values.dtype
    if isinstance(values, pd.RangeIndex):
        return {"range": [values.start, values.stop, values.step]}
    if isinstance(dtype, pd.CategoricalDtype):
        codes = keep(values.array.codes)
        return {"codes": codes, "categories": _pack(dtype.categories, arrays), "ordered": bool(dtype.ordered)}
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        array = values.to_numpy()
        return {"array": keep(array.view(np.int64) if dtype.kind in "mM" else array), "dtype": str(dtype)}
    listed = [None if missing else value for value, missing in zip(values.astype(object), pd.isna(values), strict=True)]
    # pandas 2 and 3 disagree on what "str" means, and other extension types may need a library to be read.
    is_portable = str(dtype).startswith(("Int", "UInt", "Float", "boolean", "datetime64")) or str(dtype) == "string"
    return {"values": listed, "dtype": str(dtype) if is_portable else "text" if str(dtype) == "str" else "object"}


def _unpack(layout: Mapping[str, Any], arrays: Mapping[str, Any]) -> pd.Index:
    if "range" in layout:
        return pd.RangeIndex(*layout["range"])
    if "codes" in layout:
        categories = _unpack(layout["categories"], arrays)
        return pd.Index(pd.Categorical.from_codes(np.array(arrays[layout["codes"]]), categories, layout["ordered"]))
    if "array" in layout:
        array = np.array(arrays[layout["array"]]).astype(layout["dtype"])
        return pd.Index(array.astype(np.float32) if array.dtype == np.float16 else array)
    values = [tuple(value) if isinstance(value, list) else value for value in layout["values"]]
    dtype = pd.Index(["text"]).dtype if layout["dtype"] == "text" else layout["dtype"]
    return pd.Index(values, dtype=dtype, tupleize_cols=False)


def _jsonable(value: object) -> object:
    return value.item() if isinstance(value, np.number | np.bool_) else as_text(value)


def annotation_table(frame: pd.DataFrame) -> pd.DataFrame:
    """A table fit to be `obs` or `var`: numbers stay numbers, and all else becomes categories of text."""
    given = text_index(frame.columns)
    names = text_index("index" if name == "_index" else name.replace("/", "_") for name in given)
    if not names.is_unique:
        raise ValueError(f"More than one column is named {listing(names[names.duplicated()])}. Rename them.")
    if (renamed := names != given).any():
        warn(f"AnnData cannot save columns named {listing(given[renamed])}: they are now {listing(names[renamed])}.")
    columns = {name: _savable(column) for name, (_, column) in zip(names, frame.items(), strict=True)}
    return pd.DataFrame(columns, index=text_index(frame.index), columns=names)


def _savable(column: pd.Series) -> np.ndarray | pd.api.extensions.ExtensionArray:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical and column.cat.categories.dtype in (np.int64, np.float64, np.bool_):
        return column.array.copy()
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return column.astype("boolean").array if column.hasnans else column.to_numpy(bool)
    if kind == "integer" and not column.hasnans:
        return column.to_numpy(np.int64)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, labels = encode(column if column.dtype != object else column.map(str, na_action="ignore"))
    return pd.Categorical.from_codes(codes, labels, ordered=is_categorical and column.cat.ordered)
