"""A starting point, an alpha for each point, and the built-in preconditioner."""

import numpy as np
import pytest
import torch

import kernfold
from kernfold import KernelSolve, LazyTensor, PivotedCholesky

ALIASES = ["x = Vi(2)", "y = Vj(2)", "a = Vj(3)"]


def gauss(x):
    return (-LazyTensor(x[..., None, :]).sqdist(LazyTensor(x[..., None, :, :]))).exp()


def dense(x, alpha):
    k = np.exp(-((x[..., None, :] - x[..., None, :, :]) ** 2).sum(-1))
    return k + alpha * np.eye(x.shape[-2])


def counted(solve, *args, **options):
    steps = []
    return solve(*args, callback=lambda *_: steps.append(1), **options), len(steps)


def test_a_starting_point(lib, rng):
    x, b = rng.normal(size=(30, 2)), rng.normal(size=(30, 3)) * [1e-9, 0, 1e9]
    K, a = gauss(lib(x)), np.linalg.solve(dense(x, 0.5), b)
    counts = []
    for start in 0 * a, a * (1 + 1e-8 * rng.normal(size=a.shape)), a, 0 * a + 1e200:
        given = lib(start)
        result, count = counted(K.solve, lib(b), alpha=0.5, eps=1e-12, x0=given)
        lib.check(result / lib([1e-9, 1, 1e9]), a / [1e-9, 1, 1e9], 1e-10)
        assert not lib.read(result)[:, 1].any()
        lib.check(given, start, 0)
        counts.append(count)
    assert counts[0] == counts[3] > 1.5 * counts[1] > counts[2] == 0


@pytest.mark.parametrize("shape", [(30,), (30, 1), (2, 30, 1), (2, 1, 1)])
@pytest.mark.parametrize("preconditioner", [None, PivotedCholesky(7)])
def test_an_alpha_for_each_point_or_matrix(lib, rng, shape, preconditioner):
    x, b, alpha = rng.normal(size=(2, 30, 2)), rng.normal(size=(30, 3)), 0.1 + rng.random(shape)
    options = {"alpha": lib(alpha), "eps": 1e-12, "preconditioner": preconditioner}
    expected = np.linalg.solve(dense(x, alpha), b[None])
    lib.check(gauss(lib(x)).solve(lib(b), **options), expected, 1e-9)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_whole_factor_of_each_matrix_needs_one_iteration(lib, rng, axis):
    x, b, alpha = rng.normal(size=(2, 30, 2)), rng.normal(size=(30, 3)), 0.1 + rng.random(30)
    x[1, 5:] = x[1, 0]  # so that one matrix runs out of pivots first
    aliases = [*ALIASES[:2], "a = Vj(3)" if axis else "a = Vi(3)"]
    solver = KernelSolve("Exp(-SqDist(x, y)) * a", aliases, "a", axis)
    options = {"alpha": lib(alpha), "max_iter": 1, "preconditioner": PivotedCholesky(1000)}
    result = solver(lib(x), lib(x), lib(b), **options)
    lib.check(result, np.linalg.solve(dense(x, alpha), b[None]), 1e-9)


def test_the_factor_follows_ranges(lib, rng):
    x, b, labels = rng.normal(size=(30, 2)), rng.normal(size=(30, 3)), np.arange(30) // 11
    options = {"max_iter": 1, "ranges": kernfold.ranges_from_batch(labels)}
    result = gauss(lib(x)).solve(lib(b), alpha=0.5, preconditioner=PivotedCholesky(), **options)
    lib.check(result, np.linalg.solve(dense(x, 0.5) * (labels[:, None] == labels), b), 1e-9)


@pytest.mark.parametrize(
    ("dtype", "alpha", "eps"), [("float32", 0.1, 1e-4), ("float64", 1e-5, 1e-7)]
)
def test_a_low_rank_saves_iterations_on_clustered_points(lib, rng, dtype, alpha, eps):
    x = (3 * rng.normal(size=(5, 1, 2)) + 0.3 * rng.normal(size=(5, 61, 2))).reshape(-1, 2)
    x, b = x.astype(dtype), rng.normal(size=(305, 3)).astype(dtype)
    K, options = gauss(lib(x)), {"alpha": alpha, "eps": eps, "max_iter": 5000}
    _, plain = counted(K.solve, lib(b), **options)
    result, count = counted(K.solve, lib(b), preconditioner=PivotedCholesky(120), **options)
    residual = b - dense(np.float64(x), alpha) @ lib.read(result)
    assert (np.linalg.norm(residual, axis=0) <= 1.1 * eps * np.linalg.norm(b, axis=0)).all()
    assert count < plain / 4


def test_a_matrix_far_from_low_rank_is_not_slowed(rng):
    x, b = 30 * rng.random((200, 2)), rng.normal(size=(200, 3))
    counts = [counted(gauss(x).solve, b, preconditioner=p)[1] for p in (None, PivotedCholesky(20))]
    assert counts[1] <= 1.2 * counts[0]


