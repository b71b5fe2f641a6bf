"""Processor time and peak memory of every public call, on synthetic studies that nothing was tuned to.

Only `cohorts` and the peers use real data: the regression paper's, downloaded or in `SCCOMP_BAYES_DATA`.

python benchmarks/speed.py [calls] [start] [kernels] [large] [cohorts] [--peers PYTHON --data FOLDER]
"""

import io
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata as ad
import kernel_limits
import matplotlib.pyplot as plt
import mudata as md
import pandas as pd
from harness import cost, options, quiet, timed
from synthetic import composition, expression

import sccomp_bayes as scb

SIZES = {  # samples, cell types, cells a sample, genes
    "small": (20, 10, 1000, 2000),
    "large": (200, 40, 5000, 15_000),
}
OF_A_FIT = ["abundance", "cell_type_tree", "effects", "node_effects", "summary", "terms", "predict", "posterior"]
OF_A_FIT += ["predictive_check", "outliers"]
OF_BULK = ["fractions", "reference_weights", "blend_fit"]  # both a table and a figure
Call = tuple[str, Callable[[], object]]


def drawn(plot: Callable[..., plt.Axes], *arguments: object) -> None:
    plot(*arguments).figure.savefig(io.BytesIO())
    plt.close("all")


def calls_on(size: str, wrap: Callable[[ad.AnnData], object], folder: Path) -> Iterator[Call]:
    """In an order in which each finds what it needs."""
    n_samples, n_types, depth, n_genes = SIZES[size]
    counts, samples = composition(n_samples, n_types, 2, depth)
    cells, bulk, truth = expression(counts, samples, n_genes)
    tables = {"counts": counts, "samples": samples, "bulk": bulk.to_df().T, "references": bulk.to_df()[:n_types].T}
    paths = {name: folder / f"{name}.csv" for name in tables}
    for name, table in tables.items():
        table.to_csv(paths[name])
    yield "io.read_abundance", partial(scb.io.read_abundance, paths["counts"], paths["samples"])
    yield "io.read_bulk", partial(scb.io.read_bulk, paths["bulk"])
    yield "io.read_references", partial(scb.io.read_references, paths["references"])

    cells, bulk = wrap(cells), wrap(bulk)
    yield "tl.cell_abundance", partial(scb.tl.cell_abundance, cells, "sample", "cell_type")
    yield "tl.cell_type_tree", partial(scb.tl.cell_type_tree, cells, ["lineage", "cell_type"])
    fit = partial(scb.tl.dm_regression, cells, "~ x0 + x1")
    yield "tl.dm_regression, published", partial(fit, model="published")
    yield "tl.dm_regression", fit
    yield "tl.dm_regression, tree", partial(fit, tree=True)
    yield "tl.dm_regression, variability", partial(fit, variability="~ x0", key_added="spread")
    for name in OF_A_FIT:
        yield f"get.{name}", partial(getattr(scb.get, name), cells)
    yield "get.variability", partial(scb.get.variability, cells, key="spread")
    yield "get.power", partial(scb.get.power, cells, n_per_group=10)
    yield "get.contrast", partial(scb.get.contrast, cells, "x0", 1, 0)
    for name in sorted(set(scb.pl.__all__) - {*OF_BULK, "concordance"}):
        yield f"pl.{name}", partial(drawn, getattr(scb.pl, name), cells)

    profiles = partial(scb.tl.reference_profiles, cells, "cell_type", "study")
    yield "tl.reference_profiles", profiles
    references = profiles()
    yield "tl.blend, published", partial(scb.tl.blend, bulk, references, model="published")
    yield "tl.blend", partial(scb.tl.blend, bulk, references)
    for name in [*OF_BULK, "fraction_intervals"]:
        yield f"get.{name}", partial(getattr(scb.get, name), bulk)
    yield "get.cell_type_expression, one type", partial(scb.get.cell_type_expression, bulk, references, cell_types="t0")
    yield "get.concordance", partial(scb.get.concordance, bulk, truth)
    yield "get.reference_accuracy", partial(scb.get.reference_accuracy, references)
    if n_samples > 3 * n_types:  # it needs several samples for each type
        yield "get.differential_expression", partial(scb.get.differential_expression, bulk, references, "x0")
    for name in OF_BULK:
        yield f"pl.{name}", partial(drawn, getattr(scb.pl, name), bulk)
    yield "pl.concordance", partial(drawn, scb.pl.concordance, bulk, truth)


