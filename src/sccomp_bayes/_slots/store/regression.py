"""`uns["dm_regression"]`: a fit, complete in itself, which is only read beside the samples that it was made from."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from ..._labels import text_index, with_cells
from ..._messages import listing, muted
from ..._regression.design.coding import Design
from ..._regression.design.samples import still_left_out
from ..._regression.models.robust.estimates import Estimates, Scatter
from ..._regression.models.robust.selection.priors import SelectionPriors
from ..._regression.models.robust.stages import TwoStages
from ..._regression.problem import Effect
from ..._regression.results.draws import SparseDraws
from ..._regression.results.fitted import Fit
from ..._regression.results.layers import Layer
from ..._regression.results.proportions import Forecast
from ..._tree.tree import Tree
from ..container import Data, holder_of, is_result, read_slot, resolve, write_slot
from .abundance import Abundance, read_abundance
from .tables import pack_counts, pack_table, unpack_counts, unpack_table
from .tree import KEY as TREE_KEY
from .tree import pack_tree, read_tree, unpack_tree

KEY = "dm_regression"
MADE_BY = "tl.dm_regression"
_TABLES = ("covariates", "effects", "type_check", "sample_check")
_OPTIONAL_TABLES = ("node_effects", "variability")


def write_fit(data: Data, mod: str | None, key: str, fit: Fit, copy: bool) -> Data | None:
    """Store `fit`."""
    slot = {
        "params": json.dumps(fit.params, default=int),
        "design": fit.design.to_json(),
        **pack_counts(fit.counts),
        "flat": _pack_layer(fit.flat),
        "scales": fit.scales,
        **{name: pack_table(table) for name in _TABLES + _OPTIONAL_TABLES if (table := getattr(fit, name)) is not None},
    }
    if fit.intercept is not None:
        slot["intercept"] = fit.intercept
    if fit.scatter is not None:
        slot["scatter"] = vars(fit.scatter)
    if fit.tree is not None:
        slot["tree"] = pack_tree(fit.tree)
        slot["layers"] = {str(number): _pack_layer(layer) for number, layer in enumerate(fit.layers, 1)}
    return write_slot(data, mod, key, slot, made_by=MADE_BY, copy=copy)


def read_fit(data: Data, mod: str | None, key: str, *, with_tree: bool = False) -> Fit:
    """The stored fit, unless the object's samples have changed since. `with_tree` refuses a fit without one."""
    holder, slot = read_slot(resolve(data, mod), key, MADE_BY)
    if not {"params", "design", "labels", "counts", "flat", *_TABLES} <= set(slot):
        raise ValueError(f"`uns[{key!r}]` was merged from different fits. Run `{MADE_BY}` again.")
    if with_tree and "tree" not in slot:
        raise ValueError(f"This fit has no nodes. Run `tl.cell_type_tree`, then `{MADE_BY}` with `tree=True`.")
    layers = slot.get("layers", {})
    fit = Fit(
        params=json.loads(slot["params"]),
        design=Design.from_json(slot["design"]),
        counts=unpack_counts(slot),
        flat=_unpack_layer(slot["flat"]),
        intercept=np.asarray(slot["intercept"]) if "intercept" in slot else None,
        scatter=Scatter(**_arrays(slot["scatter"])) if "scatter" in slot else None,
        scales=_arrays(slot.get("scales", {})),
        tree=unpack_tree(slot["tree"]) if "tree" in slot else None,
        layers=[_unpack_layer(layers[number]) for number in sorted(layers, key=int)],
        **{name: unpack_table(slot[name]) if name in slot else None for name in _OPTIONAL_TABLES},
        **{name: unpack_table(slot[name]) for name in _TABLES},
    )
    if change := _change_since(fit, holder, data):
        raise ValueError(
            f"`uns[{key!r}]` is not a fit of this object as it is now. {change} Run `{MADE_BY}` again. To read the "
            f"earlier fit all the same, set it apart: `anndata.AnnData(uns={{{key!r}: data.uns[{key!r}]}})`."
        )
    return fit


