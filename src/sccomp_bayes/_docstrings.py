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
    "abundance_key": (
        "abundance_key",
        "The `key_added` of :func:`~sccomp_bayes.tl.cell_abundance` or :func:`~sccomp_bayes.tl.blend`.",
    ),
    "table_key": (
        "key",
        "The `key_added` of :func:`~sccomp_bayes.tl.cell_abundance` or :func:`~sccomp_bayes.tl.blend`.",
    ),
    "copy": ("copy", "Return a changed copy, and leave `data` as it is."),
    "n_jobs": ("n_jobs", "The number of threads; by default, up to one a core. The result does not depend on it."),
    "unchanged_data": (
        "data",
        "Samples that :func:`~sccomp_bayes.tl.blend` has deconvolved, with the values and genes that it saw.",
    ),
    "own_references": ("references", "The references of the fit. Others are refused."),
    "samples": (
        "samples",
        "Covariates, a row a sample, as a file or a DataFrame. Rows are matched by name, in any order.",
    ),
    "exclude": ("exclude", "Names of columns or rows to leave out."),
    "decimal": ("decimal", "The decimal mark. It is needed only where the numbers leave it open, as `1,234` does."),
    "encoding": ("encoding", "The encoding of any text file that is not in UTF-8."),
    "scaled": (
        "scaled",
        "Draw a number's effect for a round step near its SD, so that covariates compare, and not per unit.",
    ),
    "covariates": (
        "covariates",
        "The covariates to draw, named as in :func:`~sccomp_bayes.get.effects`; by default, all.",
    ),
    "heatmap_rows": (
        "cell_types",
        "The rows; by default, all. Leaving some out does not change which effects are selected.",
    ),
    "selected_rows": ("selected_only", "Draw only the cell types that have a selected effect."),
    "heatmap_tree": (
        "tree",
        "Order the rows by the tree of cell types, and draw it beside them with its lineages' names.",
    ),
}


def with_shared_parameters(function: Function) -> Function:
    """Replace each line such as `{mod}` in the function's docstring by that parameter's name and description."""

    def entry(line: re.Match[str]) -> str:
        indent, (name, description) = line[1], _PARAMETERS[line[2]]
        return f"{indent}{name}\n{indent}    {description}"

    function.__doc__ = re.sub(r"^( *)\{(\w+)\}$", entry, function.__doc__ or "", flags=re.MULTILINE)
    return function
