"""The three cohorts of Guo et al., from the authors' repository at a fixed commit."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from anndata import AnnData

from .._messages import warn
from ..io._abundance import read_abundance
from ._download import fetch

_ADDRESS = (
    "https://raw.githubusercontent.com/yg2485/Bayesian-DM-Regression/f1a7cd7cd5e674193f99bcfc6af1dfb1f690fac3/data"
)


@dataclass(frozen=True)
class _Cohort:
    remote_folder: str
    covariates_sha256: str
    counts_sha256: str
    baseline: tuple[str, ...] = ()
    min_cells: int = 0


_COHORTS = {
    "guo_pf": _Cohort(
        "data1",
        "a0d7ba53768ba67ea70d717fb989f2b1eb36ebb6cf840f177d15d30da2186804",
        "e706a6e672ea1511351e1b5dfa275476917130c49d92ccd0602eb8aef5d2540b",
    ),
    "guo_covid": _Cohort(
        "data2",
        "6e02638f11db9f0109820356c52406e136a5c40a28538cb9b26325f98a399a30",
        "110ad309d09a40f666c70c24cbe59f30ea4b8e4965ad60ef28ef3332a21807ed",
        baseline=("control",),
        min_cells=201,
    ),
    "guo_nsclc": _Cohort(
        "data3",
        "212f720543ff0da391850593bc8687362ef7054f9f3754010d294426cd40494d",
        "7c95f855b58bf1ebf5a188de0bf5b077d42b9919bc936c2a77ac3833a080bcff",
        baseline=("tumor.stage.noncancer",),
        min_cells=201,
    ),
}


def pulmonary_fibrosis() -> AnnData:
    """Lungs with and without pulmonary fibrosis: the first cohort of Guo et al. (PMC11185671).

    The files are downloaded once from the authors' repository, which states no licence, and are checked against their
    hashes. If `SCCOMP_BAYES_DATA` names a folder, `composition/guo_pf/X.csv` and `Y.csv` in it are read instead.

    Returns
    -------
    Counts of 25 samples × 30 cell types. `obs` has `age` as a z-score, and `sex`, `smoking` and `disease` as 0 or 1.
    The source names no samples: `s001` is its first row.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> scb.datasets.pulmonary_fibrosis().shape  # doctest: +SKIP
    (25, 30)
    """
    return _load("guo_pf")


def covid19() -> AnnData:
    """COVID-19: the second cohort of Guo et al. Its covariates appear misaligned with its counts, and it warns so.

    It is fetched like :func:`pulmonary_fibrosis`; its local folder is `composition/guo_covid`. As in the authors'
    scripts, samples with at most 200 cells are left out, and so is the column of the baseline, `control`.

    Returns
    -------
    Counts of 278 samples × 12 cell types. `obs` has `age` as a z-score, and as 0 or 1 `sex`, `sc_seq_platform`,
    `convalescence_moderate`, `convalescence_severe`, `progression_moderate` and `progression_severe`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> scb.datasets.covid19().shape  # doctest: +SKIP
    (278, 12)
    """
    table = _load("guo_covid")
    warn(
        "This cohort's covariates appear misaligned with its counts: where a row of counts can be traced to a sample "
        "of the original study, the covariates beside it are unrelated to that sample's. Use it to reproduce the "
        "paper's numbers, never as evidence about COVID-19."
    )
    return table


def lung_cancer() -> AnnData:
    """Non-small cell lung cancer: the third cohort of Guo et al.

    It is fetched like :func:`pulmonary_fibrosis`; its local folder is `composition/guo_nsclc`. As in the authors'
    scripts, samples with at most 200 cells are left out, and so is the column of the baseline, no cancer.

    Returns
    -------
    Counts of 167 samples × 33 cell types. `obs` has `age` as a z-score, and as 0 or 1 `sex`, `ever_smoker`,
    `tumor_stage_advanced` and `tumor_stage_early`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> scb.datasets.lung_cancer().shape  # doctest: +SKIP
    (167, 33)
    """
    return _load("guo_nsclc")


def _load(name: str) -> AnnData:
    cohort = _COHORTS[name]
    covariates = pd.read_csv(_fetch(name, "X.csv", cohort.covariates_sha256)).drop(columns=list(cohort.baseline))
    covariates.columns = covariates.columns.str.replace(r"\W", "_", regex=True)
    counts = pd.read_csv(_fetch(name, "Y.csv", cohort.counts_sha256))
    counts.index = covariates.index = [f"s{row + 1:03}" for row in range(len(counts))]
    return read_abundance(counts[counts.sum(axis=1) >= cohort.min_cells], covariates)


def _fetch(name: str, file: str, sha256: str) -> Path:
    return fetch(f"{_ADDRESS}/{_COHORTS[name].remote_folder}/{file}", sha256, f"composition/{name}/{file}")
