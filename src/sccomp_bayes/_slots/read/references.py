"""Reference profiles as AnnData: profiles × genes, labelled in `obs`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._deconvolution.inputs.blocks import dense
from ..._deconvolution.inputs.library import Study
from ..._labels import as_text, encode, text_index
from ..._limits import check_limit
from ..._messages import listing
from .counts import check_unique
from .expression import gene_names, read_expression
from .obs import in_memory

ReferenceInput: TypeAlias = AnnData | Sequence[AnnData]
TOTALS = "total_counts"
_MAKE = "Make references with `scb.tl.reference_profiles` or `scb.io.read_references`."


@dataclass(frozen=True)
class References:
    """The user's references as plain arrays, their cell types in order, each one's `var`, and the renaming."""

    studies: list[Study]
    cell_types: pd.Index
    gene_tables: list[pd.DataFrame]
    rename: dict[str, str]

    def fingerprint(self) -> str:
        """The same for the same labels and values, however they are stored."""
        digest = hashlib.sha256()
        for study in self.studies:
            labels = [study.gene_names.tolist(), study.cell_types.tolist(), study.references.tolist()]
            digest.update(json.dumps(labels).encode())
            for profile in study.values:
                digest.update(profile.astype(np.float32).tobytes())
        return digest.hexdigest()


def read_references(references: ReferenceInput, gene_key: str | None, rename: Any = None) -> References:
    """Read one AnnData of profiles, or several. References whose profiles an earlier one has are numbered."""
    tables: list[Any] = list(references) if isinstance(references, list | tuple) else [references]
    if not tables or not all(isinstance(table, AnnData) for table in tables):
        found = listing(sorted({type(table).__name__ for table in tables})) or "an empty list"
        raise TypeError(f"`references` must be an AnnData or a list of them, not {found}. {_MAKE}")
    n_profiles = sum(table.n_obs for table in tables)
    check_limit("reference profiles", n_profiles, "Pool single cells with `scb.tl.reference_profiles`.")

    rename = {old: as_text(new) for old, new in (by_label(rename, "rename") or {}).items()}
    studies, orders, seen = [], [], set[tuple[str, str]]()
    for number, table in enumerate(tables, 1):
        study, order = _read_study(table, gene_key)
        orders.extend(order)
        study = _renamed(study, rename)
        while not seen.isdisjoint(zip(study.cell_types, study.references, strict=True)):
            study = replace(study, references=study.references + f" ({number})", origins=study.origins + f" ({number})")
        seen.update(zip(study.cell_types, study.references, strict=True))
        studies.append(study)
    if absent := [name for name in rename if name not in orders]:
        known = listing(dict.fromkeys(orders), 30)
        raise KeyError(f"`rename` has {listing(absent)}, but the references' cell types are {known}.")
    cell_types = text_index(rename.get(name, name) for name in orders).unique()
    if len(cell_types) < 2:
        raise ValueError(f"The references have only the cell type {listing(cell_types)}. At least two are needed.")
    check_limit("cell types", len(cell_types), "Use coarser cell types.")
    return References(studies, cell_types, [in_memory(table.var) for table in tables], rename)


def by_label(mapping: Any, name: str) -> dict[str, Any] | None:
    """A mapping or Series with its keys as text, as all labels are."""
    if mapping is None:
        return None
    if not isinstance(mapping, Mapping | pd.Series):
        raise TypeError(f"`{name}` must be a mapping or a Series, not a {type(mapping).__name__}.")
    check_unique(text_index(mapping.keys()), f"entry of `{name}`", "Keep one of each.")
    return {
        as_text(key): by_label(value, name) if isinstance(value, Mapping | pd.Series) else value
        for key, value in mapping.items()
    }


def _renamed(study: Study, rename: Mapping[str, str]) -> Study:
    """Subtypes that are merged stay separate profiles of their new type, so that each sample gets its own blend."""
    cell_types = np.array([rename.get(name, name) for name in study.cell_types], object)
    merged = pd.MultiIndex.from_arrays([cell_types, study.references]).duplicated(keep=False)
    references = np.where(merged, study.references + " (" + study.cell_types + ")", study.references)
    return replace(study, cell_types=cell_types, references=references)


def _read_study(table: AnnData, gene_key: str | None) -> tuple[Study, pd.Index]:
    obs = in_memory(table.obs)
    if not {"cell_type", "reference"} <= set(obs.columns):
        hint = "Its profiles are in columns: transpose it with `.T`." if "cell_type" in table.var.columns else _MAKE
        raise KeyError(f"`references` needs the `obs` columns 'cell_type' and 'reference'. {hint}")
    if not table.n_obs or not table.n_vars:
        raise ValueError(f"`references` has {table.n_obs} profiles and {table.n_vars} genes: there is nothing to use.")
    (types, type_labels), (references, labels) = encode(obs["cell_type"]), encode(obs["reference"])
    if (unlabelled := (types < 0) | (references < 0)).any():
        raise ValueError(f"The profiles {listing(obs.index[unlabelled])} lack a 'cell_type' or a 'reference'.")
    cell_types, names = type_labels.to_numpy()[types], labels.to_numpy()[references]
    if (repeats := pd.Index(types.astype(np.int64) * len(labels) + references).duplicated()).any():
        raise ValueError(
            f"`references` has the profiles {listing(dict.fromkeys((cell_types + '|' + names)[repeats]))} more than "
            "once. Pool single cells with `scb.tl.reference_profiles`; pass separate studies as a list."
        )
    sizes = obs["cell_size"].to_numpy(np.float64, na_value=np.nan) if "cell_size" in obs else np.full(len(obs), np.nan)
    if (bad := (sizes <= 0) | np.isinf(sizes)).any():
        raise ValueError(f"The 'cell_size' of {listing(obs.index[bad])} is not positive. Leave unknown sizes as NaN.")

    expression = read_expression(table, None, False)
    values = expression.matrix
    if not isinstance(values, np.ndarray):
        values = dense(values)
    totals = np.asarray(table.obsm.get(TOTALS, np.full((len(obs), 1), np.nan)), np.float64)[:, 0]
    study = Study(np.asarray(values), gene_names(expression.var, gene_key), cell_types, names, names, sizes, totals)
    return study, type_labels[np.unique(types)]
