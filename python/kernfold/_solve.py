"""Linear systems whose matrix is a routine, applied to one of its arguments."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from kernfold import _conjugate_gradients, _dispatch, _dlpack, _shapes
from kernfold._arrays import (
    Array,
    dtype_name,
    is_array,
    is_compiling,
    is_jax,
    is_jax_tracer,
    is_tensor,
    library_of,
    wrong_type,
)
from kernfold._conjugate_gradients import Controls
from kernfold._errors import ArgumentError, FormulaError
from kernfold._options import Options
from kernfold._routine import PARAMETER, Routine

CONTROLS = ("alpha", *(field.name for field in dataclasses.fields(Controls)))


@dataclasses.dataclass(frozen=True)
class System:
    routine: Routine
    slot: int
    """The argument that the routine is linear in."""
    options: Options
    controls: Controls

    def with_vector(self, args: Sequence[Any], vector: Array) -> list[Any]:
        return [*args[: self.slot], vector, *args[self.slot + 1 :]]

    def solve(self, alpha: Any, args: Sequence[Any]) -> Array:
        """The right-hand side is in the slot. No gradient is recorded."""
        ridge = float(alpha.item() if is_array(alpha) else alpha)

        def multiply(vector: Array) -> Array:
            (product,) = _dispatch.run(self.routine, self.with_vector(args, vector), self.options)
            return product + ridge * vector

        return _conjugate_gradients.solve(multiply, args[self.slot], self.controls)


def solve(
    routine: Routine,
    args: Sequence[Any],
    slot: int,
    options: Options,
    alpha: Any = 1e-10,
    **controls: Any,
) -> Array:
    _dispatch.require_count(routine.names, args)
    args = [_dlpack.imported(value) for value in args]
    # Inside jit, even what is computed from concrete arrays is traced.
    if any(is_jax(value) and is_jax_tracer(-value) for value in (alpha, *args)):
        raise ArgumentError(
            "JAX cannot trace this solver; use jax.scipy.sparse.linalg.cg on the matrix's product"
        )
    system = System(routine, slot, options, Controls(**controls))
    if not is_array(args[slot]):
        raise wrong_type("the right-hand side", "an array", args[slot])
    if is_array(alpha) and math.prod(alpha.shape) != 1:
        raise ArgumentError(f"alpha: expected one number, got shape {tuple(alpha.shape)}")
    if not is_tensor(args[slot]):
        return system.solve(alpha, _checked(system, args))
    from kernfold._torch import autograd, solve

    return solve.differentiable(system, alpha, _checked(system, autograd.autocast(args)))


def untraced(function: Callable[..., Array], *args: Any, **kwargs: Any) -> Array:
    """How long a solver runs depends on the data, so torch.compile must leave it to Python."""
    if is_compiling():
        from kernfold._torch import compiled

        return compiled.between_graphs(function, args, kwargs)
    return function(*args, **kwargs)


def _checked(system: System, args: Sequence[Any]) -> list[Any]:
    """The arguments, with a right-hand side for each matrix of the batch."""
    routine, b = system.routine, args[system.slot]
    if routine.categories[system.slot] == PARAMETER:
        raise FormulaError("the unknown must be indexed by i or j, not a parameter")
    if dtype_name(b.dtype) not in ("float32", "float64"):
        raise ArgumentError(
            f"the right-hand side: expected float32 or float64, got {dtype_name(b.dtype)}; "
            "convert the arguments"
        )
    shapes = [tuple(getattr(value, "shape", ())) for value in args]
    (shape,) = _shapes.output_shapes(routine, shapes, None)
    if b.ndim < 2 or shape[-2:] != shapes[system.slot][-2:]:
        raise ArgumentError(
            f"the system is not square: a right-hand side of shape {shapes[system.slot]} gives a "
            f"product of shape {shape}"
        )
    return system.with_vector(args, library_of(b).broadcast_to(b, shape))
