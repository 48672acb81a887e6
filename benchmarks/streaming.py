"""Times compute-bound jobs on host arrays of 10 times the memory budget, and on resident ones."""

from __future__ import annotations

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from timing import describe_machine

import kernfold

FORMULA, ALIASES = "Exp(-g*SqDist(x,y))*b", ["x=Vi(3)", "y=Vj(3)", "b=Vj(1)", "g=Pm(1)"]
BYTES_A_POINT = 16  # three coordinates, and a weight or a result


def best_of_three(call: Callable[[], torch.Tensor]) -> tuple[float, torch.Tensor]:
    """The first call may compile."""
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        result = call()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


def mapped(tensor: torch.Tensor, path: Path) -> NDArray[np.float32]:
    np.save(path, tensor.numpy())
    array: NDArray[np.float32] = np.load(path, mmap_mode="r")
    return array


def compare(name: str, m: int, n: int, folder: Path | None = None) -> None:
    """With a `folder`, the host's arrays are mapped files in it."""
    routine = kernfold.Genred(FORMULA, ALIASES, axis=1)
    resident = [torch.rand(shape, device="cuda") for shape in [(m, 3), (n, 3), (n, 1), (1,)]]
    on_host = [
        mapped(tensor.cpu(), folder / f"{k}.npy") if folder else tensor.cpu().numpy()
        for k, tensor in enumerate(resident)
    ]
    resident_seconds, expected = best_of_three(lambda: routine(*resident))
    streamed_seconds, result = best_of_three(
        lambda: torch.from_numpy(routine(*on_host, backend="GPU"))
    )
    difference = float((result.cuda() - expected).abs().max() / expected.abs().max())
    print(
        f"{name:6} {m:>12,} {n:>12,} {resident_seconds:9.3f} s {streamed_seconds:9.3f} s "
        f"{streamed_seconds / resident_seconds:6.2f} {difference:11.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=32_000_000, help="in bytes")
    parser.add_argument("--small-side", type=int, default=100_000, help="points")
    parser.add_argument("--verbose", action="store_true", help="show how each call is cut")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("Streaming needs a GPU.", file=sys.stderr)
        return
    if options.verbose:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
    kernfold.set_memory_budget(options.budget)
    large_side = 10 * options.budget // BYTES_A_POINT
    print(describe_machine())
    print(f"{FORMULA} in float32, with a budget of {options.budget / 1e6:g} MB")
    print(f"{'':6} {'M':>12} {'N':>12} {'resident':>11} {'streamed':>11}  ratio  difference")
    compare("big i", large_side, options.small_side)
    compare("big j", options.small_side, large_side)
    with tempfile.TemporaryDirectory() as folder:
        compare("file j", options.small_side, large_side, Path(folder))


if __name__ == "__main__":
    main()
