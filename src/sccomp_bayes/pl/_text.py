"""Text that is drawn as typed, and the room that it takes."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

SIZE = 8
LINE = 0.16
"""Inches from one row of labels to the next."""
_WORD = re.compile(r"\s*\S+?(?:[_/]+|(?=\s)|$)")
_LONGEST_WORD = 3.0  # inches


def font(size: float) -> dict[str, Any]:
    """Properties of text in which `$` and `_` mean nothing."""
    return {"parse_math": False, "usetex": False, "fontsize": size}


PLAIN, SMALL = font(SIZE), font(SIZE - 1)


def width(texts: Iterable[str]) -> float:
    """Inches that the longest line of `texts` takes, with a margin for other resolutions."""
    face = FontProperties(size=SIZE)
    return max((_width(line, face) for text in texts for line in text.splitlines()), default=0)


@lru_cache(4096)
def _width(line: str, face: FontProperties) -> float:
    return 1.05 / 72 * text_to_path.get_text_width_height_descent(line, face, False)[0]


def wrap(text: str, inches: float) -> str:
    """`text`, broken at spaces, underscores and slashes. A word that does not fit is left whole, within reason."""
    face, lines = FontProperties(size=SIZE), []
    for paragraph in text.splitlines():
        line, taken = "", 0.0
        for word in _WORD.findall(paragraph):
            for piece in word if _width(word, face) > max(inches, _LONGEST_WORD) else [word]:
                # A space has no width of its own at the edge of a text.
                size = _width(f"|{piece}|", face) - _width("||", face)
                if line and taken + size > inches:
                    lines.append(line)
                    line, taken, piece = "", 0.0, piece.lstrip()
                line, taken = line + piece, taken + size
        lines.append(line)
    return "\n".join(lines)


def row_pitch(n_rows: int) -> float:
    """Inches from row to row, closer if there are so many that a page would not hold them."""
    return float(np.clip(8 / n_rows, 0.125, LINE))


def label_rows(axis: Axis, labels: Sequence[str]) -> None:
    """Name the rows 0, 1, 2... from the top down."""
    axis.set_ticks(range(len(labels)), labels, **PLAIN)
    axis.set_tick_params(length=0)
    axis.axes.set_ylim(len(labels) - 0.5, -0.5)


def label_headed_rows(ax: Axes, labels: Sequence[str], headings: Sequence[str]) -> np.ndarray:
    """Name rows from the top down, with a row for each new one of their `headings`. Returns the rows of `labels`."""
    is_first = np.append(True, np.array(headings[1:]) != np.array(headings[:-1]))
    rows = np.arange(len(labels)) + np.cumsum(is_first)
    ticks = np.full(rows[-1] + 1, "", object)
    ticks[rows] = labels
    label_rows(ax.yaxis, list(ticks))
    # A heading spans the panel. One that is wider runs on to the left, over the rows' names.
    for row, heading in zip(rows[is_first] - 1, np.array(headings, object)[is_first], strict=True):
        ax.axhspan(row - 0.45, row + 0.45, color="#f0f0f0", linewidth=0, zorder=0)
        x, align = (0.5, "center") if 1.15 * width([heading]) < ax.bbox.width / ax.figure.dpi else (1, "right")
        place: dict[str, Any] = {"ha": align, "va": "center_baseline", "transform": ax.get_yaxis_transform()}
        ax.text(x, row, heading, fontweight="bold", gid="heading", **place, **PLAIN)
    return rows


def label_columns(axis: Axis, labels: Sequence[str], pitch: float, at: Any = None) -> None:
    """Name columns that are `pitch` inches apart: level if the names fit in four lines, else slanted or upright."""
    turn: dict[str, Any] = {}
    wrapped = [wrap(label, pitch - 0.08) for label in labels]
    if width(wrapped) <= pitch - 0.04 and all(label.count("\n") < 4 for label in wrapped):
        labels = wrapped
    elif width(labels) > pitch - 0.04:
        turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if pitch > 1.2 * LINE else {"rotation": 90}
    axis.set_ticks(np.arange(len(labels)) if at is None else at, labels, **PLAIN, **turn)
    axis.set_tick_params(length=0)


def counted(number: int, noun: str) -> str:
    """Such as "1 effect" and "2 effects"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
