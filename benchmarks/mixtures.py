"""Bulk samples whose composition is known: the real cases, and further ones made from their data.

The real cases are folders in `<data>/deconvolution`, each with `bulk.csv.gz`, `references.csv.gz`, `cell_sizes.csv`
and mostly `truth.csv`. "Misassigned" is the share of cells given to a wrong type: half the L1 distance to the truth.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import sccomp_bayes as scb

TISSUES = {"pbmc": "blood cells", "melanoma": "blood", "celllines": "cell lines"}  # else a case's first word
# Mixtures of one study's profiles, and the studies whose references deconvolve them; none for all the others.
CROSSED = {
    "brain_sutton_gtex": {
        "cells against nuclei": [("IP", ["CA"]), ("SC", ["CA", "LK"]), ("CA", ["IP"]), ("CA", ["SC"]), ("LK", ["SC"])],
        "another species": [("IP", ["MM"]), ("MM", [])],
        "other studies": [("SC", ["IP"]), ("IP", []), ("SC", [])],
    },
    "blood_finotello": {
        "gene length against UMIs": [
            ("Blueprint", ["Zheng10x"]),
            ("Corces", ["PBMC3k"]),
            ("Zheng10x", ["Corces"]),
            ("PBMC3k", ["Blueprint"]),
        ],
        "other studies": [("Corces", [])],
    },
    "melanoma_racle": {"fine types": [("Corces", []), ("Blueprint", []), ("Corces", ["Zheng10x"])]},
}


@dataclass(frozen=True)
class Case:
    """Samples, the references to deconvolve them with, and the truth: shares of known cells, and of unknown RNA."""

    name: str
    bulk: AnnData
    references: AnnData
    truth: pd.DataFrame | None
    sizes: pd.Series | None
    unknown: pd.Series
    extra: tuple[AnnData, ...] = ()

    @property
    def tissue(self) -> str:
        """Cases of one tissue share data, so they are left out together."""
        first = self.name.split("_")[0]
        return TISSUES.get(first, first)

    @property
    def studies(self) -> pd.Series:
        """The study of each profile."""
        return self.references.obs["reference"].astype(str).str.split("_").str[0]

    def fit(self, model: str = "robust", method: str = "map") -> AnnData:
        """A deconvolved copy of the samples."""
        options = {"model": model, "method": method, "cell_sizes": self.sizes, "rename": {}}
        return scb.tl.blend(self.bulk, [self.references, *self.extra], n_jobs=1, copy=True, **options)

    def misassigned(self, fitted: AnnData) -> float:
        """The mean over the samples."""
        truth = self.truth.dropna()  # of samples that hold any known cells
        return (scb.get.fractions(fitted).loc[truth.index] - truth).abs().sum(axis=1, skipna=False).mean(
            skipna=False
        ) / 2

    def thinned(self, most: int) -> "Case":
        """Evenly spaced samples only."""
        names = self.bulk.obs_names[np.unique(np.linspace(0, self.bulk.n_obs - 1, most).round().astype(int))]
        truth = None if self.truth is None else self.truth.loc[names]
        return replace(self, bulk=self.bulk[names].copy(), truth=truth, unknown=self.unknown[names])

    def with_values(self, values: np.ndarray) -> "Case":
        """The same case with other values in the samples."""
        return replace(self, bulk=AnnData(values.astype(float), obs=self.bulk.obs, var=self.bulk.var))

    def with_profiles(self, rows: np.ndarray) -> "Case":
        """Some profiles only. The RNA of the types that lose all theirs is unknown."""
        references, rna = self.references[rows].copy(), _shares(self.truth * self.sizes)
        types = references.obs["cell_type"].unique().tolist()
        unknown = rna.drop(columns=types).sum(axis=1)
        return replace(self, references=references, truth=_shares(self.truth[types]), unknown=unknown)

    def with_extra(self, profiles: pd.DataFrame) -> "Case":
        """One more reference, with a row of `profiles` for each type."""
        obs = pd.DataFrame({"cell_type": self.truth.columns, "reference": "extra"}).rename(index=str)
        return replace(self, extra=(AnnData(profiles.set_axis(obs.index), obs=obs),))

    def with_foreign(self, profile: pd.Series, share: float) -> "Case":
        """The samples, with that `share` of their RNA from `profile`, on the genes that both have."""
        known = _shares(self.bulk.to_df().loc[:, self.bulk.var_names.isin(profile.index)])
        mixed = (1 - share) * known + share * profile[known.columns] / profile[known.columns].sum()
        return replace(self, bulk=AnnData(1e6 * mixed), unknown=self.unknown + share)

    def profile(self, cell_type: str) -> pd.Series:
        """The mean of a type's references."""
        return _shares(self.references[self.references.obs["cell_type"] == cell_type].to_df()).mean()

    def one_of_each(self, rng: np.random.Generator) -> np.ndarray:
        """A random profile's row for each type."""
        types = self.references.obs["cell_type"]
        return np.array([rng.choice(np.flatnonzero(types == name)) for name in self.truth.columns])


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    return table.div(table.sum(axis=1), axis=0)


