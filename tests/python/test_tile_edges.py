"""Small problems that reach every loop of the GPU's kernels, and leave each of them a tail."""

import pytest
import torch
from support import GAUSS, assert_close, dense, genred, randn, ranges_of


def points(device, rows, columns, dim=3, width=1, batch=()):
    """Two tight clusters, with some rows that are columns too."""
    x, y = (randn(*batch, n, dim, seed=seed) / dim**0.5 for seed, n in enumerate((rows, columns)))
    x[..., ::2, :] = x[..., ::2, :] / 100 + 1 / dim**0.5
    y[..., ::3, :] = y[..., ::3, :] / 100 + 1 / dim**0.5
    x[..., :1, :] = y[..., -1:, :]
    return [a.to(device, torch.float32) for a in (x, y, randn(*batch, columns, width) + 1)]


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("formula", [GAUSS[0], "b/(g+Sqrt(SqDist(x,y)))", "Abs(g*(x|y))*b"])
def test_rows_and_columns_around_the_tiles(device, formula, many):
    routine = genred(formula, GAUSS[1], schedule={"many_rows_per_thread": many, "splits": 1})
    for rows, columns in (1, 1), (31, 257), (129, 255), (513, 17), (300, 530):
        args = [*points(device, rows, columns), 2]
        assert_close(routine(*args), dense(formula, GAUSS[1], args))


@pytest.mark.parametrize("splits", [2, 7, 8, 9, 150])
def test_splits_and_merge_passes_over_batches(device, splits):
    args = [*points(device, 5, 16 * splits - 3, batch=(3, 2)), 2]
    assert_close(genred(*GAUSS, schedule={"splits": splits})(*args), dense(*GAUSS, args))


@pytest.mark.parametrize("splits", [1, 3])
def test_ranges_whose_intervals_cross_tiles_and_splits(device, splits):
    visits = [[1, 0, 1, 2], [0, 0, 0, 0], [0, 1, 1, 1]]
    ranges, counts = ranges_of([0, 7, 40, 180], [0, 1, 75, 333, 400], visits, device)
    args = [*points(device, 180, 400), 2]
    actual = genred(*GAUSS, schedule={"splits": splits})(*args, ranges=ranges)
    assert_close(actual, dense(*GAUSS, args, counts=counts))


def test_each_thread_keeps_its_own_list_in_scratch_memory(device):
    aliases, args = GAUSS[1][:2], points(device, 70, 300)[:2]
    actual = genred("SqDist(x,y)", aliases, "KMin", opt_arg=100, schedule={"splits": 2})(*args)
    assert_close(actual, dense("SqDist(x,y)", aliases, args, "KMin", k=100))


@pytest.mark.parametrize(("dim", "width"), [(17, 20), (131, 1), (41, 90)])
def test_a_contraction_goes_round_its_pipeline(gpu, dim, width):
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({width})", "g=Pm(1)"]
    ranges, counts = ranges_of([0, 130], [0, 5, 70, 700], [[1, 0, 1]], gpu)
    args = [*points(gpu, 130, 700, dim, width), 2]
    routine = genred(GAUSS[0], aliases, schedule={"contracts": True, "splits": 1})
    assert_close(routine(*args, ranges=ranges), dense(GAUSS[0], aliases, args, counts=counts))


def test_a_contraction_rescales_the_sums_that_it_has_saved(gpu):
    """They are saved every 4,096 columns, and here the largest exponents come after that."""
    aliases = ["x=Vi(16)", "y=Vj(16)", "b=Vj(8)"]
    x, y, b = points(gpu, 9, 4500, 16, 8)
    y[4100:] *= 4
    schedule = {"contracts": True, "splits": 1}
    actual = genred("(x|y)", aliases, "SoftMax", formula2="b", schedule=schedule)(x, y, b)
    assert_close(actual, dense("(x|y)", aliases, [x, y, b], "SoftMax", weight="b"))


def test_a_contraction_finds_the_one_close_pair_among_scattered_points(gpu):
    aliases = ["x=Vi(131)", "y=Vj(131)", "b=Vj(1)", "g=Pm(1)"]
    x, y = (randn(n, 131, device=gpu, dtype=torch.float32) for n in (130, 300))
    x[77] = y[200] + 1e-3
    args = [x, y, torch.ones_like(y[:, :1]), 1e4]
    routine = genred(GAUSS[0], aliases, schedule={"contracts": True, "splits": 1})
    assert_close(routine(*args), dense(GAUSS[0], aliases, args))


def test_a_contraction_takes_exponentials_at_the_ends_of_float64(gpu):
    x, y, b = (array.double() for array in points(gpu, 40, 200, 32, 1))
    # Each of these rows has one term, in a whole tile, that is nearly or wholly out of range.
    for row, exponent in ((3, 700), (20, 750), (36, float("nan"))):
        y[row] = torch.eye(32)[row % 32]
        x[:, row % 32] = 0
        x[row, row % 32] = exponent
    routine = genred(
        "Exp(x|y)*b", ["x=Vi(32)", "y=Vj(32)", "b=Vj(1)"], schedule={"contracts": True}
    )
    terms = torch.exp(x @ y.T)[..., None] * b
    sizes = terms.abs().sum(1).nan_to_num(1, 1)
    assert_close(routine(x, y, b) / sizes, terms.sum(1) / sizes, 1e-12)
