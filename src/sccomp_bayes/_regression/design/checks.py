"""Whether the samples are the independent replicates that a design takes them for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..._labels import labels, names_ids
from ..._messages import listing, warn
from .coding import Design
from .grammar import quoted

_CONFOUNDED = 0.5  # of a tested column's variance lies between groups, beyond what chance puts there
_LEAST_CELLS, _LEAST_TYPES = 200, 5  # with fewer, two samples can have the same counts by chance


def warn_of_no_replicates(
    design: Design, bases: Mapping[int, np.ndarray], covariates: pd.DataFrame, groups: Mapping[str, np.ndarray]
) -> None:
    """Name the tested groups that have one sample, or one level of a random intercept."""
    units = {"sample": np.arange(len(covariates))} | {f"value of {name!r}": codes for name, codes in groups.items()}
    for term, adjusted in zip(design.terms, design.adjusted, strict=True):
        if adjusted or any(design.factors[f].kind == "numeric" for f in term):
            continue
        cells = np.ravel_multi_index([bases[f].argmax(axis=1) for f in term], [design.factors[f].width for f in term])
        columns = [design.factors[f].variable.column for f in term]
        for unit, codes in units.items():
            alone = [cell for cell in np.unique(cells) if np.ptp(codes[cells == cell]) == 0]
            if alone:
                examples = covariates[columns].iloc[[np.argmax(cells == cell) for cell in alone]]
                names = [", ".join(f"{name}={value}" for name, value in row.items()) for _, row in examples.iterrows()]
                warn(
                    f"No replicates: there is only one {unit} with {listing(names)}. Without replicates, the "
                    "variation between samples cannot be estimated for a group, nor told from its effect."
                )
                break


def warn_of_shared_origins(
    design: Design, bases: Mapping[int, np.ndarray], covariates: pd.DataFrame, groups: Mapping[str, np.ndarray]
) -> None:
    """Name the columns that the design leaves out, although their names say that samples share a donor or a batch.

    Repeated donors always matter. A batch is named only if it goes with a tested covariate, as most studies have some.
    """
    every_level = replace(design, model="robust")  # the baseline may be the one level that has donors of its own
    tested = every_level.rows(bases)[:, ~every_level.forced]
    held = [term[0] for term, adjusted in zip(design.terms, design.adjusted, strict=True) if adjusted]
    fixed = [bases[f].argmax(axis=1) for f in held if design.factors[f].kind != "numeric"]
    covered = list(groups.values())
    for column, values in covariates.items():
        if column in design.columns or not names_ids(column, "donor", "sample", "group") or _is_measured(values):
            continue
        codes = _group_codes(values)
        n_groups = codes.max() + 1
        if not 1 < n_groups < len(codes) or any(_lies_within(other, codes) for other in fixed):
            continue
        if any(_lies_within(other, codes) and _lies_within(codes, other) for other in covered):
            continue
        is_confounded = _share_between(tested, codes).max() > _CONFOUNDED
        if is_confounded or (names_ids(column, "donor") and n_groups > 2):
            covered.append(codes)
            risk = (
                "A tested covariate goes with it, so differences between its groups can pass for effects"
                if is_confounded
                else "Differences between its groups can hide effects"
            )
            fix = f"Add (1|{quoted(column)}) to the formula" + (
                ", under the default model" * (design.model == "published")
            )
            warn(
                f"The {len(codes):,} samples have only {n_groups:,} values of {column!r}, but count as independent. "
                f"{risk}. {fix}."
            )


def warn_of_copies(counts: pd.DataFrame) -> None:
    """Name the samples that repeat another's counts, as after joining tables that overlap."""
    values = counts.to_numpy()
    telling = counts[(values.sum(axis=1) >= _LEAST_CELLS) & ((values > 0).sum(axis=1) >= _LEAST_TYPES)]
    if len(copies := telling.index[telling.duplicated()]):
        warn(
            f"The samples {listing(copies)} have exactly the counts of others. If they are copies, leave them out: "
            "they count as replicates, and make effects look surer than they are."
        )


def _is_measured(values: pd.Series) -> bool:
    """Such as `is_donor` or `weight_mouse`, whatever the name suggests."""
    return values.dtype.kind == "b" or (values.dtype.kind == "f" and bool((values.dropna() % 1).any()))


def _group_codes(values: pd.Series) -> np.ndarray:
    """A sample without a value is a group of its own."""
    codes = pd.factorize(labels(values))[0]
    return pd.factorize(np.where(values.isna(), -1 - np.arange(len(codes)), codes))[0]


def _lies_within(fine: np.ndarray, coarse: np.ndarray) -> bool:
    return len(np.unique(fine * (coarse.max() + 1) + coarse)) == len(np.unique(fine))


def _share_between(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each column's adjusted R² on the groups."""
    within = x - pd.DataFrame(x).groupby(codes).transform("mean").to_numpy()
    return 1 - (within**2).sum(axis=0) / (len(x) - codes.max() - 1) / x.var(axis=0, ddof=1)
