"""A table of effects, and how figures word it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._labels import as_text
from ..get._wording import Wording, worded_effects
from ._choices import Data, choose
from ._text import counted

Labels = Mapping[str, str] | None
FEW_GROUPS = "†Tested among two or three groups, so the data cannot say which of them moved."
_RUNNERS_UP, _MOST_NAMED = 10, 2


@dataclass(frozen=True)
class Calls:
    """A fit's effects on its cell types, the table's `attrs`, and the words for each `covariate`."""

    table: pd.DataFrame
    about: dict[str, Any]
    words: dict[str, Wording]

    @classmethod
    def of(cls, data: Data, *, scaled: bool = True, labels: Labels = None, **where: Any) -> Self:
        """`where` goes to `get.effects`."""
        table, words = worded_effects(data, scaled=scaled, **where)
        return cls(*detached(table), relabelled(words, labels))

    @property
    def lineages(self) -> pd.Series | None:
        """Each cell type's lineage, if the fit was made within lineages."""
        if "lineage" not in self.table:
            return None
        return self.table.drop_duplicates("cell_type").set_index("cell_type")["lineage"].astype(str)

    @property
    def meaning(self) -> str:
        """What `coef` is."""
        if self._reference:
            return f"Change in ln({'share of' if self._is_of_total else 'ratio to'} {self._reference})"
        return "Change in ln(abundance)" + ", against the lineage's median type" * ("lineage" in self.table)

    @property
    def _is_of_total(self) -> bool:
        return self.about["relative_to"] == "total"

    @property
    def _reference(self) -> str:
        """What the cell types are measured against, unless that is the default."""
        given = self.about["relative_to"]
        if self._is_of_total:
            return "the lineage" if "lineage" in self.table else "all cells"
        if isinstance(given, str):
            return "" if given == "typical" else given
        return " + ".join(map(str, given)) if len(given) <= _MOST_NAMED else f"{len(given)} chosen cell types"

    def baseline(self, column: str) -> str:
        """The group that the others of `column` are compared with."""
        return as_text(self.about["variables"][column][0])

    def steps(self, table: pd.DataFrame) -> np.ndarray:
        """What takes each row's `coef` to the step that its label names."""
        return np.array([self.words[name].step for name in table["covariate"]])

    def verdict(self, n_selected: int, mark: str) -> str:
        """A caption's first sentences: what `mark` stands for, or that nothing was selected."""
        said = f"{mark}: {counted(n_selected, 'effect')} selected" if n_selected else "Nothing selected here"
        said += f" at FDR {self.about['fdr']:g}"
        said += (
            f", relative to {self._reference}" if self._reference else ", within lineages" * ("lineage" in self.table)
        )
        return said + (". " + "The fit has not converged." * (not self.about["converged"])).rstrip()


def calls_on(data: Data, column: str, abundance_key: str, **where: Any) -> Calls | None:
    """The effects of `column`'s levels, if the object has a fit of the table as it is now that tests them."""
    if where["key"] is None:
        return None
    try:
        calls = Calls.of(data, **where)
    except (KeyError, ValueError):  # no fit, or an outdated one
        return None
    levels = [name for name, one in calls.words.items() if one.columns == (column,) and one.level is not None]
    if not levels or calls.about["abundance_key"] != abundance_key:
        return None
    return replace(calls, table=calls.table[calls.table["covariate"].isin(levels)])


def detached(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A table apart from its `attrs`, which pandas would copy at every step."""
    about, table.attrs = table.attrs, {}
    return table, about


def relabelled(words: dict[str, Wording], labels: Labels) -> dict[str, Wording]:
    """`words` with the user's own labels."""
    if labels is not None and not isinstance(labels, Mapping):
        raise TypeError(f"`labels` must be a dict from names to your words, not a {type(labels).__name__}.")
    named = choose("labels", list(labels), words) if labels else []
    return words | {name: replace(words[name], label=str((labels or {})[name])) for name in named}


def selected_or_probable(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The selected effects; or else the most probable ones, with a caption's sentence that says so."""
    if table["selected"].any():
        return table[table["selected"]], ""
    return table.nlargest(_RUNNERS_UP, "ppi"), " The most probable effects are drawn."


def selected_types(table: pd.DataFrame) -> tuple[list[str], str]:
    """The cell types of `selected_or_probable`, and a caption's sentence on those that are left out."""
    kept, why = selected_or_probable(table)
    names = list(kept["cell_type"].unique())
    n_left = table["cell_type"].nunique() - len(names)
    return names, why or f" Not drawn: {counted(n_left, 'cell type')} without a selected effect." * bool(n_left)
