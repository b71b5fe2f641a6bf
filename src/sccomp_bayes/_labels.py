"""Names of samples, cell types and genes: always text, and the same text whatever dtype carried them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from natsort import index_natsorted

from ._messages import listing, warn

# What R, Excel, databases and pandas write for a missing value. "None" is not among them: it can be a treatment.
MISSING_WORDS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
_ID_WORDS = {
    "any": "id|name",
    "donor": "patient|donor|subject|individual|participant|mouse|animal",
    "sample": "sample|specimen|barcode|library|ident",
    "group": "batch|replicate|lane|plate|pool|site|centre|center|family|litter|cage",
    "run": "run|date|experiment|chip|flowcell",
    "gene": "gene|symbol|entrez|entrezgene|ensembl|feature|probe|transcript",
}
_MEASUREMENT = re.compile(
    r"\b(age|bmi|weight|height|size|dose|score|grade|stage|severity|count|depth|cells|reads|pmi|rin|passage|"
    r"time ?point|time|visit|hours?|weeks?|months?|years?|days|[hd]p[fi])\b"
)


def as_text(value: object) -> str:
    """The label of a value. A missing value in a column turns its 101 into 101.0, which still names 101."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def text_index(values: Iterable[object]) -> pd.Index:
    """Labels as an unnamed index of Python strings, which every supported anndata saves."""
    return pd.Index([as_text(value) for value in values], dtype=object)


def as_list(given: Any) -> list[Any]:
    """An argument that may be one value or several."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def labels(values: pd.Series) -> pd.Series:
    """Values as the text that names a level, so that 1, 1.0 and "1" are one level."""
    return pd.Series(text_index(values), values.index, dtype=object)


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
        order = values.argsort() if values.dtype.kind in "biufmM" else index_natsorted(labels)
        ordered = labels[order].unique()
    return np.append(ordered.get_indexer(labels), -1).astype(np.int32)[codes], ordered


def levels_in_order(column: pd.Series) -> list[str]:
    """The labels that occur in a column, in the order of `encode`, so that saving changes no baseline."""
    codes, names = encode(column)
    return list(names[np.unique(codes[codes >= 0])])


def is_missing(values: pd.Series) -> np.ndarray:
    """Which values are missing, or are text that says so."""
    missing = values.isna()
    if not pd.api.types.is_numeric_dtype(values):
        missing |= labels(values).str.strip().isin(MISSING_WORDS)
    return missing.to_numpy()


def warn_of_missing_as_text(names: Iterable[str]) -> None:
    """Name the labels of cells that may be what `astype(str)` made of a missing value."""
    if doubtful := [name for name in names if name in MISSING_WORDS or name == "None"]:
        warn(f"{listing(doubtful)} is counted as a label. If those cells have none, set it to a missing value.")


def refuse_two_spellings(column: str, levels: list[str]) -> None:
    """`Ctl` beside `ctl` is a slip. Levels that differ in nothing but case, as `AA`, `Aa` and `aa` do, are meant."""
    plain = pd.Index([re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", level)).strip(" .") for level in levels])
    if plain.str.casefold().nunique() > 1:
        plain = plain.str.casefold()
    if not plain.is_unique:
        raise ValueError(
            f"{column!r} has the levels {listing(np.array(levels)[plain.duplicated(keep=False)])}, which differ only "
            "in case or spacing. Spell them alike, or give them other names if they are different groups."
        )


def with_cells(counts: pd.DataFrame) -> pd.DataFrame:
    """`counts` without its empty cell types."""
    return counts.loc[:, counts.to_numpy().any(axis=0)]


def names_ids(header: object, *kinds: str) -> bool:
    """Whether a header says that its column holds ids of `kinds`: "PatientID" and "mouse no." do, "n_samples" not."""
    nouns = "|".join(_ID_WORDS[kind] for kind in kinds)
    pattern = rf"(?!(n|num|is|has) |.* (per|of) )(.* )?({nouns})(s| ?id| no| nr| number| code| name)?"
    return re.fullmatch(pattern, header_words(header)) is not None and not names_measurement(header)


def surely_names_ids(header: object) -> bool:
    """Whether numbers under this header are ids whatever they are, as under "donor" but not under "hb_donor"."""
    words = header_words(header).split()
    is_plain = len(words) == 1 or words[-1:] in (["id"], ["no"], ["nr"], ["number"], ["code"])
    return names_ids(header, "group") or (is_plain and names_ids(header, "donor", "sample"))


def names_measurement(header: object) -> bool:
    """Whether a header names a common quantity, as "age_donor" does. "time_batch_id" is an id all the same."""
    words = header_words(header)
    return _MEASUREMENT.search(words) is not None and not re.search(rf"\b({_ID_WORDS['any']})$", words)


def header_words(header: object) -> str:
    """A header's words in lower case, however it joins them."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", str(header))).lower()
