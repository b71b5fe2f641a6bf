"""What a tree costs and what it finds, on real cohorts.

python benchmarks/tree.py cost --data FOLDER     a tree's fit beside a flat one, and each `get` call
python benchmarks/tree.py planted --data FOLDER  a lineage thinned in a random half of real samples
"""

import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import options, quiet, read_cohort, timed

import sccomp_bayes as scb

TABLES = ("counts", "samples", "tree")
PLANTED = {"adams_ipf": 24, "guo_pf": 24, "guo_nsclc": 30}


def cost(cohorts: Path, model: str) -> None:
    counts, samples, levels = read_cohort(cohorts / "guo_nsclc", TABLES)
    data = scb.io.read_abundance(counts, samples)
    scb.tl.cell_type_tree(data, levels)
    fit = partial(scb.tl.dm_regression, data, "~ " + " + ".join(samples), model=model)
    with warnings.catch_warnings(action="ignore"):
        fit(n_draws=10)  # loads the kernels
    flat = timed(partial(fit, n_jobs=1)).processor
    (tree, one_thread), (_, two_threads) = (timed(partial(fit, tree=True, n_jobs=n))[:2] for n in [1, 2])
    print(f"flat {flat:.1f} s, tree {tree:.1f} s of processor time: {tree / flat:.1f}x")
    print(f"two threads are {one_thread / two_threads:.2f}x as fast as one")
    print(f"the stored fit takes {len(pickle.dumps(data.uns['dm_regression'])) / 1e6:.0f} MB")
    contrast = partial(scb.get.contrast, column="sex", level=1, baseline=0)
    calls = {name: getattr(scb.get, name) for name in ["effects", "node_effects", "predict", "posterior"]}
    for name, call in (calls | {"contrast": contrast, "contrast of nodes": partial(contrast, nodes=True)}).items():
        print(f"get: {name} {timed(partial(call, data), best_of=3).processor:.3f} s")


def planted_run(folder: Path, size: int, kept: float, model: str, rng: np.random.Generator) -> dict[str, float]:
    counts, samples, levels = read_cohort(folder, TABLES)
    donors = samples["donor"] if "donor" in samples else samples.index.to_series()
    counts = counts.loc[donors.sample(frac=1, random_state=rng).drop_duplicates().index[:size]]
    group = pd.Series(np.arange(len(counts)) % 2, counts.index, name="group")
    whole = scb.io.read_abundance(counts)
    scb.tl.cell_type_tree(whole, levels)
    nodes = scb.get.cell_type_tree(whole).query("kind == 'node'")["members"]
    lineage = list(nodes[nodes.map(len).between(3, counts.shape[1] / 3)].sample(random_state=rng).item())
    counts.loc[group == 1, lineage] = rng.binomial(counts.loc[group == 1, lineage], kept)

    data = scb.io.read_abundance(counts, group.to_frame())
    scb.tl.cell_type_tree(data, levels)
    scb.tl.dm_regression(data, "~ group", model=model, tree=True)
    called = scb.get.node_effects(data).query("selected")["members"].map(set)
    if kept == 1:
        return {"a node is called with no effect": len(called) > 0}
    leaves = scb.get.effects(data).set_index("cell_type")["selected"]
    present = set(lineage) & set(leaves.index)
    return {
        "the node is found": any(members == present for members in called),
        "a leaf is found": leaves[list(present)].mean(),
        "an unrelated node is called": any(not members & present for members in called),
    }


def planted(cohorts: Path, model: str, runs: int, fold: float) -> None:
    rows = [
        {"cohort": name, **planted_run(cohorts / name, size, 1 / fold, model, np.random.default_rng([number, run]))}
        for number, (name, size) in enumerate(PLANTED.items())
        for run in range(runs)
    ]
    table = pd.DataFrame(rows).set_index("cohort").astype(float)
    means = pd.concat([table.groupby("cohort").mean(), table.mean().to_frame("all").T])
    print(f"{fold:g}-fold\n{means.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    parser = options(__doc__, data="required", model="robust", runs=12)
    parser.add_argument("part", choices=["cost", "planted"])
    parser.add_argument("--folds", type=float, nargs="+", default=[1, 3, 6], help="by which the lineage is thinned")
    args = parser.parse_args()
    quiet()
    if args.part == "cost":
        cost(args.data / "composition", args.model)
    else:
        for fold in args.folds:
            planted(args.data / "composition", args.model, args.runs, fold)
