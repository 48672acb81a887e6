"""Reductions of a formula over all pairs of points, compiled for the GPU or CPU at hand."""

from kernfold import _core
from kernfold._environment import KernelInfo, gpu_available, loaded_kernels
from kernfold._errors import (
    ArgumentError,
    DeviceError,
    Error,
    FormulaError,
    InternalError,
    KernfoldWarning,
)
from kernfold._genred import Genred

__version__: str = _core.version

__all__ = [
    "ArgumentError",
    "DeviceError",
    "Error",
    "FormulaError",
    "Genred",
    "InternalError",
    "KernelInfo",
    "KernfoldWarning",
    "gpu_available",
    "loaded_kernels",
]
