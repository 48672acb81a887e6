"""Long vectors as people have them: clustered, repeated, of one sign. docs/high-dimensions.md."""

import functools

import numpy as np
import pytest
import torch
from support import assert_close, genred, randn
from test_contractions import aliases, distances, products, terms_of


def uniform(*shape, seed):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def blobs(count, dim, seed, spread=0.3, clusters=6):
    centres = randn(clusters, dim, seed=9)[(clusters * uniform(count, seed=seed)).long()]
    return (centres + spread * randn(count, dim, seed=seed)) / dim**0.5


@functools.cache
def photograph():
    from sklearn.datasets import load_sample_image

    return torch.tensor(load_sample_image("china.jpg")).double().mean(-1) / 255


def patches(count, dim, seed):
    side = int(dim**0.5) + 1
    windows = photograph().unfold(0, side, 1).unfold(1, side, 1)
    top, left = (uniform(2, count, seed=seed) * torch.tensor(windows.shape[:2])[:, None]).long()
    return windows[top, left].flatten(1)[:, :dim]


def positive_unit(count, dim, seed):
    return torch.nn.functional.normalize(uniform(count, dim, seed=seed))


def with_huge_axes(count, dim, seed):
    points = blobs(count, dim, seed)
    points[:, :3] = 1 + points[:, :3].sign() + points[:, :3] / 100
    points[:, 3:] /= 100
    return points


def sparse(count, dim, seed):
    return uniform(count, dim, seed=seed) ** 8 * (uniform(count, dim, seed=seed + 10) < 0.1)


POINTS = {
    "blobs": blobs,
    "tight blobs": functools.partial(blobs, spread=0.003),
    "more blobs than centres": functools.partial(blobs, spread=0.03, clusters=40),
    "duplicates": functools.partial(blobs, spread=0),
    "patches": patches,
    "flat patches": lambda count, dim, seed: uniform(count, 1, seed=seed).expand(-1, dim) / 4,
    "positive": positive_unit,
    "a few huge axes": with_huge_axes,
    "sparse": sparse,
}


def cases(gpu, emulated, dim, width, dtype=torch.float32):
    rows, columns = (100, 200) if emulated else (200, 3000)
    for name, make in POINTS.items():
        y = make(columns, dim, seed=2)
        x = torch.cat([make(rows - 4, dim, seed=1), y[:4]])
        yield name, [a.to(gpu, dtype).contiguous() for a in (x, y, uniform(columns, width, seed=3))]


def assert_rule_holds(formula, terms, args, what):
    """A row counts as one vector, since pixels are often equal in some component. The direct error
    is the larger of two orders of summation, either of which may be lucky on a few rows."""
    names = aliases(args[0].shape[1], 1)
    exact = terms([arg.double() for arg in args]).cpu()
    sizes = exact.norm(dim=-1).sum(1).clamp(min=1e-30)
    plain = genred(formula, names, schedule={"contracts": False})
    ours, *direct = (
        float(((result.cpu() - exact.sum(1)).norm(dim=-1) / sizes).max()) * 2**23
        for result in (
            genred(formula, names, schedule={"contracts": True})(*args),
            plain(*(arg.cpu() for arg in args), backend="CPU"),
            terms(args).sum(1),
        )
    )
    assert ours <= max(10 * max(direct), 8), f"{what}: {ours:.1f} ulp, and directly {direct}"


@pytest.mark.parametrize(
    ("formula", "dim"),
    [
        ("Exp(-g*SqDist(x,y))*b", 64),
        ("Exp(-g*SqDist(x,y))*b", 200),
        ("Exp(-g*SqDist(x,y))*(y-x)", 40),
        ("Norm2(x-y)*b", 64),
        ("b/(g*SqDist(x,y)+1/1000)", 64),
    ],
)
def test_distances_keep_the_rule(gpu, emulated, formula, dim):
    for name, arrays in cases(gpu, emulated, dim, 1):
        for g in (0.2, 20, 5000) if "g" in formula else (1,):
            args = [*arrays, arrays[0].new_tensor([g])]
            assert_rule_holds(formula, functools.partial(terms_of, formula), args, f"{name}, {g}")


@pytest.mark.parametrize("dim", [32, 128])
def test_dot_products_of_one_sign_have_no_bias(gpu, emulated, dim):
    """Tensor cores cut their sums off, which an exponential magnifies and no average removes."""
    for name, (x, y, b) in cases(gpu, emulated, dim, 1):
        largest = (x @ y.T).abs().max()
        for g in (16, 64):
            assert_rule_holds(
                "Exp(g*(x|y))",
                lambda args: torch.exp(args[3] * products(args[0][:, None], args[1])),
                [x, y, b, (g / largest)[None]],
                f"{name}, {g}",
            )


def test_the_exponentials_of_positive_unit_vectors(gpu):
    x, y = (positive_unit(count, 128, seed=count).to(gpu, torch.float32) for count in (128, 256))
    actual = genred("Exp(16*(x|y))", aliases(128, 1)[:2])(x, y)
    expected = torch.exp(16 * x.double() @ y.double().T).sum(1, keepdim=True)
    torch.testing.assert_close(actual.double(), expected, rtol=8 * 2**-23, atol=0)


def test_sums_of_dot_products_keep_the_rule(gpu, emulated):
    formula = "g*(x|y)*b"
    for name, (x, y, b) in cases(gpu, emulated, 64, 1):
        # With one column, each pair shows on its own.
        for columns in (len(y), 1):
            args = [x.abs(), y[:columns].abs(), b[:columns], x.new_tensor([3])]
            assert_rule_holds(formula, functools.partial(terms_of, formula), args, name)


