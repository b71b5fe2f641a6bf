"""Finding the table in a file: its separator, its header under any titles, and its rows, all still as text."""

import bz2
import csv
import gzip
import lzma
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd

from .._labels import as_text, names_ids
from .._messages import listing
from ._numbers import MISSING, is_number, proven_marks

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD_LINES, _HEAD_CELLS = 60, 50
ID_KINDS = {"sample": ("any", "donor", "sample"), "gene": ("any", "gene")}


@dataclass(frozen=True)
class Sheet:
    """A file's table. `cells` has its header as columns, and holds text, or numbers where they were beyond doubt."""

    name: str
    cells: pd.DataFrame
    separator: str
    decimal: str | None


def read_sheet(
    source: Any, encoding: str, decimal: str | None, *, numeric: bool = False, ids: Collection[str] = ()
) -> Sheet:
    """The table in a file. `numeric` says that all but its labels should be numbers; `ids` may be among its cells."""
    if not isinstance(source, str | PathLike):
        raise TypeError(f"A table must be a path or a DataFrame, not a {type(source).__name__}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    path = Path(source).expanduser()
    with _explained(path, encoding):
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            grid, separator = _worksheet(path), ","
            start, header = _header(grid.head(_HEAD_LINES).to_numpy().tolist(), ids, path)
            body = grid.iloc[start:]
        else:
            header, body, separator, decimal = _delimited(path, encoding, decimal, numeric, ids)
    body = body.set_axis(header + [""] * (body.shape[1] - len(header)), axis=1)
    is_text = (body.dtypes == "object").to_numpy()
    filled = body.notna().to_numpy(copy=True)
    filled[:, is_text] = body.loc[:, is_text].to_numpy() != ""
    rows, columns = filled.any(axis=1), filled.any(axis=0) | (body.columns != "")
    if not (rows.all() and columns.all()):
        body = body.loc[rows, columns]
    if body.empty:
        raise ValueError(f"{path.name} has no rows under its header, {listing(header)}.")
    return Sheet(path.name, body.reset_index(drop=True), separator, decimal)


@contextmanager
def _explained(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {encoding} text. Save it as CSV UTF-8 or .xlsx, or name its encoding: "
            "`encoding='cp1252'` for Excel's plain CSV, `encoding='utf-16'` for its Unicode text."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise ValueError(f"{path.name} has a row with too many fields, or an unclosed quote: {error}") from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name} is damaged, or is not the kind of file that its name says: {error}") from None


def _worksheet(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1}
    if len(filled) != 1:
        raise ValueError(
            f"{path.name} must have one sheet with a table, but has {listing(filled) or 'none'}. Save the sheet alone, "
            "or pass `pandas.read_excel(path, sheet_name=..., index_col=0)`."
        )
    return next(iter(filled.values())).map(_cell_text).astype(object)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return as_text(value).strip()


def _delimited(
    path: Path, encoding: str, decimal: str | None, numeric: bool, ids: Collection[str]
) -> tuple[list[str], pd.DataFrame, str, str | None]:
    def opened() -> IO[str]:
        return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)

    with opened() as file:
        lines = list(islice(file, _HEAD_LINES))
    if any("\0" in line for line in lines):
        raise UnicodeError
    separator = _separator(lines)
    rows, ends = _split(lines, separator)
    start, header = _header(rows, ids, path)
    width = max(len(header), *map(len, rows[start - 1 :]))

    def body(**options: Any) -> pd.DataFrame:
        with opened() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            for _ in range(ends[start - 1]):
                file.readline()
            return pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                index_col=False,
                skipinitialspace=True,
                keep_default_na=False,
                **options,
            )

    if numeric:
        # pandas reads numbers many times faster, but is trusted only where the first rows show how they are written.
        columns = [[row[place] for row in rows[start:] if place < len(row)] for place in range(min(width, _HEAD_CELLS))]
        labels = [place for place, column in enumerate(columns) if place < 2 or not any(map(is_number, column))]
        marks = [decimal] if decimal else list(proven_marks(cell for column in columns[1:] for cell in column))
        values = [place for place in range(width) if place not in labels]
        cells = body(
            dtype=dict.fromkeys(labels, object),
            decimal=marks[0] if marks and separator != "," else ".",
            na_values={place: [""] for place in values},
        )
        kinds = {dtype.kind for dtype in cells.dtypes[values]}
        is_plain = marks in ([], ["."]) if separator == "," else len(marks) == 1
        if kinds <= set("if" if is_plain else "i"):
            cells[labels] = _stripped(cells[labels])
            return header, cells, separator, marks[0] if len(marks) == 1 else None
    return header, _stripped(body(dtype=object)), separator, decimal


