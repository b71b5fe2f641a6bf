from ._blend_fit import blend_fit
from ._cladogram import cladogram
from ._composition import composition
from ._concordance import concordance
from ._diagnostics import diagnostics
from ._fractions import fractions
from ._heatmaps import coef_heatmap, ppi_heatmap
from ._intervals import credible_intervals
from ._ordination import ordination
from ._proportions import proportions
from ._reference_weights import reference_weights
from ._variance import variance

__all__ = [
    "blend_fit",
    "cladogram",
    "coef_heatmap",
    "composition",
    "concordance",
    "credible_intervals",
    "diagnostics",
    "fractions",
    "ordination",
    "ppi_heatmap",
    "proportions",
    "reference_weights",
    "variance",
]
