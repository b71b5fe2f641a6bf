"""Accuracy of both deconvolution models: the paper's simulation, real mixtures, harder variants and intervals."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import options, quiet, timed
from mixtures import Case, complete, made_cases, read_cases

import sccomp_bayes as scb
from sccomp_bayes._deconvolution.results import uncertainty
from sccomp_bayes._deconvolution.robust import markers
from sccomp_bayes._deconvolution.robust import model as robust

MODELS = ["robust", "published"]
# The default model's constants that matter most, and the values that they were chosen among.
CONSTANTS = {
    (robust, "_HALF_POOLED"): [0.4, 1.5],
    (robust, "_EVENING"): [0, 0.1, 0.2],
    (markers, "_LEVEL_POWER"): [0, -0.15, -0.3],
    (markers, "_SEPARATING"): [1000, 1500],
}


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
    truth = pd.DataFrame(mu).rename(index=str, columns=str)
    case, rows = Case("simulation", bulk, references, truth, None, truth["0"] * 0), []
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


def scores(case: Case, model: str = "robust") -> dict[str, float]:
    fitted = case.fit(model)
    intervals = scb.get.fraction_intervals(fitted)
    truth = case.truth.stack().loc[list(zip(intervals["sample"], intervals["cell_type"], strict=True))]
    return {
        "misassigned": case.misassigned(fitted),
        "mCCC": scb.get.concordance(fitted, case.truth).loc["mean", "ccc"],
        "90% cover": truth.reset_index(drop=True).between(intervals["lower"], intervals["upper"]).mean(),
        "width": (intervals["upper"] - intervals["lower"]).mean(),
    }


def real(cases: dict[str, Case]) -> None:
    """`_donors` cases follow the paper's partial-reference design, and `_from_` cases its cross-data design."""
    known = [case for case in cases.values() if case.truth is not None]
    rows = [{"case": case.name, "model": model, **scores(case, model)} for case in known for model in MODELS]
    show("Real mixtures", rows, ["case", "model"])


def made(cases: dict[str, Case]) -> None:
    rows = [{"kind": kind, "model": m, **scores(case, m)} for kind, case in made_cases(cases) for m in MODELS]
    show("Cases made from the real data", rows, ["kind", "model"])


def immune(cases: dict[str, Case]) -> None:
    """The ready references on the real blood, whose truth has one figure for all T cells."""
    rows, rename = [], {"CD4 T": "T", "CD8 T": "T"}
    for case in (case for case in complete(cases) if case.tissue == "blood"):
        references = scb.datasets.immune_references("blood" if "Neutrophil" in case.truth else "pbmc")
        found = scb.get.fractions(scb.tl.blend(case.bulk, references, copy=True)).T.rename(index=rename)
        errors = found.groupby(level=0).sum().T - case.truth
        rows.append({"case": case.name, "misassigned": errors.abs().sum(axis=1).mean() / 2})
    show("The ready immune references", rows, ["case"], mean_row=True)


def left_out(cases: dict[str, Case]) -> None:
    """Each real case's error under the constants that do best on the other tissues' cases, real and made."""
    judged = [case for case in complete(cases) if case.name != "pbmc_kang_stimulated"]  # which no peer was run on
    kinds = [*(("real", case) for case in judged), *(("made", case) for _, case in made_cases(cases))]
    index = pd.MultiIndex.from_tuples([(kind, case.tissue, case.name) for kind, case in kinds])
    errors = {}
    for values in itertools.product(*CONSTANTS.values()):
        with ExitStack() as stack:
            for constant, value in zip(CONSTANTS, values, strict=True):
                stack.enter_context(patch.object(*constant, value))
            errors[values] = [case.misassigned(case.fit()) for _, case in kinds]
    table = pd.DataFrame(errors, index)

    def best(rows: pd.DataFrame) -> tuple[float, ...]:
        return rows.groupby(level=[0, 1]).mean().groupby(level=0).mean().mean().idxmin()

    chosen = {case.name: best(table.drop(case.tissue, level=1)) for case in judged}
    rows = [
        {"case": case.name, "misassigned": table.loc[("real", case.tissue, case.name), chosen[case.name]]}
        for case in judged
    ]
    show("With the constants chosen on the other tissues", rows, ["case"], mean_row=True)
    print("Best on all tissues:", dict(zip((name for _, name in CONSTANTS), best(table), strict=True)))


