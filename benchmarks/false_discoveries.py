"""False discoveries and power of the regression, on real counts with planted effects, in awkward studies.

Real donors get a random covariate, so nothing is truly associated with it. Some cell types are then thinned
two- to eightfold along it. The baseline regresses donors' centred log-ratios on the covariate, with
Benjamini-Hochberg. Both work at a nominal FDR of 0.05.

python benchmarks/false_discoveries.py --data FOLDER [SCENARIO ...]
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from harness import options, quiet, read_cohort
from scipy import stats

import sccomp_bayes as scb

COHORTS = {"adams_ipf": 16, "guo_pf": 24, "smillie_uc_immune": 28, "guo_covid": 30, "guo_nsclc": 30}
SCENARIOS = {
    "plain": "two equal groups",
    "tiny": "three samples a group",
    "few": "a twentieth of the types change",
    "many": "two fifths of the types change",
    "subtle": "changes of 1.4- to 2.8-fold",
    "depth": "one group has a tenth of the cells",
    "noisier": "the smaller group, a third of the samples, has extra noise",
    "dominant": "the most abundant type changes",
    "continuous": "a normal covariate, with the effect per two SDs",
    "repeated": "several samples a donor, and groups of donors",
    "third group": "a third group, in which other types change, beside the two that are compared",
    "confounded": "a second covariate that goes with the first (r = 0.7), along which other types change",
}


@dataclass
class Study:
    """Counts, their covariates `x` and `donor`, and the types that truly change with `x`."""

    counts: pd.DataFrame
    samples: pd.DataFrame
    changed: set[str]


def with_noise(counts: pd.DataFrame, sd: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The cells drawn again, after each count is scaled by a log-normal with its sample's `sd`."""
    rates = counts.to_numpy() * rng.lognormal(0, sd[:, None], counts.shape)
    drawn = rng.multinomial(counts.sum(axis=1), rates / rates.sum(axis=1, keepdims=True))
    return pd.DataFrame(drawn, counts.index, counts.columns)


def thin(
    counts: pd.DataFrame, names: Iterable[str], x: np.ndarray, rng: np.random.Generator, power: float = 1
) -> dict[str, float]:
    """Change each named type two- to eightfold, to this `power`, per unit of `x`. Returns the natural logs."""
    changes = {name: power * rng.choice([-1, 1]) * rng.uniform(1, 3) * np.log(2) for name in names}
    for name, change in changes.items():
        counts[name] = rng.binomial(counts[name], np.exp(x * change - (x * change).max()))
    return changes


def draw_study(folder: Path, size: int, scenario: str, planted: bool, rng: np.random.Generator) -> Study:
    counts, samples = read_cohort(folder)
    donors = samples["donor"] if "donor" in samples else samples.index.to_series()
    chosen = donors.sample(frac=1, random_state=rng).drop_duplicates()[: 6 if scenario == "tiny" else size]
    x = np.arange(len(chosen)) % 2.0
    if scenario == "noisier":
        x = (np.arange(len(chosen)) % 3 == 0) * 1.0
    if scenario == "continuous":
        x = rng.normal(0, 0.5, len(chosen))
    if scenario == "repeated" and donors.duplicated().mean() > 0.5:
        donors = donors[donors.isin(chosen)]
    else:  # a cohort without real repeats gets three noisy copies of each sample
        donors = chosen.repeat(3 if scenario == "repeated" else 1)
    samples = pd.DataFrame({"donor": donors, "x": donors.map(dict(zip(chosen, x, strict=True)))})
    counts, x = counts.loc[donors.index], samples["x"].to_numpy()
    if donors.index.has_duplicates:
        counts = with_noise(counts, np.full(len(x), 0.3), rng)
    counts.index = samples.index = pd.Index([f"s{number}" for number in range(len(x))])
    counts = counts.loc[:, counts.sum() > 0].copy()
    if scenario == "noisier":
        counts = with_noise(counts, x, rng)
    if scenario == "depth":
        counts.loc[x == 1] = rng.binomial(counts.loc[x == 1], 0.1)

    order = list(rng.permutation(counts.columns))
    if scenario == "dominant":
        order.sort(key=lambda name: name != counts.sum().idxmax())
    share = {"few": 0.05, "many": 0.4}.get(scenario, 0.2)
    changed = order[: round(share * len(order)) if planted else 0]
    if scenario == "third group":
        x = samples["x"] = x * (np.arange(len(x)) < 2 * len(x) / 3)
    thin(counts, changed, x, rng, 0.5 if scenario == "subtle" else 1)
    if scenario in ("third group", "confounded"):
        third = np.arange(len(x)) >= 2 * len(x) / 3
        samples["other"] = third * 1.0 if scenario == "third group" else 0.7 * x + rng.normal(0, 0.35, len(x))
        thin(counts, rng.permutation(counts.columns)[: round(share * len(order))], samples["other"].to_numpy(), rng)
    counts = counts.loc[counts.sum(axis=1) > 0, counts.sum() > 0]
    return Study(counts, samples.loc[counts.index], set(changed))


