"""`uns["abundance"]`: where an object's samples x cell types table comes from, and that table as it now is."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._deconvolution.inputs.blocks import dense
from ..._deconvolution.results.fits import Evidence
from ..._labels import text_index
from ..._messages import listing, warn
from ..container import Data, Sealed, check_writable, holder_of, is_result, read_slot, resolve, seal, store, write_slot
from ..read.cells import Tally, tally
from ..read.counts import check_size, check_unique, checked_counts
from ..read.metadata import indexed_by, joined_ids, merge_covariates, rows_for
from ..read.obs import (
    category_colors,
    in_memory,
    inherited_columns,
    obs_column,
    obs_columns,
    obs_frame,
    warn_if_shadowed,
)
from .deconvolution import KEY as BLEND_KEY
from .deconvolution import MADE_BY as BLEND_MADE_BY
from .deconvolution import effective_counts, read_evidence, seal_evidence
from .tables import annotation_table, pack_counts, pack_table, unpack_counts, unpack_table

KEY = "abundance"
EFFECTIVE_LAYER = "effective_counts"
MADE_BY = f"tl.cell_abundance, io.read_abundance or {BLEND_MADE_BY}"


@dataclass(frozen=True)
class Abundance:
    """Samples x cell types, with what is known of the samples.

    `source` is "blend" for the effective counts of a deconvolution, which are not whole numbers; `get.abundance`'s
    table of them keeps that source. `varying` maps each `obs` column that differs within samples to a few of those.
    `var` is what a count table says of its cell types. `evidence` reads what a deconvolution kept for regressions.
    """

    counts: pd.DataFrame
    covariates: pd.DataFrame
    source: Literal["cells", "table", "blend"]
    cell_type_key: str | None = None
    colors: dict[str, str] = field(default_factory=dict)
    varying: dict[str, tuple[str, ...]] = field(default_factory=dict)
    var: pd.DataFrame | None = None
    evidence: Callable[[], Evidence | None] = lambda: None


@dataclass(frozen=True)
class Counting:
    """How cells are counted and joined to metadata. `metadata_name` is the `uns` entry to follow, if any."""

    sample_key: list[str]
    cell_type_key: str
    min_cells: int
    metadata_key: list[str]
    metadata_name: str | None

    def tally(self, data: Data, known: Mapping[int, pd.DataFrame] | None = None) -> Tally:
        """Count the cells that `data` has now, unless their counts are `known` under their fingerprint."""
        for name in [*self.sample_key, self.cell_type_key]:
            warn_if_shadowed(data, name)
        return tally(data, self.sample_key, self.cell_type_key, self.min_cells, known or {})

    def metadata(self, data: Data, given: pd.DataFrame | None = None) -> pd.DataFrame | None:
        """The `given` table, or else the followed one if it is there, indexed by its ids."""
        table = _from_uns(data, self.metadata_name) if given is None else given
        return None if table is None else indexed_by(table, self.metadata_key, self._table_name)

    def join(self, data: Data, counted: Tally, metadata: pd.DataFrame | None) -> pd.DataFrame:
        """The row of `metadata` for each counted sample."""
        ids = samples = counted.counts.index
        if metadata is None:
            return pd.DataFrame(index=samples)
        if self.metadata_key != self.sample_key:
            keys, varying = counted.describe(obs_column(data, name) for name in self.metadata_key)
            for column, mixed in varying.items():
                raise ValueError(f"`metadata_key` {column!r} has several values within the samples {listing(mixed)}.")
            if (unnamed := keys.isna().any(axis=1)).any():
                raise ValueError(f"`metadata_key` is missing for the samples {listing(samples[unnamed])}. Fill it in.")
            ids = joined_ids(keys)
        fix = (
            "Add the rows, or run `scb.tl.cell_abundance` with `metadata_key=` naming the `obs` column that holds "
            "these ids, or with `metadata=False` to do without the table."
        )
        return rows_for(ids, metadata, self._table_name, fix).set_axis(samples)

    @property
    def _table_name(self) -> str:
        return "`metadata`" if self.metadata_name is None else f"`uns[{self.metadata_name!r}]`"


def read_abundance(
    data: Data, key: str = KEY, whole: Data | None = None, *, needed: Collection[str] | None = None
) -> Abundance:
    """The table of a prepared object, with its covariates as they are now. Stale or invalid counts are refused.

    `whole` is the MuData that `data` is a modality of, whose own `obs` gives further covariates. `needed` names
    the covariates that the caller will look at, to spare a pass over the cells for each of the others.
    """
    holder = holder_of(data, key)
    if holder is None:
        raise KeyError(
            f"This object has no `uns[{key!r}]`, so it is not known what its samples and cell types are. For cells run "
            "`scb.tl.cell_abundance`, and for bulk samples `scb.tl.blend`. Pass a table of counts, also one that "
            "`anndata.concat` made, through `scb.io.read_abundance`."
        )
    entry = holder.uns[key]
    if is_result(entry, BLEND_MADE_BY):
        slot: Mapping[str, Any] = {"source": "blend", "blend_key": key}
    elif is_result(entry, MADE_BY) and entry.get("source") == "table" and "checksum" not in entry:
        slot = entry  # tables of different cell types were joined: their counts are in `X`, and are checked there
    else:
        slot = read_slot(holder, key, MADE_BY)[1]
    readers: dict[str, Callable[..., Abundance]] = {
        "cells": partial(_from_cells, needed=needed),
        "table": _from_table,
        "blend": _from_blend,
    }
    if slot.get("source") not in readers:
        raise ValueError(f"`uns[{key!r}]` was merged from objects of different kinds. Run `{MADE_BY}` again.")
    abundance = readers[slot["source"]](holder, slot, inherited_columns(data if whole is None else whole, holder))
    empty = ~abundance.counts.to_numpy().any(axis=1)
    if empty.any():
        warn(f"Samples without any cells are left out: {listing(abundance.counts.index[empty])}.")
        return replace(
            abundance, counts=abundance.counts[~empty], covariates=abundance.covariates[~empty], evidence=lambda: None
        )
    return abundance


def write_cell_counts(
    data: Data,
    mod: str | None,
    key: str,
    counting: Counting,
    counted: Tally,
    metadata: pd.DataFrame | None,
    copy: bool,
) -> Data | None:
    """Store the counts of cells, and their metadata in case it has no home in `uns`, or loses it."""
    slot = {
        "source": "cells",
        "params": json.dumps(asdict(counting)),
        **pack_counts(counted.counts),
        "fingerprint": counted.fingerprint,
        "metadata": {} if metadata is None else pack_table(metadata),
    }
    return write_slot(data, mod, key, slot, made_by=MADE_BY, copy=copy)


def check_markable(data: Data, mod: str | None, blend_key: str, copy: bool) -> None:
    """Refuse, before a deconvolution, an object that it could not become the table of."""
    check_writable(data, mod, KEY, MADE_BY, copy)
    if blend_key == KEY:
        raise ValueError(f"`uns[{KEY!r}]` says where the object's table comes from. Choose another `key_added`.")
    if dict(resolve(data, mod).uns.get(KEY, {})).get("source") in ("cells", "table"):
        raise ValueError(
            f"`uns[{KEY!r}]` marks this object as single cells or a table of cell counts, and "
            "`scb.tl.blend` needs bulk samples × genes. If it does hold those, delete that entry."
        )


def blend_mark(target: Data, blend_key: str) -> Sealed:
    """Makes a deconvolution this object's table: that which `get.fractions` gives by default, or else `blend_key`."""
    blend_key = BLEND_KEY if is_result(target.uns.get(BLEND_KEY), BLEND_MADE_BY) else blend_key
    return seal(KEY, {"source": "blend", "blend_key": blend_key}, made_by=MADE_BY)


