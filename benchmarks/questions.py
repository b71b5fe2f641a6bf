"""False discoveries and power of the follow-up questions, on real counts with planted effects.

The studies are those of `false_discoveries.py`. Each question has a plain baseline on log-ratios, with
Benjamini-Hochberg, and all work at a nominal FDR of 0.05.

python benchmarks/questions.py --data FOLDER [QUESTION ...]
"""

from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from false_discoveries import COHORTS, draw_study, linear_calls, log_ratios, scores, summarised, thin, with_noise
from harness import options, quiet, read_cohort
from scipy import stats

import sccomp_bayes as scb

Results = Iterator[tuple[str, dict[str, float]]]
WITH_LINEAGES = {"adams_ipf": 20, "smillie_uc_immune": 28, "gong_soundlife": 16}
PILOTS = {"gong_soundlife": 10, "guo_nsclc": 40, "patin_tcell_flow": 15}


def fitted(counts: pd.DataFrame, samples: pd.DataFrame, formula: str, **more: object) -> ad.AnnData:
    data = scb.io.read_abundance(counts.loc[:, counts.sum() > 0], samples)
    scb.tl.dm_regression(data, formula, n_jobs=1, **more)
    return data


def chosen(table: pd.DataFrame) -> set[str]:
    return set(table.query("selected")["cell_type"])


def some(counts: pd.DataFrame, planted: bool, rng: np.random.Generator) -> list[str]:
    return list(rng.permutation(counts.columns)[: round(0.2 * counts.shape[1]) * planted])


def by_p_value(counts: pd.DataFrame, p_values: np.ndarray) -> set[str]:
    return set(counts.columns[stats.false_discovery_control(np.nan_to_num(p_values, nan=1)) <= 0.05])


def overall(folder: Path, size: int, planted: bool, rng: np.random.Generator) -> Results:
    """Three groups, and each changed type differs in one. Baselines: F-tests, and PERMANOVA for the whole."""
    counts, group = draw_study(folder, size, "plain", False, rng).counts, np.arange(size) % 3
    group, changed = group[: len(counts)], some(counts, planted, rng)
    for name in changed:
        thin(counts, [name], (group == rng.integers(3)) * 1.0, rng)
    data, ratios = fitted(counts, pd.DataFrame({"group": group}, counts.index), "~ C(group)"), log_ratios(counts)

    def between(labels: np.ndarray) -> float:
        return sum((ratios.to_numpy()[labels == k].sum(axis=0) ** 2).sum() / (labels == k).sum() for k in range(3))

    whole = "the whole is called" if planted else "the whole is called with no effect"
    yield (
        "ours",
        {**scores(chosen(scb.get.terms(data, by_type=True)), set(changed)), whole: scb.get.terms(data)["selected"][0]},
    )
    by_type = by_p_value(counts, stats.f_oneway(*(ratios[group == k] for k in range(3))).pvalue)
    n_beyond = sum(between(rng.permutation(group)) >= between(group) for _ in range(199))
    yield "baseline", {**scores(by_type, set(changed)), whole: n_beyond < 10}


def lineages(folder: Path, size: int, planted: bool, rng: np.random.Generator) -> Results:
    """Sorting takes most of one lineage from one group. Baseline: t-tests on log-ratios within each lineage."""
    study = draw_study(folder, size, "plain", False, rng)
    counts, x, [tree] = study.counts, study.samples[["x"]], read_cohort(folder, ("tree",))
    lineage = tree["lineage"][counts.columns].loc[lambda names: names.duplicated(keep=False)]
    counts = counts[lineage.index].copy()
    sorted_away = lineage.index[lineage == rng.choice(lineage)]
    counts[sorted_away] = rng.binomial(counts[sorted_away], np.where(x == 1, 1 / 6, 1))
    changed = set(thin(counts, some(counts, planted, rng), x["x"].to_numpy(), rng))
    yield "ours", scores(chosen(scb.get.effects(fitted(counts, x, "~ x", within=lineage))), changed)
    ratios = pd.concat([log_ratios(counts[names.index]) for _, names in lineage.groupby(lineage)], axis=1)
    yield "baseline", scores(linear_calls(ratios, x), changed)


def variability(folder: Path, size: int, planted: bool, rng: np.random.Generator) -> Results:
    """Up to 60 donors. Changed types have 2.5 times their SD in one group. Baseline: Levene's test, on medians."""
    study = draw_study(folder, 60, "depth" if rng.random() < 0.25 else "plain", False, rng)
    counts, x, changed = study.counts, study.samples["x"].to_numpy(), some(study.counts, planted, rng)
    for name, sd in log_ratios(counts)[changed].std().items():
        counts[name] = rng.poisson(counts[name] * np.exp(x * rng.normal(0, np.sqrt(2.5**2 - 1) * sd, len(x))))
    data, ratios = fitted(counts, study.samples[["x"]], "~ x", variability="~ x"), log_ratios(counts)
    yield "ours", scores(chosen(scb.get.variability(data)), set(changed))
    p_values = [stats.levene(values[x == 0], values[x == 1]).pvalue for _, values in ratios.items()]
    yield "baseline", scores(by_p_value(counts, np.array(p_values)), set(changed))


