"""From the results of a term for each shard, to its results for all of them.

Each class takes the `mergeable_results` of its family (formulas/reductions.cpp), in their order.
Sums are merged in float64, so the number of ranks adds no error.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Protocol

import torch

from kernfold._core import Family, Result

Parts = Iterator[torch.Tensor]


class Merger(Protocol):
    def add(self, parts: Parts, first_index: int) -> None:
        """Takes its own from `parts`. The shard starts at `first_index` of the reduced axis."""

    def results(self, count: int) -> dict[Result, torch.Tensor]:
        """`count` is the length of the whole reduced axis."""


def merger_for(family: Family, k: int, largest: bool) -> Merger:
    if family == Family.EXTREME:
        return _Extreme(k, largest)
    if family == Family.EXPONENTIAL:
        return _Exponential()
    return _Sum() if family == Family.SUM else _Product()


class _Sum:
    def __init__(self) -> None:
        self.total = torch.zeros((), dtype=torch.float64)

    def add(self, parts: Parts, first_index: int) -> None:
        self.total = self.total + next(parts).double()

    def results(self, count: int) -> dict[Result, torch.Tensor]:
        return {
            Result.SUM: self.total,
            Result.MEAN: self.total / count,
            Result.COUNT: torch.full_like(self.total[..., :1], count),
        }


class _Product:
    def __init__(self) -> None:
        self.nonzero = torch.ones((), dtype=torch.float64)
        self.zeros = torch.zeros((), dtype=torch.float64)

    def add(self, parts: Parts, first_index: int) -> None:
        self.nonzero, self.zeros = self.nonzero * next(parts), self.zeros + next(parts)

    def results(self, count: int) -> dict[Result, torch.Tensor]:
        return {
            Result.PRODUCT: self.nonzero.where((self.zeros == 0) | self.nonzero.isnan(), 0),
            Result.NONZERO_PRODUCT: self.nonzero,
            Result.ZERO_COUNT: self.zeros,
            Result.ZERO_SUM: torch.zeros_like(self.zeros),
        }


class _Extreme:
    def __init__(self, k: int, largest: bool) -> None:
        self.k, self.largest = k, largest
        self.best: tuple[torch.Tensor, ...] = ()  # values and indices, as (..., K, dim)

    def add(self, parts: Parts, first_index: int) -> None:
        values, picks = next(parts), next(parts)
        shape = (*values.shape[:-1], self.k, values.shape[-1] // self.k)
        values, picks = values.reshape(shape), picks.reshape(shape)
        picks = picks.where(picks < 0, picks + first_index)
        if self.best:
            # Shards come in any order, and among equal values the lowest index is first.
            picks, order = torch.cat([self.best[1], picks], -2).sort(-2)
            values = torch.cat([self.best[0], values], -2).gather(-2, order)
            order = values.argsort(dim=-2, descending=self.largest, stable=True)[..., : self.k, :]
            values, picks = values.gather(-2, order), picks.gather(-2, order)
        self.best = values, picks

    def results(self, count: int) -> dict[Result, torch.Tensor]:
        values, picks = (tensor.flatten(-2) for tensor in self.best)
        return {Result.VALUES: values, Result.PICKS: picks, Result.INDICES: picks.clamp(min=0)}


class _Exponential:
    def __init__(self) -> None:
        self.top = torch.full((), -math.inf, dtype=torch.float64)
        self.sums = torch.zeros((), dtype=torch.float64)

    def add(self, parts: Parts, first_index: int) -> None:
        part = next(parts).double()
        top = part[..., :1].clamp(min=self.top.to(part.device))

        def rescaled(sums: torch.Tensor, shift: torch.Tensor) -> torch.Tensor:
            return sums * (shift - top).exp().where(shift != top, 1)  # they may be infinite

        self.sums = rescaled(self.sums, self.top) + rescaled(part[..., 1:], part[..., :1])
        self.top = top

    def results(self, count: int) -> dict[Result, torch.Tensor]:
        state = torch.cat([self.top, self.sums], -1)
        return {
            Result.LOG_SUM_EXP: self.top + self.sums.log(),
            Result.SOFTMAX: self.sums[..., 1:] / self.sums[..., :1],
            Result.MAX_AND_SUMS: state,
            Result.SHIFT_AND_SUMS: state,
        }
