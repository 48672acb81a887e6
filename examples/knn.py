"""Classification by the k nearest neighbours, by brute force, on NumPy arrays."""

import sys

import numpy as np

from kernfold import Vi, Vj


def classify(queries, points, labels, k=15):
    """The majority among each query's neighbours, for labels of 0 and 1."""
    neighbours = Vi(queries).sqdist(Vj(points)).argKmin(k, axis=1)
    return labels[neighbours].mean(axis=1) > 0.5


def spirals(count, rng):
    labels, radii = rng.integers(2, size=count), rng.random(count) ** 0.5
    angles = 8 * radii + np.pi * labels
    points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return points + 0.07 * rng.normal(size=(count, 2)), labels


def main(picture=None):
    rng = np.random.default_rng(0)
    (points, labels), (queries, truth) = spirals(5000, rng), spirals(5000, rng)
    print(f"{np.mean(classify(queries, points, labels) == truth):.1%} of new points are right")
    if picture:
        import matplotlib.pyplot as plt

        side = np.linspace(-1.2, 1.2, 200)
        grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
        regions = classify(grid, points, labels).reshape(200, 200)
        figure, axes = plt.subplots(figsize=(4, 4), layout="constrained")
        axes.pcolormesh(side, side, regions, cmap="coolwarm", vmin=-1, vmax=2)
        axes.scatter(*points.T, c=labels, s=3, linewidths=0, cmap="coolwarm")
        axes.set(title="15 nearest neighbours", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2))
        figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
