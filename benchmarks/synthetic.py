"""Made-up studies of any size, for timing."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

_GENES_A_CELL = 20


def composition(n_samples: int, n_types: int, n_covariates: int, depth: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Counts and covariates, half of them binary. Types are correlated and unequally noisy, and a tenth change."""
    rng = np.random.default_rng([n_samples, n_types])
    x = rng.normal(0, 0.5, (n_samples, n_covariates))
    x[:, ::2] = x[:, ::2] > 0
    effects = (rng.random((n_covariates, n_types)) < 0.1) * rng.normal(0, 1, (n_covariates, n_types))
    noise = rng.normal(size=(n_samples, 3)) @ rng.normal(0, 0.3, (3, n_types))
    noise += rng.standard_t(8, noise.shape) * rng.uniform(0.2, 0.8, n_types)
    counts = rng.multinomial(depth, softmax(rng.normal(0, 1.2, n_types) + x @ effects + noise, axis=1))
    names = [f"s{i}" for i in range(n_samples)]
    return pd.DataFrame(counts, names).add_prefix("t"), pd.DataFrame(x, names).add_prefix("x")


def expression(
    counts: pd.DataFrame, samples: pd.DataFrame, n_genes: int
) -> tuple[ad.AnnData, ad.AnnData, pd.DataFrame]:
    """The cells behind `counts`, sparsely read; a bulk sample for each row; and its true fractions."""
    rng = np.random.default_rng(n_genes)
    n_types, genes = counts.shape[1], pd.DataFrame(index=[f"g{g}" for g in range(n_genes)])
    profiles = softmax(rng.normal(0, 1, n_genes) + rng.normal(0, 1, (n_types, n_genes)), axis=1)
    per_cell = np.repeat(np.arange(counts.size), counts.to_numpy().T.ravel())
    cell_type, sample = np.divmod(per_cell, len(counts))
    read = np.concatenate(
        [rng.choice(n_genes, n * _GENES_A_CELL, p=p) for n, p in zip(counts.sum(), profiles, strict=True)]
    )
    starts = np.arange(len(sample) + 1) * _GENES_A_CELL
    matrix = sparse.csr_matrix((rng.geometric(0.3, len(read)).astype(np.float32), read, starts), (len(sample), n_genes))
    matrix.sum_duplicates()
    obs = {
        "sample": pd.Categorical.from_codes(sample, counts.index),
        "cell_type": pd.Categorical.from_codes(cell_type, counts.columns),
        "lineage": pd.Categorical.from_codes(cell_type % 4, list("abcd")),
        "study": pd.Categorical.from_codes(sample % 3, list("xyz")),
    }
    cells = ad.AnnData(matrix, pd.DataFrame(obs).rename(index=str), genes, uns={"patient_metadata": samples})
    truth = counts.div(counts.sum(axis=1), axis=0)
    reads = rng.poisson(1e7 * truth.to_numpy() @ profiles * rng.lognormal(0, 0.2, (len(truth), n_genes)))
    return cells, ad.AnnData(reads.astype(np.float32), samples.copy(), genes.copy()), truth