def as_table(abundance: Abundance) -> AnnData:
    """An AnnData of samples x cell types that `read_abundance` reads. All that it holds follows slicing."""
    counts, is_effective = abundance.counts, abundance.source == "blend"
    var = pd.DataFrame(abundance.var, index=counts.columns, copy=True)
    if abundance.colors:
        var["color"] = [abundance.colors.get(name) for name in counts.columns]
    values = np.array(counts, np.float64 if is_effective else np.int64, order="C")
    table = AnnData(values, obs=annotation_table(abundance.covariates), var=annotation_table(var))
    if is_effective:
        # Whole numbers show that counts were left alone; effective counts need a copy to show it.
        table.layers[EFFECTIVE_LAYER] = values.copy()
    if (evidence := abundance.evidence()) is not None:
        store(table, None, [seal_evidence(BLEND_KEY, evidence)])
    write_slot(table, None, KEY, {"source": "table", "cell_types": json.dumps(list(counts.columns))}, made_by=MADE_BY)
    return table


def table_contents(table: AnnData) -> Abundance:
    """The counts in `X` and the covariates in `obs`, checked."""
    if (source := table.uns.get(KEY, {}).get("source")) in ("cells", "blend"):
        raise ValueError(f"The `X` of this object holds genes; its counts come from {source!r}. Use `get.abundance`.")
    check_size(*table.shape)
    if table.X is None:
        raise ValueError("This table has no `X`, which is where its counts belong.")
    counts = pd.DataFrame(dense(table.X), text_index(table.obs_names), text_index(table.var_names))
    is_effective = EFFECTIVE_LAYER in table.layers
    counts = checked_counts(counts, whole=not is_effective)
    if is_effective and not np.allclose(counts, dense(table.layers[EFFECTIVE_LAYER]), rtol=1e-5, atol=0):
        raise ValueError(
            f"`X` no longer holds the effective counts of the deconvolution. Restore it from "
            f"`layers[{EFFECTIVE_LAYER!r}]`, or call `scb.get.abundance` again."
        )
    var = in_memory(table.var).set_axis(counts.columns)
    colors = {name: str(color) for name, color in var["color"].dropna().items()} if "color" in var else {}
    covariates = obs_frame(table).set_axis(counts.index).copy()
    if is_effective:
        evidence = partial(read_evidence, table, BLEND_KEY)
        return Abundance(counts, covariates, "blend", colors=colors, var=var, evidence=evidence)
    return Abundance(counts, covariates, "table", colors=colors, var=var)


