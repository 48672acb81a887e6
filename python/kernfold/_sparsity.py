"""Ranges and lists of pairs, from the user's arrays to the core's checked copies."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from kernfold import _core
from kernfold._arrays import is_tensor
from kernfold._errors import ArgumentError
from kernfold._routine import Pairs

Indices = NDArray[np.int64]
Made = TypeVar("Made")

_RANGE_NAMES = ("ranges_i", "slices_i", "redranges_j", "ranges_j", "slices_j", "redranges_i")


class _Recent(Generic[Made]):
    """What was made from the last few tuples of arrays, found again while they are unchanged.

    Reading a GPU's tensor would wait for the GPU, so its identity and version stand for it. Host
    memory can change unseen, so it is compared.
    """

    def __init__(self) -> None:
        self._entries: collections.deque[tuple[list[Any], Made]] = collections.deque(maxlen=8)

    def get(self, arrays: Sequence[Any], make: Callable[[list[Any]], Made]) -> Made:
        states = [self._state(array) for array in arrays]
        for known, made in self._entries.copy():
            if all(map(self._same, known, states)):
                return made
        states = [state.copy() if isinstance(state, np.ndarray) else state for state in states]
        made = make([state[0].cpu() if isinstance(state, tuple) else state for state in states])
        self._entries.appendleft((states, made))
        return made

    @staticmethod
    def _state(array: Any) -> Any:
        if not is_tensor(array):
            return None if array is None else np.asarray(array)
        if array.is_cuda and not array.is_inference():
            return array, array._version
        return array.numpy(force=True)

    @staticmethod
    def _same(a: Any, b: Any) -> bool:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return a[0] is b[0] and bool(a[1] == b[1])
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            return a.dtype == b.dtype and np.array_equal(a, b)
        return a is None and b is None


_recent_ranges: _Recent[_core.Ranges] = _Recent()
_recent_pairs: _Recent[Pairs] = _Recent()


def _indices(value: Any, name: str, *, spans: bool) -> Indices:
    array = np.asarray(value)
    if array.size == 0:
        return np.empty((0, 2) if spans else 0, np.int64)
    if array.dtype.kind not in "iu":
        got = "None" if value is None else array.dtype
        raise ArgumentError(f"{name}: expected an array of integers, got {got}")
    if array.ndim == 0 or array.shape[1:] != ((2,) if spans else ()):
        expected = "(count, 2)" if spans else "(count,)"
        raise ArgumentError(f"{name}: expected shape {expected}, got {array.shape}")
    return np.ascontiguousarray(array, np.int64)


def _half(arrays: list[Any], first: int) -> tuple[Indices, Indices, Indices] | None:
    if all(array is None for array in arrays[first : first + 3]):
        return None
    blocks, ends, intervals = (
        _indices(arrays[first + k], _RANGE_NAMES[first + k], spans=k != 1) for k in range(3)
    )
    return blocks, ends, intervals


def checked_ranges(ranges: Any) -> _core.Ranges:
    if not isinstance(ranges, tuple | list) or len(ranges) != len(_RANGE_NAMES):
        raise ArgumentError(f"ranges: expected the six arrays ({', '.join(_RANGE_NAMES)})")
    return _recent_ranges.get(ranges, lambda host: _core.Ranges(_half(host, 0), _half(host, 3)))


def checked_pairs(pairs: Any) -> Pairs:
    if not hasattr(pairs, "__len__") or len(pairs) != 2:
        raise ArgumentError("pairs: expected two arrays of indices, (i, j)")

    def make(host: list[Any]) -> Pairs:
        i, j = (_indices(indices, "pairs", spans=False) for indices in host)
        return Pairs(_core.PairList(i, j), i, j)

    return _recent_pairs.get(list(pairs), make)
