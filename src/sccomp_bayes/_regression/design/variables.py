"""What one variable of a formula learns from the fitted samples, and how it turns values into numbers."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ..._labels import is_missing, labels, levels_in_order, names_ids, refuse_two_spellings, surely_names_ids
from ..._limits import check_limit
from ..._messages import listing, warn
from .grammar import TRANSFORMS, Variable, quoted

_MIDNIGHT = " 00:00:00"  # pandas adds it to a date that a file gives without a time


@dataclass(frozen=True)
class Factor:
    """A variable with its levels or scale, as plain data.

    Its basis has a 0/1 column per level, the baseline first, or per value of a two-valued number. For other
    numbers it has uncorrelated columns of mean 0 and SD 1 over the fitted samples.
    """

    variable: Variable
    kind: Literal["levels", "binary", "numeric"]
    levels: list[str]
    """Of a categorical or boolean column."""
    origin: float = 0.0
    step: float = 1.0
    """A number `x` enters as `(x - origin) / step`: by its mean and SD, or its lower value and the gap."""
    unit: float = 1.0
    """Coefficients are reported per this much of the number."""
    knots: list[float] | None = None
    whitening: list[list[float]] | None = None
    """For a curve: the matrix that takes a constant and the raw columns to the basis."""

    @property
    def width(self) -> int:
        """The number of columns in the basis."""
        if self.kind == "numeric":
            return int(self.variable.argument or 1)
        return len(self.levels) or 2

    @property
    def column_names(self) -> list[str]:
        """What each column of the basis is called."""
        name = self.variable.name
        if self.width == 1:
            return [name]
        return [f"{name}[{level}]" for level in self.levels or range(1, self.width + 1)]

    def basis(self, values: pd.Series) -> np.ndarray:
        """A row for each of `values`."""
        refuse_missing(values[~values.astype(object).isin(self.levels)])
        if self.kind == "levels":
            levels = pd.Index([level.removesuffix(_MIDNIGHT) for level in self.levels])
            codes = levels.get_indexer(labels(values).str.removesuffix(_MIDNIGHT))
            if (codes < 0).any():
                raise ValueError(
                    f"{self.variable.column!r} had no level {listing(labels(values)[codes < 0].unique())} in the "
                    f"fit. Its levels are {listing(self.levels, 20)}."
                )
            return np.eye(self.width)[codes]
        z = (_numbers(values, self.variable) - self.origin) / self.step
        if self.kind == "binary":
            return np.column_stack([1 - z, z])
        if self.whitening is None:
            return z[:, None]
        return _raw_curve(z, self.width, self.knots) @ np.array(self.whitening)


def learn_factor(variable: Variable, values: pd.Series) -> Factor:
    """Describe `values`, a column indexed by sample, and refuse one that cannot be a covariate."""
    refuse_missing(values)
    values = values.infer_objects()
    column, numeric = variable.column, pd.api.types.is_numeric_dtype(values)
    if values.nunique() == 1:
        raise ValueError(f"{column!r} is {str(values.iloc[0])!r} in every sample, so it has no effect to estimate.")
    is_plain = not (variable.basis or variable.transform)
    if variable.basis == "C" or (
        is_plain and (not numeric or _are_numbered_groups(column, np.unique(values.to_numpy(float)), len(values)))
    ):
        return Factor(variable, "levels", _levels(variable, values))

    x = _numbers(values, variable)
    distinct, spread = np.unique(x), float(x.std(ddof=1))
    if spread <= 1e-12 * np.abs(x).max():
        raise ValueError(f"{variable.name!r} is the same in every sample up to rounding, so it has no effect.")
    unit = spread if variable.basis == "scale" else 1.0
    if len(distinct) == 2 and not variable.argument:
        levels = ["False", "True"] if pd.api.types.is_bool_dtype(values) else []
        return Factor(variable, "binary", levels, float(distinct[0]), float(np.ptp(distinct)), unit)
    if not variable.argument:
        return Factor(variable, "numeric", [], float(x.mean()), spread, unit)

    width, z = int(variable.argument), (x - x.mean()) / spread
    if len(distinct) <= width:
        raise ValueError(f"{variable.name!r} needs more than {width} distinct values, and has {len(distinct)}.")
    knots = np.quantile(np.unique(z), np.linspace(0, 1, width + 1)).tolist() if variable.basis == "ns" else None
    triangle = np.linalg.qr(_raw_curve(z, width, knots), mode="r")
    whitening = (np.linalg.inv(triangle) * np.sign(np.diag(triangle)))[:, 1:] * np.sqrt(len(x) - 1)
    return Factor(variable, "numeric", [], float(x.mean()), spread, unit, knots, whitening.tolist())


def refuse_missing(values: pd.Series, fix: str = "Fill it in.") -> None:
    """Samples are never dropped behind the user's back."""
    if (missing := is_missing(values)).any():
        words = [word for word in labels(values[missing].dropna()).str.strip().unique() if word]
        hint = f" If {listing(words)} is a group, give it another name." if words else ""
        raise ValueError(f"{values.name!r} has a missing value for {listing(values.index[missing])}. {fix}{hint}")