def slopes(folder: Path, size: int, planted: bool, rng: np.random.Generator) -> Results:
    """Eight donors drift, each in its own way, over four visits. Baseline: t-tests on the donors' own slopes."""
    first = draw_study(folder, 8, "plain", False, rng).counts
    donor, time = np.repeat(np.arange(len(first)), 4), np.tile(np.linspace(-0.5, 0.5, 4), len(first))
    drift = np.exp(time[:, None] * rng.normal(0, 0.5, first.shape)[donor])
    counts = pd.DataFrame(rng.poisson(first.to_numpy()[donor] * drift), columns=first.columns).rename(index=str)
    counts = with_noise(counts, np.full(len(time), 0.2), rng)
    changed = set(thin(counts, some(counts, planted, rng), time, rng, 0.5))
    samples = pd.DataFrame({"time": time, "donor": [f"d{number}" for number in donor]}, counts.index)
    yield "ours", scores(chosen(scb.get.effects(fitted(counts, samples, "~ time + (1 + time|donor)"))), changed)
    own = log_ratios(counts).mul(time, axis=0).groupby(donor).sum()
    yield "baseline", scores(by_p_value(counts, stats.ttest_1samp(own, 0).pvalue), changed)


def ratios(folder: Path, size: int, planted: bool, rng: np.random.Generator) -> Results:
    """Relative to the total, or to one common type. A call is false unless the ratio truly moves in its direction."""
    study = draw_study(folder, size, "plain", False, rng)
    counts, x = study.counts, study.samples[["x"]]
    before = counts.div(counts.sum(axis=1), axis=0).mean()
    changes = pd.Series(thin(counts, some(counts, planted, rng), x["x"].to_numpy(), rng), counts.columns, float).fillna(
        0
    )
    data = fitted(counts, x, "~ x")
    for label, names in [("total", list(counts)), ("one type", [rng.choice(before.nlargest(5).index)])]:
        sides = [np.log(before[names] @ np.exp((sign * changes[names]).clip(upper=0))) for sign in [1, -1]]
        truth = changes - (sides[0] - sides[1])
        found = scb.get.effects(data, relative_to="total" if label == "total" else names).set_index("cell_type")
        logs = np.log(counts + 0.5).sub(np.log(counts[names].sum(axis=1) + 0.5), axis=0)[found.index]
        directions = logs[x["x"] == 1].mean() - logs[x["x"] == 0].mean()
        for method, calls, sign in [
            ("ours", found.index[found["selected"]], found["coef"]),
            ("baseline", linear_calls(logs, x), directions),
        ]:
            right = {name for name in calls if sign[name] * truth[name] > 1e-9}
            large = set(found.index[truth[found.index].abs() > np.log(2)])
            result = {
                "FDR": 1 - len(right) / len(calls) if len(calls) else 0.0,
                "power": len(right & large) / len(large) if large else np.nan,
            }
            yield f"{method}, {label}", result if planted else scores(set(calls), set())


def power(cohorts: Path, runs: int, rng: np.random.Generator) -> None:
    """`get.power` from a pilot of 20 donors, beside twofold changes planted in 15% of the same cohort's types."""
    for name, n_per_group in PILOTS.items():
        pilot = draw_study(cohorts / name, 20, "plain", False, rng)
        promised = scb.get.power(fitted(pilot.counts, pilot.samples[["x"]], "~ x"), n_per_group=n_per_group)
        promised, rows = promised.set_index("cell_type")["power"], []
        for _ in range(runs):
            study = draw_study(cohorts / name, 2 * n_per_group, "plain", False, rng)
            counts, x = study.counts, study.samples["x"].to_numpy()
            changed = rng.permutation(counts.columns)[: round(0.15 * counts.shape[1])]
            for one in changed:
                counts[one] = rng.binomial(counts[one], np.where(x == rng.integers(2), 0.5, 1))
            found = chosen(scb.get.effects(fitted(counts, study.samples[["x"]], "~ x")))
            rows += [{"promised": promised.get(one), "planted": float(one in found)} for one in changed]
        table = pd.DataFrame(rows).dropna()
        halves = table.groupby(table["promised"] > table["promised"].median()).mean().round(2).to_numpy().tolist()
        print(
            f"{name}, {n_per_group} a group:",
            table.mean().round(2).to_dict(),
            "weaker and stronger half:",
            halves,
            flush=True,
        )


QUESTIONS = {question.__name__: question for question in [overall, lineages, variability, slopes, ratios]}

if __name__ == "__main__":
    args = options(__doc__, data="required", parts=[*QUESTIONS, "power"], runs=16, seed=0).parse_args()
    quiet()
    for name in args.parts:
        rng = np.random.default_rng([args.seed, *name.encode()])
        if name == "power":
            power(args.data / "composition", 2 * args.runs, rng)
            continue
        rows = [
            {"method": method, "cohort": cohort, **result}
            for cohort, size in (WITH_LINEAGES if name == "lineages" else COHORTS).items()
            for planted in [True] * args.runs + [False] * (args.runs // 2)
            for method, result in QUESTIONS[name](args.data / "composition" / cohort, size, planted, rng)
        ]
        print(f"{name}: {QUESTIONS[name].__doc__}\n{summarised(rows)}\n", flush=True)
