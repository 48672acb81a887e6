"""Gradients on both axes from one pass over the pairs."""

import pytest
import torch
from support import (
    GAUSS,
    assert_as_accurate_as_direct,
    assert_close,
    dense,
    genred,
    inf,
    nan,
    randn,
)

APART = {"turns": 0, "skips": False}


def together(turns=2, splits=2, **more):
    return {"turns": turns, "splits": splits, "skips": False, **more}


def gradients(function, args, upstream):
    args = [arg.detach().requires_grad_() for arg in args]
    return torch.autograd.grad(function(*args), args, upstream)


def gauss_case(rows, columns, device, dtype=torch.float32, batches=((), ())):
    options = {"device": device, "dtype": dtype}
    x = randn(*batches[0], rows, 3, seed=1, **options) / 2
    y = randn(*batches[1], columns, 3, seed=2, **options) / 2
    b = randn(*batches[1], columns, 1, seed=3, **options)
    batch = torch.broadcast_shapes(*batches)
    return [x, y, b, torch.tensor([1.5], **options)], randn(*batch, rows, 1, seed=4, **options)


def dense_gauss(x, y, b, g):
    return torch.exp(-g * (x[..., None, :] - y[..., None, :, :]).square().sum(-1)) @ b


def assert_gauss_gradients(args, upstream, schedule, tolerance=None):
    actual = gradients(genred(*GAUSS, schedule=schedule), args, upstream)
    exact = gradients(dense_gauss, [arg.cpu().double() for arg in args], upstream.cpu().double())
    for ours, theirs in zip(actual[:3], exact, strict=False):
        assert_close(ours, theirs, tolerance)
    assert_close(actual[3], exact[3], tolerance or 1e-4)  # its terms cancel
    return actual


@pytest.mark.parametrize(
    ("rows", "columns", "turns", "splits"),
    [
        (1, 1, 1, 1),
        (33, 31, 1, 1),
        (256, 32, 3, 2),  # most shares are empty
        (300, 545, 1, 1),
        (2100, 130, 1, 2),
        (2100, 200, 2, 1),  # the last group is short
        (4200, 170, 3, 1),
        (1100, 300, 4, 2),
    ],
)
def test_sizes(device, rows, columns, turns, splits):
    assert_gauss_gradients(*gauss_case(rows, columns, device), together(turns, splits))


@pytest.mark.parametrize("batches", [((3,), (3,)), ((2, 1), (1, 3)), ((), (2,))])
def test_batches(device, batches):
    assert_gauss_gradients(*gauss_case(270, 70, device, batches=batches), together())


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)]
)
def test_dtypes(device, dtype, tolerance):
    assert_gauss_gradients(*gauss_case(300, 100, device, dtype), together(), tolerance)


def test_it_is_another_pass_than_the_two_and_gives_the_same_bits_each_time(device):
    args, upstream = gauss_case(1300, 100, device)
    first, second, apart = (
        gradients(genred(*GAUSS, schedule=schedule), args, upstream)
        for schedule in (together(), together(), APART)
    )
    assert all(map(torch.equal, first, second))
    assert not torch.equal(first[1], apart[1])


