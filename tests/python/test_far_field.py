"""With a tolerance, sums are interpolated and keep it. It is forced at small sizes unless told."""

import json
import logging
import os
import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import assert_close, dense, genred, inf, nan, on_host
from test_skipping import cloud as simple_cloud

import kernfold
from kernfold import Vi, Vj

PLAIN = kernfold._options.call_options("auto", -1, None, None)
FORCED = {"interpolates": True, "skips": False}
COULOMB = "Rsqrt(SqDist(x,y))*b"


def cloud(kind, count, dim, seed):
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(count, dim, generator=generator)
    if kind == "core":
        return 0.02 * noise / torch.randn(count, 1, generator=generator).abs()
    if kind == "flat":
        return simple_cloud("cube", count, dim, seed) * (torch.arange(dim) != 1)
    if kind == "lattice":
        return (40 * simple_cloud("cube", count, dim, seed)).floor() / 40
    return noise if kind == "normal" else simple_cloud(kind, count, dim, seed)


def arguments(device, kind="cube", dim=2, width=1, rows=1200, columns=2500, dtype=torch.float32):
    arrays = [cloud(kind, rows, dim, 1), cloud(kind, columns, dim, 2)]
    arrays += [cloud("normal", columns, width, 3), cloud("normal", rows, 1, 4), torch.tensor([1.5])]
    return [array.to(device, dtype) for array in arrays]


def aliases_of(args):
    dim, width = args[0].shape[-1], args[2].shape[-1]
    return [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({width})", "a=Vi(1)", "g=Pm(1)"]


def error(result, exact):
    result, exact = on_host([result, exact])
    return float((result - exact).norm() / exact.norm())


def errors_of(formula, args, tolerance, reduction="Sum"):
    """Against float64, and against the exact sum's bits."""
    aliases = aliases_of(args)
    result = genred(formula, aliases, reduction, schedule=FORCED, tolerance=tolerance)(*args)
    exact = genred(formula, aliases, reduction)(*args)
    return error(result, dense(formula, aliases, args, reduction)), error(result, exact.double())


def assert_interpolated(formula, args, tolerance=1e-3, **options):
    total, from_exact = errors_of(formula, args, tolerance, **options)
    assert total <= tolerance
    assert from_exact > 3 * torch.finfo(args[0].dtype).eps ** 0.9, "no more than rounding differs"


@pytest.mark.parametrize(
    "kind", ["cube", "normal", "surface", "core", "outliers", "clusters", "lattice", "flat"]
)
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_coulomb_on_awkward_clouds(kind, dim, device):
    if dim == 1 and kind in ("surface", "lattice"):
        pytest.skip("so few distinct points are summed exactly")
    args = arguments(device, kind, dim, dtype=torch.float64)
    assert_interpolated(COULOMB, args)


@pytest.mark.parametrize(
    "formula",
    [
        "Exp(-20*g*SqDist(x,y))*b",
        "Exp(-5*Norm2(x-y))",
        "b*a/(1+100*SqDist(x,y))",
        "Rsqrt(SqDist(x,y)+1e-3)**3*(y-x)*b",
        "Where(SqDist(x,y)>0,Log(SqDist(x,y))*b,0)",
        "Where(a>0,Exp(-SqNorm2((x-y)*Concat(g,9))),0)*Where(b<1,b,2)",
        "(a-b)*Exp(-10*SqDist(x/g,y/g))",
        "Exp(-9*(SqNorm2(x)+SqNorm2(y)-2*(x|y)))*b",
        "Exp(-30*SqNorm2(Mod(x-y,1,-0.5)))*b",
        "Where(SqDist(x,y)<0.3,b/(0.1+SqDist(x,y)),0)",
        "Cos(25*Norm2(x-y))*b",
        "ReLU(1-Norm2(x-y)/0.6)*b",
        "ComplexRealScal(b,ComplexExp1j(15*(x|y)))",
    ],
)
def test_kernels_however_they_are_spelt(formula, device):
    assert_interpolated(formula, arguments(device, dtype=torch.float64))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 3e-2), (torch.float32, 1e-4), (torch.float64, 1e-9)]
)
def test_tolerances(dtype, tolerance, device):
    assert_interpolated(COULOMB, arguments(device, rows=2000, columns=3000, dtype=dtype), tolerance)


