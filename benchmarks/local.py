"""Local work, where tiles are skipped, beside SciPy's k-d tree or on a GPU CuPy's.

Every time includes the sorting or the tree. Run it again with KERNFOLD_SKIP=0 for the dense times.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import data
import torch
from timing import describe_machine, median_milliseconds, parse_with_rows
from workloads import checked_rows

import kernfold

Tensor = torch.Tensor


@dataclass
class Case:
    ours: Callable[[], Tensor]
    error: Callable[[Tensor], float]
    tree: Callable[[], object] | None = None


def query_tree(x: Tensor, y: Tensor, k: int) -> object:
    if x.is_cuda:
        import cupy
        from cupyx.scipy.spatial import KDTree

        return KDTree(cupy.asarray(y)).query(cupy.asarray(x), k)
    from scipy.spatial import cKDTree

    # Its quicker build, which also copes with duplicates.
    tree = cKDTree(y.numpy(), balanced_tree=False, compact_nodes=False)
    return tree.query(x.numpy(), k, workers=-1)


def relative_error(
    result: Tensor, x: Tensor, y: Tensor, of_row: Callable[[Tensor], Tensor]
) -> float:
    """`of_row` takes one row's differences in float64."""
    rows, columns = checked_rows(len(x)).to(x.device), y.detach().double()
    exact = torch.stack([of_row(row - columns) for row in x.detach()[rows].double()])
    return float((result[rows].detach().double() - exact).norm() / exact.norm().clamp(min=1e-300))


def with_gradients(routine: Callable[..., Tensor], *arrays: Tensor) -> Callable[[], Tensor]:
    def call() -> Tensor:
        result = routine(*(array.requires_grad_() for array in arrays))
        torch.autograd.grad(result, arrays, torch.ones_like(result))
        return result

    return call


def xy(dim: int) -> list[str]:
    return [f"x=Vi({dim})", f"y=Vj({dim})"]


def neighbours(
    points: data.Points, count: int, device: str, k: int = 10, dim: int = 3, grad: bool = False
) -> Case:
    x, y = points(count, dim).to(device), points(count, dim).to(device)
    routine = kernfold.Genred("SqDist(x,y)", xy(dim), "KMin" if grad else "ArgKMin", 1, opt_arg=k)

    def error(result: Tensor) -> float:
        found = result
        if not grad:
            found = (x[:, None].double() - y[result.view(count, k)].double()).square().sum(-1)
        return relative_error(
            found, x, y, lambda d: d.square().sum(1).topk(k, largest=False).values
        )

    if grad:
        return Case(with_gradients(routine, x, y), error)
    return Case(partial(routine, x, y), error, partial(query_tree, x, y, k))


def chamfer(count: int, device: str) -> Case:
    x, y = data.sphere(count, 3).to(device), data.sphere(count, 3).to(device)
    to_y, to_x = (kernfold.Genred("SqDist(x,y)", xy(3), "Min", axis) for axis in (1, 0))
    return Case(
        with_gradients(lambda x, y: torch.cat([to_y(x, y), to_x(x, y)]), x, y),
        lambda result: relative_error(result, x, y, lambda d: d.square().sum(1).amin(0, True)),
        lambda: (query_tree(x.detach(), y.detach(), 1), query_tree(y.detach(), x.detach(), 1)),
    )


def gauss(
    points: data.Points,
    count: int,
    device: str,
    g: float = 5000,
    grad: bool = False,
    width: int = 1,
) -> Case:
    x, y, b = (a.to(device) for a in (points(count, 3), points(count, 3), torch.rand(count, width)))
    routine = kernfold.Genred(
        "Exp(-g*SqDist(x,y))*b", ["g=Pm(1)", *xy(3), f"b=Vj({width})"], axis=1
    )
    weights = b.double()
    return Case(
        with_gradients(partial(routine, g), x, y, b) if grad else partial(routine, g, x, y, b),
        lambda sums: relative_error(sums, x, y, lambda d: (-g * d.square().sum(1)).exp() @ weights),
    )


