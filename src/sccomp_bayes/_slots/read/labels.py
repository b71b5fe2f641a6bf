"""A column of labels as codes."""

import numpy as np
import pandas as pd
from natsort import index_natsorted

from ..._labels import text_index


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
