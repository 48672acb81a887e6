"""The derivatives of a linear solve. Each is another solve, so they exist to any order."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from kernfold._core import Step
from kernfold._solver.matrices import ComposedMatrix, replaced
from kernfold._solver.system import System, is_per_point
from kernfold._torch import autograd, contexts, nested_forward

_LEADING = 3  # the inputs of _Solve before the matrix's own arguments


def differentiable(system: System, alpha: Any, start: Any, args: Sequence[Any]) -> torch.Tensor:
    function: Any = _Solve
    start = None if start is None else start.detach()
    solution: torch.Tensor = function.apply(system, alpha, start, *args)
    return solution


@dataclasses.dataclass(frozen=True)
class _DerivedSystem(System):
    def solve(self, alpha: Any, start: Any, args: Sequence[Any]) -> Any:
        b = args[self.matrix.slot]
        if not torch.isfinite(b).all():  # as a loss scaler expects, an overflow flows on
            return torch.full_like(b, torch.nan)
        return super().solve(alpha, start, args)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(system: System, alpha: Any, start: Any, *args: Any) -> Any:
        b = args[system.matrix.slot]
        if b._is_zerotensor():  # autograd's zeros have no memory, and few operations take them
            return torch.zeros(b.shape, dtype=b.dtype, device=b.device)
        return system.solve(alpha, start, args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        system, alpha, _, *args = inputs
        controls = dataclasses.replace(system.controls, callback=None)
        ctx.system = _DerivedSystem(system.matrix, controls, system.is_transposed)
        ctx.set_materialize_grads(False)
        contexts.save(ctx, [alpha, *replaced(args, system.matrix.slot, output)])

    @staticmethod
    @contexts.untraced
    def backward(ctx: Any, upstream: torch.Tensor | None) -> tuple[Any, ...]:
        gradients: list[Any] = [None] * len(ctx.needs_input_grad)
        if upstream is None:
            return tuple(gradients)
        system: System = ctx.system
        slot = system.matrix.slot
        alpha, *args = contexts.restore(ctx)  # the solution is in the slot
        # A matrix that is not quite symmetric may still be solved, so its transpose is used.
        transposed = dataclasses.replace(system, is_transposed=not system.is_transposed)
        adjoint = differentiable(transposed, alpha, None, replaced(args, slot, upstream))
        gradients[_LEADING + slot] = adjoint
        if ctx.needs_input_grad[1]:
            terms = -adjoint * args[slot]
            total = terms.sum_to_size(alpha.shape) if is_per_point(alpha) else terms.sum()
            gradients[1] = total.reshape(alpha.shape).to(alpha)
        needed = ctx.needs_input_grad[_LEADING:]
        if inputs := tuple(k for k in range(len(args)) if needed[k] and k != slot):
            results = _gradients_of_product(system, args, inputs, -adjoint)
            for k, gradient in zip(inputs, results, strict=True):
                gradients[_LEADING + k] = gradient
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> torch.Tensor:
        system: System = ctx.system
        alpha, *args = contexts.restore(ctx)
        side = nested_forward.seen(
            partial(_tangent_of_side, system, is_per_point(alpha)),
            given[1],
            *args,
            *given[_LEADING:],
        )
        return differentiable(system, alpha, None, replaced(args, system.matrix.slot, side))

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], system: System, *values: Any) -> tuple[Any, int]:
        """One at a time, so that each stops by its own residual."""
        solutions = []
        for index in range(info.batch_size):
            alpha, start, *args = (
                value.select(axis, index) if isinstance(axis, int) else value
                for value, axis in zip(values, axes[1:], strict=True)
            )
            solutions.append(differentiable(system, alpha, start, args))
        return torch.stack(solutions), 0


def _tangent_of_side(
    system: System, is_alpha_per_point: bool, of_alpha: Any, *args_and_tangents: Any
) -> torch.Tensor:
    """The right-hand side that the solution's tangent solves. The solution is in the slot."""
    slot, count = system.matrix.slot, len(args_and_tangents) // 2
    args, tangents = args_and_tangents[:count], args_and_tangents[count:]
    solution = args[slot]
    side: torch.Tensor = torch.zeros_like(solution) if tangents[slot] is None else tangents[slot]
    if of_alpha is not None:
        side = side - (of_alpha if is_alpha_per_point else of_alpha.reshape(())) * solution
    if varied := tuple(k for k, t in enumerate(tangents) if t is not None and k != slot):
        side = side - _tangent_of_product(system, args, varied, [tangents[k] for k in varied])
    return side


# The product is that of the system's matrix, without alpha, and the vector in its slot.


def _gradients_of_product(
    system: System, args: Sequence[Any], inputs: tuple[int, ...], upstream: torch.Tensor
) -> Sequence[Any]:
    matrix = system.matrix
    if isinstance(matrix, ComposedMatrix):
        gradients: Sequence[Any] = _pullback(system, args, inputs)(upstream)
        return gradients
    left, right = upstream, args[matrix.slot]
    if system.is_transposed:
        left, right = right, left
    reverse = matrix.routine.then(Step.REVERSE, inputs, (0,))
    return autograd.apply(reverse, matrix.options, (*replaced(args, matrix.slot, right), left))


def _tangent_of_product(
    system: System, args: Sequence[Any], inputs: tuple[int, ...], tangents: Sequence[Any]
) -> Any:
    matrix = system.matrix
    if isinstance(matrix, ComposedMatrix):
        # Forward mode does not nest, so this transposes the pullback, which is linear.
        pushforward = torch.func.vjp(_pullback(system, args, inputs), args[matrix.slot])[1]
        return pushforward(tuple(tangents))[0]
    routine, values = matrix.product(args, args[matrix.slot], system.is_transposed)
    forward = routine.then(Step.FORWARD, inputs, (0,))
    return autograd.apply(forward, matrix.options, (*values, *tangents))[0]


def _pullback(system: System, args: Sequence[Any], inputs: tuple[int, ...]) -> Any:
    def product(*varied: torch.Tensor) -> Any:
        given = dict(zip(inputs, varied, strict=True))
        values = [given.get(k, value) for k, value in enumerate(args)]
        return system.matrix.multiplier(values, system.is_transposed)(args[system.matrix.slot])

    return torch.func.vjp(product, *[args[k] for k in inputs])[1]
