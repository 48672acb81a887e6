"""Skipping where the weights are long vectors, which a box knows only by their largest size."""

import json
import subprocess
import sys

import pytest
import reference
import torch
from support import assert_as_accurate_as_direct, assert_close, dense, genred, inf, nan
from test_skipping import FORCED, OFF, assert_with_gradients, cloud

GAUSS = "Exp(-200*SqDist(x,y))*b"


def aliases_of(width):
    return ["x=Vi(3)", "y=Vj(3)", f"b=Vj({width})", f"a=Vi({width})", f"s=Pm({width})"]


@pytest.fixture
def draw(device, emulated):
    def arguments(width, dtype=torch.float32):
        rows, columns = (40, 500) if emulated else (150, 1300)
        arrays = [cloud("cube", rows, 3, 1), cloud("cube", columns, 3, 2)]
        arrays += [cloud("cube", count, width, count) - 0.3 for count in (columns, rows)]
        return [a.to(device, dtype) for a in (*arrays, 1 + torch.arange(width) / width)]

    return arguments


@pytest.mark.parametrize(
    ("formula", "reduction", "weight", "width"),
    [
        (GAUSS, "Sum", None, 17),
        (GAUSS, "Mean", None, 150),
        ("Exp(-200*SqDist(x,y))*(a|b)", "Sum", None, 40),
        ("(b-a)*s*Exp(-200*SqDist(x,y))/(1+SqDist(x,y))", "Sum", None, 33),
        ("Concat(Where(SqDist(x,y)<0.03,b,0),ReLU(0.03-SqDist(x,y))*(x-y))", "Sum", None, 20),
        ("Exp(-200*(1+b)*SqDist(x,y))*Exp(a)", "Sum", None, 18),
        ("Exp(-200*SqDist(x,y))/(b+2*Sign(b))", "Sum", None, 18),
        ("0-200*SqDist(x,y)", "LogSumExpWeight", "1+b", 18),
        ("Sum(a)-200*SqDist(x,y)", "SumSoftMaxWeight", "b", 24),
    ],
)
def test_results_and_gradients(draw, formula, reduction, weight, width):
    args = [arg.requires_grad_() for arg in draw(width, torch.float64)]
    aliases = aliases_of(width)
    routine = genred(formula, aliases, reduction, schedule=FORCED, formula2=weight)
    assert_with_gradients(
        routine(*args), dense(formula, aliases, args, reduction, weight=weight), args
    )


@pytest.mark.parametrize("weights", ["one huge", "scales apart", "one-hot"])
def test_each_component_keeps_its_own_accuracy(draw, weights):
    args, aliases = draw(20), aliases_of(20)
    if weights == "one huge":
        args[2][5, 13] = 1e30
    elif weights == "scales apart":
        args[2] *= 10.0 ** torch.arange(-10, 10, device=args[2].device)
    else:
        args[2] = (args[1][:, :1] * 20).long() == torch.arange(20, device=args[2].device)
        args[2] = args[2].float()
    formula = "Exp(-40*SqDist(x,y))*b"
    skipped, whole = (
        genred(formula, aliases, schedule=schedule)(*args).cpu()
        for schedule in (FORCED, OFF | {"contracts": False})
    )
    terms = reference.matrix(formula, aliases, [arg.cpu() for arg in args])
    for k in range(20):
        own = slice(k, k + 1)
        assert_as_accurate_as_direct(skipped[:, own], terms[..., own], whole[:, None, own], formula)


@pytest.mark.parametrize("value", [nan, inf])
def test_a_far_weight_that_is_not_finite_shows_in_its_own_component(draw, value):
    args, aliases = draw(20), aliases_of(20)
    args[1][:200] += 3  # no row comes near these
    args[2][11, 7] = value
    result = genred(GAUSS, aliases, schedule=FORCED)(*args)
    assert result[:, 7].isnan().all()
    args[2][11, 7] = 0
    others = [k for k in range(20) if k != 7]
    assert_close(result[:, others], dense(GAUSS, aliases, args)[:, others])


def left_over(schedule, rows, columns, device):
    """The near terms cancel, so what remains is the far ones, unless they are left out."""
    near = columns // 8
    y = torch.cat([torch.zeros(near), torch.linspace(6.9996, 7.001, columns - near)])[:, None]
    b = torch.ones(columns, 20)
    b[: near // 4] = -3
    routine = genred("Exp(-Square(x-y))*b", ["x=Vi(1)", "y=Vj(1)", "b=Vj(20)"], schedule=schedule)
    sums = routine(torch.zeros(rows, 1, device=device), y.to(device), b.to(device))
    return float(sums.max()) / float((-(y[near:].double() ** 2)).exp().sum())


def test_negligible_terms_are_left_out(device):
    assert left_over(FORCED, 40, 2048, device) == 0
    assert left_over(OFF | {"splits": 1, "contracts": False}, 40, 2048, device) > 0.5


def test_a_component_with_a_wider_kernel_reaches_further(draw):
    args, aliases = draw(20, torch.float64), aliases_of(20)
    args[2] = args[2].abs() + 1
    args[2][7, 11] = 1e-3
    formula = "Exp(-900*b*SqDist(x,y))"
    assert_close(genred(formula, aliases, schedule=FORCED)(*args), dense(formula, aliases, args))


@pytest.mark.parametrize("width", [0.01, 5.0], ids=["narrow", "wide"])
def test_a_large_call_by_default(device, emulated, width):
    """On a GPU both ways are launched, and the data shuts one."""
    if emulated:
        pytest.skip("too large for the emulator")
    count = 20_000 if device == "cpu" else 500_000
    args = [cloud("cube", count, dim, k).to(device) for k, dim in enumerate([3, 3, 32])]
    formula, aliases = "Exp(-SqDist(x,y)/Square(h))*b", [*aliases_of(32)[:3], "h=Pm(1)"]
    args.append(torch.tensor([width], device=device))
    rows = slice(None, None, count // 10)
    expected = dense(formula, aliases, [args[0][rows], *args[1:]])
    assert_close(genred(formula, aliases)(*args)[rows], expected)


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ([GAUSS], "by 3"),
        ([GAUSS, "--grad=x,y,b"], "by 3"),
        (["0-SqDist(x,y)", "--reduction=SumSoftMaxWeight", "--weight=b", "--grad=x,y,b"], "by 3"),
        (["Exp(-b*SqDist(x,y))"], "by 3"),
        (["Exp(-SqDist(x,y))*Exp(b)/a"], "by 3"),
        (["Exp(-SqDist(x,y))/b"], "by 3"),
        (["Exp(-Square(a-b))"], "no: its vectors are too long"),
        (["(a|b)-SqDist(x,y)", "--reduction=LogSumExp"], "no: its vectors are too long"),
        (["0-SqDist(x,y)", "--reduction=LogSumExpWeight", "--weight=b"], "no: its vectors"),
        (["0-SqDist(x,y)", "--reduction=LogSumExpWeight", "--weight=c", "c=Vj(20)"], "by 3"),
    ],
)
def test_explain_says_which_can_be_bounded(words, answer):
    command = [sys.executable, "-m", "kernfold", "explain", "--json", words[0], *aliases_of(200)]
    kernels = json.loads(subprocess.check_output(command + words[1:]))["kernels"]
    assert {kernel["skipping"][: len(answer)] for kernel in kernels} == {answer}
