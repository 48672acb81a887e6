"""Sends a call to the adapter for its arrays' library."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernfold import _numpy
from kernfold._arrays import is_tensor
from kernfold._errors import ArgumentError
from kernfold._routine import Options, Routine


def run(
    routine: Routine, args: Sequence[Any], options: Options, out: Sequence[Any] | None
) -> Sequence[Any]:
    if len(args) != len(routine.names):
        names = ", ".join(routine.names)
        raise ArgumentError(f"expected {len(routine.names)} arguments ({names}), got {len(args)}")
    for argument in args:
        if isinstance(argument, np.ndarray):
            break
        if is_tensor(argument):
            return _torch_adapter()(routine, args, options, out, argument)
    return _numpy.run(routine, args, options, out)


@functools.cache
def _torch_adapter() -> Callable[..., Sequence[Any]]:
    from kernfold import _autograd

    return _autograd.run
