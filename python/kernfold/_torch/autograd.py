"""Calls on PyTorch tensors that record a gradient. Each derivative is again such a call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from kernfold import _batching
from kernfold._arrays import wrong_type
from kernfold._core import Step
from kernfold._errors import ArgumentError
from kernfold._options import Options
from kernfold._pair_gradients import Gradients
from kernfold._routine import Routine
from kernfold._torch import operands, pair_gradients
from kernfold._torch.contexts import restore, save, untraced
from kernfold._torch.launch import launch

_LEADING = 2  # the inputs of _Reduce before the reduction's own arguments


def apply(
    routine: Routine, options: Options, args: Sequence[Any], saved: Sequence[torch.Tensor] = ()
) -> Sequence[Any]:
    return _all_results(routine, options, (*args, *saved))[: len(routine.trailing_shapes)]


def apply_unified(
    routine: Routine, options: Options, args: Sequence[Any], narrow: torch.dtype | None = None
) -> Sequence[Any]:
    """`apply`, for the user's arguments. `narrow` is their dtype, if they are widened already."""
    args, own = operands.unified(args)
    narrow = narrow or own
    if narrow is None:
        return apply(routine, options, args)
    return operands.narrowed(routine, apply(routine.for_wider_arguments(), options, args), narrow)


def copy_into(out: Sequence[Any], results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    if len(out) != len(results):
        raise ArgumentError(f"expected {len(results)} outputs, got {len(out)}")
    for target, result in zip(out, results, strict=True):
        if not isinstance(target, torch.Tensor):
            raise wrong_type("out", "a PyTorch tensor, like the arguments", target)
        if any(getattr(target, a) != getattr(result, a) for a in ("dtype", "shape", "device")):
            raise ArgumentError(f"output 'out': expected {_kind(result)}, got {_kind(target)}")
    return [target.copy_(result) for target, result in zip(out, results, strict=True)]


def _kind(tensor: torch.Tensor) -> str:
    return f"{tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"


def _all_results(routine: Routine, options: Options, values: Sequence[Any]) -> Sequence[Any]:
    function: Any = _Reduce if torch._C._are_functorch_transforms_active() else _PlainReduce
    if options.branch is not None:
        options = options.branch()
    results: Sequence[Any] = function.apply(routine, options, *values)
    return results


def _with_saved(routine: Routine, values: Sequence[Any]) -> Routine:
    if routine.saved_count and not routine.steps:
        return routine.then(Step.RETURN_SAVED)
    return routine.then(Step.GIVEN_SAVED) if len(values) > len(routine.names) else routine


def _flattened(upstream: torch.Tensor, trailing_shape: list[int]) -> torch.Tensor:
    return upstream.flatten(-2) if len(trailing_shape) == 2 else upstream


class _Reduce(torch.autograd.Function):
    """A root reduction also returns its saved results, and its derivatives take them last.

    They only spare recomputing: a derivative is total, so no gradient flows through them.
    """

    @staticmethod
    def forward(routine: Routine, options: Options, *values: Any) -> tuple[Any, ...]:
        routine = _with_saved(routine, values)
        if options.operator is not None:
            return tuple(options.operator(routine, values))
        device = next(value.device for value in values if isinstance(value, torch.Tensor))
        return tuple(launch(routine, values, options, None, device))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.routine, ctx.options, *values = inputs
        ctx.output_count = len(output)
        ctx.set_materialize_grads(False)
        real = ctx.routine.real_outputs
        ctx.mark_non_differentiable(*(result for k, result in enumerate(output) if k not in real))
        save(ctx, [*values, *output[len(ctx.routine.trailing_shapes) :]])

    @staticmethod
    def _arguments_and_saved(ctx: Any) -> tuple[list[Any], list[Any]]:
        values = restore(ctx)
        count = len(ctx.routine.names)
        return values[:count], values[count:]

    @staticmethod
    @untraced
    def backward(ctx: Any, *upstreams: torch.Tensor | None) -> tuple[Any, ...]:
        routine: Routine = ctx.routine
        options: Options = ctx.options
        args, saved = _Reduce._arguments_and_saved(ctx)
        inputs = tuple(k for k in range(len(args)) if ctx.needs_input_grad[_LEADING + k])
        given = {
            k: _flattened(upstream, routine.trailing_shapes[k])
            for k in routine.real_outputs
            if (upstream := upstreams[k]) is not None
        }
        gradients: list[torch.Tensor | None] = [None] * len(ctx.needs_input_grad)
        if inputs and given:
            values = [*args, *given.values()]
            results = (
                pair_gradients.add_up(
                    apply, options, Gradients(routine, inputs, tuple(given)), *values
                )
                if options.pair_indices
                else apply(routine.then(Step.REVERSE, inputs, tuple(given)), options, values, saved)
            )
            for k, gradient in zip(inputs, results, strict=True):
                gradients[_LEADING + k] = gradient
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        routine: Routine = ctx.routine
        args, saved = _Reduce._arguments_and_saved(ctx)
        inputs = tuple(k for k in range(len(args)) if tangents[_LEADING + k] is not None)
        results: list[torch.Tensor | None] = [None] * ctx.output_count
        if inputs and routine.real_outputs:
            forward = routine.then(Step.FORWARD, inputs, routine.real_outputs)
            given = [tangents[_LEADING + k] for k in inputs]
            computed = apply(forward, ctx.options, (*args, *given), saved)
            for k, tangent in zip(routine.real_outputs, computed, strict=True):
                results[k] = tangent
        return tuple(results)

    @staticmethod
    def vmap(
        info: Any, axes: tuple[Any, ...], routine: Routine, options: Options, *values: Any
    ) -> tuple[tuple[torch.Tensor, ...], int]:
        results = _batching.mapped(
            lambda stacked: _all_results(routine, options, stacked),
            _with_saved(routine, values),
            values,
            axes[_LEADING:],
            info.batch_size,
            len(options.pair_indices[0]) if options.pair_indices else None,
        )
        return results, 0


class _PlainReduce(torch.autograd.Function):
    """The same outside torch.func, whose form makes PyTorch inspect a signature on every call."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Any, ...]:
        output = _Reduce.forward(*inputs)
        _Reduce.setup_context(ctx, inputs, output)
        return output

    backward = staticmethod(_Reduce.backward)
    jvp = staticmethod(_Reduce.jvp)
