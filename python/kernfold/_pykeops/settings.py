"""The switches of pykeops's top level and of its config module."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from kernfold import _core
from kernfold._errors import warn

gpu_allowed = True
"""A program turns the GPU off by assigning False to pykeops.config.gpu_available."""


class _ToStandardOutput(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"[kernfold] {record.getMessage()}", file=sys.stdout)


_handler = _ToStandardOutput()


def backend_for(backend: str, args: Sequence[Any]) -> str:
    if gpu_allowed or backend != "auto" or any(getattr(arg, "is_cuda", False) for arg in args):
        return backend
    return "CPU"


def print_progress(shown: bool) -> None:
    logger = logging.getLogger("kernfold")
    if shown:
        logger.addHandler(_handler)
        logger.setLevel(logging.INFO)
    elif _handler in logger.handlers:
        logger.removeHandler(_handler)
        logger.setLevel(logging.NOTSET)


def get_build_folder() -> str:
    """The folder of the cache."""
    return os.fsdecode(_core.cache_folder())


def set_build_folder(path: str | os.PathLike[str] | None = None) -> None:
    """Moves the cache for this process, and creates the folder. None restores the default."""
    if path is None:
        _core.set_cache_folder(os.fsencode(folder_of_environment()))
        return
    os.makedirs(os.path.expanduser(path), mode=0o755, exist_ok=True)
    _core.set_cache_folder(os.fsencode(path))


def folder_of_environment() -> str:
    """KEOPS_CACHE_FOLDER, unless kernfold's own variable is set."""
    return "" if os.environ.get("KERNFOLD_CACHE_DIR") else os.environ.get("KEOPS_CACHE_FOLDER", "")


def clean_pykeops(recompile_jit_binaries: bool = True) -> None:
    """Empties the cache. Other files in its folder are left alone."""
    for failure in _core.clear_cache():
        warn(f"cannot remove {failure}")