def test_wide_weights_and_a_mean(device):
    assert_interpolated(
        COULOMB, arguments(device, width=30, rows=300, columns=1000), reduction="Mean"
    )


@pytest.mark.parametrize("weights", ["positive", "one huge", "neutral"])
def test_awkward_weights(weights, device):
    args = arguments(device, dtype=torch.float64)
    if weights == "positive":
        args[2] = args[2].abs()
    elif weights == "one huge":
        args[2][77] = 1e9
    else:  # dipoles, whose terms cancel to a thousandth
        args[1][1::2], args[2][1::2] = args[1][::2] + 1e-4, -args[2][::2]
    assert errors_of("Exp(-20*SqDist(x,y))*b", args, 1e-4)[0] <= 1e-4


def test_a_cutoff_that_grazes_two_boxes_loses_no_pair(device):
    args = arguments(device, "flat", rows=12_000, columns=12_000)
    formula, aliases = "Step(1-15.3881*Norm2(x-y))*b", aliases_of(args)
    found, exact = (
        genred(formula, aliases, schedule=FORCED, tolerance=t)(*args) for t in (2e-5, 0)
    )
    assert error(found, exact.double()) <= 2e-5


def test_one_pair_far_closer_than_all_others_is_summed_directly(device):
    args = arguments(device, "outliers", dim=1, dtype=torch.float64)
    args[0][:40] = args[1][:40] + 1e-9
    assert errors_of("b/SqDist(x,y)", args, 5e-3)[0] <= 5e-3


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNFOLD_TEST_FAR_SEEDS", "16"))))
def test_random_kernels_smooth_or_not(seed, device):
    rng = random.Random(seed)
    kind = rng.choice(["cube", "normal", "surface", "core", "outliers", "duplicates", "lattice"])
    args = arguments(
        device, kind, rng.choice([1, 2, 2, 3]), rng.choice([1, 2]), dtype=torch.float64
    )
    if rng.random() < 0.4:
        args[2] = args[2].abs()

    def profile():
        r = f"({10 ** rng.uniform(-0.5, 1.7):.4f}*Norm2(x-y))"
        forms = ["Exp(-Square({0}))", "Exp(-{0})", "Rsqrt(Square({0}))", "1/(1+Square({0}))"]
        forms += ["Cos({0})/(1+{0})", "Step(1-{0})", "ReLU(1-{0})", "Floor({0})/(1+{0})"]
        forms += ["Exp(-Square(20*({0}-1)))", "Sqrt({0})", "Tanh(x[0]*y[0])*Exp(-{0})"]
        return rng.choice(forms).format(r)

    formula = f"({profile()}+{10 ** rng.uniform(-3, 0):.5f}*{profile()})*{rng.choice(['b', 'a*b'])}"
    tolerance = 10 ** rng.uniform(-6, -2)
    print(kind, formula, tolerance)
    assert errors_of(formula, args, tolerance)[0] <= tolerance


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("upstream", ["random", "one row"])
def test_gradients_keep_the_tolerance(width, upstream, device):
    formula = "Rsqrt(0.01+g*SqDist(x,y))*b*a"
    args = [arg.requires_grad_() for arg in arguments(device, width=width, dtype=torch.float64)]
    weights = cloud("normal", len(args[0]), width, 5).double()
    if upstream == "one row":
        weights[torch.arange(len(weights)) != 321] = 0
    routine = genred(formula, aliases_of(args), schedule=FORCED, tolerance=1e-4)
    found = torch.autograd.grad(routine(*args), args, weights.to(device))
    exact = torch.autograd.grad(dense(formula, aliases_of(args), args), args, weights)
    errors = [error(*pair) for pair in zip(found, exact, strict=True)]
    assert 1e-12 < max(errors) <= 1e-4


def test_a_parameters_gradient_where_the_rows_cancel_and_their_errors_do_not(device, emulated):
    formula, args = "Exp(-20*g*SqDist(x,y))*b", arguments(device, dtype=torch.float64)
    g = args[4].requires_grad_()
    found = genred(formula, aliases_of(args), schedule=FORCED, tolerance=1e-3)(*args)
    squares = torch.cdist(args[0], args[1]) ** 2
    slopes = (-20 * squares * (-20 * g.detach() * squares).exp()) @ args[2]
    cancelling = 1 - slopes * slopes.sum() / slopes.square().sum() * (1 - 1e-5)
    waves = [(k * args[0][:, :1]).cos() for k in range(1, 2 if emulated else 40)]
    for upstream in (cancelling, *waves):
        (gradient,) = torch.autograd.grad(found, g, upstream, retain_graph=True)
        assert error(gradient, (upstream * slopes).sum()) <= 1e-3


