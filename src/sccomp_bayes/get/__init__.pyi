from ._abundance import abundance
from ._checks import outliers, predictive_check
from ._concordance import concordance
from ._effects import contrast, effects, node_effects, variability
from ._expression import cell_type_expression, differential_expression
from ._fractions import blend_fit, fractions, reference_weights
from ._intervals import fraction_intervals
from ._posterior import posterior
from ._power import power
from ._predict import predict
from ._reference_accuracy import reference_accuracy
from ._summary import summary
from ._terms import terms
from ._tree import cell_type_tree

__all__ = [
    "abundance",
    "blend_fit",
    "cell_type_expression",
    "cell_type_tree",
    "concordance",
    "contrast",
    "differential_expression",
    "effects",
    "fraction_intervals",
    "fractions",
    "node_effects",
    "outliers",
    "posterior",
    "power",
    "predict",
    "predictive_check",
    "reference_accuracy",
    "reference_weights",
    "summary",
    "terms",
    "variability",
]
