"""Accuracy of both deconvolution models: the paper's simulation, real mixtures, harder variants and intervals.

The real cases are folders in `<data>/deconvolution`, each with `bulk.csv.gz`, `references.csv.gz`, `truth.csv` and
`cell_sizes.csv`. "Misassigned" is the share of cells given to a wrong type: half the L1 distance to the truth.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import sccomp_bayes as scb

MODELS = ["robust", "published"]


@dataclass(frozen=True)
class Case:
    """Samples whose cell fractions are known, and the references to deconvolve them with."""

    bulk: AnnData
    references: AnnData
    truth: pd.DataFrame | None
    sizes: pd.Series | None
    extra: tuple[AnnData, ...] = ()

    def fit(self, model: str, method: str = "map") -> AnnData:
        """A deconvolved copy of the samples."""
        references = [self.references, *self.extra]
        return scb.tl.blend(self.bulk, references, model=model, method=method, cell_sizes=self.sizes, copy=True)

    def misassigned(self, fitted: AnnData) -> float:
        """The mean over the samples."""
        return (scb.get.fractions(fitted) - self.truth).abs().sum(axis=1, skipna=False).mean(skipna=False) / 2

    def with_values(self, values: np.ndarray) -> "Case":
        """The same case with other values in the samples."""
        return replace(self, bulk=AnnData(values.astype(float), obs=self.bulk.obs, var=self.bulk.var))

    def with_profiles(self, rows: np.ndarray) -> "Case":
        """Some profiles only. The truth is renormalised over the types that are left, where they make up 30%."""
        references = self.references[rows].copy()
        truth = self.truth[references.obs["cell_type"].unique().tolist()].loc[lambda table: table.sum(axis=1) > 0.3]
        return Case(self.bulk[truth.index].copy(), references, truth.div(truth.sum(axis=1), axis=0), self.sizes)

    def with_extra(self, profiles: pd.DataFrame) -> "Case":
        """One more reference, with a row of `profiles` for each type."""
        obs = pd.DataFrame({"cell_type": self.truth.columns, "reference": "extra"}).rename(index=str)
        return replace(self, extra=(AnnData(profiles.set_axis(obs.index), obs=obs),))

    def one_of_each(self, rng: np.random.Generator) -> np.ndarray:
        """A random profile's row for each type."""
        types = self.references.obs["cell_type"]
        return np.array([rng.choice(np.flatnonzero(types == name)) for name in self.truth.columns])


def read_cases(data: Path) -> dict[str, Case]:
    cases = {}
    for folder in sorted(path.parent for path in (data / "deconvolution").glob("*/bulk.csv.gz")):
        truth = pd.read_csv(folder / "truth.csv", index_col=0) if (folder / "truth.csv").exists() else None
        cases[folder.name] = Case(
            scb.io.read_bulk(folder / "bulk.csv.gz"),
            scb.io.read_references(folder / "references.csv.gz"),
            truth,
            pd.read_csv(folder / "cell_sizes.csv", index_col=0)["size"],
        )
    return cases


def show(title: str, rows: list[dict[str, object]], by: list[str], mean_row: bool = False) -> None:
    table = pd.DataFrame(rows).groupby(by, sort=False).mean()
    table = table.unstack(sort=False) if len(by) > 1 else table
    if mean_row:
        table.loc["mean"] = table.mean()
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def simulation() -> None:
    """The paper's generative process: each sample blends each type's profile from a few of its references."""
    rng = np.random.default_rng(0)
    n_samples, n_types, n_references, n_genes = 20, 6, 10, 1000
    logs = rng.normal(0, 1.5, n_genes) + rng.normal(0, 1, (n_types, 1, n_genes))
    profiles = np.exp(logs + rng.normal(0, 0.5, (n_types, n_references, n_genes)))
    profiles /= profiles.sum(axis=-1, keepdims=True)
    mu, psi = rng.dirichlet(np.full(n_types, 2.0), n_samples), rng.dirichlet([0.2] * n_references, (n_samples, n_types))
    bulk = AnnData(rng.multinomial(5_000_000, np.einsum("st,str,trg->sg", mu, psi, profiles)).astype(float))
    obs = pd.MultiIndex.from_product([range(n_types), range(n_references)], names=["cell_type", "reference"])
    references = AnnData(profiles.reshape(-1, n_genes), obs=obs.to_frame(index=False).rename(index=str))
    case, rows = Case(bulk, references, pd.DataFrame(mu).rename(index=str, columns=str), None), []
    for model, method in [("robust", "map"), ("published", "map"), ("published", "em"), ("published", "gibbs")]:
        fitted = case.fit(model, method)
        weights = scb.get.reference_weights(fitted)["weight"].to_numpy().reshape(psi.shape)
        rows.append(
            {
                "fit": f"{model}, {method}",
                "misassigned": case.misassigned(fitted),
                "weight misplaced": np.abs(weights - psi).sum(axis=-1).mean() / 2,
                "main reference found": (weights.argmax(axis=-1) == psi.argmax(axis=-1)).mean(),
            }
        )
    show("The paper's generative simulation", rows, ["fit"])


def real(cases: dict[str, Case]) -> None:
    """`_donors` cases follow the paper's partial-reference design, and `_from_` cases its cross-data design."""
    rows = []
    for name, case in cases.items():
        for model in MODELS:
            fitted = case.fit(model)
            intervals = scb.get.fraction_intervals(fitted)
            truth = case.truth.stack().loc[list(zip(intervals["sample"], intervals["cell_type"], strict=True))]
            rows.append(
                {
                    "case": name,
                    "model": model,
                    "misassigned": case.misassigned(fitted),
                    "mCCC": scb.get.concordance(fitted, case.truth).loc["mean", "ccc"],
                    "90% cover": truth.reset_index(drop=True).between(intervals["lower"], intervals["upper"]).mean(),
                    "width": (intervals["upper"] - intervals["lower"]).mean(),
                    "score": scb.get.blend_fit(fitted)["score"].median(),
                }
            )
    show("Real mixtures", rows, ["case", "model"], mean_row=True)


