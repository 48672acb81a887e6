"""The gradient of listed pairs comes for each pair, so a long list is summed a slab at a time.

Left to itself, a framework would differentiate that sum by gathering its cotangent for all pairs.
Here a cotangent is a tangent of its argument instead, which kernels read where it lies.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from kernfold import _shapes
from kernfold._core import Step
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


@dataclass(frozen=True)
class Gradients:
    """Of some inputs. Its values are the routine's arguments, then some outputs' upstreams."""

    routine: Routine
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def reverse(self) -> Routine:
        """The gradients of the pairs are added afterwards, so 16 bits would round each term."""
        return self.routine.then(Step.REVERSE, self.inputs, self.outputs).for_wider_arguments()

    def pull_back(
        self,
        values: Sequence[Any],
        cotangents: Sequence[Any | None],
        wanted: Sequence[int],
        add_up: Callable[..., Sequence[Any]],
        evaluate: Callable[[Routine, Sequence[Any]], Sequence[Any]],
    ) -> list[Any | None]:
        """The cotangents of the `wanted` values. `add_up` takes a Gradients and its values."""
        count = len(self.routine.names)
        given = {k: c for k, c in zip(self.inputs, cotangents, strict=True) if c is not None}
        found: dict[int, Any] = {}
        if given:
            second = self._of_tangents(tuple(given), tuple(k for k in wanted if k < count))
            args = [*values[:count], *given.values()]
            if second.inputs:
                results = add_up(second, *args, *values[count:])
                found.update(zip(second.inputs, results, strict=True))
            if len(second.inputs) < len(wanted):
                found.update(enumerate(evaluate(second.routine, args), count))
        return [found.get(k) if k in wanted else None for k in range(len(values))]

    def push_forward(
        self,
        values: Sequence[Any],
        tangents: Sequence[Any | None],
        add_up: Callable[..., Sequence[Any]],
        add: Callable[[Any, Any], Any],
    ) -> list[Any]:
        count = len(self.routine.names)
        of_args = {k: t for k, t in enumerate(tangents[:count]) if t is not None}
        of_upstreams = {
            k: t for k, t in zip(self.outputs, tangents[count:], strict=True) if t is not None
        }
        terms = []
        if of_args:
            second = self._of_tangents(tuple(of_args), self.inputs)
            terms.append(add_up(second, *values[:count], *of_args.values(), *values[count:]))
        if of_upstreams:
            linear = replace(self, outputs=tuple(of_upstreams))
            terms.append(add_up(linear, *values[:count], *of_upstreams.values()))
        return [reduce(add, each) for each in zip(*terms, strict=True)]

    def _of_tangents(self, varied: tuple[int, ...], inputs: tuple[int, ...]) -> Gradients:
        forward = self.routine.then(Step.FORWARD, varied, self.outputs)
        return Gradients(forward, inputs, tuple(range(len(self.outputs))))
