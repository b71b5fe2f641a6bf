"""What the benchmarks share: their options, their clocks, and the way to the real cohorts."""

import argparse
import logging
import multiprocessing
import os
import resource
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

import sccomp_bayes as scb


def _data(folder: str) -> Path:
    os.environ["SCCOMP_BAYES_DATA"] = folder  # so that `datasets` reads from it too
    return Path(folder)


def options(
    description: str | None,
    *,
    data: Literal["required", "optional"] | None = None,
    parts: Collection[str] = (),
    **defaults: object,
) -> argparse.ArgumentParser:
    """A parser with `--data`, the `parts` to run, and an option for each of `defaults`, such as `runs=20`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if parts:
        parser.add_argument("parts", nargs="*", default=list(parts), help=f"by default all: {', '.join(parts)}")
    if data:
        folder = os.environ.get("SCCOMP_BAYES_DATA")
        required = data == "required" and folder is None
        parser.add_argument("--data", type=_data, default=folder, required=required, help="or set SCCOMP_BAYES_DATA")
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"by default {default}")
    return parser


def quiet() -> None:
    """Leave only the warnings that a fit has not converged."""
    warnings.simplefilter("ignore", scb.DataWarning)
    logging.getLogger("sccomp_bayes").setLevel(logging.ERROR)


def read_cohort(folder: Path, tables: tuple[str, ...] = ("counts", "samples")) -> list[pd.DataFrame]:
    return [pd.read_csv(folder / f"{name}.csv", index_col=0) for name in tables]


class Timing(NamedTuple):
    """Seconds of processor time, over all threads, and seconds on the clock."""

    processor: float
    wall: float
    result: Any


def timed(work: Callable[[], object], best_of: int = 1) -> Timing:
    def once() -> Timing:
        processor, wall = time.process_time(), time.perf_counter()
        result = work()
        return Timing(time.process_time() - processor, time.perf_counter() - wall, result)

    return min((once() for _ in range(best_of)), key=lambda timing: timing.processor)


def cost(work: Callable[[], object], best_of: int = 1) -> str:
    """Seconds and megabytes, from separate runs, as tracing slows Python down."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{timed(work, best_of).processor:.3f} s {peak / 1e6:4.0f} MB"


def apart(job: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """The result of a job in a new process, and that process's peak memory in gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_with_peak, job, *arguments).result()


def _with_peak(job: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    quiet()
    result = job(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
