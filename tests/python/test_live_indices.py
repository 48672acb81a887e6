"""Ranges and pairs that lie on the GPU, where each call reads and checks them."""

import contextlib
import itertools
import random

import pytest
import torch
from support import GAUSS, XY, assert_close, dense, genred, overwrite, randn, ranges_of

import kernfold


def on_host(arrays):
    return [array.cpu().numpy() for array in arrays]


def gauss_arguments(rows, columns, device, dim=3):
    sizes = (rows, dim), (columns, dim), (columns, 1)
    return [*(randn(*size, device=device, seed=k) for k, size in enumerate(sizes)), 0.5 / dim]


def untidy_half(seed, rows, columns, blocks, most_intervals):
    """Blocks in any order, with gaps; intervals in any order, empty, adjoining or overlapping."""
    draw = random.Random(seed)
    cuts = sorted(draw.randint(0, rows) for _ in range(blocks + 1))
    spans = [[a, b if draw.random() < 0.8 else a] for a, b in itertools.pairwise(cuts)]
    if seed % 2:
        draw.shuffle(spans)
    counts, ends, intervals = torch.zeros(rows, columns, dtype=torch.int64), [], []
    for top, bottom in spans:
        starts = [draw.randrange(0, columns, 3) for _ in range(draw.randint(0, most_intervals))]
        for start in starts if seed % 3 else sorted(starts):
            intervals.append([start, min(columns, start + draw.choice([0, 1, 3, 3, 6, 40]))])
            counts[top:bottom, slice(*intervals[-1])] += 1
        ends.append(len(intervals))
    arrays = torch.tensor(spans), torch.tensor(ends), torch.tensor(intervals)
    return arrays, counts


@pytest.mark.parametrize(
    ("seed", "rows", "blocks", "most_intervals"),
    [(0, 70, 5, 4), (1, 70, 9, 70), (2, 300, 1, 300), (3, 4500, 2, 3), (5, 1300, 1100, 2)],
)
def test_untidy_ranges_give_the_bits_that_they_give_from_the_host(
    live, seed, rows, blocks, most_intervals
):
    half, counts = untidy_half(seed, rows, 90, blocks, most_intervals)
    args, routine = gauss_arguments(rows, 90, live), genred(*GAUSS)
    result = routine(*args, ranges=[array.to(live) for array in half] + [None] * 3)
    assert_close(result, dense(*GAUSS, args, counts=counts))
    assert torch.equal(result, routine(*args, ranges=on_host(half) + [None] * 3))


@pytest.mark.parametrize("seed", [1, 3])
def test_the_gradient_of_a_minimum_visits_overlapping_intervals_once(live, seed):
    half, counts = untidy_half(seed, 40, 60, 4, 50)
    x, y = randn(40, 1, device=live).requires_grad_(), randn(60, 1, device=live)
    ranges = [array.to(live) for array in half] + [None] * 3
    least = genred("Square(x-y)", XY, "Min")(x, y, ranges=ranges)
    expected = ((x - y.T) ** 2).masked_fill(counts.to(live) == 0, torch.inf).amin(1, True)
    ours, theirs = (torch.autograd.grad(v[v.isfinite()].sum(), x)[0] for v in (least, expected))
    assert_close(ours, theirs)


ROWS, COLUMNS = [0, 20, 50, 150], [0, 33, 60, 140]
FIRST, SECOND = [[1, 0, 0], [0, 1, 1], [0, 0, 1]], [[0, 1, 2], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(("dim", "batch"), [(3, ()), (3, (2,)), (40, ())])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_a_change_that_pytorch_does_not_count_is_seen(live, dim, batch, mode):
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})", *GAUSS[1][2:]]
    routine = genred(GAUSS[0], aliases)
    x, y, b, g = gauss_arguments(150, 140, live, dim)
    args = [x.float().expand(*batch, -1, -1), y.float(), b.float(), g]
    with mode():
        ranges, _ = ranges_of(ROWS, COLUMNS, FIRST, live, (torch.int32, torch.int16, torch.int64))
        routine(*args, ranges=ranges)
        # The same numbers of blocks and intervals, in other sizes.
        other, counts = ranges_of([0, 140, 141, 150], COLUMNS, SECOND, live)
        overwrite(ranges, other)
        assert_close(routine(*args, ranges=ranges), dense(GAUSS[0], aliases, args, counts=counts))


def test_a_gradient_uses_the_ranges_that_its_forward_pass_saw(live):
    x, y, b, g = gauss_arguments(150, 140, live)
    leaves = [x.requires_grad_(), y.requires_grad_()]
    ranges, counts = ranges_of(ROWS, COLUMNS, FIRST, live)
    result = genred(*GAUSS)(x, y, b, g, ranges=ranges)
    overwrite(ranges, ranges_of(ROWS, COLUMNS, SECOND)[0])
    expected = dense(*GAUSS, [x, y, b, g], counts=counts)
    for ours, theirs in zip(
        *(torch.autograd.grad(value.sum(), leaves) for value in (result, expected)), strict=True
    ):
        assert_close(ours, theirs)


def test_ranges_may_lie_partly_on_the_host(live):
    args = gauss_arguments(150, 140, live)
    ranges, counts = ranges_of(ROWS, COLUMNS, FIRST, live)
    mixed = [*on_host(ranges[:2]), ranges[2], None, None, None]
    assert_close(genred(*GAUSS)(*args, ranges=mixed), dense(*GAUSS, args, counts=counts))


