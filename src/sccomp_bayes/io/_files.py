"""Opening files. A small file can be huge inside, so each is measured as it is unpacked."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import pandas as pd

from .._labels import as_text
from .._limits import check_limit
from .._messages import listing

_BLOCK = 1 << 22
_R_QUOTE = re.compile(r'\\"[^,;\t\n]')  # `write.table` writes \" where others write "". A path may end in \ as well.


def _only_member(path: Path, _: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        if len(names) != 1:
            raise ValueError(f"{path.name} must hold one table, but holds {listing(names) or 'none'}. Unpack it.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}


def too_large(path: Path) -> str:
    """What to do about a file that is past a limit."""
    return f"Split {path.name}, or read the part that you need with pandas and pass the DataFrame."


@contextmanager
def damage_explained(path: Path) -> Iterator[None]:
    """Turn the errors of unpacking, which name no file and no fix, into ours."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, MemoryError, Warning):
        raise
    except Exception as error:  # each format has errors of its own, and a cut workbook can raise any
        raise ValueError(
            f"{path.name} is damaged, or is not the kind of file that its name says ({error}). Get or save it again."
        ) from error


def unpack_text(path: Path, encoding: str) -> tuple[IO[str], int, str | None]:
    """The text of a file, its number of lines, and the character that escapes its quotes if it has one."""
    # Text in another encoding is almost never valid UTF-8, so one `encoding` serves two files that differ.
    for tried in dict.fromkeys(["utf-8-sig", encoding]):
        text = io.TextIOWrapper(SpooledTemporaryFile(64 * _BLOCK), "utf-8", newline="\n")  # noqa: SIM115
        try:
            with io.TextIOWrapper(_OPENERS.get(path.suffix.lower(), open)(path, "rb"), tried) as file:
                return text, *_copy(file, text, path)
        except BaseException as error:
            text.close()
            if not isinstance(error, UnicodeError):
                raise
    raise ValueError(
        f"{path.name} is damaged, or is not {encoding} text. Save it as CSV UTF-8 or .xlsx, or name its encoding: "
        "`encoding='cp1252'` for Excel's plain CSV, `encoding='utf-16'` for its Unicode text."
    )


def _copy(file: IO[str], text: IO[str], path: Path) -> tuple[int, str | None]:
    n_lines, size, escape = 0, 0, None
    while block := file.read(_BLOCK):
        if "\0" in block:
            raise UnicodeError
        if len(block) == _BLOCK and "\n" not in block:
            raise ValueError(f"{path.name} has a line of over {_BLOCK:,} characters. {too_large(path)}")
        n_lines, size = n_lines + block.count("\n"), size + text.write(block)
        check_limit("rows in a file", n_lines, too_large(path))
        check_limit("characters in a file", size, too_large(path))
        escape = "\\" if "\\" in block and _R_QUOTE.search(block) else escape
    text.seek(0)
    return n_lines, escape


def worksheet(path: Path) -> pd.DataFrame | None:
    """The one table of a workbook, without its empty rows, or None for another kind of file, whatever its name."""
    import xlrd

    kind = xlrd.inspect_format(str(path))
    if kind == "xls":
        with xlrd.open_workbook(str(path), logfile=io.StringIO(), ragged_rows=True) as old:
            sheets = {sheet.name: _grid(_xls_rows(sheet), path) for sheet in old.sheets()}
    elif kind == "xlsx":
        import openpyxl

        with ZipFile(path) as archive:
            check_limit(
                "characters in a workbook", sum(part.file_size for part in archive.infolist()), "Save it as CSV."
            )
        with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # or one stray cell would pad every row out to it
            sheets = {sheet.title: _grid(sheet.values, path) for sheet in book.worksheets}
    elif kind in ("ods", "xlsb"):
        raise ValueError(f"{path.name} is a workbook in the {kind} format. Save it as .xlsx or CSV.")
    else:
        return None
    filled = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1}
    if len(filled) != 1:
        raise ValueError(
            f"{path.name} must have one sheet with a table, but has {listing(filled) or 'none'}. Save the sheet alone, "
            "or pass `pandas.read_excel(path, sheet_name=..., index_col=0)`."
        )
    return next(iter(filled.values()))


def _xls_rows(sheet: Any) -> Iterator[list[object]]:
    """The old format keeps dates, truth values and errors as numbers."""
    import xlrd

    convert: dict[int, Callable[[Any], object]] = {
        xlrd.XL_CELL_DATE: lambda days: xlrd.xldate_as_datetime(days, sheet.book.datemode),
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
    }
    for row in sheet.get_rows():
        yield [convert[cell.ctype](cell.value) if cell.ctype in convert else cell.value for cell in row]


def _grid(rows: Iterable[Sequence[Any]], path: Path) -> pd.DataFrame:
    kept, width, n_cells = [], 0, 0
    for row in rows:
        cells = list(map(_cell, row))
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            kept.append(cells)
        width, n_cells = max(width, len(cells)), n_cells + len(row)
        check_limit("cells in a workbook", max(n_cells, width * len(kept)), f"Save the table of {path.name} as CSV.")
    return pd.DataFrame([cells + [""] * (width - len(cells)) for cells in kept], dtype=object)


def _cell(value: object) -> object:
    """A number as it is, so that only what was typed as text can leave doubt about its decimal mark."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return value if type(value) in (int, float) else "" if value is None else as_text(value).strip()