def calls() -> None:
    containers = {"AnnData": lambda data: data, "MuData": lambda data: md.MuData({"rna": data})}
    with tempfile.TemporaryDirectory() as folder:
        for _, work in calls_on("small", containers["AnnData"], Path(folder)):  # imports, and loads the kernels
            work()
        columns = {
            f"{size} {kind}": {name: cost(work) for name, work in calls_on(size, wrap, Path(folder))}
            for size in SIZES
            for kind, wrap in containers.items()
        }
    print(pd.DataFrame(columns).to_string())
    for make in [scb.datasets.simulated_cells, scb.datasets.simulated_bulk]:
        print(f"datasets.{make.__name__}", cost(make))


def in_new_process(setup: str, work: str, **environment: str) -> str:
    """Processor and elapsed time of `work`, with the process's peak memory before and after it.

    That needs Linux, as `getrusage` would count the parent's peak too.
    """
    script = f"""
import time, warnings
warnings.simplefilter("ignore", UserWarning)
{setup}
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
def now(): return time.process_time(), time.perf_counter(), peak()
a = now(); {work}; b = now()
print(f"{{b[0] - a[0]:.2f}} s, {{b[1] - a[1]:.2f}} s elapsed, peak from {{a[2]:.0f}} to {{b[2]:.0f}} MB")
"""
    options = {"env": os.environ | environment, "cwd": Path(__file__).parent, "text": True, "check": True}
    return " ".join(subprocess.run([sys.executable, "-c", script], capture_output=True, **options).stdout.split())


def start() -> None:
    print("import, after anndata:", in_new_process("import anndata", "import sccomp_bayes"))
    setup = """import sccomp_bayes as scb
cells, bulk = scb.datasets.simulated_cells(), scb.datasets.simulated_bulk()
scb.tl.cell_abundance(cells, "patient", "cell_type")
references = scb.tl.reference_profiles(cells, "cell_type", "patient")
"""
    fit = "scb.tl.dm_regression(cells, '~ disease'"
    for work in [f"{fit})", f"{fit}, model='published')", "scb.tl.blend(bulk, references)"]:
        with tempfile.TemporaryDirectory() as cache:
            for when in ["first ever", "first in a process"]:
                print(f"{work}, {when}:", in_new_process(setup, work, NUMBA_CACHE_DIR=cache), flush=True)


def large() -> None:
    setup = """import sccomp_bayes as scb, synthetic
counts, samples = synthetic.composition(2000, 100, 10, 5000)
data = scb.io.read_abundance(counts, samples)
"""
    work = "scb.tl.dm_regression(data, '~' + '+'.join(samples)); table = scb.get.effects(data); "
    work += "print(f'R-hat {table.r_hat.max():.3f}, least ESS {table.ess.min():.0f},')"
    print("2,000 samples, 100 types, 10 covariates:", in_new_process(setup, work))


def cohorts() -> None:
    for load in [scb.datasets.pulmonary_fibrosis, scb.datasets.covid19, scb.datasets.lung_cancer]:
        data = load()
        for model in ["published", "robust"]:
            fit = partial(scb.tl.dm_regression, data, "~" + "+".join(data.obs), model=model)
            with warnings.catch_warnings(action="ignore"):
                fit(n_draws=4)  # loads the kernels
            processor, wall, _ = timed(fit)
            rates = (scb.get.effects(data)["ess"].agg(["min", "median"]) / processor).round().to_dict()
            print(
                f"{load.__name__}, {model}: {processor:.1f} s, {wall:.1f} s elapsed, effective draws a second {rates}"
            )


PARTS = {"calls": calls, "start": start, "kernels": kernel_limits.main, "large": large, "cohorts": cohorts}

if __name__ == "__main__":
    parser = options(__doc__, data="optional", parts=PARTS)
    parser.add_argument("--peers", help="the Python of the peers' environment: also run peers.py")
    args = parser.parse_args()
    plt.switch_backend("agg")
    quiet()
    for part in args.parts:
        PARTS[part]()
    if args.peers:
        data = ["--data", args.data] if args.data else []
        subprocess.run(
            [sys.executable, Path(__file__).with_name("peers.py"), "--python", args.peers, *data], check=True
        )
