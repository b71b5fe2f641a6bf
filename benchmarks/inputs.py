"""Time and peak memory of the ways in: counting an atlas's cells, and reading a large bulk table."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from harness import cost

import sccomp_bayes as scb

rng = np.random.default_rng(0)


def report(what: str, work: Callable[[], object], repeats: int = 3) -> None:
    print(f"{what:<62}{cost(work, repeats)}", flush=True)


def labels(codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [f"label{k}" for k in range(codes.max() + 1)])


def cells(n_cells: int = 10_000_000) -> None:
    sample = rng.integers(2000, size=n_cells)
    obs = pd.DataFrame({"sample": labels(sample), "cell_type": labels(rng.integers(100, size=n_cells))})
    atlas = ad.AnnData(obs=obs.rename(index=str))
    print(f"{n_cells:,} cells, 2,000 samples, 100 types")
    report("  pandas groupby", lambda: obs.groupby(["sample", "cell_type"], observed=False).size())
    report("  tl.cell_abundance", lambda: scb.tl.cell_abundance(atlas, "sample", "cell_type"))
    report("  get.abundance", lambda: scb.get.abundance(atlas))
    for k in range(20):
        atlas.obs[f"of_sample_{k}"] = labels(sample % (k + 2))
        atlas.obs[f"of_cell_{k}"] = rng.random(n_cells, np.float32)
    report("  tl.cell_abundance, 40 more columns", lambda: scb.tl.cell_abundance(atlas, "sample", "cell_type"))
    report("  get.abundance, 40 more columns", lambda: scb.get.abundance(atlas))
    with warnings.catch_warnings(action="ignore"):
        scb.tl.dm_regression(atlas, "~ of_sample_0", n_chains=1, n_draws=10)
    report("  get.effects of a fit on one of those columns", lambda: scb.get.effects(atlas))


def bulk(n_genes: int = 20_000, n_samples: int = 1000) -> None:
    counts = rng.poisson(rng.lognormal(3, 2, (n_genes, 1)), (n_genes, n_samples))
    table = pd.DataFrame(counts).rename(index="gene{}".format, columns="sample{}".format)
    print(f"{n_genes:,} genes, {n_samples:,} samples, as CSV")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bulk.csv"
        table.to_csv(path)
        report("  pandas.read_csv", lambda: pd.read_csv(path, index_col=0), 2)
        report("  io.read_bulk", lambda: scb.io.read_bulk(path), 2)


if __name__ == "__main__":
    cells()
    bulk()
