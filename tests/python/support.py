import math

import reference
import reference_reductions
import torch

import kernfold
from kernfold import _routine

GAUSS = "Exp(-g*SqDist(x,y))*b", ["x=Vi(3)", "y=Vj(3)", "b=Vj(1)", "g=Pm(1)"]
XY = ["x=Vi(1)", "y=Vj(1)"]


def genred(formula, aliases, reduction="Sum", *, axis=1, schedule=None, **options):
    """Over j unless told. `schedule` overrides the planner: see Recipe.build."""
    routine = kernfold.Genred(formula, aliases, reduction, axis=axis, **options)
    if schedule:
        routine._routine = _routine.Routine(
            _routine.checked(routine._description).build(**schedule)
        )
    return routine


def overwrite(arrays, values):
    """Without PyTorch's version counter noticing."""
    for array, new in zip(arrays, values, strict=True):
        array.data.copy_(torch.as_tensor(new))


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def column(values, device="cpu", dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=device).reshape(-1, 1)


def randn(*shape, device="cpu", dtype=torch.float64, seed=None):
    generator = torch.Generator().manual_seed(sum(shape) if seed is None else seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(device, dtype)


def on_host(args):
    return [arg.detach().cpu().double() if torch.is_tensor(arg) else arg for arg in args]


def dense(formula, aliases, args, reduction="Sum", *, weight=None, k=None, counts=None):
    """The results over j, in float64 on the host."""
    args = [arg.cpu() if torch.is_tensor(arg) else arg for arg in args]
    f = reference.matrix(formula, aliases, args)
    g = weight and reference.matrix(weight, aliases, args)
    results = reference_reductions.reduce(reduction, f, g, k, counts)
    return results[0] if len(results) == 1 else results


def assert_close(actual, expected, tolerance=None):
    """Relative to the largest finite entry. The default is what the dtype is held to."""
    if tolerance is None:
        tolerance = {torch.float32: 5e-6, torch.float64: 1e-13, torch.int64: 0}[actual.dtype]
    expected = torch.as_tensor(expected, dtype=torch.float64).detach().cpu()
    finite = expected[expected.isfinite()].abs()
    scale = float(finite.max()) if finite.numel() else 0
    actual = actual.detach().cpu().double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_as_accurate_as_direct(actual, exact_terms, direct_terms, what=None):
    """The rule of docs/accuracy.md, for sums over the second axis of the terms."""
    actual, exact, direct = actual.double(), exact_terms.sum(1), direct_terms.sum(1).double()
    is_special = ~exact.isfinite()
    is_finite = direct.isfinite() & ~is_special
    torch.testing.assert_close(actual[is_special], exact[is_special], equal_nan=True, msg=what)
    assert torch.equal(actual.isfinite(), is_finite), what

    def worst(result):
        errors = (result - exact).abs() / exact_terms.abs().sum(1).clamp(min=1e-300)
        return float(torch.where(is_finite, errors, 0).max())

    ours, theirs = worst(actual) * 2**23, worst(direct) * 2**23
    assert ours <= max(10 * theirs, 8), f"{what}: {ours:.1f} ulp, and directly {theirs:.1f}"


def assert_values(actual, expected, tolerance=1e-6):
    """For values written out by hand, in any shape, each to its own relative tolerance."""
    expected = torch.tensor(expected, dtype=torch.float64).flatten()
    actual = actual.detach().cpu().double().flatten()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=0, equal_nan=True)


def ranges_of(row_cuts, column_cuts, counts, device="cpu", dtypes=(torch.int64,)):
    """The six arrays, and the (M, N) counts, for a matrix of how often each block is visited."""

    def half(own, other, counts):
        intervals, ends = [], []
        for row in counts.tolist():
            for q in reversed(range(len(row))):
                intervals += [other[q : q + 2]] * row[q]
            ends.append(len(intervals))
        blocks = [own[p : p + 2] for p in range(len(own) - 1)]
        return (
            torch.tensor(blocks).reshape(-1, 2),
            torch.tensor(ends),
            torch.tensor(intervals).reshape(-1, 2),
        )

    counts = torch.as_tensor(counts)
    arrays = (*half(row_cuts, column_cuts, counts), *half(column_cuts, row_cuts, counts.T))
    ranges = tuple(a.to(device, dtypes[k % len(dtypes)]) for k, a in enumerate(arrays))
    each_pair = counts.repeat_interleave(torch.tensor(row_cuts).diff(), 0)
    return ranges, each_pair.repeat_interleave(torch.tensor(column_cuts).diff(), 1)


inf, nan = math.inf, math.nan
