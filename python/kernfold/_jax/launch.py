"""One custom call of XLA's, which bindings/xla.hpp describes. It has no derivative of its own."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kernfold import _core, _shapes
from kernfold._arrays import is_integral
from kernfold._routine import COMPUTED, INDEX, Routine

_TARGET = "kernfold_reduce"

for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, _platform)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options of a call, equal whenever JAX can reuse what it compiled."""

    backend: _core.Backend
    gpu: int
    ranges: _core.Ranges | None
    pairs: _core.PairList | None
    pair_indices: Sequence[Any] = dataclasses.field(compare=False, repr=False)
    traces_ranges: bool = False
    """Their six arrays are the last operands. Those of an absent half are scalars."""

    def split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The routine's own operands, and the ranges."""
        return (operands[:-6], operands[-6:]) if self.traces_ranges else (operands, ())

    def for_pairs(self, slab: slice) -> Settings:
        assert self.pairs is not None
        return dataclasses.replace(
            self,
            pairs=self.pairs.window(slab.start, slab.stop),
            pair_indices=[indices[slab] for indices in self.pair_indices],
        )

    @property
    def pair_count(self) -> int | None:
        return len(self.pair_indices[0]) if self.pair_indices else None


def at_least_float32(dtype: Any) -> Any:
    """Not by promotion, which a program may have forbidden."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def real_dtype(arrays: Sequence[Any]) -> Any:
    return next((a.dtype for a in arrays if not is_integral(a.dtype)), jnp.result_type(float))


def result_types(
    routine: Routine, settings: Settings, arrays: Sequence[Any]
) -> list[tuple[_shapes.Shape, Any]]:
    dtype = real_dtype(arrays)
    others = {COMPUTED: at_least_float32(dtype), INDEX: jnp.result_type(int)}
    shapes = _shapes.output_shapes(routine, [array.shape for array in arrays], settings.pair_count)
    return [
        (shape, others.get(element, dtype))
        for shape, (_, element, _) in zip(shapes, routine.core.output_kinds(), strict=True)
    ]


@functools.partial(jax.jit, static_argnums=(0, 1))
def launch(routine: Routine, settings: Settings, *operands: jax.Array) -> list[jax.Array]:
    arrays, ranges = settings.split(operands)
    buffers = [
        jax.ShapeDtypeStruct((*shape, 2), jnp.int32)
        if _is_index(dtype)
        else jax.ShapeDtypeStruct(shape, dtype)
        for shape, dtype in result_types(routine, settings, arrays)
    ]
    words = _core.xla_options(settings.backend, settings.gpu, settings.ranges, settings.pairs)
    results = jax.ffi.ffi_call(_TARGET, buffers)(
        *(
            _as_words(a) if kind == "s" else a
            for a, kind in zip(arrays, routine.kinds, strict=True)
        ),
        *(_as_words(array) if array.ndim else array for array in ranges),
        recipe=_core.xla_recipe(routine.core),
        options=np.array(words, np.int64),
    )
    return [_from_words(result) if _is_index(result.dtype) else result for result in results]


def _is_index(dtype: Any) -> bool:
    return bool(dtype.kind == "i")


def _as_words(indices: jax.Array) -> jax.Array:
    if indices.dtype.itemsize == 8:
        return jax.lax.bitcast_convert_type(indices, jnp.int32)
    return jnp.stack([indices, indices >> 31], -1)


def _from_words(words: jax.Array) -> jax.Array:
    if jnp.result_type(int).itemsize == 8:
        return jax.lax.bitcast_convert_type(words, jnp.int64)
    return words[..., 0]