def our_calls(study: Study, model: str) -> set[str]:
    samples, formula = study.samples, "~ x + other" if "other" in study.samples else "~ x"
    if is_third_group(study):
        samples, formula = pd.DataFrame({"x": samples["x"] + 2 * samples["other"]}), "~ C(x)"
    elif samples["donor"].duplicated().any() and model == "robust":
        formula += " + (1|donor)"
    data = scb.io.read_abundance(study.counts, samples)
    scb.tl.dm_regression(data, formula, model=model, n_jobs=1)
    return set(scb.get.effects(data).query("selected and covariate in ['x', 'x[1]']")["cell_type"])


def is_third_group(study: Study) -> bool:
    return "other" in study.samples and study.samples["other"].nunique() == 2


def log_ratios(counts: pd.DataFrame) -> pd.DataFrame:
    logs = np.log(counts + 0.5)
    return logs.sub(logs.mean(axis=1), axis=0)


def linear_calls(values: pd.DataFrame, covariates: pd.DataFrame) -> set[str]:
    """The columns of `values` that depend on the first covariate, by t-tests and Benjamini-Hochberg."""
    x = np.column_stack([covariates, np.ones(len(covariates))])
    coef, squares, *_ = np.linalg.lstsq(x, values)
    degrees = len(x) - x.shape[1]
    t = coef[0] / np.sqrt(squares.clip(1e-12) / degrees * np.linalg.inv(x.T @ x)[0, 0])
    return set(values.columns[stats.false_discovery_control(2 * stats.t.sf(np.abs(t), degrees)) <= 0.05])


def baseline_calls(study: Study) -> set[str]:
    donors = study.samples["donor"]
    return linear_calls(log_ratios(study.counts).groupby(donors).mean(), study.samples.groupby("donor").first())


def summarised(rows: list[dict[str, object]]) -> str:
    """Each method's mean over the cohorts."""
    means = pd.DataFrame(rows).set_index(["method", "cohort"]).astype(float).groupby(["method", "cohort"]).mean()
    worst = {"worst cohort's FDR": means["FDR"].groupby("method").max()} if "FDR" in means else {}
    return means.groupby("method").mean().assign(**worst).round(3).to_string()


def scores(calls: set[str], changed: set[str]) -> dict[str, float]:
    if not changed:
        return {"null runs with a call": bool(calls)}
    return {"FDR": len(calls - changed) / max(len(calls), 1), "power": len(calls & changed) / len(changed)}


if __name__ == "__main__":
    args = options(__doc__, data="required", parts=SCENARIOS, model="robust", runs=20, seed=0).parse_args()
    quiet()
    for scenario in args.parts:
        rows = []
        for number, (cohort, size) in enumerate(COHORTS.items()):
            for run, planted in enumerate([True] * args.runs + [False] * (args.runs // 2)):
                rng = np.random.default_rng([args.seed, list(SCENARIOS).index(scenario), number, run])
                study = draw_study(args.data / "composition" / cohort, size, scenario, planted, rng)
                for method, calls in [(args.model, our_calls(study, args.model)), ("baseline", baseline_calls(study))]:
                    rows.append({"method": method, "cohort": cohort, **scores(calls, study.changed)})
        print(f"{scenario}: {SCENARIOS[scenario]}\n{summarised(rows)}\n", flush=True)
