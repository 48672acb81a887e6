"""A reduction as plain data, and the compiled object that equal data shares."""

from __future__ import annotations

import functools
from typing import NamedTuple

from kernfold import _core
from kernfold._errors import warn


class Description(NamedTuple):
    formula: str
    aliases: tuple[str, ...]
    reduction: str
    axis: int
    k: int | None
    weight: str | None
    sum_scheme: str
    accumulator: str | None
    fast_math: bool


class Options(NamedTuple):
    """Those of one call, which its derivatives inherit."""

    backend: _core.Backend = _core.Backend.AUTO
    gpu: int = -1
    ranges: _core.Ranges | None = None
    pairs: Pairs | None = None


class Pairs(NamedTuple):
    checked: _core.PairList
    i: object
    j: object


class Routine:
    """A parsed reduction, or a derivative of one. It keeps what is derived from it."""

    def __init__(self, core: _core.Reduction, *, is_root: bool = True) -> None:
        self.core = core
        self.is_root = is_root
        arguments = core.arguments()
        self.names = [name for name, _, _ in arguments]
        self.categories = [category for _, category, _ in arguments]
        self.trailing_shapes = core.trailing_shapes()
        self.real_outputs = tuple(core.real_outputs())
        self.saved_count = core.saved_count()
        self._derived: dict[tuple[_core.Step, tuple[int, ...], tuple[int, ...]], Routine] = {}

    def then(
        self, step: _core.Step, inputs: tuple[int, ...] = (), outputs: tuple[int, ...] = ()
    ) -> Routine:
        key = (step, inputs, outputs)
        if key not in self._derived:
            self._derived[key] = Routine(self.core.then(*key), is_root=False)
        return self._derived[key]


# Callers rebuild the same Genred on every forward pass, so both steps are remembered.
@functools.lru_cache(maxsize=1024)
def checked(description: Description) -> _core.Recipe:
    recipe = _core.Recipe(*description)
    for message in recipe.check():
        warn(message)
    return recipe


@functools.lru_cache(maxsize=1024)
def routine_for(description: Description) -> Routine:
    return Routine(checked(description).build())
