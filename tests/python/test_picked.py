"""Gradients of minima, where long runs of picks are summed apart."""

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