def _are_numbered_groups(column: str, distinct: np.ndarray, n_samples: int) -> bool:
    """Batches 1, 2 and 3 lie on no line. Under `hb_donor`, only numbers that count from the start are donors."""
    if not 2 < len(distinct) < n_samples or (distinct != np.floor(distinct)).any():
        return False
    counts_up = distinct.min() <= 1 and distinct.max() <= len(distinct)
    return surely_names_ids(column) or (names_ids(column, "donor", "sample") and counts_up)


def _levels(variable: Variable, values: pd.Series) -> list[str]:
    column = variable.column
    levels = [level.removesuffix(_MIDNIGHT) for level in levels_in_order(values)]
    refuse_two_spellings(column, levels)
    if len(levels) == len(values) > 3 and (variable.basis or np.isnan(_as_numbers(levels)).all()):
        raise ValueError(
            f"{column!r} has a level for each sample ({listing(levels, 3)}), like an id, so no effect of it can be "
            "estimated. Leave it out."
        )
    if not variable.basis:
        _check_text(column, levels, len(values))
    check_limit("design columns", len(levels), f"For donors or batches, write (1|{column}).")
    if variable.argument and variable.argument not in levels:
        raise ValueError(f"The baseline {variable.argument!r} is not a level of {column!r}: {listing(levels, 20)}.")
    return sorted(levels, key=lambda level: level != variable.argument)


def _as_numbers(levels: list[str]) -> np.ndarray:
    text = pd.Series(levels, dtype=object).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").to_numpy(float)


def _check_text(column: str, levels: list[str], n_samples: int) -> None:
    """A measurement that arrived as text must not become a level per value."""
    numbers = _as_numbers(levels)
    is_number = np.isfinite(numbers)
    if _are_numbered_groups(column, numbers[is_number], n_samples):
        return
    fix = f"Convert it to numbers, or write C({quoted(column)}) if these are categories."
    if len(levels) / 2 < is_number.sum() < len(levels) and not names_ids(column, "donor", "sample", "group"):
        words = listing(np.array(levels)[~is_number])
        raise ValueError(f"{column!r} is text, and mostly numbers apart from {words}. {fix}")
    if len(levels) > 8 and all(re.fullmatch(r"[$€£]?[-0-9.,]+ ?%|[$€£][0-9.,]+|[0-9.,]+ ?[a-z]+", s) for s in levels):
        warn(f"{column!r} holds numbers with units ({listing(levels, 3)}), and gets a level for each. {fix}")
    if is_number.all() and len(levels) > 5:
        found = f"{column!r} holds numbers as text or categories ({listing(levels, 3)})"
        if n_samples < 3 * len(levels):
            raise ValueError(f"{found}, with too few samples of each to be groups. {fix}")
        warn(f"{found}, and gets a level for each. {fix}")


def _numbers(values: pd.Series, variable: Variable) -> np.ndarray:
    values = values.astype(object).infer_objects() if values.dtype.kind == "O" else values
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{variable.name!r} needs numbers, but {variable.column!r} has {listing(values.unique())}.")
    x = values.to_numpy(dtype=float)
    if np.isinf(x).any():
        raise ValueError(f"{variable.column!r} is infinite for {listing(values.index[np.isinf(x)])}.")
    if variable.transform:
        with np.errstate(all="ignore"):
            x = TRANSFORMS[variable.transform](x)
        if not np.isfinite(x).all():
            raise ValueError(
                f"{variable.name!r} is not defined for {listing(values.index[~np.isfinite(x)])}, where "
                f"{variable.column!r} is zero or negative. For zeros there is log1p."
            )
    return x


def _raw_curve(z: np.ndarray, width: int, knots: list[float] | None) -> np.ndarray:
    """A constant and `width` columns, the first linear: powers, or a natural cubic spline in truncated powers."""
    if knots is None:
        return np.vander(z, width + 1, increasing=True)
    cubes = np.maximum(z[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - np.array(knots[:-1]))
    return np.column_stack([np.ones_like(z), z, slopes[:, :-1] - slopes[:, -1:]])
