"""Formula text to terms. Python's parser finds the structure, with placeholders for the user's words: nothing runs."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..._limits import check_limit

TRANSFORMS = {"log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "sqrt": np.sqrt}
BASES = ("C", "scale", "poly", "ns")
MOST_BASIS_COLUMNS = 10

# As R, patsy and formulaic spell them. An empty name changes nothing: numbers are always centred.
_SYNONYMS = {"factor": "C", "as.factor": "C", "relevel": "C", "standardize": "scale", "center": "", "Q": "", "I": ""}
_TREATMENT = ("Treatment", "contr.treatment")
_OPTIONS = {"C": ("baseline", "ref", "reference", "base", "contrasts", "levels"), "poly": ("degree",), "ns": ("df",)}
_WORD = re.compile(r"""`[^`]+`|"[^"]*"|'[^']*'|(?:splines::)?[\w.]+""")
_GRAMMAR = (
    "A formula has column names (in back-ticks if they hold spaces or punctuation), the operators +, * and :, "
    f"random terms such as (1|donor) and (1 + time|donor), and the transforms {', '.join([*TRANSFORMS, *BASES])}."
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
class RandomTerm:
    """An intercept, or a slope, for each combination of the values of `columns`."""

    columns: tuple[str, ...]
    slope: Term = ()

    @property
    def grouping(self) -> str:
        """The right side of the bar."""
        return ":".join(self.columns)


def term_name(term: Term) -> str:
    """A term as messages and tables spell it."""
    return ":".join(variable.name for variable in term)


def quoted(column: str) -> str:
    """A column as a formula must spell it."""
    return column if column.isidentifier() else f"`{column}`"


def read_terms(text: str) -> tuple[list[Term], list[RandomTerm]]:
    """The fixed terms, lowest order first, and the random ones. The intercept is the empty term."""
    try:
        return _Reader(text).read()
    except (SyntaxError, RecursionError, MemoryError):  # the last two are how the parser refuses a deep nest
        raise ValueError(f"Cannot read the formula {text[:200]!r}. {_GRAMMAR}") from None


class _Reader:
    """One formula. Whatever its grammar lacks raises `SyntaxError`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = _WORD.findall(text)

    def read(self) -> tuple[list[Term], list[RandomTerm]]:
        numbers = iter(range(len(self.words)))
        source = " ".join(_WORD.sub(lambda _: f" w{next(numbers)} ", self.text).split()).removeprefix("~")
        if "~" in source:
            raise ValueError(f"{self.text!r} has a left-hand side. The response is always the counts: start with '~'.")
        # A power becomes a subscript and ':' becomes '**', so that they bind as tightly as in a formula.
        source = re.sub(r"(?:\^|\*\*) (w\d+)", r"[\1]", source).replace(":", "**").replace("||", "|").strip()
        if not source:
            return [()], []
        if not re.fullmatch(r"[-+*/|=,()\[\] w0-9]+", source):
            raise SyntaxError
        parts = list(_summands(ast.parse(source, mode="eval").body))
        bars = [part for part in parts if isinstance(part, ast.BinOp) and isinstance(part.op, ast.BitOr)]
        fixed = self._sum(part for part in parts if part not in bars)
        random = [
            RandomTerm(columns, slope)
            for bar in bars
            for columns in self._groupings(bar.right)
            for slope in self._sum(_summands(bar.left))
        ]
        return fixed, random

    def _sum(self, parts: Iterable[ast.expr]) -> list[Term]:
        terms: list[Term] = [()]
        for part in parts:
            if self._spelled(part) in ("0", "-1"):
                terms = [term for term in terms if term]
            elif self._spelled(part) != "1":
                terms = _distinct([*terms, *self._expand(part)])
        return sorted(terms, key=len)

    def _expand(self, node: ast.expr) -> list[Term]:
        match node:
            case ast.BinOp(left, ast.Add(), right):
                return _distinct([*self._expand(left), *self._expand(right)])
            case ast.BinOp(left, ast.Mult() | ast.Pow() as operator, right):
                one, other = self._expand(left), self._expand(right)
                if one == other and len(one) == 1:
                    raise self._power()
                crossed = _crossed(one, other)
                return crossed if isinstance(operator, ast.Pow) else _distinct([*one, *other, *crossed])
            case ast.Subscript(base, power) if self._spelled(power).isdecimal():
                terms = once = self._expand(base)
                if len(once) == 1:
                    raise self._power()
                for _ in range(min(int(self._spelled(power)), len(once)) - 1):
                    terms = _distinct([*terms, *_crossed(terms, once)])
                return terms
            case ast.BinOp(_, ast.BitOr(), _):
                raise ValueError(f"{self.text!r} multiplies by a random term. Join it to the others with +.")
            case ast.Name() | ast.Call() if not self._spelled(node).isdecimal():
                return [(self._variable(node),)]
        raise SyntaxError

    def _power(self) -> ValueError:
        """Formula algebra would silently read a square as the column itself."""
        return ValueError(f"{self.text!r} has a power. For a curve write poly(column, 2), and for interactions a * b.")

    def _groupings(self, node: ast.expr) -> list[tuple[str, ...]]:
        """`site/donor` is sites, and donors within them."""
        match node:
            case ast.BinOp(left, ast.Div() | ast.Pow() as operator, right):
                outer = self._groupings(left)
                inner = [outer[-1] + columns for columns in self._groupings(right)]
                return inner if isinstance(operator, ast.Pow) else outer + inner
            case ast.Name() | ast.Call():
                return [(self._variable(node).column,)]
        raise SyntaxError

    def _variable(self, node: ast.expr) -> Variable:
        match node:
            case ast.Name():
                return Variable(self._text(node))
            case ast.Call(function, [ast.BinOp(inner, ast.Add(), one)], []) if (
                self._function(function) == "log" and self._spelled(one) == "1"
            ):
                return replace(self._plain(inner), transform="log1p")
            case ast.Call(function, [inner], []) if self._function(function) in TRANSFORMS:
                return replace(self._plain(inner), transform=self._function(function))
            case ast.Call(function, [ast.Name() | ast.Call() as inner], []) if not self._function(function):
                return self._variable(inner)
            case ast.Call(function, [ast.Name() | ast.Call() as inner, *_]) if self._function(function) in BASES:
                return self._with_basis(self._variable(inner), self._function(function), node)
        raise self._unknown(node)

    def _plain(self, node: ast.expr) -> Variable:
        variable = self._variable(node)
        if variable != Variable(variable.column):
            raise self._unknown(node)
        return variable

    def _with_basis(self, inner: Variable, basis: str, call: ast.Call) -> Variable:
        options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        names = {self._restored(keyword.arg or "") for keyword in call.keywords}
        is_stacked = (inner.basis not in ("", "C") or inner.transform) if basis == "C" else inner.basis
        if is_stacked or len(options) > (basis in _OPTIONS) or not names <= set(_OPTIONS.get(basis, ())):
            raise self._unknown(call)
        argument = self._option(options[0]) if options else inner.argument
        if basis in ("poly", "ns") and not (argument.isdecimal() and 1 <= int(argument) <= MOST_BASIS_COLUMNS):
            raise ValueError(
                f"{self._spelled(call)!r} needs a number of columns from 1 to {MOST_BASIS_COLUMNS}, as in "
                f"{basis}({quoted(inner.column)}, 3)."
            )
        return replace(inner, basis=basis, argument=argument)

    def _option(self, node: ast.expr) -> str:
        """A value, bare or as in `Treatment(reference='a')`. Of a list of levels, the first."""
        match node:
            case ast.List([first, *_]):
                return self._text(first)
            case ast.Call(function, arguments, keywords) if self._spelled(function) in (*_TREATMENT, "c"):
                values = [*arguments, *(keyword.value for keyword in keywords)]
                return self._text(values[0]) if values else ""
        return "" if self._spelled(node) in _TREATMENT else self._text(node)

    def _unknown(self, node: ast.expr) -> ValueError:
        return ValueError(
            f"Cannot read {self._spelled(node)!r}. {_GRAMMAR} For a curve there are poly(column, 2) and "
            "ns(column, 3). Compute anything else as a column first."
        )

    def _function(self, node: ast.expr) -> str:
        name = re.sub(r"^(np\.|numpy\.|splines::)", "", self._spelled(node))
        return _SYNONYMS.get(name, name)

    def _text(self, node: ast.expr) -> str:
        """A name or a value, without its quotes."""
        spelled = self._spelled(node)
        return spelled[1:-1] if isinstance(node, ast.Name) and spelled[0] in "`\"'" else spelled

    def _spelled(self, node: ast.expr) -> str:
        return self._restored(ast.unparse(node).replace(" ", "").replace("**", ":"))

    def _restored(self, source: str) -> str:
        return re.sub(r"w(\d+)", lambda found: self.words[int(found[1])], source)


def _summands(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _summands(node.left)
        yield from _summands(node.right) if isinstance(node.op, ast.Add) else [ast.UnaryOp(ast.USub(), node.right)]
    else:
        yield node


def _crossed(one: list[Term], other: list[Term]) -> list[Term]:
    return _distinct(tuple(dict.fromkeys(a + b)) for a, b in product(one, other))


def _distinct(terms: Iterable[Term]) -> list[Term]:
    """Each term once. Every step of the algebra passes here, so no expansion can grow far past the limit."""
    found: dict[frozenset[Variable], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    check_limit("design columns", len(found.keys() - {frozenset()}), "Join covariates with + rather than *.")
    return list(found.values())
