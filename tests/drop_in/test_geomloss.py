"""GeomLoss, unmodified, against its own dense path."""

import pytest
import torch

from kernfold import _dispatch

geomloss = pytest.importorskip("geomloss")


@pytest.fixture(autouse=True)
def _float64_by_default():
    """GeomLoss's online path passes 1 / eps through a tensor of the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def calls(monkeypatch):
    """Whether each call that reached kernfold had ranges. GeomLoss can fall back in silence."""
    seen, run = [], _dispatch.run

    def counted(routine, args, options, *others):
        seen.append(options.ranges is not None)
        return run(routine, args, options, *others)

    monkeypatch.setattr(_dispatch, "run", counted)
    return seen


def clouds(device, batch=()):
    generator = torch.Generator().manual_seed(0)
    arrays = []
    for size, shift in [(150, 0.0), (170, 0.2)]:
        weights = 1 + torch.rand(*batch, size, dtype=torch.float64, generator=generator)
        points = shift + torch.rand(*batch, size, 2, dtype=torch.float64, generator=generator)
        arrays += [weights / weights.sum(-1, keepdim=True), points]
    return [array.to(device).requires_grad_() for array in arrays]


def loss_and_gradients(args, **options):
    loss = geomloss.SamplesLoss(**options)(*args)
    return loss, torch.autograd.grad(loss.sum(), args)


@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "sinkhorn", "p": 2},
        {"loss": "sinkhorn", "p": 2, "reach": 0.3},
        {"loss": "sinkhorn", "p": 1, "debias": False},
        {"loss": "gaussian", "blur": 0.2},
    ],
    ids=str,
)
def test_online(device, calls, options, batch):
    args = clouds(device, batch)
    expected = loss_and_gradients(args, backend="tensorized", **options)
    assert not calls
    got = loss_and_gradients(args, backend="online", **options)
    assert calls
    torch.testing.assert_close(got, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("loss", ["laplacian", "energy"])
def test_distance_kernels(device, calls, loss):
    """GeomLoss's dense path raises each distance of 0 to 1e-4, so the reference is written here."""
    args = a, x, b, y = clouds(device)
    weights, points = torch.cat([a, -b]), torch.cat([x, y])
    distances = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")
    kernel = (-distances / 0.2).exp() if loss == "laplacian" else -distances
    expected = weights @ kernel @ weights / 2
    got = loss_and_gradients(args, loss=loss, blur=0.2, backend="online")
    assert calls
    torch.testing.assert_close(
        got, (expected, torch.autograd.grad(expected, args)), rtol=1e-9, atol=1e-12
    )
    dense = loss_and_gradients(args, loss=loss, blur=0.2, backend="tensorized")
    shift = 1e-4 * weights.abs().max().item()
    torch.testing.assert_close(got, dense, rtol=0, atol=2 * shift)


def test_multiscale_kernel_loss(device, calls):
    args, options = clouds(device), {"loss": "gaussian", "blur": 0.05}
    got = loss_and_gradients(args, backend="multiscale", truncate=7, **options)
    assert any(calls)
    expected = loss_and_gradients(args, backend="tensorized", **options)
    torch.testing.assert_close(got, expected, rtol=1e-6, atol=1e-9)


def test_multiscale_sinkhorn(device, calls):
    """The two paths anneal differently, and agree only as far as both have converged."""
    args, options = clouds(device), {"loss": "sinkhorn", "blur": 0.1, "scaling": 0.99}
    got = loss_and_gradients(args, backend="multiscale", cluster_scale=0.2, truncate=10, **options)
    assert any(calls)
    expected = loss_and_gradients(args, backend="tensorized", **options)
    torch.testing.assert_close(got[0], expected[0], rtol=1e-3, atol=0)
    for k in (1, 3):
        assert (got[1][k] - expected[1][k]).norm() < 1e-2 * expected[1][k].norm()
