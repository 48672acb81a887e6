"""Builders of block-sparse masks: the six arrays that `ranges` takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernfold._arrays import (
    Array,
    as_integer,
    converted,
    dtype_name,
    is_jax,
    is_jax_tracer,
    library_of,
    on_host,
)
from kernfold._errors import ArgumentError

Ranges = tuple[Array, Array, Array, Array, Array, Array]


def swap_axes(ranges: Any) -> Any:
    """The ranges of the transposed matrix. None gives None."""
    return None if ranges is None else (*ranges[3:], *ranges[:3])


def from_matrix(ranges_i: Array, ranges_j: Array, keep: Array) -> Ranges:
    """The mask in which row block p meets column block q where ``keep[p, q]`` is true.

    `ranges_i` and `ranges_j` hold each block's [start, end), as `cluster_ranges` gives them.
    """
    if is_jax(keep):  # its integers may have 32 bits, and ranges are read on the host
        ranges_i, ranges_j, keep = map(on_host, (ranges_i, ranges_j, keep))
    expected = (len(ranges_i), len(ranges_j))
    if tuple(keep.shape) != expected or dtype_name(keep.dtype) != "bool":
        raise ArgumentError(
            f"keep: expected booleans of shape {expected}, got {dtype_name(keep.dtype)} of shape "
            f"{tuple(keep.shape)}"
        )

    def half(blocks: Array, others: Array, mask: Array) -> tuple[Array, Array, Array]:
        ends = converted(mask.sum(1).cumsum(0), "int64")
        return blocks, ends, others[library_of(mask).argwhere(mask)[:, 1]]

    return (*half(ranges_i, ranges_j, keep), *half(ranges_j, ranges_i, keep.T))


def ranges_from_offsets(offsets_i: Any, offsets_j: Any = None) -> Ranges:
    """A block-diagonal mask: rows offsets_i[p]:offsets_i[p + 1] meet the same slice of offsets_j.

    The columns are cut like the rows unless `offsets_j` is given. JAX may trace both.
    """
    rows = _offsets(offsets_i, "offsets_i")
    columns = rows if offsets_j is None else _offsets(offsets_j, "offsets_j")
    if len(rows) != len(columns) or len(rows) == 0:
        raise ArgumentError(
            "expected the same number of offsets on both sides, one more than there are blocks, "
            f"got {len(rows)} and {len(columns)}"
        )
    blocks_i, blocks_j = (
        library_of(cuts).stack([cuts[:-1], cuts[1:]], 1) for cuts in (rows, columns)
    )
    return (*_one_each(blocks_i, blocks_j), *_one_each(blocks_j, blocks_i))


def ranges_from_batch(batch_i: Any, batch_j: Any = None) -> Ranges:
    """A block-diagonal mask: i meets j where ``batch_i[i] == batch_j[j]``.

    Both vectors are sorted, as PyTorch Geometric's are. `batch_j` is `batch_i` unless given.
    """
    rows = _ascending(batch_i, "batch_i")
    columns = rows if batch_j is None else _ascending(batch_j, "batch_j")
    labels = np.union1d(rows, columns)
    return ranges_from_offsets(
        *(np.append(np.searchsorted(batch, labels), len(batch)) for batch in (rows, columns))
    )


def ranges_from_band(rows: int, columns: int, lower: int, upper: int, block: int = 1) -> Ranges:
    """A banded mask: i meets j where ``-lower <= j - i <= upper``.

    With `block` above 1 the band grows to whole tiles of that side.
    """
    given = {"rows": rows, "columns": columns, "lower": lower, "upper": upper, "block": block}
    rows, columns, lower, upper, block = (as_integer(given[name], name) for name in given)
    if rows < 0 or columns < 0 or block < 1 or lower + upper < 0:
        raise ArgumentError(
            f"expected rows >= 0, columns >= 0, block >= 1 and -lower <= upper, got {given}"
        )

    def half(size: int, other_size: int, before: int, after: int) -> tuple[Array, Array, Array]:
        starts = np.arange(0, size, block, dtype=np.int64)
        first = (starts - before) // block * block
        last = (starts + block - 1 + after) // block * block + block
        blocks = np.stack([starts, np.minimum(starts + block, size)], 1)
        return _one_each(blocks, np.stack([first, last], 1).clip(0, other_size))

    return (*half(rows, columns, lower, upper), *half(columns, rows, upper, lower))


def _one_each(blocks: Array, intervals: Array) -> tuple[Array, Array, Array]:
    return blocks, np.arange(1, len(blocks) + 1, dtype=np.int64), intervals


def _offsets(values: Any, name: str) -> Array:
    return _integers(values, name) if is_jax_tracer(values) else _ascending(values, name)


def _integers(array: Array, name: str) -> Array:
    if array.ndim != 1 or (array.size > 0 and array.dtype.kind not in "iu"):
        raise ArgumentError(
            f"{name}: expected a vector of integers, got {array.dtype} of shape {array.shape}"
        )
    return array


def _ascending(values: Any, name: str) -> Array:
    array = _integers(on_host(values), name).astype(np.int64)
    if (np.diff(array, prepend=0) < 0).any():
        raise ArgumentError(f"{name}: expected values that start at 0 or more and never fall")
    return array
