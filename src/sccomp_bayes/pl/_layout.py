"""Panels of a set size in inches, on a figure that grows to hold their labels.

Matplotlib's layout engines do the opposite: they shrink the panels, until rows of labels collide.
"""

from collections.abc import Sequence
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2DBase, Bbox, ScaledTranslation, Transform, blended_transform_factory

from ._colors import INK
from ._text import LINE, PLAIN, SIZE, SMALL, wrap

PAGE = 7.0
"""Inches across a journal's page."""
_GAP, _MARGIN = 0.16, 0.1


class Sheet:
    """The panels of one figure, row by row; or else the user's own `ax`, whose figure is left as it is."""

    def __init__(self, sizes: Sequence[tuple[float, float]], n_columns: int = 1, ax: Axes | None = None) -> None:
        if ax is not None and not isinstance(ax, Axes):
            raise TypeError(f"`ax` must be one matplotlib Axes, not a {type(ax).__name__}.")
        if ax is not None and len(sizes) > 1:
            raise ValueError(f"`ax` holds one panel, and this figure has {len(sizes)}. Choose one, or leave `ax` out.")
        self.n_columns, self._is_borrowed = min(n_columns, len(sizes)), ax is not None
        if ax is None:
            # On a figure of one inch square, positions are in inches.
            figure = plt.figure(figsize=(1, 1), layout="none")
            self.panels = [figure.add_axes((0, 0, *size)) for size in sizes]
        else:
            self.panels = [ax]
        for panel in self.panels:
            style(panel)

    @property
    def corner(self) -> Axes:
        """The top right panel, beside which keys go."""
        return self.panels[self.n_columns - 1]

    def finish(self, caption: str = "", *, single: bool) -> Any:
        """Lay the figure out above its caption, and return the `single` panel or else the figure."""
        first = self.panels[0]
        if not self._is_borrowed:
            _fit_figure(cast(Figure, first.figure), self.panels, _place(self.panels, self.n_columns), caption)
        elif caption:
            anchor: Any = ("axes fraction", first.xaxis.label)
            text = wrap(caption, max(inches(first)[0], 1.5))
            first.annotate(text, (0, 0), (0, -6), anchor, "offset points", va="top", color=INK, **SMALL)
        return first if single or self._is_borrowed else first.figure


