"""Text that is drawn as typed, and the room that it takes."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

SIZE = 8
LINE = 0.16
"""Inches from one row of labels to the next."""


def font(size: float) -> dict[str, Any]:
    """Properties of text in which `$` and `_` mean nothing."""
    return {"parse_math": False, "usetex": False, "fontsize": size}


PLAIN, SMALL = font(SIZE), font(SIZE - 1)


def width(texts: Iterable[str]) -> float:
    """Inches that the longest line of `texts` takes, with a margin for other resolutions."""
    face = FontProperties(size=SIZE)
    lines = (line for text in texts for line in text.splitlines())
    return 1.05 / 72 * max((text_to_path.get_text_width_height_descent(s, face, False)[0] for s in lines), default=0)


def wrap(text: str, inches: float) -> str:
    """`text`, broken into lines that fit."""
    lines = []
    for line in text.splitlines():
        parts, letters = [line], len(line)
        while (taken := width(parts)) > inches and letters > 1:
            letters = max(1, min(letters - 1, int(max(map(len, parts)) * inches / taken)))
            parts = textwrap.wrap(line, letters, break_on_hyphens=False)
        lines += parts
    return "\n".join(lines)


def label_rows(axis: Axis, labels: Sequence[str]) -> None:
    """Name the rows 0, 1, 2... from the top down."""
    axis.set_ticks(range(len(labels)), labels, **PLAIN)
    axis.set_tick_params(length=0)
    axis.axes.set_ylim(len(labels) - 0.5, -0.5)


def label_columns(axis: Axis, labels: Sequence[str], pitch: float, at: Any = None) -> None:
    """Name columns that are `pitch` inches apart: level if the names fit, else slanted, else upright."""
    turn: dict[str, Any] = {}
    if width(labels) > pitch - 0.04:
        turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if pitch > 1.6 * LINE else {"rotation": 90}
    axis.set_ticks(np.arange(len(labels)) if at is None else at, labels, **PLAIN, **turn)
    axis.set_tick_params(length=0)


def counted(number: int, noun: str) -> str:
    """Such as "1 effect" and "2 effects"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