def sharp_lse(count: int, device: str) -> Case:
    x, y, h = (
        a.to(device) for a in (data.sphere(count, 3), data.sphere(count, 3), torch.randn(count, 1))
    )
    routine = kernfold.Genred("h-p*SqDist(x,y)", [*xy(3), "h=Vj(1)", "p=Pm(1)"], "LogSumExp", 1)
    return Case(
        partial(routine, x, y, h, 5000.0),
        lambda result: relative_error(
            result, x, y, lambda d: (h.double() - 5000 * d.square().sum(1, True)).logsumexp(0)
        ),
    )


def cutoff(count: int, device: str, r: float = 0.03) -> Case:
    x, y = data.cube(count, 3).to(device), data.cube(count, 3).to(device)
    routine = kernfold.Genred("ReLU(1-Norm2(x-y)/r)**3", [*xy(3), "r=Pm(1)"], axis=1)
    return Case(
        partial(routine, x, y, r),
        lambda sums: relative_error(
            sums, x, y, lambda d: ((1 - d.norm(dim=1, keepdim=True) / r).relu() ** 3).sum(0)
        ),
    )


def periodic(count: int, device: str, r: float = 0.03) -> Case:
    x = data.cube(count, 3).to(device)
    wrapped = "Mod(x-y,1,-0.5)"
    routine = kernfold.Genred(
        f"ReLU(1-SqNorm2({wrapped})/r**2)**2*{wrapped}", [*xy(3), "r=Pm(1)"], axis=1
    )

    def of_row(d: Tensor) -> Tensor:
        d = d - d.round()
        return (1 - d.square().sum(1) / r**2).relu().square() @ d

    return Case(partial(routine, x, x, r), lambda sums: relative_error(sums, x, x, of_row))


CASES: dict[str, Callable[[int, str], Case]] = {
    "knn3": partial(neighbours, data.cube),
    "knn3-normal": partial(neighbours, data.normal),
    "knn3-galaxy": partial(neighbours, data.galaxy),
    "knn3-colours": partial(neighbours, data.colours),
    "knn3-k100": partial(neighbours, data.cube, k=100),
    "knn2": partial(neighbours, data.cube, dim=2),
    "knn8-blobs": partial(neighbours, data.blobs, dim=8),
    "knn3-grad": partial(neighbours, data.cube, grad=True),
    "chamfer": chamfer,
    "narrow": partial(gauss, data.cube),
    "narrow-colours": partial(gauss, data.colours),
    "narrow-grad": partial(gauss, data.cube, grad=True),
    "narrow-wide": partial(gauss, data.cube, width=64),
    "narrow-wide-grad": partial(gauss, data.cube, width=64, grad=True),
    "narrow-wide-colours": partial(gauss, data.colours, width=64),
    "sharp-lse": sharp_lse,
    "cutoff": cutoff,
    "periodic": periodic,
    "wide": partial(gauss, data.normal, g=2),
}


def plot(times: dict[str, dict[int, float]], picture: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    for label, points in times.items():
        style = "s--" if label.endswith("tree") else "o-"
        axes.loglog(list(points), list(points.values()), style, label=label)
    axes.set(xlabel="points on each side", ylabel="ms")
    axes.set_title(describe_machine(), fontsize=8)
    axes.legend()
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--points", type=float, nargs="+", default=[2e5], help="on each side")
    parser.add_argument("--picture", type=Path, help="a plot of time against the points")
    options = parse_with_rows(parser, CASES)
    print(describe_machine(), "\n")
    print("| Row | Points | kernfold, ms | Error | k-d tree, ms | Speed-up |\n" + "|---" * 6 + "|")
    times: dict[str, dict[int, float]] = {}
    for name in options.rows:
        for count in map(int, options.points):
            torch.manual_seed(0)
            case = CASES[name](count, options.device)
            ours = times.setdefault(name, {})[count] = median_milliseconds(
                case.ours, options.device
            )
            peer = " |"
            if case.tree:
                tree = median_milliseconds(case.tree, options.device)
                times.setdefault(f"{name}, k-d tree", {})[count] = tree
                peer = f"{tree:.1f} | {tree / ours:.1f}"
            error = case.error(case.ours())
            print(f"| {name} | {count:,} | {ours:.1f} | {error:.0e} | {peer} |", flush=True)
    if options.picture:
        plot(times, options.picture)


if __name__ == "__main__":
    main()
