"""Times a Gaussian sum on the GPU beside its peers, over odd sizes and dimensions."""

from __future__ import annotations

import argparse
import csv
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import dense_peers
import torch
from data import blobs, normal, patches
from timing import describe_machine, import_pykeops, median_milliseconds
from workloads import checked_rows, gauss

import kernfold

SIZES = (101, 1_009, 10_007, 100_003, 1_000_003)
DIMS = (1, 2, 3, 5, 7, 11, 13, 16)
HIGH_DIMS = (8, 13, 16, 17, 23, 33, 47, 65, 97, 128, 129, 191, 257, 385, 513, 785, 1024)
HIGH_SHAPES = ((20_011, 20_011), (200_003, 101))
DATA = {"normal": normal, "blobs": blobs, "patches": patches}


class Case(NamedTuple):
    rows: int
    columns: int
    dim: int
    data: str


def cases(is_high: bool) -> Iterator[Case]:
    if is_high:
        for dim, shape, data in itertools.product(HIGH_DIMS, HIGH_SHAPES, DATA):
            yield Case(*shape, dim, data)
    else:
        for dim, rows, columns in itertools.product(DIMS, SIZES, SIZES):
            yield Case(rows, columns, dim, "normal")


def measure_case(case: Case, pykeops: ModuleType, is_high: bool) -> dict[str, str]:
    # Patches are not scaled with D, so the kernel is: it has g = 0.2 for 8 x 8 pixels.
    g = 12.8 / case.dim if case.data == "patches" else 2
    workload = gauss(case.rows, case.columns, case.dim, DATA[case.data], g)
    with torch.device("cuda"):
        x, *others = workload.make_arguments()
    routines: dict[str, Callable[..., torch.Tensor]] = {
        name: library.Genred(workload.formula, workload.aliases, axis=1)
        for name, library in (("kernfold", kernfold), ("pykeops", pykeops))
    }
    if is_high:
        routines["pytorch"] = dense_peers.gauss
    sample = checked_rows(case.rows)
    expected = workload.dense(x[sample].double(), *(a.double() for a in others))
    error = float((routines["kernfold"](x, *others)[sample] - expected).norm() / expected.norm())
    times = {
        f"{name}_ms": median_milliseconds(functools.partial(routine, x, *others), "cuda", batches=1)
        for name, routine in routines.items()
    }
    return {name: f"{time:.3g}" for name, time in times.items()} | {"error": f"{error:.0e}"}


def measure(table: Path, chosen: Iterable[Case], is_high: bool) -> None:
    pykeops = import_pykeops()
    print(describe_machine())
    with table.open("w", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, case in enumerate(chosen):
            point = case._asdict() | measure_case(case, pykeops, is_high)
            if number == 0:
                writer.writerow(point)
            writer.writerow(point.values())


Times = dict[Case, float]


def read_column(table: Path, name: str) -> Times:
    with table.open() as file:
        return {
            Case(int(row["rows"]), int(row["columns"]), int(row["dim"]), row["data"]): float(
                row[name]
            )
            for row in csv.DictReader(file)
        }


def compare(table: Path, is_high: bool) -> dict[str, Times]:
    """Our times and their ratios to others, by the label of each."""
    ours = read_column(table, "kernfold_ms")
    curves = {"kernfold, ms": ours}
    for peer in ("pykeops", "PyTorch") if is_high else ("pykeops",):
        theirs = read_column(table, f"{peer.lower()}_ms")
        curves[f"times faster than {peer}"] = {case: theirs[case] / ours[case] for case in ours}
    if is_high:
        curves["time over that on noise"] = {
            case: ours[case] / ours[case._replace(data="normal")] for case in ours
        }
    return curves


def plot(curves: dict[str, Times], picture: Path, is_high: bool) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        len(curves) // 2, 2, figsize=(9, 1.8 * len(curves)), layout="constrained"
    )
    for number, (axis, (label, values)) in enumerate(zip(axes.flat, curves.items(), strict=True)):
        axis.set(xscale="log", yscale="log", ylabel=label)
        axis.set_xlabel("D" if is_high else "pairs, M times N")
        if number > 0:
            axis.axhline(1, color="grey", linewidth=1)
        if not is_high:
            pairs, dims = zip(
                *((case.rows * case.columns, case.dim) for case in values), strict=True
            )
            dots = axis.scatter(pairs, list(values.values()), c=dims, s=12, cmap="copper")
            continue
        for (colour, data), (dashes, shape) in itertools.product(
            enumerate(DATA), zip(("-", "--"), HIGH_SHAPES, strict=True)
        ):
            line = [case for case in values if case[:2] == shape and case.data == data]
            axis.plot(
                [case.dim for case in line],
                [values[case] for case in line],
                f"C{colour}.{dashes}",
                label="{}, {:,} x {:,}".format(data, *shape),
            )
    if is_high:
        axes.flat[0].legend(fontsize="small")
    else:
        figure.colorbar(dots, label="D")
    figure.savefig(picture, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the CSV file of the times")
    parser.add_argument("--picture", type=Path, help="where to plot them")
    parser.add_argument("--plot-only", action="store_true", help="read the table; time nothing")
    parser.add_argument("--most-pairs", type=float, default=float("inf"))
    parser.add_argument(
        "--high",
        action="store_true",
        help="D from 8 to 1,024, for two shapes and three kinds of data, beside PyTorch too",
    )
    options = parser.parse_args()
    if not options.plot_only:
        if not torch.cuda.is_available():
            print("The sweep needs a GPU.", file=sys.stderr)
            return
        chosen = [c for c in cases(options.high) if c.rows * c.columns <= options.most_pairs]
        measure(options.table, chosen, options.high)
    curves = compare(options.table, options.high)
    errors = read_column(options.table, "error").values()
    print(f"{len(errors)} points, with errors of at most {max(errors)}")
    for label, values in curves.items():
        print(f"{label}: {min(values.values()):.3g} to {max(values.values()):.3g}")
    if options.picture:
        plot(curves, options.picture, options.high)


if __name__ == "__main__":
    main()
