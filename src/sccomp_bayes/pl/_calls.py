"""How figures word a table of effects."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ._text import counted

EFFECT = "Change in ln(abundance)"


def detached(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A table apart from its `attrs`, which pandas would copy at every step."""
    about, table.attrs = table.attrs, {}
    return table, about


def verdict(n_selected: int, about: Mapping[str, Any], mark: str) -> str:
    """A caption's first sentences: what `mark` stands for, or that nothing was selected."""
    said = f"{mark}: {counted(n_selected, 'effect')} selected" if n_selected else "Nothing selected here"
    return f"{said} at FDR {about['fdr']:g}." + ("" if about["converged"] else " The fit has not converged.")


def baselines(covariates: Iterable[str], about: Mapping[str, Any]) -> str:
    """A caption's sentence on what the levels among `covariates` are compared with, after a space; or nothing."""
    names = set(covariates)
    found = [
        f"{levels[0]} for {column}"
        for column, levels in about["variables"].items()
        if any(f":{column}[{level}]" in f":{name}" for level in (levels or [])[1:] for name in names)
    ]
    return f" Baseline: {'; '.join(found)}." if found else ""


def covariate_labels(table: pd.DataFrame, about: Mapping[str, Any], scaled: bool) -> dict[str, str]:
    """Each covariate with the step that its effect is drawn for, unless that is a level."""
    labels = {}
    for name, unit, scale in table.drop_duplicates("covariate")[["covariate", "unit", "scale"]].to_numpy():
        if scaled and f"{scale:.3g}" != "1":
            labels[name] = f"{name} (per {float(f'{scale:.3g}'):g} units)"
        elif unit in ("per unit", "per SD") and about["variables"].get(name) != [0, 1]:
            labels[name] = f"{name} ({unit})"
        else:
            labels[name] = name
    return labels
