"""Axes of shares, which span orders of magnitude and hold zeros."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

Scale = Literal["linear", "sqrt", "log"]
SCALE_NAMES = {"linear": "linear", "sqrt": "square-root", "log": "log"}
_ROUND = np.outer(10.0 ** np.arange(-7, 3), [1, 2, 5]).ravel()
_THIRDS = np.outer(_ROUND[::3], [1, 3]).ravel()


def share_axis(ax: Axes, which: Literal["x", "y"], scale: Scale, percent: np.ndarray, inches: float) -> None:
    """Make an axis of `inches` hold `percent`. On a log axis, zeros lie one step below the least other share."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    most = percent.max() or 1
    least = percent[percent > 0].min(initial=most)
    if scale == "linear":
        ax.set(**{f"{which}lim": (0, 1.05 * most)})
        return
    if scale == "sqrt":
        functions: Any = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
        ticks, limits = [0.0, *_ROUND], (-2e-4 * most, 1.04 * most)
    else:
        has_zeros = bool((percent == 0).any())
        floor = least / (2 if has_zeros else 100)
        functions = (lambda x: np.arcsinh(x / floor), lambda x: np.sinh(x) * floor)
        span = functions[0](np.array([0 if has_zeros else least, most]))
        limits = functions[1](span + np.array([-0.04, 0.05]) * max(np.ptp(span), 1))
        rounded = _ROUND[::3] if most > 300 * least else _THIRDS if most > 15 * least else _ROUND
        ticks = [0.0] * has_zeros + list(rounded[rounded >= max(limits[0], 0.99 * least * has_zeros)])
    getattr(ax, f"set_{which}scale")("function", functions=functions)
    ticks = [tick for tick in ticks if tick <= limits[1]]
    if len(ticks) < 2:
        ticks = [float(f"{value:.2g}") for value in np.linspace(least, most, 3)]
    room = (0.35 if which == "x" else 0.17) / inches * np.ptp(functions[0](np.array(limits)))
    kept = ticks[:1]
    for tick in ticks[1:]:
        if functions[0](tick) - functions[0](kept[-1]) > room:
            kept.append(tick)
    axis.set_ticks(kept, [np.format_float_positional(tick, 8, trim="-") for tick in kept])
    axis.set_minor_locator(NullLocator())
    ax.set(**{f"{which}lim": limits})
