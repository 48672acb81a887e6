"""Formulas with long vectors, which a GPU computes as matrix products: docs/high-dimensions.md."""

import math

import pytest
import torch
from support import assert_as_accurate_as_direct, assert_close, genred, inf, nan, randn, ranges_of
from test_accuracy import with_entry

ENGINES = {"newest": {}, "mma.sync": {"newest_capability": 80}, "tiles": {"newest_capability": 70}}


@pytest.fixture(params=ENGINES)
def schedule(request):
    return {"contracts": True, **ENGINES[request.param]}


def aliases(dim, width):
    return [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({width})", "g=Pm(1)"]


def arguments(rows, columns, dim, width, batch=()):
    x, y = randn(*batch, rows, dim, seed=1), randn(*batch, columns, dim, seed=2)
    b = randn(*batch, columns, width, seed=3)
    return [x / math.sqrt(dim), y / math.sqrt(dim), b, torch.tensor([2.0]).double()]


def distances(x, y):
    return ((x - y) ** 2).sum(-1, keepdim=True)


def products(x, y):
    return (x * y).sum(-1, keepdim=True)


# Each takes x as (M, 1, D), and y and b as (1, N, D).
TERMS = {
    "Exp(-g*SqDist(x,y))*b": lambda x, y, b, g: torch.exp(-g * distances(x, y)) * b,
    "Exp(-g*SqDist(x,y))*(y-x)": lambda x, y, b, g: torch.exp(-g * distances(x, y)) * (y - x),
    "Norm2(x-y)*b": lambda x, y, b, g: distances(x, y).sqrt() * b,
    "b/(g*SqDist(x,y)+1/1000)": lambda x, y, b, g: b / (g * distances(x, y) + 1 / 1000),
    "g*(x|y)*b": lambda x, y, b, g: g * products(x, y) * b,
    "Exp(-Sum(Abs(x-y))*g/8)*b": lambda x, y, b, g: (
        torch.exp(-(x - y).abs().sum(-1, keepdim=True) * g / 8) * b
    ),
}


def terms_of(formula, args):
    x, y, b, g = args
    return TERMS[formula](x.unsqueeze(-2), y.unsqueeze(-3), b.unsqueeze(-3), g)


def with_gradients(result, args):
    upstream = randn(*result.shape, seed=4).to(result)
    return [result, *torch.autograd.grad(result, args, upstream, materialize_grads=True)]


def assert_right_with_gradients(gpu, routine, expected_of, args, dtype, tolerance=None, **call):
    ours = [arg.to(gpu, dtype).requires_grad_() for arg in args]
    exact = [arg.detach().double().requires_grad_() for arg in ours]
    actual = with_gradients(routine(*ours, **call), ours)
    for got, wanted in zip(actual, with_gradients(expected_of(*exact), exact), strict=True):
        # A parameter's gradient is one sum of all pairs, which cancel.
        assert_close(got, wanted, 1e-4 if got.numel() == 1 and not tolerance else tolerance)


@pytest.mark.parametrize(("dim", "width"), [(17, 1), (64, 64), (5, 100), (131, 3), (300, 170)])
def test_sizes_around_the_tiles(gpu, emulated, schedule, dim, width):
    formula = "Exp(-g*SqDist(x,y))*b"
    routine = genred(formula, aliases(dim, width), schedule=schedule)
    large = [] if emulated else [(300, 1100), (5, 9000)]
    for rows, columns in [(1, 1), (129, 63), (33, 257), *large]:
        args = arguments(rows, columns, dim, width)
        assert_right_with_gradients(
            gpu, routine, lambda *args: terms_of(formula, args).sum(-2), args, torch.float32
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("formula", list(TERMS)[1:])
def test_batches_and_ranges(gpu, formula, dtype):
    args = arguments(300, 500, 40, 24, batch=(2,))
    args[1] = args[1][:1]
    visits = [[1, 0, 1, 2], [0, 0, 0, 0], [0, 1, 1, 0]]
    ranges, counts = ranges_of([0, 7, 150, 300], [0, 70, 75, 333, 500], visits, gpu)
    assert_right_with_gradients(
        gpu,
        genred(formula, aliases(40, 24), schedule={"contracts": True}),
        lambda *args: (terms_of(formula, args) * counts.to(gpu)[..., None]).sum(-2),
        args,
        dtype,
        ranges=ranges,
    )


def test_broadcast_batches_are_packed_a_few_at_a_time(cuda):
    x, y, b, g = (arg.to(cuda, torch.float32) for arg in arguments(40, 5000, 128, 1))
    x = x + torch.linspace(0, 0.1, 300, device=cuda)[:, None, None]
    routine = genred("Exp(-g*SqDist(x,y))*b", aliases(128, 1))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    actual = routine(x, y[None], b[None], g)
    assert torch.cuda.max_memory_allocated() - before < 400e6
    assert_close(actual, torch.exp(-2 * torch.cdist(x.double(), y.double()) ** 2) @ b.double())


def test_points_whose_copy_would_fill_the_gpu_are_not_packed(cuda):
    dim, memory = 256, torch.cuda.get_device_properties(cuda).total_memory
    _, y, b, g = (arg.to(cuda, torch.float32) for arg in arguments(1, 128, dim, 1))
    rows = memory // (4 * dim)
    x = (torch.randn(rows + dim, device=cuda) / math.sqrt(dim)).as_strided((rows, dim), (1, 1))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    actual = genred("Exp(-g*SqDist(x,y))*b", aliases(dim, 1))(x, y, b, g)
    assert torch.cuda.max_memory_allocated() - before < memory / 20
    sample = slice(None, None, rows // 1000)
    kernel = torch.exp(-2 * distances(x[sample, None].double(), y.double()))
    assert_close(actual[sample], (kernel * b.double()).sum(1))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, None), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)]
)
def test_attention(gpu, emulated, schedule, dtype, tolerance):
    routine = genred(
        "(x|y)", aliases(64, 64)[:3], "SumSoftMaxWeight", formula2="b", schedule=schedule
    )
    x, y, b, _ = arguments(*((70, 500) if emulated else (200, 5000)), 64, 64)
    # Sorted, the logits move the shift again and again.
    y = y * torch.linspace(1, 100, len(y))[:, None]
    args = [x, y, b]
    if dtype == torch.float32:
        args[1] = y / 4
    assert_right_with_gradients(
        gpu, routine, lambda x, y, b: (x @ y.T).softmax(1) @ b, args, dtype, tolerance
    )


