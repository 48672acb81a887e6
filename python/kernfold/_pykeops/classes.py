"""The classes, where pykeops answers differently and programs may rely on that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import kernfold
from kernfold._arrays import Array, converted, dtype_name, is_array, library_of
from kernfold._errors import ArgumentError
from kernfold._pykeops import settings
from kernfold._routine import Description

_EXPONENTIAL = ("LogSumExp", "SumSoftMaxWeight", "SoftMax")


def _raw(reduction: str) -> str:
    """In pykeops, LogSumExpWeight gives the maximum and the shifted sums, not their logarithm."""
    return "Max_SumShiftExpWeight" if reduction == "LogSumExpWeight" else reduction


class Genred(kernfold.Genred):
    __doc__ = kernfold.Genred.__doc__

    def __init__(
        self,
        formula: str,
        aliases: Sequence[str],
        reduction_op: str = "Sum",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(formula, aliases, _raw(reduction_op), *args, **kwargs)

    def __call__(self, *args: Any, backend: str = "auto", **kwargs: Any) -> Any:
        kwargs["backend"] = settings.backend_for(backend, args)
        if self._description.reduction == "Sum" or not is_array(kwargs.get("out")):
            return super().__call__(*args, **kwargs)
        out = kwargs.pop("out")
        result = super().__call__(*args, **kwargs)
        if self.reduction_op in _EXPONENTIAL and out.shape != result.shape:
            _fill(out, _state_of(self._description)(*args, **kwargs))
        else:
            _fill(out, result, self.opt_arg)
        return result


class KernelSolve(kernfold.KernelSolve):
    __doc__ = kernfold.KernelSolve.__doc__

    def __call__(self, *args: Any, backend: str = "auto", **kwargs: Any) -> Array:
        return super().__call__(*args, backend=settings.backend_for(backend, args), **kwargs)


class LazyTensor(kernfold.LazyTensor):
    __doc__ = kernfold.LazyTensor.__doc__

    def reduction(self, reduction_op: str, *args: Any, **kwargs: Any) -> Any:
        if reduction_op == "Sum" or not is_array(kwargs.get("out")):
            return super().reduction(_raw(reduction_op), *args, **kwargs)
        out = kwargs.pop("out")
        result = super().reduction(_raw(reduction_op), *args, **kwargs)
        if isinstance(result, kernfold.LazyTensor):
            return super().reduction(_raw(reduction_op), *args, out=out, **kwargs)
        named = dict(zip(("other", "opt_arg", "axis", "dim"), args, strict=False)) | kwargs
        if reduction_op in _EXPONENTIAL and out.shape != result.shape:
            if reduction_op != "LogSumExp":
                named["other"] = self._literal(1).concat(named["other"])
            _fill(out, super().reduction("Max_SumShiftExp", **named))
        else:
            _fill(out, result, named.get("opt_arg"))
        return result

    def _as_vector(self, result: Array) -> Array:
        return result.reshape(-1)

    def _backend(self, given: str | None, args: Sequence[Any]) -> str:
        return settings.backend_for(super()._backend(given, args), args)


class ComplexLazyTensor(LazyTensor, kernfold.ComplexLazyTensor):
    __doc__ = kernfold.ComplexLazyTensor.__doc__


LazyTensor._real_class = LazyTensor
LazyTensor._complex_class = ComplexLazyTensor


def _state_of(description: Description) -> kernfold.Genred:
    """The maximum and the shifted sums, from which an exponential reduction is finished."""
    formula, aliases, reduction, axis, _, weight, *_ = description
    if reduction != "LogSumExp":
        definitions, semicolon, value = (weight or "").rpartition(";")
        weight = f"{definitions}{semicolon} Concat(1, {value})"
    return kernfold.Genred(formula, aliases, "Max_SumShiftExp", axis, formula2=weight)


def _fill(out: Array, result: Any, k: int | None = None) -> None:
    """Beyond Sum, `out` takes pykeops's raw buffer: real numbers, each value before its index."""
    results = result if isinstance(result, tuple) else (result,)
    parts = [converted(part, dtype_name(out.dtype)) for part in results]
    rows = tuple(out.shape[:-1])
    if len(parts) == 2 and parts[0].ndim == out.ndim and k is not None:
        parts = [part[..., None] for part in parts]
    raw = library_of(out).concatenate(parts, -1)
    if raw.shape != out.shape and tuple(raw.shape[: len(rows)]) == rows:
        raw = raw.reshape(*rows, -1)
    if raw.shape != out.shape:
        raise ArgumentError(f"out: expected shape {tuple(raw.shape)}, got {tuple(out.shape)}")
    out[...] = raw
