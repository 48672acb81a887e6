"""k-means, which never stores the distances from the points to the centres."""

import sys

import torch

import kernfold
from kernfold import Vi, Vj


def kmeans(points, centres, iterations=20):
    for _ in range(iterations):
        labels = Vi(points).sqdist(Vj(centres)).argmin(axis=1)[:, 0]
        counts = labels.bincount(minlength=len(centres))
        means = kernfold.cluster_centroids(points, labels, counts)
        centres = torch.where(counts[:, None] > 0, means, centres)
    return centres, labels


def main(picture=None):
    torch.manual_seed(0)
    points = torch.randn(50_000, 2, device="cuda" if torch.cuda.is_available() else "cpu")
    centres, labels = kmeans(points, points[:40])
    print(f"mean squared distance: {(points - centres[labels]).square().sum(1).mean():.4f}")
    if picture:
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(figsize=(4, 4), layout="constrained")
        axes.scatter(*points.cpu().T, c=labels.cpu() % 20, s=2, linewidths=0, cmap="tab20")
        axes.scatter(*centres.cpu().T, c="black", s=10)
        axes.set(title="k-means: 50,000 points, 40 centres", xlim=(-3.5, 3.5), ylim=(-3.5, 3.5))
        figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
