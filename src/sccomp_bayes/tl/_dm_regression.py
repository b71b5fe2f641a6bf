from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._arguments import check_count, check_option, seed_sequence
from .._compute.tasks import Workers
from .._docstrings import with_shared_parameters
from .._regression.design.formula import parse_formula
from .._regression.design.study import prepare_study
from .._regression.fit import analyse
from .._regression.models.priors import resolve_priors
from .._slots.container import Data, check_writable, holder_of, resolve
from .._slots.read.hierarchy import annotation_levels
from .._slots.store.abundance import Abundance, read_abundance
from .._slots.store.regression import MADE_BY, write_fit
from .._slots.store.tree import read_tree
from .._tree.tree import Tree, tree_over
from ._deconvolved import guarded


@with_shared_parameters
def dm_regression(
    data: Data,
    formula: str,
    *,
    model: Literal["robust", "published"] = "robust",
    adjust: str | Sequence[str] | None = None,
    missing: Literal["refuse", "drop"] = "refuse",
    add_random: bool = True,
    within: str | Mapping[str, Any] | pd.Series | None = None,
    variability: str | None = None,
    tree: bool = False,
    n_chains: int = 4,
    n_draws: int | None = None,
    priors: Mapping[str, float] | None = None,
    rng: int | np.random.SeedSequence | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    executor: Any = None,
    abundance_key: str = "abundance",
    tree_key: str = "cell_type_tree",
    key_added: str = "dm_regression",
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Find which cell types change with which covariates, by spike-and-slab regression of the counts.

    Parameters
    ----------
    {counted_data}
    formula
        The covariates, such as `"~ age + sex * disease + (1|donor)"`. The transforms are `log`, `log2`, `log10`,
        `log1p`, `sqrt`, `scale`, `C`, `poly` and `ns`. Nothing in it is run as code. Levels are compared with the
        first, or with the one named as in `C(disease, "control")`. Samples that share a donor need `(1|donor)`,
        and `(1 + time|donor)` gives each donor a trend of its own.
    model
        `"robust"` allows for noisy and correlated cell types and outlying samples. `"published"` is the
        Dirichlet-multinomial model of Guo et al., which has no random intercepts.
    adjust
        Terms that are always in the model, whether or not `formula` has them. They are not tested or listed.
    missing
        `"drop"` fits the samples that have every covariate in use, and names the rest. By default a missing value is
        refused.
    add_random
        If the formula leaves out a column, such as a donor or a cage, whose values lie within the tested groups and
        make samples alike, add its random intercept and say so. `False` fits the formula as it is written.
    within
        Compare each cell type only with the others of its lineage, as after sorting. It names the lineages: a column
        of `obs` (for cells) or of `var` (for a table), or a mapping from cell types. A lineage with one type, or with
        no cells in a tested group, is left out. To test the shares of the lineages themselves, use `tree=True`.
    variability
        A second formula, such as `"~ disease"`: also test whether each cell type varies more between the samples of
        one group. Read it with :func:`~sccomp_bayes.get.variability`. It needs counted cells, and is refused for
        deconvolved fractions.
    tree
        Also fit every layer of the tree that :func:`~sccomp_bayes.tl.cell_type_tree` stored.
    n_chains
        The number of chains.
    n_draws
        Kept draws per chain. `None` samples until the effects have converged, and warns if it reaches its cap.
    priors
        Values to use in place of the model's default priors, such as `{"inclusion": 0.1}`.
    rng
        The seed. It gives the same numbers for any `n_jobs` and `executor`.
    {n_jobs}
    executor
        A :class:`concurrent.futures.Executor` or a Dask `Client` to run chains and layers on.
    {abundance_key}
    tree_key
        The `key_added` of :func:`~sccomp_bayes.tl.cell_type_tree`.
    key_added
        Where in `uns` the fit goes.
    {mod}
    {copy}

    Returns
    -------
    `None`, or the copy. Sets:

    `uns[key_added]`
        Effects, draws, checks, design, the fitted counts and covariates, and the parameters. Read it through
        :func:`~sccomp_bayes.get.effects` and its neighbours, which refuse it once the samples have changed.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> scb.tl.cell_abundance(adata, "patient", "cell_type")
    >>> scb.tl.dm_regression(adata, "~ age + disease", adjust="sex")
    >>> scb.get.effects(adata)["covariate"].unique().tolist()
    ['age', 'disease[fibrosis]']
    """
    target = resolve(data, mod)
    check_writable(data, mod, key_added, MADE_BY, copy)
    check_option("model", model, ["robust", "published"])
    check_option("missing", missing, ["refuse", "drop"])
    if not isinstance(tree, bool | np.bool_):
        raise TypeError("`tree` must be True or False. Store the tree itself with `tl.cell_type_tree` first.")
    _refuse_combinations(model, tree, within, variability)
    check_count("n_chains", n_chains, 1)
    if n_draws is not None:
        check_count("n_draws", n_draws, 4)
    resolved, seed, workers = resolve_priors(model, priors), seed_sequence(rng), Workers(n_jobs, executor)

    abundance = read_abundance(target, abundance_key, data)
    terms = parse_formula(formula, adjust, abundance.covariates.columns)
    stored_tree = read_tree(target, tree_key) if tree else None
    study = prepare_study(
        abundance.counts,
        abundance.covariates,
        terms,
        model,
        abundance.varying,
        variability=None if variability is None else parse_formula(variability, None, abundance.covariates.columns),
        missing=missing,
        add_random=add_random,
    )
    fitted_tree = _tree_to_fit(stored_tree, study.counts, abundance.counts.columns) if stored_tree else None
    lineages = None if within is None else _lineages(data, holder_of(target, abundance_key), abundance, within)
    params = {
        "formula": formula,
        "variability": variability,
        "abundance_key": abundance_key,
        "colors": abundance.colors,
    }
    fit = analyse(
        guarded(study, abundance),
        fitted_tree,
        lineages,
        priors=resolved,
        n_chains=n_chains,
        n_draws=n_draws,
        seed=seed,
        workers=workers,
        params=params,
    )
    return write_fit(data, mod, key_added, fit, copy)


def _refuse_combinations(model: str, tree: bool, within: Any, variability: Any) -> None:
    if not isinstance(variability, str | None):
        raise TypeError(f"`variability` must be a formula such as '~ disease', not {variability!r}.")
    for name, value in [("within", within), ("variability", variability)]:
        if value is not None and model == "published":
            raise ValueError(f"The published model has no `{name}=`. Use `model='robust'`, the default.")
    if within is not None and tree:
        raise ValueError(
            "`within=` sets aside the changes of whole lineages, which `tree=True` tests. Make one fit with each, "
            "under two values of `key_added`."
        )


def _lineages(whole: Data, holder: Data, abundance: Abundance, within: Any) -> pd.Series:
    if isinstance(within, str):
        return annotation_levels(whole, holder, abundance, [within])[within].set_axis(abundance.counts.columns)
    if not isinstance(within, Mapping | pd.Series):
        raise TypeError(
            f"`within` must be a column's name or a mapping from cell types, not a {type(within).__name__}."
        )
    return pd.Series(within)


def _tree_to_fit(stored: Tree, fitted: pd.DataFrame, cell_types: pd.Index) -> Tree:
    counts = fitted.reindex(columns=cell_types, fill_value=0)
    tree = tree_over(counts, stored.names[: stored.n_leaves], stored.clades())
    if len(tree.names) == tree.n_leaves + 1:
        raise ValueError("The tree has no node between its leaves and its root. Store another, or leave out `tree`.")
    return tree
