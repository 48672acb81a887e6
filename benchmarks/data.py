"""The kinds of points that the benchmarks run on. Each call draws from one fixed distribution."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import torch

Points = Callable[[int, int], torch.Tensor]
"""Takes the number of points and their dimension."""


def normal(count: int, dim: int) -> torch.Tensor:
    return torch.randn(count, dim) / math.sqrt(dim)


def cube(count: int, dim: int) -> torch.Tensor:
    return torch.rand(count, dim)


def sphere(count: int, dim: int) -> torch.Tensor:
    """Of radius 0.5."""
    return torch.nn.functional.normalize(torch.randn(count, dim), dim=1) / 2


def galaxy(count: int, dim: int) -> torch.Tensor:
    """A dense core, and a tail that reaches a million times as far."""
    return 0.02 * torch.randn(count, dim) / torch.randn(count, 1).abs().clamp(min=1e-6)


def colours(count: int, dim: int) -> torch.Tensor:
    """Pixels of scikit-learn's photographs, in [0, 1]: clustered, and mostly duplicates."""
    pixels = _colour_photographs().flatten(0, 2)
    return pixels[torch.randint(len(pixels), (count,)), :dim].contiguous()


def blobs(count: int, dim: int) -> torch.Tensor:
    """Twenty tight clusters, as embeddings have."""
    centres = torch.randn(20, dim, generator=torch.Generator().manual_seed(dim), device="cpu")
    chosen = torch.randint(20, (count,))
    return (centres.to(chosen.device)[chosen] + 0.3 * torch.randn(count, dim)) / math.sqrt(dim)


def patches(count: int, dim: int) -> torch.Tensor:
    """Grey patches in [0, 1] of scikit-learn's photographs: a square, or the start of one."""
    side = math.isqrt(dim - 1) + 1
    windows = torch.as_tensor(_photographs()).unfold(1, side, 1).unfold(2, side, 1)
    corners = [torch.randint(size, (count,)) for size in windows.shape[:3]]
    return windows[tuple(corners)].flatten(1)[:, :dim].contiguous()


@functools.cache
def _photographs() -> torch.Tensor:
    return _colour_photographs().mean(-1)


@functools.cache
def _colour_photographs() -> torch.Tensor:
    from sklearn.datasets import load_sample_images

    return torch.from_numpy(np.stack(load_sample_images().images)).float() / 255