def _from_uns(data: Data, name: str | None) -> pd.DataFrame | None:
    holder = None if name is None else holder_of(data, name)
    if holder is None:
        return None
    table = holder.uns[name]
    if not isinstance(table, pd.DataFrame) and not hasattr(table, "to_memory"):
        raise TypeError(f"`uns[{name!r}]` is a {type(table).__name__}. Make it a DataFrame, or pass `metadata=False`.")
    return in_memory(table)


def _from_cells(
    cells: Data, slot: Mapping[str, Any], inherited: list[pd.Series], needed: Collection[str] | None
) -> Abundance:
    again = "Run `scb.tl.cell_abundance` again."
    if not {"params", "labels", "counts"} <= set(slot):
        raise ValueError(f"The stored counts were merged from several objects. {again}")
    counting = Counting(**json.loads(slot["params"]))
    stored = unpack_counts(slot)
    try:
        counted = counting.tally(cells, {slot.get("fingerprint", -1): stored})
    except KeyError as error:
        raise ValueError(f"The labels that the cells were counted by are gone: {error.args[0]} {again}") from None
    now, then = counted.counts.align(stored, fill_value=0)
    if (changed := (now != then).any(axis=1)).any():
        raise ValueError(
            f"Cells were filtered, added or relabelled since they were counted ({stored.to_numpy().sum():,} then, "
            f"{counted.counts.to_numpy().sum():,} now), in the samples {listing(now.index[changed])}. {again}"
        )

    table = counting.metadata(cells)
    if table is None and slot.get("metadata"):
        table = unpack_table(slot["metadata"])
    metadata = counting.join(cells, counted, table)
    own = (obs_column(cells, name) for name in obs_columns(cells) if name != counting.cell_type_key)
    from_obs, varying = counted.describe(
        column for column in chain(own, inherited) if needed is None or column.name in needed
    )
    colors = category_colors(cells, counting.cell_type_key)
    return Abundance(
        counted.counts.astype(np.float64),
        merge_covariates(from_obs, metadata),
        "cells",
        counting.cell_type_key,
        {name: colors[name] for name in counted.counts.columns if name in colors},
        {name: samples for name, samples in varying.items() if name not in metadata},
    )


def _from_table(table: Data, slot: Mapping[str, Any], inherited: list[pd.Series]) -> Abundance:
    cell_types = json.loads(slot.get("cell_types", "[]"))
    if table.n_obs and table.obs_names.isin(cell_types).all() and not table.var_names.isin(cell_types).all():
        raise ValueError("This table has its cell types in rows. Transpose it back with `.T`.")
    abundance = table_contents(table)
    return replace(abundance, covariates=_extended(abundance.covariates, inherited))


def _from_blend(bulk: Data, slot: Mapping[str, Any], inherited: list[pd.Series]) -> Abundance:
    counts = effective_counts(bulk, slot["blend_key"])
    check_unique(counts.index, "sample", "Call `obs_names_make_unique()`.")
    covariates = _extended(obs_frame(bulk), inherited).set_axis(counts.index)
    return Abundance(counts, covariates, "blend", evidence=partial(read_evidence, bulk, slot["blend_key"]))


def _extended(covariates: pd.DataFrame, columns: list[pd.Series]) -> pd.DataFrame:
    return pd.concat([covariates, *(column.set_axis(covariates.index) for column in columns)], axis=1)
