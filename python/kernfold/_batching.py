"""vmap, of PyTorch and JAX: the mapped axis becomes one more batch axis of the reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from kernfold import _shapes
from kernfold._arrays import Array, is_array, is_tensor, library_of
from kernfold._routine import Routine


def mapped(
    call: Callable[[Sequence[Any]], Sequence[Array]],
    routine: Routine,
    values: Sequence[Any],
    axes: Sequence[int | None],
    size: int,
    pairs: int | None,
) -> tuple[Array, ...]:
    """`values[k]` is mapped along `axes[k]`, and each result along its first axis."""
    stacked = [
        _mapped_axis_first(value, axis) if is_array(value) else value
        for value, axis in zip(values, axes, strict=True)
    ]
    shapes = [tuple(getattr(value, "shape", ())[1:]) for value in stacked]
    # A gradient is summed over the axes that its argument lacks, and must not be over this one.
    differentiated = {like for _, _, like in routine.core.output_kinds()}
    for k, shape in enumerate(_shapes.in_full(routine, shapes)):
        if is_array(stacked[k]):
            stacked[k] = stacked[k].reshape((len(stacked[k]), *shape))
            if k in differentiated:
                stacked[k] = library_of(stacked[k]).broadcast_to(stacked[k], (size, *shape))
    results = call(stacked)
    return tuple(
        result.reshape((size, *shape))
        for result, shape in zip(
            results, _shapes.output_shapes(routine, shapes, pairs), strict=True
        )
    )


def _mapped_axis_first(array: Array, axis: int | None) -> Array:
    if axis is None:
        return array[None]
    if is_tensor(array):  # its moveaxis has no rule for an outer vmap
        return array.movedim(axis, 0)
    return library_of(array).moveaxis(array, axis, 0)
