"""The descriptions of parameters that many public calls share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_PARAMETERS = {
    "counted_data": ("data", "Counted cells, a count table, or deconvolved bulk samples."),
    "fitted_data": ("data", "An object that :func:`~sccomp_bayes.tl.dm_regression` has fitted."),
    "deconvolved_data": ("data", "Samples that :func:`~sccomp_bayes.tl.blend` has deconvolved."),
    "mod": ("mod", "The modality of a MuData to use."),
    "key": ("key", "The `key_added` of the fit."),
    "fdr": ("fdr", "The false discovery rate at which effects are selected."),
    "relative_to": ("relative_to", "What each cell type is measured against, as in :func:`~sccomp_bayes.get.effects`."),
    "labels": ("labels", 'Your own words for covariates, such as `{"age": "Age, per 10 weeks"}`.'),
    "ax": ("ax", "Where to draw; by default, on a new figure that fits the labels."),
}


def with_shared_parameters(function: Function) -> Function:
    """Replace each line such as `{mod}` in the function's docstring by that parameter's name and description."""

    def entry(line: re.Match[str]) -> str:
        indent, (name, description) = line[1], _PARAMETERS[line[2]]
        return f"{indent}{name}\n{indent}    {description}"

    function.__doc__ = re.sub(r"^( *)\{(\w+)\}$", entry, function.__doc__ or "", flags=re.MULTILINE)
    return function
