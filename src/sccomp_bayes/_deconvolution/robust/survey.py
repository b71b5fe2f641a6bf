"""What the references say by themselves, before any sample is seen."""

from dataclasses import dataclass

import numpy as np

from ..inputs.library import Library
from .markers import Markers, choose_markers
from .screening import are_plausible, standing_of_profiles, type_medians
from .unknown import UnknownCells


@dataclass(frozen=True)
class Survey:
    """Each type's median logs, each profile's standing, the markers given those, and the search for unknown cells."""

    medians: np.ndarray
    standing: np.ndarray
    markers: Markers
    unknown_cells: UnknownCells

    @classmethod
    def of(cls, library: Library, logs: np.ndarray) -> "Survey":
        """`logs` are the library's `log_profiles`."""
        plausible = are_plausible(library, logs)
        medians = type_medians(library, logs, plausible)
        standing = standing_of_profiles(medians, logs, library.types, plausible)
        sound = standing >= 0.5 * (library.by_type(standing**2) / library.by_type(standing))[library.types]
        markers = choose_markers(library, logs, standing * sound)
        return cls(medians, standing, markers, UnknownCells(library, markers.means, sound))
