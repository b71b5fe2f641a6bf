"""Whether a small study's calls on a real contrast hold up in the cohort's other donors.

A study has 4, 7 or 12 donors a group, and at least as many stay behind to judge it. Power is the share that it calls,
in their direction, of the changes that they show with |t| of 2 or more. A call is contradicted if they lean the other
way, both in proportions and against the median cell type. The baseline is a t-test on centred log-ratios.

python benchmarks/real_effects.py --data FOLDER [design] [held-out]
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from false_discoveries import linear_calls, log_ratios
from harness import options, quiet, read_cohort

import sccomp_bayes as scb

SIZES = [4, 7, 12]


class Contrast(NamedTuple):
    """Two values of a cohort's column."""

    cohort: str
    column: str
    baseline: object
    level: object


CONTRASTS = {
    "design": [
        Contrast("adams_ipf", "disease", "Control", "IPF"),
        Contrast("pelka_crc", "tissue", "normal", "tumor"),
        Contrast("gong_soundlife", "age_group", "young", "old"),
        Contrast("gong_soundlife", "cmv", "Negative", "Positive"),
        Contrast("perez_lupus", "disease", "Healthy", "SLE"),
        Contrast("patin_tcell_flow", "cmv", "negative", "positive"),
        Contrast("patin_tcell_flow", "age_group", "under_45", "45_and_over"),
        Contrast("saunders_zebrafish_ko", "target", "control", "tbx16-msgn1"),
    ],
    "held-out": [
        Contrast("adams_ipf", "disease", "Control", "COPD"),
        Contrast("adams_ipf", "disease", "COPD", "IPF"),
        Contrast("smillie_uc_immune", "condition", "Healthy", "Inflamed"),
        Contrast("gong_soundlife", "sex", "Female", "Male"),
        Contrast("patin_tcell_flow", "sex", "Female", "Male"),
        Contrast("guo_nsclc", "tumor_stage_advanced", 0, 1),
        Contrast("guo_covid", "progression_severe", 0, 1),
        Contrast("saunders_zebrafish_ko", "target", "control", "noto"),
        Contrast("saunders_zebrafish_ko", "target", "control", "smo"),
        Contrast("perez_lupus", "processing_cohort", 2, 4),
    ],
}


def difference(values: pd.DataFrame, x: pd.Series) -> pd.Series:
    return values[x == 1].mean() - values[x == 0].mean()


def judged(counts: pd.DataFrame, x: pd.Series, is_study: pd.Series) -> Iterator[dict[str, object]]:
    study, rest, covariates = counts[is_study], counts[~is_study], x[is_study].to_frame("x")
    cells, others = rest.sum(axis=1), x[~is_study]
    change = difference(np.log(rest.div(cells, axis=0) + 0.5 / cells.median()), others)
    error = np.sqrt(sum(log_ratios(rest)[others == side].sem() ** 2 for side in [0, 1]))
    t = (change - change.median()) / error

    data = scb.io.read_abundance(study, covariates)
    scb.tl.dm_regression(data, "~ x", n_jobs=1)
    ours, ratios = scb.get.effects(data).set_index("cell_type"), log_ratios(study)
    plain = np.sign(difference(ratios, covariates["x"])) * counts.columns.isin(linear_calls(ratios, covariates))
    for method, calls in [("ours", np.sign(ours["coef"]) * ours["selected"]), ("baseline", plain)]:
        found, against = (calls * t >= 2).sum(), ((calls * t < 0) & (calls * change < 0)).sum()
        power = found / max((t.abs() >= 2).sum(), 1)
        yield {"method": method, "power": power, "calls": calls.abs().sum(), "contradicted": against}


def studies(folder: Path, contrast: Contrast, runs: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    counts, samples = read_cohort(folder / contrast.cohort)
    samples = samples[samples["hours"] <= 36] if "hours" in samples else samples  # later embryos lack most knock-outs
    x = samples[contrast.column].map({contrast.baseline: 0, contrast.level: 1}).dropna()
    donors = samples.get("donor", samples.index.to_series())
    for size in np.repeat(SIZES, runs):
        # One sample a donor. A donor in both groups serves the baseline, which is the smaller.
        drawn = x.sample(frac=1, random_state=rng).sort_values(kind="stable")
        drawn = drawn[~donors[drawn.index].duplicated()]
        if drawn.value_counts().min() >= 2 * size:
            is_study, table = drawn.groupby(drawn).cumcount() < size, counts.loc[drawn.index]
            yield from judged(table.loc[:, table[is_study].sum() > 0], drawn, is_study)


if __name__ == "__main__":
    args = options(__doc__, data="required", parts=CONTRASTS, runs=8, seed=0).parse_args()
    quiet()
    for name in args.parts:
        rng = np.random.default_rng([args.seed, *name.encode()])
        rows = [
            {"contrast": f"{contrast.cohort}: {contrast.level} against {contrast.baseline}", **row}
            for contrast in CONTRASTS[name]
            for row in studies(args.data / "composition", contrast, args.runs, rng)
        ]
        means = pd.DataFrame(rows).groupby(["method", "contrast"]).mean()
        whole = means.groupby("method").mean().eval("contradicted = contradicted / calls")
        print(f"{name}\n{means.unstack('method').round(2).to_string()}\n{whole.round(3).to_string()}\n", flush=True)
