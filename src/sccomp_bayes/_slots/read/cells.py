"""From a row a cell to a row a sample: counts by label, and the columns that describe whole samples."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from ..._labels import encode, text_index
from ..._limits import LIMITS, check_limit
from ..._messages import listing
from ..container import Data
from ..integrity import checksum
from .obs import obs_column

_CELLS_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class Tally:
    """The cells of each sample and type. Labels without cells are left out.

    `fingerprint` is a checksum of every cell's labels.
    """

    counts: pd.DataFrame
    fingerprint: int
    _sample_codes: np.ndarray
    _samples: pd.Index
    _type_codes: np.ndarray

    def left_out(self) -> tuple[int, pd.Index]:
        """How many cells lack a label, and the samples that have too few cells with one."""
        n_unlabelled, is_small = 0, np.zeros(len(self._samples), bool)
        if self.counts.to_numpy().sum() < len(self._type_codes):
            for chunk in _chunks(len(self._type_codes)):
                codes = self._sample_codes[chunk]
                is_labelled = (codes >= 0) & (self._type_codes[chunk] >= 0)
                is_small[codes[is_labelled & (self._rows(chunk) < 0)]] = True
                n_unlabelled += int(np.count_nonzero(~is_labelled))
        return n_unlabelled, self._samples[is_small]

    def describe(self, columns: Iterable[pd.Series]) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
        """The cells' `columns` that are constant within samples; for each other, some samples where it is not."""
        constant, varying = {}, {}
        for column in columns:
            name = column.name
            if len(rows := self._varying_rows(column)):
                varying[name] = tuple(self.counts.index[rows[:5]])
            else:
                constant[name] = column.iloc[self._one_cell].set_axis(self.counts.index)
        return pd.DataFrame(constant, index=self.counts.index), varying

    @cached_property
    def _row_of_code(self) -> np.ndarray:
        return np.append(self.counts.index.get_indexer(self._samples), -1)

    def _rows(self, cells: slice | np.ndarray) -> np.ndarray:
        """The row of `counts` that each of these cells is in, or -1 if it was not counted."""
        return np.where(self._type_codes[cells] < 0, -1, self._row_of_code.take(self._sample_codes[cells]))

    @cached_property
    def _one_cell(self) -> np.ndarray:
        """A cell of each sample. In an atlas, a look at every hundredth cell mostly finds them all."""
        cells, size = np.full(len(self.counts) + 1, -1), len(self._type_codes)
        for looked_at in chain([slice(0, size, 101)], _chunks(size)):
            cells[self._rows(looked_at)] = np.arange(looked_at.start, looked_at.stop, looked_at.step)
            if cells[:-1].min(initial=0) == 0:
                break
        return cells[:-1]

    def _varying_rows(self, column: pd.Series) -> np.ndarray:
        """Stops at the first chunk that shows a difference, so a measurement of single cells costs next to nothing."""
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        values = column.array.codes if is_categorical else column.array
        expected = _comparable(values[self._one_cell]).take(self._row_of_code)
        for chunk in _chunks(len(values)):
            found, wanted = _comparable(values[chunk]), expected.take(self._sample_codes[chunk])
            if len(differs := np.flatnonzero(found != wanted)):
                rows = self._rows(chunk.start + differs[~(pd.isna(found[differs]) & pd.isna(wanted[differs]))])
                if (rows >= 0).any():
                    return np.unique(rows[rows >= 0])
        return np.empty(0, np.intp)


def tally(
    data: Data, sample_key: Sequence[str], cell_type_key: str, min_cells: int, known: Mapping[int, pd.DataFrame]
) -> Tally:
    """Count the cells that have both labels, in the samples that have at least `min_cells` of them.

    `known` has earlier counts by their fingerprints. Cells that still have one of those are not counted again.
    """
    sample_codes, samples = combine([obs_column(data, name) for name in sample_key])
    type_codes, types = encode(obs_column(data, cell_type_key))
    sample_codes, type_codes = _narrow(sample_codes, samples), _narrow(type_codes, types)
    fingerprint = checksum({"codes": {"s": sample_codes, "t": type_codes}, "labels": json.dumps([*samples, *types])})
    if fingerprint in known:
        return Tally(known[fingerprint], fingerprint, sample_codes, samples, type_codes)
    if len(samples) > LIMITS["samples"] or len(types) > LIMITS["cell types"] or len(samples) * len(types) > 1e7:
        # A slice of an atlas can keep categories that it has no cells of.
        sample_codes, samples = _used(sample_codes, samples)
        type_codes, types = _used(type_codes, types)
    check_limit("samples", len(samples), f"Does {listing(sample_key)} name samples, and not cells?")
    check_limit("cell types", len(types), f"Does {cell_type_key!r} name cell types?")
    check_limit("counts", len(samples) * len(types), "Use coarser cell types, or fewer samples.")

    # Row 0 and column 0 collect the missing labels, whose code is -1.
    width = len(types) + 1
    table = np.zeros((len(samples) + 1) * width, np.int64)
    for chunk in _chunks(len(type_codes)):
        places = sample_codes[chunk].astype(np.int32)
        places *= width
        places += type_codes[chunk]
        places += width + 1
        np.add.at(table, places, 1)
    counts = table.reshape(-1, width)[1:, 1:]

    kept = counts.sum(axis=1) >= min_cells
    seen = counts[kept].any(axis=0)
    counted = pd.DataFrame(counts[kept][:, seen], samples[kept], types[seen])
    return Tally(counted, fingerprint, sample_codes, samples, type_codes)


def combine(columns: Sequence[pd.Series]) -> tuple[np.ndarray, pd.Index]:
    """Codes and labels for the combinations of `columns` that occur, such as "donor1_treated"."""
    codes, labels = encode(columns[0])
    for column in columns[1:]:
        more_codes, more = encode(column)
        pairs = np.where((codes < 0) | (more_codes < 0), -1, codes.astype(np.int64) * len(more) + more_codes)
        codes, pairs = pd.factorize(pairs, sort=True)
        codes, pairs = codes - (pairs[:1] < 0).sum(), pairs[pairs >= 0]
        labels = text_index(map("_".join, zip(labels[pairs // len(more)], more[pairs % len(more)], strict=True)))
        if not labels.is_unique:
            raise ValueError(
                f"Joining {listing(column.name for column in columns)} with '_' gives different samples the same name, "
                f"{listing(labels[labels.duplicated()])}. Make one column that names the samples."
            )
    return codes, labels


def _narrow(codes: np.ndarray, labels: pd.Index) -> np.ndarray:
    """Codes as narrow as a categorical's, so that text keeps its fingerprint when saving turns it into one."""
    return codes.astype(np.min_scalar_type(-len(labels) - 2), copy=False)


def _used(codes: np.ndarray, labels: pd.Index) -> tuple[np.ndarray, pd.Index]:
    used = np.zeros(len(labels) + 1, bool)
    used[codes] = True
    return np.append(used[:-1].cumsum() - 1, -1).astype(np.int32)[codes], labels[used[:-1]]


def _chunks(size: int) -> Iterator[slice]:
    return (slice(start, min(start + _CELLS_IN_CACHE, size)) for start in range(0, size, _CELLS_IN_CACHE))


def _comparable(values: np.ndarray | pd.api.extensions.ExtensionArray) -> np.ndarray:
    """A NumPy array without `pd.NA`, which is neither equal nor unequal to anything."""
    array = np.asarray(values)
    return np.where(pd.isna(array), np.array(None), array) if array.dtype == object else array
