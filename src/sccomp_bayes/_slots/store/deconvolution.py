"""A deconvolution's slots. All that is per sample is in `obsm`, so it follows the samples; `uns` holds the labels."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from ..._arguments import check_option
from ..._deconvolution.library import Library
from ..._deconvolution.result import Fits
from ..._deconvolution.sizes import CellSizes
from ..._labels import text_index
from ..._messages import listing
from ..container import Data, check_writable, holder_of, is_result, modalities, read_slot, resolve, write_slot
from ..read.references import ReferenceInput, References, read_references
from .abundance import BLEND_MADE_BY as MADE_BY
from .abundance import KEY as ABUNDANCE_KEY
from .abundance import MADE_BY as ABUNDANCE_MADE_BY
from .abundance import mark_blend

KEY = "blend"
_AGAIN = "Run `scb.tl.blend` again."
_MEASURES = [field.name for field in fields(Fits) if field.name != "weights"]


@dataclass(frozen=True)
class Blend:
    """A stored deconvolution, for the samples that its holder has now. `types` and `references` label each profile."""

    holder: Data
    samples: pd.Index
    cell_types: pd.Index
    types: np.ndarray
    references: np.ndarray
    genes: np.ndarray
    params: dict[str, Any]
    cell_fractions: np.ndarray
    fits: Fits

    def fractions(self, kind: str) -> np.ndarray:
        """Samples × types, of cells or of RNA."""
        check_option("kind", kind, ["cell", "rna"])
        return self.cell_fractions if kind == "cell" else _sum_by_type(self.fits.weights, self.types)

    def long_table(self, **further: pd.Index) -> pd.DataFrame:
        """Categorical labels for a row per sample, cell type and `further` axis, the last changing fastest."""
        axes = {"sample": self.samples, "cell_type": self.cell_types, **further}
        grid = np.meshgrid(*(pd.factorize(labels)[0].astype(np.int32) for labels in axes.values()), indexing="ij")
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(codes.ravel(), labels.unique())
                for (name, labels), codes in zip(axes.items(), grid, strict=True)
            }
        )

    def own_references(self, references: ReferenceInput) -> References:
        """`references`, read, unless they differ from those of the fit."""
        given = read_references(references, self.params["gene_key"])
        if given.fingerprint() != self.params["references"]:
            raise ValueError("These are not the references of the fit. Pass those, or run `scb.tl.blend` again.")
        return given


def check_blend_writable(data: Data, mod: str | None, key: str, copy: bool) -> None:
    """Refuse a result that could not be stored, or that would replace something of another kind."""
    check_writable(data, mod, key, MADE_BY, copy)
    check_writable(data, mod, ABUNDANCE_KEY, ABUNDANCE_MADE_BY, copy)
    target = resolve(data, mod)
    if key == ABUNDANCE_KEY:
        raise ValueError(f"`uns[{key!r}]` says where the object's table comes from. Choose another `key_added`.")
    if ABUNDANCE_KEY in target.uns and dict(target.uns[ABUNDANCE_KEY]).get("source") in ("cells", "table"):
        raise ValueError(
            f"`uns[{ABUNDANCE_KEY!r}]` marks this object as single cells or a table of cell counts, and "
            "`scb.tl.blend` needs bulk samples × genes. If it does hold those, delete that entry."
        )


def write_blend(
    data: Data,
    mod: str | None,
    key: str,
    library: Library,
    sizes: CellSizes,
    fits: Fits,
    params: dict[str, Any],
    copy: bool,
) -> Data | None:
    """Store a finished deconvolution, and mark the object's samples × cell types table."""
    measures = [np.reshape(getattr(fits, name), (len(fits.weights), -1)) for name in _MEASURES]
    labels = {
        "cell_types": list(library.cell_types),
        "profile_types": library.types.tolist(),
        "profile_references": library.references.tolist(),
        "fit_columns": {name: measure.shape[1] for name, measure in zip(_MEASURES, measures, strict=True)},
    }
    params = {**params, "cell_sizes": sizes.values.tolist(), "cell_size_source": sizes.source}
    slot = {"labels": json.dumps(labels), "genes": json.dumps(list(library.genes)), "params": json.dumps(params)}
    cells = _sum_by_type(fits.weights, library.types) / sizes.values
    obsm = {
        f"X_{key}": cells / cells.sum(axis=1, keepdims=True),
        f"{key}_weights": fits.weights,
        f"{key}_fit": np.column_stack([np.tile(_stamp(slot), (len(cells), 1)), *measures]).astype(np.float64),
    }
    changed = write_slot(data, mod, key, slot, made_by=MADE_BY, obsm=obsm, copy=copy)
    target = resolve(data if changed is None else changed, mod)
    # The table is what `get.fractions` gives by default, so a second result under another key does not displace it.
    mark_blend(target, KEY if is_result(target.uns.get(KEY), MADE_BY) else key)
    return changed


