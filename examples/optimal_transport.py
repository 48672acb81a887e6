"""Entropic optimal transport between two clouds, by Sinkhorn's iterations on the potentials."""

import math
import sys

import torch

from kernfold import Vi, Vj


def transport(x, y, blur=0.05, iterations=100):
    """Where each point of x goes on average, when all the points of a cloud weigh the same."""
    cost = Vi(x).sqdist(Vj(y)) / 2
    g = y.new_zeros(len(y), 1)
    for step in range(iterations):
        eps = max(0.9**step, blur**2)  # a number, so changing it compiles nothing
        f = -eps * (((Vj(g) - cost) / eps).logsumexp(axis=1) - math.log(len(y)))
        g = -eps * (((Vi(f) - cost) / eps).logsumexp(axis=0) - math.log(len(x)))
    return ((Vj(g) - cost) / eps).sumsoftmaxweight(Vj(y), axis=1)


def ring(count, inner, outer):
    radii = (inner**2 + (outer**2 - inner**2) * torch.rand(count)).sqrt()
    return torch.view_as_real(torch.polar(radii, 2 * math.pi * torch.rand(count)))


def main(picture=None):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = ring(2000, 0, 0.4).to(device), ring(2000, 0.8, 1).to(device)
    moved = transport(x, y)
    print(f"the points move by {(moved - x).norm(dim=1).mean():.3f} on average")
    if picture:
        import matplotlib.pyplot as plt

        x, moved = x.cpu(), moved.cpu()
        figure, axes = plt.subplots(figsize=(4, 4), layout="constrained")
        for points in (x, moved):
            axes.scatter(*points.T, c=x[:, 1].atan2(x[:, 0]), s=4, linewidths=0, cmap="twilight")
        axes.quiver(
            *x[:60].T, *(moved - x)[:60].T, angles="xy", scale_units="xy", scale=1, width=3e-3
        )
        axes.set(title="A disc, carried onto a ring", aspect="equal")
        figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
