"""The dense helpers of pykeops.numpy.utils and pykeops.torch.utils, for either library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import kernfold
from kernfold._arrays import Array, library_of
from kernfold._errors import ArgumentError

__all__ = [
    "WarmUpGpu",
    "chain_rules",
    "differences",
    "grad_np_kernel",
    "log_np_kernel",
    "log_sum_exp",
    "np_kernel",
    "np_kernel_sphere",
    "squared_distances",
    "torch_kernel",
]


def squared_distances(x: Array, y: Array) -> Array:
    """The (M, N) matrix of squared distances."""
    return ((x[:, None] - y[None]) ** 2).sum(-1)


def differences(x: Array, y: Array) -> Array:
    """x[i] - y[j], as (D, M, N)."""
    return x.T[:, :, None] - y.T[:, None, :]


def log_sum_exp(mat: Array, axis: int = 0) -> Array:
    """log(sum(exp(mat))) along an axis, without overflow."""
    return np.logaddexp.reduce(mat, axis) if isinstance(mat, np.ndarray) else mat.logsumexp(axis)


def log_np_kernel(x: Array, y: Array, s: Any, kernel: str) -> Array:
    """The logarithm of `np_kernel`."""
    q, library = squared_distances(x, y) / s**2, library_of(x)
    return _chosen(
        kernel,
        gaussian=lambda: -q,
        laplacian=lambda: -library.sqrt(q),
        cauchy=lambda: -library.log1p(q),
        inverse_multiquadric=lambda: -library.log1p(q) / 2,
    )


def np_kernel(x: Array, y: Array, s: Any, kernel: str) -> Array:
    """The (M, N) matrix of a radial kernel of scale `s`."""
    return library_of(x).exp(log_np_kernel(x, y, s, kernel))


torch_kernel = np_kernel


def grad_np_kernel(x: Array, y: Array, s: Any, kernel: str) -> Array:
    """The derivative of `np_kernel` with respect to the squared distance."""
    values = np_kernel(x, y, s, kernel)
    return _chosen(
        kernel,
        gaussian=lambda: -values / s**2,
        laplacian=lambda: -values / (2 * s * squared_distances(x, y) ** 0.5),
        cauchy=lambda: -(values**2) / s**2,
        inverse_multiquadric=lambda: -(values**3) / (2 * s**2),
    )


def np_kernel_sphere(nalpha: Array, nbeta: Array, s: Any, kernel: str) -> Array:
    """The (M, N) matrix of a kernel between unit vectors."""
    cosines, library = nalpha @ nbeta.T, library_of(nalpha)
    return _chosen(
        kernel,
        linear=lambda: cosines,
        binet=lambda: cosines**2,
        gaussian_oriented=lambda: library.exp((2 * cosines - 2) / s**2),
        gaussian_unoriented=lambda: library.exp((2 * cosines**2 - 2) / s**2),
    )


def chain_rules(q: Array, ax: Array, by: Array, Aa: Array, p: Array) -> Array:
    """The gradient in `ax` of sum(q * (K @ p)), where `Aa` is `grad_np_kernel(ax, by, ...)`."""
    weights = 2 * Aa * (q @ p.T)
    return weights.sum(1)[:, None] * ax - weights @ by


def WarmUpGpu() -> None:
    """Starts CUDA, if there is a GPU, so that a later timing leaves that out."""
    kernfold.gpu_available()


def _chosen(kernel: str, **choices: Callable[[], Array]) -> Array:
    if kernel not in choices:
        raise ArgumentError(f"kernel: expected one of {', '.join(choices)}, got {kernel!r}")
    return choices[kernel]()
