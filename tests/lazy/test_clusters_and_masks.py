import numpy as np
import pytest

import kernfold
from kernfold import Vi, Vj


def check_mask(lib, ranges, expected):
    """Both halves, read back through products with the identity."""
    m, n = expected.shape
    ones = Vi(lib(np.ones((m, 1)))) * Vj(lib(np.ones((n, 1))))
    ones.ranges = ranges
    lib.check(ones @ lib(np.eye(n)), 1.0 * expected)
    lib.check(ones.T @ lib(np.eye(m)), 1.0 * expected.T)


def test_ranges_from_batch_vectors_and_offsets(lib):
    i, j = np.array([0, 0, 2, 2, 2, 10**12, 10**12]), np.array([1, 1, 2, 2, 7])
    check_mask(lib, kernfold.ranges_from_batch(lib(i), lib(j)), i[:, None] == j)
    check_mask(lib, kernfold.ranges_from_batch(lib(i)), i[:, None] == i)
    check_mask(lib, kernfold.ranges_from_offsets(lib([0, 2, 2, 5, 7])), i[:, None] == i)
    check_mask(lib, kernfold.ranges_from_offsets([2, 5], [2, 4]), i[:, None] == j)


@pytest.mark.parametrize(("lower", "upper"), [(0, 0), (1, 2), (-2, 3), (4, -1), (100, 0), (9, -9)])
def test_ranges_from_a_band(lib, lower, upper):
    offsets = np.arange(6) - np.arange(8)[:, None]
    band = (-lower <= offsets) & (offsets <= upper)
    check_mask(lib, kernfold.ranges_from_band(7, 5, lower, upper), band[:7, :5])
    tiles = np.kron(band.reshape(4, 2, 3, 2).any((1, 3)), np.ones((2, 2)))
    check_mask(lib, kernfold.ranges_from_band(7, 5, lower, upper, block=2), tiles[:7, :5])


def test_clusters(lib, rng):
    x, weights = rng.uniform(-1, 1, (200, 4)), rng.uniform(1, 2, 200)
    size = [1.0, 0.7, 2.0, 1.0]
    expected = np.unique(np.floor(x / size), axis=0, return_inverse=True)[1].ravel()
    labels = kernfold.grid_cluster(lib(x), size)
    lib.check(labels, expected)

    members = [expected == label for label in range(expected.max() + 1)]
    ranges, centroids, totals = kernfold.cluster_ranges_centroids(lib(x), labels, lib(weights))
    lib.check(centroids, [np.average(x[m], 0, weights[m]) for m in members])
    lib.check(totals, [weights[m].sum() for m in members])
    lib.check(kernfold.cluster_centroids(lib(x), labels), [x[m].mean(0) for m in members])
    lib.check(kernfold.cluster_ranges_centroids(lib(x), labels)[2], np.sum(members, 1, float))

    (points, _), ordered = kernfold.sort_clusters((lib(x), lib(weights)), labels)
    lib.check(ordered, np.sort(expected))
    for (start, end), member in zip(lib.read(ranges), members, strict=True):
        lib.check(points[start:end], x[member])


def test_cells_never_collide(lib):
    x = np.array([[0.0, 1024.0], [1.0, 0.0], [0.0, 1e18], [-1e18, 0.0]])
    lib.check(kernfold.grid_cluster(lib(x), 1.0), [1, 3, 2, 0])


def test_from_matrix(lib):
    keep = np.array([[True, False], [False, False], [True, True]])
    ranges = kernfold.from_matrix(lib([[0, 2], [2, 3], [3, 7]]), lib([[0, 1], [1, 5]]), lib(keep))
    mask = keep.repeat([2, 1, 4], 0).repeat([1, 4], 1)
    check_mask(lib, ranges, mask)
    check_mask(lib, kernfold.swap_axes(ranges), mask.T)
    assert kernfold.swap_axes(None) is None


def test_misuse(lib):
    x = lib(np.ones((3, 2)))
    for misuse, message in [
        (lambda: kernfold.ranges_from_batch(lib([1, 0])), "never fall"),
        (lambda: kernfold.ranges_from_offsets([0.5]), "integers"),
        (lambda: kernfold.ranges_from_offsets([0, 1], [0, 1, 2]), "same number"),
        (lambda: kernfold.ranges_from_band(3, 3, -2, 1), "-lower <= upper"),
        (lambda: kernfold.grid_cluster(x, 0), "positive size"),
        (lambda: kernfold.grid_cluster(x * np.nan, 1), "finite"),
        (lambda: kernfold.cluster_ranges(lib([-1, 0])), "0 or more"),
        (lambda: kernfold.sort_clusters(x, lib([0, 1])), "each of the 2 labels"),
        (lambda: kernfold.from_matrix(x, x, x > 0), r"shape \(3, 3\)"),
    ]:
        with pytest.raises(kernfold.ArgumentError, match=message):
            misuse()


def test_generic_helpers_take_the_axis_from_the_output(lib):
    x, y = np.array([[0.0], [5.0]]), np.array([[1.0], [3.0], [9.0]])
    q, aliases = (x - y.T) ** 2, ("x = Vi(1)", "y = Vj(1)")

    def run(helper, output):
        return helper("SqDist(x, y)", output, *aliases)(lib(x), lib(y))

    lib.check(run(kernfold.generic_sum, "a = Vj(1)"), q.sum(0)[:, None])
    lib.check(run(kernfold.generic_logsumexp, "a = Vi(1)"), np.log(np.exp(q).sum(1))[:, None])
    lib.check(run(kernfold.generic_argmin, "Vi(1)"), [[0], [1]])
    lib.check(run(kernfold.generic_argkmin, "a = Vi(0, 2)"), [[0, 1], [1, 0]])
    with pytest.raises(kernfold.FormulaError, match="output"):
        run(kernfold.generic_sum, "a = Pm(1)")
