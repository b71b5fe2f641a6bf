"""Sizes past which a call is refused before it allocates anything."""

LIMITS = {
    "samples": 50_000,
    "cell types": 2_000,
    "design columns": 200,
    "coefficients": 50_000,
    "counts": 5_000_000,
    "reference profiles": 5_000,
    "expression values": 500_000_000,
    "tree layers": 500,
    "rows in a file": 2_000_000,
    "columns in a file": 60_000,
    "values in an expression file": 200_000_000,
    "values in another file": 25_000_000,
    "characters in a file": 2_000_000_000,
    "cells in a workbook": 10_000_000,
    "characters in a workbook": 500_000_000,
}


def check_limit(what: str, size: int, fix: str) -> None:
    """Refuse a `size` above the limit on `what`; `fix` is a sentence that says what to do instead."""
    if size > LIMITS[what]:
        raise ValueError(f"{size:,} {what} are more than the limit of {LIMITS[what]:,}. {fix}")
