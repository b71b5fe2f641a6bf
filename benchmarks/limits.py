"""Processor time and peak memory at each of the package's limits. Each job has a process of its own.

python benchmarks/limits.py [JOB ...] [--draws N]

A regression runs two chains of `--draws` draws after its warm-up, and is not run to convergence.
"""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import openpyxl
import pandas as pd
from harness import apart, options, timed
from synthetic import composition

import sccomp_bayes as scb
from sccomp_bayes._limits import LIMITS

rng = np.random.default_rng(0)


def write_text(path: Path, n_rows: int, n_columns: int) -> None:
    """A header, and rows of counts."""
    rows = [",".join(map(str, rng.poisson(mean, n_columns - 1))) for mean in rng.lognormal(3, 2, 50)]
    with path.open("w") as file:
        file.write(",".join(["gene", *(f"s{k}" for k in range(n_columns - 1))]) + "\n")
        file.writelines(f"g{k},{rows[k % len(rows)]}\n" for k in range(n_rows - 1))


def write_workbook(path: Path, n_rows: int, n_columns: int) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["gene", *(f"s{k}" for k in range(n_columns - 1))])
    for k in range(n_rows - 1):
        sheet.append([f"g{k}", *rng.poisson(50, n_columns - 1).tolist()])
    book.save(path)


def read(path: Path) -> float:
    return timed(lambda: scb.io.read_bulk(path)).processor


def read_counts(n_samples: int, n_types: int) -> float:
    tables = composition(n_samples, n_types, 1, 50 * n_types)
    return timed(lambda: scb.io.read_abundance(*tables)).processor


def regression(n_samples: int, n_types: int, n_columns: int, n_draws: int, tree: bool = False) -> float:
    warnings.simplefilter("ignore", scb.ConvergenceWarning)

    def fit(*size: int) -> float:
        data = scb.io.read_abundance(*composition(*size, 50 * size[1]))
        if tree:
            scb.tl.cell_type_tree(data, "abundance")
        formula = "~" + "+".join(data.obs)
        return timed(lambda: scb.tl.dm_regression(data, formula, n_chains=2, n_draws=n_draws, tree=tree)).processor

    fit(20, 5, 1)  # loads the kernels
    return fit(n_samples, n_types, n_columns)


def mixtures(n_samples: int, n_types: int, n_references: int, n_genes: int) -> tuple[ad.AnnData, ad.AnnData]:
    genes = pd.DataFrame(index=[f"g{g}" for g in range(n_genes)])
    types = rng.lognormal(3, 1, n_genes) * rng.lognormal(0, 1, (n_types, n_genes))
    profiles = np.repeat(types, n_references, axis=0) * rng.lognormal(0, 0.2, (n_types * n_references, n_genes))
    labels = pd.MultiIndex.from_product([range(n_types), range(n_references)], names=["cell_type", "reference"])
    references = ad.AnnData(profiles, labels.to_frame(index=False).astype(str).rename(index=str), genes)
    reads = rng.poisson(rng.dirichlet(np.ones(n_types), n_samples) @ types).astype(np.float32)
    return ad.AnnData(reads, var=genes), references


def deconvolution(n_samples: int, n_types: int, n_references: int, n_genes: int, expression: bool = False) -> float:
    scb.tl.blend(*mixtures(2, 3, 2, 200))  # loads the kernels
    bulk, references = mixtures(n_samples, n_types, n_references, n_genes)
    seconds = timed(lambda: scb.tl.blend(bulk, references)).processor
    return timed(lambda: scb.get.cell_type_expression(bulk, references)).processor if expression else seconds


def jobs(n_draws: int) -> dict[str, tuple[Callable[..., object], ...]]:
    """What to run for each limit, and with which sizes."""
    samples, types, counts, columns = (LIMITS[what] for what in ["samples", "cell types", "counts", "design columns"])
    values, width = LIMITS["values in an expression file"], LIMITS["columns in a file"]
    return {
        "rows": (write_text, LIMITS["rows in a file"], 6),
        "columns": (write_text, 500, width),
        "values": (write_text, 20_000, values // 20_000),
        "workbook": (write_workbook, 20_000, LIMITS["cells in a workbook"] // 20_000),
        "table": (read_counts, samples, counts // samples),
        "samples": (regression, samples, 10, 1, n_draws),
        "types": (regression, 100, types, 1, n_draws),
        "counts": (regression, counts // 200, 200, 1, n_draws),
        "design": (regression, 1000, 10, columns, n_draws),
        "coefficients": (regression, 500, LIMITS["coefficients"] // 50, 50, n_draws),
        "layers": (regression, 50, LIMITS["tree layers"] + 1, 1, n_draws, True),
        "bulk": (deconvolution, samples, 8, 4, 2000),
        "profiles": (deconvolution, 4, 10, LIMITS["reference profiles"] // 10, 15_000),
        "bulk-types": (deconvolution, 4, types, 1, 15_000),
        "expression": (deconvolution, LIMITS["expression values"] // 200_000, 10, 2, 20_000, True),
    }


if __name__ == "__main__":
    args = options(__doc__, parts=jobs(0), draws=20).parse_args()
    for name in args.parts:
        job, *sizes = jobs(args.draws)[name]
        with tempfile.TemporaryDirectory() as folder:
            if job in (write_text, write_workbook):
                apart(job, path := Path(folder) / "table", *sizes)
                seconds, peak = apart(read, path)
            else:
                seconds, peak = apart(job, *sizes)
        print(f"{name} {sizes}: {seconds:.1f} s, peak {peak:.1f} GB", flush=True)
