"""Columns that the formula leaves out: units of which there are several samples, and confounders.

The counts and the layout decide. A name only tips what they cannot show, such as whether 31 is an age or an id.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ..._groups import group_means, group_sums
from ..._labels import names_measurement
from ..._messages import warn
from .coding import Design
from .columns import LeftOut, Tested, left_out_column, tested_variables
from .grammar import quoted
from .likeness import Likeness, Residuals, log_ratios, unit_columns

_UNIT_P, _DONOR_P, _CONFOUNDER_P = 0.02, 0.2, 0.01
_UNIT_INFLATION, _BATCH_INFLATION = 1.1, 1.3  # of an effect's variance, for the groups to matter
_MIXED = 0.3  # of samples or groups may break a pattern, as by a slip or a dropout
_MANY_UNITS = 5  # a level: more than a grade has
_NESTED_NUMBER = 0.9  # of a tested number's variance lies between the units
_FOLLOWS = 0.2  # of a tested column's variance goes with a confounder, beyond chance
_MOST_HELD_GROUPS = 200

Units = dict[tuple[str, ...], np.ndarray]
"""Each sample's group, by the columns that make the groups."""


def units_to_add(
    counts: pd.DataFrame,
    covariates: pd.DataFrame,
    design: Design,
    bases: Mapping[int, np.ndarray],
    groups: Mapping[str, np.ndarray],
    may_add: bool,
) -> Units:
    """The groupings that need a random intercept, with their codes. Warns of them, and of what else is left out."""
    described = (left_out_column(name, values) for name, values in covariates.items() if name not in design.columns)
    columns = [column for column in described if column is not None and column.name not in groups]
    if not columns:
        return {}
    y, x, tested = log_ratios(counts.to_numpy(float)), design.rows(bases), tested_variables(design, bases)
    is_robust = design.model == "robust"
    units: Units = {}
    while True:
        held = [*groups.values(), *units.values()]
        views = [_View.of(column, y, x, tested, held) for column in columns if (column.name,) not in units]
        found = [(view, *unit) for view in views if (unit := view.unit() or view.unit_within_groups())]
        if not found:
            break
        # The finest unit first, as it may explain the others; of two names for it, the one that sounds like an id.
        view, variable, more = min(found, key=lambda one: (-one[0].n_groups, not one[0].column.is_id))
        units |= more
        if may_add:
            _warn_of_unit(more, variable, is_robust)
    views.sort(key=lambda view: view.column.is_id)  # so that of two names for one grouping, the id is kept
    for view in {view.column.codes.tobytes() if view.has_groups else view.column.name: view for view in views}.values():
        view.warn(is_robust)
    return units if may_add and is_robust else {}


