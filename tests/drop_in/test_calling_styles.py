"""The ways in which S4, Falkon and scikit-shapes call pykeops."""

import concurrent.futures

import keopscore
import pytest
import torch
from pykeops.torch import Genred, LazyTensor, Vi, Vj
from pykeops.torch.cluster import cluster_ranges_centroids, from_matrix, grid_cluster

# S4 asks for the GPU wherever its tensors are.
gpu_demanded = pytest.mark.filterwarnings("ignore:running on the CPU:kernfold.KernfoldWarning")


@pytest.fixture
def randn(device):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float64: torch.randn(
        shape, dtype=dtype, device=device, requires_grad=True
    )


def check(got, expected, inputs):
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(
        *((value, torch.autograd.grad(value, inputs, upstream)) for value in (got, expected)),
        rtol=1e-10,
        atol=1e-10,
    )


def s4_reduce(formula, aliases, *args):
    routine = Genred(formula, aliases, reduction_op="Sum", axis=1)
    return torch.view_as_complex(routine(*map(torch.view_as_real, args), backend="GPU"))


@gpu_demanded
def test_s4_cauchy_kernel(randn):
    shapes = [(2, 2, 3, 8), (1, 1, 1, 16), (1, 1, 3, 8)]
    v, z, w = inputs = [randn(*shape, dtype=torch.complex128) for shape in shapes]
    got = 2 * s4_reduce(
        "ComplexDivide(z * ComplexReal(v) - Real2Complex(Sum(v * w)), ComplexMult(z-w, z-Conj(w)))",
        ["v = Vj(2)", "z = Vi(2)", "w = Vj(2)"],
        *inputs,
    )
    v, z, w = v[..., None, :], z[..., None], w[..., None, :]
    check(got, (v / (z - w) + v.conj() / (z - w.conj())).sum(-1), inputs)


@gpu_demanded
def test_s4_vandermonde_kernel(randn, device):
    v, x = inputs = randn(2, 3, 8, dtype=torch.complex128), randn(1, 3, 8, dtype=torch.complex128)
    steps = torch.linspace(0, 1, 16, device=device).to(x)[None, None]
    got = s4_reduce(
        "ComplexMult(v, ComplexExp(ComplexMult(x, l)))",
        ["v = Vj(2)", "x = Vj(2)", "l = Vi(2)"],
        *(v, x, steps),
    )
    check(got, (v[..., None] * (x[..., None] * steps).exp()).sum(-2), inputs)


@gpu_demanded
def test_s4_lazy_path(randn):
    v, w = randn(2, 3, 8, 1, 1, dtype=torch.complex128), randn(3, 8, 1, 1, dtype=torch.complex128)
    z = randn(1, 16, 1)

    def terms(v, z, w):
        return v / (1j * z**2 - w) + (w * z).exp()

    lazy = terms(*map(LazyTensor, (v, z, w)))
    check(lazy.sum(dim=len(lazy.shape) - 2, backend="GPU"), terms(v, z, w).sum(-3), (v, z, w))


FALKON = {
    "Exp(SqDist(x1 / g, x2 / g) * IntInv(-2)) * v": lambda d, _: (-(d**2) / 2).exp(),
    "Exp(-Sqrt(SqDist(x1 / g, x2 / g))) * v": lambda d, _: (-d).exp(),
    "(IntCst(1) + Sqrt(IntCst(5)) * Norm2(x1/g - x2/g) + IntInv(3) * IntCst(5) * SqNorm2(x1/g - x2/g))"  # noqa: E501
    " * Exp(-Sqrt(IntCst(5)) * Norm2(x1/g - x2/g)) * v": (
        lambda d, _: (1 + 5**0.5 * d + 5 / 3 * d**2) * (-(5**0.5) * d).exp()
    ),
    "Powf((x1 / g | x2) - degree, degree) * v": lambda _, dots: (dots - 3) ** 3,
}


