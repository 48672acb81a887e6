"""The gradients of listed pairs, added up, as an autograd function of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from kernfold import _pair_gradients
from kernfold._errors import ArgumentError
from kernfold._options import Options
from kernfold._pair_gradients import Gradients
from kernfold._routine import PARAMETER, Routine
from kernfold._torch import nested_forward, operands
from kernfold._torch.contexts import restore, save, untraced

Apply = Callable[[Routine, Options, Sequence[Any]], Sequence[Any]]


def add_up(apply: Apply, options: Options, gradients: Gradients, *values: Any) -> Sequence[Any]:
    run = _recorded if torch.is_grad_enabled() else _add_up_slabs
    return run(apply, options, gradients, *values)


def _added_by_row(total: torch.Tensor, rows: object, per_pair: torch.Tensor) -> torch.Tensor:
    """index_put, unlike index_add, adds in a fixed order on a GPU."""
    if total.is_cuda and not torch.is_tensor(rows) and torch.cuda.is_current_stream_capturing():
        raise ArgumentError("to capture their gradient in a CUDA graph, give pairs as GPU tensors")
    # Indices that failed their check on the GPU have given NaN, and must not stray here either.
    index = torch.as_tensor(rows, device=total.device).clamp(0, max(total.shape[-2] - 1, 0))
    by_row = total.movedim(-2, 0).index_put((index,), per_pair.movedim(-2, 0), accumulate=True)
    return by_row.movedim(0, -2)


def _add_up_slabs(
    apply: Apply, options: Options, gradients: Gradients, *values: Any
) -> list[torch.Tensor]:
    reverse, inputs = gradients.reverse, gradients.inputs
    wide = [operands.at_least_float32(value) for value in values]
    slabs = _pair_gradients.slabs(reverse, wide, options.pair_indices[0].shape[0])
    # For each input: its total so far, or the parts of one that has a row for each pair.
    parts: list[list[torch.Tensor]] = [[] for _ in inputs]
    for slab in slabs:
        own, args = options, wide
        if len(slabs) > 1:
            own = options.for_pairs(slab, ("torch", values[inputs[0]].device.index))
            args = _pair_gradients.arguments_of(slab, reverse, wide)
        for k, held, gradient in zip(inputs, parts, apply(reverse, own, args), strict=True):
            category = reverse.categories[k]
            if category < PARAMETER:
                total = held.pop() if held else gradient.new_zeros(values[k].shape)
                held.append(_added_by_row(total, own.pair_indices[category], gradient))
            else:
                held.append(held.pop() + gradient if held and category == PARAMETER else gradient)
    return [
        (torch.cat(held, -2) if len(held) > 1 else held[0]).to(values[k].dtype)
        for k, held in zip(inputs, parts, strict=True)
    ]


@dataclass(frozen=True)
class _Call:
    """With the values that are numbers, since vmap would take a tuple of them apart."""

    apply: Apply
    options: Options
    gradients: Gradients
    numbers: list[Any]

    def with_numbers(self, tensors: Sequence[torch.Tensor | None]) -> list[Any]:
        return [n if t is None else t for n, t in zip(self.numbers, tensors, strict=True)]


def _recorded(apply: Apply, options: Options, gradients: Gradients, *values: Any) -> Sequence[Any]:
    call = _Call(apply, options, gradients, [None if torch.is_tensor(v) else v for v in values])
    function: Any = _AddUp
    results: Sequence[Any] = function.apply(
        call, *(v if torch.is_tensor(v) else None for v in values)
    )
    return results


class _AddUp(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(call: _Call, *tensors: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        values = call.with_numbers(tensors)
        # A view could not be changed in place afterwards.
        totals = _add_up_slabs(call.apply, call.options, call.gradients, *values)
        return tuple(total.clone() for total in totals)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.call = inputs[0]
        ctx.set_materialize_grads(False)
        save(ctx, ctx.call.with_numbers(inputs[1:]))

    @staticmethod
    @untraced
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        call: _Call = ctx.call
        return None, *call.gradients.pull_back(
            restore(ctx),
            cotangents,
            [k for k, is_wanted in enumerate(ctx.needs_input_grad[1:]) if is_wanted],
            partial(add_up, call.apply, call.options),
            lambda routine, args: call.apply(routine, call.options, args),
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        call: _Call = ctx.call
        recorded = partial(_recorded, call.apply, call.options)
        add = partial(nested_forward.seen, torch.add)
        return tuple(call.gradients.push_forward(restore(ctx), tangents, recorded, add))
