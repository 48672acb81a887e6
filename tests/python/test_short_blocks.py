"""Ranges whose blocks are a row or a few, which are joined into tiles that leave pairs out."""

import pytest
import torch
from support import as_tuple, assert_close, dense, genred, inf, nan, randn

ROWS, COLUMNS = 290, 420


def kept_pairs(kind):
    i, j = torch.arange(ROWS)[:, None], torch.arange(COLUMNS)
    if kind == "causal":
        return j <= i + 100
    if kind == "band":
        return (j - i - 50).abs() <= 140
    # A window beside some columns that all rows meet, in blocks of three, and rows with nothing.
    return (((j - i // 3 * 3 - 200).abs() < 90) | (j < 70)) & (i // 3 % 11 != 4)


def ranges_keeping(kept):
    def half(kept):
        rows, sizes = kept.unique_consecutive(dim=0, return_counts=True)
        edges = torch.nn.functional.pad(rows.int(), (1, 1)).diff().nonzero()
        ends = sizes.cumsum(0)
        counts = edges[:, 0].bincount(minlength=len(rows)) // 2
        return torch.stack([ends - sizes, ends], 1), counts.cumsum(0), edges[:, 1].reshape(-1, 2)

    return tuple(array.numpy() for array in (*half(kept), *half(kept.T)))


def arguments(device, dim, width):
    shapes = (ROWS, dim), (COLUMNS, dim), (COLUMNS, width)
    arrays = [randn(*shape, seed=k) / shape[1] ** 0.5 for k, shape in enumerate(shapes)]
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({width})"]
    return aliases, [array.to(device, torch.float32) for array in arrays]


@pytest.mark.parametrize(("dim", "width"), [(3, 2), (32, 1), (24, 20)])
@pytest.mark.parametrize(
    ("kind", "formula", "reduction", "weight"),
    [
        ("causal", "(x|y)", "SumSoftMaxWeight", "b"),
        ("band", "Exp(-SqDist(x,y))*b", "Mean", None),
        ("window", "Exp(-SqDist(x,y))*b", "Sum", None),
    ],
)
def test_sums_and_their_gradients(device, kind, formula, reduction, weight, dim, width):
    kept = kept_pairs(kind)
    aliases, args = arguments(device, dim, width)
    args = [arg.requires_grad_() for arg in args]
    routine = genred(formula, aliases, reduction, formula2=weight)
    results = (
        routine(*args, ranges=ranges_keeping(kept)),
        dense(formula, aliases, args, reduction, weight=weight, counts=kept.long()),
    )
    assert_close(*results)
    gradients = [torch.autograd.grad(result.sin().sum(), args) for result in results]
    for got, wanted in zip(*gradients, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("dim", [3, 32])
@pytest.mark.parametrize("splits", [1, 3])
def test_selections_take_the_lowest_index_among_the_pairs_kept(device, dim, splits):
    kept = kept_pairs("window")
    aliases, args = arguments(device, dim, 1)
    args = [(4 * arg).round() for arg in args]
    routine = genred("SqDist(x,y)", aliases, "KMin_ArgKMin", opt_arg=4, schedule={"splits": splits})
    expected = dense("SqDist(x,y)", aliases, args, "KMin_ArgKMin", k=4, counts=kept.long())
    for got, wanted in zip(
        as_tuple(routine(*args, ranges=ranges_keeping(kept))), expected, strict=True
    ):
        assert torch.equal(got.cpu().to(wanted.dtype), wanted)


@pytest.mark.parametrize(("dim", "width"), [(3, 2), (24, 20)])
@pytest.mark.parametrize("value", [nan, inf])
@pytest.mark.parametrize("spoilt", [1, 2])
def test_a_pair_that_is_left_out_leaks_nothing(device, dim, width, value, spoilt):
    kept = kept_pairs("causal")
    aliases, args = arguments(device, dim, width)
    expected = dense("(x|y)", aliases, args, "SumSoftMaxWeight", weight="b", counts=kept.long())
    args[spoilt][300] = value
    routine = genred("(x|y)", aliases, "SumSoftMaxWeight", formula2="b")
    result = routine(*args, ranges=ranges_keeping(kept))
    assert_close(result[:200], expected[:200])
    assert spoilt == 1 or not result[200:].isfinite().any()


def test_a_list_holds_only_the_pairs_kept(device):
    kept = kept_pairs("band")
    aliases, (x, y, _) = arguments(device, 3, 1)
    listed = genred("x[0]<y[0]", aliases[:2], "Nonzero")(x, y, ranges=ranges_keeping(kept))
    expected = ((x[:, :1] < y[:, 0]).cpu() & kept).nonzero()
    assert torch.equal(torch.stack(listed, 1).cpu(), expected)
