"""The benchmark's rows. Each runs through either library, on the same tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dense_peers
import torch
from data import Points, blobs, normal, patches

Tensors = list[torch.Tensor]


@dataclass(frozen=True)
class Workload:
    formula: str
    aliases: Sequence[str]
    make_arguments: Callable[[], Tensors]
    dense: Callable[..., torch.Tensor]
    """The result for float64 arguments, from the whole matrix."""
    options: dict[str, Any] = field(default_factory=dict)
    gradients: Sequence[int] = ()
    """The arguments whose gradients are timed with the forward pass."""
    device: str = "cuda"
    dtype: torch.dtype = torch.float32
    make_ranges: Callable[[], Tensors] | None = None
    lazy: Callable[..., torch.Tensor] | None = None
    """Takes the LazyTensor class and the arguments, and stands in for Genred."""
    other: Callable[..., torch.Tensor] | None = None
    """The same result from the quickest dense PyTorch code that we know."""


def checked_rows(count: int) -> torch.Tensor:
    """The rows that are compared with the dense result."""
    return torch.linspace(0, count - 1, min(count, 64), dtype=torch.float64).long()


def squared_distances(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.stack([((row - y) ** 2).sum(-1) for row in x])


def gauss(
    rows: int, columns: int, dim: int = 3, points: Points = normal, g: float = 2, **settings: Any
) -> Workload:
    return Workload(
        "Exp(-g*SqDist(x,y))*b",
        [f"x=Vi({dim})", f"y=Vj({dim})", "b=Vj(1)", "g=Pm(1)"],
        lambda: [
            points(rows, dim),
            points(columns, dim),
            torch.rand(columns, 1),
            torch.tensor([float(g)]),
        ],
        lambda x, y, b, g: torch.exp(-g * squared_distances(x, y)) @ b,
        **settings,
    )


def lazy_gauss(
    lazy: Any, x: torch.Tensor, y: torch.Tensor, b: torch.Tensor, g: torch.Tensor
) -> torch.Tensor:
    return (-lazy(g) * ((lazy(x[:, None]) - lazy(y[None])) ** 2).sum(-1)).exp() @ b


def batched_gauss(batches: int, count: int) -> Workload:
    def make_arguments() -> Tensors:
        x, y = (normal(batches * count, 3).view(batches, count, 3) for _ in range(2))
        return [x, y, torch.rand(batches, count, 1), torch.tensor([2.0])]

    return replace(
        gauss(count, count),
        make_arguments=make_arguments,
        dense=lambda x, y, b, g: torch.exp(-g * ((x[:, :, None] - y[:, None]) ** 2).sum(-1)) @ b,
    )


def sparse_gauss(blocks: int, block_size: int, kept: int) -> Workload:
    """Each block of rows meets `kept` blocks of columns, spread evenly."""
    count = blocks * block_size
    stride = blocks // kept

    def make_ranges() -> Tensors:
        spans = block_size * (torch.arange(blocks)[:, None] + torch.tensor([0, 1]))
        met = torch.arange(blocks)[:, None] % stride + stride * torch.arange(kept)
        return 2 * [spans, kept * torch.arange(1, blocks + 1), spans[met.flatten()]]

    def dense(x: torch.Tensor, y: torch.Tensor, b: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
        classes = torch.arange(count, device=x.device) // block_size % stride
        mask = classes[checked_rows(count)][:, None] == classes
        return (mask * torch.exp(-g * squared_distances(x, y))) @ b

    return replace(gauss(count, count), dense=dense, make_ranges=make_ranges)


def lse(
    rows: int, columns: int, dim: int = 3, points: Points = normal, p: float = 20, **settings: Any
) -> Workload:
    return Workload(
        "h-p*SqDist(x,y)/IntCst(2)",
        [f"x=Vi({dim})", f"y=Vj({dim})", "h=Vj(1)", "p=Pm(1)"],
        lambda: [
            points(rows, dim),
            points(columns, dim),
            torch.randn(columns, 1),
            torch.tensor([float(p)]),
        ],
        lambda x, y, h, p: (h.T - p * squared_distances(x, y) / 2).logsumexp(1, keepdim=True),
        {"reduction_op": "LogSumExp"},
        **settings,
    )


def knn(
    rows: int, columns: int, dim: int, k: int = 10, points: Points = normal, **settings: Any
) -> Workload:
    return Workload(
        "SqDist(x,y)",
        [f"x=Vi({dim})", f"y=Vj({dim})"],
        lambda: [points(rows, dim), points(columns, dim)],
        lambda x, y: squared_distances(x, y).topk(k, largest=False).indices,
        {"reduction_op": "ArgKMin", "opt_arg": k},
        **settings,
    )


def matern(count: int, dim: int, columns: int) -> Workload:
    def dense(x: torch.Tensor, y: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        r = (5 * squared_distances(x, y)).sqrt()
        return ((1 + r + r**2 / 3) * torch.exp(-r)) @ b

    r = "Sqrt(IntCst(5))*Norm2(x-y)"
    return Workload(
        f"(IntCst(1)+{r}+IntCst(5)*IntInv(3)*SqDist(x,y))*Exp(-{r})*b",
        [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({columns})"],
        lambda: [normal(count, dim), normal(count, dim), torch.rand(count, columns)],
        dense,
    )


def laplace(count: int, dim: int) -> Workload:
    return Workload(
        "Exp(-g*Sum(Abs(x-y)))*b",
        [f"x=Vi({dim})", f"y=Vj({dim})", "b=Vj(1)", "g=Pm(1)"],
        lambda: [normal(count, dim), normal(count, dim), torch.rand(count, 1), torch.tensor([0.2])],
        lambda x, y, b, g: torch.exp(-g * torch.cdist(x, y, p=1)) @ b,
    )


def attention(count: int, dim: int, **settings: Any) -> Workload:
    return Workload(
        "(q|k)",
        [f"q=Vi({dim})", f"k=Vj({dim})", f"v=Vj({dim})"],
        lambda: [normal(count, dim), torch.randn(count, dim), torch.randn(count, dim)],
        lambda q, k, v: (q @ k.T).softmax(1) @ v,
        {"reduction_op": "SumSoftMaxWeight", "formula2": "v"},
        other=dense_peers.attention,
        **settings,
    )


def knn_beside_topk(
    rows: int, columns: int, dim: int, k: int = 10, points: Points = normal
) -> Workload:
    return knn(rows, columns, dim, k, points, other=functools.partial(dense_peers.k_nearest, k=k))


def kmin(count: int, dim: int, k: int = 10, **settings: Any) -> Workload:
    return replace(
        knn(count, count, dim, k, **settings),
        dense=lambda x, y: squared_distances(x, y).topk(k, largest=False).values,
        options={"reduction_op": "KMin", "opt_arg": k},
    )


def kmeans(rows: int, centroids: int, dim: int, points: Points = normal) -> Workload:
    nearest = knn(rows, centroids, dim, 1, points, other=dense_peers.nearest)
    return replace(nearest, options={"reduction_op": "ArgMin"})


def _poles(batches: int, count: int) -> torch.Tensor:
    return torch.stack([-0.1 - torch.rand(batches, count), 3 * torch.randn(batches, count)], -1)


def _complex_normal(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, dtype=torch.complex64)


def _across(z: torch.Tensor) -> torch.Tensor:
    """A complex j variable, as (batch, 1, N)."""
    return torch.view_as_complex(z).unsqueeze(-2)


def cauchy(batches: int, rows: int, columns: int, **settings: Any) -> Workload:
    def dense(z: torch.Tensor, v: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        z, v, w = torch.view_as_complex(z).unsqueeze(-1), _across(v), _across(w)
        return torch.view_as_real((v / (z - w) + v.conj() / (z - w.conj())).sum(-1) / 2)

    return Workload(
        "ComplexDivide(z*ComplexReal(v)-Real2Complex(Sum(v*w)),ComplexMult(z-w,z-Conj(w)))",
        ["z=Vi(2)", "v=Vj(2)", "w=Vj(2)"],
        lambda: [
            torch.view_as_real(3j * _complex_normal(1, rows)),
            torch.view_as_real(_complex_normal(batches, columns)),
            _poles(batches, columns),
        ],
        dense,
        **settings,
    )


def vandermonde(batches: int, rows: int, columns: int, **settings: Any) -> Workload:
    def dense(steps: torch.Tensor, v: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        powers = torch.exp(_across(x) * torch.view_as_complex(steps).unsqueeze(-1))
        return torch.view_as_real((_across(v) * powers).sum(-1))

    return Workload(
        "ComplexMult(v,ComplexExp(ComplexMult(x,l)))",
        ["l=Vi(2)", "v=Vj(2)", "x=Vj(2)"],
        lambda: [
            torch.view_as_real(torch.arange(rows).to(torch.complex64)[None]),
            torch.view_as_real(_complex_normal(batches, columns)),
            _poles(batches, columns) / 1000,
        ],
        dense,
        **settings,
    )


WORKLOADS = {
    "gauss3-100k": gauss(100_000, 100_000),
    "gauss3-1m": gauss(1_000_000, 1_000_000),
    "gauss3-10k": gauss(10_000, 10_000),
    "gauss3-100": gauss(100, 100),
    "gauss3-100-lazy": gauss(100, 100, lazy=lazy_gauss),
    "gauss3-grad": gauss(100_000, 100_000, gradients=(0, 1, 2)),
    "gauss3-f64": gauss(100_000, 100_000, dtype=torch.float64),
    "few-rows": gauss(100, 10_000_000),
    "matern-gp": matern(100_000, 8, 16),
    "lse3": lse(100_000, 100_000),
    "knn3": knn(100_000, 100_000, 3),
    "cauchy": cauchy(1024, 16384, 32),
    "cauchy-grad": cauchy(1024, 16384, 32, gradients=(1, 2)),
    "vandermonde": vandermonde(1024, 16384, 32),
    "vandermonde-grad": vandermonde(1024, 16384, 32, gradients=(1, 2)),
    "block-sparse": sparse_gauss(2000, 500, 20),
    "small-batches": batched_gauss(10_000, 50),
    "gauss64": gauss(50_000, 50_000, 64, other=dense_peers.gauss),
    "gauss784": gauss(20_000, 20_000, 784, other=dense_peers.gauss),
    "lse64": lse(50_000, 50_000, 64, other=dense_peers.lse),
    "lse64-fast": replace(
        lse(50_000, 50_000, 64), options={"reduction_op": "LogSumExp", "precision": "fast"}
    ),
    "attention-f32": attention(32768, 64),
    "attention-bf16": attention(32768, 64, dtype=torch.bfloat16),
    "knn128": knn_beside_topk(10_000, 1_000_000, 128),
    "kmeans": kmeans(1_000_000, 1000, 100),
    "gauss64-grad": gauss(50_000, 50_000, 64, gradients=(0, 1, 2)),
    "lse64-grad": lse(50_000, 50_000, 64, gradients=(0, 1, 2)),
    "matern32": matern(50_000, 32, 64),
    "laplace256": laplace(20_000, 256),
    "gauss64-blobs": gauss(50_000, 50_000, 64, blobs, other=dense_peers.gauss),
    "gauss64-patches": gauss(50_000, 50_000, 64, patches, 0.2, other=dense_peers.gauss),
    "gauss64-patches-narrow": gauss(50_000, 50_000, 64, patches, 20, other=dense_peers.gauss),
    "gauss64-patches-grad": gauss(50_000, 50_000, 64, patches, 0.2, gradients=(0, 1, 2)),
    "gauss784-blobs": gauss(20_000, 20_000, 784, blobs, other=dense_peers.gauss),
    "lse64-patches": lse(50_000, 50_000, 64, patches, 1, other=dense_peers.lse),
    "knn64-patches": knn_beside_topk(10_000, 500_000, 64, points=patches),
    "knn128-blobs": knn_beside_topk(10_000, 1_000_000, 128, points=blobs),
    "knn128-k100": knn_beside_topk(10_000, 1_000_000, 128, 100),
    "knn128-k256": knn_beside_topk(2_000, 200_000, 128, 256),
    "knn128-k1024": knn_beside_topk(2_000, 200_000, 128, 1024),
    "knn768-1query": knn_beside_topk(1, 1_000_000, 768),
    "knn768-16queries": knn_beside_topk(16, 1_000_000, 768),
    "kmeans-patches": kmeans(500_000, 1000, 64, patches),
    "kmeans128-blobs": kmeans(1_000_000, 1000, 128, blobs),
    "kmeans-10": kmeans(1_000_000, 10, 128),
    "gauss64-f64": gauss(30_000, 30_000, 64, dtype=torch.float64, other=dense_peers.gauss),
    "gauss784-f64": gauss(20_000, 20_000, 784, dtype=torch.float64, other=dense_peers.gauss),
    "kmin128-grad": kmin(50_000, 128, gradients=(0, 1)),
    "attention-f32-grad": attention(32_000, 64, gradients=(0, 1, 2)),
    "attention-bf16-grad": attention(32_000, 64, gradients=(0, 1, 2), dtype=torch.bfloat16),
    "cpu-gauss3": gauss(20_000, 20_000, device="cpu"),
    "cpu-lse3": lse(20_000, 20_000, device="cpu"),
    "cpu-knn64": knn(5_000, 20_000, 64, device="cpu"),
    "cpu-cauchy": cauchy(256, 4096, 32, device="cpu"),
}
