"""The quickstart's regression over many draws of its study: the cover of its intervals, and its calls.

python benchmarks/simulated_study.py [--runs 100] [--bulk]
"""

import pandas as pd
from harness import options, quiet

import sccomp_bayes as scb


def effects_beside_truth(seed: int, bulk: bool) -> pd.DataFrame:
    data = cells = scb.datasets.simulated_cells(rng=2 * seed)
    if bulk:
        data = scb.datasets.simulated_bulk(rng=2 * seed + 1)
        scb.tl.blend(data, scb.tl.reference_profiles(cells, "cell_type", "patient"))
    else:
        scb.tl.cell_abundance(cells, "patient", "cell_type")
    scb.tl.dm_regression(data, "~ age + sex + disease")
    return scb.get.effects(data).merge(data.uns["true_effects"].rename(columns={"coef": "truth"}))


if __name__ == "__main__":
    parser = options(__doc__, runs=100)
    parser.add_argument("--bulk", action="store_true", help="fit the deconvolved bulk samples")
    args = parser.parse_args()
    quiet()
    table = pd.concat([effects_beside_truth(seed, args.bulk) for seed in range(args.runs)], ignore_index=True)
    table = table.assign(
        real=table["truth"] != 0,
        interval_holds=table["truth"].between(table["lower"], table["upper"]),
        estimate_holds=(table["estimate"] - table["truth"]).abs() <= 1.96 * table["std_error"],
    )
    for groups in [["real"], ["covariate", "real"]]:
        print(table.groupby(groups)[["interval_holds", "estimate_holds", "selected"]].mean().round(3), end="\n\n")
    selected = table[table["selected"]]
    print(
        f"Selected effects that are absent or the other way: {(selected['coef'] * selected['truth'] <= 0).mean():.3f}"
    )