def test_a_softmax_of_huge_exponents_has_the_gradient_of_its_largest_term(gpu, schedule):
    x, y = (1e5 * arg.to(gpu, torch.float32) for arg in arguments(100, 300, 48, 1)[:2])
    routine = genred("-SqDist(x,y)", aliases(48, 1)[:2], "LogSumExp", schedule=schedule)
    assert_right_with_gradients(
        gpu,
        routine,
        lambda x, y: (-distances(x[:, None], y)).logsumexp(1),
        [x, y],
        torch.float32,
    )


@pytest.mark.parametrize("dim", [30, 131, 300])
def test_register_tiles_round_as_the_cpu_does(gpu, dim):
    """A softmax's derivative relies on it, where its passes run on different devices."""
    x, y = (arg.float() for arg in arguments(100, 200, dim, 1)[:2])
    schedule = {"contracts": True, **ENGINES["tiles"]}
    routine = genred("SqDist(x,y)+(x|y)", aliases(dim, 1)[:2], "Min", schedule=schedule)
    assert torch.equal(routine(x.to(gpu), y.to(gpu)).cpu(), routine(x, y, backend="CPU"))


def test_a_softmax_of_host_arrays_has_one_rounding_on_every_device(gpu):
    x, y = (1e5 * arg.float() for arg in arguments(100, 300, 200, 1)[:2])
    routine = genred("-SqDist(x,y)", aliases(200, 1)[:2], "LogSumExp")
    on_gpu, on_cpu = (routine(x.requires_grad_(), y, backend=name) for name in ("GPU", "CPU"))
    assert torch.equal(on_gpu, on_cpu)
    nearest = y[torch.cdist(x.double(), y.double()).argmin(1)]
    assert_close(torch.autograd.grad(on_gpu.sum(), x)[0], 2 * (nearest - x))


def clusters(points, count=4):
    centres = 1000 * randn(count, points.shape[-1], seed=5)
    return points + centres[torch.arange(len(points)) % count]


def uneven(points):
    return points * torch.logspace(-9, 0, points.shape[-1])


def awkward_sizes(emulated):
    return (40, 200) if emulated else (200, 1000)


