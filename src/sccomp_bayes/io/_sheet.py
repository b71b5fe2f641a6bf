"""Finding the table in a file: its header, under any titles and comments, and its rows."""

import codecs
import csv
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from .._labels import MISSING_WORDS, as_text, names_ids
from .._limits import LIMITS, check_limit
from .._messages import listing
from ._files import damage_explained, too_large, unpack_text, worksheet
from ._numbers import check_decimal, is_number, proven_marks

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
Holds: TypeAlias = Literal["counts", "expression", "covariates"]
ID_KINDS = {"sample": ("any", "donor", "sample"), "gene": ("any", "gene")}
_HEAD_LINES, _HEAD_CELLS, _HEAD_SIZE = 120, 50, 1 << 22
_COMMENTS = ("#", "!")


@dataclass(frozen=True)
class Sheet:
    """A table whose `cells` hold text, or numbers where they were beyond doubt. `n_notes` is a GCT file's own."""

    name: str
    cells: pd.DataFrame
    separator: str = ""
    decimal: str | None = None
    n_notes: int = 0


def read_sheet(source: Any, encoding: str, decimal: str | None, holds: Holds, ids: Collection[str] = ()) -> Sheet:
    """The table in a file. `ids` may be among its cells, and show which rows are data."""
    if not isinstance(source, str | PathLike):
        raise TypeError(f"A table must be a path or a DataFrame, not a {type(source).__name__}.")
    check_decimal(decimal)
    codecs.lookup(encoding)
    path = Path(source).expanduser()
    with damage_explained(path):
        grid = worksheet(path)
        if grid is None:
            text, n_lines, escape = unpack_text(path, encoding)
    if grid is not None:
        start, header, _ = _header(grid.head(_HEAD_LINES).map(as_text).to_numpy().tolist(), ids, path)
        sheet = Sheet(path.name, grid.iloc[start:].set_axis(header, axis=1), decimal=decimal)
    else:
        try:
            with text:
                sheet = _delimited(path, text, n_lines, escape, decimal, holds, ids)
        except (pd.errors.ParserError, csv.Error) as error:
            raise ValueError(f"{path.name} has a row with too many fields, or an unclosed quote: {error}") from None
    cells = sheet.cells
    is_text = (cells.dtypes == "object").to_numpy()
    filled = cells.notna().to_numpy(copy=True)
    filled[:, is_text] = cells.loc[:, is_text].to_numpy() != ""
    rows, columns = filled.any(axis=1), filled.any(axis=0) | (cells.columns != "")
    if not rows.any():
        raise ValueError(f"{path.name} has no rows under its header, {listing(cells.columns)}.")
    return replace(sheet, cells=cells if rows.all() and columns.all() else cells.loc[rows, columns])


def _delimited(
    path: Path, text: IO[str], n_lines: int, escape: str | None, mark: str | None, holds: Holds, ids: Collection[str]
) -> Sheet:
    lines = text.readlines(_HEAD_SIZE)[:_HEAD_LINES]
    separator = _separator(lines)
    dialect: dict[str, Any] = {"escapechar": escape, "skipinitialspace": True}
    reader = csv.reader(map(str.strip, lines) if separator == " " else lines, delimiter=separator, **dialect)
    rows, ends = zip(*(([cell.strip() for cell in row], reader.line_num) for row in reader), ([], 0), strict=True)
    start, header, n_notes = _header(list(rows), ids, path)
    header += [""] * (max(map(len, rows[start:])) - len(header))
    check_limit("columns in a file", len(header), too_large(path))
    limit = "values in an expression file" if holds == "expression" else "values in another file"
    check_limit(limit, len(header) * n_lines, too_large(path))

    def body(as_written: list[int], point: str) -> pd.DataFrame:
        text.seek(0)
        list(islice(text, ends[start - 1]))
        numbers = set(range(len(header))) - set(as_written)
        cells = pd.read_csv(
            text,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(len(header) + 1),  # one to spare, as pandas can drop what a row has too many
            dtype={place: np.float64 if place in numbers else object for place in range(len(header) + 1)},
            decimal=point,
            na_values=dict.fromkeys(numbers, MISSING_WORDS),
            keep_default_na=False,
            **dialect,
        )
        if (extra := _stripped(cells.pop(len(header)).to_frame()).iloc[:, 0] != "").any():
            raise csv.Error(f"see the one that starts with {cells.iloc[extra.argmax(), 0]!r}.")
        if numbers:
            cells[as_written] = _stripped(cells[as_written])
        cells = cells if numbers else _stripped(cells)
        cells.columns = header
        return cells

    if holds != "covariates" and len(header) > 5 and not (separator == mark == ","):
        # pandas reads numbers many times faster. It is told only of a decimal mark that the first rows prove, so it
        # fails on any number that leaves doubt, and the text is then read as it was written.
        probed = [place for place in range(len(header)) if min(place, len(header) - place) < _HEAD_CELLS]
        head = {place: [row[place] for row in rows[start:] if place < len(row)] for place in probed}
        labels = [k for k, cells in head.items() if k < 2 or names_ids(header[k], "any") or _has_words(cells)]
        proven = [mark] if mark else list(proven_marks({cell for place in probed[1:] for cell in head[place]}))
        if len(proven) < 2 and proven != [separator]:
            with suppress(ValueError):
                cells = body(labels, proven[0] if proven else "." if separator == "," else "\x01")
                return Sheet(path.name, cells, separator, proven[0] if proven else None, n_notes)
    if len(header) * n_lines > LIMITS["values in another file"]:  # as text, they would take ten times the memory
        raise ValueError(
            f"{path.name} is large, and has text, thousands separators or a doubtful decimal mark among its numbers. "
            f"Pass `decimal=` if that is the cause. {too_large(path)}"
        )
    return Sheet(path.name, body(list(range(len(header))), "."), separator, mark, n_notes)