def falkon_routine(formula, scales):
    keopscore.config.use_cuda = not hasattr(keopscore.config, "config")
    aliases = ["x1 = Vi(3)", "x2 = Vj(3)", "v = Vj(2)", f"g = Pm({scales})", "degree = Pm(1)"]
    options = {"dtype_acc": "auto", "sum_scheme": "auto", "rec_multVar_highdim": None}
    return Genred(formula, aliases, reduction_op="Sum", axis=1, **options)


@pytest.mark.parametrize("scales", [1, 3])
@pytest.mark.parametrize("formula", FALKON, ids=["gaussian", "laplacian", "matern", "polynomial"])
def test_falkon_differentiates_through_out(randn, device, formula, scales):
    x1, x2, v, g = inputs = randn(9, 3), randn(7, 3), randn(7, 2), randn(scales)
    out = x1.new_empty(9, 2)
    backend = "CPU" if device == "cpu" else "GPU_1D"
    assert (
        falkon_routine(formula, scales)(*inputs, g.new_tensor([3]), out=out, backend=backend) is out
    )
    distances = (x1[:, None] / g - x2 / g).norm(dim=-1)
    check(out, FALKON[formula](distances, x1 / g @ x2.T) @ v, inputs)


def test_falkon_shares_a_routine_between_threads(randn, device):
    x1, x2, v, g = (randn(*shape).detach() for shape in [(400, 3), (70, 3), (70, 2), (1,)])
    routine, out = falkon_routine(next(iter(FALKON)), 1), x1.new_empty(400, 2)
    options = {"backend": "CPU"} if device == "cpu" else {"backend": "GPU_1D", "device_id": 0}

    def work(start):
        with torch.inference_mode():
            routine(x1[start : start + 50], x2, v, g, g, out=out[start : start + 50], **options)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 400, 50)))
    expected = (-((x1[:, None] - x2) ** 2).sum(-1) / g**2 / 2).exp() @ v
    torch.testing.assert_close(out, expected, rtol=1e-12, atol=1e-12)


def test_scikit_shapes_moments_and_neighbours(randn):
    x, scales, signal = randn(30, 3), randn(1, 1, 4), randn(30, 100)
    X, Y, d = Vi(x), Vj(x), x[:, None] - x
    K, k = (-((X - Y) ** 2).sum(-1)).exp(), (-(d**2).sum(-1)).exp()
    K.ranges = None
    assert K.shape == (30, 30)
    check(K @ signal, k @ signal, (x, signal))
    k = (-(d**2).sum(-1, keepdim=True)).exp()
    moments = LazyTensor.cat((Y.tensorprod(Y).matvecmult(X), (X | Y).step(), Y[0] * scales), dim=-1)
    dots = (x @ x.T)[..., None]
    dense = torch.cat([x * dots, (dots >= 0).to(x), (x[:, :1] * scales).expand(30, 30, 4)], -1)
    check((K * moments).sum(dim=1), (k * dense).sum(1), (x, scales))
    neighbours = ((X - Y) ** 2).sum(-1).argKmin(K=4, dim=1)
    assert torch.equal(neighbours, d.norm(dim=-1).argsort(1)[:, :4])


def test_scikit_shapes_ranges(randn, device):
    points = randn(60, 2).detach()
    labels = grid_cluster(points, 1.0)
    ranges, centroids, _ = cluster_ranges_centroids(points, labels)
    labels, order = labels.sort()
    x, keep = points[order].requires_grad_(), torch.cdist(centroids, centroids) < 1.5
    ends = torch.arange(1, len(ranges) + 1, dtype=torch.int32, device=device)
    for ranges_given, mask in [
        (from_matrix(ranges, ranges, keep), keep[labels][:, labels]),
        ((ranges.int(), ends, ranges.int()) * 2, labels[:, None] == labels),
    ]:
        K = (Vi(x) | Vj(x)).exp()
        K.ranges = ranges_given
        check(K @ x[:, 0], ((x @ x.T).exp() * mask) @ x[:, 0], x)
