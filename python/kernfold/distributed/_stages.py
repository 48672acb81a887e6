"""Runs a reduction, or any derivative of one, with one trip round the ring for each stage.

The rows that a stage keeps stay on their rank, and the other side's shards pass by. A rank's
parameters belong to its rows of the result, and travel when those do.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from kernfold import _shapes
from kernfold._core import Step
from kernfold._options import Options
from kernfold._routine import COLUMNS, PARAMETER, ROWS, Routine
from kernfold._torch.launch import launch
from kernfold.distributed import _agreement
from kernfold.distributed._merging import merger_for
from kernfold.distributed._ring import Ring

if TYPE_CHECKING:
    from kernfold._core import _Term


def run(
    call: _agreement.Call,
    options: Options,
    routine: Routine,
    tensors: Sequence[torch.Tensor],
) -> list[torch.Tensor]:
    assert routine.description is not None
    shapes = [tuple(tensor.shape) for tensor in tensors]
    rows = {c: s[-2] for c, s in zip(routine.categories, shapes, strict=True) if c != PARAMETER}
    counts = call.row_counts(_facts_of(routine, shapes), (rows.get(ROWS, 1), rows.get(COLUMNS, 1)))
    shards = _Shards(call.ring, counts, routine.description.axis, options, tensors[0])
    slots = dict(zip(routine.core.input_slots(), tensors, strict=True))
    for number, (kept, read, stage_terms) in enumerate(routine.core.stages()):
        stage = routine.then(Step.PARTIAL_STAGE, (number,))
        slots |= shards.reduce(stage, kept, read, stage_terms, slots)

    results = []
    for parts, (_, _, like), shape in zip(
        routine.core.output_parts(),
        routine.core.output_kinds(),
        _shapes.output_shapes(routine, shapes, None),
        strict=True,
    ):
        terms = [slots[part] for part in parts] or [tensors[0].new_zeros(shape)]
        total = sum(terms[1:], terms[0])
        if like is not None and parts:
            total = total.sum_to_size(_shapes.in_full(routine, shapes)[like])
        # Autograd forbids changing a view that a function returns, and slots may be shared.
        results.append(total.reshape(shape).clone())
    return results


def _facts_of(routine: Routine, shapes: Sequence[_shapes.Shape]) -> _agreement.Facts:
    assert routine.description is not None
    facts = {name: repr(value) for name, value in routine.description._asdict().items()}
    facts["derivative"] = str([(step.name.lower(), *rest) for step, *rest in routine.steps])
    for name, category, shape in zip(routine.names, routine.categories, shapes, strict=True):
        sizes = (shape or (1,)) if category == PARAMETER else (*shape[:-2], "rows", shape[-1])
        facts[f"shape of '{name}'"] = f"({', '.join(map(str, sizes))})"
    return facts


@dataclasses.dataclass(frozen=True)
class _Shards:
    ring: Ring
    counts: list[tuple[int, int]]
    """Each rank's rows, by category."""
    reduced: int
    """The category that the reduction at the root of all derivatives reduces."""
    options: Options
    like: torch.Tensor

    def reduce(
        self,
        stage: Routine,
        kept: int,
        read: set[int],
        terms: Sequence[_Term],
        slots: dict[int, torch.Tensor],
    ) -> dict[int, torch.Tensor]:
        """The slots that one stage fills."""
        categories = dict(zip(stage.core.input_slots(), stage.categories, strict=True))
        passing = [
            slot
            for slot, category in categories.items()
            if (1 - self.reduced if category == PARAMETER else category) != kept
        ]
        sent = [slot for slot in passing if slot in read]

        def shape_on(rank: int, slot: int) -> _shapes.Shape:
            shape, category = tuple(slots[slot].shape), categories[slot]
            if category == PARAMETER:
                return shape
            return (*shape[:-2], self.counts[rank][category], shape[-1])

        starts = [0, *itertools.accumulate(count[self.reduced] for count in self.counts)]
        mergers = [merger_for(family, k, largest) for family, k, largest, _ in terms]

        def visit(owner: int, arrived: Sequence[torch.Tensor]) -> None:
            # An argument that is not read only tells the kernel its size.
            given = slots | {s: slots[s].new_empty(()).expand(shape_on(owner, s)) for s in passing}
            given |= zip(sent, arrived, strict=True)
            # Saved indices count over all ranks, and a kernel's from the start of one shard.
            first_index = starts[self.ring.rank if kept == self.reduced else owner]
            args = [
                given[slot] if given[slot].is_floating_point() else given[slot] - first_index
                for slot in categories
            ]
            parts = iter(launch(stage, args, self.options, None, self.like.device))
            for merger in mergers:
                merger.add(parts, first_index)

        self.ring.circulate(
            [slots[slot] for slot in sent], lambda rank: [shape_on(rank, s) for s in sent], visit
        )
        filled = {}
        for merger, (*_, targets) in zip(mergers, terms, strict=True):
            results = merger.results(sum(count[1 - kept] for count in self.counts))
            for result, slot in targets:
                tensor = results[result]
                filled[slot] = tensor.to(self.like.dtype) if tensor.is_floating_point() else tensor
        return filled
