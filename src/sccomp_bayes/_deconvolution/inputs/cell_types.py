"""Cell types that studies name or divide differently."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .library import Library, Study

_FILLERS = {"cell", "lymphocyte"}
_MARKERS = 50  # of each type, on which two types are compared
_ALIKE = 0.6  # the share of one type's lead in its markers that the other shows too
_MOST_NAMED = 6


def refuse_split_types(library: Library, studies: Sequence[Study]) -> None:
    """Refuse types that no study has both of, and that seem to be the same or nested: they would split the signal."""
    places = np.concatenate([f"{number} " + study.origins for number, study in enumerate(studies)])
    codes = pd.factorize(places)[0]
    has = np.zeros((len(library.cell_types), codes.max() + 1), np.float32)
    has[library.types, codes] = 1
    together = has @ has.T > 0
    if together.all():
        return
    words = [_words(name) for name in library.cell_types]
    likeness = _likeness(library, codes)
    # A type's counterpart is its best match among the types of the other's studies.
    is_best = np.array([likeness[:, other] >= likeness[:, mates].max(axis=1) for other, mates in enumerate(together)])
    alike = (np.minimum(likeness, likeness.T) > _ALIKE) & (is_best | is_best.T)
    partners = np.bincount(np.nonzero(alike & ~together)[0], minlength=len(words))
    rename: dict[str, str] = {}
    for first, second in np.argwhere(np.triu(~together)):
        if alike[first, second] or _contains(words[first], words[second]) or _contains(words[second], words[first]):
            kept, renamed = sorted([first, second], key=lambda t: (-partners[t], len(words[t]), -has[t].sum()))
            rename.setdefault(library.cell_types[renamed], library.cell_types[kept])
    if rename:
        rename = {old: rename.get(new, new) for old, new in rename.items()}
        pairs = "; ".join(f"{old!r} and {new!r}" for old, new in list(rename.items())[:_MOST_NAMED])
        raise ValueError(
            f"No reference has both types of these pairs, which seem to be the same or one part of the other: {pairs}. "
            f"The fit would divide their cells by study. Join them with `rename={rename!r}`, or pass `rename={{}}` "
            "to keep them apart."
        )


def _words(name: str) -> set[str]:
    words = (word[:-1] if word.endswith("s") and len(word) > 2 else word for word in _split(name))
    return set(words) - _FILLERS


def _split(name: str) -> list[str]:
    """A plus says nothing that the marker's name does not; a closing minus does."""
    return re.findall(r"[^\W_]+(?:-(?!\w))?", name.lower())


def _contains(longer: set[str], shorter: set[str]) -> bool:
    """Whether each of the `shorter` name's words is in the `longer`, or abbreviates one of its words."""

    def is_in(word: str) -> bool:
        return word in longer or (len(word) > 3 and word.isalpha() and any(full.startswith(word) for full in longer))

    return bool(shorter) and all(map(is_in, shorter))


def _likeness(library: Library, places: np.ndarray) -> np.ndarray:
    """Types × types: how much of the row's lead in its own markers the column shows.

    Profiles are set against the others of their own study where it has several types, which cancels its platform.
    """
    logs, shares = np.log(library.profiles + np.float32(0.2)), library.within_type(np.ones(len(places)))
    overall = np.quantile(library.members(shares) @ logs, 0.5, axis=0, method="lower")
    for place in range(places.max() + 1):
        rows = places == place
        is_wide = len(set(library.types[rows])) >= 3
        logs[rows] -= np.quantile(logs[rows], 0.5, axis=0, method="lower") if is_wide else overall
    leads = library.members(shares) @ logs
    markers = np.argsort(-leads, axis=1)[:, : max(min(_MARKERS, leads.shape[1] // (2 * len(leads))), 1)]
    shown = np.array([leads[:, genes].mean(axis=1) for genes in markers])
    return shown / np.maximum(shown.diagonal(), 0.5)[:, None]