def intervals(cases: dict[str, Case]) -> None:
    """Each real case's cover, with the least platform error that covers 0.75 in every case of the other tissues."""
    rows = []
    for error in [0, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35]:
        with patch.object(uncertainty, "PLATFORM_ERROR", error):
            rows += [
                {"error": error, "tissue": case.tissue, "case": case.name, **scores(case)} for case in complete(cases)
            ]
    table, chosen = pd.DataFrame(rows), []
    for tissue, own in table.groupby("tissue"):
        enough = table[table["tissue"] != tissue].groupby("error")["90% cover"].min() >= 0.75
        chosen += own[own["error"] == (enough.idxmax() if enough.any() else enough.index[-1])][
            ["case", "error", "90% cover", "width"]
        ].to_dict("records")
    show("Intervals, with the platform error chosen on the other tissues", chosen, ["case"], mean_row=True)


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
        without = case.with_profiles(np.flatnonzero(obs["cell_type"] != name))
        yield "a missing type", replace(without, truth=without.truth[without.unknown < 0.7])

    profiles = case.references.to_df().iloc[case.one_of_each(rng)]
    yield "+ shuffled", case.with_extra(pd.DataFrame(rng.permuted(profiles, axis=1), columns=profiles.columns))
    scaled = profiles.div(profiles.sum(axis=1), axis=0) + 1e-5
    markers = (scaled / scaled.sum()).rank(axis=1, ascending=False).le(60).any()
    yield "+ markers only", case.with_extra(profiles.loc[:, markers])
    yield "+ markers among zeros", case.with_extra(profiles * markers)
    for other in others:
        if other.references.var_names.isin(profiles.columns).mean() > 0.3:
            rows = rng.choice(other.references.n_obs, len(profiles), replace=other.references.n_obs < len(profiles))
            yield "+ off-tissue", case.with_extra(other.references.to_df().iloc[rows])


def variants(cases: dict[str, Case]) -> None:
    rng, rows, cases = np.random.default_rng(0), [], {case.name: case for case in complete(cases)}
    for name, case in cases.items():
        tissues = {other.split("_")[0]: cases[other] for other in cases if other.split("_")[0] != name.split("_")[0]}
        for kind, variant in harder(case, list(tissues.values()), rng):
            errors = {model: variant.misassigned(variant.fit(model)) for model in MODELS}
            rows.append({"variant": kind, "case": name, **errors})
    errors = pd.DataFrame(rows).groupby(["variant", "case"], sort=False).mean()
    rise = errors["robust"].sub(errors.loc["as given", "robust"], level="case").groupby("variant", sort=False)
    table = errors.groupby("variant", sort=False).mean()
    table = table.assign(cases=rise.size(), **{"robust's mean rise": rise.mean(), "robust's worst rise": rise.max()})
    print(f"\nMisassigned in harder variants\n{table.round(3).to_string()}", flush=True)


def speed(cases: dict[str, Case]) -> None:
    """Processor time of whole calls, the best of five, on the case that has no truth."""
    case, rows = cases["brain_sutton_gtex"], []
    few = replace(case, bulk=case.bulk[:1].copy())
    for model, method, chosen in [
        ("robust", "map", case),
        *(("published", m, case) for m in ["map", "em"]),
        ("published", "gibbs", few),
    ]:
        best = timed(partial(chosen.fit, model, method), best_of=2 if method == "gibbs" else 5).processor
        rows.append({"fit": f"{model}, {method}", "ms a sample": 1e3 * best / chosen.bulk.n_obs})
    show("Speed", rows, ["fit"])


def main() -> None:
    parts = {part.__name__: part for part in [real, made, immune, left_out, intervals, matched, variants, speed]}
    parser = options(__doc__, data="optional", parts=["simulation", *parts])
    args = parser.parse_args()
    if args.data is None and args.parts != ["simulation"]:
        parser.error("all parts but the simulation need --data or SCCOMP_BAYES_DATA")
    quiet()
    cases = read_cases(args.data) if args.data else {}
    for part in args.parts:
        if part == "simulation":
            simulation()
        else:
            parts[part](cases)


if __name__ == "__main__":
    main()
