"""Gradients of minima, where long runs of picks are summed apart."""

import pytest
import torch
from support import assert_close, dense, genred, randn


def test_a_few_columns_share_the_picks_of_many_rows(device):
    x = randn(2, 3000, 1, device=device)
    y = torch.tensor([[-2.0], [0], [0.1], [1.5], [9]], device=device).double().requires_grad_()
    formula, aliases = "SqDist(x,y)", ["x=Vi(1)", "y=Vj(1)"]
    routine = genred(formula, aliases, "KMin", schedule={"skips": True}, opt_arg=2)
    actual, expected = (
        torch.autograd.grad(result.sin().sum(), y)[0]
        for result in (routine(x, y), dense(formula, aliases, [x, y[None]], "KMin", k=2))
    )
    assert_close(actual, expected, 1e-12)


@pytest.mark.parametrize("dim", [3, 18, 201])
def test_most_columns_are_never_picked(device, emulated, dim):
    """Long sums get their memory with their first term, and the CPU lists terms in rounds."""
    rows, columns = (40, 300) if emulated else (700, 1501)
    x = randn(2, rows, dim, device=device) / 2
    y, w = (randn(2, columns, size, seed=size + 1, device=device) for size in (dim, 2))
    args = [array.requires_grad_() for array in (x, y, w)]
    formula, aliases = "SqDist(x,y)+SqNorm2(w)", [f"x=Vi({dim})", f"y=Vj({dim})", "w=Vj(2)"]
    routine = genred(formula, aliases, "KMin", schedule={"skips": True}, opt_arg=3)
    values = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist").square()
    expected = (values + w.square().sum(-1)[:, None]).topk(3, largest=False).values
    for ours, theirs in zip(
        *(torch.autograd.grad(result.sin().sum(), args) for result in (routine(*args), expected)),
        strict=True,
    ):
        assert_close(ours, theirs, 1e-12)
    assert (theirs == 0).any()
