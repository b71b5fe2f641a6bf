"""The terms of one model, from its `formula` and `adjust`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from ..._labels import as_list
from .grammar import RandomTerm, Term, Variable, read_terms, term_name


@dataclass(frozen=True)
class Formula:
    """The fixed terms, which of them are only adjusted for, and the random terms."""

    terms: tuple[Term, ...]
    adjusted: tuple[bool, ...]
    random: tuple[RandomTerm, ...]
    has_intercept: bool = True

    @property
    def variables(self) -> list[Variable]:
        """Each variable once, in order of appearance."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def groupings(self) -> tuple[str, ...]:
        """What the random terms group by, once each."""
        return tuple(dict.fromkeys(term.grouping for term in self.random))

    @property
    def columns(self) -> list[str]:
        """Each column that is read, once."""
        grouped = [column for term in self.random for column in term.columns]
        return list(dict.fromkeys([*(variable.column for variable in self.variables), *grouped]))


def parse_formula(formula: str, adjust: str | Sequence[str] | None = None, columns: Collection[str] = ()) -> Formula:
    """Join `formula` and `adjust`. A text that is exactly one of `columns` needs no back-ticks."""
    extras = [] if adjust is None else as_list(adjust)
    if not all(isinstance(text, str) for text in [formula, *extras]):
        raise TypeError("`formula` must be text such as '~ age + disease', and `adjust` text or a list of texts.")
    parsed = [([(), (Variable(text),)], []) if text in columns else read_terms(text) for text in [formula, *extras]]
    terms: dict[frozenset[Variable], Term] = {}
    adjusted = set()
    for position, (found, _) in enumerate(parsed):
        for term in filter(None, found):
            if position:
                term = _as_categories(term, parsed[0][0])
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
    random = _matched([term for _, found in parsed for term in found], terms)
    return Formula(tuple(terms.values()), tuple(key in adjusted for key in terms), random, () in parsed[0][0])


def _as_categories(term: Term, others: Collection[Term]) -> Term:
    """A plain `batch` in `adjust` or in a random term means the formula's `C(batch)`, if it has one."""
    categorical = {variable.column: variable for other in others for variable in other if variable.basis == "C"}
    return tuple(categorical.get(one.column, one) if one == Variable(one.column) else one for one in term)


def _matched(random: list[RandomTerm], fixed: dict[frozenset[Variable], Term]) -> tuple[RandomTerm, ...]:
    """Each random term once, with its slope as the fixed terms have it."""
    matched = []
    for term in random:
        slope = _as_categories(term.slope, fixed.values())
        name = term_name(slope)
        if slope and frozenset(slope) not in fixed:
            raise ValueError(
                f"The random slope ({name}|{term.grouping}) is how each group departs from a common effect, so "
                f"{name!r} must be a term of the formula too, spelled alike: {name} + (1 + {name}|{term.grouping})."
            )
        if RandomTerm(term.columns) not in random:
            raise ValueError(f"A random slope needs its intercept: write (1 + {name}|{term.grouping}).")
        matched.append(replace(term, slope=fixed.get(frozenset(slope), ())))
    return tuple(dict.fromkeys(matched))
