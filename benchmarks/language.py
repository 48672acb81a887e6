"""Neighbour lists, histograms and masks by position, each beside the usual way to get it.

On a GPU the default sizes are 1e6 points for radius, 1e5 for histogram256 and 32,000 for attention.
"""

from __future__ import annotations

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import data
import numpy as np
import torch
from scipy.spatial import cKDTree
from timing import describe_machine, median_milliseconds, parse_with_rows

import kernfold
from kernfold import Vi, Vj

Tensor = torch.Tensor


@dataclass
class Case:
    ours: Callable[[], Tensor]
    peer: Callable[[], Tensor]
    peer_name: str
    difference: Callable[[Tensor, Tensor], float]


def relative(ours: Tensor, peer: Tensor) -> float:
    return float((ours.double() - peer.double()).norm() / peer.double().norm())


def radius(count: int, device: str, points: data.Points = data.cube, r: float = 0.02) -> Case:
    """The peer lists each pair once and in no order, on one thread of the host."""
    x = points(count, 3).to(device)
    on_host = x.cpu().numpy()

    def tree() -> Tensor:
        built = cKDTree(on_host, balanced_tree=False, compact_nodes=False)
        return torch.from_numpy(np.asarray(built.query_pairs(r, output_type="ndarray")))

    return Case(
        lambda: (Vi(x).sqdist(Vj(x)) < r**2).nonzero()[1],
        tree,
        "cKDTree.query_pairs",
        lambda ours, peer: abs(len(ours) / (2 * len(peer) + count) - 1),
    )


def histogram256(count: int, device: str, points: data.Points = data.cube) -> Case:
    x, y = points(count, 3).to(device), points(count, 3).to(device)
    edges = torch.linspace(0, 2, 257, device=device)
    rows = (2**27 if device == "cuda" else 2**21) // count + 1

    def chunked() -> Tensor:
        parts = [torch.cdist(part, y).histc(256, 0, 2).long() for part in x.split(rows)]
        return torch.stack(parts).sum(0)

    return Case(
        lambda: Vi(x).sqdist(Vj(y)).sqrt().histogram(edges), chunked, "cdist, histc", relative
    )


def attention(count: int, device: str, mask: str | None) -> Case:
    q, k, v = torch.randn(3, count, 64, device=device)
    band = kernfold.ranges_from_band(count, count, count, 0)
    tensors = tuple(torch.from_numpy(array).to(device) for array in band)
    ranges = band if mask == "ranges" else tensors if mask == "tensors" else None
    is_causal = mask is not None

    def ours() -> Tensor:
        scores = (Vi(q) | Vj(k)) / 8
        if mask == "positions":
            scores = kernfold.where(scores.column_index() <= scores.row_index(), scores, -np.inf)
        return scores.sumsoftmaxweight(Vj(v), axis=1, ranges=ranges)

    def fused() -> Tensor:
        heads = q[None, None], k[None, None], v[None, None]
        return torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=is_causal)[0, 0]

    return Case(ours, fused, "PyTorch's attention", relative)


def leave_one_out(count: int, device: str) -> Case:
    x, b = data.cube(count, 3).to(device), torch.rand(count, 1, device=device)

    def kernel() -> kernfold.LazyTensor:
        return (-2 * Vi(x).sqdist(Vj(x))).exp()

    def masked() -> Tensor:
        K = kernel()
        return kernfold.where(K.row_index() != K.column_index(), K, 0) @ b

    return Case(
        masked, lambda: kernel() @ b, "no mask", lambda ours, peer: relative(ours + b, peer)
    )


# Each has its number of points on the CPU, and on a GPU.
CASES: dict[str, tuple[Callable[[int, str], Case], int, int]] = {
    "radius": (radius, 200_000, 1_000_000),
    "radius-blobs": (partial(radius, points=data.blobs), 100_000, 500_000),
    "histogram256": (histogram256, 10_000, 100_000),
    "histogram256-colours": (partial(histogram256, points=data.colours), 10_000, 100_000),
    "causal-index": (partial(attention, mask="positions"), 8_000, 32_000),
    "causal-band": (partial(attention, mask="ranges"), 8_000, 32_000),
    "causal-band-tensors": (partial(attention, mask="tensors"), 8_000, 32_000),
    "leave-one-out": (leave_one_out, 20_000, 100_000),
    "unmasked": (partial(attention, mask=None), 8_000, 32_000),
}


def processor_milliseconds(call: Callable[[], object], device: str) -> float:
    call()
    return 1e3 * statistics.median(timeit.repeat(call, timer=time.process_time, repeat=3, number=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--points", type=float, help="on each side")
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    options = parse_with_rows(parser, CASES)
    measure = processor_milliseconds if options.cpu_time else median_milliseconds
    print(describe_machine(), "\n")
    print("| Row | Points | kernfold, ms | Peer | Peer, ms | Difference |\n" + "|---" * 6 + "|")
    for name in options.rows:
        make, *counts = CASES[name]
        count = int(options.points or counts[options.device == "cuda"])
        torch.manual_seed(0)
        case = make(count, options.device)
        ours, peer = (measure(call, options.device) for call in (case.ours, case.peer))
        difference = case.difference(case.ours(), case.peer())
        times = f"{ours:.2f} | {case.peer_name} | {peer:.2f}"
        print(f"| {name} | {count:,} | {times} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
