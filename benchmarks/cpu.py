"""Long vectors on the CPU, beside BLAS in PyTorch and scikit-learn, all on every core.

Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE first, or scikit-learn may get slow kernels.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import data
import torch
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from timing import describe_machine, median_milliseconds, parse_with_rows

import kernfold

Call = Callable[[], torch.Tensor]
CHECKED_ROWS = 128
# PyTorch is timed with chunks of each of these many pairs, and the quickest counts.
CHUNK_PAIRS = (1 << 20, 1 << 22, 1 << 24)


@dataclass
class Case:
    ours: Call
    peers: list[tuple[str, Callable[[], object]]]
    describe_error: Callable[[torch.Tensor], str]


def chunked(
    x: torch.Tensor, y: torch.Tensor, reduce: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
) -> list[tuple[str, Callable[[], object]]]:
    """`reduce` takes some rows, and their |y|² - 2x·y."""

    def run(pairs: int) -> torch.Tensor:
        norms = y.square().sum(1)
        chunks = x.split(max(128, pairs // len(y)))
        return torch.cat([reduce(rows, torch.addmm(norms, rows, y.T, alpha=-2)) for rows in chunks])

    return [("PyTorch", partial(run, pairs)) for pairs in CHUNK_PAIRS]


def exact_distances(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    rows = x[:CHECKED_ROWS].double()
    return torch.cdist(rows, y.double(), compute_mode="donot_use_mm_for_euclid_dist").square()


def nearest(points: data.Points, rows: int, columns: int, dim: int, k: int) -> Case:
    x, y = points(rows, dim), points(columns, dim)
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})"]
    if k == 1:
        routine = kernfold.Genred("SqDist(x,y)", aliases, "ArgMin", axis=1)
        peers = chunked(x, y, lambda _, scores: scores.min(1).indices)
        peers.append(("scikit-learn", lambda: pairwise_distances_argmin(x.numpy(), y.numpy())))
    else:
        routine = kernfold.Genred("SqDist(x,y)", aliases, "ArgKMin", axis=1, opt_arg=k)
        peers = chunked(x, y, lambda _, scores: scores.topk(k, largest=False).indices)
        search = NearestNeighbors(n_neighbors=k, algorithm="brute", n_jobs=-1).fit(y.numpy())
        peers.append(("scikit-learn", lambda: search.kneighbors(x.numpy(), return_distance=False)))

    def describe_error(indices: torch.Tensor) -> str:
        distances = exact_distances(x, y)
        found = distances.gather(1, indices[:CHECKED_ROWS])
        is_wrong = found > distances.topk(k, largest=False).values * (1 + 1e-6)
        return f"{int(is_wrong.sum())} wrong"

    return Case(lambda: routine(x, y, backend="CPU"), peers, describe_error)


def gauss(points: data.Points, size: int, dim: int, g: float, width: int) -> Case:
    x, y, b = points(size, dim), points(size, dim), torch.rand(size, width)
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({width})", "g=Pm(1)"]
    routine = kernfold.Genred("Exp(-g*SqDist(x,y))*b", aliases, "Sum", axis=1)

    def weighted_sum(rows: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        return scores.add_(rows.square().sum(1, keepdim=True)).mul_(-g).exp_() @ b

    def describe_error(sums: torch.Tensor) -> str:
        exact = torch.exp(-g * exact_distances(x, y)) @ b.double()
        return f"{float((sums[:CHECKED_ROWS] - exact).norm() / exact.norm()):.1e}"

    return Case(
        lambda: routine(x, y, b, torch.tensor([g]), backend="CPU"),
        chunked(x, y, weighted_sum),
        describe_error,
    )


CASES: dict[str, Callable[[], Case]] = {
    "cpu-knn64-patches": lambda: nearest(data.patches, 5000, 50_000, 64, 10),
    "cpu-knn768": lambda: nearest(data.blobs, 1000, 50_000, 768, 10),
    "cpu-kmeans128": lambda: nearest(data.blobs, 100_000, 1000, 128, 1),
    "cpu-gauss784": lambda: gauss(data.blobs, 8000, 784, 2.0, 1),
    "cpu-gauss784-normal": lambda: gauss(data.normal, 8000, 784, 2.0, 1),
    "cpu-gauss64-wide": lambda: gauss(data.patches, 10_000, 64, 0.2, 64),
    "cpu-gauss64-wide-normal": lambda: gauss(data.normal, 10_000, 64, 2.0, 64),
}


def milliseconds(call: Callable[[], object]) -> float:
    time.sleep(0.2)  # the threads of the library before spin for a while
    return median_milliseconds(call, "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    chosen = parse_with_rows(parser, CASES).rows
    print(describe_machine(), "\n")
    print("| Row | kernfold, ms | PyTorch | scikit-learn | Speed-up | Error |")
    print("|---|---|---|---|---|---|")
    for name in chosen:
        torch.manual_seed(0)
        case = CASES[name]()
        ours = milliseconds(case.ours)
        peers: dict[str, float] = {}
        for peer, call in case.peers:
            peers[peer] = min(milliseconds(call), peers.get(peer, float("inf")))
        cells = [
            f"{peers[peer]:.1f}" if peer in peers else "" for peer in ("PyTorch", "scikit-learn")
        ]
        speed_up = min(peers.values()) / ours
        error = case.describe_error(case.ours())
        print(
            f"| {name} | {ours:.1f} | {' | '.join(cells)} | {speed_up:.2f} | {error} |", flush=True
        )


if __name__ == "__main__":
    main()
