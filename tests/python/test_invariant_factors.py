"""Factors that leave the loop over the pairs, on data where that would change the result."""

import os
import re
import subprocess
import sys

import pytest
import torch
from support import assert_as_accurate_as_direct, assert_close, genred, inf, nan, randn

SCHEDULES = [{"splits": 1, "many_rows_per_thread": many} for many in (False, True)]
ALIASES = ["a=Vi(1)", "x=Vi(1)", "b=Vj(1)", "y=Vj(1)", "p=Pm(1)"]
FORMULAS = {
    "a*b*(x-y)*p": lambda a, x, b, y, p: a * b * (x - y) * p,
    "a*b*Exp(-Square(x-y)/p/p)*(x-y)*p": lambda a, x, b, y, p: (
        a * b * torch.exp(-(x - y).square() / p / p) * (x - y) * p
    ),
    "p*(a*b*Sqrt(Abs(x-y)))*(x-y)": lambda a, x, b, y, p: (
        p * (a * b * (x - y).abs().sqrt()) * (x - y)
    ),
}


def scales(a=1.0, b=1.0, points=1.0, p=1.0):
    def change(*arrays):
        return [array * s for array, s in zip(arrays, (a, points, b, points, p), strict=True)]

    return change


def spoilt(array, place, value):
    def change(*arrays):
        arrays[array][place] = value
        return arrays

    return change


CASES = {
    "plain": scales(),
    "large": scales(1e-12, 1e12, 1e12, 1e12),
    "small": scales(1e12, 1e-12, 1e-12, 1e-12),
    "underflows without its factor": scales(1e30, 1e-28, 1e-14),
    "the factors underflow together": scales(1e-25, 1e4, 1e15, 1e-20),
    "zero factor": spoilt(0, 5, 0),
    "infinite factor": spoilt(0, 5, inf),
    "NaN factor": spoilt(0, 5, nan),
    "infinite weight": spoilt(2, 400, inf),
    "NaN weight": spoilt(2, 400, nan),
    "a denormal difference": lambda *args: spoilt(3, 100, 1e-40)(*spoilt(1, 5, 0)(*args)),
    "zero sums": lambda a, x, b, y, p: (a, x * 0, b, y * 0, p),
}


@pytest.mark.parametrize("schedule", SCHEDULES, ids=["one row", "many rows"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_awkward_data(device, formula, schedule):
    routine = genred(formula, ALIASES, schedule=schedule)
    for name, change in CASES.items():
        sizes = (70, 70, 600, 600)
        arrays = [randn(n, 1, seed=k, dtype=torch.float32) for k, n in enumerate(sizes)]
        a, x, b, y, p = args = change(*arrays, torch.tensor([1.5]))
        direct = FORMULAS[formula](a, x, b.T, y.T, p)
        exact = FORMULAS[formula](*(each.double() for each in (a, x, b.T, y.T, p)))
        actual = routine(*(arg.to(device) for arg in args)).cpu()[:, 0]
        assert_as_accurate_as_direct(actual, exact, direct, name)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=["one row", "many rows"])
def test_a_sum_that_overflows_only_without_its_factor(device, schedule):
    a, x = torch.full((70, 1), 1e-20), torch.ones(70, 1)
    b, y = torch.ones(600, 1), torch.full((600, 1), 0.5)
    b[100:], y[100:] = 6e4, -6e4
    routine = genred("a*b*Exp(x*p)*(x-y)", ALIASES, schedule=schedule)
    args = a, x, b, y, torch.tensor([62.0])
    terms = a.double() * b.T * torch.exp(x.double() * 62) * (x - y.T)
    assert_close(routine(*(arg.to(device) for arg in args)), terms.sum(1, keepdim=True))


@pytest.mark.parametrize("factor", [inf, nan, -1.0])
def test_an_empty_sum_is_zero_whatever_its_factor(device, factor):
    a, none = torch.full((3, 1), factor, device=device), torch.zeros(0, 1, device=device)
    actual = genred("a*b*(x-y)*p", ALIASES)(a, torch.ones_like(a), none, none, a[0])
    assert actual.tolist() == [[0.0]] * 3


COMPLEX = "ComplexMult(v,ComplexExp(ComplexMult(x,l)))", ["l=Vi(2)", "v=Vj(2)", "x=Vj(2)"]


@pytest.mark.parametrize("case", ["complex", "real", "tiny", "one zero"])
def test_a_complex_factor(device, case):
    steps = torch.arange(700.0).to(torch.complex64)
    v, x, upstream = (
        torch.view_as_complex(randn(n, 2, seed=k, dtype=torch.float32))
        for k, n in enumerate((40, 40, 700))
    )
    x = x / 1000
    if case == "real":
        v, x, upstream = (z.real.to(z.dtype) for z in (v, x, upstream))
    elif case == "tiny":
        v, upstream = v * 1e30, upstream * 1e-42
    elif case == "one zero":
        v[3] = 0

    leaves = [z.to(torch.complex128).requires_grad_() for z in (v, x)]
    exact = (leaves[0] * torch.exp(leaves[1] * steps[:, None])).sum(1)
    expected = torch.autograd.grad(exact, leaves, upstream.to(torch.complex128))
    steps, v, x, upstream = (torch.view_as_real(z).to(device) for z in (steps, v, x, upstream))
    leaves = [v.requires_grad_(), x.requires_grad_()]
    actual = torch.autograd.grad(
        genred(*COMPLEX, schedule={"splits": 1})(steps, *leaves), leaves, upstream
    )
    assert_close(actual[1], torch.view_as_real(expected[1]))
    if case != "tiny":
        assert_close(actual[0], torch.view_as_real(expected[0]))


def operations(routine, *words):
    command = [sys.executable, "-m", "kernfold", "explain", "--source", "cuda", *words]
    # The kernel that skips has no such routine.
    source = subprocess.check_output(command, text=True, env=os.environ | {"KERNFOLD_SKIP": "0"})
    bodies = (re.search(rf"void {name}\(.*?^}}", source, re.S | re.M)[0] for name in routine)
    return [len(re.findall(r"= (?:fmaf|v\d+ [-+*] )", body)) for body in bodies]


def test_a_gradient_loses_its_factors():
    written, quick = operations(
        ("update", "quick_update"), COMPLEX[0], *COMPLEX[1], "--grad", "v,x"
    )
    assert 0 < quick <= written - 6
