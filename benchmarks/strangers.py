"""How often `io.read_abundance` notices a column that is no cell type, and how often it refuses a true table.

python benchmarks/strangers.py --data FOLDER

Each table is a random set of a real cohort's samples, with all of its cell types or with 4 to 14 of them. The added
column has a name that says nothing. A parent gate is the sum of two or three types, and a remainder is 2 to 15% more.
"""

import numpy as np
import pandas as pd
from harness import options, read_cohort

import sccomp_bayes as scb


def refusal(counts: pd.DataFrame) -> str:
    try:
        scb.io.read_abundance(counts)
    except ValueError as error:
        return str(error)
    return ""


def trial(cohort: pd.DataFrame, n_samples: int, rng: np.random.Generator) -> dict[str, bool]:
    n_types = rng.choice([cohort.shape[1], rng.integers(4, min(15, cohort.shape[1] + 1))])
    counts = cohort.sample(n_samples, random_state=rng).sample(n_types, axis=1, random_state=rng)
    parent = counts.sample(rng.integers(2, 4), axis=1, random_state=rng).sum(axis=1)
    more = rng.uniform(1.02, 1.15, n_samples)
    added = {
        "parent": parent,
        "parent with remainder": parent * more,
        "total with remainder": counts.sum(axis=1) * more,
    }
    found = {name: "'added' is the sum" in refusal(counts.assign(added=new.round())) for name, new in added.items()}
    return {"true table refused": bool(refusal(counts)), **found}


if __name__ == "__main__":
    args = options(__doc__, data="required", runs=10, seed=100).parse_args()
    rng = np.random.default_rng(args.seed)
    cohorts = [read_cohort(path.parent)[0] for path in sorted(args.data.glob("composition/*/counts.csv"))]
    rows = [
        {"samples": n_samples, **trial(cohort, n_samples, rng)}
        for n_samples in [4, 6, 12, 40]
        for cohort in cohorts
        for _ in range(args.runs * (len(cohort) >= n_samples))
    ]
    results = pd.DataFrame(rows).groupby("samples")
    print(results.mean().round(3).assign(tables=results.size()).to_string())
