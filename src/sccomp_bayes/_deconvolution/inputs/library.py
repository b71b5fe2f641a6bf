"""References from any number of studies, brought onto the genes of the bulk samples."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from ..._genes import Genes
from ..._messages import listing, warn
from .units import checked_rows

_BROAD = 2 / 3  # of the genes of a type's widest profile: narrower ones have no say in which genes are used
_PADDED = 0.4  # of a type's expression, in genes whose zeros chance does not explain
_SIGNATURE_GENES = (20, 5000)
_FIX = "Pass counts or TPM, or make the profiles from raw counts with `scb.tl.reference_profiles`."


@dataclass(frozen=True)
class Study:
    """One table of profiles × genes as the user gave it, NaN where a gene was not measured.

    `origins` are the references before subtypes were merged under one name. `full_totals` are the profiles' counts over
    all genes, or NaN: genes may have been dropped since.
    """

    values: np.ndarray
    gene_names: np.ndarray
    cell_types: np.ndarray
    references: np.ndarray
    origins: np.ndarray
    cell_sizes: np.ndarray
    full_totals: np.ndarray


@dataclass(frozen=True)
class Library:
    """Every profile on the genes in use, scaled so that its average gene is 1.

    `types` indexes `cell_types` for each profile. `read` is the worth of one read on that scale, or 0 for a profile
    that is not counts. `coverage` is the share of a cell's RNA that is in these genes, and `cell_sizes` that RNA, or
    NaN. A `broad` profile has most genes of its type's widest; a `signature` comes from a table of markers.
    """

    profiles: np.ndarray
    genes: pd.Index
    cell_types: pd.Index
    types: np.ndarray
    references: np.ndarray
    origins: np.ndarray
    read: np.ndarray
    coverage: np.ndarray
    cell_sizes: np.ndarray
    broad: np.ndarray
    signature: np.ndarray

    @property
    def names(self) -> np.ndarray:
        """Each profile as `<cell type>|<reference>`."""
        return self.cell_types.to_numpy()[self.types] + "|" + self.references

    def by_type(self, values: np.ndarray) -> np.ndarray:
        """Sum a value per profile within each type."""
        return np.bincount(self.types, values, len(self.cell_types))

    def within_type(self, values: np.ndarray) -> np.ndarray:
        """Each profile's value as a share of its type's."""
        return values / self.by_type(values)[self.types]

    def members(self, weights: np.ndarray) -> np.ndarray:
        """Types × profiles, with each profile's weight in the row of its type."""
        table = np.zeros((len(self.cell_types), len(weights)), np.float32)
        table[self.types, np.arange(len(weights))] = weights
        return table

    def subset(self, rows: np.ndarray) -> "Library":
        """Some of the profiles, among which is one of every type."""
        per_profile = [field.name for field in fields(self) if field.name not in ("genes", "cell_types")]
        return replace(self, **{name: getattr(self, name)[rows] for name in per_profile})

    def mixture(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The types' shares of the profiles' `weights`, and their mixture, whose average gene is 1."""
        shares, rows = weights / weights.sum(), weights.nonzero()[0]
        if 4 * len(rows) < len(shares):
            return self.by_type(shares), shares[rows].astype(np.float32) @ self.profiles[rows]
        return self.by_type(shares), shares.astype(np.float32) @ self.profiles


def build_library(studies: Sequence[Study], bulk_genes: pd.Index, cell_types: pd.Index) -> Library:
    """Choose the genes, fill in those that a profile lacks from its type's others, and scale the profiles."""
    types = cell_types.get_indexer(np.concatenate([study.cell_types for study in studies])).astype(np.int64)
    references = np.concatenate([study.references for study in studies])
    names = cell_types.to_numpy()[types] + "|" + references
    values, totals, whole, in_table, signature = (
        np.concatenate(parts) for parts in zip(*(_aligned(study, bulk_genes) for study in studies), strict=True)
    )
    _unmask_panels(values, types)
    measured = ~np.isnan(values)
    broad, used = _genes_in_use(measured, types, cell_types)
    if not used.all():
        values, measured = values.compress(used, axis=1), measured.compress(used, axis=1)
    if not measured.all():
        values[~measured] = 0
    kept = values.sum(axis=1, dtype=np.float64)
    if (kept == 0).any():
        raise ValueError(f"The profiles {listing(names[kept == 0])} are zero in all {used.sum():,} shared genes.")
    values *= (used.sum() / kept)[:, None].astype(np.float32)
    coverage = in_table * kept
    for t in np.unique(types[~measured.all(axis=1)]):
        rows = types == t
        values[rows] = _completed(values[rows], measured[rows], broad[rows])
        coverage[rows] /= (values[rows] * measured[rows]).mean(axis=1)

    sizes = np.concatenate([study.cell_sizes for study in studies]) * coverage
    origins = np.concatenate([study.origins for study in studies])
    read = np.where(whole, used.sum() / (kept * totals), 0.0)
    genes = bulk_genes[used]
    return Library(values, genes, cell_types, types, references, origins, read, coverage, sizes, broad, signature)


def _aligned(study: Study, bulk_genes: pd.Index) -> tuple[np.ndarray, ...]:
    """Each profile's shares of its total on the bulk's genes, and four things about that total.

    They are the total, whether it is counts, the share of a cell's RNA that it holds, and whether it is a signature's.
    """
    genes = Genes.from_names(study.gene_names, "the references")
    select, names = genes.selection(bulk_genes), study.cell_types + "|" + study.references
    shares = np.empty((len(names), len(bulk_genes)), np.float32)
    totals, whole = np.empty(len(names)), np.empty(len(names), bool)
    for start in range(0, len(names), 64):
        rows = slice(start, start + 64)
        values = study.values[rows].astype(np.float64)
        known = np.where(gaps, 0, values) if (gaps := np.isnan(values)).any() else values
        whole[rows], totals[rows] = checked_rows(known, names[rows], "references", _FIX), known.sum(axis=1)
        shares[rows] = select(values) / np.maximum(totals[rows], 1e-300)[:, None]
    if (totals == 0).any():
        raise ValueError(f"The profiles {listing(names[totals == 0])} are zero in every gene. Remove them.")
    n_shared = int((select.first >= 0).sum())
    # Ids of two kinds often agree on a few obscure genes, so the test is how much of the expression they carry.
    if n_shared < 2 or (2 * n_shared < len(bulk_genes) and np.nansum(shares) < 0.1 * len(names)):
        raise GeneMismatchError(
            f"The samples and the references share only {n_shared:,} genes. The samples have {len(bulk_genes):,}, "
            f"such as {listing(bulk_genes[:3])}; the references have {len(genes.ids):,}, such as "
            f"{listing(genes.ids[:3])}."
        )
    is_told = whole & (totals <= 1.001 * study.full_totals)
    signature = ~is_told & _is_signature(study)
    in_table = np.select([is_told, signature], [totals / study.full_totals, totals / totals.mean()], 1.0)
    return shares, totals, whole, in_table, signature


def _is_signature(study: Study) -> bool:
    """Whether nearly every gene of a short table is much higher in one type than in most."""
    if not _SIGNATURE_GENES[0] <= study.values.shape[1] <= _SIGNATURE_GENES[1]:
        return False
    values = np.nan_to_num(study.values.astype(np.float64))
    means = pd.DataFrame(values / values.mean(axis=1, keepdims=True)).groupby(study.cell_types).mean().to_numpy()
    ordered = np.sort(means, axis=0)
    return bool(np.mean(ordered[-1] > 3 * ordered[(len(means) - 1) // 2] + 0.01) > 0.75)


class GeneMismatchError(ValueError):
    """The samples and the references name their genes differently."""


def _unmask_panels(values: np.ndarray, types: np.ndarray) -> None:
    """Turn into NaN the zeros that pad a panel of markers: far more than shallow sequencing would leave."""
    widths = np.array([np.count_nonzero(profile > 0) for profile in values])
    for t in np.unique(types):
        rows = np.flatnonzero(types == t)
        widest = rows[widths[rows].argmax()]
        for row in rows[(widths[rows] > 0) & (2 * widths[rows] < widths[widest])]:
            profile, full = values[row], np.nan_to_num(values[widest])
            seen, zero = profile > 0, profile == 0
            # Taking its least value for one read, the reads that the profile would have had in each gene.
            reads = full * (profile[seen].sum() / profile[seen].min() / max(full[seen].sum(), 1e-9))
            if full[zero].sum() - full @ np.exp(-reads) > _PADDED * full.sum():
                profile[zero] = np.nan


def _genes_in_use(measured: np.ndarray, types: np.ndarray, cell_types: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The broad profiles, and the genes that most of them have, and one of each type."""
    widths, broad, used = measured.sum(axis=1), np.zeros(len(types), bool), np.ones(measured.shape[1], bool)
    narrow_types = []
    for t, name in enumerate(cell_types):
        widest = widths[types == t].max()
        rows = (types == t) & (widths >= _BROAD * widest)
        broad |= rows
        used &= measured[rows].any(axis=0)
        if 2 * widest < widths.max():
            narrow_types.append(name)
    used &= 2 * measured[broad].sum(axis=0, dtype=np.int16) > broad.sum()
    if used.sum() < len(cell_types):
        raise ValueError(
            f"Only {used.sum():,} genes are in the samples and in references of all {len(cell_types):,} cell types, "
            "which is too few to tell them apart. Use references with more genes in common."
        )
    if narrow_types:
        warn(
            f"Every reference of {listing(narrow_types)} has few genes, which leaves {used.sum():,} genes in use "
            f"where others have {widths.max():,}. Add a full profile of each of these types."
        )
    return broad, used


def _completed(values: np.ndarray, measured: np.ndarray, broad: np.ndarray) -> np.ndarray:
    """One type's profiles, each with its gaps filled by the mean of the broad ones, at its own scale."""
    mean = values[broad].sum(axis=0) / measured[broad].sum(axis=0)
    covered = np.maximum((measured * mean).sum(axis=1), 1e-6 * mean.sum())
    filled = np.where(measured, values * (covered / values.sum(axis=1))[:, None], mean)
    return filled / filled.mean(axis=1, keepdims=True)