def balanced(n_panels: int, most_columns: float) -> int:
    """The number of columns that needs the fewest rows, and leaves the last row nearly full."""
    n_rows = -(-n_panels // max(1, int(most_columns)))
    return -(-n_panels // n_rows)


def style(ax: Axes) -> None:
    """Thin axes with small labels, whatever `rcParams` say."""
    ax.grid(False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_linewidth(0.6)
    ax.tick_params(labelsize=SIZE, length=2.5, width=0.6, pad=2.5)
    for axis in [ax.xaxis, ax.yaxis]:
        axis.label.set(**PLAIN)
        axis.get_offset_text().set_fontsize(SIZE)


def strip(ax: Axes) -> None:
    """Take the frame and ticks away."""
    ax.spines[:].set_visible(False)
    ax.set(xticks=[], yticks=[])


def title(ax: Axes, text: str, pad: float = 4) -> None:
    """Head a panel, within its width."""
    ax.set_title(wrap(text, inches(ax)[0] + 0.1), y=1, pad=pad, **PLAIN)


def inches(ax: Axes) -> tuple[float, float]:
    """A panel's width and height."""
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def margin_panel(ax: Axes, start: float, breadth: float) -> Axes:
    """A bare panel as high as `ax`, from `start` inches right of it; or left of it, if `start` is negative."""
    across = blended_transform_factory(_inches_from(ax, int(start >= 0)), ax.transAxes)
    panel = ax.inset_axes((start, 0, breadth, 1), transform=across)
    style(panel)
    strip(panel)
    return panel


def color_key(ax: Axes, image: ScalarMappable, label: str, right: float = 0, down: float = 0, **options: Any) -> None:
    """A colour bar, `right` and `down` inches from its usual place beside `ax`."""
    height = 1.35
    bar = ax.inset_axes((right + 0.14, -down - height, 0.11, height), transform=_inches_from(ax, 1))
    ax.figure.colorbar(image, cax=bar, **options).set_label(wrap(label, height + 0.2))
    style(bar)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], heading: str = "", right: float = 0, rows: int = 0) -> None:
    """A legend beside `ax`, in columns of at most `rows` entries; by default, as many as the panel is high."""
    rows = rows or max(12, int(inches(ax)[1] / LINE))
    box = ax.legend(
        [handle for handle, _ in entries],
        ["-"] * len(entries),  # a label that starts with "_" would be skipped
        title=heading or None,
        loc="upper left",
        bbox_to_anchor=(right + 0.1, 0),
        bbox_transform=_inches_from(ax, 1),
        ncols=-(-len(entries) // rows),
        alignment="left",
        fontsize=SIZE,
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.2,
        handletextpad=0.5,
        labelspacing=0.35,
        columnspacing=1,
    )
    box.get_title().set(**PLAIN)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)


def legend_below_if_wide(ax: Axes) -> None:
    """Move the legend under the panel, if beside it the figure would be far wider than a page."""
    box: Any = ax.get_legend()
    box.set_in_layout(False)
    panel, own = _in_inches(ax.get_tightbbox(), ax), _in_inches(box.get_window_extent(), ax)
    box.set_in_layout(True)
    if panel.width + own.width > 1.2 * PAGE:
        box.set_bbox_to_anchor((0, panel.y0 - _in_inches(ax.bbox, ax).y1 - _MARGIN), _inches_from(ax, 0))


def _inches_from(ax: Axes, side: int) -> Transform:
    """Inches from the top left (0) or top right (1) corner."""
    return ax.figure.dpi_scale_trans + ScaledTranslation(side, 1, cast(Affine2DBase, ax.transAxes))


def _in_inches(box: Bbox | None, artist: Artist) -> Bbox:
    return (box or Bbox.null()).transformed(cast(Figure, artist.figure).dpi_scale_trans.inverted())


def _place(panels: Sequence[Axes], n_columns: int) -> list[Bbox]:
    """Move the panels into a grid in which their ticks and titles clear each other; return their boxes with those."""
    boxes = [_in_inches(ax.get_tightbbox(bbox_extra_artists=[]), ax) for ax in panels]
    heights = np.array([inches(ax)[1] for ax in panels])
    reach = np.zeros((-(-len(panels) // n_columns) * n_columns, 4))  # from a panel's top left corner
    reach[: len(panels)] = [(-b.x0, b.x1, b.y1 - h, h - b.y0) for b, h in zip(boxes, heights, strict=True)]
    if len(panels) > n_columns:  # labels below a panel may hang into a gap of the last row
        reach[len(panels) - n_columns : len(reach) - n_columns, 3] = 0
    grid = reach.reshape(-1, n_columns, 4)
    (left, right), (up, down) = grid[..., :2].max(axis=0).T, grid[..., 2:].max(axis=1).T
    xs, tops = np.cumsum(left + right + _GAP) - right, down - np.cumsum(up + down + _GAP)
    for number, ax in enumerate(panels):
        corner = xs[number % n_columns], tops[number // n_columns] - heights[number]
        _move(ax, Bbox.from_bounds(*corner, *inches(ax)))
        boxes[number] = boxes[number].translated(*corner)
    return boxes


def _fit_figure(figure: Figure, panels: Sequence[Axes], boxes: list[Bbox], caption: str) -> None:
    extras = [extra for ax in panels for extra in [*ax.child_axes, *ax.texts, ax.get_legend()] if extra]
    content = Bbox.union(boxes + [_in_inches(extra.get_tightbbox(), extra) for extra in extras])
    content = content.padded(_MARGIN + 0.02 * min(content.width, PAGE), _MARGIN)
    breadth, footer = content.width, 0.0
    if caption:
        breadth = max(breadth, 2.6)
        note = figure.supxlabel(wrap(caption, min(breadth, PAGE)), ha="left", va="bottom", color=INK, **SMALL)
        footer = note.get_window_extent().height / figure.dpi + _MARGIN
        note.set_position((_MARGIN / breadth, _MARGIN / (content.height + footer)))
    size = np.array([breadth, content.height + footer])
    for ax in panels:
        _move(ax, Bbox((ax.get_position(original=True).get_points() - content.p0 + [0, footer]) / size))
    figure.set_size_inches(*size)


def _move(ax: Axes, box: Bbox) -> None:
    ax.set_position(box)
    ax.set_in_layout(True)  # or `bbox_inches="tight"`, which notebooks use, would leave it out
