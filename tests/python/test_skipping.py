"""Skipping tiles changes no result. Unless a test says otherwise it is forced, at small sizes."""

import itertools
import json
import os
import platform
import subprocess
import sys

import pytest
import reference
import torch
from support import (
    as_tuple,
    assert_as_accurate_as_direct,
    assert_close,
    dense,
    genred,
    inf,
    nan,
    ranges_of,
)

import kernfold

FORCED, OFF = {"skips": True}, {"skips": False}


def cloud(kind, count, dim, seed):
    generator = torch.Generator().manual_seed(seed)
    points = torch.rand(count, dim, generator=generator)
    noise = torch.randn(count, dim, generator=generator)
    if kind == "surface":
        return 0.5 + 0.5 * noise / noise.norm(dim=1, keepdim=True)
    if kind == "outliers":
        return torch.where(torch.arange(count)[:, None] % 50 == 7, 1e6 * noise, points)
    if kind == "duplicates":
        return (3 * points).floor() / 3
    if kind == "clusters":
        return 1000 + 100 * (2 * points).floor() + 0.2 * noise
    return points


CLOUDS = ["cube", "surface", "outliers", "duplicates", "clusters"]


def aliases_of(dim, width=1):
    return [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({width})", "a=Vi(1)", f"p=Pm({dim})"]


@pytest.fixture
def draw(device, emulated):
    def arguments(kind="cube", dim=3, width=1, rows=None, columns=None, dtype=torch.float32):
        rows, columns = rows or (75 if emulated else 333), columns or (1100 if emulated else 2500)
        arrays = [
            cloud(kind, rows, dim, 1),
            cloud(kind, columns, dim, 2),
            cloud("cube", columns, width, 3) - 0.3,
            cloud("cube", rows, 1, 4),
            1 + torch.arange(dim) / 2,
        ]
        return [array.to(device, dtype) for array in arrays]

    return arguments


def both_ways(formula, args, reduction, *, ranges=None, **options):
    aliases = aliases_of(args[0].shape[-1], args[2].shape[-1])
    routines = [genred(formula, aliases, reduction, schedule=s, **options) for s in (FORCED, OFF)]
    return [as_tuple(routine(*args, ranges=ranges)) for routine in routines]


def assert_identical(formula, args, reduction, **options):
    for skipped, whole in zip(*both_ways(formula, args, reduction, **options), strict=True):
        torch.testing.assert_close(skipped, whole, rtol=0, atol=0, equal_nan=True)


def assert_sum_is_accurate(formula, args, **options):
    """Row by row, against the dense schedule's own terms in the place of a direct evaluation."""
    aliases = aliases_of(args[0].shape[-1], args[2].shape[-1])
    (skipped,), (whole,) = both_ways(formula, args, "Sum", **options)
    terms = reference.matrix(formula, aliases, [arg.cpu() for arg in args])
    # Below this, float32 has no digits left to compare.
    rows = (terms.abs().sum(1) > 1e-30).all(-1) | ~terms.isfinite().all(1).all(-1)
    assert rows.sum() > len(rows) / 2
    assert_as_accurate_as_direct(skipped.cpu()[rows], terms[rows], whole.cpu()[rows, None], formula)
    assert torch.equal(skipped == 0, whole == 0)


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize(("dim", "k"), [(1, 3), (3, 10), (8, 1), (2, 100)])
def test_neighbours_are_the_dense_ones(draw, kind, dim, k):
    args = draw(kind, dim)
    assert_identical("SqDist(x,y)", args, "KMin_ArgKMin", opt_arg=k)


def test_neighbours_against_float64(draw):
    args = draw(dtype=torch.float64)
    routine = genred("SqDist(x,y)", aliases_of(3), "ArgKMin", schedule=FORCED, opt_arg=7)
    assert torch.equal(
        routine(*args).cpu(), dense("SqDist(x,y)", aliases_of(3), args, "ArgKMin", k=7)
    )


def test_1024_neighbours_of_fewer_and_of_more_columns(draw):
    for columns in (700, 1500):
        args = draw("duplicates", rows=9, columns=columns)
        assert_identical("SqDist(x,y)", args, "KMin_ArgKMin", opt_arg=1024)


@pytest.mark.parametrize(
    ("formula", "reduction"),
    [
        ("Norm2((x-y)/p)", "Min_ArgMin"),
        ("SqDist(x,y)", "Max_ArgMax"),
        ("Exp(-300*SqDist(x,y))*b", "Max_ArgMax"),
        ("Sum(Abs(x-y))-b/5", "Min_ArgMin"),
        ("SqNorm2(Mod(x-y,1,-0.5))", "Min_ArgMin"),
        ("Where(b>a,SqDist(x,y),1e30)", "Min_ArgMin"),
        ("Acos(Normalize(x)|Normalize(y))", "Min_ArgMin"),
        ("Square(x-y)", "Min_ArgMin"),
        ("Square(Sin(x[0]-y[0]))+Cos(x[0])*Cos(y[0])*Square(Sin(x[1]-y[1]))", "Min_ArgMin"),
    ],
)
def test_other_selections(draw, formula, reduction):
    for kind in ("cube", "duplicates"):
        assert_identical(formula, draw(kind), reduction)


GAUSS = "Exp(-300*SqDist(x,y))*b"
SUMS = [
    GAUSS,
    "Exp(-100*SqNorm2((x-y)*p))*(x-y)",
    "Exp(-SqDist(x,y)/Square(0.02+b/20))",
    "(1+60*Norm2(x-y))*Exp(-60*Norm2(x-y))*b",
    "ReLU(1-Norm2(x-y)/0.2)**3",
    "ReLU(1-SqNorm2(Mod(x-y,1,-0.5))/0.04)**2*Mod(x-y,1,-0.5)",
    "Where(SqDist(x,y)<0.04,SqDist(x,y)**-6-SqDist(x,y)**-3,0)",
    "Erfc(20*Norm2(x-y))*Rsqrt(SqDist(x,y))*b",
]


@pytest.mark.parametrize("formula", SUMS)
def test_sums(draw, formula):
    assert_sum_is_accurate(formula, draw())


@pytest.mark.parametrize("kind", CLOUDS[1:])
def test_sums_on_awkward_clouds(draw, kind):
    assert_sum_is_accurate("Exp(-30*SqDist(x,y))*b", draw(kind))


def test_a_far_point_with_a_huge_weight_counts_in_its_own_component(draw):
    args = draw(width=2)
    args[2][5, 1] = 1e35
    assert_sum_is_accurate("Exp(-60*SqDist(x,y))*b", args)


@pytest.mark.parametrize("value", [nan, inf, -inf])
@pytest.mark.parametrize("spoilt", [0, 1, 2])
def test_nans_and_infinities_show_as_in_the_dense_result(draw, value, spoilt):
    args = draw()
    args[spoilt][11, 0] = value
    args[1][:500] += 3  # no row comes near these
    assert_identical("SqDist(x,y)+b", args, "Min_ArgMin")
    for formula, reduction in [
        (GAUSS, "Sum"),
        ("Where(SqDist(x,y)<0.04,b,0)", "Sum"),
        ("Where(SqDist(x,y)>0.04,0,b)", "Sum"),
        ("b-300*SqDist(x,y)", "LogSumExp"),
    ]:
        (skipped,), (whole,) = both_ways(formula, args, reduction)
        assert_close(skipped, whole)


@pytest.mark.parametrize(
    ("reduction", "weight"),
    [
        ("LogSumExp", None),
        ("LogSumExpWeight", "Concat(ReLU(b),Step(y[0]-0.9))"),
        ("SumSoftMaxWeight", "y"),
        ("Max_SumShiftExpWeight", "Step(-b)"),
    ],
)
def test_the_exponential_family_and_its_gradients(draw, reduction, weight):
    formula = "20*b+a-200*SqDist(x,y)"
    args = [arg.requires_grad_() for arg in draw(dtype=torch.float64)]
    routine = genred(formula, aliases_of(3), reduction, schedule=FORCED, formula2=weight)
    assert_with_gradients(
        routine(*args), dense(formula, aliases_of(3), args, reduction, weight=weight), args
    )


def assert_with_gradients(actual, expected, args, tolerance=1e-12):
    def everything(results):
        loss = sum(r.sin().sum() for r in as_tuple(results) if r.is_floating_point())
        return *as_tuple(results), *torch.autograd.grad(loss, args[:3], materialize_grads=True)

    for got, wanted in zip(everything(actual), everything(expected), strict=True):
        assert_close(got, wanted, tolerance)


@pytest.mark.parametrize(
    ("formula", "reduction", "k"),
    [
        (GAUSS, "Mean", None),
        ("Norm2(x-y)+b/9", "Min", None),
        ("SqDist(x,y)", "KMin", 5),
        ("Square(x-y)*(2+b)", "KMin", 2),
    ],
)
@pytest.mark.parametrize("layout", ["batches", "ranges"])
def test_batches_and_ranges_with_gradients(draw, device, formula, reduction, k, layout):
    args = draw(rows=70, columns=400, dtype=torch.float64)
    ranges = counts = None
    if layout == "batches":
        args[0] = torch.stack([args[0], 1 - args[0]])[:, None]
        args[1] = torch.stack([args[1], args[1] ** 2, args[1].flip(0)])[None]
        args[2:4] = [arg[None, None] for arg in args[2:4]]
    else:
        visits = [[1, 0, 1], [1, 1, 1], [0, 2, 1]]
        ranges, counts = ranges_of([0, 21, 24, 70], [0, 133, 150, 400], visits, device)
    args = [arg.requires_grad_() for arg in args]
    routine = genred(formula, aliases_of(3), reduction, schedule=FORCED, opt_arg=k)
    expected = dense(formula, aliases_of(3), args, reduction, k=k, counts=counts)
    assert_with_gradients(routine(*args, ranges=ranges), expected, args)


@pytest.mark.parametrize("is_live", [False, True], ids=["of the host", "on the device"])
def test_ragged_ranges_keep_each_point_in_its_block(draw, device, is_live):
    """Blocks end inside warps and leaves. Some rows have no block, and some no columns."""
    args = draw("duplicates", rows=300, columns=5000)
    args[1] += cloud("cube", 5000, 3, 5).to(device) / 8
    visits = [[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 1], [0, 0, 1, 0]]
    ranges, counts = ranges_of(
        [0, 5, 40, 41, 190, 290], [0, 31, 2500, 2501, 4990], visits, device if is_live else "cpu"
    )
    if not is_live:
        ranges = tuple(array.numpy() for array in ranges)
    assert_identical("SqDist(x,y)", args, "KMin_ArgKMin", opt_arg=6, ranges=ranges)
    sums = genred(GAUSS, aliases_of(3), schedule=FORCED)(*args, ranges=ranges)
    counts = torch.nn.functional.pad(counts, (0, 10, 0, 10))
    assert_close(sums, dense(GAUSS, aliases_of(3), args, counts=counts))


def test_a_column_that_every_row_picks_gets_an_accurate_gradient(device, emulated):
    rows = 20_000 if emulated else 1_500_000
    x = torch.full((rows, 1), 0.1, device=device)
    y = torch.tensor([[0.0], [5.0]], device=device, requires_grad=True)
    routine = genred("SqDist(x,y)", ["x=Vi(1)", "y=Vj(1)"], "Min", schedule=FORCED)
    (gradient,) = torch.autograd.grad(routine(x, y).sum(), y)
    assert_close(gradient, [[-2 * rows * float(x[0])], [0]])


# The near terms cancel exactly, so the result is what was visited of the far, negligible ones.
LEFT_OVER = """
import torch, kernfold
def left_over(routine, rows, columns, device="cpu", **options):
    x = torch.zeros(rows, 1, device=device)
    near = columns // 8
    y = torch.cat([torch.zeros(near), torch.linspace(6.9996, 7.001, columns - near)])[:, None]
    b = torch.ones(columns, 1)
    b[: near // 4] = -3
    sums = routine(x, y.to(device), b.to(device), **options)
    return float(sums.max()) / float((-(y[near:].double() ** 2)).exp().sum())
formula = "Exp(-SqDist(x,y))*b", ["x=Vi(1)", "y=Vj(1)", "b=Vj(1)"]
"""


@pytest.mark.parametrize(
    ("difference", "has_ranges"),
    [
        ("x-y", False),
        ("x-y", True),
        ("Mod(x-y,14,-7)", False),  # a box of far points lies across the wrap
        ("x-y-14*Round((x-y)/14,0)", False),
    ],
)
def test_negligible_terms_are_left_out(device, difference, has_ranges):
    names = {}
    exec(LEFT_OVER, names)
    formula = f"Exp(-Square({difference}))*b", names["formula"][1]
    ranges = ranges_of([0, 7, 40], [0, 2048], [[1], [1]], device)[0] if has_ranges else None
    skipped, whole = (
        names["left_over"](genred(*formula, schedule=schedule), 40, 2048, device, ranges=ranges)
        for schedule in (FORCED, OFF | {"splits": 1})  # a merge of parts could lose the far terms
    )
    assert skipped == 0
    assert whole > 0.5


@pytest.fixture
def real_device(device, emulated):
    """For sizes at which skipping pays."""
    if emulated:
        pytest.skip("too large for the emulator")
    return device


def test_it_is_on_by_default_for_large_calls_and_the_setting_turns_it_off(real_device):
    names = {}
    exec(LEFT_OVER, names)
    problem = 20_000 if real_device == "cpu" else 1_000_000, 32_768, real_device
    assert names["left_over"](genred(*names["formula"]), *problem) == 0
    code = LEFT_OVER + f"print(left_over(kernfold.Genred(*formula, axis=1), *{problem}))"
    environment = os.environ | {"KERNFOLD_SKIP": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    # On a GPU, a part that holds near terms too loses its far ones.
    assert float(printed) == pytest.approx(1, rel=1e-4 if real_device == "cpu" else 0.5)


@pytest.mark.parametrize(
    ("formula", "reduction"),
    [("Exp(-2*SqDist(x,y))*b", "Sum"), ("Sin(1e4*SqDist(x,y))", "ArgMin")],
    ids=["the probe declines", "the trial declines"],
)
def test_a_large_call_that_cannot_skip_keeps_the_dense_bits(formula, reduction):
    args = [cloud("cube", 20_000, 2, 1), cloud("cube", 15_000, 2, 2), cloud("cube", 15_000, 1, 3)]
    aliases = aliases_of(2)[:3]
    default, off = (genred(formula, aliases, reduction, schedule=s)(*args) for s in (None, OFF))
    assert torch.equal(default, off)


def test_a_large_call_by_default_against_float64():
    """Long enough for rounds of cuts that threads share, and for several passes over boxes."""
    x, y, b = cloud("outliers", 30_011, 3, 1), cloud("surface", 70_001, 3, 2), torch.rand(70_001, 1)
    aliases, rows = aliases_of(3)[:3], slice(None, None, 601)
    found = genred("SqDist(x,y)", aliases, "KMin", opt_arg=4)(x, y, b)
    expected = dense("SqDist(x,y)", aliases, [x[rows], y, b], "KMin", k=4)
    torch.testing.assert_close(found[rows].double(), expected, rtol=1e-6, atol=0)
    sums = genred(GAUSS, aliases)(x, y, b)
    assert_close(sums[rows], dense(GAUSS, aliases, [x[rows], y, b]))


@pytest.mark.parametrize("layout", ["whole", "batches", "ranges"])
def test_a_graph_replays_large_calls_on_new_points_and_widths(cuda, layout):
    """The choice is the GPU's, so one graph serves a kernel that is narrow and then wide."""
    count = 240_000
    x, y, b = (cloud("cube", count, dim, seed).to(cuda) for seed, dim in enumerate([3, 3, 1]))
    g, aliases = torch.ones(1, device=cuda), [*aliases_of(3)[:3], "g=Pm(1)"]
    gauss = "Exp(-g*SqDist(x,y))*b"
    args, options, parts = [x, y, b, g], {}, [(0, count)]
    if layout == "batches":
        args, parts = [*(a.view(3, -1, a.shape[1]) for a in (x, y, b)), g], [(80_000, 160_000)]
    if layout == "ranges":
        ends = [0, 100_001, 100_100, count]
        options["ranges"] = kernfold.ranges_from_offsets(ends, ends)
        parts = list(itertools.pairwise(ends))
    routines = genred(gauss, aliases), genred("SqDist(x,y)", aliases, "KMin", opt_arg=3)
    for routine in routines:
        routine(*args, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums, nearest = (routine(*args, **options).view(count, -1) for routine in routines)
    for kind, width in [("surface", 3000), ("outliers", 1), ("duplicates", 3000)]:
        y.copy_(cloud(kind, count, 3, 7))
        x.copy_(y.flip(0) + 0.003)
        g.fill_(width)
        graph.replay()
        for begin, end in parts:
            rows = slice(begin, end, (end - begin) // 20)
            own = [x[rows], y[begin:end], b[begin:end], g]
            assert_close(sums[rows], dense(gauss, aliases, own))
            assert_close(nearest[rows], dense("SqDist(x,y)", aliases, own, "KMin", k=3).flatten(1))


@pytest.mark.parametrize(
    ("formula", "dim", "reduction", "answer"),
    [
        ("Exp(-SqDist(x,y)*g)", 3, "Sum", "by 3 coordinate(s)"),
        ("b+a-SqDist(x/g,y/g)", 2, "LogSumExp", "by 2 coordinate(s)"),
        ("SqNorm2(Mod(x-y,g,-g/2))", 3, "Min", "by 3 coordinate(s)"),
        ("SqDist(x,y)*b", 3, "Sum", "no: it is no function of how close"),
        ("Exp(-SqDist(x,y))", 12, "Sum", "no: its points have 12 coordinates"),
        ("Exp(-SqDist(x,y))", 300, "Sum", "no: its vectors are too long"),
        ("1+Exp(-SqDist(x,y))", 3, "Prod", "no: a product needs every factor"),
    ],
)
def test_explain_says_whether_and_why_not(formula, dim, reduction, answer):
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})", "b=Vj(1)", "a=Vi(1)", "g=Pm(1)"]
    command = [sys.executable, "-m", "kernfold", "explain", "--json", f"--reduction={reduction}"]
    (kernel,) = json.loads(subprocess.check_output([*command, formula, *aliases]))["kernels"]
    assert kernel["skipping"].startswith(answer)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are of x86-64")
@pytest.mark.parametrize("x86_level", [2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_shorter_vectors(x86_level, dtype):
    args = [cloud("cube", count, dim, dim + count) for count, dim in [(70, 3), (300, 3), (300, 1)]]
    args = [arg.to(dtype).requires_grad_() for arg in args]
    formula, aliases = "SqDist(x,y)+b/9", aliases_of(3)[:3]
    routine = genred(
        formula, aliases, "KMin", schedule=FORCED | {"x86_level": x86_level}, opt_arg=3
    )
    expected = dense(formula, aliases, args, "KMin", k=3)
    assert_with_gradients(routine(*args), expected, args, 50 * torch.finfo(dtype).eps)
