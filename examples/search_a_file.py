"""Finds nearest neighbours among the points of a file, which need not fit on the GPU or in RAM."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kernfold


def write_points(path: Path, count: int) -> NDArray[np.float32]:
    """Random points, as a memory-mapped array."""
    points = np.lib.format.open_memmap(path, "w+", np.float32, (count, 3))
    np.random.default_rng(0).standard_normal(dtype=np.float32, out=points)
    points.flush()
    return np.load(path, mmap_mode="r")


def nearest(
    queries: NDArray[np.float32], points: NDArray[np.float32], backend: str = "auto"
) -> NDArray[np.int64]:
    """For each query, the rows of its 5 nearest points."""
    search = kernfold.Genred("SqDist(x,y)", ["x=Vi(3)", "y=Vj(3)"], "ArgKMin", axis=1, opt_arg=5)
    return search(queries, points, backend=backend)


if __name__ == "__main__":
    kernfold.set_memory_budget(12_000_000)  # a tenth of the file
    with tempfile.TemporaryDirectory() as folder, kernfold.progress_bars():
        points = write_points(Path(folder) / "points.npy", 10_000_000)
        queries = np.array(points[::10_000])
        print("the first queries' neighbours:", nearest(queries, points)[:3], sep="\n")
