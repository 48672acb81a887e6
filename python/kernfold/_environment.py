"""What the process has at hand: its GPUs, and the kernels it has loaded."""

import os
import sys
from typing import NamedTuple

from kernfold import _core

# NVIDIA's wheels may be in any folder that Python imports from.
_core.add_package_folders(
    [folder for folder in sys.path if os.path.isabs(folder) and folder.isprintable()]
)


class KernelInfo(NamedTuple):
    """A kernel that this process has loaded."""

    formula: str
    device: str
    architecture: str
    compiled: bool
    """False if it was found in the disk cache."""
    seconds: float
    """To compile or find it, and load it."""


def loaded_kernels() -> list[KernelInfo]:
    """The kernels that this process has loaded, oldest first."""
    return [KernelInfo(*fields) for fields in _core.loaded_kernels()]


def gpu_available(device_id: int = 0) -> bool:
    """Whether that GPU can be opened. Asking starts CUDA; `kernfold doctor` tells why not."""
    return _core.why_no_gpu(device_id) is None