DATA = {
    "plain": lambda x, y, b: (x, y, b, 2),
    "far from the origin": lambda x, y, b: (x + 1e4, y + 1e4, b, 2),
    "clusters": lambda x, y, b: (clusters(x), clusters(y), b, 2),
    "an outlier": lambda x, y, b: (x, with_entry(y, 1e15), b, 2),
    "duplicates": lambda x, y, b: (x, x.repeat(5, 1), b, 2),
    "all equal": lambda x, y, b: (x[:1].expand_as(x), x[:1].expand_as(y), b, 2),
    "large": lambda x, y, b: (x * 1e12, y * 1e12, b * 1e12, 2e-24),
    "small": lambda x, y, b: (x * 1e-12, y * 1e-12, b * 1e-12, 2e24),
    "tiny": lambda x, y, b: (x * 1e-17, y * 1e-17, b * 1e-33, 2e34),
    "uneven axes": lambda x, y, b: (uneven(x), uneven(y).flip(1), uneven(b), 2),
    "negative scale": lambda x, y, b: (x, y, b, -0.1),
    "denormal kernel": lambda x, y, b: (x / 50 + 1.1, y / 50, b * 1e12, 2),
    "an infinite row": lambda x, y, b: (with_entry(x, inf), y, b, 2),
    "an infinite column": lambda x, y, b: (x, with_entry(y, inf), b, 2),
    "an infinite weight": lambda x, y, b: (x, y, with_entry(b, inf), 2),
    "a NaN": lambda x, y, b: (with_entry(x, nan), y, b, 2),
    "a NaN weight": lambda x, y, b: (x, y, with_entry(b, nan), 2),
}


@pytest.mark.parametrize("formula", list(TERMS)[:-1])
def test_awkward_data(gpu, emulated, schedule, formula):
    routine = genred(formula, aliases(40, 20), schedule=schedule)
    for name, make in DATA.items():
        *arrays, g = make(*arguments(*awkward_sizes(emulated), 40, 20)[:3])
        args = [a.to(gpu, torch.float32).contiguous() for a in (*arrays, torch.tensor([g]))]
        exact = terms_of(formula, [arg.double() for arg in args])
        assert_as_accurate_as_direct(routine(*args), exact, terms_of(formula, args), name)


@pytest.mark.parametrize(
    ("size", "g", "b"),
    [(2e11, 1e12, 1), (1e12, 1e12, 1), (5e11, 1e12, 1e-12), (2e-13, 1e-12, 1e16), (2e22, 1e23, 1)],
)
def test_a_bandwidth_of_any_size_stays_with_the_points(gpu, size, g, b):
    x, y = (size * randn(count, 32, seed=count).to(gpu, torch.float32) for count in (150, 200))
    args = [x.requires_grad_(), y, torch.full_like(y[:, :1], b), x.new_tensor([g])]
    exact = [arg.detach().double().requires_grad_() for arg in args]
    kernel = torch.exp(-distances(exact[0][:, None] / exact[3], exact[1] / exact[3]))
    expected = (kernel * exact[2]).sum(1)
    results = [
        genred("Exp(-SqNorm2((x-y)/g))*b", aliases(32, 1), schedule={"contracts": contracts})(*args)
        for contracts in (True, False)
    ]
    ours, direct = ([result, *torch.autograd.grad(result.sum(), x)] for result in results)
    wanted = [expected, *torch.autograd.grad(expected.sum(), exact[0])]
    for got, plain, right in zip(ours, direct, wanted, strict=True):
        worst = [((a - right).norm(dim=1) / right.norm(dim=1)).max() for a in (got, plain)]
        assert worst[0] <= max(10 * worst[1], 8 * 2**-23)


@pytest.mark.parametrize("scales", [[0.0] + 31 * [1.0], [0.0]])
def test_differences_along_an_axis_that_the_distance_ignores(gpu, scales):
    x, y, *_ = (arg.to(gpu, torch.float32) for arg in arguments(200, 300, 32, 1))
    x[100:, 0] += 1e4
    y[150:, 0] += 1e4
    s = x.new_tensor(scales)
    ranges, counts = ranges_of([0, 100, 200], [0, 150, 300], [[1, 0], [0, 1]], gpu)
    routine = genred("Exp(-Sum(s*(x-y)**2))*(y-x)", [*aliases(32, 1)[:2], f"s=Pm({len(s)})"])
    differences = y.double() - x.double()[:, None]
    terms = torch.exp(-products(s, differences**2)) * differences * counts.to(gpu)[..., None]
    assert_close(routine(x, y, s, ranges=ranges), terms.sum(1))


