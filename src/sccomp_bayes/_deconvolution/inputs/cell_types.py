"""Cell types that studies name or divide differently."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from .library import Library, Study

_FILLERS = {"cell", "lymphocyte"}
_MARKERS = 50  # of each type, on which two types are compared
_ALIKE = 0.37  # the share of one type's lead in its markers that the other shows too
_MOST_NAMED = 6
_SUBSET = re.compile(r"[_ ][^\W\d_]\w.*")  # "Blueprint_naive" is of the study "Blueprint"; "study_2" is one itself


def refuse_split_types(library: Library, studies: Sequence[Study]) -> None:
    """Refuse types that no study has both of, and that seem to be the same or nested: they would split the signal."""
    names, words = library.cell_types, [_words(name) for name in library.cell_types]
    places = pd.factorize(np.concatenate([_places(study, number) for number, study in enumerate(studies)]))[0]
    labels = np.concatenate([f"{number} " + study.origins for number, study in enumerate(studies)])
    together, twins = _together(library, places), np.equal.outer(*[np.array(words, object)] * 2)
    together[twins] = _together(library, pd.factorize(labels)[0])[twins]  # one name, spelt twice, gets no such benefit
    if together.all():
        return
    likeness = _likeness(library, places, together)
    # A type's counterpart is its best match among the types of the other's studies.
    is_best = np.array([likeness[:, other] >= likeness[:, mates].max(axis=1) for other, mates in enumerate(together)])
    alike = (np.minimum(likeness, likeness.T) > _ALIKE) & (is_best | is_best.T)
    nested = np.array([[_contains(longer, shorter) for shorter in words] for longer in words])
    split = (alike | nested | nested.T) & ~together
    groups = csgraph.connected_components(split, directed=False)[1]
    # Each group takes the name that the others are parts of, or else the shorter or the more common one.
    n_profiles = np.bincount(library.types)
    order = sorted(range(len(names)), key=lambda t: (-split[t].sum(), len(words[t]), -n_profiles[t]))
    kept = {groups[t]: names[t] for t in reversed(order)}
    if rename := {name: kept[group] for name, group in zip(names, groups, strict=True) if name != kept[group]}:
        pairs = "; ".join(f"{old!r} and {new!r}" for old, new in list(rename.items())[:_MOST_NAMED])
        raise ValueError(
            f"No reference has both types of these pairs, which seem to be the same or one part of the other: {pairs}. "
            f"The fit would divide their cells by study. Join them with `rename={rename!r}`, or pass `rename={{}}` "
            "to keep them apart."
        )


def _together(library: Library, places: np.ndarray) -> np.ndarray:
    """Types × types: whether one of the profiles' `places` has both."""
    has = np.zeros((len(library.cell_types), places.max() + 1), np.float32)
    has[library.types, places] = 1
    return has @ has.T > 0


def _places(study: Study, number: int) -> np.ndarray:
    """Each profile's study. Where every profile has a label of its own, those say nothing, and the table is one."""
    is_unlabelled = len(set(study.origins)) == len(study.origins)
    return np.array([f"{number} " + ("" if is_unlabelled else _SUBSET.sub("", origin)) for origin in study.origins])


def _words(name: str) -> frozenset[str]:
    words = (word[:-1] if word.endswith("s") and len(word) > 2 else word for word in _split(name))
    return frozenset(words) - _FILLERS


def _split(name: str) -> list[str]:
    """A plus says nothing that the marker's name does not; a closing minus does."""
    return re.findall(r"[^\W_]+(?:-(?!\w))?", name.lower())


def _contains(longer: frozenset[str], shorter: frozenset[str]) -> bool:
    """Whether each of the `shorter` name's words is in the `longer`, or abbreviates one of its words."""

    def is_in(word: str) -> bool:
        return word in longer or (len(word) > 3 and word.isalpha() and any(full.startswith(word) for full in longer))

    return bool(shorter) and all(map(is_in, shorter))


def _likeness(library: Library, places: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Types × types: how much of the row's lead in its own markers the column shows.

    Profiles are set against the others of their own study where it has several types, which cancels its platform.
    """
    logs, shares = np.log(library.profiles + np.float32(0.2)), library.within_type(np.ones(len(places)))
    means = library.members(shares) @ logs
    for place in range(places.max() + 1):
        rows, types = places == place, library.types[places == place]
        mates = together[types].any(axis=0)
        if len(set(types)) >= 3:
            others = pd.DataFrame(logs[rows]).groupby(types).mean().to_numpy()
        else:
            others = means[mates] if mates.sum() >= 3 else means
        logs[rows] -= np.sort(others, axis=0)[(len(others) - 1) // 2]
    leads = library.members(shares) @ logs
    markers = np.argsort(-leads, axis=1)[:, : max(min(_MARKERS, leads.shape[1] // (2 * len(leads))), 1)]
    shown = np.array([leads[:, genes].mean(axis=1) for genes in markers])
    return shown / np.maximum(shown.diagonal(), 0.5)[:, None]
