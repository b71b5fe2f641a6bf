"""Colours that colour-blind readers can tell apart."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb, to_rgba_array

UP, DOWN = "#b2182b", "#2166ac"
INK, GREY, PALE = "#333333", "#8c8c8c", "#d9d9d9"
# Okabe and Ito's set with purple for its yellow, for groups of samples; Paul Tol's muted set, for cell types.
_GROUPS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b3294", "#555555"]
_TYPES = ["#332288", "#88ccee", "#117733", "#ddcc77", "#882255", "#44aa99", "#cc6677", "#999933", "#aa4499"]
_TINTS = [0, 0.6, -0.45, 0.3]
_PALEST = 0.65
MOST_COLORS = len(_TYPES) * len(_TINTS)

Palette = Mapping[str, Any]


def checked_palette(palette: Palette | None) -> dict[str, Any]:
    """The user's colours, by name as text."""
    if palette is not None and not isinstance(palette, Mapping):
        raise TypeError(f"`palette` must be a dict from names to colours, not a {type(palette).__name__}.")
    return {str(name): color for name, color in (palette or {}).items()}


def type_colors(names: Sequence[str], *preferred: Palette | None) -> dict[str, str]:
    """A colour for each cell type: from the first of `preferred` that has one, else our own."""
    return _assign(names, _TYPES, preferred)


def group_colors(names: Sequence[str], *preferred: Palette | None) -> dict[str, str]:
    """The same for groups of samples."""
    return _assign(names, _GROUPS, preferred)


def inked(colors: Any) -> np.ndarray:
    """Colours × RGBA for lines and dots: one that is too pale to see on white is darkened."""
    rgba = to_rgba_array(colors).copy()
    lightness = rgba[:, :3] @ [0.299, 0.587, 0.114]
    rgba[:, :3] *= (_PALEST / np.maximum(lightness, _PALEST))[:, None]
    return rgba


def _assign(names: Sequence[str], hues: list[str], preferred: Sequence[Palette | None]) -> dict[str, str]:
    colors = {}
    for number, name in enumerate(names):
        # Once the hues run out they return lighter or darker, so that neighbours always differ in hue.
        tint, rgb = _TINTS[number // len(hues) % len(_TINTS)], np.array(to_rgb(hues[number % len(hues)]))
        colors[name] = to_hex(tuple(rgb + tint * (1 - rgb if tint > 0 else rgb)))
    for palette in map(checked_palette, reversed(preferred)):
        colors |= {name: to_hex(palette[name]) for name in names if name in palette}
    return colors
