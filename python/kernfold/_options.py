"""The options of one call, which its derivatives inherit."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from kernfold import _core
from kernfold._arrays import as_integer, is_jax_tracer
from kernfold._core import Backend
from kernfold._errors import ArgumentError
from kernfold._routine import Routine
from kernfold._sparsity import Place, Snapshot, checked_pairs, checked_ranges, traced_ranges

_GPU_NAMES = [f"GPU_{axes}D{where}" for axes in "12" for where in ("", "_device", "_host")]
_BACKENDS = {"auto": Backend.AUTO, "CPU": Backend.CPU} | dict.fromkeys(
    ["GPU", *_GPU_NAMES], Backend.GPU
)

Operator = Callable[[Routine, Sequence[Any]], Sequence[Any]]


@dataclasses.dataclass(slots=True, eq=False)
class Options:
    backend: Backend = Backend.AUTO
    gpu: int = -1
    ranges: _core.Ranges | None = None
    pairs: _core.PairList | None = None
    pair_indices: Sequence[Any] = ()
    """(i, j), by which the gradients of listed pairs are added up."""
    operator: Operator | None = None
    """Stands in for the launch, in a graph of torch.compile or over ranks."""
    operator_for_pairs: Callable[[Sequence[Any]], Operator] | None = None
    """Gives that operator for other `pair_indices`."""
    branch: Callable[[], Options] | None = None
    """Gives each call and each of its derivatives options of its own."""
    snapshots: tuple[Snapshot, ...] = ()
    """Of ranges or pairs that lie on a GPU."""
    traced_ranges: Sequence[Any] = ()
    """The six arrays, in place of `ranges`, if JAX traces any."""
    is_plain: bool = False
    """Whether it is known to set nothing but the backend."""

    def for_arrays_on(self, place: Place | None) -> Options:
        """The indices must be on the host, unless they share the arrays' library and GPU."""
        if all(snapshot.place == place for snapshot in self.snapshots):
            return self
        moved = dataclasses.replace(self, snapshots=())
        for snapshot in self.snapshots:
            if len(arrays := snapshot.on_host()) == 2:
                moved.pairs = checked_pairs(arrays)[0]
            else:
                moved.ranges = checked_ranges(arrays)[0]
        return moved

    def for_pairs(self, slab: slice, place: Place) -> Options:
        """For a part of the listed pairs, and arrays in that place."""
        part = dataclasses.replace(self.for_arrays_on(place), snapshots=())
        part.pair_indices = [indices[slab] for indices in self.pair_indices]
        if part.pairs is not None:
            part.pairs = part.pairs.window(slab.start, slab.stop)
        if part.operator_for_pairs is not None:
            part.operator = part.operator_for_pairs(part.pair_indices)
        return part


SpareAxes = Sequence[tuple[int, int]]
"""Arguments by position, each with an axis of size 1 that the call is to ignore. Making a view
without it costs a tenth of a small call."""


def without_spare_axes(args: Sequence[Any], spare_axes: SpareAxes) -> list[Any]:
    squeezed = list(args)
    for position, axis in spare_axes:
        squeezed[position] = squeezed[position].squeeze(axis)
    return squeezed


PLAIN_OPTIONS = {name: Options(backend, is_plain=True) for name, backend in _BACKENDS.items()}


def call_options(backend: str, device_id: int | None, ranges: Any, pairs: Any) -> Options:
    if backend not in _BACKENDS:
        raise ArgumentError(f"backend: expected one of {', '.join(_BACKENDS)}, got {backend!r}")
    if ranges is None and pairs is None and device_id in (-1, None):
        return PLAIN_OPTIONS[backend]
    options = Options(_BACKENDS[backend])
    if device_id is not None:
        options.gpu = as_integer(device_id, "device_id")
    if isinstance(ranges, tuple | list) and any(map(is_jax_tracer, ranges)):
        options.traced_ranges = traced_ranges(ranges)
    elif ranges is not None:
        options.ranges, options.snapshots = checked_ranges(ranges)
    if pairs is not None:
        options.pairs, options.pair_indices, snapshots = checked_pairs(pairs)
        options.snapshots += snapshots
    return options
