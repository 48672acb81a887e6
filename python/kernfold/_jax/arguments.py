"""Calls on JAX arrays. Whatever shapes and dtypes can show is refused here, while JAX traces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kernfold._arrays import as_number, described, on_host
from kernfold._errors import ArgumentError
from kernfold._jax.launch import Settings
from kernfold._jax.primitive import Call
from kernfold._options import Options, SpareAxes, without_spare_axes
from kernfold._routine import PARAMETER, Routine


def run(
    routine: Routine,
    args: Sequence[Any],
    options: Options,
    out: Sequence[Any] | None,
    spare_axes: SpareAxes,
) -> Sequence[Any]:
    if out is not None:
        raise ArgumentError("out: JAX arrays cannot be written to; use the returned array")
    arrays = _with_one_dtype(
        [
            _array_or_number(value, name)
            for value, name in zip(without_spare_axes(args, spare_axes), routine.names, strict=True)
        ]
    )
    routine.core.check(described(arrays), options.pairs)
    for array, name, category in zip(arrays, routine.names, routine.categories, strict=True):
        _require_supported(array, name, category)
    indices = [on_host(each) for each in options.pair_indices]
    settings = Settings(options.backend, options.gpu, options.ranges, options.pairs, indices)
    return Call(routine, settings)(*arrays)


def _array_or_number(value: Any, name: str) -> Any:
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, np.ndarray):
        return jnp.asarray(value)
    return as_number(value, name, "a JAX array")


def _with_one_dtype(values: Sequence[Any]) -> list[jax.Array]:
    """As everywhere in JAX, numbers and weakly typed arrays take the dtype of the others."""

    def adapts(value: Any) -> bool:
        return isinstance(value, float) or (value.weak_type and value.dtype.kind != "c")

    dtype = next((value.dtype for value in values if not adapts(value)), jnp.result_type(float))
    return [jnp.asarray(value, dtype) if adapts(value) else value for value in values]


def _require_supported(array: jax.Array, name: str, category: int) -> None:
    if category < PARAMETER and array.shape[-2] > np.iinfo(jnp.result_type(int)).max:
        raise ArgumentError(f"argument '{name}': int32 cannot number its rows; set jax_enable_x64")
    kind = jax.typeof(array)
    manual = getattr(kind, "manual_axis_type", None)
    # Results would pass for the same on every device, and their gradients would miss a sum.
    if getattr(kind, "vma", None) if manual is None else manual.varying:
        raise ArgumentError(
            f"argument '{name}' varies over a mesh, which a reduction does not track; "
            "give shard_map check_vma=False"
        )
