"""Autograd to any order, and torch.func."""

import pytest
import torch
from torch import func
from torch_cases import WITH_SOLVE, assert_close, inputs, lazy

import kernfold
from kernfold import Genred, Vi, Vj

every_case = pytest.mark.parametrize(("ours", "dense"), WITH_SOLVE.values(), ids=WITH_SOLVE)
ALL = (0, 1, 2)


def loss_of(function):
    return lambda *args: function(*args).sin().sum()


@every_case
def test_gradcheck_and_gradgradcheck(randn, ours, dense):
    args = inputs(randn, grad=True)
    assert_close(ours(*args), dense(*args))
    assert torch.autograd.gradcheck(ours, args, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, args, fast_mode=True)


@pytest.mark.parametrize("name", ["genred", "logsumexp", "solve"])
def test_third_derivatives(randn, name):
    x, y, p = inputs(randn, grad=True)
    results = []
    for function in WITH_SOLVE[name]:
        value = function(x, y, p)
        for variable in (x, p, x):
            (value,) = torch.autograd.grad(value.sin().sum(), variable, create_graph=True)
        results.append(value)
    assert_close(*results)


@every_case
def test_func_transforms(randn, ours, dense):
    args, tangents = inputs(randn), inputs(randn)
    for transform in [
        lambda f: func.grad(loss_of(f), ALL)(*args),
        lambda f: func.jvp(f, args, tangents),
        lambda f: func.jacrev(f, ALL)(*args),
        lambda f: func.jacfwd(f, ALL)(*args),
        lambda f: func.hessian(loss_of(f), ALL)(*args),
    ]:
        assert_close(transform(ours), transform(dense))


@every_case
@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
def test_either_mode_over_forward_mode(randn, ours, dense, outer):
    args = inputs(randn)
    assert_close(*(outer(func.jacfwd(loss_of(f), ALL), ALL)(*args) for f in (ours, dense)))


@every_case
@pytest.mark.parametrize("axes", [(1, None, None), (None, None, 0), (0, 2, 1)], ids=str)
def test_vmap_of_values_and_of_gradients(randn, ours, dense, axes):
    args = [
        value if axis is None else randn(3, *value.shape).movedim(0, axis)
        for value, axis in zip(inputs(randn), axes, strict=True)
    ]
    for wrap in (lambda f: f, lambda f: func.grad(loss_of(f), ALL)):
        assert_close(func.vmap(wrap(ours), axes)(*args), func.vmap(wrap(dense), axes)(*args))


@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (3, 1, 1), (2, 3, 1, 1)], ids=str)
def test_nested_vmap_over_batches_and_every_form_of_parameter(randn, shape):
    ours = Genred(
        "Sin(p * x * y + q)", ["x = Vi(1)", "y = Vj(1)", "p = Pm(1)", "q = Pm(1)"], axis=1
    )

    def dense(x, y, p, q):
        p = p.reshape(2, 3, 1, 1) if p.ndim == 4 else p.reshape(3, 1, 1) if p.ndim > 1 else p
        return (p * x * y.mT + q).sin().sum(-1, keepdim=True)

    def transformed(function):
        x, y = args[:2]
        if len(shape) == 3:  # with two batch axes, (3, 1, 1) would name both of them
            x, y = x[:, 0], y
        gradient = func.grad(loss_of(lambda x, y, p: function(x, y, p, 0.5)), ALL)
        return func.vmap(func.vmap(gradient, (0, None, None)), (None, None, 0))(x, y, args[2])

    args = randn(6, 2, 1, 5, 1), randn(3, 4, 1), randn(2, *shape)
    assert_close(transformed(ours), transformed(dense))


def test_vmap_of_indices(randn):
    x, y = randn(3, 5, 2), randn(4, 2)
    nearest = func.vmap(lambda x: Vi(x).sqdist(Vj(y)).argKmin(2, 1))(x)
    assert_close(nearest, torch.cdist(x, y[None]).argsort(-1)[..., :2])


def test_ranges_may_be_made_inside_a_transform_but_not_mapped(randn, device):
    x, y, p = inputs(randn)

    def masked(x, blocks):
        ranges = kernfold.from_matrix(blocks, blocks, torch.eye(2, device=device) > 0)
        return lazy(x, y, p).sum(1, ranges=ranges).sum()

    blocks = torch.tensor([[0, 2], [2, 4]], device=device)
    mask = torch.block_diag(x.new_ones(2, 2), x.new_ones(2, 2), x.new_ones(1, 0))
    expected = func.grad(lambda x: (WITH_SOLVE["dense"][1](x, y, p) * mask).sum())(x)
    assert_close(func.grad(masked)(x, blocks), expected)
    with pytest.raises(kernfold.ArgumentError, match="cannot be mapped"):
        func.vmap(masked, (None, 0))(x, blocks[None])


def test_complex_gradients_follow_pytorch(device):
    z, w, v = (
        torch.tensor(values, dtype=torch.complex128, device=device, requires_grad=True)
        for values in ([[1j]], [[-1], [1]], [[2], [4]])
    )
    result = (Vj(v) / (Vi(z) - Vj(w))).sum(1)
    result.real.sum().backward()
    assert result.item() == pytest.approx(-1 - 3j)
    assert v.grad.flatten().tolist() == pytest.approx([0.5 + 0.5j, -0.5 + 0.5j])
    assert z.grad.flatten().tolist() == pytest.approx([1j])
    assert w.grad.flatten().tolist() == pytest.approx([1j, -2j])


def test_a_small_gradient_through_a_solve_is_not_rounded_to_zero(randn):
    x, b = randn(5, 2), randn(5, 1, grad=True)
    K = lazy(x, x, 1.0)
    (gradient,) = torch.autograd.grad(1e-12 * K.solve(b, alpha=1.0, eps=1e-11).sum(), b)
    matrix = WITH_SOLVE["dense"][1](x, x, 1.0) + torch.eye(5).to(x)
    assert_close(1e12 * gradient, torch.linalg.solve(matrix, torch.ones_like(b)))
