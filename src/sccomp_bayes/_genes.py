"""Gene names, matched between tables, and the summing of repeated genes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ._messages import listing, warn

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+(?:_\d+)?(?=_PAR_Y$|$)")


@dataclass(frozen=True)
class Genes:
    """The distinct genes of a matrix. `codes` gives each column's gene, or -1 if it has no name."""

    ids: pd.Index
    codes: np.ndarray

    @classmethod
    def from_names(cls, names: np.ndarray, owner: str) -> "Genes":
        """The genes of a matrix's columns. Ensembl ids lose their version."""
        bare = [_ENSEMBL_VERSION.sub(r"\1", name) if name and "." in name else name or None for name in names]
        return cls.of(np.array(bare, object), f"columns of {owner}")

    @classmethod
    def of(cls, names: np.ndarray, what: str) -> "Genes":
        """The user is told of repeated genes, which will be added up. `what` says where they are, as "rows of..."."""
        codes, ids = pd.factorize(names)
        if n_repeats := int((codes >= 0).sum()) - len(ids):
            repeated = ids[np.bincount(codes[codes >= 0]) > 1]
            warn(f"{n_repeats:,} {what} repeat a gene, and were added to its first: {listing(repeated)}.")
        return cls(pd.Index(ids, dtype=object), codes)

    def selection(self, wanted: pd.Index) -> "Selection":
        """How to turn this matrix's columns into the genes `wanted`."""
        places = np.append(wanted.get_indexer(self.ids), -1)[self.codes]
        columns = np.flatnonzero(places >= 0)
        first = np.full(len(wanted), -1)
        first[places[columns[::-1]]] = columns[::-1]
        repeats = columns[first[places[columns]] != columns]
        return Selection(first, repeats, places[repeats])


@dataclass(frozen=True)
class Selection:
    """Each wanted gene's first column (-1 if it has none), and the further columns with the genes they add to."""

    first: np.ndarray
    repeats: np.ndarray
    repeated_genes: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Rows × wanted genes, NaN for genes that the matrix lacks."""
        chosen = values.take(self.first, axis=1)
        chosen[:, self.first < 0] = np.nan
        np.add.at(chosen.T, self.repeated_genes, values[:, self.repeats].T)
        return chosen
