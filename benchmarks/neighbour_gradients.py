"""What the gradients of both sides add to a search for 10 neighbours.

The two calls take turns, so that a busy machine slows both alike.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable

import data
import torch
from timing import describe_machine

import kernfold

ROUNDS = 15
CASES: list[tuple[data.Points, int, int, int]] = [
    (data.cube, 3, 200_000, 200_000),
    (data.galaxy, 3, 200_000, 200_000),
    (data.patches, 64, 5000, 50_000),
    (data.blobs, 128, 20_000, 20_000),
    (data.blobs, 768, 1000, 50_000),
]


def milliseconds(call: Callable[[], torch.Tensor]) -> float:
    start = time.perf_counter()
    call().view(-1)[0].item()  # waits for a GPU
    return 1e3 * (time.perf_counter() - start)


def measure(x: torch.Tensor, y: torch.Tensor) -> tuple[float, float]:
    aliases = [f"x=Vi({x.shape[1]})", f"y=Vj({y.shape[1]})"]
    routine = kernfold.Genred("SqDist(x,y)", aliases, "KMin", axis=1, opt_arg=10)
    upstream = torch.rand_like(routine(x, y))
    leaves = x.clone().requires_grad_(), y.clone().requires_grad_()

    def with_gradients() -> torch.Tensor:
        return torch.autograd.grad(routine(*leaves), leaves, upstream)[1]

    with_gradients()
    rounds = [
        (milliseconds(lambda: routine(x, y)), milliseconds(with_gradients)) for _ in range(ROUNDS)
    ]
    forward, both = map(statistics.median, zip(*rounds, strict=True))
    return forward, both


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    print(describe_machine(), "\n")
    print("| Data | D | M x N | Forward, ms | With gradients | Ratio |\n" + "|---" * 6 + "|")
    for points, dim, rows, columns in CASES:
        torch.manual_seed(0)
        forward, both = measure(points(rows, dim).to(device), points(columns, dim).to(device))
        times = f"{forward:.1f} | {both:.1f} | {both / forward:.2f}"
        print(f"| {points.__name__} | {dim} | {rows:,} x {columns:,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
