"""The gradients of listed pairs, added up. For a long list that is a primitive of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from kernfold import _pair_gradients
from kernfold._arrays import is_integral
from kernfold._jax.launch import Settings, at_least_float32, real_dtype
from kernfold._pair_gradients import Gradients
from kernfold._routine import PAIR, PARAMETER, Routine

Bind = Callable[[Routine, Settings], Callable[..., list[Any]]]
"""Gives the function that applies a routine."""

_primitive: Any = Primitive("kernfold_pair_gradients")
_primitive.multiple_results = True


def add_up(bind: Bind, settings: Settings, gradients: Gradients, *values: Any) -> list[Any]:
    is_long = len(_slabs(settings, gradients, values)) > 1
    run = _primitive.bind if is_long else _add_up_slabs
    return list(run(*values, bind=bind, settings=settings, gradients=gradients))


def _slabs(settings: Settings, gradients: Gradients, values: Sequence[Any]) -> list[slice]:
    return _pair_gradients.slabs(gradients.reverse, values, len(settings.pair_indices[0]))


def _add_up_slabs(*values: Any, bind: Bind, settings: Settings, gradients: Gradients) -> list[Any]:
    reverse, slabs = gradients.reverse, _slabs(settings, gradients, values)
    dtype = at_least_float32(real_dtype(values))
    wide = [value if is_integral(value.dtype) else value.astype(dtype) for value in values]

    def add_slab(slab: slice, totals: list[Any]) -> list[Any]:
        own = settings.for_pairs(slab) if len(slabs) > 1 else settings
        per_pair = bind(reverse, own)(*_pair_gradients.arguments_of(slab, reverse, wide))
        places = {**dict(enumerate(own.pair_indices)), PAIR: slab}
        return [
            total + gradient
            if (category := reverse.categories[k]) == PARAMETER
            else total.at[..., places[category], :].add(gradient)
            for k, total, gradient in zip(gradients.inputs, totals, per_pair, strict=True)
        ]

    totals = [jnp.zeros(values[k].shape, dtype) for k in gradients.inputs]
    steps = [partial(add_slab, slab) for slab in slabs]
    if len(steps) == 1:
        totals = steps[0](totals)
    else:  # outside a loop, XLA would compute all the slabs before it adds any
        totals = jax.lax.fori_loop(0, len(steps), lambda k, t: jax.lax.switch(k, steps, t), totals)
    return [
        total.astype(values[k].dtype) for k, total in zip(gradients.inputs, totals, strict=True)
    ]


def _types(*values: Any, gradients: Gradients, **_: Any) -> list[Any]:
    return [values[k].update(weak_type=False) for k in gradients.inputs]


def _without_zeros(changes: Sequence[Any]) -> list[Any | None]:
    return [None if type(change) is ad.Zero else change for change in changes]


def _jvp(
    values: Sequence[Any],
    tangents: Sequence[Any],
    *,
    bind: Bind,
    settings: Settings,
    gradients: Gradients,
) -> tuple[list[Any], list[Any]]:
    run = partial(add_up, bind, settings)
    given = [
        None if is_integral(value.dtype) else tangent
        for value, tangent in zip(values, _without_zeros(tangents), strict=True)
    ]
    results = run(gradients, *values)
    changes = gradients.push_forward(values, given, run, jnp.add)
    return results, changes or list(map(jnp.zeros_like, results))


def _transpose(
    cotangents: Sequence[Any], *values: Any, bind: Bind, settings: Settings, gradients: Gradients
) -> list[Any]:
    linear = [k for k, value in enumerate(values) if ad.is_undefined_primal(value)]
    return gradients.pull_back(
        [jnp.zeros(v.aval.shape, v.aval.dtype) if k in linear else v for k, v in enumerate(values)],
        _without_zeros(cotangents),
        linear,
        partial(add_up, bind, settings),
        lambda routine, args: bind(routine, settings)(*args),
    )


def _vmap(values: Sequence[Any], axes: Sequence[Any], **call: Any) -> tuple[list[Any], list[int]]:
    results = jax.vmap(partial(_add_up_slabs, **call), tuple(axes))(*values)
    return results, [0] * len(results)


_primitive.def_impl(jax.jit(_add_up_slabs, static_argnames=("bind", "settings", "gradients")))
_primitive.def_abstract_eval(_types)
mlir.register_lowering(_primitive, mlir.lower_fun(_add_up_slabs))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _vmap