def _stripped(cells: pd.DataFrame) -> pd.DataFrame:
    codes, texts = pd.factorize(cells.to_numpy().ravel())
    stripped = np.array([*(text.strip() for text in texts), ""], dtype=object)
    return pd.DataFrame(stripped[codes].reshape(cells.shape), cells.index, cells.columns, dtype=object)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows of `lines`, and how many lines have been used at the end of each."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    return [row for row, _ in rows], [end for _, end in rows]


def _separator(lines: list[str]) -> str:
    """The one that gives most rows the same length and, where decimal commas make that a tie, the most numbers."""
    starts = [line for line in lines if line.strip()]

    def score(separator: str) -> tuple[int, int]:
        try:
            rows = _split(starts, separator)[0]
        except csv.Error:  # a wide row that is not split at all is too long for one field
            return 0, 0
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        if 2 * lengths.total() < len(rows) and not lengths[len(rows[-1])]:
            return 0, 0
        return max(lengths.values(), default=0), sum(is_number(cell) for row in rows for cell in row[:_HEAD_CELLS])

    scores = {separator: score(separator) for separator in "\t;,"}
    if not any(score[0] for score in scores.values()):
        scores = {separator: score(separator) for separator in "| "}
    return max(scores, key=scores.__getitem__)


def _header(rows: list[list[str]], ids: Collection[str], path: Path) -> tuple[int, list[str]]:
    """Where the data starts, and a name for each column: empty for R's first one, which has none."""
    places = [place for place, row in enumerate(rows) if any(row)]
    sizes = [sum(map(bool, rows[place])) for place in places]
    if max(sizes, default=0) < 2:
        raise ValueError(f"{path.name} holds no table: it needs a header, a column of names and a column of values.")

    def is_data(at: int) -> bool:
        row, later = rows[places[at]], [rows[place] for place in places[at + 1 :]]
        return any(
            cell in ids or is_number(cell) or cell in MISSING or any(other[i : i + 1] == [cell] for other in later)
            for i, cell in enumerate(row[:_HEAD_CELLS])
            if cell
        )

    def is_title(at: int) -> bool:
        below = next((later for later in range(at + 1, len(places)) if sizes[later] > 1), at + 1)
        first, first_below = rows[places[at]][0], rows[places[below]][0]
        if 2 * sizes[at] < max(sizes) or sizes[at] < sizes[below] - 1:
            return True
        if sizes[at] == 1 and first and places[below] > places[at] + 1:
            return True
        kinds = (*ID_KINDS["sample"], "gene")
        header_below = names_ids(first_below, *kinds) and not names_ids(first, *kinds)
        return (sizes[at] < sizes[below] or first.startswith("#") or header_below) and not is_data(below)

    for at, place in enumerate(places[:-1]):
        if is_title(at):
            continue
        header, data = rows[place], [rows[later] for later in places[at + 1 :]]
        lengths = {len(row) for row in data if sum(map(bool, row)) > 1}
        lacks_first = lengths == {len(header) + 1} and any(row[-1] for row in data if len(row) > len(header))
        return place + 1, [""] * lacks_first + header
    raise ValueError(f"{path.name} has no header with rows under it. Its first row should name every column.")
