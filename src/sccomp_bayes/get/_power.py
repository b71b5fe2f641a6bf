from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from .._arguments import check_count, check_share, seed_sequence
from .._compute.tasks import Workers, progress_bar
from .._docstrings import with_shared_parameters
from .._labels import as_list
from .._regression.lineages import sum_by_lineage
from .._regression.results.selection import q_values
from .._slots.container import Data
from .._slots.store.regression import read_fit

_PLANTED = 300
_FEWEST_STUDIES, _MOST_STUDIES = 16, 150
_MOST_SIZES = 30


@with_shared_parameters
def power(
    data: Data,
    *,
    n_per_group: int | Sequence[int],
    fold_change: float = 2,
    share_changing: float = 0.15,
    fdr: float = 0.05,
    rng: int | np.random.SeedSequence | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    key: str = "dm_regression",
    mod: str | None = None,
) -> pd.DataFrame:
    """The chance that a new study of two groups would find a change in each cell type, judged from a pilot.

    Studies are simulated with the pilot's proportions, variation and numbers of cells, with one sample for each donor,
    and fitted as yours would be. That takes a few seconds for each size. For deconvolved fractions, it assumes that
    expression within the cell types does not change. Any such change lowers the power.

    Parameters
    ----------
    data
        The pilot: an object that :func:`~sccomp_bayes.tl.dm_regression` has fitted with the default model.
    n_per_group
        The number of donors in each group, or several such numbers.
    fold_change
        How many times as abundant the cell type is in one group as in the other.
    share_changing
        The share of the cell types that change by that much, and at least one. A change is easier to find among others.
    fdr
        The false discovery rate at which the new study selects.
    rng
        The seed.
    {n_jobs}
    {key}
    {mod}

    Returns
    -------
    A row per `cell_type` and `n_per_group`, with the `power`, to about 0.05. A small pilot makes it less sure.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease")
    >>> scb.get.power(adata, n_per_group=5).columns.tolist()
    ['cell_type', 'n_per_group', 'power']
    """
    from .._regression.models.robust.power import Pilot, simulate_study, smoothed_power

    sizes = _sizes(n_per_group)
    if not isinstance(fold_change, Real) or not 0 < fold_change < math.inf or fold_change == 1:
        raise ValueError(f"`fold_change` must be a positive number other than 1, such as 2, not {fold_change!r}.")
    check_share("share_changing", share_changing, 0.15)
    check_share("fdr", fdr, 0.05)
    fit, seed = read_fit(data, mod, key), seed_sequence(rng)
    stages, scatter = fit.two_stages("the power of a new study")
    typical = np.r_[1, fit.design.rows(fit.design.bases(fit.covariates)).mean(axis=0)] @ stages.estimates.mean
    lineages, n_types = np.array(fit.lineages), len(typical)
    pilot = Pilot(typical, sum_by_lineage(fit.counts.to_numpy(float), lineages), lineages, scatter, stages.priors)

    generator, n_changing = np.random.default_rng(seed), max(round(share_changing * n_types), 1)
    n_studies = int(np.clip(_PLANTED // n_changing, _FEWEST_STUDIES, _MOST_STUDIES))
    planted = generator.random((n_studies, n_types)).argsort(axis=1) < n_changing
    changes = planted * generator.choice([-1, 1], planted.shape) * math.log(fold_change)
    powers = []
    with Workers(n_jobs) as workers, progress_bar("Simulating", len(sizes), "size") as bar:
        for size in sizes:
            tasks = [(pilot, size, *pair) for pair in zip(changes, seed.spawn(n_studies), strict=True)]
            signed, errors = map(np.array, zip(*workers.map(simulate_study, tasks), strict=True))
            found = (q_values(np.abs(signed)) <= fdr) & (signed * changes > 0)
            powers.append(smoothed_power(found, planted, errors))
            bar.update()
    table = pd.concat([fit.cell_types] * len(sizes), ignore_index=True)
    table = table.assign(n_per_group=np.repeat(sizes, n_types), power=np.maximum.accumulate(powers).ravel())
    table.attrs = {"fold_change": fold_change, "share_changing": share_changing, "fdr": fdr}
    return table


def _sizes(n_per_group: int | Sequence[int]) -> list[int]:
    sizes = as_list(n_per_group)
    for size in sizes:
        check_count("n_per_group", size, 2)
    if not 0 < len(set(sizes)) <= _MOST_SIZES:
        raise ValueError(f"`n_per_group` must have from 1 to {_MOST_SIZES} sizes, not {len(set(sizes))}.")
    return sorted({int(size) for size in sizes})
