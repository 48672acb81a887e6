"""From a stage's results for each shard, to its results for all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from kernfold._core import Step
from kernfold._routine import Routine

Launch = Callable[[Routine, Sequence[torch.Tensor]], Sequence[torch.Tensor]]


class Merger:
    """Merges two equal shares at a time, with the reduction's own merge step.

    So both the memory and the rounding error grow with the logarithm of the number of shards.
    """

    def __init__(self, routine: Routine, stage: int, launch: Launch) -> None:
        self._to_part = routine.then(Step.CHUNK_STAGE, (stage,)).then(Step.MERGE_STAGE, (0,))
        self._to_whole = routine.then(Step.MERGE_STAGE, (stage,))
        self._launch = launch
        self._parts: list[Sequence[torch.Tensor]] = []
        self._added = 0

    def add(self, results: Sequence[torch.Tensor]) -> None:
        """Takes the results of the stage's chunk, with indices that count over all shards."""
        # Carried only when another part comes, since `finish` merges all that is left in one go.
        count = self._added
        while count > 0 and count % 2 == 0:
            self._parts[-2:] = [self._merged(self._to_part, self._parts[-2:])]
            count //= 2
        self._parts.append(results)
        self._added += 1

    def finish(self) -> dict[int, torch.Tensor]:
        """The slots that the stage fills."""
        slots = [slot for (slot,) in self._to_whole.core.output_parts()]
        return dict(zip(slots, self._merged(self._to_whole, self._parts), strict=True))

    def _merged(
        self, merging: Routine, parts: Sequence[Sequence[torch.Tensor]]
    ) -> list[torch.Tensor]:
        stacked = [torch.stack(same_result) for same_result in zip(*parts, strict=True)]
        return [result[0] for result in self._launch(merging, stacked)]