def _has_words(cells: list[str]) -> bool:
    return any(not is_number(cell) or (cell[0] == "0" and cell[1:].isdecimal()) for cell in set(cells) - MISSING_WORDS)


def _stripped(cells: pd.DataFrame) -> pd.DataFrame:
    codes, texts = pd.factorize(cells.to_numpy().ravel())
    stripped = np.array([*(text.strip() for text in texts), ""], dtype=object)
    return pd.DataFrame(stripped[codes].reshape(cells.shape), cells.index, cells.columns, dtype=object)


def _separator(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(_COMMENTS)] or lines
    n_each = min(10, 1 + 10_000 // max(map(len, lines), default=1))
    sample = lines[:n_each] + lines[n_each:][-n_each:]
    # Pipes and spaces are common within names, so they count only where nothing else divides the rows.
    for candidates in ["\t;,", "| "]:
        found = [mark for mark in candidates if 2 * sum(mark in line for line in sample) >= len(sample)]
        if len(found) > 1:
            from clevercsv import Detector

            dialect = Detector().detect("".join(sample), delimiters=found)
            found = found if dialect is None else list(dialect.delimiter or "")
        if found:
            return found[0]
    return ","


def _header(rows: list[list[str]], ids: Collection[str], path: Path) -> tuple[int, list[str], int]:
    """Where the data starts, a name for each column, and how many columns are said to describe the rows."""
    places = [place for place, row in enumerate(rows) if any(row)]
    if len(places) > 3 and rows[0][:1] == ["#1.3"] and re.match(r"(\d+ ){3}\d+( |$)", " ".join(rows[1])):
        return 3 + int(rows[1][3]), rows[2], int(rows[1][2])  # a GCT file counts what describes its samples and genes
    ends = {place: max(k for k, cell in enumerate(rows[place], 1) if cell) for place in places}
    width = max([ends[k] for k in places if not rows[k][0].startswith(_COMMENTS)] or ends.values(), default=0)
    if width < 2:
        raise ValueError(f"{path.name} holds no table: it needs a header, a column of names and a column of values.")

    def is_data(place: int) -> bool:
        below = [row for row in rows[place + 1 :] if any(row)]
        return not names_ids(rows[place][0], *ID_KINDS["sample"], "gene") and any(
            cell in ids or is_number(cell) or cell in MISSING_WORDS or any(row[k : k + 1] == [cell] for row in below)
            for k, cell in enumerate(rows[place][:_HEAD_CELLS])
            if cell
        )

    for at, place in enumerate(places[:-1]):
        later, first = [other for other in places[at + 1 :] if ends[other] > 1] or places[at + 1 :], rows[place][0]
        below = next((k for k in later if not rows[k][0].startswith(_COMMENTS)), None)
        below = below if below is not None and first.startswith(_COMMENTS) else later[0]
        if 2 * ends[place] < width or ends[place] < ends[below] - 1 or (ends[place] == 1 and below > place + 1):
            continue
        is_named, is_named_below = (names_ids(rows[k][0], *ID_KINDS["sample"], "gene") for k in (place, below))
        may_be_title = ends[place] < ends[below] or first.startswith(_COMMENTS) or (is_named_below and not is_named)
        if may_be_title and (not is_data(below) or (first.startswith(_COMMENTS) and not rows[below][0])):
            continue
        header = rows[place]
        lacks_first = {len(rows[k]) for k in later} == {len(header) + 1} and max(ends[k] for k in later) > len(header)
        return place + 1, [""] * lacks_first + header, 0
    raise ValueError(f"{path.name} has no header with rows under it. Its first row should name every column.")
