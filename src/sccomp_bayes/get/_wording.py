"""A fit's effects and terms in words, for figures."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from .._labels import as_list, as_text, text_index
from .._regression.design.coding import Design
from .._regression.design.grammar import TRANSFORMS
from .._regression.design.variables import Factor
from .._slots.container import Data, holder_of, resolve
from .._slots.store.regression import read_fit
from ._effects import effects_of

_VAGUE = re.compile(r".{0,2}|[\d.]+|yes|true|false|pos(itive)?|neg(ative)?|high|low|none|other|present|absent", re.I)
_ACRONYM = re.compile(r"\b([b-df-hj-np-tv-xz]{3,4}|bmi|hiv|ebv|pmi|rin)\b")
_TIME = re.compile(r"(?P<name>.*?)[ _(]*(in )?(?<![a-z])(?P<unit>year|month|week|day|hour|minute)s\)?", re.I)
_FOLDS = [1.01, 1.1, 1.2, 1.5, 2, 5, 10, 100, 1000]


@dataclass(frozen=True)
class Wording:
    """What a figure says of one effect."""

    label: str
    step: float = 1.0
    """The label is of `coef` times this."""
    columns: tuple[str, ...] = ()
    level: str | None = None
    """The group that it compares with the baseline, if it is a plain comparison of two."""
    brief: str = ""
    """Its part in the label of an interaction, if that is shorter."""


def worded_effects(
    data: Data, *, scaled: bool, key: str, mod: str | None, **selection: Any
) -> tuple[pd.DataFrame, dict[str, Wording]]:
    """The table of `get.effects`, and the words for each `covariate`."""
    fit = read_fit(data, mod, key)
    return effects_of(fit, **selection), _effect_wordings(fit.design, scaled)


def _effect_wordings(design: Design, scaled: bool) -> dict[str, Wording]:
    """Each tested effect by name. With `scaled`, a number's step is a round one near its SD."""
    levels = [level for factor in design.factors for level in factor.levels]
    parts = [_wordings(factor, scaled, levels) for factor in design.factors]
    crossed = [steps for term in design.tested_terms for steps in product(*(parts[f] for f in term))]
    return {effect.name: _crossed(steps) for effect, steps in zip(design.effects(), crossed, strict=True)}


def plain_wording(name: str, unit: str) -> Wording:
    """An effect by its `covariate` and `unit` alone, where no design is stored for it."""
    column, _, level = name.removesuffix("]").partition("[")
    if level and unit.startswith(f"{level} vs "):
        return Wording(_comparison(column, level, unit.removeprefix(f"{level} vs "), True))
    return Wording(f"{name}, {unit}")


def contrast_label(column: str, level: Any, baseline: Any, at: Mapping[str, Any] | None) -> str:
    """Such as "IPF against the mean of COPD and Control"."""
    sides = [list(text_index(as_list(side))) for side in [level, baseline]]
    words = [side[0] if len(side) == 1 else f"the mean of {', '.join(side[:-1])} and {side[-1]}" for side in sides]
    where = "".join(f", with {name} {as_text(value)}" for name, value in (at or {}).items())
    return _comparison(column, words[0], words[1], _are_vague(sides[0] + sides[1])) + where


def term_label(term: str, kind: str) -> str:
    """A row of `get.terms` in words."""
    if kind == "residual":
        return "Unexplained"
    if kind == "random":
        slope, _, grouping = term[1:-1].partition("|")
        return (
            f"{_crossed_label(grouping)} (random)"
            if slope == "1"
            else f"{_crossed_label(slope)} by {grouping} (random)"
        )
    return _crossed_label(term) + " (adjusted for)" * (kind == "adjusted")


def _crossed_label(term: str) -> str:
    return " × ".join(map(column_label, term.split(":")))


def column_label(column: str) -> str:
    """Such as "Age group" for `age_group`, and "BMI" for `bmi`. A name with a capital keeps its case."""
    words = column.replace("_", " ").strip() or column
    if not words.islower():
        return words
    words = _ACRONYM.sub(lambda found: found[0].upper(), words) if "(" not in words else words
    return words[0].upper() + words[1:]


def whole_of(data: Data, n_types: int, *, key: str, mod: str | None) -> str:
    """What the shares of a table are of: cells, or the types that a slice has kept."""
    holder = holder_of(resolve(data, mod), key)
    before = [] if holder is None else json.loads(holder.uns[key].get("cell_types", "[]"))
    return f"these {n_types} cell types" if len(before) > n_types else "cells"


def _crossed(steps: tuple[Wording, ...]) -> Wording:
    if len(steps) == 1:
        return steps[0]
    columns = tuple(step.columns[0] for step in steps)
    label = "Interaction: " + " × ".join(step.brief or re.sub(", (.*)", r" (\1)", step.label) for step in steps)
    return Wording(label, prod(step.step for step in steps), columns)


def _wordings(factor: Factor, scaled: bool, all_levels: list[str]) -> list[Wording]:
    variable = factor.variable
    name, columns = column_label(variable.column), (variable.column,)
    if factor.levels:
        is_vague = _are_vague(factor.levels) or any(all_levels.count(level) > 1 for level in factor.levels)
        step = factor.step / factor.unit
        return [_of_level(variable.column, level, factor.levels[0], is_vague, step) for level in factor.levels[1:]]
    if factor.whitening is not None:
        shapes = ["linear trend", *(f"curve, part {k}" for k in range(2, factor.width + 1))]
        return [Wording(f"{name}, {shape}", 1, columns) for shape in shapes]
    if factor.kind == "binary" and not variable.transform and (scaled or factor.step == factor.unit == 1):
        low, high = f"{factor.origin:.12g}", f"{factor.origin + factor.step:.12g}"
        return [_of_level(variable.column, high, low, True, factor.step / factor.unit)]
    if variable.basis == "scale":
        return [Wording(f"{name}, per SD" + f" of its {variable.transform}" * bool(variable.transform), 1, columns)]
    if scaled and variable.transform in ("log", "log2", "log10"):
        steps = TRANSFORMS[variable.transform](_FOLDS)
        k = max(int(np.searchsorted(steps, 1.25 * factor.step)) - 1, 0)
        return [Wording(f"{name}, per {_FOLDS[k]:g}-fold rise", float(steps[k]), columns)]
    step, unit = _round_step(factor.step) if scaled else 1.0, "unit"
    if variable.transform:
        name = f"{variable.transform}({name})"
    elif found := _TIME.fullmatch(name):
        name, unit = found["name"] or "Time", found["unit"].lower()
    elif name == "Age" and 25 < factor.origin < 90 and factor.step < 30:  # as only people's years are
        step, unit = min(step, 10), "year"
    return [Wording(f"{name}, per {unit}" if step == 1 else f"{name}, per {step:g} {unit}s", step, columns)]


def _of_level(column: str, level: str, baseline: str, names_column: bool, step: float) -> Wording:
    brief = f"{column_label(column)} " * names_column + level
    return Wording(_comparison(column, level, baseline, names_column), step, (column,), level, brief)


def _round_step(spread: float) -> float:
    """The greatest of 1, 2, 5, 10 and so on that is not much above `spread`."""
    power = 10.0 ** np.floor(np.log10(1.25 * spread))
    return float(max(digit * power for digit in [1, 2, 5] if digit * power <= 1.2501 * spread))


def _are_vague(levels: Iterable[str]) -> bool:
    return any(map(_VAGUE.fullmatch, levels))


def _comparison(column: str, level: str, baseline: str, names_column: bool) -> str:
    return f"{column_label(column)}: " * names_column + f"{level} against {baseline}"
