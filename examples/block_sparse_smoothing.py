"""Gaussian smoothing of scattered data, which skips the pairs of cells that are far apart."""

import sys

import torch

import kernfold
from kernfold import Vi, Vj


def smooth(points, signal, sigma):
    """Returns the smoothed signal, and which pairs of cells were computed."""
    cell = 4 * sigma
    labels = kernfold.grid_cluster(points, cell)
    cells, centroids, _ = kernfold.cluster_ranges_centroids(points, labels)
    corners = (centroids / cell).floor()
    keep = (corners[:, None] - corners).abs().amax(-1) <= 1  # every pair within 4 sigma, and more

    indices = torch.arange(len(points), device=points.device)
    (points, signal, order), _ = kernfold.sort_clusters((points, signal, indices), labels)
    K = (-Vi(points).sqdist(Vj(points)) / (2 * sigma**2)).exp()
    K.ranges = kernfold.from_matrix(cells, cells, keep)
    return (K @ signal / K.sum(axis=1)[:, 0])[order.argsort()], keep


def main(picture=None):
    torch.manual_seed(0)
    points = torch.rand(40_000, 2, device="cuda" if torch.cuda.is_available() else "cpu")
    clean = (20 * points.norm(dim=1)).sin()
    noisy = clean + torch.randn_like(clean)
    smoothed, keep = smooth(points, noisy, sigma=0.02)
    print(f"{keep.float().mean():.1%} of the pairs of cells were computed")
    print(f"the error fell from {(noisy - clean).std():.2f} to {(smoothed - clean).std():.2f}")
    if picture:
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(1, 3, figsize=(7.5, 2.7), layout="constrained")
        for panel, values, title in [(axes[0], noisy, "Noisy"), (axes[2], smoothed, "Smoothed")]:
            panel.scatter(*points.cpu().T, c=values.cpu(), s=2, linewidths=0, vmin=-2, vmax=2)
            panel.set(title=title, aspect="equal", xlim=(0, 1), ylim=(0, 1))
        axes[1].imshow(keep.cpu().numpy(), cmap="binary")
        axes[1].set(title="Pairs of cells")
        figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
