"""A deconvolution's slots. All that is per sample is in `obsm`, so it follows the samples; `uns` holds the labels."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._arguments import check_option
from ..._deconvolution.results.fits import Evidence, Fits, Remains
from ..._labels import text_index
from ..._messages import listing
from ..container import Data, Sealed, check_writable, holder_of, modalities, read_slot, resolve, seal
from ..read.references import ReferenceInput, References, read_references

if TYPE_CHECKING:
    from ..._deconvolution.inputs.library import Library
    from ..._deconvolution.inputs.sizes import CellSizes

KEY = "blend"
MADE_BY = "tl.blend"
_EVIDENCE_MADE_BY = "tl.blend, for regressions"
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
        given = read_references(references, self.params["gene_key"], self.params.get("rename"))
        if given.fingerprint() != self.params["references"]:
            raise ValueError("These are not the references of the fit. Pass those, or run `scb.tl.blend` again.")
        return given


def check_blend_writable(data: Data, mod: str | None, key: str, copy: bool) -> None:
    """Refuse a result that could not be stored, or that would replace something of another kind."""
    check_writable(data, mod, key, MADE_BY, copy)
    check_writable(data, mod, _evidence_key(key), _EVIDENCE_MADE_BY, copy)
    target = resolve(data, mod)
    if f"X_{key}" in target.obsm and key not in target.uns and f"{key}_weights" not in target.obsm:
        raise ValueError(
            f"`obsm['X_{key}']` holds something that `{MADE_BY}` did not write, and that would be lost. Choose another "
            "`key_added`, or delete it."
        )


def seal_blend(key: str, library: Library, sizes: CellSizes, fits: Fits, params: dict[str, Any]) -> Sealed:
    """A finished deconvolution, ready to be stored."""
    measures = [np.reshape(getattr(fits, name), (len(fits.weights), -1)) for name in _MEASURES]
    labels = {
        "cell_types": list(library.cell_types),
        "profile_types": library.types.tolist(),
        "profile_references": library.references.tolist(),
        "fit_columns": {name: measure.shape[1] for name, measure in zip(_MEASURES, measures, strict=True)},
    }
    params = {
        **params,
        "cell_sizes": sizes.values.tolist(),
        "cell_size_source": sizes.source,
        "unknown_size": sizes.unknown,
    }
    slot = {"labels": json.dumps(labels), "genes": json.dumps(list(library.genes)), "params": json.dumps(params)}
    cells = _sum_by_type(fits.weights, library.types) / sizes.values
    obsm = {
        f"X_{key}": cells / cells.sum(axis=1, keepdims=True),
        f"{key}_weights": fits.weights,
        f"{key}_fit": np.column_stack(measures).astype(np.float64),
    }
    return seal(key, slot, made_by=MADE_BY, obsm=obsm)


def seal_evidence(key: str, evidence: Evidence) -> Sealed:
    """What a regression on the deconvolution `key` needs. It stands alone, so that a table can carry it too."""
    key, remains = _evidence_key(key), evidence.remains
    slot = {name: getattr(evidence, name) for name in ["means", "importance", "sizes"]}
    slot["cell_types"] = json.dumps(evidence.cell_types)
    flags = np.column_stack([remains.guard, remains.poor])
    obsm = {key: remains.residuals, f"{key}_amounts": remains.amounts, f"{key}_flags": flags}
    return seal(key, slot, made_by=_EVIDENCE_MADE_BY, obsm=obsm)


def read_evidence(holder: Data, key: str) -> Evidence | None:
    """That evidence, for the samples that `holder` has now; `None` if it was never stored, or is gone."""
    key = _evidence_key(key)
    if key not in holder.uns or key not in holder.obsm:
        return None
    slot = read_slot(holder, key, _EVIDENCE_MADE_BY)[1]
    means, importance, sizes = (np.asarray(slot[name]) for name in ["means", "importance", "sizes"])
    residuals, amounts, flags = (np.asarray(holder.obsm[key + part]) for part in ["", "_amounts", "_flags"])
    remains = Remains(
        amounts[:, : len(means)], residuals[:, : len(importance)], guard=flags[:, 0], poor=flags[:, 1] > 0
    )
    return Evidence(json.loads(slot["cell_types"]), means, importance, sizes, remains)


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
    samples, labels, is_first_format = text_index(holder.obs_names), json.loads(slot["labels"]), "checksum" not in slot
    stamp = _stamp(slot) if is_first_format else np.empty(0)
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
    # Format 1 has no such column. Its `unexplained` was another measure, with limits of its own.
    measures["poor"] = measures.get("poor", (measures["score"] < 0.3) | (measures["unexplained"] > 0.1)).astype(bool)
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


def _evidence_key(key: str) -> str:
    return f"{key}_markers"


def _sum_by_type(weights: np.ndarray, types: np.ndarray) -> np.ndarray:
    return np.column_stack([weights[:, types == t].sum(axis=1) for t in range(types.max() + 1)])


def _stamp(slot: Any) -> np.ndarray:
    """Format 1's two numbers in each sample's row, which tie it to the `uns` entry which explains it."""
    digest = hashlib.sha256("".join(slot[name] for name in ("labels", "genes", "params")).encode()).digest()
    return np.array([int.from_bytes(digest[start : start + 3]) for start in (0, 3)], np.float64)