def matched(cases: dict[str, Case]) -> None:
    """The other half of the partial-reference design: mixtures of a donor who is among the references."""
    rng, rows = np.random.default_rng(0), []
    for name, case in cases.items():
        if name.endswith("_donors"):
            donors = case.references.obs["reference"].to_numpy()
            values = pd.DataFrame({donor: case.references.X[donors == donor].sum(axis=0) for donor in set(donors)}).T
            bulk = AnnData(rng.binomial(values.sort_index().astype(int), 0.5).astype(float), var=case.references.var)
            bulk.obs_names = values.index.sort_values()
            for model in MODELS:
                weights = scb.get.reference_weights(replace(case, bulk=bulk).fit(model))
                own = weights["weight"][weights["sample"].astype(str) == weights["reference"].astype(str)]
                rows.append({"case": name, "model": model, "weight on the own donor": own.mean()})
    show("Samples with a matched reference", rows, ["case", "model"])


def harder(case: Case, others: list[Case], rng: np.random.Generator) -> Iterator[tuple[str, Case]]:
    """Variants of a case, each with its kind."""
    values, obs = case.bulk.X, case.references.obs
    shares = values / values.sum(axis=1, keepdims=True)
    yield "as given", case
    yield "TPM", case.with_values(1e6 * shares)
    yield "20,000 reads", case.with_values(rng.multinomial(20_000, shares))
    biased = values * rng.lognormal(0, 1, values.shape[1])
    yield "gene-wise bias", case.with_values(biased.round() if (values % 1 == 0).all() else biased)
    for _ in range(3):
        yield "one reference a type", case.with_profiles(case.one_of_each(rng))
    for name in case.truth.columns:
        yield "a missing type", case.with_profiles(np.flatnonzero(obs["cell_type"] != name))

    profiles = case.references.to_df().iloc[case.one_of_each(rng)]
    yield "+ shuffled", case.with_extra(pd.DataFrame(rng.permuted(profiles, axis=1), columns=profiles.columns))
    scaled = profiles.div(profiles.sum(axis=1), axis=0) + 1e-5
    markers = (scaled / scaled.sum()).rank(axis=1, ascending=False).le(60).any()
    yield "+ markers only", case.with_extra(profiles.loc[:, markers])
    yield "+ markers among zeros", case.with_extra(profiles * markers)
    for other in others:
        if other.references.var_names.isin(profiles.columns).mean() > 0.3:
            rows = rng.choice(other.references.n_obs, len(profiles), replace=False)
            yield "+ off-tissue", case.with_extra(other.references.to_df().iloc[rows])


def variants(cases: dict[str, Case]) -> None:
    rng, rows = np.random.default_rng(0), []
    for name, case in cases.items():
        tissues = {other.split("_")[0]: cases[other] for other in cases if other.split("_")[0] != name.split("_")[0]}
        made = list(harder(case, list(tissues.values()), rng))
        if name.startswith("blood"):
            studies = case.references.obs["reference"].astype(str).str.split("_").str[0]
            made += [("one study", case.with_profiles(np.flatnonzero(studies == study))) for study in studies.unique()]
        for kind, variant in made:
            errors = {model: variant.misassigned(variant.fit(model)) for model in MODELS}
            rows.append({"variant": kind, "case": name, **errors})
    errors = pd.DataFrame(rows).groupby(["variant", "case"], sort=False).mean()
    rise = errors["robust"].sub(errors.loc["as given", "robust"], level="case").groupby("variant", sort=False)
    table = errors.groupby("variant", sort=False).mean()
    table = table.assign(cases=rise.size(), **{"robust's mean rise": rise.mean(), "robust's worst rise": rise.max()})
    print(f"\nMisassigned in harder variants\n{table.round(3).to_string()}", flush=True)


def speed(cases: dict[str, Case]) -> None:
    """Processor time of whole calls, the best of five, on the case that has no truth."""

    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    case, rows = cases["brain_sutton_gtex"], []
    few = replace(case, bulk=case.bulk[:1].copy())
    for model, method, timed in [
        ("robust", "map", case),
        *(("published", m, case) for m in ["map", "em"]),
        ("published", "gibbs", few),
    ]:
        best = min(seconds(partial(timed.fit, model, method)) for _ in range(2 if method == "gibbs" else 5))
        rows.append({"fit": f"{model}, {method}", "ms a sample": 1e3 * best / timed.bulk.n_obs})
    show("Speed", rows, ["fit"])


def main() -> None:
    parts = {"real": real, "matched": matched, "variants": variants}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulation", *parts, "speed"])
    parser.add_argument("--data", type=Path, default=os.environ.get("SCCOMP_BAYES_DATA"))
    args = parser.parse_args()
    if args.data is None and args.parts != ["simulation"]:
        parser.error("all parts but the simulation need --data or SCCOMP_BAYES_DATA")
    warnings.simplefilter("ignore", scb.DataWarning)
    cases = read_cases(args.data) if args.data else {}
    for part in args.parts:
        if part == "simulation":
            simulation()
        elif part == "speed":
            speed(cases)
        else:
            parts[part]({name: case for name, case in cases.items() if case.truth is not None})


if __name__ == "__main__":
    main()
