"""The examples that replace precompiled extensions."""

import runpy
from pathlib import Path

import torch
from support import assert_close, randn


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def assert_same_with_gradients(function, reference, args, tolerance=None):
    """`reference` gets the arguments in double precision, on the host."""
    exact = [
        a.detach().cpu().to(torch.promote_types(a.dtype, torch.float64)).requires_grad_()
        for a in args
    ]
    args = [arg.detach().requires_grad_() for arg in args]
    actual, expected = function(*args), reference(*exact)
    upstream = randn(*expected.shape).to(actual.dtype)
    got = [actual, *torch.autograd.grad(actual, args, upstream.to(actual.device))]
    wanted = [expected, *torch.autograd.grad(expected, exact, upstream.to(expected.dtype))]
    for a, b in zip(got, wanted, strict=True):
        assert_close(
            *(torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in (a, b)),
            tolerance,
        )


def test_s4_kernels_on_the_hippo_spectrum(device):
    s4 = example("s4_kernels")
    w = (s4["hippo_spectrum"](16) * torch.tensor([[0.01], [0.1]])).to(device, torch.complex128)
    v = torch.view_as_complex(randn(2, 8, 2, device=device))
    z = (1j * torch.linspace(-3, 3, 300)).to(device, torch.complex128)

    def cauchy(v, z, w):
        v, w, z = v[:, None], w[:, None], z[:, None]
        return (v / (z - w) + v.conj() / (z - w.conj())).sum(-1)

    def vandermonde(v, x):
        return 2 * (v[:, None] * torch.exp(x[:, None] * torch.arange(300)[:, None])).sum(-1).real

    assert torch.allclose(s4["hippo_spectrum"](16).real, torch.tensor(-0.5, dtype=torch.float64))
    assert_same_with_gradients(s4["cauchy"], cauchy, [v, z, w], 1e-11)
    assert_same_with_gradients(
        lambda v, x: s4["vandermonde"](v, x, 300), vandermonde, [v, w], 1e-11
    )


def test_layer_norm(device):
    args = [
        randn(*shape, device=device, dtype=torch.float32, seed=k)
        for k, shape in enumerate([(3, 50, 768), (768,), (768,)])
    ]
    assert_same_with_gradients(
        example("layer_norm")["layer_norm"],
        lambda x, w, b: torch.nn.functional.layer_norm(x, (768,), w, b),
        args,
    )


def test_float16_linear_layer(device):
    args = [
        randn(*shape, device=device, dtype=torch.float16) for shape in [(70, 300), (40, 300), (40,)]
    ]
    assert_same_with_gradients(
        example("half_linear")["linear"], torch.nn.functional.linear, args, 2**-11
    )
