"""torch.vmap: the mapped axis becomes one more batch axis of the reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernfold import _shapes
from kernfold._routine import Routine


def mapped(
    call: Callable[[Sequence[Any]], Sequence[torch.Tensor]],
    routine: Routine,
    values: Sequence[Any],
    axes: Sequence[int | None],
    size: int,
    pairs: int | None,
) -> tuple[torch.Tensor, ...]:
    """`values[k]` is mapped along `axes[k]`, and each result along its first axis."""
    stacked = [
        value if not isinstance(value, torch.Tensor) else _mapped_axis_first(value, axis)
        for value, axis in zip(values, axes, strict=True)
    ]
    shapes = [tuple(getattr(value, "shape", ())[1:]) for value in stacked]
    # A gradient is summed over the axes that its argument lacks, and must not be over this one.
    differentiated = {like for _, _, like in routine.core.output_kinds()}
    for k, shape in enumerate(_shapes.in_full(routine, shapes)):
        if isinstance(stacked[k], torch.Tensor):
            stacked[k] = stacked[k].reshape(len(stacked[k]), *shape)
            if k in differentiated:
                stacked[k] = stacked[k].expand(size, *shape)
    results = call(stacked)
    return tuple(
        result.reshape(size, *shape)
        for result, shape in zip(
            results, _shapes.output_shapes(routine, shapes, pairs), strict=True
        )
    )


def _mapped_axis_first(tensor: torch.Tensor, axis: int | None) -> torch.Tensor:
    return tensor.unsqueeze(0) if axis is None else tensor.movedim(axis, 0)
