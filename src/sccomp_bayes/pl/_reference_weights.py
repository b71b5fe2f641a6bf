from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from .. import get
from .._arguments import check_count
from .._docstrings import with_shared_parameters
from .._labels import as_list
from ..get._annotations import bulk_annotation
from ._choices import MOST_PANELS, Data, Names, as_groups, is_continuous, most_abundant
from ._colors import PALE, Palette, group_colors
from ._layout import PAGE, Sheet, balanced, color_key, inches, legend, margin_panel, title
from ._text import LINE, counted, label_columns, label_rows

_MOST_NAMED, _PITCH, _STRIP = 16, 0.145, 0.14


@with_shared_parameters
def reference_weights(
    data: Data,
    groupby: Names = None,
    *,
    cell_types: Names = None,
    n_references: int = 10,
    palette: Palette | None = None,
    key: str = "blend",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Which references each sample drew on: a heatmap of samples × references for each cell type.

    Parameters
    ----------
    {deconvolved_data}
    groupby
        Columns of `obs` that order the samples, and annotate them in strips of colour.
    cell_types
        The cell types that get a panel; by default, the 20 most abundant.
    n_references
        The most references that are named: those with the highest mean weight in any panel.
        A last column sums the others.
    palette
        Colours by group, in place of scanpy's.
    {key}
    {mod}
    ax
        Where to draw one cell type; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes if `cell_types` is one name or `ax` is given, and otherwise the figure.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> ax = scb.pl.reference_weights(bulk, ["disease", "age"], cell_types="NK")
    """
    check_count("n_references", n_references, 1)
    shares, table = get.fractions(data, mod=mod, key=key), get.reference_weights(data, mod=mod, key=key)
    names = most_abundant(shares, cell_types, MOST_PANELS)
    weights, available = (table[name].to_numpy().reshape(*shares.shape, -1) for name in ["weight", "available"])
    references = table["reference"].iloc[: weights.shape[2]].to_numpy(object)
    columns = [] if groupby is None else as_list(groupby)
    strips = [_strip(*bulk_annotation(data, column, mod=mod, key=key), palette) for column in columns]
    order = np.lexsort([np.arange(len(shares)), *(ranks for ranks, _, _ in reversed(strips))])
    chosen = shares.columns.get_indexer(names)
    maps, labels, absent = _heaviest(weights[order][:, chosen], available[0, chosen], references, n_references)

    is_named = len(shares) <= _MOST_NAMED
    breadth = max(1.1, _PITCH * len(labels))
    size = (breadth, max(0.5, LINE * len(shares)) if is_named else 1.5) if len(names) > 1 else (max(breadth, 2), 2.6)
    sheet = Sheet([size] * len(names), balanced(len(names), PAGE / (breadth + 0.2)), ax)
    for number, (panel, name, values) in enumerate(zip(sheet.panels, names, maps, strict=True)):
        image = _image(panel, values, cmap=colormaps["Blues"].with_extremes(bad=PALE), vmin=0, vmax=1)
        for column in np.flatnonzero(absent[number]):
            panel.axvspan(column - 0.5, column + 0.5, fc="white", ec=PALE, hatch="////", lw=0, gid="absent")
        # Every panel has the same columns, so those of the last row name them for all.
        is_last = number + sheet.n_columns >= len(names)
        label_columns(panel.xaxis, labels if is_last else [], 0 if strips else inches(panel)[0] / len(labels))
        panel.set_yticks([])
        title(panel, name)
        if number % sheet.n_columns == 0:
            for position, (heading, (_, colors, _)) in enumerate(zip(columns, strips, strict=True)):
                side = margin_panel(panel, (position - len(strips)) * _STRIP - 0.02, _STRIP - 0.03)
                _image(side, colors[order, None])
                if is_last:
                    label_columns(side.xaxis, [heading], 0)
            if is_named:
                label_rows(panel.yaxis, list(shares.index[order]))
                panel.tick_params(axis="y", pad=3 + 72 * _STRIP * len(strips))
            else:
                panel.set_ylabel(counted(len(shares), "sample"), labelpad=4 + 72 * _STRIP * len(strips))
    color_key(sheet.corner, image, "Weight of the reference")
    if strips:
        legend(sheet.corner, [entry for _, _, entries in strips for entry in entries], right=0.75, rows=30)
    caption = "A row is a sample, and sums to 1."
    if any(np.isnan(values).any() for values in maps):
        caption += " Grey: the sample has none of the cell type."
    if absent.any():
        caption += " Hatched: the reference lacks the cell type."
    if cell_types is None and len(names) < shares.shape[1]:
        caption += f" These are the {len(names)} most abundant of {shares.shape[1]} cell types."
    return sheet.finish(caption, single=isinstance(cell_types, str))


def _heaviest(
    weights: np.ndarray, available: np.ndarray, references: np.ndarray, most: int
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Types × samples × the columns to draw, in the references' own order; their names; and which a type lacks."""
    weights, kept = weights.transpose(1, 0, 2), np.flatnonzero(available.any(axis=0))
    if len(kept) <= most + 1:
        return weights[..., kept], list(references[kept]), ~available[:, kept]
    n_others, kept = (
        len(kept) - most,
        np.sort(np.argsort(-np.nansum(weights, axis=1).max(axis=0), kind="stable")[:most]),
    )
    maps = np.dstack([weights[..., kept], np.delete(weights, kept, axis=2).sum(axis=2)])
    present = np.column_stack([available[:, kept], np.delete(available, kept, axis=1).any(axis=1)])
    return maps, [*references[kept], f"{n_others} others"], ~present


def _strip(
    values: pd.Series, scanpy_colors: Palette, palette: Palette | None
) -> tuple[np.ndarray, np.ndarray, list[tuple[Artist, str]]]:
    """Each sample's rank and colour, and the entries of the legend."""
    if is_continuous(values):
        numbers = values.to_numpy(float, na_value=np.nan)
        low, high = np.ma.masked_invalid(numbers).min(), np.ma.masked_invalid(numbers).max()
        shades = colormaps["cividis"].with_extremes(bad=PALE)
        key = [(to_hex(shades(step)), f"{low + step * (high - low):.3g}") for step in [0.0, 0.5, 1.0]]
        ranks, colors = numbers, shades((numbers - low) / (high - low))
    else:
        groups = as_groups(values)
        key = [(color, name) for name, color in group_colors(list(groups.categories), palette, scanpy_colors).items()]
        ranks, colors = groups.codes, to_rgba_array([color for color, _ in key])[groups.codes]
    return ranks, colors, [(Patch(facecolor=color), f"{values.name}: {name}") for color, name in key]


def _image(ax: Axes, values: np.ndarray, **options: Any) -> AxesImage:
    ax.spines[:].set(visible=True, color=PALE)
    # With more samples than pixels, "nearest" would drop some.
    smoothing = "nearest" if len(values) <= 150 else "antialiased"
    return ax.imshow(values, aspect="auto", origin="upper", interpolation=smoothing, **options)
