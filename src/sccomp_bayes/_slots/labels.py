"""Names of samples, cell types and genes: always text, and the same text whatever dtype carried them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from natsort import index_natsorted


def as_text(value: object) -> str:
    """The label of a value. A missing value in a column turns its 101 into 101.0, which still names 101."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def text_index(values: Iterable[object]) -> pd.Index:
    """Labels as an unnamed index of Python strings, which every supported anndata saves."""
    return pd.Index([as_text(value) for value in values], dtype=object)


def encode(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's code (-1 if missing) and the codes' labels, in the order that saving the column would give them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, labels = column.array.codes, text_index(column.cat.categories)
        if labels.is_unique:
            return codes, labels
        ordered = labels.unique()
    else:
        codes, values = pd.factorize(column)
        labels = text_index(values)
        order = values.argsort() if values.dtype.kind in "iuf" else index_natsorted(labels)
        ordered = labels[order].unique()
    return np.append(ordered.get_indexer(labels), -1).astype(np.int32)[codes], ordered
