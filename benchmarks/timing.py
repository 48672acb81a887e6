"""How every benchmark here takes a time."""

from __future__ import annotations

import argparse
import importlib
import os
import statistics
import time
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType

import torch


def median_milliseconds(
    call: Callable[[], object],
    device: str,
    batches: int = 7,
    wait: Callable[[object], object] | None = None,
) -> float:
    """Wall clock around synchronised batches of warm calls, each lasting 20 ms or more.

    `wait` takes a batch's last result, for a library whose calls return before they launch.
    """

    def seconds_each(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls - 1):
            call()
        last = call()
        if wait:
            wait(last)
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / calls

    seconds_each(1)
    estimate = seconds_each(1)
    if estimate > 0.1:  # long calls vary little, so half as many do, this one among them
        return 1e3 * statistics.median(
            [estimate, *(seconds_each(1) for _ in range(batches // 2 - 1))]
        )
    calls = 1 + int(0.02 / estimate)
    return 1e3 * statistics.median(seconds_each(calls) for _ in range(batches))


def parse_with_rows(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """Its `rows` are those that were named, or else all."""
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"among {', '.join(names)}")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no row is named {', '.join(sorted(unknown))}")
    options.rows = options.rows or list(names)
    return options


def import_pykeops() -> ModuleType:
    os.environ.update(PYKEOPS_VERBOSE="0", KEOPS_VERBOSE="0")
    return importlib.import_module("pykeops.torch")


def describe_machine() -> str:
    models = (
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    cpu = f"{len(os.sched_getaffinity(0))} cores of {next(models).partition(': ')[2]}"
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{gpu}; {cpu}; PyTorch {torch.__version__}"