def read_cases(data: Path) -> dict[str, Case]:
    """The real cases by name. Unknown cells are taken to be of the known types' mean size."""
    cases = {}
    for folder in sorted(path.parent for path in (data / "deconvolution").glob("*/bulk.csv.gz")):
        bulk, references = (
            scb.io.read_bulk(folder / "bulk.csv.gz"),
            scb.io.read_references(folder / "references.csv.gz"),
        )
        sizes, truth = pd.read_csv(folder / "cell_sizes.csv", index_col=0)["size"], None
        unknown = pd.Series(0.0, bulk.obs_names)
        if (folder / "truth.csv").exists():
            truth = pd.read_csv(folder / "truth.csv", index_col=0).rename(index=str).loc[bulk.obs_names]
            rna = _shares(truth * sizes.reindex(truth.columns, fill_value=sizes.mean()))
            truth, unknown = _shares(truth[sizes.index]), rna.get("unknown", unknown)
        cases[folder.name] = Case(folder.name, bulk, references, truth, sizes, unknown)
    return cases


def complete(cases: dict[str, Case]) -> list[Case]:
    """The real cases with a truth, in which every cell type has a reference."""
    return [case for case in cases.values() if case.truth is not None and not case.unknown.any()]


def made_cases(cases: dict[str, Case]) -> Iterator[tuple[str, Case]]:
    """Further cases with complete references, each with its kind."""
    rng = np.random.default_rng(0)
    for case in complete(cases):
        if case.tissue in ("blood", "retina", "cell lines"):
            for study in case.studies.unique():
                alone = case.with_profiles(np.flatnonzero(case.studies == study))
                if not alone.unknown.any():
                    yield "one study's references", replace(alone, name=f"{case.name}, {study}").thinned(6)
    for name, kinds in CROSSED.items():
        for kind, pairs in kinds.items():
            for source, others in pairs:
                yield kind, _crossed(cases[name], source, others, 2.0, rng)
                yield "a dominant type", _crossed(cases[name], source, others, 0.4, rng)


def _crossed(case: Case, source: str, others: list[str], evenness: float, rng: np.random.Generator) -> Case:
    own, types = case.studies == source, case.references.obs["cell_type"].astype(str)
    rows = case.studies.isin(others) if others else ~own
    shared = [name for name in types[own].unique() if name in set(types[rows])]
    profiles = _shares(case.references[own].to_df()).groupby(types[own]).mean().loc[shared]
    truth = pd.DataFrame(rng.dirichlet([evenness] * len(shared), 4), columns=shared).rename(index=str)
    name = f"{case.name}, {source} against {'+'.join(others) or 'the rest'}, {evenness}"
    references = case.references[rows & types.isin(shared)].copy()
    return Case(name, AnnData(1e6 * truth @ profiles), references, truth, None, pd.Series(0.0, truth.index))


def unknown_cases(cases: dict[str, Case]) -> Iterator[tuple[str, Case]]:
    """Cases with cells that have no reference, each with its kind."""
    yield from (("real", case) for case in cases.values() if case.unknown.any())
    foreign = {
        "cell lines": cases["celllines_rnamix"].profile("H1975"),
        "brain": cases["brain_darmanis_from_zhang"].profile("Astrocytes"),
        "heart": cases["heart_kuppe_donors"].profile("Fibroblasts"),
        "blood": cases["blood_monaco"].profile("Monocyte"),
    }
    for case in complete(cases):
        few = case.thinned(6)
        for name in case.truth.columns:
            without = few.with_profiles(np.flatnonzero(case.references.obs["cell_type"] != name))
            if without.unknown.mean() > 0.15:
                yield "a type left out", replace(without, name=f"{case.name}, no {name}")
        if case.name in ("blood_finotello", "blood_hoek", "blood_newman"):
            yield "subtypes of one type", _only_t_cells(few)
        for source, profile in foreign.items():
            if source != case.tissue and case.bulk.var_names.isin(profile.index).mean() > 0.4:
                for share in (0.1, 0.3, 0.6, 0.9):
                    mixed = case.thinned(3).with_foreign(profile, share)
                    yield f"{share:.0%} foreign", replace(mixed, name=f"{case.name}, {share:.0%} {source}")


def _only_t_cells(case: Case) -> Case:
    """Blood against CD4 and CD8 T cells alone. Their shares are not known."""
    subsets = case.references.obs["reference"].astype(str).str.extract(r"(CD[48])", expand=False)
    alone = case.with_profiles(np.flatnonzero(subsets.notna()))
    alone.references.obs["cell_type"] = subsets.dropna()
    return replace(alone, name=f"{case.name}, CD4 and CD8", truth=None, sizes=None)