def test_a_nan_outside_the_ranges_stays_out(gpu, schedule):
    formula = "Exp(-g*SqDist(x,y))*b"
    x, y, b, g = (arg.to(gpu, torch.float32) for arg in arguments(100, 100, 40, 20))
    ranges, _ = ranges_of([0, 100], [0, 10, 100], [[0, 1]], gpu)
    routine = genred(formula, aliases(40, 20), schedule=schedule)
    actual = routine(x, with_entry(y, nan), with_entry(b, nan), g, ranges=ranges)
    assert_close(actual, terms_of(formula, [a.double() for a in (x, y[10:], b[10:], g)]).sum(1))


@pytest.mark.parametrize("k", [1, 10, 40])
def test_neighbours_are_those_of_the_direct_distances(gpu, emulated, schedule, k):
    routine = genred("SqDist(x,y)", aliases(100, 1)[:2], "ArgKMin", opt_arg=k, schedule=schedule)
    for name in ("plain", "far from the origin", "clusters", "duplicates", "large", "small"):
        x, y, *_ = DATA[name](*arguments(*awkward_sizes(emulated), 100, 1)[:3])
        x, y = x.to(gpu, torch.float32), y.to(gpu, torch.float32)
        exact = distances(x.double()[:, None], y.double())[..., 0]
        indices = routine(x, y)
        nearest = exact.sort(stable=True)
        torch.testing.assert_close(
            exact.gather(1, indices), nearest.values[:, :k], rtol=4 * 2**-23, atol=0, msg=name
        )
        if name == "duplicates":
            assert torch.equal(indices[:, :5], nearest.indices[:, : min(k, 5)])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("Exp(-SqNorm2((x-y)/s))", lambda x, y, s: torch.exp(-distances(x / s, y / s))),
        ("Exp(-WeightedSqDist(s,x,y))", lambda x, y, s: torch.exp(-products(s, (x - y) ** 2))),
        ("Exp(Sum((1-s)*(x-y)**2))", lambda x, y, s: torch.exp(products(1 - s, (x - y) ** 2))),
        (
            "Exp(-SqDist(x,y))*Square((s*x)|y)",
            lambda x, y, s: torch.exp(-distances(x, y)) * products(s * x, y) ** 2,
        ),
        (
            "Exp(Normalize(x)|Normalize(y))*(s|y)",
            lambda x, y, s: (
                torch.exp(products(x, y) / (products(x, x) * products(y, y)).sqrt())
                * products(s, y)
            ),
        ),
    ],
)
def test_scales_and_several_contractions(gpu, formula, expected):
    x, y, *_ = arguments(150, 400, 33, 1)
    routine = genred(formula, ["x=Vi(33)", "y=Vj(33)", "s=Pm(33)"])
    args = [x, y, torch.linspace(0.5, 2, 33)]
    assert_right_with_gradients(
        gpu, routine, lambda x, y, s: expected(x[:, None], y, s).sum(1), args, torch.float32
    )


def test_fast_precision_has_the_error_of_16_bits(gpu, emulated):
    formula = "Exp(-g*SqDist(x,y))*b"
    args = [arg.to(gpu, torch.float32) for arg in arguments(200, 1000, 64, 64)]
    expected = terms_of(formula, [arg.double() for arg in args]).sum(1)
    actual = genred(formula, aliases(64, 64), precision="fast")(*args)
    error = float((actual - expected).norm() / expected.norm())
    has_tensor_cores = (emulated or 10 * torch.cuda.get_device_capability()[0]) >= 80
    assert (1e-4 < error < 4e-3) if has_tensor_cores else error < 5e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_inner_and_outer_products_of_one_shape_keep_their_own_registers(cuda, dtype):
    """The assembler has given both the same ones, which spoils every tile after the first."""
    x, y, b, _ = (arg.to(cuda, dtype) for arg in arguments(300, 2000, 64, 64))
    schedule = {"contracts": True, "splits": 1}
    routine = genred("Exp(8*(x|y))*b", aliases(64, 64)[:3], precision="fast", schedule=schedule)
    assert_close(routine(x, y, b), torch.exp(8 * x.double() @ y.double().T) @ b.double(), 1e-2)


@pytest.mark.parametrize("level", [0, 250, -3000])
def test_a_softmax_in_bfloat16_has_the_same_result_at_any_level(gpu, level):
    x, y, b, _ = (arg.to(gpu, torch.bfloat16) for arg in arguments(40, 300, 32, 32))
    schedule = {"contracts": True, "splits": 1}
    routine = genred(
        "64*(x|y)+g", aliases(32, 32), "SumSoftMaxWeight", formula2="b", schedule=schedule
    )
    expected = (64 * x.double() @ y.double().T).softmax(1) @ b.double()
    assert_close(routine(x, y, b, x.new_tensor([level])), expected, 8e-3)
