"""From counts, covariates and a formula to the sampler's problem. Whatever cannot be fitted is refused here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..._labels import is_missing, labels, text_index, with_cells
from ..._limits import check_limit
from ..._messages import listing, warn
from ..problem import Model, Problem, Spread
from .checks import warn_of_deciding_samples, warn_of_no_replicates, warn_of_odd_baselines
from .coding import Design
from .formula import Formula
from .grammar import quoted
from .omitted import units_to_add
from .random import group_codes, intercept, random_columns
from .samples import copied_samples, incomplete_samples
from .variables import learn_factor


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
    add_random: bool = True,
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
    copies = copied_samples(counts, covariates[in_use])
    counts, covariates = counts.drop(copies), covariates.drop(copies)
    used = with_cells(counts)
    if min(used.shape) < 2:
        raise ValueError(f"A fit needs two samples and two cell types with cells, not {len(used)} and {used.shape[1]}.")

    design, bases = _learn_design(formula, covariates, model, used.shape[1])
    spread, spread_bases = _learn_design(variability, covariates, model, used.shape[1]) if variability else (None, {})
    random = random_columns(formula.random, covariates, design, bases)
    groups = {term.grouping: group_codes(covariates[list(term.columns)]) for term in formula.random}

    if len(empty := counts.columns.difference(used.columns, sort=False)):
        warn(f"Cell types without any cells are left out: {listing(empty)}.")
    warn_of_deciding_samples(design, bases, covariates)
    warn_of_odd_baselines(design, covariates)
    units = units_to_add(used, covariates, design, bases, groups, add_random)
    added = {":".join(columns): codes for columns, codes in units.items()}
    warn_of_no_replicates(design, bases, covariates, groups | added)
    random += [intercept(column, codes) for column, codes in added.items()]
    problem = Problem(
        counts=np.array(used, dtype=float, order="C"),
        x=np.array(design.rows(bases), order="C"),
        forced=design.forced,
        groups=np.array([column.codes for column in random], dtype=np.int64).reshape(len(random), len(used)),
        report=_report(design),
        variability=Spread(spread.rows(spread_bases), _report(spread)) if spread else None,
        slopes=np.array([column.values for column in random]).reshape(len(random), len(used)),
    )
    params = {
        "adjust": [name for name, held in zip(design.term_names, design.adjusted, strict=True) if held],
        "groupings": [*groups, *added],
        "added_groupings": list(added),
        "incomplete_samples": list(lacking),
        "copied_samples": list(copies),
    }
    in_use = list(dict.fromkeys([*in_use, *(column for columns in units for column in columns)]))
    return Study(used, covariates[in_use], design, problem, [column.name for column in random], spread, params)


def within_lineages(study: Study, lineages: pd.Series) -> Study:
    """The study of each cell type as a share of its lineage. `lineages` is indexed by cell type."""
    named, cell_types = lineages.set_axis(text_index(lineages.index)), study.counts.columns
    if not named.index.is_unique:
        raise ValueError(f"`within` names {listing(named.index[named.index.duplicated()])} more than once.")
    named = named.reindex(cell_types)
    if (unnamed := is_missing(named)).any():
        raise ValueError(f"`within` gives no lineage for the cell types {listing(cell_types[unnamed])}. Give each one.")
    names = labels(named)
    shared = names.duplicated(keep=False).to_numpy()
    if not shared.any():
        raise ValueError("In `within`, every cell type is a lineage of its own. Name coarser groups, or leave it out.")
    if not shared.all():
        warn(
            f"A cell type that is alone in its lineage cannot change within it, so the fit leaves out "
            f"{listing(cell_types[~shared], 20)} (of {listing(names[~shared], 20)})."
        )
    whole, kept = study.problem, shared & ~names.isin(_unseen_lineages(study, names, shared)).to_numpy()
    problem = replace(
        whole,
        counts=np.ascontiguousarray(whole.counts[:, kept]),
        systematic=None if whole.systematic is None else whole.systematic[kept],
        within=pd.factorize(names[kept])[0],
    )
    params = {**study.params, "lineages": names[kept].tolist(), "lone_cell_types": list(cell_types[~kept])}
    return replace(study, counts=study.counts.loc[:, kept], problem=problem, params=params)


def _unseen_lineages(study: Study, names: pd.Series, shared: np.ndarray) -> list[str]:
    """Those whose samples cannot estimate a tested effect, as when a group has none of their cells."""
    problem, lineages, unseen = study.problem, names[shared].unique(), []
    unknown = np.zeros(len(problem.report), bool)
    for lineage in lineages:
        x = problem.x[problem.counts[:, (names == lineage).to_numpy()].any(axis=1)]
        if len(x) == len(problem.x):
            continue
        x = x - x[0]
        beyond = np.abs(problem.report - problem.report @ np.linalg.pinv(x, 1e-9) @ x).max(axis=1)
        if (lacking := beyond > 1e-6 * np.abs(problem.report).max(axis=1)).any():
            unseen.append(lineage)
            unknown |= lacking
    if unseen:
        effects = [effect.name for effect, lacks in zip(study.design.effects(), unknown, strict=True) if lacks]
        cause = f"The samples that have cells of {listing(unseen)} cannot show {listing(effects)} within that lineage"
        fix = "To test the other effects there, fit the groups that have such cells alone."
        if len(unseen) == len(lineages):
            raise ValueError(f"{cause}, and no other lineage is left. {fix}")
        warn(f"{cause}, as when a group has none, so the fit leaves it out. {fix}")
    return unseen


def _report(design: Design) -> np.ndarray:
    return np.array([effect.weights * effect.scale for effect in design.effects()])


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
