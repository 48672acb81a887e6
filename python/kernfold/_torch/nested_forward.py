"""Inside a `jvp`, an outer forward mode sees only autograd functions, and takes the rest for 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernfold._torch.contexts import restore, save, untraced

Function = Callable[..., torch.Tensor]


def seen(function: Function, *values: Any) -> torch.Tensor:
    """`function(*values)`, for a `jvp`. It must use no other tensors."""
    if not torch._C._are_functorch_transforms_active():  # nothing else nests
        return function(*values)
    places = [k for k, value in enumerate(values) if torch.is_tensor(value)]
    wrapper: Any = _Seen
    result: torch.Tensor = wrapper.apply(
        _of(places, function, values), *(values[k] for k in places)
    )
    return result


def _of(places: Sequence[int], function: Function, values: Sequence[Any]) -> Function:
    """The function of the values at these places alone."""

    def of_some(*given: Any) -> torch.Tensor:
        replaced = dict(zip(places, given, strict=True))
        return function(*(replaced.get(k, value) for k, value in enumerate(values)))

    return of_some


class _Seen(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(function: Function, *tensors: torch.Tensor) -> torch.Tensor:
        return function(*tensors).clone()  # it may be one of them

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.function, *tensors = inputs
        ctx.set_materialize_grads(False)
        save(ctx, tensors)

    @staticmethod
    @untraced
    def backward(ctx: Any, upstream: torch.Tensor | None) -> tuple[Any, ...]:
        tensors = restore(ctx)
        varied = [k for k, is_wanted in enumerate(ctx.needs_input_grad[1:]) if is_wanted]
        found = {}
        if upstream is not None:
            function = _of(varied, ctx.function, tensors)
            pull_back = torch.func.vjp(function, *(tensors[k] for k in varied))[1]
            found = dict(zip(varied, pull_back(upstream), strict=True))
        return None, *map(found.get, range(len(tensors)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> torch.Tensor:
        function, count = ctx.function, len(tangents)
        varied = [k for k, tangent in enumerate(tangents) if tangent is not None]

        def pushed(*both: torch.Tensor) -> torch.Tensor:
            # A dual number cannot be made of an expanded tensor.
            primals = tuple(both[k].contiguous() for k in varied)
            result: torch.Tensor = torch.func.jvp(
                _of(varied, function, both[:count]), primals, both[count:]
            )[1]
            return result

        return seen(pushed, *restore(ctx), *(tangents[k] for k in varied))