def test_batches_and_a_gradient_in_which_they_cancel(device):
    args = arguments(device, rows=600, columns=900, dtype=torch.float64)
    args[0] = torch.stack([args[0], args[0] + 1e-4 * cloud("normal", 600, 2, 7).to(device)])
    args[1:4] = [arg[None].requires_grad_() for arg in args[1:4]]
    formula = "b/(1+50*SqDist(x,y))"
    found = genred(formula, aliases_of(args), schedule=FORCED, tolerance=1e-3)(*args)
    exact = dense(formula, aliases_of(args), args)
    assert 1e-12 < error(found, exact) <= 1e-3
    gradients = [torch.autograd.grad((r[0] - r[1]).sum(), args[2])[0] for r in (found, exact)]
    assert error(*gradients) <= 1e-3


def test_a_kernel_that_underflows_without_its_weights(device):
    args = arguments(device)
    args[:3] = args[0] * 1e17, args[1] * 1e17, args[2].abs() * 1e30
    formula = "b*Rsqrt(SqDist(x,y)+1e31)*(x-y)*Rsqrt(SqDist(x,y)+1e31)**2*Rsqrt(SqDist(x,y)+1e31)"
    assert errors_of(formula, args, 1e-3)[0] <= 1e-3


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_results_whose_squares_leave_the_range(scale, device):
    args = arguments(device, dtype=torch.float64)
    exact = dense(COULOMB, aliases_of(args), args)
    args[2] *= scale
    found = genred(COULOMB, aliases_of(args), schedule=FORCED, tolerance=1e-4)(*args)
    assert 1e-12 < error(found / scale, exact) <= 1e-4


@pytest.mark.parametrize("peak", ["Exp(-1e14*{})", "1/(1+1e14*{})"])
def test_a_narrow_peak_away_from_distance_0(peak, device):
    args = arguments(device, dtype=torch.float64)
    args[0][:3] = args[1][:3] + 0.3
    formula = f"({peak.format('SqNorm2(x-y-0.3)')}+1e-3/(1+SqDist(x,y)))*b"
    assert errors_of(formula, args, 1e-3)[0] <= 1e-3


