"""Time and peak memory of the deconvolution at atlas sizes, on synthetic data.

Each job runs in a process of its own, so its peak is the whole process's, imports included.
The files (up to 0.8 GB) go in a temporary folder.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from harness import apart, options, timed
from scipy import sparse

import sccomp_bayes as scb

Measures = tuple[float, float, float]  # seconds of wall and of processor time, and the error if it is known
N_GENES = 20_000
GENES = pd.DataFrame(index=[f"gene{number}" for number in range(N_GENES)])


def type_profiles(n_types: int, rng: np.random.Generator) -> np.ndarray:
    """Types that share a long-tailed baseline, each with 2% of the genes as markers."""
    logs = rng.normal(0, 1.8, N_GENES) + rng.normal(0, 0.4, (n_types, N_GENES))
    return np.exp(logs + 3.0 * (rng.random(logs.shape) < 0.02))


def donors(profiles: np.ndarray, n_donors: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Donors × types × genes, summing to 1: five programmes that vary between donors, and noise in each gene."""
    programmes = np.random.default_rng(1).normal(0, 0.1, (5, *profiles.shape))
    for _ in range(n_donors):
        own = profiles * np.exp(np.tensordot(rng.normal(size=5), programmes, 1) + rng.normal(0, 0.2, profiles.shape))
        yield own / own.sum(axis=1, keepdims=True)


def study(n_types: int, n_references: int, n_samples: int) -> tuple[ad.AnnData, np.ndarray, np.ndarray]:
    """References, samples of further donors, and their fractions."""
    rng = np.random.default_rng(0)
    profiles = type_profiles(n_types, rng)
    counts = np.concatenate([rng.poisson(2e6 * own).astype(np.float32) for own in donors(profiles, n_references, rng)])
    obs = pd.MultiIndex.from_product([range(n_references), range(n_types)], names=["reference", "cell_type"])
    references = ad.AnnData(counts, obs=obs.to_frame(index=False).rename(index=str), var=GENES)
    truth = rng.dirichlet(np.full(n_types, 2.0), n_samples)
    rates = (share @ own for share, own in zip(truth, donors(profiles, n_samples, rng), strict=True))
    return references, np.array([rng.poisson(1e7 * rate) for rate in rates], np.float32), truth


def write_bulk(path: Path, n_samples: int) -> None:
    """200 distinct samples, repeated: the work does not depend on their being distinct."""
    _, counts, _ = study(8, 4, 200)
    ad.AnnData(obs=pd.DataFrame(index=np.arange(n_samples).astype(str)), var=GENES).write_h5ad(path)
    with h5py.File(path, "a") as file:
        matrix = file.create_dataset("X", (n_samples, N_GENES), np.uint16)
        matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for start in range(0, n_samples, len(counts)):
            matrix[start : start + len(counts)] = np.minimum(counts, 2**16 - 1)[: n_samples - start]


def write_cells(path: Path, n_cells: int) -> None:
    """Cells with 200 genes each, in 10 types of 50 donors."""
    rng = np.random.default_rng(0)
    labels = {name: pd.Categorical(rng.integers(n, size=n_cells)) for name, n in [("cell_type", 10), ("donor", 50)]}
    ad.AnnData(obs=pd.DataFrame(labels).rename(index=str), var=GENES).write_h5ad(path)
    block = sparse.random_array((10_000, N_GENES), density=0.01, format="csr", dtype=np.float32, rng=rng)
    block.data = np.ceil(block.data * 40)
    with h5py.File(path, "a") as file:
        ad.io.write_elem(file, "X", block)
        for _ in range(n_cells // block.shape[0] - 1):
            ad.io.sparse_dataset(file["X"]).append(block)


def deconvolve(bulk: ad.AnnData, references: ad.AnnData, model: str) -> tuple[float, float]:
    warnings.simplefilter("ignore", UserWarning)
    scb.tl.blend(ad.AnnData(references.X[:1], var=GENES), references[:16].copy(), model=model)  # loads the kernels
    return timed(lambda: scb.tl.blend(bulk, references, model=model))[:2]


def many_samples(path: Path, model: str) -> Measures:
    return *deconvolve(ad.read_h5ad(path, backed="r"), study(8, 4, 1)[0], model), np.nan


def many_references(n_samples: int, model: str) -> Measures:
    references, counts, truth = study(6, 230, n_samples)
    bulk = ad.AnnData(counts, var=GENES)
    return *deconvolve(bulk, references, model), np.abs(bulk.obsm["X_blend"] - truth).sum(axis=1).mean() / 2


def many_cells(path: Path) -> Measures:
    cells = ad.read_h5ad(path, backed="r")
    return *timed(lambda: scb.tl.reference_profiles(cells, "cell_type", "donor"))[:2], np.nan


def report(title: str, n_units: int, job: Callable[..., Measures], *arguments: object) -> None:
    (processor, wall, error), peak = apart(job, *arguments)
    line = f"{title}: {wall:.1f} s, {processor:.1f} s of processor, {1e3 * processor / n_units:.3g} ms each"
    print(f"{line}, peak {peak:.2f} GB" + ("" if np.isnan(error) else f", misassigned {error:.3f}"), flush=True)


def main() -> None:
    parser = options(__doc__, parts=["samples", "references", "cells"])
    parser.add_argument("--models", nargs="+", default=["robust", "published"])
    parser.add_argument("--share", type=float, default=1, help="run on this share of the samples and cells")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.h5ad"
        if "samples" in args.parts:
            apart(write_bulk, path, n := round(20_000 * args.share))
            for model in args.models:
                report(f"{n:,} backed samples, 8 types × 4 references, {model}", n, many_samples, path, model)
        if "references" in args.parts:
            n = round(418 * args.share)
            for model in args.models:
                report(f"{n:,} samples, 6 types × 230 references, {model}", n, many_references, n, model)
        if "cells" in args.parts:
            apart(write_cells, path, n := 10_000 * max(round(50 * args.share), 1))
            report(f"References from {n:,} backed cells", n, many_cells, path)


if __name__ == "__main__":
    main()
