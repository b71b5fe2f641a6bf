"""Numbers as people write them. What could be read in two ways is refused."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._arguments import check_option
from .._labels import MISSING_WORDS, as_text

_SPACING = "[ \u00a0\u202f'’]"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{thousands}]|{_SPACING})[0-9]{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans({**dict.fromkeys(other + _SPACING[1:-1]), mark: ".", "−": "-"}) for mark, other in (".,", ",.")
}


def check_decimal(decimal: str | None) -> None:
    """Refuse what is no decimal mark."""
    if decimal is not None:
        check_option("decimal", decimal, list(_NUMBER))


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def proven_marks(texts: Iterable[str]) -> dict[str, str]:
    """Each decimal mark that some number can only be read with, and that number."""
    proofs: dict[str, str] = {}
    for text in texts:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        if len(marks) == 1:
            proofs.setdefault(marks[0], text)
    return proofs


def to_numbers(cells: np.ndarray, mark: str | None, separator: str, where: str) -> tuple[np.ndarray, np.ndarray]:
    """The value of each cell, NaN if it has none, and which cells hold something else than a number or a blank."""
    codes, uniques = pd.factorize(cells.ravel())
    texts = {k: as_text(cell).strip() for k, cell in enumerate(uniques) if not _is_stored_number(cell)}
    mark = mark or _decimal_mark([text for text in texts.values() if is_number(text)], separator, where)
    pattern, to_python = _NUMBER[mark], _TO_PYTHON[mark]
    values, is_wrong = np.append(uniques.astype(object), np.nan), np.zeros(len(uniques) + 1, bool)
    for k, text in texts.items():
        values[k] = float(text.translate(to_python)) if (match := pattern.fullmatch(text)) else np.nan
        is_wrong[k] = not match and text not in MISSING_WORDS
    codes = codes.reshape(cells.shape)
    return values.astype(np.float64)[codes], is_wrong[codes]


def _is_stored_number(cell: object) -> bool:
    return isinstance(cell, int | float | np.number) and not isinstance(cell, bool)


def _decimal_mark(numbers: list[str], separator: str, where: str) -> str:
    """The decimal mark of `numbers`, which were found between `separator`s, or without any in a workbook."""
    proofs = proven_marks(numbers)
    if len(proofs) > 1:
        raise ValueError(f"{where} mixes decimal marks, as in {proofs['.']!r} and {proofs[',']!r}. Use one of them.")
    if proofs:
        return next(iter(proofs))
    # Every mark that is left has three digits after it. A point is a decimal point unless the file suggests otherwise.
    points_may_group = separator in (";", "") or (separator != "," and any("." not in text for text in numbers))
    for text in numbers:
        if "," in text or ("." in text and points_may_group):
            raise ValueError(
                f"{where} has {text!r}, which may have a decimal mark or a thousands separator. "
                "Say which character is the decimal mark with `decimal='.'` or `decimal=','`."
            )
    return "."
