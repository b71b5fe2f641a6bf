"""Telling a damaged result from a whole one. zarr reads a lost piece of an array as zeros, without a word."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np


def checksum(slot: Mapping[str, Any]) -> int:
    """A checksum of what a slot says, whatever types a file has given its entries."""
    total = 0
    for path, value in _leaves(slot):
        array = np.asarray(value, object if isinstance(value, str) else None)
        if array.size <= 1 or array.dtype.kind not in "biuf":
            content: Any = json.dumps(array.ravel().tolist()).encode()
        else:
            path, content = f"{path} {array.dtype.str} {array.shape}", np.ascontiguousarray(array)
        total = crc32(content, crc32(path.encode(), total))
    return total


def row_checksums(parts: Sequence[np.ndarray], of_slot: int) -> np.ndarray:
    """A column that ties each sample's rows of `parts` to each other and to their slot. It follows the samples."""
    totals = [of_slot] * len(parts[0])
    for part in parts:
        totals = list(map(crc32, np.ascontiguousarray(part, np.float64), totals))
    return np.array(totals, np.float64)[:, None]


def damage_in_format_1(slot: Mapping[str, Any]) -> str | None:
    """The first entry that contradicts itself. Format 1 has no checksum, but a lost piece often shows."""
    leaves = dict(_leaves(slot))
    for path, value in leaves.items():
        folder, _, name = path.rpartition("/")
        if isinstance(value, str):
            is_whole = bool(value) and (not path.endswith("effects/layout") or _are_effects(slot[folder[1:]]))
        elif name == "present":
            values = np.asarray(leaves.get(f"{folder}/values", []))
            is_whole = np.bitwise_count(np.asarray(value)).sum() == len(values) == np.count_nonzero(values)
        else:
            is_never_zero = name in ("counts", "intercept", "parent", "shape", "units") or folder == "/scales"
            is_whole = not is_never_zero or np.size(value) <= 1 or bool(np.any(value))
        if not is_whole:
            return path[1:]
    return None


def _are_effects(table: Mapping[str, Any]) -> bool:
    """Whether the columns of a packed table of effects agree with each other."""
    layout = json.loads(table["layout"])
    places = dict(zip(layout["names"]["values"], layout["columns"], strict=True))
    if any(place["array"] not in table for place in places.values() if "array" in place):
        return False
    column = {name: np.asarray(table[place["array"]]) for name, place in places.items() if "array" in place}
    return bool(
        (column["q_value"][column["ppi"] < 1] > 0).all()
        and (column["ppi"][column["coef"] != 0] > 0).all()
        and np.allclose(column["coef_scaled"], column["coef"] * column["scale"])
        and all(column[name].all() for name in ["scale", "lower_included", "upper_included", "coef_included"])
    )


def _leaves(entry: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(entry, Mapping):
        for name in sorted(entry):
            yield from _leaves(entry[name], f"{path}/{name}")
    elif entry is not None:
        yield path, entry
