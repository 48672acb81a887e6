"""Mean-shift of a photograph's colours, and nearest-neighbour classification of digits."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image
from sklearn.neighbors import KNeighborsClassifier

import kernfold


@contextlib.contextmanager
def reported(title: str) -> Iterator[None]:
    print(f"\n{title}")
    known, began = len(kernfold.loaded_kernels()), time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    for kernel in kernfold.loaded_kernels()[known:]:
        origin = "compiled" if kernel.compiled else "found in the cache"
        print(f"  {kernel.formula}")
        print(f"  on {kernel.device}, for {kernel.architecture}: ", end="")
        print(f"{origin} in {1e3 * kernel.seconds:.0f} ms")
    print(f"  {seconds:.3f} s in all")


def mean_shift(backend: str, stride: int, picture: Path) -> None:
    """Moves each pixel's colour uphill on the density of the photograph's colours."""
    photograph = load_sample_image("china.jpg")
    colours = photograph.reshape(-1, 3).astype(np.float32) / 255
    samples, steps, bandwidth = colours[::stride], 8, 0.06
    weighted_mean = kernfold.Genred(
        "-SqDist(x,y)/(2*s**2)",
        ["x=Vi(3)", "y=Vj(3)", "s=Pm(1)"],
        "SumSoftMaxWeight",
        axis=1,
        formula2="y",
    )
    with reported(f"Mean-shift: {steps} steps of {len(colours):,} x {len(samples):,} pairs"):
        for _ in range(steps):
            colours = weighted_mean(colours, samples, bandwidth, backend=backend)
    shifted = (255 * colours).round().astype(np.uint8).reshape(photograph.shape)
    picture.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack([photograph, shifted])).save(picture)
    print(f"  saved {picture}")


def classify_digits(backend: str) -> None:
    images, labels = load_digits(return_X_y=True)
    # The pixels are integers, so distances tie; a little noise leaves one right answer.
    images = images + np.random.default_rng(0).normal(scale=1e-3, size=images.shape)
    train, test, k = slice(0, 1200), slice(1200, None), 5
    nearest = kernfold.Genred("SqDist(x,y)", ["x=Vi(64)", "y=Vj(64)"], "ArgKMin", axis=1, opt_arg=k)
    with reported(f"Digits: {k} nearest neighbours in 64 dimensions"):
        neighbours = nearest(images[test], images[train], backend=backend)
    predicted = np.eye(10)[labels[train][neighbours]].sum(axis=1).argmax(axis=1)

    peer = KNeighborsClassifier(k).fit(images[train], labels[train])
    same_neighbours = np.array_equal(neighbours, peer.kneighbors(images[test])[1])
    if not same_neighbours or not np.array_equal(predicted, peer.predict(images[test])):
        sys.exit("  the result differs from scikit-learn's")
    accuracy = np.mean(predicted == labels[test])
    print(f"  {accuracy:.1%} right, with the same neighbours as scikit-learn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("mean_shift.png"))
    parser.add_argument("--stride", type=int, help="estimate the density from one pixel in so many")
    options = parser.parse_args()
    backend = "GPU" if kernfold.gpu_available() else "CPU"
    print(f"kernfold {kernfold.__version__}, on the {backend}")
    mean_shift(backend, options.stride or (1 if backend == "GPU" else 53), options.picture)
    classify_digits(backend)


if __name__ == "__main__":
    main()
