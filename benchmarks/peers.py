"""The regression beside pertpy's scCODA and scanpro, each at its defaults: their times and their calls.

python -m venv peers && peers/bin/pip install pertpy numpyro flax optax ott-jax scanpro "anndata<0.14" "pandas<3"
python benchmarks/peers.py --python peers/bin/python --data FOLDER
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import synthetic
from false_discoveries import COHORTS, draw_study, scores
from harness import options, quiet, read_cohort, timed

import sccomp_bayes as scb


def ours(counts: pd.DataFrame, samples: pd.DataFrame) -> dict[str, Any]:
    def calls() -> list[list[str]]:
        data = scb.io.read_abundance(counts, samples)
        scb.tl.dm_regression(data, "~ " + " + ".join(samples))
        return scb.get.effects(data).query("selected")[["covariate", "cell_type"]].to_numpy().tolist()

    return dict(zip(["processor", "wall", "calls"], timed(calls), strict=True))


def theirs(python: Path, peer: str, counts: pd.DataFrame, samples: pd.DataFrame) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        counts.to_csv(Path(folder, "counts.csv"))
        samples.to_csv(Path(folder, "samples.csv"))
        command = [python, Path(__file__).with_name("peer_programs.py"), peer, folder]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            print(f"{peer} failed: {run.stderr.strip().splitlines()[-1]}")
            return {}
        return json.loads(Path(folder, "calls.json").read_text())


def race(python: Path, counts: pd.DataFrame, samples: pd.DataFrame) -> dict[str, dict[str, Any]]:
    results = {"ours": ours(counts, samples)} | {p: theirs(python, p, counts, samples) for p in ["sccoda", "scanpro"]}
    return {method: result for method, result in results.items() if result}


if __name__ == "__main__":
    parser = options(__doc__, data="required", runs=12)
    parser.add_argument("--python", type=Path, required=True, help="of the peers' environment")
    parser.add_argument("--real", nargs="*", default=["haber_intestine", "guo_pf"], help="cohorts to fit as they are")
    parser.add_argument("--planted", choices=COHORTS, default="guo_covid", help="the cohort to plant effects in")
    args = parser.parse_args()
    quiet()
    cohorts = args.data / "composition"

    ours(*synthetic.composition(20, 6, 1, 1000))  # loads the kernels
    for name in args.real:
        for method, result in race(args.python, *read_cohort(cohorts / name)).items():
            times = f"{result['processor']:.2f} s of processor time, {result['wall']:.2f} s elapsed"
            print(f"{name}, {method}: {times}; calls {result['calls']}", flush=True)

    rows = []
    for run in range(args.runs):
        name, size = args.planted, COHORTS[args.planted]
        study = draw_study(cohorts / name, size, "plain", True, np.random.default_rng(run))
        for method, result in race(args.python, study.counts, study.samples[["x"]]).items():
            found = scores({cell_type for _, cell_type in result.pop("calls")}, study.changed)
            rows.append({"method": method, **result, **found})
            print(name, rows[-1], flush=True)
    if rows:
        print(pd.DataFrame(rows).groupby("method").agg(["mean", "count"]).round(3).to_string())
