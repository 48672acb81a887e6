"""The gradient of listed pairs comes for each pair, so a long list is taken a slab at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from kernfold import _shapes
from kernfold._routine import PAIR, Routine

LEAST_ELEMENTS = 2**23
"""That a slab's gradients may have. They may always have as many as the arguments."""


def slabs(reverse: Routine, values: Sequence[Any], pairs: int) -> list[slice]:
    shapes = [tuple(getattr(value, "shape", ())) for value in values]
    batch = math.prod(
        map(max, zip(*(shape[:-2] for shape in _shapes.in_full(reverse, shapes)), strict=True))
    )
    each = batch * sum(math.prod(trailing) for trailing in reverse.trailing_shapes)
    budget = max(LEAST_ELEMENTS, sum(map(math.prod, shapes)))
    if each * pairs <= budget:
        return [slice(0, pairs)]
    length = max(1, budget // each)
    return [slice(begin, min(pairs, begin + length)) for begin in range(0, pairs, length)]


def arguments_of(slab: slice, reverse: Routine, values: Sequence[Any]) -> list[Any]:
    return [
        value[..., slab, :] if category == PAIR else value
        for value, category in zip(values, reverse.categories, strict=True)
    ]
