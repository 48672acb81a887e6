"""Shorthands for Genred, in which an alias for the output gives the axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kernfold._errors import FormulaError
from kernfold._genred import Genred


def generic_sum(formula: str, output: str, *aliases: str, **kwargs: Any) -> Genred:
    """A sum, over j if `output` is such as ``"a = Vi(1)"`` and over i if it is a ``Vj``."""
    return _generic("Sum", formula, output, aliases, kwargs)


def generic_logsumexp(formula: str, output: str, *aliases: str, **kwargs: Any) -> Genred:
    """As `generic_sum`, for the logarithm of a sum of exponentials."""
    return _generic("LogSumExp", formula, output, aliases, kwargs)


def generic_argmin(formula: str, output: str, *aliases: str, **kwargs: Any) -> Genred:
    """As `generic_sum`, for the index of the minimum."""
    return _generic("ArgMin", formula, output, aliases, kwargs)


def generic_argkmin(formula: str, output: str, *aliases: str, **kwargs: Any) -> Genred:
    """As `generic_sum`, for the indices of the K smallest values; K is the output's dimension."""
    return _generic("ArgKMin", formula, output, aliases, kwargs)


def _generic(
    reduction: str, formula: str, output: str, aliases: Sequence[str], kwargs: dict[str, Any]
) -> Genred:
    axis, dim = _output_of(output)
    k = dim if reduction == "ArgKMin" else None
    return Genred(formula, aliases, reduction, axis, opt_arg=k, **kwargs)


def _output_of(alias: str) -> tuple[int, int]:
    """The reduced axis, and the output's dimension. No regular expression: Dynamo traces this."""
    kind, _, numbers = "".join(alias.split()).rpartition("=")[2].partition("(")
    dim = numbers.removesuffix(")").rpartition(",")[2]
    if kind not in ("Vi", "Vj", "Vx", "Vy") or not numbers.endswith(")") or not dim.isdecimal():
        raise FormulaError(f"output: expected the form 'a = Vi(1)' or 'a = Vj(1)', got {alias!r}")
    return int(kind in ("Vi", "Vx")), int(dim)
