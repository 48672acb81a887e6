import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Half = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]
_Allocator = Callable[[tuple[int, ...], tuple[int, ...], str], tuple[Any, int]]

version: str

class Backend(enum.Enum):
    AUTO = 0
    CPU = 1
    GPU = 2

class Step(enum.Enum):
    REVERSE = 0
    FORWARD = 1
    RETURN_SAVED = 2
    GIVEN_SAVED = 3
    CHUNK_STAGE = 4
    MERGE_STAGE = 5

class IndexMemo:
    """What the calls with the same ranges or pairs on a GPU remember of each other."""

class Ranges:
    def __init__(self, by_i: _Half | None, by_j: _Half | None) -> None: ...
    @staticmethod
    def on_gpu(
        gpu: int, address: int, lengths: Sequence[int], memo: IndexMemo, owner: object, /
    ) -> Ranges:
        """The int64 arrays lie end to end. A length counts rows, and is -1 for an absent array.

        A CUDA graph that captures a call keeps `owner`.
        """

class PairList:
    def __init__(self, i: NDArray[np.int64], j: NDArray[np.int64], /) -> None: ...
    def window(self, begin: int, end: int, /) -> PairList: ...
    @staticmethod
    def on_gpu(
        gpu: int, address: int, lengths: Sequence[int], memo: IndexMemo, owner: object, /
    ) -> PairList: ...

class Recipe:
    def __init__(
        self,
        formula: str,
        aliases: Sequence[str],
        reduction: str,
        axis: int,
        k: int | None,
        weight: str | None,
        sum_scheme: str,
        accumulator: str | None,
        fast_math: bool,
        precision: str,
        tolerance: float | None,
        purpose: str,
    ) -> None: ...
    def check(self) -> list[str]:
        """Checks all but the formulas' text, and returns the aliases' warnings."""

    def build(
        self,
        unroll_limit: int | None = None,
        many_rows_per_thread: bool | None = None,
        splits: int | None = None,
        x86_level: int | None = None,
        contracts: bool | None = None,
        newest_capability: int | None = None,
        skips: bool | None = None,
        interpolates: bool = False,
        turns: int | None = None,
        slab_bytes: int | None = None,
    ) -> Reduction:
        """Parses the formulas. The arguments override the planner, for tests."""

class Reduction:
    def arguments(self) -> list[tuple[str, int, int]]:
        """Name, category (0 i, 1 j, 2 parameter, 3 pair) and dimension."""

    def argument_kinds(self) -> str:
        """A letter each: r for reals, i for integers, u for uint64, b for conditions, s for saved
        indices.
        """
    def has_integers(self) -> bool:
        """Whether some variable is not real, or the formula uses a position."""
    def positions(self) -> dict[int, int]:
        """The category of each slot that holds the numbers of the rows or of the columns."""
    def trailing_shapes(self) -> list[list[int]]:
        """The axes after the rows, for each output."""

    def output_kinds(self) -> list[tuple[int, int, int | None]]:
        """Category, element (0 stored, 1 computed, 2 index) and, for a gradient, its argument."""

    def pair_axes(self) -> int:
        """How many axes number the pairs, in an array of category 3."""

    def real_outputs(self) -> list[int]: ...
    def saved_count(self) -> int: ...
    def input_slots(self) -> list[int]: ...
    def output_parts(self) -> list[list[int]]:
        """The slots that each output is the sum of."""

    def stages(self) -> list[tuple[int, set[int]]]:
        """The category that each keeps, and the slots that it reads."""

    def check(
        self, arguments: Sequence[tuple[Sequence[int], str] | int | None], pairs: PairList | None
    ) -> None:
        """Raises what a call would for these shapes and dtypes.

        None stands for a number, and an integer for a tuple of that many.
        """

    def then(self, step: Step, inputs: Sequence[int], outputs: Sequence[int], /) -> Reduction: ...
    def call(
        self,
        arguments: Sequence[Any],
        outputs: list[Any] | None,
        allocate: _Allocator,
        stream: int,
        backend: Backend,
        gpu: int,
        ranges: Ranges | None,
        pairs: PairList | None,
        spare_axes: Sequence[tuple[int, int]],
    ) -> Any:
        """Takes numbers, tuples of floats, buffers or DLPack capsules; `outputs` are writable.

        An argument may also be of a type given to `use_exchange_api`. If that API refuses it,
        nothing is done and the result is None. Otherwise it is a list.

        `spare_axes` holds the position of an argument, and a negative axis of size 1 to ignore.

        `allocate(shape, strides, dtype)` returns an array on the arguments' device, and its
        address. The strides are row-major. It makes the workspace and, if `outputs` is None, the
        arrays that are returned. "Nonzero" returns one array, with a row for each axis.
        """

    def call_on_tensors(
        self, arguments: Sequence[Any], backend: Backend, spare_axes: Sequence[tuple[int, int]], /
    ) -> list[Any] | None:
        """`call`, for floats and for PyTorch tensors to which nothing need be done first.

        For anything else, and before `use_torch`, nothing is done and the result is None.
        """

def record(
    root: object, input_mark: str, /
) -> tuple[tuple[Any, ...], list[Any], list[Any] | None, list[tuple[int, int]]] | None:
    """As graph.record, for a small graph with no transpose and no symbol. Otherwise None.

    It adds the call's arguments, unless one must first be converted, and their spare axes.
    """

def wrap_tensor(kind: type, leaf_kind: type, tensor: object, axis: int | None) -> Any:
    """As leaves.wrap, for a real tensor that is a row, a column or a vector. Otherwise None."""

def use_exchange_api(array_type: type, /) -> bool: ...
def use_torch(functions: object, /) -> None:
    """Takes the Functions of _torch/direct.py."""

def add_package_folders(folders: Sequence[str], /) -> None: ...
def cache_folder() -> bytes: ...
def set_cache_folder(folder: bytes, /) -> None:
    """An empty name restores the folder of the settings."""

def clear_cache() -> list[str]:
    """Returns the failures."""

def loaded_kernels() -> list[tuple[str, str, str, bool, float]]: ...
def memory_budget(gpu: int, /) -> int: ...
def set_memory_budget(bytes: int | None) -> None: ...
def exchange_progress_callback(
    callback: Callable[[float], None] | None,
) -> Callable[[float], None] | None:
    """Sets CallOptions::progress for this thread's calls, and returns the previous one."""

def why_no_gpu(ordinal: int, /) -> str | None: ...
def run_command(argv: Sequence[bytes], drop_in_folder: bytes, /) -> int: ...
def xla_handlers() -> dict[str, object]:
    """By platform. bindings/xla.hpp describes the call, and the next two give its attributes."""

def xla_recipe(reduction: Reduction, /) -> str: ...
def xla_options(
    backend: Backend, gpu: int, ranges: Ranges | None, pairs: PairList | None
) -> list[int]: ...
