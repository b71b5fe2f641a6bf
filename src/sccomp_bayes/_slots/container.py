"""AnnData or MuData: which object a call acts on, and where a named entry lives."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from anndata import AnnData

from .._messages import listing
from .integrity import checksum, damage_in_format_1, row_checksums

if TYPE_CHECKING:
    from mudata import MuData

Data: TypeAlias = "AnnData | MuData"
FORMAT_VERSION = 2


def modalities(data: Data) -> Mapping[str, AnnData]:
    """A MuData's modalities; none for an AnnData."""
    return {} if isinstance(data, AnnData) else data.mod


def resolve(data: Data, mod: str | None) -> Data:
    """The object that a call reads and writes: `data` itself, or its modality `mod`."""
    if not isinstance(data, AnnData) and not hasattr(data, "mod"):
        raise TypeError(f"`data` must be an AnnData or a MuData, not {type(data).__name__}. See `scb.io` for tables.")
    if mod is None:
        return data
    if mod not in modalities(data):
        raise KeyError(f"`mod={mod!r}` is not a modality of this object, which has {list(modalities(data))}.")
    return modalities(data)[mod]


def holder_of(data: Data, key: str) -> Data | None:
    """The object whose `uns` has `key`: `data` itself, or the one modality that does."""
    if key in data.uns:
        return data
    holders = {name: modality for name, modality in modalities(data).items() if key in modality.uns}
    if len(holders) > 1:
        raise ValueError(f"The modalities {list(holders)} each have `uns[{key!r}]`. Choose one with `mod=`.")
    return next(iter(holders.values()), None)


def is_result(entry: object, made_by: str) -> bool:
    """Whether an entry of `uns` was written by the call `made_by`."""
    return isinstance(entry, Mapping) and entry.get("made_by") == made_by


def read_slot(data: Data, key: str, made_by: str) -> tuple[Data, Mapping[str, Any]]:
    """The holder of the result `uns[key]`, and that result if it is whole. `made_by` names its maker."""
    holder = holder_of(data, key)
    if holder is None:
        raise KeyError(f"There is no `uns[{key!r}]`. Run `{made_by}` first.")
    slot = holder.uns[key]
    if not is_result(slot, made_by):
        raise ValueError(f"`uns[{key!r}]` is not a result of `{made_by}`. Check `key=`, or run it again.")
    version = slot.get("format_version")
    if version is not None and version > FORMAT_VERSION:
        raise ValueError(f"`uns[{key!r}]` was written by a later release. Upgrade sccomp-bayes to read it.")
    mend = f"Read it from a whole copy of the file, or run `{made_by}` again."
    if version == 1 and "checksum" not in slot:
        if damaged := damage_in_format_1(slot):
            raise ValueError(f"`uns[{key!r}]` is damaged: its entry {damaged!r} has lost values. {mend}")
        for name in {f"X_{key}", f"{key}_weights"}.intersection(holder.obsm):  # shares, which are never all zero
            if made_by == "tl.blend" and not np.asarray(holder.obsm[name]).any(axis=1).all():
                raise ValueError(f"`obsm[{name!r}]` is damaged: some of its rows have lost their values. {mend}")
    elif "checksum" not in slot:
        raise ValueError(
            f"`uns[{key!r}]` has lost entries. It was damaged, or merged from objects with different results, such as "
            f"samples that were deconvolved with different references, genes or settings. Run `{made_by}` again."
        )
    elif checksum({**slot, "checksum": None}) != slot["checksum"]:
        raise ValueError(f"`uns[{key!r}]` is damaged or was edited: it no longer matches its checksum. {mend}")
    elif "obsm_widths" in slot:
        _check_rows(holder, key, slot, mend)
    return holder, slot


def _check_rows(holder: Data, key: str, slot: Mapping[str, Any], mend: str) -> None:
    widths = {**json.loads(slot["obsm_widths"]), f"{key}_checksum": 1}
    if missing := [name for name in widths if name not in holder.obsm]:
        raise KeyError(f"`obsm` has lost {listing(missing)}. {mend}")
    # An outer join with a wider result leaves empty columns behind, also once that result's samples are gone.
    *parts, stored = (np.asarray(holder.obsm[name])[:, :width] for name, width in widths.items())
    if (differs := (row_checksums(parts, int(slot["checksum"])) != stored)[:, 0]).any():
        raise ValueError(
            f"What `obsm` holds for the samples {listing(holder.obs_names[differs])} does not belong to "
            f"`uns[{key!r}]`. It was damaged or edited, or was made with other references, genes or settings, or not "
            f"at all. {mend}"
        )


def check_writable(data: Data, mod: str | None, key: str, made_by: str, copy: bool) -> None:
    """Refuse, before any work is done, a result that could not be stored under `key`, or would replace another kind."""
    if not isinstance(key, str) or key in ("", ".", "..") or "/" in key:
        raise ValueError(f"`key_added={key!r}` could not be saved. Choose a name without '/'.")
    if copy and data.isbacked:
        raise ValueError("An object that is backed by a file cannot be copied. Leave out `copy=True`.")
    target = resolve(data, mod)
    if target.is_view and target.isbacked:
        raise ValueError("A slice of a backed object cannot hold results. Load it with `.to_memory()` first.")
    if data.is_view and not isinstance(data, AnnData) and not copy:
        raise ValueError("A slice of a MuData shares its results with the whole. Call `.copy()` on it first.")
    if key in target.uns and not is_result(target.uns[key], made_by):
        raise ValueError(
            f"`uns[{key!r}]` holds something that `{made_by}` did not write, and that would be lost. Choose another "
            "`key_added`, or delete it."
        )


class Sealed(NamedTuple):
    """A finished result with its checksums: its key, its entry of `uns`, and its entries of `obsm`."""

    key: str
    entry: dict[str, Any]
    obsm: dict[str, Any]


def seal(key: str, slot: Mapping[str, Any], *, made_by: str, obsm: Mapping[str, Any] | None = None) -> Sealed:
    """`slot` nests text, numbers and arrays. `obsm` holds numeric arrays with a row for each sample."""
    entry = {**slot, "made_by": made_by, "format_version": FORMAT_VERSION}
    parts = dict(obsm or {})
    if parts:
        entry["obsm_widths"] = json.dumps({name: part.shape[1] for name, part in parts.items()})
    entry["checksum"] = checksum(entry)
    if parts:
        parts[f"{key}_checksum"] = row_checksums(list(parts.values()), entry["checksum"])
    return Sealed(key, entry, parts)


def store(data: Data, mod: str | None, results: Sequence[Sealed], copy: bool = False) -> Data | None:
    """Store results that belong together, with no work between them, and return what a `tl` function returns."""
    for result in results:
        check_writable(data, mod, result.key, result.entry["made_by"], copy)
    if copy:
        data = data.copy()
    target = resolve(data, mod)
    for result in results:
        for name, part in result.obsm.items():
            target.obsm[name] = part
        target.uns[result.key] = result.entry
    return data if copy else None


def write_slot(
    data: Data, mod: str | None, key: str, slot: Mapping[str, Any], *, made_by: str, copy: bool = False
) -> Data | None:
    """Seal and store a result that lies in `uns` alone."""
    return store(data, mod, [seal(key, slot, made_by=made_by)], copy)
