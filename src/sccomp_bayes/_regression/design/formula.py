"""Formula text to terms. The text is matched against a fixed grammar, and never evaluated."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..._limits import check_limit

TRANSFORMS = {"log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "sqrt": np.sqrt}
BASES = ("C", "scale", "poly", "ns")
MOST_BASIS_COLUMNS = 10

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_ARGUMENTS = rf"""(?:{_QUOTED}|[^()`"']|\((?:{_QUOTED}|[^()`"'])*\))*"""
_PIECE = re.compile(rf"\(\s*1\s*\|\s*(?P<grouping>{_NAME})\s*\)|(?:{_NAME})(?:\s*\({_ARGUMENTS}\))?")
_INNER = rf"(?:(?P<transform>{'|'.join(TRANSFORMS)})\s*\(\s*)?(?P<column>{_NAME})(?(transform)\s*\))"
_ARGUMENT = rf"\s*,\s*(?:(?:baseline|degree|df)\s*=\s*)?(?P<argument>{_QUOTED}|[-\w.]+)"
_VARIABLE = re.compile(rf"(?:(?P<basis>{'|'.join(BASES)})\s*\(\s*)?{_INNER}(?(basis)(?:{_ARGUMENT})?\s*\))")
_GRAMMAR = (
    "A formula has column names (in back-ticks if they hold spaces or punctuation), the operators +, * and :, "
    f"random intercepts such as (1|donor), and the transforms {', '.join([*TRANSFORMS, *BASES])}."
)


@dataclass(frozen=True)
class Variable:
    """A column as the formula uses it: `basis(transform(column), argument)`, where all but the column may be empty."""

    column: str
    transform: str = ""
    basis: str = ""
    argument: str = ""

    @property
    def name(self) -> str:
        """What tables call it."""
        inner = f"{self.transform}({self.column})" if self.transform else self.column
        if self.basis in ("", "C"):
            return inner
        return f"{self.basis}({inner}, {self.argument})" if self.argument else f"{self.basis}({inner})"


Term = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    """The fixed terms, which of them are only adjusted for, and the columns that get random intercepts."""

    terms: tuple[Term, ...]
    adjusted: tuple[bool, ...]
    groupings: tuple[str, ...]

    @property
    def variables(self) -> list[Variable]:
        """Each variable once, in order of appearance."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """Each column that is read, once."""
        return list(dict.fromkeys([*(variable.column for variable in self.variables), *self.groupings]))


def term_name(term: Term) -> str:
    """A term as messages and tables spell it."""
    return ":".join(variable.name for variable in term)


def quoted(column: str) -> str:
    """A column as a formula must spell it."""
    return column if column.isidentifier() else f"`{column}`"


def parse_formula(formula: str, adjust: str | Sequence[str] | None = None, columns: Collection[str] = ()) -> Formula:
    """Join `formula` and `adjust`. A text that is exactly one of `columns` needs no back-ticks."""
    extras: list[Any] = [] if adjust is None else list(adjust) if is_list_like(adjust) else [adjust]
    if not all(isinstance(text, str) for text in [formula, *extras]):
        raise TypeError("`formula` must be text such as '~ age + disease', and `adjust` text or a list of texts.")
    parsed = [_parse(text, columns) for text in [formula, *extras]]
    # `adjust="batch"` means the formula's `C(batch)`, if it has one.
    categorical = {v.column: v for term in parsed[0][0] for v in term if v.basis == "C"}
    terms: dict[frozenset[Variable], Term] = {}
    adjusted = set()
    for position, (found, _) in enumerate(parsed):
        for term in found:
            if position:
                term = tuple(categorical.get(v.column, v) if v == Variable(v.column) else v for v in term)
                adjusted.add(frozenset(term))
            terms.setdefault(frozenset(term), term)
    if len(adjusted) == len(terms):
        raise ValueError(f"{formula!r} leaves nothing to test. Name a covariate that is not in `adjust`.")
    for key, term in terms.items():
        parts = {frozenset(part) for part in combinations(term, len(term) - 1) if part}
        if key in adjusted and not parts <= adjusted:
            raise ValueError(f"`adjust` has the interaction {term_name(term)!r}, so it needs its parts too: use *.")
        if not parts <= terms.keys():
            raise ValueError(
                f"The interaction {term_name(term)!r} needs its parts in the model: write "
                f"{' * '.join(variable.name for variable in term)!r}. `get.contrast(at=...)` then gives "
                "the effect within each group."
            )
    groupings = dict.fromkeys(column for _, found in parsed for column in found)
    return Formula(tuple(terms.values()), tuple(key in adjusted for key in terms), tuple(groupings))


def _parse(text: str, columns: Collection[str]) -> tuple[list[Term], list[str]]:
    """Terms and groupings. formulaic does the algebra on placeholders, so it never sees the user's words."""
    from formulaic import Formula as Algebra
    from formulaic.errors import FormulaicError

    if text in columns:
        return [(Variable(text),)], []
    pieces: dict[Variable | str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        piece = match["grouping"].strip("`") if match["grouping"] else _variable(match[0])
        return f" {pieces.setdefault(piece, f'v{len(pieces)}')} "

    algebra = _PIECE.sub(placeholder, text).strip().removeprefix("~")
    if "~" in algebra:
        raise ValueError(f"{text!r} has a left-hand side. The response is always the counts: start with '~'.")
    if "|" in algebra:
        raise ValueError(
            f"{text!r}: a random term is an intercept by one column, such as (1|donor); write one for each."
        )
    # Formula algebra would silently read a square as the column itself, and `age-group` as `age` without `group`.
    if re.search(r"\*\*|\^|(v\d+)\s*[*:]\s*\1\b", algebra):
        raise ValueError(f"{text!r} has a power. For a curve write poly(column, 2), and for interactions a * b.")
    if not re.fullmatch(r"([\sv\d()+*:]|-\s*1\b)*", algebra):
        raise ValueError(f"Cannot read the formula {text!r}. {_GRAMMAR}")
    longest_product = max(chunk.count("*") for chunk in algebra.split("+")) + 1
    check_limit("design columns", 2**longest_product - 1, "Join covariates with + rather than *.")
    try:
        expanded = [[factor.expr for factor in term.factors] for term in Algebra(algebra)]
    except (FormulaicError, SyntaxError):
        raise ValueError(f"Cannot read the formula {text!r}. {_GRAMMAR}") from None
    if ["1"] not in expanded:
        raise ValueError(f"{text!r} removes the intercept, which every cell type needs. Leave out the 0 or -1.")

    meaning = {name: piece for piece, name in pieces.items()}
    terms, groupings = [], []
    for names in expanded:
        parts = [meaning.get(name) for name in names]
        if variables := [part for part in parts if isinstance(part, Variable)]:
            terms.append(tuple(variables))
        if len(parts) == 1 and isinstance(parts[0], str):
            groupings.append(parts[0])
        elif names != ["1"] and len(variables) < len(parts):
            raise ValueError(f"{text!r} multiplies by a number or a random intercept. {_GRAMMAR}")
    return terms, groupings


def _variable(text: str) -> Variable:
    match = _VARIABLE.fullmatch(text)
    if match is None:
        raise ValueError(f"Cannot read {text!r}. {_GRAMMAR} Compute anything else as a column first.")
    argument = match["argument"] or ""
    argument = argument[1:-1] if re.fullmatch(_QUOTED, argument) else argument
    variable = Variable(match["column"].strip("`"), match["transform"] or "", match["basis"] or "", argument)
    if variable.basis in ("poly", "ns"):
        if not (argument.isdecimal() and 1 <= int(argument) <= MOST_BASIS_COLUMNS):
            example = f"{variable.basis}({variable.column}, 3)"
            raise ValueError(f"{text!r} needs a number of columns from 1 to {MOST_BASIS_COLUMNS}, as in {example}.")
    elif (variable.basis == "scale" and argument) or (variable.basis == "C" and variable.transform):
        raise ValueError(f"Cannot read {text!r}: `scale` takes no option, and `C` a plain column.")
    return variable