def test_a_large_call_takes_it_unasked(device, emulated):
    size = 4096 if emulated or device == "cpu" else 32_768
    args, upstream = gauss_case(size, size // 4, device)
    chosen, apart = (
        gradients(genred(*GAUSS, schedule=schedule), args, upstream)
        for schedule in ({"skips": False}, APART)
    )
    assert not torch.equal(chosen[1], apart[1])
    for ours, theirs in zip(chosen[:3], apart, strict=False):
        assert_close(ours, theirs)


XYB = ["x=Vi(2)", "y=Vj(2)", "b=Vj(2)"]


@pytest.mark.parametrize(
    ("formula", "reduction", "weight"),
    [
        ("b*Rsqrt(SqDist(x,y)+1)", "Sum", None),
        ("ComplexMult(b,ComplexExp(ComplexMult(x,y)/4))", "Mean", None),
        ("Elem(b,0)-3*SqDist(x,y)", "LogSumExp", None),
        ("-SqDist(x,y)", "SumSoftMaxWeight", "b"),
        ("SqDist(x,y)+Elem(b,1)", "Min", None),
    ],
)
def test_formulas_to_the_second_order(device, formula, reduction, weight):
    args = [randn(count, 2, seed=seed, device=device) for seed, count in enumerate((270, 70, 70))]
    routine = genred(formula, XYB, reduction, formula2=weight, schedule=together())

    def derivatives(function):
        leaves = [arg.detach().requires_grad_() for arg in args]
        first = torch.autograd.grad(function(*leaves).sin().sum(), leaves, create_graph=True)
        return *first, *torch.autograd.grad(sum(each.sin().sum() for each in first), leaves)

    expected = derivatives(lambda *args: dense(formula, XYB, args, reduction, weight=weight))
    for ours, theirs in zip(derivatives(routine), expected, strict=True):
        assert_close(ours, theirs, 1e-10)


def test_positions(device):
    formula = "Where(NotEqual(RowIndex(),ColumnIndex()),Rsqrt(SqDist(x,y)+1)*ColumnIndex(),0)"
    args = [randn(count, 3, seed=count, device=device) for count in (300, 100)]
    upstream = randn(300, 1, device=device)

    def reference(x, y):
        i, j = torch.arange(300, device=device)[:, None], torch.arange(100, device=device)
        return ((i != j) * j * (torch.cdist(x, y) ** 2 + 1).rsqrt()).sum(1, keepdim=True)

    routine = genred(formula, ["x=Vi(3)", "y=Vj(3)"], schedule=together())
    for ours, theirs in zip(
        gradients(routine, args, upstream), gradients(reference, args, upstream), strict=True
    ):
        assert_close(ours, theirs, 1e-11)


def scaled(points=1.0, weights=1.0, upstream=1.0, g=1.0):
    def change(x, y, b, e, scale):
        return x * points, y * points, b * weights, e * upstream, scale * g / points**2

    return change


def spoilt(array, value):
    def change(*arrays):
        arrays[array][37, 0] = value
        return arrays

    return change


def faint_but_for_a_large_factor(x, y, b, e, g):
    """Each column, then each row, has only denormal kernel values."""
    x, y = x / 100, y / 100
    return x, y + torch.tensor([9.5, 0, 0]), b * 1e4, e * 1e4, g / 1.5


def one_column_is_faint(x, y, b, e, g):
    x, y = x / 100, y / 100
    y[40, 0] = 9.5
    return x, y, b * 1e4, e * 1e4, g / 1.5


def one_row_is_faint(x, y, b, e, g):
    y, x, e, b, g = one_column_is_faint(y, x, e, b, g)
    return x, y, b, e, g


def one_huge_weight_is_far(x, y, b, e, g):
    x, y = x / 100, y / 100
    y[40, 0], b[40] = 9.5, 1e37
    return x, y, b / 1e6, e, g / 1.5


AWKWARD = {
    "large": scaled(1e12),
    "small": scaled(1e-12),
    "small points and weights": scaled(1e-12, 1e-12, 1e-9),
    "large points and weights": scaled(1e12, 1e12, 1e15),
    "overflows without its factor": scaled(1e15, 3e4, 1e20),
    "negative scale": scaled(g=-1),
    "no scale": scaled(g=0),
    "far from the origin": lambda x, y, b, e, g: (x + 1e3, y + 1e3, b, e, g),
    "duplicated": lambda x, y, b, e, g: (x[:1].expand_as(x), y[:1].expand_as(y), b.abs(), e, g),
    "masked rows": lambda x, y, b, e, g: (x, y, b, e * (e > 0), g),
    "infinite weight": spoilt(2, inf),
    "NaN upstream": spoilt(3, nan),
    "NaN point": spoilt(0, nan),
    "faint": faint_but_for_a_large_factor,
    "faint column": one_column_is_faint,
    "faint row": one_row_is_faint,
    "huge weight": one_huge_weight_is_far,
}


@pytest.mark.parametrize("schedule", [together(1, 1), APART | {"splits": 1}], ids=["one", "two"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_in_passes(device, case, schedule):
    (x, y, b, g), e = gauss_case(300, 300, "cpu")
    x, y, b, e, g = AWKWARD[case](x, y, b, e, g)

    def terms(x, y, b, e, g):
        d = x[:, None] - y
        kernel = torch.exp(-g * d.square().sum(-1, keepdim=True))
        of_x = e[:, None] * b * kernel * (-2 * g) * d
        return of_x, -of_x.transpose(0, 1), (e[:, None] * kernel).transpose(0, 1)

    routine = genred(*GAUSS, schedule=schedule)
    actual = gradients(
        lambda *args: routine(*args, g.to(device)), [a.to(device) for a in (x, y, b)], e.to(device)
    )
    exact = terms(*(array.double() for array in (x, y, b, e, g)))
    for name, *each in zip("xyb", actual, exact, terms(x, y, b, e, g), strict=True):
        assert_as_accurate_as_direct(each[0].cpu(), *each[1:], name)


@pytest.mark.parametrize("case", ["neither", "both", "only rows", "only columns"])
def test_where_the_data_decides_which_stages_skip(device, case, emulated):
    if emulated:
        pytest.skip("only large calls sample their data")
    size = 12_000 if device == "cpu" else 60_000
    formula = "Exp(-g*SqDist(x,y))*b+c*(x|w)"
    aliases = [*GAUSS[1], "c=Pm(1)", "w=Vj(3)"]
    (x, y, b, g), upstream = gauss_case(size, size, device)
    g = torch.full_like(g, 1.5 if case == "neither" else 3000)
    # The second term reaches the gradient of x through w, and that of w through x.
    w, c = torch.zeros_like(y), torch.tensor([0.0 if case == "both" else 1e-3], device=device)
    if case == "only columns":
        w = torch.ones_like(y)
    varied = (0, 1, 2, 5) if case == "only rows" else (0, 1, 2)

    def with_schedule(schedule):
        args = [a.detach().requires_grad_(k in varied) for k, a in enumerate((x, y, b, g, c, w))]
        result = genred(formula, aliases, schedule=schedule)(*args)
        return torch.autograd.grad(result, [args[k] for k in varied], upstream)

    for ours, theirs in zip(with_schedule({"turns": 2}), with_schedule(APART), strict=True):
        assert_close(ours, theirs)