def read_blend(data: Data, key: str = KEY) -> Blend:
    """The deconvolution in `uns[key]`. Rows that another fit wrote, as after `anndata.concat`, are refused."""
    if holder_of(data, key) is None and any(f"X_{key}" in part.obsm for part in [data, *modalities(data).values()]):
        raise KeyError(
            f"`obsm['X_{key}']` has lost its labels in `uns[{key!r}]`. `anndata.concat` keeps them with "
            f"`uns_merge='same'`, for objects that were fitted alike. Otherwise run `scb.tl.blend` again."
        )
    holder, slot = read_slot(data, key, MADE_BY)
    if not {"labels", "genes", "params"} <= set(slot):
        raise ValueError(f"These samples were deconvolved with different references, genes or settings. {_AGAIN}")
    names = [f"X_{key}", f"{key}_weights", f"{key}_fit"]
    if missing := [name for name in names if name not in holder.obsm]:
        raise KeyError(f"`obsm` has lost {listing(missing)}. {_AGAIN}")
    fractions, weights, table = (np.array(holder.obsm[name], np.float64) for name in names)
    samples, labels, stamp = text_index(holder.obs_names), json.loads(slot["labels"]), _stamp(slot)
    if (foreign := (table[:, : len(stamp)] != stamp).any(axis=1)).any():
        raise ValueError(
            f"The samples {listing(samples[foreign])} were deconvolved with other references, genes or settings than "
            f"`uns[{key!r}]` describes, or not at all. {_AGAIN}"
        )

    # An outer join with a wider result leaves empty columns behind, also once that result's samples are gone.
    widths = labels["fit_columns"]
    parts = np.split(table, len(stamp) + np.cumsum([0, *widths.values()]), axis=1)[1:-1]
    n_types, n_profiles = len(labels["cell_types"]), len(labels["profile_types"])
    if fractions.shape[1] < n_types or weights.shape[1] < n_profiles or parts[-1].shape[1] == 0:
        raise ValueError(f"Joining these samples to others cut columns off their results. {_AGAIN}")
    measures = {name: part[:, 0] if widths[name] == 1 else part for name, part in zip(widths, parts, strict=True)}
    return Blend(
        holder,
        samples,
        text_index(labels["cell_types"]),
        np.array(labels["profile_types"]),
        np.array(labels["profile_references"], object),
        np.array(json.loads(slot["genes"]), object),
        json.loads(slot["params"]),
        fractions[:, :n_types],
        Fits(weights[:, :n_profiles], **measures),
    )


def effective_counts(holder: Data, blend_key: str) -> pd.DataFrame:
    """Samples × types: cell fractions, times the total at which multinomial noise matches their uncertainty."""
    blend = read_blend(holder, blend_key)
    return pd.DataFrame(blend.cell_fractions * blend.fits.effective_cells[:, None], blend.samples, blend.cell_types)


def _sum_by_type(weights: np.ndarray, types: np.ndarray) -> np.ndarray:
    return np.column_stack([weights[:, types == t].sum(axis=1) for t in range(types.max() + 1)])


def _stamp(slot: Any) -> np.ndarray:
    """Two numbers in each sample's row that tie it to the `uns` entry which explains it."""
    digest = hashlib.sha256("".join(slot[name] for name in ("labels", "genes", "params")).encode()).digest()
    return np.array([int.from_bytes(digest[start : start + 3]) for start in (0, 3)], np.float64)
