"""Masks by position, which a tile far from their edges does not test for each pair."""

import re

import pytest
import torch
from support import assert_close, dense, genred, inf, nan, randn, ranges_of

KERNEL = "Exp(-SqDist(x,y))"
ALIASES = ["x=Vi(2)", "y=Vj(2)", "b=Vj(1)", "w=Pm(1,int)"]
FORMULAS = {
    "leave one out": f"Where(NotEqual(RowIndex(),ColumnIndex()),{KERNEL},0)*b",
    "shifted": f"Where(Equal(RowIndex()+w,ColumnIndex()),0,{KERNEL}*b)",
    "reversed": f"NotEqual(RowIndex(),599-ColumnIndex())*{KERNEL}*b",
    "nugget": f"({KERNEL}+3*Equal(RowIndex(),ColumnIndex()))*b",
    "window": f"Where(Abs(RowIndex()-ColumnIndex())>w,{KERNEL},0)*b",
    "causal": f"(ColumnIndex()<=RowIndex()+w)*{KERNEL}*b",
    "with a label": f"Where(NotEqual(RowIndex(),ColumnIndex()),Where(b>0,{KERNEL},1),0)*b",
}
# Tiles have 256 columns, so these put an edge on the first and on the last of one.
WIDTHS = [0, 129, 255]


def arguments(device, width, rows=520, columns=600):
    shapes = (rows, 2), (columns, 2), (columns, 1)
    arrays = [randn(*s, seed=k, device=device, dtype=torch.float32) for k, s in enumerate(shapes)]
    return [*arrays, width]


@pytest.mark.parametrize("many_rows", [False, True])
@pytest.mark.parametrize("name", FORMULAS)
def test_sums(device, name, many_rows):
    schedule = {"many_rows_per_thread": many_rows, "splits": 1}
    routine = genred(FORMULAS[name], ALIASES, schedule=schedule)
    for width in WIDTHS if re.search(r"\bw\b", FORMULAS[name]) else [0]:
        args = arguments(device, width)
        assert_close(routine(*args), dense(FORMULAS[name], ALIASES, args))


@pytest.mark.parametrize("turns", [0, 2])
@pytest.mark.parametrize("name", ["leave one out", "window"])
def test_gradients(device, name, turns):
    def gradients(function, args):
        leaves = [arg.requires_grad_() for arg in args[:3]]
        return torch.autograd.grad(function(*args).sin().sum(), leaves)

    routine = genred(FORMULAS[name], ALIASES, schedule={"turns": turns, "splits": 1})
    args = arguments(device, 31, columns=1100)
    exact = [arg.cpu().double() for arg in args[:3]] + args[3:]
    expected = gradients(lambda *args: dense(FORMULAS[name], ALIASES, args), exact)
    for ours, theirs in zip(gradients(routine, args), expected, strict=True):
        assert_close(ours, theirs, 1e-4)  # the sine magnifies the sums' rounding


@pytest.mark.parametrize("reduction", ["Min", "LogSumExp"])
def test_a_point_never_meets_itself(device, reduction):
    x = randn(600, 2, device=device, dtype=torch.float32)
    formula = "Where(Equal(RowIndex(),ColumnIndex()),p,s*SqDist(x,y))"
    aliases = ["x=Vi(2)", "y=Vj(2)", "p=Pm(1)", "s=Pm(1)"]
    args = (x, x, inf, 1.0) if reduction == "Min" else (x, x, -inf, -50.0)
    routine = genred(formula, aliases, reduction, schedule={"splits": 1})
    assert_close(routine(*args), dense(formula, aliases, args, reduction))


def test_a_pole_on_the_diagonal_and_a_nan_beside_it(device):
    formula = "Where(NotEqual(RowIndex(),ColumnIndex()),b/SqDist(x,y),0)"
    x, _, b, width = arguments(device, 0, rows=600)
    routine = genred(formula, ALIASES, schedule={"splits": 1})
    assert_close(routine(x, x, b, width), dense(formula, ALIASES, (x, x, b, width)))
    b[300] = nan
    assert routine(x, x, b, width).isfinite().nonzero()[:, 0].tolist() == [300]


def test_a_shift_that_wraps_round(device):
    """The sum falls in the middle of a tile, whose ends therefore say nothing."""
    formula = "Where(RowIndex()<ColumnIndex()+w,b,0)"
    x, y, b, width = arguments(device, 2**63 - 300)
    sums = genred(formula, ALIASES, schedule={"splits": 1})(x, y, b, width)
    assert_close(sums, b[:300].double().sum().expand(520, 1))


def test_the_least_integer_is_its_own_negative(device):
    formula = "Where(-Where(Equal(ColumnIndex(),300),w,ColumnIndex())>RowIndex()-2000,b,0)"
    x, y, b, width = arguments(device, -(2**63))
    sums = genred(formula, ALIASES, schedule={"splits": 1})(x, y, b, width)
    assert_close(sums, (b.double().sum() - b[300]).expand(520, 1))


@pytest.mark.parametrize("counts", [[[0, 1, 0], [1, 0, 0]], [[1, 2, 1], [2, 0, 1]]])
def test_within_ranges(device, counts):
    ranges, each_pair = ranges_of([0, 260, 520], [0, 100, 450, 600], counts)
    formula, args = FORMULAS["leave one out"], arguments(device, 0)
    sums = genred(formula, ALIASES, schedule={"splits": 1})(*args, ranges=ranges)
    assert_close(sums, dense(formula, ALIASES, args, counts=each_pair))