def test_each_batch_element_is_multiplied_as_suits_it(gpu):
    makers = [lambda count, dim, seed: randn(count, dim, seed=seed) / 8, blobs, patches]
    x, y = (torch.stack([make(n, 64, seed=n) for make in makers]) for n in (140, 200))
    args = [a.to(gpu, torch.float32) for a in (x, y, uniform(3, 200, 1, seed=3), torch.tensor([2]))]
    routine = genred("Exp(-g*SqDist(x,y))*b", aliases(64, 1), schedule={"splits": 1})
    actual = routine(*args)
    assert_close(actual, terms_of("Exp(-g*SqDist(x,y))*b", [a.double() for a in args]).sum(-2))
    for k in range(3):
        assert torch.equal(actual[k], routine(*(a[k] for a in args[:3]), args[3]))


@pytest.mark.parametrize("p", [0.5, 1e14])
def test_a_log_sum_exp_and_its_gradients(gpu, emulated, p):
    """With the large scale, a pass that rounded one exponent otherwise would be far off."""
    routine = genred("-g*SqDist(x,y)", aliases(48, 1), "LogSumExp", schedule={"contracts": True})
    for name, (x, y, b) in cases(gpu, emulated, 48, 1):
        if p > 1 and name not in ("blobs", "tight blobs", "positive"):
            continue  # the others have ties
        ours = [x[:-4].requires_grad_(), y.requires_grad_()]
        exact = [a.detach().double().requires_grad_() for a in ours]
        results = [
            routine(*ours, b, x.new_tensor([p])),
            (-p * distances(exact[0][:, None], exact[1])).logsumexp(1),
        ]
        actual, expected = (
            [result, *torch.autograd.grad(result.sum(), args)]
            for result, args in zip(results, (ours, exact), strict=True)
        )
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted)


@pytest.mark.parametrize("dim", [40, 131])
def test_float64(gpu, emulated, dim):
    formula = "Exp(-g*SqDist(x,y))*b"
    routine = genred(formula, aliases(dim, 1), schedule={"contracts": True})
    scattered = [(randn(count, dim) / dim**0.5).to(gpu) for count in (40, 250)]
    scattered[0][:4] = scattered[1][:4]
    scattered.append(uniform(250, 1, seed=3).to(gpu))
    for name, arrays in [("scattered", scattered), *cases(gpu, True, dim, 1, torch.float64)]:
        x, y, b = arrays
        extremes = [(1e6, 1), (0, 1e-120), (0, 1e150)] if name == "scattered" else []
        for shift, scale in (0, 1), *extremes:
            args = [(x + shift) * scale, (y + shift) * scale, b, x.new_tensor([2 / scale**2])]
            u, v, w, g = (arg.cpu().numpy().astype(np.longdouble) for arg in args)
            exact = np.exp(-g * ((u[:, None] - v) ** 2).sum(-1)) @ w
            ours, direct = (
                np.abs(result.cpu().numpy() / exact - 1).max()
                for result in (routine(*args), terms_of(formula, args).sum(1))
            )
            assert ours <= max(10 * direct, 8 * 2**-52), name


@pytest.mark.parametrize(
    ("formula", "factor", "v", "a"),
    [
        ("K*v*a", "Vj", 1e25, 1e-35),
        ("K*v*a", "Vi", 1e25, 1e-35),
        ("v*a/K", "Vj", 1e-35, 1e20),
        ("K*(v/a)", "Vj", 1e-30, 1e-40),
        ("K*(x-y)*1e15*a", "Vj", 1, 1e-35),
    ],
)
def test_scalar_factors_stay_in_range_where_the_formula_does(device, formula, factor, v, a):
    x, y = (randn(count, 32, seed=count) for count in (128, 160))
    if "/K" in formula:
        x, y = x / 1.5, y / 1.5
    count = len(x if factor == "Vi" else y)
    arrays = [x, y, v * (1 + uniform(160, 32, seed=1)), a * (1 + uniform(count, 1, seed=2))]
    args = [array.to(device, torch.float32) for array in arrays]
    x, y, v, a = (arg.double() for arg in args)
    x, a = x[:, None], a[:, None] if factor == "Vi" else a
    kernel = torch.exp(-distances(x, y))
    expected = {
        "K*v*a": lambda: kernel * v * a,
        "v*a/K": lambda: a * v / kernel,
        "K*(v/a)": lambda: kernel * v / a,
        "K*(x-y)*1e15*a": lambda: kernel * (x - y) * 1e15 * a,
    }[formula]().sum(1)
    spelt = formula.replace("K", "Exp(-SqDist(x,y))")
    names = ["x=Vi(32)", "y=Vj(32)", "v=Vj(32)", f"a={factor}(1)"]
    errors = [
        (genred(spelt, names, schedule={"contracts": contracts})(*args) - expected).norm()
        for contracts in (True, False)
    ]
    assert errors[0] <= max(10 * errors[1], 8 * 2**-23 * expected.norm())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_attention_on_one_pair_has_no_gradient_in_its_exponents(device, dtype):
    q, k, v = (
        (scale * randn(count, 32, seed=count)).to(device, dtype).requires_grad_()
        for scale, count in ((1e4, 130), (1e4, 200), (1, 200))
    )
    result = genred("(x|y)", aliases(32, 32)[:3], "SumSoftMaxWeight", formula2="b")(q, k, v)
    upstream = randn(130, 32, seed=4).to(result)
    of_q, of_k, of_v = torch.autograd.grad(result, (q, k, v), upstream)
    assert not of_q.any()
    assert not of_k.any()
    chosen = (q.double() @ k.double().T).argmax(1)
    expected = torch.zeros_like(v).double().index_add(0, chosen, upstream.double())
    assert_close(of_v, expected, 2**-8 if dtype == torch.bfloat16 else None)
