"""Checks of the kinds of argument that several public calls take."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._messages import listing


def check_option(argument: str, value: str, options: Sequence[str]) -> None:
    """Refuse a `value` that is none of the `options`."""
    if value not in options:
        raise ValueError(f"`{argument}` must be one of {listing(options)}, not {value!r}.")


def check_count(argument: str, value: Any, least: int) -> None:
    """Refuse a `value` that is no whole number, or is below `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"`{argument}` must be a whole number of at least {least}, not {value!r}.")


def check_share(argument: str, value: Any, example: float) -> None:
    """Refuse a `value` that is not between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"`{argument}` must be a number between 0 and 1, such as {example}, not {value!r}.")


def seed_sequence(rng: Any) -> np.random.SeedSequence:
    """The root of a call's random numbers, from its `rng` argument."""
    if isinstance(rng, np.random.SeedSequence):  # spawning would change the user's own
        return np.random.SeedSequence(rng.entropy, spawn_key=rng.spawn_key, pool_size=rng.pool_size)
    if isinstance(rng, np.random.Generator):
        return np.random.SeedSequence(int.from_bytes(rng.bytes(16)))
    if rng is not None and not (isinstance(rng, Integral) and int(rng) >= 0):
        raise ValueError(f"`rng` must be None, a whole number from 0 up, a SeedSequence or a Generator, not {rng!r}.")
    return np.random.SeedSequence(rng if rng is None else int(rng))
