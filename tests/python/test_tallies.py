"""Histograms and lists of nonzero pairs, against NumPy's on the dense matrix."""

import numpy as np
import pytest
import torch
from support import assert_close, genred, inf, nan, randn, ranges_of

import kernfold
from kernfold import Vi, Vj

XY = ["x=Vi(2)", "y=Vj(2)"]


def grid_points(*shape, device, seed=0):
    """Their squared distances are exact in every dtype, and often on an edge."""
    generator = torch.Generator().manual_seed(seed)
    return (torch.randint(0, 16, (*shape, 2), generator=generator) / 8).to(device)


def distances(x, y):
    return (x[..., None, :] - y[..., None, :, :]).square().sum(-1).cpu().double().numpy()


EDGES = {
    "equal": np.linspace(0, 4, 257),
    "uneven": np.geomspace(0.25, 4, 30),
    "so many that few rows fit": np.linspace(0, 4, 2561),
    "one bin": [0.5, 1],
    "repeated and infinite": [-inf, 0, 0, 0.25, 0.25, 1, inf],
    "between two float32": [0, 0.25 + 1e-12, 0.5 - 1e-12, 1 - 1e-12],
}


@pytest.mark.parametrize("name", EDGES)
def test_numpys_rules_for_edges(device, name):
    x, y = grid_points(70, device=device), grid_points(301, device=device, seed=1)
    x[3], x[4] = nan, inf
    edges, values = EDGES[name], distances(x, y)
    matrix = Vi(x).sqdist(Vj(y))
    counts = matrix.histogram(edges)
    assert counts.dtype == torch.int64
    assert counts.tolist() == np.histogram(values, edges)[0].tolist()
    by_column = [np.histogram(column, edges)[0].tolist() for column in values.T]
    assert matrix.histogram(edges, axis=0).tolist() == by_column


@pytest.mark.parametrize("schedule", [{}, {"splits": 3}, {"skips": True}])
def test_counts_over_batches_and_ranges(device, schedule):
    x, y = grid_points(3, 40, device=device), grid_points(150, device=device, seed=1)
    edges = torch.linspace(0, 0.5, 21).to(device)
    routine = genred(
        "Bin(SqDist(x,y),e)", [*XY, "e=Pm(21)"], "TotalHistogram", opt_arg=20, schedule=schedule
    )
    ranges, visits = ranges_of([0, 15, 40], [0, 20, 90, 150], [[0, 1, 1], [1, 0, 2]], device)
    for options, weights in (({}, None), ({"ranges": ranges}, visits.numpy())):
        expected = [np.histogram(d, edges.cpu(), weights=weights)[0] for d in distances(x, y)]
        assert routine(x, y, edges, **options)[:, 0].tolist() == np.array(expected).tolist()


@pytest.mark.parametrize(("bins", "axis"), [(5, None), (40, None), (40, 1)])
def test_a_variogram_and_its_derivatives(device, bins, axis):
    x = grid_points(60, device=device).double()
    z = randn(60, 1, device=device).requires_grad_()
    edges = np.linspace(0, 3, bins + 1)
    number = torch.from_numpy(np.searchsorted(edges[:-1], distances(x, x), "right") - 1)
    is_in = (number[..., None] == torch.arange(bins)) & torch.tensor(distances(x, x) <= 3)[
        ..., None
    ]
    expected = ((z - z.T)[..., None] ** 2 * is_in.to(z)).sum((0, 1) if axis is None else 1)
    result = Vi(x).sqdist(Vj(x)).histogram(edges, (Vi(z) - Vj(z)) ** 2, axis)
    assert_close(result, expected)
    first = [
        torch.autograd.grad((r / 99).sin().sum(), z, create_graph=True)[0]
        for r in (result, expected)
    ]
    assert_close(*first, 1e-12)
    assert_close(*(torch.autograd.grad(g.square().sum(), z)[0] for g in first), 1e-11)


def test_counts_are_exact_past_two_to_the_32():
    x = np.zeros((66_001, 1), np.float32)
    assert (Vi(x) - Vj(x[:65_099])).histogram([0, 1]).tolist() == [66_001 * 65_099]


def test_equal_weights_do_not_drift():
    x = np.zeros((300_000, 1))
    for dtype, tolerance in (("float32", 1e-7), ("float64", 1e-15)):
        matrix = Vi(x[:2].astype(dtype)) - Vj(x.astype(dtype))
        total = matrix.histogram(np.arange(30.0), matrix + 0.1)[0]
        np.testing.assert_allclose(total, 600_000 * float(np.dtype(dtype).type(0.1)), tolerance)


@pytest.mark.parametrize("schedule", [{}, {"many_rows_per_thread": True}, {"skips": True}])
def test_neighbour_lists_are_in_row_major_order(device, schedule):
    routine = genred("SqDist(x,y)<r", [*XY, "r=Pm(1)"], "Nonzero", axis=0, schedule=schedule)
    x, y = grid_points(2, 1, 37, device=device), grid_points(3, 290, device=device, seed=1)
    x[0, 0, 5] = nan
    for radius in (0.0, 0.05, 1.0, 9.0):
        listed = routine(x, y, radius)
        expected = np.nonzero(distances(x, y) < radius)
        assert [each.dtype for each in listed] == [torch.int64] * 4
        for got, wanted in zip(listed, expected, strict=True):
            np.testing.assert_array_equal(got.cpu(), wanted)


