"""A derivative takes memory like its arguments and results, and never like the pairs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import assert_close, dense, genred, randn, ranges_of

import kernfold
from kernfold import LazyTensor, _pair_gradients


def derivatives(function, args):
    """The gradients, and those of a function of them."""
    leaves = [arg.detach().requires_grad_() for arg in args]
    first = torch.autograd.grad(function(*leaves).sin().sum(), leaves, create_graph=True)
    return *first, *torch.autograd.grad(sum(each.sin().sum() for each in first), leaves)


def points(*shape, seed=0):
    return randn(*shape, seed=seed, dtype=torch.float32) / shape[-1] ** 0.5


def gaussian(x, y):
    return (-((LazyTensor(x[..., :, None, :]) - LazyTensor(y[..., None, :, :])) ** 2).sum(-1)).exp()


def cases():
    """Names, functions, their arguments, and the most MB that their derivatives may take."""
    long = points(1000, 64), points(1000, 64, seed=1)
    # 256 MB for a gradient of each pair.
    yield "dense", lambda x, y: gaussian(x, y).dense(), long, 100
    i, j = torch.randint(1000, (2, 500_000), generator=torch.Generator().manual_seed(0))
    yield "pairs", lambda x, y: gaussian(x, y).pairs(i, j), long, 150

    def gradient_of_pairs(x, y):
        return torch.autograd.grad(gaussian(x, y).pairs(i, j).sum(), x, create_graph=True)[0]

    yield "pairs, to the third order", gradient_of_pairs, long, 150
    # 240 MB for a gradient of each batch element.
    batch = points(200, 1, 3), points(100_000, 3)
    yield "shared by a batch", lambda y: gaussian(batch[0], y).sum(2), batch[1:], 100
    # 120 MB for a gradient of each row.
    routine = genred("Square(p|Square(x*y+p))", ["x=Vi(1)", "y=Vj(1)", "p=Pm(512)"])
    args = points(60_000, 1), points(512)
    yield "long parameter", lambda x, p: routine(x, torch.ones(1, 1), p), args, 100
    ranges = kernfold.ranges_from_band(60_000, 1, 50_000, 0, block=100)
    yield "with ranges", lambda x, p: routine(x, torch.ones(1, 1), p, ranges=ranges), args, 100
    loose = genred("Square(p|Square(x*y+p))", ["x=Vi(1)", "y=Vj(1)", "p=Pm(512)"], tolerance=1e-3)
    yield "with a tolerance", lambda x, p: loose(x, torch.ones(1, 1), p), args, 100

    softmax = genred(
        "(x|y)*(p|Sin(Elem(x,0)*p))", ["x=Vi(20)", "y=Vj(20)", "p=Pm(512)"], "LogSumExp"
    )
    args = points(60_000, 20), points(32, 20), points(512)
    yield "beside long vectors", softmax, args, 120

    # 144 MB for a number of each pair.
    short = points(6000, 2), points(6000, 2, seed=1)
    options = {"KMin": {"opt_arg": 4}, "SumSoftMaxWeight": {"formula2": "y"}}
    for name in ("Sum", "Prod", "KMin", "LogSumExp", "SumSoftMaxWeight"):
        aliases = ["x=Vi(2)", "y=Vj(2)"]
        yield name, genred("1+(x|y)/100", aliases, name, **options.get(name, {})), short, 16
    yield "solve", lambda x, b: gaussian(x, x).solve(b, alpha=1000.0, eps=1e-4), short, 32

    aliases = ["x=Vi(64)", "y=Vj(64)"]
    whole = genred("SqDist(x,y)", aliases, "Dense", schedule={"slab_bytes": 2**40})
    yield "without slabs", whole, [array[:300] for array in long], 16


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def print_the_cases_past_their_limit():
    for name, function, args, limit in cases():
        derivatives(function, args)  # compiles
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
        before = resident_megabytes("VmRSS")
        derivatives(function, args)
        if (growth := resident_megabytes("VmHWM") - before) > limit:
            print(f"{name}: {growth:.0f} MB")


def test_how_far_a_process_grows():
    """In one of its own, whose heap has no gaps to count."""
    code = "import test_derivative_memory as tests; tests.print_the_cases_past_their_limit()"
    variables = {"MALLOC_MMAP_THRESHOLD_": str(2**20), "PYTHONPATH": os.pathsep.join(sys.path)}
    lines = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | variables, text=True
    ).splitlines()
    assert [line.partition(":")[0] for line in lines] == ["without slabs"], lines


def test_dense_on_a_gpu(cuda):
    x, y = points(4000, 64).to(cuda), points(4000, 64, seed=1).to(cuda)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    derivatives(lambda x, y: gaussian(x, y).dense(), [x, y])
    assert torch.cuda.max_memory_allocated() - before < 12 * 4000 * 4000 * 4


XYP = ["x=Vi(2)", "y=Vj(2)", "p=Pm(2)"]
FORMULA = "Sin(Sum(p*(x-y)))*Sum(y)"


def assert_same_in_slabs(formula, aliases, reduction, args, slab_bytes, tolerance=1e-12, **call):
    def with_slabs_of(size):
        routine = genred(formula, aliases, reduction, schedule={"slab_bytes": size})
        return derivatives(lambda *args: routine(*args, **call), args)

    for ours, theirs in zip(with_slabs_of(slab_bytes), with_slabs_of(2**40), strict=True):
        assert_close(ours, theirs, tolerance)


@pytest.mark.parametrize("slab_bytes", [100, 700, 3000])
@pytest.mark.parametrize("reduction", ["Sum", "LogSumExp", "Min", "Dense"])
def test_slabs_along_each_axis(device, reduction, slab_bytes):
    shapes = (3, 1, 7, 2), (1, 2, 9, 2), (3, 1, 2)
    if reduction == "Dense":
        shapes = (1, 5, 2), (2, 9, 2), (2,)
    args = [randn(*shape, seed=k, device=device) for k, shape in enumerate(shapes)]
    assert_same_in_slabs(FORMULA, XYP, reduction, args, slab_bytes)


def test_slabs_against_the_dense_result(device):
    args = [randn(*shape, device=device) for shape in ((40, 2), (9, 2), (2,))]
    actual = derivatives(genred(FORMULA, XYP, schedule={"slab_bytes": 100}), args)
    expected = derivatives(lambda *args: dense(FORMULA, XYP, args), args)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, 1e-12)


@pytest.mark.parametrize("reduction", ["Sum", "Dense", "Diagonal"])
def test_slabs_keep_their_positions(device, reduction):
    args = [randn(*shape, seed=k, device=device) for k, shape in enumerate(((9, 2), (9, 2), (2,)))]
    formula = f"{FORMULA}*Cos(RowIndex()+2*ColumnIndex())"
    assert_same_in_slabs(formula, XYP, reduction, args, 60)


@pytest.mark.parametrize("reduction", ["Sum", "Min"])
def test_slabs_with_ranges(device, reduction):
    args = [randn(*shape, device=device) for shape in ((4, 7, 2), (9, 2), (2,))]
    ranges, _ = ranges_of([0, 3, 7], [0, 4, 9], [[1, 0], [1, 1]])
    assert_same_in_slabs(FORMULA, XYP, reduction, args, 60, ranges=ranges)


@pytest.mark.parametrize("block", [1, 70])
def test_slabs_with_ranges_on_the_gpu(live, block):
    args = [randn(*shape, device=live) for shape in ((300, 2), (200, 2), (2,))]
    band = kernfold.ranges_from_band(300, 200, 40, 90, block)
    ranges = [torch.from_numpy(array).to(live) for array in band]
    assert_same_in_slabs(FORMULA, XYP, "Sum", args, 2500, ranges=ranges)


def test_slabs_with_a_mask_by_position(device):
    args = [randn(*shape, device=device) for shape in ((700, 2), (700, 2), (2,))]
    # `derivatives` takes the sine of p's gradient, which would magnify a large one's rounding.
    formula = f"Where(ColumnIndex()+100<RowIndex(),{FORMULA}/700,0)"
    assert_same_in_slabs(formula, XYP, "Sum", args, 4000)


@pytest.mark.parametrize("slab_bytes", [80, 600])
def test_slabs_of_a_softmax_round_its_exponents_as_it_did(device, slab_bytes):
    """Only the last rows are near the columns, so the first slabs alone look scattered."""
    centres = points(4, 32, seed=1)
    x, y = points(300, 32), centres.repeat(35, 1) + points(140, 32) / 100
    x[200:] = centres.repeat(25, 1) + x[200:] / 100
    aliases = ["x=Vi(32)", "y=Vj(32)", "p=Pm(1)"]

    def gradients(size):
        routine = genred("-p*SqDist(x,y)", aliases, "LogSumExp", schedule={"slab_bytes": size})
        args = [a.to(device).requires_grad_() for a in (x, y, torch.tensor([1e9]))]
        return torch.autograd.grad(routine(*args).sum(), args)

    # One ulp of such an exponent would change a weight by e^60.
    for ours, theirs in zip(gradients(slab_bytes), gradients(2**40), strict=True):
        assert theirs.isfinite().all()
        assert_close(ours, theirs)


def test_slabs_beside_the_gradient_of_a_table(device):
    args = [randn(*shape, device=device) for shape in ((2, 5, 2), (9, 2), (2, 20))]
    formula = "Sin(Sum(x-y)*Take(t,[20],Mod(RowIndex()+ColumnIndex(),20,0)))"
    assert_same_in_slabs(formula, [*XYP[:2], "t=Pm(20)"], "Dense", args, 200)


def test_many_slabs_add_up_to_rounding_in_any_dtype(device):
    routine = genred("x*y*p", ["x=Vi(1)", "y=Vj(1)", "p=Pm(1)"], schedule={"slab_bytes": 4})
    for dtype, tolerance in ((torch.float32, 2e-7), (torch.bfloat16, 4e-3)):
        x, y, p = (torch.full(s, 1.1, dtype=dtype, device=device) for s in ((300, 1), (1, 1), (1,)))
        of_x, of_p = torch.autograd.grad(
            routine(x.requires_grad_(), y, p.requires_grad_()).sum(), (x, p)
        )
        assert_close(of_p, 300 * y[0].double() ** 2, tolerance)
        assert_close(of_x, y.double().square().expand(300, 1), tolerance)


@pytest.mark.parametrize("indices_on", ["host", "device"])
def test_slabs_of_pairs(device, indices_on, monkeypatch):
    monkeypatch.setattr(_pair_gradients, "LEAST_ELEMENTS", 1)
    args = [randn(*shape, device=device) for shape in ((2, 5, 2), (6, 2), (2,))]
    i, j = torch.arange(50) % 5, torch.arange(50) % 6
    routine = genred(f"{FORMULA}*Cos(RowIndex())", XYP, "Pairs")
    pairs = (i, j) if indices_on == "host" else (i.to(device), j.to(device))

    def reference(x, y, p):
        terms = (p * (x[:, i] - y[j])).sum(-1).sin() * y[j].sum(-1) * i.to(x).cos()
        return terms[..., None]

    actual = derivatives(lambda *args: routine(*args, pairs=pairs), args)
    for ours, theirs in zip(actual, derivatives(reference, args), strict=True):
        assert_close(ours, theirs, 1e-12)


def test_the_gradient_of_pairs_has_derivatives_in_both_modes(monkeypatch):
    monkeypatch.setattr(_pair_gradients, "LEAST_ELEMENTS", 1)
    routine = genred(FORMULA, XYP, "Pairs")
    pairs = torch.arange(30) % 5, torch.arange(30) % 6

    def gradients(upstream, *args):
        return torch.func.vjp(lambda *args: routine(*args, pairs=pairs), *args)[1](upstream)

    args = [randn(*shape).requires_grad_() for shape in ((2, 30, 1), (2, 5, 2), (6, 2), (2,))]
    assert torch.autograd.gradcheck(gradients, args, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(gradients, args, fast_mode=True, check_fwd_over_rev=True)


def lazy_and_dense_pairs():
    """With a list of numbers, and an upstream gradient that depends on the argument."""
    y, weights, (i, j) = randn(5, 2, seed=1), [1.0, 2.0], torch.arange(40).view(2, 20) * 3 % 5

    def lazy(x):
        return (
            (LazyTensor(x[:, None]) * LazyTensor(y[None]) * LazyTensor(weights)).sin().pairs(i, j)
        )

    return (
        lambda x: lazy(x).square().sum(),
        lambda x: (x[i] * y[j] * y.new_tensor(weights)).sin().square().sum(),
    )


@pytest.mark.parametrize("is_grad_enabled", [False, True])
@pytest.mark.parametrize("modes", ["ff", "fr", "rf", "rr", "fff"])
def test_any_modes_over_the_gradient_of_pairs(modes, is_grad_enabled):
    def derivative(function):
        function = torch.func.grad(function)
        for mode in modes:
            function = {"f": torch.func.jacfwd, "r": torch.func.jacrev}[mode](function)
        with torch.set_grad_enabled(is_grad_enabled):
            return function(randn(5, 2))

    assert_close(*map(derivative, lazy_and_dense_pairs()), 1e-12)


def test_a_recorded_gradient_of_pairs_can_be_changed_in_place():
    def second(function):
        x = randn(5, 2).requires_grad_()
        (first,) = torch.autograd.grad(function(x), x, create_graph=True)
        return torch.autograd.grad(first.mul_(2).sin().sum(), x)[0]

    assert_close(*map(second, lazy_and_dense_pairs()), 1e-12)