@dataclass(frozen=True)
class _View:
    """A left-out column beside the design. Its rows are the samples, or the random groups that lie within its own."""

    column: LeftOut
    first: np.ndarray
    """The first sample of each row."""
    row: np.ndarray
    """Each sample's row."""
    y: np.ndarray
    x: np.ndarray
    tested: list[Tested]
    crossed: list[np.ndarray]

    @classmethod
    def of(cls, column: LeftOut, y: np.ndarray, x: np.ndarray, tested: list[Tested], held: list[np.ndarray]) -> "_View":
        finer = [codes for codes in held if _lies_within(codes, column.codes)]
        row = min(finer, key=np.max, default=np.arange(len(y)))
        crossed = [codes for codes in held if _lies_within(row, codes) and codes.max() < row.max()]
        return cls(column, np.unique(row, return_index=True)[1], row, y, x, tested, crossed)

    @cached_property
    def codes(self) -> np.ndarray:
        return self.column.codes[self.first]

    @property
    def n_groups(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def has_groups(self) -> bool:
        return self.column.may_be_groups and self.n_groups < len(self.codes)

    def unit(self) -> tuple[Tested, Units] | None:
        """The tested variable whose replicates are this column's values and not the samples, with that grouping."""
        column = self.column
        if not self.has_groups or column.is_trait:
            return None
        if column.numbers is not None and any(codes.max() >= self.n_groups for codes in self.crossed):
            return None  # a number that changes within donors measures something
        for variable in self.tested:
            if self._repeats(variable) <= 1:
                continue
            if not (column.is_donor or (self._is_replicated(variable) and self._is_nested(variable))):
                continue
            if (alike := self._likeness) is None:
                return None
            matters = alike.p_value < _UNIT_P and self._inflation(variable) >= _UNIT_INFLATION
            if matters or (column.is_donor and alike.p_value < _DONOR_P):
                return variable, {(column.name,): column.codes}
        return None

    def unit_within_groups(self) -> tuple[Tested, Units] | None:
        """The same for ids that every group uses, such as cages 1 to 3 of each arm: the unit is then the pair."""
        column = self.column
        if not (self.has_groups and column.is_id) or len(self.codes) < len(self.row):
            return None
        for variable in self.tested:
            if not variable.has_levels or self.n_groups > _MOST_HELD_GROUPS:
                continue
            if self._table(variable).all(axis=1).mean() < 1 - _MIXED:
                continue
            pairs = pd.factorize(column.codes * (variable.values.max() + 1) + variable.values)[0]
            alike = self._residuals([np.eye(self.n_groups)[column.codes]]).by_groups(pairs)
            if alike is not None and alike.p_value < _CONFOUNDER_P:
                return variable, {(column.name,): column.codes, (column.name, variable.name): pairs}
        return None

    def warn(self, has_random_terms: bool) -> None:
        """Name a column that is no unit, if it can pass for an effect or hide one."""
        name = self.column.name
        random = f"add (1|{quoted(name)}) to the formula"
        for variable in self.tested:
            if self.has_groups and self.column.is_id and self._is_aliased(variable):
                return warn(
                    f"A group of {variable.name!r} has only one value of {name!r}, which no other group shares. Its "
                    f"effects cannot be told from whatever else sets that value of {name!r} apart."
                )
            if how := self._confounds(variable):
                term = f"C({quoted(name)})" if how == "groups" and self.column.numbers is not None else quoted(name)
                return warn(
                    f"{name!r} is not in the formula, but it shifts the counts and goes with {variable.name!r}, so its "
                    f"effects can pass for those of {variable.name!r}. Unless it is a result of {variable.name!r}, "
                    f"pass `adjust={term!r}`" + (f" or {random}." if how == "groups" and has_random_terms else ".")
                )
        if self._pairs_samples():
            fixed = f"C({quoted(name)})"
            fix = random if has_random_terms else f"pass `adjust={fixed!r}`"
            warn(
                f"The {len(self.row):,} samples have only {self.n_groups:,} values of {name!r}, but count as "
                f"independent. Differences between those values can hide effects: {fix}."
            )

    @cached_property
    def _likeness(self) -> Likeness | None:
        """Samples of one age are alike by a trend, which a unit must exceed."""
        numbers = self.column.numbers
        trend = [] if numbers is None else [numbers[self.first]]
        return self._residuals(trend).by_groups(self.codes)

    def _residuals(self, more: list[np.ndarray]) -> Residuals:
        x = group_means(self.x, self.row)
        # What varies mostly within rows, such as a visit within donors, has all but cancelled in their means.
        between = x[self.row].var(axis=0) > 0.1 * self.x.var(axis=0)
        held = [np.eye(codes.max() + 1)[codes[self.first]] for codes in self.crossed if codes.max() < _MOST_HELD_GROUPS]
        return Residuals(group_means(self.y, self.row), np.column_stack([x[:, between], *held, *more]))

    def _weights(self, variable: Tested) -> np.ndarray:
        """Rows × the effects that are estimated between rows."""
        means = group_means(variable.weights, self.row)
        between = means[:, np.bincount(self.row) @ means**2 > 0.1]
        return unit_columns(between - between.mean(axis=0))

    def _repeats(self, variable: Tested) -> float:
        """How many times over an effect's estimate counts a group's own shift: its size if nested, 0 if paired."""
        return float((group_sums(self._weights(variable), self.codes) ** 2).sum(axis=0).max(initial=0)) - 1e-9

    def _inflation(self, variable: Tested) -> float:
        """The true variance of an effect, over what it would be for independent samples."""
        return 1 + (self._repeats(variable) - 1) * (self._likeness.correlation if self._likeness else 0)

    def _table(self, variable: Tested) -> np.ndarray:
        """Groups × levels: the number of samples. Only in a column of ids does a missing value make a group."""
        table = np.zeros((self.n_groups, variable.values.max() + 1))
        np.add.at(table, (self.column.codes, variable.values), self.column.is_known | self.column.is_id)
        return table

    def _is_replicated(self, variable: Tested) -> bool:
        if variable.has_levels:
            units = np.count_nonzero(self._table(variable), axis=0)
            return bool(units.min() >= 2 or (len(units) > 2 and np.median(units) >= _MANY_UNITS))
        return self.n_groups >= 4 and not self._is_derived(variable)

    def _is_nested(self, variable: Tested) -> bool:
        if not variable.has_levels:
            values, codes = variable.values[:, None], self.column.codes
            within = ((values - group_means(values, codes)[codes]) ** 2).sum() / (len(codes) - self.n_groups)
            return bool(within <= (1 - _NESTED_NUMBER) * values.var(ddof=1))
        table = self._table(variable)
        repeated = table[table.sum(axis=1) > 1]
        totals, is_mixed = repeated.sum(axis=0), np.count_nonzero(repeated, axis=1) > 1
        mixed = repeated[is_mixed]
        own = mixed.sum(axis=0)
        rest = mixed.sum(axis=1) @ (mixed > 0) - own
        # A level is apart if few of its samples share a group with other levels, and few of theirs with it.
        if not ((own < _MIXED * totals) & (rest < _MIXED * (totals.sum() - totals))).any():
            return False
        # The other levels may share groups, as the two tissues of patients do beside healthy donors. But a batch that
        # is also uneven in another covariate would adjust that one, which is for the user to decide.
        others = (other for other in self.tested if other is not variable)
        return bool(own.sum() < _MIXED * totals.sum()) or not any(map(self._follows, others))

    def _is_aliased(self, variable: Tested) -> bool:
        if not variable.has_levels:
            return False
        table = self._table(variable)
        own = table[np.count_nonzero(table, axis=1) == 1].max(axis=0, initial=0)
        return bool(((own == table.sum(axis=0)) & (own > 1)).any())

    def _is_derived(self, variable: Tested) -> bool:
        """Whether one of the two is a banding or a subdivision of the other, as a grade within a disease is."""
        column, known = self.column, self.column.is_known
        if not variable.has_levels:
            bands = _ranges(variable.values[known], column.codes[known])
            is_relabelled = (bands[:, 0] == bands[:, 1]).all()
            return _are_apart(bands) and (names_measurement(column.name) or not is_relabelled)
        table = self._table(variable)
        if not table.any(axis=0).all() or (self.has_groups and np.count_nonzero(table, axis=1).max() == 1):
            return True
        return column.numbers is not None and _are_apart(_ranges(column.numbers[known], variable.values[known]))

    def _confounds(self, variable: Tested) -> str:
        """How the column both follows `variable` and shifts the counts: as a "number", as "groups", or not at all."""
        weights, numbers = self._weights(variable), self.column.numbers
        if not weights.size or self._is_derived(variable):
            return ""
        if numbers is not None:
            trend = unit_columns(numbers[self.first, None] - numbers[self.first].mean())
            follows = trend.size and _is_much(((trend.T @ weights) ** 2)[0], 1, len(weights))
            if follows and _shifts(self._residuals([]).by_number(trend[:, 0])):
                return "number"
        if self.has_groups and self._follows(variable) and _shifts(self._likeness):
            return "groups" if self._inflation(variable) >= _BATCH_INFLATION else ""
        return ""

    def _follows(self, variable: Tested) -> bool:
        """Whether the groups are uneven in `variable`."""
        weights = self._weights(variable)
        explained = (group_sums(weights, self.codes) ** 2 / np.bincount(self.codes)[:, None]).sum(axis=0)
        return _is_much(explained, self.n_groups - 1, len(weights))

    def _pairs_samples(self) -> bool:
        """Whether samples are alike within groups that span the conditions, as a donor's before and after."""
        if not self.has_groups or self.n_groups < 3 or len(self.codes) < len(self.row):
            return False
        tables = [self._table(one) for one in self.tested if one.has_levels and self._repeats(one) < 0.5]
        repeated = [table[table.sum(axis=1) > 1] for table in tables]
        is_paired = any(
            table.sum() > len(self.row) / 2 and (table.max(axis=1) > 1).mean() < _MIXED for table in repeated
        )
        if not (is_paired or self.column.is_donor) or self._likeness is None:
            return False
        return self._likeness.p_value < (_UNIT_P if self.column.is_donor else _CONFOUNDER_P)


def _warn_of_unit(units: Units, variable: Tested, is_added: bool) -> None:
    term = " + ".join(f"(1|{':'.join(map(quoted, columns))})" for columns in units)
    columns, codes = list(units.items())[-1]
    found = (
        f"The {len(codes):,} samples have only {codes.max() + 1:,} values of {' with '.join(map(repr, columns))}. "
        f"Those that share one are alike, so they are not independent replicates for {variable.name!r}"
    )
    if is_added:
        warn(f"{found}, and {term} was added to the formula. Write it there yourself, or pass `add_random=False`.")
    else:
        warn(f"{found}, and false effects are likely. Use the default model, with {term} in the formula.")


def _is_much(explained: np.ndarray, freedom: int, n_rows: int) -> bool:
    """Whether a share of some effect's variance is both large and more than chance."""
    share, within = min(explained.max(initial=0), 1 - 1e-12), n_rows - 1 - freedom
    if min(freedom, within) < 1:
        return False
    p_value = fdtrc(freedom, within, share / (1 - share) * within / freedom) * max(len(explained) - 1, 1)
    return bool(1 - (1 - share) * (n_rows - 1) / within >= _FOLLOWS and p_value < 0.05)


def _shifts(likeness: Likeness | None) -> bool:
    return likeness is not None and likeness.p_value < _CONFOUNDER_P


def _lies_within(fine: np.ndarray, coarse: np.ndarray) -> bool:
    return bool((coarse[np.unique(fine, return_index=True)[1]][fine] == coarse).all())


def _ranges(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each group's least and greatest value, in rising order."""
    order = np.lexsort([values, codes])
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    ranges = np.column_stack([values[order][starts], np.maximum.reduceat(values[order], starts)])
    return ranges[np.lexsort(ranges.T[::-1])]


def _are_apart(ranges: np.ndarray) -> bool:
    return bool((ranges[1:, 0] >= ranges[:-1, 1]).all() and (np.diff(ranges, axis=0).any(axis=1)).all())