def tree_in(data: Data, mod: str | None, key: str | None) -> Tree:
    """The tree stored under `key`, or that of the fit stored there: its own, or else the object's."""
    target, name = resolve(data, mod), key or KEY
    holder = holder_of(target, name)
    slot = {} if holder is None else holder.uns[name]
    is_fit = is_result(slot, MADE_BY)
    if is_fit and "tree" in slot:
        # An outdated fit that was not asked for must not hide a tree of the present cell types.
        with suppress(*([] if key else [ValueError])):
            return cast(Tree, read_fit(target, None, name).tree)
    return read_tree(target, TREE_KEY if is_fit or key is None else key)


def _change_since(fit: Fit, holder: Data, whole: Data) -> str:
    """How the holder's samples differ from the fitted ones, order aside. A fit set apart has none to differ from."""
    key = fit.params["abundance_key"]
    if holder_of(holder, key) is None:
        return ""
    try:
        with muted():  # the fit has given them
            now = read_abundance(holder, key, whole, needed=fit.covariates.columns)
    except ValueError as error:
        return str(error)
    return _difference(fit, now)


def _difference(fit: Fit, now: Abundance) -> str:
    counts = with_cells(now.counts[~still_left_out(fit.params, fit.covariates.columns, now.counts, now.covariates)])
    counts = counts.drop(columns=fit.params.get("lone_cell_types", []), errors="ignore")
    for what, before, after in zip(["samples", "cell types"], fit.counts.axes, counts.axes, strict=True):
        if len(differing := before.symmetric_difference(after, sort=False)):
            return f"The {what} {listing(differing)} were removed, added or renamed."
    samples = fit.counts.index
    changed = ~np.isclose(counts.loc[samples, fit.counts.columns], fit.counts, rtol=1e-5, atol=0).all(axis=1)
    if changed.any():
        return f"The counts of {listing(samples[changed])} have changed."
    for column in fit.covariates.columns.intersection(list(now.varying)):
        return f"The covariate {column!r} now differs within the samples {listing(now.varying[column])}."
    for column in fit.covariates.columns.intersection(now.covariates.columns):
        before, after = fit.covariates[column], now.covariates[column].loc[samples]
        if before.dtype.kind == after.dtype.kind == "f":
            changed = ~np.isclose(before, after.to_numpy(float, na_value=np.nan), rtol=1e-6, atol=0)
        else:
            changed = text_index(before) != text_index(after)
        changed &= (before.notna() | after.notna()).to_numpy()
        if changed.any():
            return f"The covariate {column!r} has changed for {listing(samples[changed])}."
    return ""


def _pack_layer(layer: Layer) -> dict[str, Any]:
    packed = {"units": layer.units, "columns": layer.columns, "forecast": asdict(layer.forecast)}
    if isinstance(source := layer.source, SparseDraws):
        return {**packed, "coef": vars(source)}
    effects = {
        str(number): {**vars(one), "draws": vars(SparseDraws.of(one.draws))} for number, one in enumerate(source.known)
    }
    settings = json.dumps({"priors": asdict(source.priors), "n_draws": source.n_draws}, default=int)
    stages = {name: value for name, value in vars(source).items() if name not in ("priors", "n_draws", "known")}
    return {**packed, "stages": {**stages, "estimates": vars(source.estimates), "settings": settings}, "known": effects}


def _unpack_layer(packed: Mapping[str, Any]) -> Layer:
    thinned = dict(packed["forecast"])
    forecast = Forecast(coef=SparseDraws(**_arrays(thinned.pop("coef"))), **_arrays(thinned))
    source = SparseDraws(**_arrays(packed["coef"])) if "coef" in packed else _unpack_stages(packed)
    return Layer(np.asarray(packed["units"]), np.asarray(packed["columns"]), source, forecast)


def _unpack_stages(packed: Mapping[str, Any]) -> TwoStages:
    stages, known = dict(packed["stages"]), packed.get("known", {})
    settings, estimates = json.loads(stages.pop("settings")), Estimates(**_arrays(stages.pop("estimates")))
    effects = [dict(known[number]) for number in sorted(known, key=int)]
    return TwoStages(
        estimates=estimates,
        priors=SelectionPriors(**settings["priors"]),
        n_draws=settings["n_draws"],
        known=[Effect(SparseDraws(**_arrays(one.pop("draws"))).dense(), **_arrays(one)) for one in effects],
        **_arrays(stages),
    )


def _arrays(packed: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays and plain numbers, whatever a file's reader has made of them."""
    return {
        name: np.asarray(values) if np.ndim(values) else np.asarray(values).item() for name, values in packed.items()
    }
