"""Calls inside torch.compile, which become the operator kernfold::reduce.

Dynamo traces `call` and stops at `_recorded`. From there the derivatives are those of eager mode,
with the operator in place of each launch.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch

from kernfold import _kinds, _shapes, _versions
from kernfold._arrays import as_number
from kernfold._errors import ArgumentError
from kernfold._options import Options, call_options
from kernfold._routine import Description, Routine, routine_for, routine_from_text
from kernfold._tape import printing
from kernfold._torch import autograd, operands
from kernfold._torch.launch import launch


def call(
    source: tuple[Any, ...],
    args: Sequence[Any],
    backend: str,
    device_id: int | None,
    ranges: Any,
    pairs: Any,
    out: Any,
) -> Sequence[torch.Tensor]:
    """`source` is ("genred", description, derivatives) or ("lazy", tape, settings, packed)."""
    if torch._C._is_any_autocast_enabled():
        args = operands.autocast(args)
    results: Sequence[torch.Tensor] = _recorded(
        _text_of(_constant(source), _integer_dtypes(args)),
        list(args),
        backend,
        -1 if device_id is None else device_id,
        _index_tensors(ranges),
        _index_tensors(pairs),
    )
    if out is None:
        return results
    return autograd.copy_into(out if isinstance(out, (tuple, list)) else (out,), results)


def _constant(value: Any) -> Any:
    """Dynamo makes a symbol of any number that it has seen change, and a kernel needs its value."""
    if isinstance(value, tuple):
        return tuple([_constant(item) for item in value])
    # Every version of Dynamo fixes the value of a key.
    return next(iter({value: None})) if isinstance(value, (int, float)) else value


def _integer_dtypes(args: Sequence[Any]) -> tuple[tuple[int, torch.dtype], ...]:
    arrays = [(k, v) for k, v in enumerate(args) if isinstance(v, torch.Tensor) and v.ndim]
    return tuple([(k, v.dtype) for k, v in arrays if not v.is_floating_point()])


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _text_of(source: tuple[Any, ...], dtypes: tuple[tuple[int, torch.dtype], ...]) -> str:
    if source[0] == "lazy":
        return printing.routine_of(*source[1:]).text()
    kinds = tuple([(k, kind) for k, dtype in dtypes if (kind := _kinds.kind_of_dtype(dtype))])
    description = Description(*source[1]).with_aliases(_kinds.aliases_of(kinds))
    return routine_for(description).differentiated(source[2]).text()


def _exact_integers(routine: Routine, args: Sequence[Any]) -> list[Any]:
    """Those that change, or that a float would round, travel as tensors."""
    like = operands.leading(args)
    return [
        like.new_full((1,), value, dtype=torch.uint64 if kind == "u" else torch.int64)
        if kind != "r" and _needs_a_tensor(value)
        else value
        for value, kind in zip(args, routine.kinds, strict=True)
    ]


def _needs_a_tensor(value: Any) -> bool:
    return isinstance(value, torch.SymInt) or (isinstance(value, int) and abs(value) > 2**53)


def _operands(args: Sequence[Any]) -> tuple[list[Any], torch.dtype | None]:
    """Numbers that change travel as tensors, so that new values need no new graph.

    16 bits would round them, so then the arrays are widened, as by `operands.unified`.
    """
    changing = [any(map(_changes, v)) if isinstance(v, tuple | list) else _changes(v) for v in args]
    if not any(changing):
        return list(args), None
    like = operands.leading(args)
    one = operands.at_least_float32(like.new_ones(1))
    made = [
        torch.cat([one * number for number in (v if isinstance(v, tuple | list) else [v])])
        if changes
        else operands.at_least_float32(v)
        for v, changes in zip(args, changing, strict=True)
    ]
    return made, None if one.dtype == like.dtype else like.dtype


def _changes(value: Any) -> bool:
    return isinstance(value, torch.SymInt | torch.SymFloat)


def _index_tensors(arrays: Any) -> list[torch.Tensor | None]:
    if arrays is None:
        return []
    return [None if array is None else torch.as_tensor(array) for array in arrays]


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _recorded(
    text: str,
    args: list[Any],
    backend: str,
    device_id: int,
    ranges: list[torch.Tensor | None],
    pairs: list[torch.Tensor],
) -> tuple[torch.Tensor, ...]:
    def operator(
        pairs: Sequence[Any], routine: Routine, values: Sequence[Any]
    ) -> Sequence[torch.Tensor]:
        tensors = [value if isinstance(value, torch.Tensor) else None for value in values]
        numbers = [
            number
            for value, name, dim in zip(values, routine.names, routine.dims, strict=True)
            if not isinstance(value, torch.Tensor)
            for number in _numbers(value, name, dim)
        ]
        reduce = _reduce_sparse if ranges or pairs else _reduce
        results: list[torch.Tensor] = reduce(
            routine.text(), tensors, numbers, backend, device_id, ranges, list(pairs)
        )
        return results

    routine = routine_from_text(text)
    routine.require_count(args)
    routine, suited = _kinds.suited(routine, args)
    args, narrow = _operands(_exact_integers(routine, suited))
    options = Options(
        pair_indices=pairs,
        operator=functools.partial(operator, pairs),
        operator_for_pairs=lambda part: functools.partial(operator, part),
    )
    return tuple(autograd.apply_unified(routine, options, args, narrow))


def _numbers(value: Any, name: str, dim: int) -> tuple[float, ...]:
    given = as_number(value, name, "a PyTorch tensor")
    numbers = given if isinstance(given, tuple) else (given,)
    if len(numbers) != dim:
        raise ArgumentError(f"argument '{name}': expected {dim} numbers, got {len(numbers)}")
    return tuple(map(float, numbers))


def _results(
    routine: str,
    tensors: list[torch.Tensor | None],
    numbers: list[float],
    backend: str,
    device_id: int,
    ranges: list[torch.Tensor | None],
    pairs: list[torch.Tensor],
) -> list[torch.Tensor]:
    """`numbers` fill the gaps in `tensors`."""
    remaining = iter(numbers)
    parsed = routine_from_text(routine)
    args = [
        tensor
        if tensor is not None
        else _as_kind(next(remaining), kind)
        if dim == 1
        else tuple(islice(remaining, dim))
        for tensor, dim, kind in zip(tensors, parsed.dims, parsed.kinds, strict=True)
    ]
    device = next(tensor.device for tensor in tensors if tensor is not None)
    if (ranges or pairs) and device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        _versions.require("torch", "2.8", "a CUDA graph of compiled code with ranges or pairs")
    options = call_options(backend, device_id, ranges or None, pairs or None)
    return list(launch(parsed, args, options, None, device))


def _as_kind(number: float, kind: str) -> float:
    return int(number) if kind != "r" and float(number).is_integer() else number


def _results_without_data(
    text: str,
    tensors: list[torch.Tensor | None],
    numbers: list[float],
    backend: str,
    device_id: int,
    ranges: list[torch.Tensor | None],
    pairs: list[torch.Tensor],
) -> list[torch.Tensor]:
    routine = routine_from_text(text)
    like = operands.leading(tensors)
    dtypes = (like.dtype, torch.promote_types(like.dtype, torch.float32), torch.int64)
    given = [() if tensor is None else tuple(tensor.shape) for tensor in tensors]
    shapes = _shapes.output_shapes(routine, given, pairs[0].shape[0] if pairs else None)
    return [
        like.new_empty(shape, dtype=dtypes[element])
        for shape, (_, element, _) in zip(shapes, routine.core.output_kinds(), strict=True)
    ]


def _registered(name: str, **options: Any) -> Any:
    schema = (
        "(str routine, Tensor?[] tensors, float[] numbers, str backend, int device_id, "
        "Tensor?[] ranges, Tensor[] pairs) -> Tensor[]"
    )
    operator = torch.library.custom_op(name, _results, mutates_args=(), schema=schema, **options)
    operator.register_fake(_results_without_data)
    return operator


_reduce = _registered("kernfold::reduce")
# A graph that Inductor captured would replay stale ranges from the host, and keep those on a GPU
# alive in a memory pool that Inductor alone manages.
_reduce_sparse = _registered(
    "kernfold::reduce_sparse",
    **({"tags": [torch.Tag.cudagraph_unsafe]} if _versions.is_at_least("torch", "2.8") else {}),
)
