"""The core's rule for the shapes of results, for sizes that may be symbols of torch.compile.

It takes the arguments to be right: the core checks them when the call runs.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernfold._routine import PAIR, PARAMETER, Routine

Shape = tuple[int, ...]


def row_axes(routine: Routine, category: int) -> int:
    """The axes between the batch and the components; a parameter may have one, of size 1."""
    return routine.core.pair_axes() if category == PAIR else 1


def batch_rank(routine: Routine, shapes: Sequence[Shape]) -> int:
    ranks = (
        len(shape) - 1 - row_axes(routine, category)
        for shape, category in zip(shapes, routine.categories, strict=True)
    )
    return max(0, 0, *ranks)


def in_full(routine: Routine, shapes: Sequence[Shape]) -> list[Shape]:
    """Each argument's shape with every batch axis, its rows and its components."""
    rank = batch_rank(routine, shapes)
    full = []
    for shape, category in zip(shapes, routine.categories, strict=True):
        if category == PARAMETER and len(shape) < rank + 2:
            shape = (*shape[:-1], 1, *shape[-1:])
        full.append((1,) * (rank + 1 + row_axes(routine, category) - len(shape)) + shape)
    return full


def output_shapes(routine: Routine, shapes: Sequence[Shape], pairs: int | None) -> list[Shape]:
    """`pairs` is the length of the list of pairs, if there is one. A number's shape is ()."""
    rank = batch_rank(routine, shapes)
    batch = [1] * rank
    rows = [1, 1, 1, 1]
    for shape, category in zip(in_full(routine, shapes), routine.categories, strict=True):
        batch = [known if size == 1 else size for known, size in zip(batch, shape, strict=False)]
        if row_axes(routine, category) == 2:
            rows[:2] = shape[-3:-1]
        else:
            rows[category] = shape[-2]
    if pairs is not None:
        rows[PAIR] = pairs
    elif rows[PAIR] == 1:  # a diagonal is as long as either side
        rows[PAIR] = rows[1] if rows[0] == 1 else rows[0]

    results = []
    kinds = routine.core.output_kinds()
    for (category, _, like), trailing in zip(kinds, routine.trailing_shapes, strict=True):
        if like is None:
            middle = rows[:2] if row_axes(routine, category) == 2 else [rows[category]]
            results.append((*batch, *middle, *trailing))
        elif pairs is not None and category == PAIR:
            results.append((*shapes[like][:-2], pairs, shapes[like][-1]))
        else:
            results.append(shapes[like])
    return results
