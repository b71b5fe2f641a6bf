"""No text overlaps or is cut off, and figures leave the user's settings alone."""

import io
from itertools import combinations

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

import sccomp_bayes as scb

NAME = r"_NK/T $\bad$"


def drawn_texts(figure, monkeypatch):
    """Each text that a plain `savefig` draws, with the corners of its turned box."""
    texts, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            draw(text, renderer)
            centre, angle = text.get_window_extent(renderer).get_points().mean(axis=0), text.get_rotation()
            text.set_rotation(0)
            half = text.get_window_extent(renderer).size / 2 - 0.5
            text.set_rotation(angle)
            corners = half * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
            texts[text] = Affine2D().rotate_deg(angle).transform(corners) + centre

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.savefig(io.BytesIO(), format="raw")
    return [(text.get_text(), corners) for text, corners in texts.items()]


def faults(figure, monkeypatch):
    texts = drawn_texts(figure, monkeypatch)
    found = [f"{name!r} is cut off" for name, box in texts if (box < 0).any() or (box > figure.bbox.size).any()]
    low, high = (np.array([bound(box, axis=0) for _, box in texts]) for bound in [np.min, np.max])
    for one, other in zip(
        *np.nonzero(np.triu(((low[:, None] < high) & (high[:, None] > low)).all(-1), 1)), strict=True
    ):
        if Path(texts[one][1]).intersects_path(Path(texts[other][1])):
            found.append(f"{texts[one][0]!r} overlaps {texts[other][0]!r}")
    found += ["panels overlap" for a, b in combinations(figure.axes, 2) if a.bbox.overlaps(b.bbox)]
    return found, [name for name, _ in texts]


REGRESSION = {
    "ppi_heatmap": lambda data: scb.pl.ppi_heatmap(data),
    "coef_heatmap": lambda data: scb.pl.coef_heatmap(data, tree=True),
    "intervals": lambda data: scb.pl.credible_intervals(data),
    "node intervals": lambda data: scb.pl.credible_intervals(data, nodes=True),
    "circular": lambda data: scb.pl.cladogram(data, scb.get.effects(data).nlargest(1, "ppi")["covariate"].item()),
    "rectangular": lambda data: scb.pl.cladogram(data, layout="rectangular"),
    "proportions": lambda data: scb.pl.proportions(data),
    "bars": lambda data: scb.pl.composition(data, "site"),
    "boxes": lambda data: scb.pl.composition(data, "group", kind="boxes"),
    "diagnostics": lambda data: scb.pl.diagnostics(data),
    "ordination": lambda data: scb.pl.ordination(data, "group"),
    "variance": lambda data: scb.pl.variance(data, by_type=True),
}
DECONVOLUTION = {
    "bars": lambda data, truth: scb.pl.fractions(data, "stage"),
    "against": lambda data, truth: scb.pl.fractions(data, against="stage", cell_types=truth.columns[:6]),
    "weights": lambda data, truth: scb.pl.reference_weights(data, ["stage", "score"], cell_types=truth.columns[:8]),
    "concordance": lambda data, truth: scb.pl.concordance(data, truth),
    "concordance by type": lambda data, truth: scb.pl.concordance(data, truth.iloc[:, :6], panel="types"),
    "fit": lambda data, truth: scb.pl.blend_fit(data, "stage"),
}


@pytest.mark.parametrize("n_types", [3, 33, 150])
@pytest.mark.parametrize("figure", REGRESSION)
def test_regression_figures_are_legible(awkward, figure, n_types, monkeypatch):
    found, texts = faults(REGRESSION[figure](awkward[n_types]).figure, monkeypatch)
    assert found == []
    # The name is invalid as mathematics, so drawing it at all shows that it was drawn as typed.
    assert n_types > 3 or figure == "node intervals" or any(NAME in text for text in texts)


@pytest.mark.parametrize("n_types", [3, 33])
@pytest.mark.parametrize("figure", DECONVOLUTION)
def test_deconvolution_figures_are_legible(awkward_bulk, figure, n_types, monkeypatch):
    found, texts = faults(DECONVOLUTION[figure](*awkward_bulk[n_types]).figure, monkeypatch)
    assert found == []
    assert figure == "fit" or any(NAME in text for text in texts)


def test_the_check_sees_overlaps_and_cuts(monkeypatch):
    figure = plt.figure()
    for x, name in [(0.5, "one"), (0.51, "two"), (0.99, "three")]:
        figure.text(x, 0.5, name, rotation=45)
    assert faults(figure, monkeypatch)[0] == ["'three' is cut off", "'one' overlaps 'two'"]


def test_settings_are_neither_changed_nor_in_the_way(cells, monkeypatch):
    settings = {"font.size": 14, "axes.grid": True, "figure.constrained_layout.use": True, "figure.dpi": 150}
    with matplotlib.rc_context(settings):
        before = dict(matplotlib.rcParams)
        for result in [scb.pl.coef_heatmap(cells, tree=True), scb.pl.proportions(cells, groupby="sex")]:
            assert faults(result.figure, monkeypatch)[0] == []
        assert dict(matplotlib.rcParams) == before


def test_a_tight_crop_keeps_every_panel(cells):
    figure = scb.pl.proportions(cells)
    assert np.allclose(figure.get_tightbbox().size, figure.get_size_inches(), atol=0.5)


def test_figures_draw_on_the_users_axes_alone(cells, bulk, monkeypatch):
    figure, axes = plt.subplots(3, 3, figsize=(17, 12), layout="constrained")
    calls = [
        lambda ax: scb.pl.ppi_heatmap(cells, ax=ax),
        lambda ax: scb.pl.coef_heatmap(cells, tree=True, ax=ax),
        lambda ax: scb.pl.credible_intervals(cells, ax=ax),
        lambda ax: scb.pl.cladogram(cells, "age", ax=ax),
        lambda ax: scb.pl.proportions(cells, "age", cell_types="NK", ax=ax),
        lambda ax: scb.pl.composition(cells, "sex", ax=ax),
        lambda ax: scb.pl.fractions(bulk, against="age", cell_types="NK", ax=ax),
        lambda ax: scb.pl.reference_weights(bulk, "sex", cell_types="NK", ax=ax),
        lambda ax: scb.pl.concordance(bulk, bulk.obsm["true_fractions"], panel="scatter", ax=ax),
    ]
    for ax, call in zip(axes.flat, calls, strict=True):
        assert call(ax) is ax
        assert ax.has_data()
    assert len(plt.get_fignums()) == 1
    assert tuple(figure.get_size_inches()) == (17, 12)
    assert faults(figure, monkeypatch)[0] == []
    with pytest.raises(ValueError, match="one panel"):
        scb.pl.cladogram(cells, ax=axes[0, 0])