def test_derivatives(device):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 6, 2), (6, 3), (6,)
    args = tuple(torch.rand(s, generator=generator).double().to(device) for s in shapes)

    def theirs(x, b, alpha):
        k = (-(x[:, :, None] - x[:, None]).square().sum(-1)).exp()
        return torch.linalg.solve(k + alpha.diag(), b[None])

    def ours(x, b, alpha):
        # It starts at the solution, so no gradient can come from the iterations.
        options = {"x0": theirs(x, b, alpha), "preconditioner": PivotedCholesky(3)}
        return gauss(x).solve(b, alpha=alpha, eps=1e-12, **options)

    def derivatives(solve):
        leaves = [a.clone().requires_grad_() for a in args]
        first = torch.autograd.grad(solve(*leaves).sin().sum(), leaves, create_graph=True)
        mapped = torch.func.vmap(lambda alpha: solve(*args[:2], alpha))(args[2] + args[1].T)
        second = torch.autograd.grad(first[2].square().sum(), leaves)
        return torch.func.jvp(solve, args, args), first, second, mapped

    torch.testing.assert_close(derivatives(ours), derivatives(theirs), rtol=1e-8, atol=1e-8)


def test_autocast_does_not_round_the_preconditioner():
    x, b = torch.rand(2, 30, 2, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu"):
        result = gauss(x).solve(b, alpha=0.5, max_iter=1, preconditioner=PivotedCholesky())
    expected = np.linalg.solve(dense(x.double().numpy(), 0.5), b.numpy())
    np.testing.assert_allclose(result, expected, atol=1e-4)


def test_with_jax(rng):
    jnp = pytest.importorskip("jax.numpy")
    x, b, alpha = np.float32(rng.normal(size=(9, 2))), np.float32(rng.normal(size=9)), rng.random(9)
    options = {"alpha": 1 + alpha, "x0": jnp.asarray(b), "preconditioner": PivotedCholesky()}
    result = gauss(jnp.asarray(x)).solve(jnp.asarray(b), max_iter=1, **options)
    np.testing.assert_allclose(result, np.linalg.solve(dense(x, 1 + alpha), b), atol=1e-4)


def test_misuse(rng):
    x, b = rng.normal(size=(30, 2)), rng.normal(size=(30, 3))
    K, built_in = gauss(x), {"preconditioner": PivotedCholesky()}
    mixing = KernelSolve("Exp(-SqDist(x, y)) * (a + Sum(a))", ALIASES, "a", 1)
    uneven = KernelSolve("Exp(-SqDist(x, y) * Concat(1, SumT(2, 2))) * a", ALIASES, "a", 1)
    for misuse, error, message in [
        (lambda: K.solve(b, x0=b[:, :1]), ValueError, "solution's shape"),
        (lambda: K.solve(b, x0=b * np.nan), ValueError, "x0 holds a NaN"),
        (lambda: K.solve(b, x0=torch.tensor(b)), TypeError, "library"),
        (lambda: K.solve(b, alpha=np.ones(3)), ValueError, "one for each point"),
        (lambda: K.solve(b, alpha=np.ones(30, complex)), ValueError, "real"),
        (lambda: K.solve(b, preconditioner="cholesky"), TypeError, "PivotedCholesky"),
        (lambda: PivotedCholesky(0), ValueError, "at least 1"),
        (lambda: (K * np.nan).solve(b, **built_in), ValueError, "NaN"),
        (lambda: mixing(x, x, b, **built_in), ValueError, "one scalar kernel"),
        (lambda: uneven(x, x, b, **built_in), ValueError, "one scalar kernel"),
    ]:
        with pytest.raises(error, match=message):
            misuse()


@pytest.mark.parametrize("is_composed", [False, True])
def test_forward_mode_nests_to_the_third_order(is_composed):
    generator = torch.Generator().manual_seed(0)
    x, b, alpha = (torch.rand(6, k, generator=generator, dtype=torch.float64) for k in (2, 1, 1))

    def ours(s):
        K = gauss(x * s)
        return (K @ K if is_composed else K).solve(b * s.sin(), alpha=alpha + s**2, eps=1e-13)

    def exact(s):
        K = (-((x[:, None] - x) * s).square().sum(-1)).exp()
        ridge = torch.eye(6) * (alpha + s**2)
        return torch.linalg.inv((K @ K if is_composed else K) + ridge) @ (b * s.sin())

    jacfwd, s = torch.func.jacfwd, torch.tensor(0.7, dtype=torch.float64)
    torch.testing.assert_close(
        *(jacfwd(jacfwd(jacfwd(f)))(s) for f in (ours, exact)), rtol=1e-9, atol=1e-9
    )