@pytest.mark.parametrize("value", [nan, inf])
@pytest.mark.parametrize("spoilt", range(3))
def test_nans_and_infinities_give_the_exact_sum(value, spoilt, device):
    args = arguments(device)
    args[spoilt][11, 0] = value
    routines = [genred(COULOMB, aliases_of(args), schedule=FORCED, tolerance=t) for t in (1e-3, 0)]
    torch.testing.assert_close(*(r(*args) for r in routines), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("suits", [True, False])
def test_weights_that_tensor_cores_would_take(suits, gpu):
    args = arguments(gpu, width=20, rows=300, columns=600)
    if not suits:
        args[2][5, 3] = inf
    schedule = FORCED | {"contracts": True}
    found, exact = (
        genred(COULOMB, aliases_of(args), schedule=schedule, tolerance=t)(*args) for t in (1e-2, 0)
    )
    if suits:
        assert 1e-6 < error(found, exact) <= 1e-2
    else:
        assert_close(found, exact)


def test_an_operator_follows_its_points_and_parameters_and_not_its_weights(device):
    x, _, b, a, g = args = arguments(device, rows=900, columns=900, dtype=torch.float64)
    args[1] = x
    formula = "a*b/(1+50*g*SqDist(x,y))"
    description = genred(formula, aliases_of(args), tolerance=1e-3)._description
    recipe = kernfold._routine.checked(description._replace(purpose="operator"))
    operator = kernfold._routine.Routine(recipe.build(**FORCED))

    def product(weights):
        return kernfold._dispatch.run(operator, [x, x, weights, a, g], PLAIN)[0]

    a.fill_(1)
    u, v = product(b), product(b.abs())
    assert float(u.T @ b.abs()) == pytest.approx(float(v.T @ b), rel=1e-11)
    assert torch.equal(product(b), u)
    assert product(b / 0).isnan().all()
    for changed in (a, x[700], g):
        changed *= 3
        assert 1e-9 < error(product(b), dense(formula, aliases_of(args), args)) <= 1e-3


def test_host_arrays_are_interpolated_whole_and_exact_in_chunks(gpu):
    args = arguments("cpu", dtype=torch.float64)
    routine = genred(COULOMB, aliases_of(args), schedule=FORCED, tolerance=1e-3)
    exact = dense(COULOMB, aliases_of(args), args)
    assert 1e-9 < error(routine(*args, backend="GPU"), exact) <= 1e-3
    kernfold.set_memory_budget(1 << 20)
    try:
        assert_close(routine(*args, backend="GPU"), exact)
    finally:
        kernfold.set_memory_budget(None)


def test_the_same_bits_in_each_run(gpu):
    args = arguments(gpu, "core")
    routine = genred(COULOMB, aliases_of(args), schedule=FORCED, tolerance=1e-3)
    assert torch.equal(routine(*args), routine(*args))


@pytest.mark.parametrize(
    ("formula", "reduction", "dim", "answer"),
    [
        (COULOMB, "Sum", 3, "1 kernel(s) of 3 coordinate(s), from 1 charge(s) to 1 field(s)"),
        (COULOMB, "Sum", 4, "no: its kernel depends on 4 value(s) of a row and 4 of a column"),
        ("Exp(-SqDist(x,y)*b)", "Sum", 3, "no: its kernel depends on 3 value(s) of a row and 4"),
        ("a*b", "Sum", 3, "no: it has no kernel of two points"),
        ("-SqDist(x,y)", "LogSumExp", 3, "no: it is no sum"),
    ],
)
def test_explain_says_which_it_will_be(formula, reduction, dim, answer):
    args = arguments("cpu", dim=dim)
    command = [sys.executable, "-m", "kernfold", "explain", "--json", "--tolerance=1e-3"]
    command += ["--i-rows=1000000", "--j-rows=1000000"]
    words = [f"--reduction={reduction}", "--", formula, *aliases_of(args)]
    (kernel,) = json.loads(subprocess.check_output([*command, *words]))["kernels"]
    assert kernel["far_field"].startswith(answer)
    for schedule in (kernel["cpu_schedule"], kernel["gpu_schedule"]):
        assert ("far field" in schedule) != answer.startswith("no")
    if answer.startswith("no"):
        assert errors_of(formula, args, 1e-3, reduction)[1] < 1e-6


@pytest.mark.parametrize("tolerance", [-1e-3, 1, nan, "1e-3", True])
def test_a_bad_tolerance(tolerance):
    with pytest.raises((kernfold.FormulaError, TypeError), match=r"tolerance.*1e-4"):
        kernfold.Genred(COULOMB, ["x=Vi(1)", "y=Vj(1)", "b=Vj(1)"], tolerance=tolerance)


# From here on the sizes are large enough for the default choice.


@pytest.fixture(params=["cpu", "cuda"])
def large(request):
    device = request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
    count = 40_000 if device == "cpu" else 200_000
    x, b = cloud("cube", count, 2, 1), cloud("normal", count, 1, 2)
    rows = torch.arange(0, count, count // 400)
    return x.to(device, torch.float64), b.to(device, torch.float64), rows


def kernel_rows(x, rows):
    return 1 / (1 + 50 * torch.cdist(x[rows], x) ** 2)


def lazy_kernel(x):
    return 1 / (1 + 50 * Vi(x).sqdist(Vj(x)))


def test_lazy_tensors_pickles_and_compiled_graphs(large):
    x, b, rows = large
    exact = kernel_rows(x, rows) @ b
    routine = kernfold.Genred(
        "b/(1+50*SqDist(x,y))",
        ["x=Vi(2)", "y=Vj(2)", "b=Vj(1)"],
        axis=1,
        tolerance=np.float32(1e-4),
    )

    def lazily(x, b):
        return (lazy_kernel(x) * Vj(b)).sum(1, tolerance=1e-4)

    compiled = torch.compile(lazily, fullgraph=True, backend="aot_eager")
    for result in (pickle.loads(pickle.dumps(routine))(x, x, b), lazily(x, b), compiled(x, b)):
        assert 1e-12 < error(result[rows], exact) <= 1e-4


def test_a_sum_over_both_axes_keeps_the_tolerance_where_the_rows_cancel(large):
    x, b, _ = large
    rows = (lazy_kernel(x) * Vj(b)).sum(1)

    def error_with(share_left):
        a = torch.ones_like(b) - rows * rows.sum() / rows.square().sum() * (1 - share_left)
        total = (Vi(a) * lazy_kernel(x) * Vj(b)).sum((0, 1), tolerance=1e-3)
        return error(total, (a * rows).sum())

    assert 1e-10 < error_with(0.1) <= 1e-3
    assert error_with(1e-5) <= 1e-3  # no order is high enough, so the sum is exact


def test_a_captured_graph_decides_anew_in_each_replay(cuda):
    x, y, b, *_ = args = arguments(cuda, dim=3, rows=200_000, columns=200_000)
    routine, exact = (genred(COULOMB, aliases_of(args), tolerance=t) for t in (1e-3, 0))
    routine(*args)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = routine(*args)
    x.copy_(cloud("core", len(x), 3, 8))
    y.copy_(cloud("core", len(y), 3, 9))
    graph.replay()
    assert torch.equal(found, routine(*args))
    assert 3e-6 < error(found, exact(*args)) <= 1e-3
    b[7] = inf
    graph.replay()
    assert torch.equal(found, exact(*args))


def test_jax_compiles_a_sum_and_its_gradient(cuda):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX on a GPU")
    x, y, b = (jax.numpy.asarray(a) for a in arguments("cpu", rows=200_000, columns=200_000)[:3])

    def with_gradient(tolerance):
        def field(x):
            return (Vj(b) / (1 + 50 * Vi(x).sqdist(Vj(y)))).sum(1, tolerance=tolerance)

        results = jax.jit(lambda x: (field(x), jax.grad(lambda x: (field(x) * b).sum())(x)))(x)
        return [torch.tensor(np.asarray(result)) for result in results]

    for found, exact in zip(with_gradient(1e-2), with_gradient(0), strict=True):
        assert 3e-6 < error(found, exact) <= 1e-2


def test_the_threads_do_not_change_the_bits():
    code = """
import hashlib, numpy, kernfold
x = numpy.random.default_rng(0).normal(size=(50_000, 2)).astype("float32")
routine = kernfold.Genred("Rsqrt(SqDist(x,y))", ["x=Vi(2)", "y=Vj(2)"], axis=1, tolerance=1e-3)
print(hashlib.sha256(routine(x, x)).hexdigest())"""
    variables = [{"KERNFOLD_NUM_THREADS": count, "KERNFOLD_VERBOSE": "1"} for count in "15"]
    one, five = (
        subprocess.run([sys.executable, "-c", code], env=os.environ | v, capture_output=True)
        for v in variables
    )
    assert one.stdout == five.stdout
    assert b"far field: attempt" in one.stderr


def test_an_operator_is_symmetric(large):
    x, b, _ = large
    routine = kernfold.Genred("b/(1+50*SqDist(x,y))", ["x=Vi(2)", "y=Vj(2)", "b=Vj(1)"], axis=1)
    product = routine._parsed().with_tolerance(1e-3, is_operator=True)
    u, v = (kernfold._dispatch.run(product, [x, x, w], PLAIN)[0] for w in (b, b.abs()))
    assert error(u, routine(x, x, b)) > 1e-9
    assert float(u.T @ b.abs()) == pytest.approx(float(v.T @ b), rel=1e-11)


def test_a_solve_finds_one_operator_and_keeps_the_tolerance_in_the_true_residual(large, caplog):
    x, noise = (array[: len(array) // 2] for array in large[:2])
    b, rows = (6 * x[:, :1]).sin() + 0.3 * noise, slice(None, None, len(x) // 400)
    K, iterations = (-20 * Vi(x).sqdist(Vj(x))).exp(), []
    with caplog.at_level(logging.INFO, "kernfold"):
        a = K.solve(
            b,
            alpha=0.1,
            tolerance=1e-3,
            preconditioner=kernfold.PivotedCholesky(70),
            callback=lambda *state: iterations.append(state),
        )
    # Two more measure the matrix's size and the solution's residual.
    assert x.is_cuda or len(re.findall("far field: ", caplog.text)) == 3 < len(iterations)
    exact = (-20 * torch.cdist(x[rows], x) ** 2).exp() @ a + 0.1 * a[rows]
    assert error(exact, b[rows]) <= 1e-3