def test_a_list_within_ranges_feeds_pairs(device):
    x, y = grid_points(1100, device=device), grid_points(60, device=device, seed=1)
    ranges, visits = ranges_of([0, 15, 1100], [0, 20, 30, 60], [[0, 1, 1], [1, 0, 2]], device)
    matrix = Vi(x).sqdist(Vj(y))
    i, j = ((matrix < 0.1) & (matrix.row_index() != matrix.column_index())).nonzero(ranges=ranges)
    is_listed = (distances(x, y) < 0.1) & (visits.numpy() > 0) & ~np.eye(1100, 60, dtype=bool)
    np.testing.assert_array_equal(torch.stack([i, j]).cpu(), is_listed.nonzero())
    np.testing.assert_array_equal(matrix.pairs(i, j).cpu(), distances(x, y)[is_listed])


@pytest.mark.parametrize(("rows", "columns"), [(0, 4), (4, 0)])
def test_no_pairs(device, rows, columns):
    matrix = Vi(grid_points(rows, device=device)).sqdist(Vj(grid_points(columns, device=device)))
    assert [each.shape for each in (matrix < 1).nonzero()] == [(0,), (0,)]
    assert matrix.histogram([0, 1, 2]).tolist() == [0, 0]


def test_skipping_on_a_real_size_finds_the_pairs_of_a_tree():
    from scipy.spatial import KDTree

    x = np.random.default_rng(0).random((30_000, 3))
    x[:3000] = x[3000:6000]  # duplicates
    matrix = Vi(x).sqdist(Vj(x))
    i, j = ((matrix <= 0.03**2) & (matrix.row_index() < matrix.column_index())).nonzero()
    expected = np.unique(KDTree(x).query_pairs(0.03, output_type="ndarray"), axis=0)
    np.testing.assert_array_equal(np.stack([i, j], 1), expected)
    edges = np.linspace(1e-9, 0.05, 11)
    counts = KDTree(x).count_neighbors(KDTree(x), edges, cumulative=False)[1:]
    np.testing.assert_array_equal(matrix.sqrt().histogram(edges), counts)


def test_a_list_too_large_for_memory_is_refused_with_its_size():
    x = np.zeros((1,) * 28 + (36_000, 1), np.float32)  # each pair has 30 indices
    with pytest.raises(kernfold.DeviceError, match=r"the 1296000000 pairs would take 311\.0 GB"):
        genred("x<=y", ["x=Vi(1)", "y=Vj(1)"], "Nonzero")(x, x, backend="CPU")


@pytest.mark.parametrize("budget", [None, 40_000])
def test_host_arrays_through_a_gpu(gpu, budget):
    """With the budget they are streamed, along both axes."""
    x, y = grid_points(500, device="cpu").numpy(), grid_points(2000, device="cpu", seed=1).numpy()
    label = (np.arange(4000) % 3).astype(np.int8)[::2, None]
    matrix = Vi(x).sqdist(Vj(y))
    kept = (matrix.row_index() < matrix.column_index()) & (Vj(label) != 1)
    is_kept = (np.arange(500)[:, None] < np.arange(2000)) & (label.T != 1)
    values = distances(torch.from_numpy(x), torch.from_numpy(y))
    kernfold.set_memory_budget(budget)
    try:
        counts = kernfold.where(kept, matrix, nan).histogram([0, 1, 2], backend="GPU")
        sums = (matrix * kept).sum(0, backend="GPU")
        corner = kept[:9, :5].dense(backend="GPU")
        listed = (kept & (matrix == 0)).nonzero(backend="GPU")
    finally:
        kernfold.set_memory_budget(None)
    np.testing.assert_array_equal(counts, np.histogram(values[is_kept], [0, 1, 2])[0])
    np.testing.assert_array_equal(sums[:, 0], (values * is_kept).sum(0))
    np.testing.assert_array_equal(corner, is_kept[:9, :5])
    np.testing.assert_array_equal(listed, (is_kept & (values == 0)).nonzero())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.histogram(10), "the edges themselves"),
        (lambda d: d.histogram([0, 2, 1]), "never fall"),
        (lambda d: d.histogram([0, nan]), "never fall"),
        (lambda d: d.histogram([1]), "two real numbers or more"),
        (lambda d: d.concat(d).histogram([0, 1]), "a matrix of scalars"),
        (lambda d: d.concat(d).nonzero(), "a matrix of scalars"),
        (lambda d: (d + Vj(0, 1)).nonzero(), "symbolic"),
        (
            lambda d: genred("Bin(x,e)", ["x=Vj(1)", "e=Pm(3)"])(
                np.ones((2, 1)), np.array([0, 2, 1.0])
            ),
            "must not fall, got 1 after 2",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(kernfold.Error, match=message):
        call(Vi(np.ones((2, 1))) - Vj(np.ones((3, 1))))
