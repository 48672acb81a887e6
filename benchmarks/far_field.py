"""Long-range sums with a tolerance: their time, and their error against float64 on some rows."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import data
import torch
from timing import describe_machine, median_milliseconds, parse_with_rows

import kernfold

Tensor = torch.Tensor
CHECKED_ROWS = 256


@dataclass
class Case:
    formula: str
    terms: Callable[[Tensor, Tensor], Tensor]
    """From one row's differences and their squared norms."""
    points: data.Points = data.cube
    dim: int = 3
    weights: Callable[[int, int], Tensor] = torch.randn
    has_gradients: bool = False


def coulomb(_: Tensor, squares: Tensor) -> Tensor:
    return torch.where(squares > 0, squares.rsqrt(), 0)


COULOMB = "Rsqrt(SqDist(x,y))*b"
CASES = {
    "coulomb": Case(COULOMB, coulomb),
    "coulomb-galaxy": Case(COULOMB, coulomb, data.galaxy),
    "coulomb-colours": Case(COULOMB, coulomb, data.colours),
    "coulomb-grad": Case(COULOMB, coulomb, has_gradients=True),
    "gravity": Case(
        "Rsqrt(SqDist(x,y)+1e-4)**3*(y-x)*b",
        lambda d, squares: -d * (squares + 1e-4) ** -1.5,
        data.galaxy,
        weights=torch.rand,
    ),
    "wide-gauss": Case("Exp(-2*SqDist(x,y))*b", lambda _, s: (-2 * s).exp(), data.normal),
    "t-sne": Case(
        "Square(1/(1+2500*SqDist(x,y)))*(x-y)*b",
        lambda d, squares: d / (1 + 2500 * squares) ** 2,
        data.blobs,
        dim=2,
        weights=torch.ones,
    ),
    "waves": Case(
        "Cos(20*Norm2(x-y))*Rsqrt(SqDist(x,y))*b",
        lambda d, squares: (20 * squares.sqrt()).cos() * coulomb(d, squares),
    ),
    "jump": Case("Where(SqDist(x,y)<0.5,b,0)", lambda _, squares: (squares < 0.5).double()),
}


def measure(case: Case, count: int, tolerance: float, device: str) -> tuple[float, float]:
    torch.manual_seed(0)
    arrays = [case.points(count, case.dim), case.points(count, case.dim), case.weights(count, 1)]
    x, y, b = arrays = [array.to(device).requires_grad_(case.has_gradients) for array in arrays]
    aliases = [f"x=Vi({case.dim})", f"y=Vj({case.dim})", "b=Vj(1)"]
    routine = kernfold.Genred(case.formula, aliases, axis=1, tolerance=tolerance)
    results = []

    def call() -> None:
        results[:] = [routine(x, y, b)]
        if case.has_gradients:
            torch.autograd.grad(results[0], arrays, b)

    milliseconds = median_milliseconds(call, device)
    with torch.no_grad():
        rows, columns, weights = torch.randint(count, (CHECKED_ROWS,)), y.double(), b.double()
        differences = (row - columns for row in x[rows].double())
        exact = torch.cat([weights.T @ case.terms(d, d.square().sum(1, True)) for d in differences])
        return milliseconds, float((results[0][rows] - exact).norm() / exact.norm())


def plot(curves: dict[str, list[tuple[float, float]]], title: str, picture: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    for label, points in curves.items():
        axes.loglog(*zip(*points, strict=True), "o-", label=label)
    axes.set(xlabel="ms", ylabel="relative L2 error")
    axes.set_title(title, fontsize=8)
    axes.legend()
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--points", type=float, nargs="+", help="on each side: 1e6 on a GPU, or else 2e5"
    )
    parser.add_argument(
        "--tolerances", type=float, nargs="+", default=[1e-3, 1e-5], help="0: exact"
    )
    parser.add_argument("--picture", type=Path, help="a plot of error against time")
    options = parse_with_rows(parser, CASES)
    print(describe_machine(), "\n")
    print("| Row | Points | Tolerance | ms | Error |\n" + "|---" * 5 + "|")
    curves: dict[str, list[tuple[float, float]]] = {}
    for name in options.rows:
        for count in map(int, options.points or [2e5 if options.device == "cpu" else 1e6]):
            run = partial(measure, CASES[name], count, device=options.device)
            for tolerance in sorted(options.tolerances, reverse=True):
                time, error = run(tolerance)
                curves.setdefault(f"{name}, {count:,} points", []).append((time, error))
                shown = f"{time:.0f}" if time >= 100 else f"{time:.1f}"
                print(f"| {name} | {count:,} | {tolerance:g} | {shown} | {error:.0e} |", flush=True)
    if options.picture:
        plot(curves, describe_machine(), options.picture)


if __name__ == "__main__":
    main()
