"""How often a column that the formula leaves out is taken for a unit or named as a confounder, rightly and wrongly.

Real samples, one a donor, are the noise. A unit's shift is another real sample's departure from the mean, scaled to
give the stated correlation within units. Columns have names that tell nothing. No model is fitted.

python benchmarks/left_out_columns.py --data FOLDER
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from false_discoveries import log_ratios
from harness import options, read_cohort, timed

from sccomp_bayes._regression.design.formula import parse_formula
from sccomp_bayes._regression.design.study import prepare_study

Cohort = list[pd.DataFrame]
Trial = tuple[str, pd.DataFrame, pd.DataFrame]


def one_a_donor(samples: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    shuffled = samples.sample(frac=1, random_state=rng)
    return shuffled.drop_duplicates("donor") if "donor" in samples else shuffled


def shifted(counts: pd.DataFrame, codes: np.ndarray, correlation: float, rng: np.random.Generator) -> pd.DataFrame:
    """The first samples of `counts`, with a shift for each of `codes` that is made from the last ones."""
    logs = log_ratios(counts).to_numpy()
    shifts = (logs - logs.mean(axis=0))[::-1][codes] * np.sqrt(correlation / (1 - correlation))
    own = counts.iloc[: len(codes)]
    if not correlation:
        return own
    rates = (own.to_numpy() + 0.1) * np.exp(shifts)
    drawn = rng.multinomial(own.sum(axis=1), rates / rates.sum(axis=1, keepdims=True))
    return pd.DataFrame(drawn, own.index, own.columns)


def planted(cohort: Cohort, rng: np.random.Generator) -> Iterator[Trial]:
    """Units that lie within two groups, and four batches that are four fifths of one group or the other."""
    counts = cohort[0].loc[one_a_donor(cohort[1], rng).index]
    if len(counts) < 50:
        return
    for n_units, size in [(4, 3), (6, 5), (12, 2)]:
        codes = np.repeat(np.arange(n_units), size)
        for correlation in [0, 0.1, 0.3, 0.5]:
            study = shifted(counts, codes, correlation, rng)
            samples = pd.DataFrame({"group": codes % 2, "x": [f"u{code}" for code in codes]}, study.index)
            yield f"{n_units:2} units of {size}, correlation {correlation}", study, samples
    codes = np.repeat(np.arange(4), 10)
    for correlation in [0, 0.1, 0.3, 0.5]:
        study = shifted(counts, codes, correlation, rng)
        group = (codes % 2) ^ (np.arange(40) % 10 < 2)
        samples = pd.DataFrame({"group": group, "x": [f"b{code}" for code in codes]}, study.index)
        yield f"uneven batches, correlation {correlation}", study, samples


def subsets(cohort: Cohort, contrast: pd.Series, rng: np.random.Generator) -> Iterator[Trial]:
    """Small studies of a real contrast, one sample a donor, with all of the cohort's other columns."""
    samples = cohort[1].query(contrast["among"]) if contrast["among"] else cohort[1]
    samples = one_a_donor(samples[samples[contrast["column"]].isin(contrast[["baseline", "level"]])], rng)
    for size in [4, 7, 12]:
        drawn = samples.groupby(contrast["column"]).head(size).rename(columns={contrast["column"]: "group"})
        yield f"{contrast['cohort']}, {contrast['column']}", cohort[0].loc[drawn.index], drawn


def outcome(counts: pd.DataFrame, samples: pd.DataFrame) -> dict[str, object]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        seconds, _, study = timed(lambda: prepare_study(counts, samples, parse_formula("~ group"), "robust", {}))
    named = [str(one.message).split("'")[1] for one in caught if "is not in the formula" in str(one.message)]
    added = study.params["added_groupings"]
    return {"added": bool(added), "named": bool(named), "ms": 1000 * seconds, "columns": [*added, *named]}


def main() -> None:
    args = options(__doc__, data="required", runs=40, seed=0).parse_args()
    folder, rng = args.data / "composition", np.random.default_rng(args.seed)
    cohorts = {path.parent.name: read_cohort(path.parent) for path in sorted(folder.glob("*/counts.csv"))}
    contrasts = pd.read_csv(folder / "contrasts.csv", keep_default_na=False)
    for trials in [
        (trial for cohort in cohorts.values() for _ in range(args.runs) for trial in planted(cohort, rng)),
        (
            trial
            for _, contrast in contrasts.iterrows()
            for _ in range(args.runs)
            for trial in subsets(cohorts[contrast["cohort"]], contrast, rng)
        ),
    ]:
        results = pd.DataFrame({"study": name, **outcome(*study)} for name, *study in trials).groupby("study")
        table = results[["added", "named", "ms"]].mean().round(3).assign(runs=results.size())
        table["columns"] = results["columns"].apply(lambda found: found.explode().value_counts().to_dict().items())
        print(table.to_string(formatters={"columns": lambda found: str(dict(found))}), end="\n\n")


if __name__ == "__main__":
    main()
