"""The columns of a count table that are no cell types, and the rows that are no samples."""

import re

import numpy as np
import pandas as pd

from .._labels import header_words, names_ids
from .._messages import listing, warn
from ._sums import means_of_rows_above, sums_of_others

_TOTAL = re.compile(
    r"(n |num |number of )?(grand |row |col )?(totals?|sums?|all|cells|events)( cells?| events?)?( counts?)?"
)
_SUMMARY = re.compile(
    r"(.* )?(mean|average|avg|median|std|stdev|st dev|standard (deviation|error)|(sub)?total|sum)( .*)?"
)
_SHORT_SUMMARY = re.compile(r"sd|se|sem|cv|min|max|n|count|all|25|50|75")  # or someone's initials, or a number
_COVARIATE = re.compile(
    r"((donor|patient) )?(age|sex|gender|bmi|weight|dose|time ?point|time|days?|weeks?|months?|years?|visit|group|"
    r"condition|treatment|disease|status|stage|grade|run|pid)"
    r"( (at|in|to|since|from|of|post) .*| (years?|yrs?|days?|weeks?|months?|hours?|kg|mg))?"
)


def only_cell_types(counts: pd.DataFrame, name: str, covariates: pd.Index) -> pd.DataFrame:
    """`counts` without a column that is plainly their total. Other columns that are no cell types are refused."""
    counts = _without_total(counts, name, "column")
    values, names = counts.to_numpy(), counts.columns
    reasons, is_part = {}, set(names) < set(covariates)  # the user has picked the cell types from one large table
    for place, column in enumerate(names):
        if column in covariates and not is_part:
            reasons[column] = "is a column of `samples` too"
        elif len(names) > 2 and _is_total(column, values[:, place], values):
            reasons[column] = "is a total of the others"
        elif _COVARIATE.fullmatch(header_words(column)) or _holds_ids(column):
            reasons[column] = "is named like a fact about the samples"
    if len(values) > 5:
        reasons |= dict.fromkeys(names[(np.diff(values, axis=0) == 1).all(axis=0)], "numbers the rows")
        first, n = values[:, 0], len(values)
        is_serial = (np.diff(first) > 0).all() or (len(set(first)) == n and np.ptp(first) < 2 * n and n > 9)
        if is_serial and counts.index.str.isdecimal().all():
            reasons.setdefault(names[0], "looks like the samples' ids, after row numbers (if so, call it 'sample')")
    for place, parts in sums_of_others(values, with_remainder=True).items():
        remainder = "" if np.array_equal(values[:, parts].sum(axis=1), values[:, place]) else ", and a few more cells"
        reasons[names[place]] = f"is the sum of {listing(names[parts])}{remainder}"
    _refuse(reasons, name, "column", "cell type")
    return counts


def only_samples(counts: pd.DataFrame, name: str) -> pd.DataFrame:
    """`counts` without the rows that plainly summarise them. Other rows that are no samples are refused."""
    counts = _without_total(counts.T, name, "row").T
    words = [header_words(label) for label in counts.index]
    is_named = np.array([bool(_SUMMARY.fullmatch(text)) for text in words])
    is_short = np.array(
        [
            bool(_SHORT_SUMMARY.fullmatch(text)) and not label.isdecimal()
            for text, label in zip(words, counts.index, strict=True)
        ]
    )
    if (is_named | is_short).any() and len(others := counts[~(is_named | is_short)]) > 1:
        statistics = [
            *others.agg(["mean", "median", "std", "sem", "sum", "min", "max", "count"]).to_numpy(),
            others.std(ddof=0),
            100 * others.std() / others.mean(),
        ]
        rows = counts.to_numpy()
        is_summary = (is_named | is_short) & np.any(
            [(abs(rows - np.array(row)) < 1).all(axis=1) for row in statistics], axis=0
        )
        if is_summary.any():
            warn(f"The rows {listing(counts.index[is_summary])} of {name} summarise the others, and are left out.")
        counts, is_named = counts[~is_summary], (is_named | (is_short & is_summary.any()))[~is_summary]
    values, names = counts.to_numpy(), counts.index
    # Samples may all be called "total PBMC 1" and so on.
    reasons = dict.fromkeys(names[is_named & (2 * is_named.sum() <= len(names))], "is named like a summary of others")
    reasons |= dict.fromkeys(names[means_of_rows_above(values)], "is the mean of the rows above it")
    for place, parts in sums_of_others(values.T, with_remainder=False).items():
        reasons[names[place]] = f"is the sum of {listing(names[parts])}"
    _refuse(reasons, name, "row", "sample")
    return counts


def _is_total(column: str, own: np.ndarray, values: np.ndarray) -> bool:
    """A plain "Total" need only be the largest column. "Total B cells" may be a type, unless it holds all the rest."""
    words = header_words(column)
    if _TOTAL.fullmatch(words):
        return bool((own[:, None] >= values).all())
    return bool({"total", "live", "singlets"} & set(words.split())) and bool((2 * own >= values.sum(axis=1)).all())


def _holds_ids(column: str) -> bool:
    """A plate number does, and the floor plate does not."""
    kinds, first_word = ("donor", "sample", "group"), header_words(column).partition(" ")[0]
    return names_ids(column, "any") or (names_ids(column, *kinds) and names_ids(first_word, *kinds))


def _without_total(counts: pd.DataFrame, name: str, what: str) -> pd.DataFrame:
    """Where both the name and the numbers say that a column is the total, there is no doubt."""
    values = counts.to_numpy()
    is_total = (2 * values == values.sum(axis=1, keepdims=True)).all(axis=0) & (values.shape[1] > 2)
    if totals := [label for label in counts.columns[is_total] if _TOTAL.fullmatch(header_words(label))]:
        warn(f"The {what} {listing(totals)} of {name} is the sum of the other {what}s, and is left out.")
    return counts.drop(columns=totals) if totals else counts


def _refuse(reasons: dict[str, str], name: str, what: str, kind: str) -> None:
    if reasons:
        said = "; ".join(f"the {what} {label!r} {reason}" for label, reason in list(reasons.items())[:6])
        raise ValueError(
            f"Not every {what} of {name} seems to be a {kind}: {said}. Leave them out with `exclude={list(reasons)}`, "
            f"or name the {kind}s yourself with `{what}s=[...]`."
        )
