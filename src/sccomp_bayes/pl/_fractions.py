from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import get
from ..get._annotations import bulk_annotation
from ._association import association
from ._choices import MOST_PANELS, Data, Names, as_groups, is_continuous, most_abundant
from ._colors import Palette, checked_palette, type_colors
from ._layout import Sheet, inches, title
from ._marks import boxes, label_outer, points, small_multiples
from ._stacked import stacked_bars
from ._text import counted, label_columns, wrap

WHOLES = {"cell": "cells", "rna": "RNA"}


def fractions(
    data: Data,
    groupby: str | None = None,
    *,
    against: str | None = None,
    cell_types: Names = None,
    kind: Literal["cell", "rna"] = "cell",
    palette: Palette | None = None,
    key: str = "blend",
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Estimated fractions: a stacked bar for each sample, or each cell type against a phenotype.

    Parameters
    ----------
    data
        Samples that :func:`~sccomp_bayes.tl.blend` has deconvolved.
    groupby
        A column of `obs` that groups the stacked bars. A number with more than eight values orders them instead.
    against
        A column of `obs` to draw each cell type against, in place of the bars. Panels give Spearman's correlation, or
        the Kruskal–Wallis test for three or more groups without an order. These describe one cell type at a time, with
        no adjustment; :func:`~sccomp_bayes.tl.dm_regression` is the test.
    cell_types
        The cell types to draw; by default the most abundant 36 in bars, where the rest are grey, or 20 in panels.
    kind
        Fractions of cells, or of RNA.
    palette
        Colours by cell type.
    key
        The `key_added` of the fit.
    mod
        The modality of a MuData to read.
    ax
        Where to draw the bars, or one cell type; by default, on a new figure that fits the labels.

    Returns
    -------
    The axes; with `against` the figure, unless `cell_types` is one name or `ax` is given.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    >>> bulk = scb.tl.blend(scb.datasets.simulated_bulk(), references, copy=True)
    >>> ax = scb.pl.fractions(bulk, "disease")
    >>> figure = scb.pl.fractions(bulk, against="age", cell_types=["CD4 T", "CD8 T"])
    """
    if groupby is not None and against is not None:
        raise ValueError("`groupby` groups the stacked bars, and `against` replaces them. Pass one of the two.")
    shares = get.fractions(data, kind=kind, mod=mod, key=key)
    meaning = f"Share of {WHOLES[shares.attrs['kind']]} (%)"
    if against is None:
        by = None if groupby is None else bulk_annotation(data, groupby, mod=mod, key=key)[0]
        return stacked_bars(shares, by, cell_types, checked_palette(palette), meaning, ax)

    names, colors = most_abundant(shares, cell_types, MOST_PANELS), type_colors(list(shares.columns), palette)
    phenotype, _ = bulk_annotation(data, against, mod=mod, key=key)
    is_known = (phenotype.notna() & ~phenotype.isin([np.inf, -np.inf])).to_numpy()
    phenotype, percent = phenotype[is_known], 100 * shares.loc[is_known, names]
    groups = None if is_continuous(phenotype) else as_groups(phenotype)
    results, caption = association(percent, phenotype, groups)

    breadth = 1.35 if groups is None else max(1.35, 0.2 * len(groups.categories))
    n_columns = small_multiples(len(names), breadth)
    sheet = Sheet([(breadth, 1.2) if len(names) > 1 else (max(breadth, 2.2), 1.8)] * len(names), n_columns, ax)
    for panel, name, result in zip(sheet.panels, names, results, strict=True):
        _against(panel, percent[name].to_numpy(), phenotype, groups, colors[name])
        title(panel, f"{name}\n{result}")
    label_outer(sheet.panels, n_columns, wrap(against, breadth + 0.2), meaning)
    caption += " Lines: least squares." * (groups is None)
    if not is_known.all():
        caption += f" Left out: {counted((~is_known).sum(), 'sample')} without a value."
    if cell_types is None and len(names) < shares.shape[1]:
        caption += f" These are the {len(names)} most abundant of {shares.shape[1]} cell types."
    return sheet.finish(caption, single=isinstance(cell_types, str))


def _against(ax: Axes, percent: np.ndarray, phenotype: pd.Series, groups: pd.Categorical | None, color: str) -> None:
    if groups is None:
        x = phenotype.to_numpy(float)
        points(ax, x, percent, color)
        ax.plot(*np.polynomial.Polynomial.fit(x, percent, 1).linspace(2), color="black", linewidth=1, zorder=4)
        ax.locator_params(axis="x", nbins=3)
    else:
        at = np.arange(len(groups.categories))
        boxes(ax, [percent[groups.codes == code] for code in at], at, 0.6, [color] * len(at), upright=True)
        ax.set_xlim(-0.5, len(at) - 0.5)
        label_columns(ax.xaxis, list(groups.categories), inches(ax)[0] / len(at))
    ax.set_ylim(0, 1.06 * percent.max() or 1)
