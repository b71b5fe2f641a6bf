"""From counts, covariates and a formula to the sampler's problem. Whatever cannot be fitted is refused here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
import pandas as pd
from natsort import natsorted

from ..._labels import with_cells
from ..._limits import check_limit
from ..._messages import listing, warn
from ..problem import Model, Problem
from .checks import warn_of_copies, warn_of_no_replicates, warn_of_shared_origins
from .coding import Design
from .formula import Formula
from .grammar import quoted
from .random import group_codes, random_columns
from .samples import incomplete_samples
from .variables import learn_factor

_CONTROL = re.compile(r"(healthy.?)?(controls?|ctrl)|healthy|normal|untreated|placebo|vehicle|wt|wild.?type", re.I)


@dataclass(frozen=True)
class Study:
    """The counts of the cell types that have cells, the covariates in use, and their design."""

    counts: pd.DataFrame
    covariates: pd.DataFrame
    design: Design
    problem: Problem
    random_terms: list[str]
    """The name of each row of `problem.groups`, such as "(1|donor)" and "(visit|donor)"."""
    variability: Design | None
    params: dict[str, Any]
    """What a fit records of the choices made here."""


def prepare_study(
    counts: pd.DataFrame,
    covariates: pd.DataFrame,
    formula: Formula,
    model: Model,
    varying: Mapping[str, Sequence[str]],
    *,
    variability: Formula | None = None,
    missing: Literal["refuse", "drop"] = "refuse",
) -> Study:
    """Every sample has cells. `varying` explains columns that are no covariates because they vary within samples."""
    check_limit("samples", len(counts), "Fit a random subset of them.")
    check_limit("cell types", counts.shape[1], "Use coarser labels, and check that the columns are not genes.")
    check_limit("counts", counts.size, "Use fewer samples or coarser labels.")
    in_use = list(dict.fromkeys(formula.columns + (variability.columns if variability else [])))
    _refuse_unknown_columns(in_use, covariates, varying)
    if formula.random and model == "published":
        raise ValueError(
            "The published model has no random intercepts or slopes. Use `model='robust'`, or "
            f"`adjust='C({quoted(formula.random[0].columns[-1])})'` for a fixed effect of each group."
        )
    if variability and variability.random:
        raise ValueError("`variability` takes no random terms. Put them in `formula`.")
    lacking = incomplete_samples(covariates[in_use], missing)
    counts, covariates = counts.drop(lacking), covariates.drop(lacking)
    used = with_cells(counts)
    if min(used.shape) < 2:
        raise ValueError(f"A fit needs two samples and two cell types with cells, not {len(used)} and {used.shape[1]}.")

    design, bases = _learn_design(formula, covariates, model, used.shape[1])
    spread = _learn_design(variability, covariates, model, used.shape[1])[0] if variability else None
    random = random_columns(formula.random, covariates, design, bases)
    groups = {term.grouping: group_codes(covariates[list(term.columns)]) for term in formula.random}

    if len(empty := counts.columns.difference(used.columns, sort=False)):
        warn(f"Cell types without any cells are left out: {listing(empty)}.")
    _warn_of_few_types(used.shape[1])
    warn_of_no_replicates(design, bases, covariates, groups)
    warn_of_shared_origins(design, bases, covariates, groups)
    warn_of_copies(used)
    _warn_of_odd_baselines(design, covariates)
    problem = Problem(
        counts=np.array(used, dtype=float, order="C"),
        x=np.array(design.rows(bases), order="C"),
        forced=design.forced,
        term=design.level_sets,
        groups=np.array([column.codes for column in random], dtype=np.int64).reshape(len(random), len(used)),
        report=np.array([effect.weights * effect.scale for effect in design.effects()]),
        slopes=np.array([column.values for column in random]).reshape(len(random), len(used)),
    )
    params = {
        "adjust": [name for name, held in zip(design.term_names, design.adjusted, strict=True) if held],
        "groupings": list(groups),
        "incomplete_samples": list(lacking),
    }
    return Study(used, covariates[in_use], design, problem, [column.name for column in random], spread, params)


def _learn_design(
    formula: Formula, covariates: pd.DataFrame, model: Model, n_types: int
) -> tuple[Design, dict[int, np.ndarray]]:
    """The design of the fixed terms, and its bases for the samples."""
    variables = formula.variables
    factors = [learn_factor(variable, covariates[variable.column]) for variable in variables]
    # With a column for every level, `~ 0 + group` is the model `~ group`.
    if not formula.has_intercept and not any(factor.levels for factor in factors):
        raise ValueError("The formula removes the intercept, which every cell type needs. Leave out the 0 or -1.")
    terms = [[variables.index(variable) for variable in term] for term in formula.terms]
    design = Design(model, factors, terms, list(formula.adjusted))
    check_limit("design columns", sum(design.widths), "Use fewer terms; for donors or batches, write (1|column).")
    check_limit("coefficients", sum(design.widths) * n_types, "Use fewer terms or coarser labels.")
    bases = design.bases(covariates)
    _refuse_collinear(design, bases)
    return design, bases


def _refuse_unknown_columns(columns: list[str], covariates: pd.DataFrame, varying: Mapping[str, Sequence[str]]) -> None:
    for column in columns:
        if column in covariates:
            continue
        if column in varying:
            raise ValueError(
                f"{column!r} varies between the cells of {listing(varying[column])}, so it does not describe a sample. "
                f"If those are separate samples, add {column!r} to the `sample_key` of `tl.cell_abundance`."
            )
        known = [str(name) for name in covariates]
        close = get_close_matches(column, known, 1) or [name for name in known if column in name]
        hint = f" Did you mean `{close[0]}`? Back-ticks go around names with spaces or punctuation." if close else ""
        raise KeyError(f"There is no covariate {column!r}. The samples have {listing(known, 20) or 'none'}.{hint}")


def _refuse_collinear(design: Design, bases: Mapping[int, np.ndarray]) -> None:
    """Rank is judged on treatment coding: a column for every level is redundant on purpose."""
    plain = replace(design, model="published")
    x = plain.rows(bases)
    if x.shape[1] >= len(x):
        raise ValueError(
            f"The design cannot be estimated: {listing(design.term_names)} and the intercept take {x.shape[1] + 1} "
            f"columns, and there are only {len(x)} samples. Use fewer terms or levels."
        )
    x = x - x.mean(axis=0)
    x /= np.maximum(np.linalg.norm(x, axis=0), 1e-8)
    triangle = np.asarray(np.linalg.qr(x, mode="r"))
    dependent = np.flatnonzero(np.abs(np.diag(triangle)) < 1e-6)
    if len(dependent):
        k, names = dependent[0], np.repeat(design.term_names, plain.widths)
        partners = np.abs(np.linalg.solve(triangle[:k, :k], triangle[:k, k])) > 1e-5
        terms = dict.fromkeys([*names[:k][partners], names[k]])
        crossed = len(design.terms[design.term_names.index(names[k])]) > 1
        raise ValueError(
            f"The design cannot be estimated: the columns of {listing(terms)} are collinear. "
            + (
                "An interaction needs samples in every combination of its parts; write + for *."
                if crossed
                else "Leave one of them out; donors or batches that lie within groups go in as (1|column)."
            )
        )


def _warn_of_few_types(n_types: int) -> None:
    if n_types == 2:
        warn(
            "With two cell types only their ratio can be identified: a rise in one is a fall in the other, and the "
            "evidence is split between their PPIs. Read `log2_fold_change` and its interval instead."
        )
    elif n_types == 3:
        warn(
            "With three cell types, a change in one cannot be told from the opposite change in the other two. The "
            "PPIs assume that fewer types changed; `log2_fold_change` means the same either way."
        )


def _warn_of_odd_baselines(design: Design, covariates: pd.DataFrame) -> None:
    """Of three groups or more, the one that sorts first silently decides which comparisons are listed."""
    tested = {f for term, adjusted in zip(design.terms, design.adjusted, strict=True) if not adjusted for f in term}
    for factor in (design.factors[f] for f in sorted(tested)):
        column, levels = factor.variable.column, factor.levels
        is_chosen = factor.variable.argument or getattr(covariates[column].dtype, "ordered", False)
        controls = [level for level in levels if _CONTROL.fullmatch(level)]
        if is_chosen or len(levels) < 3 or levels not in (sorted(levels), natsorted(levels)):
            continue
        if controls and levels[0] not in controls:
            warn(
                f"The levels of {column!r} are compared with {levels[0]!r}, which sorts first, and not with "
                f"{controls[0]!r}. Choose the baseline in the formula, as in C({quoted(column)}, {controls[0]!r})."
            )
