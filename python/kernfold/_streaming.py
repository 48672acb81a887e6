"""Controls for large and long calls on host arrays."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from kernfold import _core
from kernfold._arrays import as_integer, wrong_type
from kernfold._errors import ArgumentError


def memory_budget(device_id: int = 0) -> int:
    """The bytes of that GPU's memory that a call on host arrays may use.

    A call that needs more streams its arrays through in chunks. Unless the budget is set, it is
    three quarters of what is free; finding that out starts CUDA, and may raise DeviceError.
    """
    return _core.memory_budget(as_integer(device_id, "device_id"))


def set_memory_budget(size: int | None) -> None:
    """Sets the budget in bytes, for the later calls of every thread, on any GPU.

    None restores KERNFOLD_MEMORY_BUDGET, or the default.
    """
    if size is not None:
        try:
            size = operator.index(size)
        except TypeError:
            raise wrong_type("size", "a whole number of bytes, or None", size) from None
        if not 0 < size < 2**63:
            raise ArgumentError(f"size: expected from 1 to 2**63 - 1 bytes, or None, got {size}")
    _core.set_memory_budget(size)


@contextlib.contextmanager
def progress_bars() -> Iterator[None]:
    """Within it, each long call of this thread on host arrays shows a bar. It needs tqdm."""
    try:
        from tqdm.auto import tqdm
    except ImportError:
        raise ImportError("progress_bars needs tqdm: pip install tqdm") from None
    bar: Any = None

    def close() -> None:
        nonlocal bar
        if bar is not None:
            bar.close()
        bar = None

    def report(done: float) -> None:
        nonlocal bar
        if bar is not None and done < bar.n:  # its call was stopped, or has begun again on the CPU
            close()
        if bar is None:
            if done == 1:  # the call was short
                return
            layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
            bar = tqdm(desc="kernfold", total=1, initial=done, bar_format=layout)
        bar.n = done
        bar.refresh()
        if done == 1:
            close()

    previous = _core.exchange_progress_callback(report)
    try:
        yield
    finally:
        _core.exchange_progress_callback(previous)
        close()
