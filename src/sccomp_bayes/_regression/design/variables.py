"""What one variable of a formula learns from the fitted samples, and how it turns values into numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from natsort import natsorted

from ..._labels import labels, names_ids
from ..._limits import check_limit
from ..._messages import listing, warn
from .grammar import TRANSFORMS, Variable

_MISSING_TEXT = ["", "nan", "NaN", "<NA>"]
_GROUPS = ("donor", "sample", "group")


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
        refuse_missing(values)
        if self.kind == "levels":
            codes = pd.Index(self.levels).get_indexer(labels(values))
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
    if variable.basis == "C" or (is_plain and (not numeric or _are_numbered_groups(column, values))):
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


def is_missing(values: pd.Series) -> np.ndarray:
    """Which values are missing, or are text that says so."""
    missing = values.isna()
    if not pd.api.types.is_numeric_dtype(values):
        missing |= labels(values).str.strip().isin(_MISSING_TEXT)
    return missing.to_numpy()


def refuse_missing(values: pd.Series, fix: str = "Fill it in.") -> None:
    """Samples are never dropped behind the user's back."""
    if (missing := is_missing(values)).any():
        raise ValueError(f"{values.name!r} has a missing value for {listing(values.index[missing])}. {fix}")


def _are_numbered_groups(column: str, values: pd.Series) -> bool:
    """Batches 1, 2 and 3 lie on no line. A file's reader makes categories of them too."""
    if not names_ids(column, *_GROUPS) or not 2 < values.nunique() < len(values):
        return False
    return not (values % 1).any()


def _levels(variable: Variable, values: pd.Series) -> list[str]:
    column = variable.column
    if not variable.basis and values.dtype.kind in "mM":
        raise ValueError(f"{column!r} holds dates or durations. Convert it to a number, or write C({column}).")
    is_text = values.dtype.kind == "O" and not isinstance(values.dtype, pd.CategoricalDtype)
    # Text goes in the order that AnnData gives it on saving, so that saving changes no baseline.
    levels = natsorted(labels(values).unique()) if is_text else list(labels(values.sort_values()).unique())
    if len(levels) == len(values) > 3 and (variable.basis or not _reads_as_number(levels).any()):
        raise ValueError(
            f"{column!r} has a level for each sample ({listing(levels, 3)}), like an id, so no effect of it can be "
            "estimated. Leave it out."
        )
    if not variable.basis and not names_ids(column, *_GROUPS):
        _check_text(column, levels)
    check_limit("design columns", len(levels), f"For donors or batches, write (1|{column}).")
    if variable.argument and variable.argument not in levels:
        raise ValueError(f"The baseline {variable.argument!r} is not a level of {column!r}: {listing(levels, 20)}.")
    return sorted(levels, key=lambda level: level != variable.argument)


def _reads_as_number(levels: list[str]) -> np.ndarray:
    text = pd.Series(levels, dtype=object).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").notna().to_numpy()


def _check_text(column: str, levels: list[str]) -> None:
    """A measurement that arrived as text must not become a level per value."""
    number = _reads_as_number(levels)
    fix = f"Convert it to numbers, or write C({column}) if these are categories."
    if len(levels) / 2 < number.sum() < len(levels):
        words = listing(np.array(levels)[~number])
        raise ValueError(f"{column!r} is text, and mostly numbers apart from {words}. {fix}")
    if number.all() and len(levels) > 5:
        warn(f"{column!r} holds numbers as text or categories ({listing(levels, 3)}), and gets a level for each. {fix}")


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