@pytest.mark.parametrize(
    ("array", "place", "value"),
    [
        (0, (2, 1), 151),
        (0, (0, 0), -1),
        (0, (1, 0), 19),
        (0, (1, 0), 60),
        (1, 1, 0),
        (1, 2, 5),
        (1, 0, -3),
        (2, (3, 1), 141),
        (2, (0, 0), -(2**40)),
        (2, (0, 0), 34),
    ],
)
def test_ranges_that_turn_invalid_unseen_give_nan_and_then_a_warning(live, array, place, value):
    x, y = randn(150, 1, device=live), randn(140, 1, device=live)
    routine = genred("x*y", XY, "Min_ArgMin")
    ranges, counts = ranges_of(ROWS, COLUMNS, FIRST, live)
    routine(x, y, ranges=ranges)
    right = on_host(each.clone() for each in ranges)
    ranges[array].data[place] = value
    values, indices = routine(x, y, ranges=ranges)
    assert values.isnan().all()
    assert (indices == -1).all()
    overwrite(ranges, right)
    with pytest.warns(kernfold.KernfoldWarning, match="invalid on the GPU"):
        values, _ = routine(x, y, ranges=ranges)
    assert_close(values, dense("x*y", XY, [x, y], "Min", counts=counts))


def test_halves_that_come_to_differ_unseen_spoil_the_gradient(live):
    x, y = randn(4, 1, device=live), randn(4, 1, device=live).requires_grad_()
    routine = genred("x*y", XY)
    ranges, _ = ranges_of([0, 2, 4], [0, 2, 4], [[1, 1], [0, 1]], live)
    assert torch.autograd.grad(routine(x, y, ranges=ranges).sum(), y)[0].isfinite().all()
    overwrite(ranges[3:], ranges[:3])  # the transposed mask
    assert torch.autograd.grad(routine(x, y, ranges=ranges).sum(), y)[0].isnan().all()
    with pytest.warns(kernfold.KernfoldWarning, match="invalid on the GPU"):
        routine(x, y, ranges=ranges)


def test_wrong_ranges_are_an_error_for_as_long_as_they_are_wrong(live):
    x, routine = torch.ones(4, 1, device=live), genred("x*y", XY)
    half = [torch.tensor(array, device=live) for array in ([[0, 5]], [1], [[0, 3]])]
    for _ in range(2):
        with pytest.raises(kernfold.ArgumentError, match="ends past the 4 rows"):
            routine(x, x, ranges=half + [None] * 3)
    half[0].data[0, 1] = 2
    assert routine(x, x, ranges=half + [None] * 3).flatten().tolist() == [3, 3, 0, 0]


def test_pairs_are_read_and_checked_at_each_call(live):
    x, y = randn(7, 1, device=live).requires_grad_(), randn(9, 1, device=live)
    routine = genred("x*y", XY, "Pairs")
    pairs = torch.zeros(2, 600, dtype=torch.int32, device=live)
    routine(x, y, pairs=pairs)
    i, j = torch.arange(600) % 7, torch.arange(600) % 9
    overwrite([pairs], [torch.stack([i, j])])
    result = routine(x, y, pairs=pairs)
    assert_close(result, x[i] * y[j])

    pairs.data[0, 599] = 7
    spoilt = routine(x, y, pairs=pairs)
    assert spoilt.isnan().all()
    with pytest.warns(kernfold.KernfoldWarning, match="invalid on the GPU"):
        (gradient,) = torch.autograd.grad(result.sum(), x)
    assert_close(gradient, torch.autograd.grad((x[i] * y[j]).sum(), x)[0])
    with pytest.raises(kernfold.ArgumentError, match="pair 599 has i = 7"):
        routine(x, y, pairs=pairs.clone())


def test_indices_on_a_gpu_serve_arrays_on_the_host(cuda):
    args = gauss_arguments(150, 140, "cpu")
    ranges, _ = ranges_of(ROWS, COLUMNS, FIRST, cuda)
    genred(*GAUSS)(*args, ranges=ranges)
    other, counts = ranges_of(ROWS, COLUMNS, SECOND)
    overwrite(ranges, other)
    expected = dense(*GAUSS, args, counts=counts)
    assert_close(genred(*GAUSS)(*args, ranges=ranges), expected)
    in_numpy = genred(*GAUSS)(*on_host(args[:3]), args[3], ranges=ranges)
    assert_close(torch.from_numpy(in_numpy), expected)


def test_cupy_s_ranges_are_read_at_each_call_without_waiting(cuda):
    cupy = pytest.importorskip("cupy")
    args, routine = gauss_arguments(150, 140, "cpu"), genred(*GAUSS)
    arrays = [*map(cupy.asarray, on_host(args[:3])), args[3]]
    ranges = [cupy.asarray(array) for array in on_host(ranges_of(ROWS, COLUMNS, FIRST)[0])]
    other, counts = ranges_of(ROWS, COLUMNS, SECOND)
    routine(*arrays, ranges=ranges)
    for array, new in zip(ranges, on_host(other), strict=True):
        array.set(new)
    torch.cuda._sleep(500_000_000)
    result = routine(*arrays, ranges=ranges)
    assert not cupy.cuda.get_current_stream().done
    assert_close(torch.from_numpy(result.get()), dense(*GAUSS, args, counts=counts))
