"""Times a Gaussian sum on the GPU beside pykeops, over odd sizes and dimensions."""

from __future__ import annotations

import argparse
import csv
import functools
import itertools
import sys
from pathlib import Path

import torch
from timing import describe_machine, import_pykeops, median_milliseconds
from workloads import checked_rows, gauss

import kernfold

SIZES = (101, 1_009, 10_007, 100_003, 1_000_003)
DIMS = (1, 2, 3, 5, 7, 11, 13, 16)
HIGH_DIMS = (8, 13, 16, 17, 23, 33, 47, 65, 97, 128, 129, 191, 257, 385, 513, 785, 1024)
HIGH_SHAPES = ((20_011, 20_011), (200_003, 101))
FIELDS = ("rows", "columns", "dim", "kernfold_ms", "pykeops_ms", "error")


def measure(table: Path, most_pairs: float, is_high: bool) -> None:
    libraries = kernfold, import_pykeops()
    dims, shapes = (HIGH_DIMS, HIGH_SHAPES) if is_high else (DIMS, itertools.product(SIZES, SIZES))
    print(describe_machine())
    with table.open("w", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(FIELDS)
        for dim, (rows, columns) in itertools.product(dims, shapes):
            if rows * columns > most_pairs:
                continue
            workload = gauss(rows, columns, dim)
            with torch.device("cuda"):
                x, *others = workload.make_arguments()
            calls = [
                functools.partial(
                    library.Genred(workload.formula, workload.aliases, axis=1), x, *others
                )
                for library in libraries
            ]
            sample = checked_rows(rows)
            expected = workload.dense(x[sample].double(), *(a.double() for a in others))
            error = float((calls[0]()[sample] - expected).norm() / expected.norm())
            times = [f"{median_milliseconds(call, 'cuda', batches=1):.3g}" for call in calls]
            writer.writerow([rows, columns, dim, *times, f"{error:.0e}"])


def plot(table: Path, picture: Path, is_high: bool) -> None:
    import matplotlib.pyplot as plt

    with table.open() as file:
        points = [{name: float(row[name]) for name in FIELDS} for row in csv.DictReader(file)]
    pairs = [point["rows"] * point["columns"] for point in points]
    dims = [point["dim"] for point in points]
    by_pairs, by_dim = (pairs, "pairs, M times N"), (dims, "D")
    (across, name), (colours, legend) = (by_dim, by_pairs) if is_high else (by_pairs, by_dim)
    ours = [point["kernfold_ms"] for point in points]
    gains = [point["pykeops_ms"] / point["kernfold_ms"] for point in points]
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for axis, values, label in zip(
        axes, (ours, gains), ("kernfold, ms", "times faster than pykeops"), strict=True
    ):
        dots = axis.scatter(across, values, c=colours, s=12, cmap="copper")
        axis.set(xscale="log", yscale="log", xlabel=name, ylabel=label)
    axes[1].axhline(1, color="grey", linewidth=1)
    figure.colorbar(dots, label=legend)
    figure.savefig(picture, dpi=90)
    worst = max(point["error"] for point in points)
    print(f"{len(points)} points, {min(gains):.2f} to {max(gains):.0f} times faster; error {worst}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the CSV file of the times")
    parser.add_argument("--picture", type=Path, help="where to plot them")
    parser.add_argument("--plot-only", action="store_true", help="read the table; time nothing")
    parser.add_argument("--most-pairs", type=float, default=float("inf"))
    parser.add_argument("--high", action="store_true", help="D from 8 to 1,024, for two shapes")
    options = parser.parse_args()
    if not options.plot_only:
        if not torch.cuda.is_available():
            print("The sweep needs a GPU.", file=sys.stderr)
            return
        measure(options.table, options.most_pairs, options.high)
    if options.picture:
        plot(options.table, options.picture, options.high)


if __name__ == "__main__":
    main()
