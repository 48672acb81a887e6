"""A reduction as a JAX primitive. Each derivative and each vmap of it is again that primitive.

Its operands are the routine's arguments and then, for a derivative, the root's saved results. Those
only spare recomputing: a derivative is total, so no tangent flows through them. Ranges that are
traced come last.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from kernfold import _batching
from kernfold._core import Step
from kernfold._jax import pair_gradients
from kernfold._jax.launch import Settings, launch, result_types
from kernfold._pair_gradients import Gradients
from kernfold._routine import Routine

_primitive: Any = Primitive("kernfold")
_primitive.multiple_results = True


@dataclasses.dataclass(frozen=True, repr=False)
class Call:
    routine: Routine
    settings: Settings
    returns_saved: bool = False
    tangent_of: Routine | None = None
    """If the routine gives another's tangents, that one's gradient is its transpose."""

    def __call__(self, *operands: Any) -> list[Any]:
        return list(_primitive.bind(*operands, call=self))

    def __repr__(self) -> str:
        return self.routine.text()

    def with_saved(self, operands: Sequence[Any]) -> Routine:
        if self.returns_saved:
            return self.routine.then(Step.RETURN_SAVED)
        is_given = len(self.settings.split(operands)[0]) > len(self.routine.names)
        return self.routine.then(Step.GIVEN_SAVED) if is_given else self.routine


def _evaluate(*operands: Any, call: Call) -> Any:
    return launch(call.with_saved(operands), call.settings, *operands)


def _types(*operands: Any, call: Call) -> list[Any]:
    types = result_types(call.with_saved(operands), call.settings, call.settings.split(operands)[0])
    mesh = max((operand.sharding.mesh for operand in operands), key=lambda mesh: mesh.size)
    replicated = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    return [jax.core.ShapedArray(shape, dtype, sharding=replicated) for shape, dtype in types]


def _jvp(
    operands: Sequence[Any], tangents: Sequence[Any], *, call: Call
) -> tuple[list[Any], list[Any]]:
    routine = call.routine
    count, outputs = len(routine.names), len(routine.trailing_shapes)
    saves = bool(routine.saved_count) and not routine.steps
    results = dataclasses.replace(call, returns_saved=saves)(*operands)
    operands, ranges = call.settings.split(operands)
    saved = [*operands[count:], *results[outputs:]]
    if not call.returns_saved:
        results = results[:outputs]
    changes = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    inputs = tuple(
        k for k in range(count) if routine.kinds[k] == "r" and type(tangents[k]) is not ad.Zero
    )
    if inputs and routine.real_outputs:
        forward = routine.then(Step.FORWARD, inputs, routine.real_outputs)
        computed = Call(forward, call.settings, tangent_of=routine)(
            *operands[:count], *(tangents[k] for k in inputs), *saved, *ranges
        )
        for k, change in zip(routine.real_outputs, computed, strict=True):
            changes[k] = change
    return results, changes


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> list[Any]:
    count = len(call.routine.names)
    linear = [k for k in range(count) if ad.is_undefined_primal(operands[k])]
    if call.tangent_of is not None and all(k >= len(call.tangent_of.names) for k in linear):
        routine, varied = call.tangent_of, call.routine.steps[-1][1]
        inputs, outputs = [varied[k - len(routine.names)] for k in linear], routine.real_outputs
    else:  # the user knows it to be linear, so its gradient is the same everywhere
        routine, inputs, outputs = call.routine, linear, tuple(range(len(cotangents)))
    upstreams = {
        k: jax.lax.collapse(cotangent, cotangent.ndim - len(routine.trailing_shapes[k]))
        for k, cotangent in zip(outputs, cotangents, strict=True)
        if type(cotangent) is not ad.Zero
    }
    transposed = [None] * len(operands)
    own, ranges = call.settings.split(operands)
    if upstreams and linear:
        args = [
            jnp.zeros(operand.aval.shape, operand.aval.dtype) if k in linear else operand
            for k, operand in enumerate(own[: len(routine.names)])
        ]
        saved = () if any(map(ad.is_undefined_primal, own[count:])) else own[count:]
        last = (*saved, *ranges)
        gradients = _gradients(routine, call.settings, tuple(inputs), args, upstreams, last)
        for k, gradient in zip(linear, gradients, strict=True):
            transposed[k] = gradient
    return transposed


def _gradients(
    routine: Routine,
    settings: Settings,
    inputs: tuple[int, ...],
    args: Sequence[Any],
    upstreams: dict[int, Any],
    last: Sequence[Any],
) -> list[Any]:
    values = [*args, *upstreams.values()]
    if settings.pair_indices:
        return pair_gradients.add_up(
            Call, settings, Gradients(routine, inputs, tuple(upstreams)), *values
        )
    return Call(routine.then(Step.REVERSE, inputs, tuple(upstreams)), settings)(*values, *last)


def _vmap(
    operands: Sequence[Any], axes: Sequence[int | None], *, call: Call
) -> tuple[Sequence[Any], list[int]]:
    size = next(a.shape[axis] for a, axis in zip(operands, axes, strict=True) if axis is not None)
    own, ranges = call.settings.split(operands)
    if any(axis is not None for axis in axes[len(own) :]):  # a batch shares its ranges

        def one(k: Any) -> list[Any]:
            pairs = zip(operands, axes, strict=True)
            return call(*(a if axis is None else jnp.take(a, k, axis) for a, axis in pairs))

        each = jax.lax.map(one, jnp.arange(size))
        return each, [0] * len(each)
    results = _batching.mapped(
        lambda stacked: call(*stacked, *ranges),
        call.with_saved(operands),
        own,
        axes[: len(own)],
        size,
        call.settings.pair_count,
    )
    return results, [0] * len(results)


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_types)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _vmap
