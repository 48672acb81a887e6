"""Genred and LazyTensor on JAX arrays."""

import logging
import os
import random
import runpy
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from random_cases import (
    assert_matches_reference,
    draw_arguments,
    draw_case,
    draw_sparsity,
    with_derivatives,
)
from support import GAUSS, XY, as_tuple, genred

import kernfold
from kernfold import LazyTensor, Vi, Vj

ROOT = Path(__file__).parents[2]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, count = map(metafunc.config.getoption, ("first_seed", "formulas"))
        metafunc.parametrize("seed", range(first, first + count // 3))


@pytest.fixture
def x64(device):
    """Computes on the device, with float64 at hand until the test calls this with False."""
    with jax.default_device(jax.devices(device)[0]):
        jax.config.update("jax_enable_x64", True)
        yield lambda enabled: jax.config.update("jax_enable_x64", enabled)
        jax.config.update("jax_enable_x64", False)


def normal(*shape, dtype="float64"):
    return jnp.asarray(np.random.default_rng(sum(shape)).normal(size=shape), dtype)


def assert_close(actual, expected, tolerance=1e-11):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(a, jax.Array)
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


class ThroughJax(torch.autograd.Function):
    """Lets the random cases, which speak PyTorch, differentiate with jax.vjp."""

    @staticmethod
    def forward(ctx, function, *tensors):
        ctx.function = function
        ctx.save_for_backward(*tensors)
        arrays = [
            jnp.asarray(t.detach().double().numpy(), str(t.dtype)[6:])
            if t.is_floating_point()
            else jnp.asarray(t.numpy())
            for t in tensors
        ]
        results = [torch.from_dlpack(r).cpu().clone() for r in jax.jit(function)(*arrays)]
        ctx.real = [k for k, result in enumerate(results) if result.is_floating_point()]
        results = [r if r.is_floating_point() else r.long() for r in results]
        return tuple(results)

    @staticmethod
    def backward(ctx, *upstreams):
        count = len(ctx.saved_tensors)
        is_real = [tensor.is_floating_point() for tensor in ctx.saved_tensors]

        def real_results(*args):
            return [result for k, result in enumerate(ctx.function(*args)) if k in ctx.real]

        def pull_back(*arrays):
            gradients = jax.vjp(real_results, *arrays[:count])[1](list(arrays[count:]))
            return [gradient for gradient, kept in zip(gradients, is_real, strict=True) if kept]

        given = [upstreams[k] for k in ctx.real]
        found = iter(ThroughJax.apply(pull_back, *ctx.saved_tensors, *given))
        return None, *(next(found) if kept else None for kept in is_real)


def test_random_formula(seed, x64, monkeypatch):
    rng = random.Random(f"jax {seed}")
    torch.manual_seed(seed)
    case = draw_case(rng, seed)
    args = draw_arguments(rng, case, "cpu")
    sparsity = draw_sparsity(rng, case, "cpu")
    print(case, [getattr(arg, "shape", arg) for arg in args])
    x64(case.dtype == torch.float64)
    order = 2 if case.dtype == torch.float64 else 1
    routine = genred(case.formula, case.aliases, case.reduction, axis=case.axis, **case.options)

    def function(*arrays):
        rest = iter(arrays)
        return as_tuple(
            routine(*(next(rest) if torch.is_tensor(a) else a for a in args), **sparsity)
        )

    results = ThroughJax.apply(function, *filter(torch.is_tensor, args))
    actual = with_derivatives(results, args, seed, order)
    assert_matches_reference(actual, case, args, seed, order, monkeypatch)


def lazy_distances(x, y):
    return ((LazyTensor(x[:, None]) - LazyTensor(y[None])) ** 2).sum(-1)


def distances(x, y):
    return ((x[:, None] - y) ** 2).sum(-1)


PAIRS = np.array([0, 3, 3, 1]), np.array([2, 2, 2, 4])
CASES = {
    "genred": (
        lambda x, y, s: genred(*GAUSS)(x, y, y[:, :1], s),
        lambda x, y, s: jnp.exp(-s * distances(x, y)) @ y[:, :1],
    ),
    "softmin": (
        lambda x, y, s: (-s * lazy_distances(x, y)).logsumexp(0),
        lambda x, y, s: jax.nn.logsumexp(-s * distances(x, y), 0)[:, None],
    ),
    "nearest": (
        lambda x, y, s: (lazy_distances(x, y) * s).Kmin_argKmin(2, 1)[0],
        lambda x, y, s: jnp.sort(distances(x, y) * s)[:, :2],
    ),
    "pairs": (
        lambda x, y, s: (lazy_distances(x, y) * s).sin().pairs(*PAIRS),
        lambda x, y, s: jnp.sin(distances(x, y) * s)[PAIRS],
    ),
    "complex": (
        lambda x, y, s: (Vi(x + 1j * s) / Vj(y + 2j)).sum(1).imag,
        lambda x, y, s: ((x[:, None] + 1j * s) / (y + 2j)).sum(1).imag,
    ),
}


def loss(f):
    return lambda *args: jnp.sin(f(*args)).sum()


TRANSFORMS = {
    "eager": lambda f, *args: f(*args),
    "jit": lambda f, *args: jax.jit(f)(*args),
    "grad": lambda f, *args: jax.grad(loss(f), (0, 1, 2))(*args),
    "jvp": lambda f, *args: jax.jit(lambda *args: jax.jvp(f, args, args))(*args),
    "hessian": lambda f, *args: jax.jit(jax.hessian(loss(f), (1, 2)))(*args),
    "reverse over forward": lambda f, *args: jax.jit(jax.jacrev(jax.jacfwd(f, 2), 1))(*args),
    "vmap": lambda f, x, y, s: jax.vmap(f, (1, None, None))(jnp.stack([x, -x], 1), y, s),
    "vmap of grad": lambda f, x, y, s: jax.vmap(jax.grad(loss(f), 1), (None, None, 0))(
        x, y, jnp.array([s, 1, 2])
    ),
    "checkpointed scan": lambda f, x, y, s: jax.grad(
        lambda s: jax.lax.scan(
            lambda s, _: (1 + jax.checkpoint(loss(f))(x, y, s) ** 2 / 50, 0), s, length=2
        )[0]
    )(jnp.asarray(s, float)),
}


@pytest.mark.parametrize("transform", ["grad", "hessian", "vmap of grad", "checkpointed scan"])
def test_pairs_in_slabs(x64, transform, monkeypatch):
    monkeypatch.setattr("kernfold._pair_gradients.slabs", lambda *_: [slice(0, 3), slice(3, 4)])
    test_transforms(x64, "pairs", transform)


def higher_gradient(f, order):
    return jax.grad(loss(f if order == 1 else higher_gradient(f, order - 1)))


def test_a_third_derivative_of_pairs_in_slabs(x64, monkeypatch):
    monkeypatch.setattr("kernfold._pair_gradients.slabs", lambda *_: [slice(0, 3), slice(3, 4)])
    args = normal(4, 3), normal(5, 3), 0.3
    assert_close(*(jax.jit(higher_gradient(f, 3))(*args) for f in CASES["pairs"]))


@pytest.mark.parametrize("order", [1, 3])
def test_no_derivative_of_pairs_is_held_for_each_pair(order):
    """That would take 256 MB."""
    x, y = normal(1000, 64, dtype="float32"), normal(999, 64, dtype="float32")
    i, j = np.random.default_rng(0).integers(999, size=(2, 1_000_000))
    gradient = higher_gradient(lambda x: lazy_distances(x, y).sin().pairs(i, j), order)
    assert jax.jit(gradient).lower(x).compile().memory_analysis().temp_size_in_bytes < 100e6


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("case", CASES)
def test_transforms(x64, case, transform):
    args = normal(4, 3), normal(5, 3), 0.3
    assert_close(*(TRANSFORMS[transform](f, *args) for f in CASES[case]))


@pytest.mark.parametrize("enabled", [False, True])
def test_indices_are_jaxs_default_integers_and_numbers_take_the_dtype(x64, device, enabled):
    x64(enabled)
    x, y = normal(4, 3, dtype="float32"), normal(9, 3, dtype="float32")
    values, indices = jax.jit(lambda s, n: (lazy_distances(x, y) * s + n).min_argmin(1))(0.5, 2)
    assert (values.dtype, indices.dtype) == ("float32", "int64" if enabled else "int32")
    assert values.devices() == {jax.devices(device)[0]}
    exact = distances(np.float64(x), np.float64(y))
    assert_close((values[:, 0], indices[:, 0]), (exact.min(1) / 2 + 2, exact.argmin(1)), 1e-6)


def test_a_product_is_a_linear_operator(x64):
    x, b = normal(20, 3), normal(20, 2)
    K, matrix = (-lazy_distances(x, x[::-1] + 1)).exp(), np.exp(-distances(x, x[::-1] + 1))
    assert_close(jax.linear_transpose(lambda v: K @ v, b)(b), (matrix.T @ b,))

    def by_cg(x):
        K = (-lazy_distances(x, x)).exp()
        return jax.scipy.sparse.linalg.cg(lambda v: K @ v + v, b, tol=1e-13)[0]

    def directly(x):
        return jnp.linalg.solve(jnp.exp(-distances(x, x)) + jnp.eye(20), b)

    assert_close(jax.jit(jax.grad(loss(by_cg)))(x), jax.grad(loss(directly))(x), 1e-9)
    assert_close((-lazy_distances(x, x)).exp().solve(b, alpha=1, eps=1e-13), directly(x))


LINEAR = {
    "sum": (lambda x, v: (-lazy_distances(x, x + 1)).exp() @ v, jnp.exp),
    "mean": (
        lambda x, v: ((-lazy_distances(x, x + 1)).exp() * Vj(v)).mean(1),
        lambda logits: jnp.exp(logits) / len(logits),
    ),
    "softmax": (
        lambda x, v: (-lazy_distances(x, x + 1)).sumsoftmaxweight(Vj(v), 1),
        jax.nn.softmax,
    ),
}


@pytest.mark.parametrize("case", LINEAR)
def test_derivatives_of_a_product_are_linear_operators_too(x64, case):
    x, b = normal(5, 2), normal(5, 2)[::-1]
    lazy, matrix = LINEAR[case]

    def transposes(f):
        operators = [
            lambda v: jax.jvp(lambda x: f(x, v), (x,), (b,))[1],
            lambda v: jax.jvp(f, (x, v), (b, 2 * v))[1],
            lambda v: jax.vjp(lambda x: f(x, v), x)[1](b)[0],
        ]
        return [jax.linear_transpose(operator, b)(b) for operator in operators]

    assert_close(transposes(lazy), transposes(lambda x, v: matrix(-distances(x, x + 1)) @ v))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_numbers_are_not_rounded_to_16_bits(x64, dtype):
    x, eps = jnp.array([[0], [100], [300]], dtype), float(jnp.finfo(dtype).eps)
    exact = np.float64(x)

    def results(large, tenth):
        sums = (lazy_distances(x, x) / large).sum(1, dtype_acc=dtype)
        return sums, (Vi(x) * tenth).cos().sum(1)

    for actual in results(1e5, 0.1), jax.jit(results)(1e5, 0.1):
        assert {result.dtype for result in actual} == {x.dtype}
        expected = (distances(exact, exact) / 1e5).sum(1)[:, None], np.cos(exact / 10)
        np.testing.assert_allclose(np.float64(actual), expected, rtol=eps)
    gradient = jax.grad(lambda x: (Vi(x) * Vj(x)).pairs([1], [2], dtype_acc=dtype).sum())(x)
    assert gradient.tolist() == [[0], [300], [100]]


def test_strict_promotion_and_a_traced_complex_number(x64):
    x = normal(4, 1, dtype="float32")
    product = jax.jit(lambda z: (Vi(x) * Vj(x) * z).sum(1))(0.5 + 2j)
    assert product.dtype == "complex64"
    assert_close(product, x * x.sum() * (0.5 + 2j), 1e-6)
    with jax.numpy_dtype_promotion("strict"):
        y = normal(4, 1)
        assert_close(jax.grad(lambda y: (Vi(y) * Vj(y)).pairs([0], [0]).sum())(y)[0], 2 * y[0])


def test_numpy_arrays_lists_and_slices_beside_jax_arrays(x64):
    x, y = normal(4, 9), np.ones((5, 9))
    K = (Vi(x) * Vj(y) * list(range(9))).sum(-1)[np.array([3, 0]), 1:]
    assert_close(K.dense(), (x * np.arange(9) @ y.T)[np.array([3, 0]), 1:])


def test_refusals(x64):
    x, routine = normal(4, 1), genred("x*y", XY)
    bad_ranges = [[[0, 9]], [1], [[0, 4]], None, None, None]
    for error, phrase, action in [
        (ValueError, r"'y': expected shape \(batch..., N, 1\)", lambda: jax.jit(routine)(x, x.T)),
        (ValueError, "'y': expected float64, like 'x'", lambda: routine(x, x.astype("float32"))),
        (ValueError, "'x'.* got complex64", lambda: routine(x.astype("complex64"), x)),
        (TypeError, "'y': expected a JAX array", lambda: routine(x, [[1.0]])),
        (
            ValueError,
            "got complex128",
            lambda: jax.jit(genred("x*p", ["x=Vi(1)", "p=Pm(1)"]))(x, 1j),
        ),
        (ValueError, "cannot be written to", lambda: routine(x, x, out=x)),
        (
            ValueError,
            "cannot be traced",
            lambda: jax.jit(lambda i: (Vi(x) * Vj(x)).pairs(i, i))(PAIRS[0]),
        ),
        (ValueError, "linalg.cg", lambda: jax.jit((Vi(x) * Vj(x)).solve)(x)),
        (ValueError, "linalg.cg", jax.jit(lambda: (Vi(x) * Vj(x)).solve(x))),
        (TypeError, "x: expected a NumPy array or a", lambda: kernfold.grid_cluster(x, 1)),
        (
            Exception,
            "kernfold: .*ranges_i",
            lambda: routine(x, x, ranges=bad_ranges).block_until_ready(),
        ),
    ]:
        with pytest.raises(error, match=phrase):
            action()
    x64(False)
    with pytest.raises(kernfold.ArgumentError, match="jax_enable_x64"):
        jax.eval_shape(routine, *[jax.ShapeDtypeStruct((2**31, 1), "float32")] * 2)


def test_messages_from_xlas_threads_reach_the_log(x64, caplog):
    x = normal(2000, 1)
    with caplog.at_level(logging.INFO, "kernfold"):
        genred("Erf(x*y+0.4321)", XY)(x, x).block_until_ready()
        deadline = time.monotonic() + 5
        while "Erf(x*y+0.4321)" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "Erf(x*y+0.4321)" in caplog.text


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, pytest, kernfold
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
routine = kernfold.Genred("Sin(x*y)", ["x=Vi(1)", "y=Vj(1)"], axis=1)
mesh, x = Mesh(jax.devices("cpu"), ("rows",)), np.linspace(0, 1, 8)[:, None]
def sharded(**options):
    specs = {"in_specs": (P("rows"), P()), "out_specs": P("rows")}
    return jax.shard_map(routine, mesh=mesh, **specs, **options)
spread = jax.device_put(x, NamedSharding(mesh, P("rows")))
for f in (routine, sharded(check_vma=False)):
    gradient = jax.jit(jax.grad(lambda x, y: f(x, y).sum(), 1))(spread, jnp.asarray(x))
    np.testing.assert_allclose(gradient, np.cos(x * x.T) @ x, rtol=1e-6)
with pytest.raises(kernfold.ArgumentError, match="check_vma=False"):
    sharded()(spread, x)
if hasattr(jax.sharding, "reshard"):
    typed = jax.make_mesh((2,), ("rows",), axis_types=(jax.sharding.AxisType.Explicit,))
    spread = jax.device_put(x, NamedSharding(typed, P("rows")))
    with jax.set_mesh(typed):
        gradient = jax.grad(lambda y: routine(x, y).sum())(spread)
    assert gradient.sharding.is_equivalent_to(spread.sharding, 2)
    np.testing.assert_allclose(gradient, np.cos(x * x.T) @ x, rtol=1e-6)
"""


def test_arrays_spread_over_devices():
    two_devices = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], check=True, env=os.environ | two_devices)


def test_the_example(x64):
    example = runpy.run_path(str(ROOT / "examples/jax_bandwidth.py"))
    x = normal(300, 2)

    def dense(log_width):
        exponents = -distances(x, x[:200] + 0.1) / (2 * jnp.exp(2 * log_width))
        return 2 * log_width - jax.nn.logsumexp(exponents, 1).mean()

    best = example["best_log_width"](x, x[:200] + 0.1)
    assert abs(jax.grad(dense)(best)) < 1e-9 < jax.hessian(dense)(best)


# Ours, theirs, and the fields that are used.
LAYOUTS = [
    ("Version", "Api_Version", "major=major_version minor=minor_version"),
    ("Metadata", "Metadata", "version=api_version traits=traits"),
    ("MetadataQuery", "Metadata_Extension", "type=extension_base.type answer=metadata"),
    ("Buffer", "Buffer", "dtype=dtype data=data rank=rank sizes=dims"),
    ("Buffers", "Args", "count=size items=args"),
    ("Buffers", "Rets", "count=size items=rets"),
    ("Text", "ByteSpan", "data=ptr size=len"),
    ("Vector", "Array", "size=size data=data"),
    ("Attributes", "Attrs", "count=size names=names items=attrs"),
    ("ErrorRequest", "Error_Create_Args", "message=message code=errc"),
    ("Query<void*>", "Stream_Get_Args", "context=ctx answer=stream"),
    ("Query<int32_t>", "DeviceOrdinal_Get_Args", "context=ctx answer=device_ordinal"),
    ("Api", "Api", "create_error=XLA_FFI_Error_Create get_stream=XLA_FFI_Stream_Get"),
    ("Api", "Api", "get_device=XLA_FFI_DeviceOrdinal_Get"),
    ("Frame", "CallFrame", "api=api context=ctx arguments=args results=rets attributes=attrs"),
]


def test_the_declared_interface_is_xlas():
    lines = ['#include "xla_api.hpp"', '#include "xla/ffi/api/c_api.h"']
    lines += [
        f"static_assert(offsetof(kernfold::python::xla::{ours}, {own}) == "
        f"offsetof(XLA_FFI_{theirs}, {other}));"
        for ours, theirs, fields in LAYOUTS
        for own, other in (field.split("=") for field in fields.split())
    ]
    folders = [f"-I{ROOT}/python/bindings", "-isystem", jax.ffi.include_dir()]
    command = ["c++", "-std=c++20", "-fsyntax-only", *folders, "-xc++", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)


def test_empty_places_are_minus_one_in_32_bits():
    x = jnp.array([[0.0], [1.0]])
    nearest = jax.jit(lambda x: Vi(x).sqdist(Vj(x)).Kmin_argKmin(3, "j"))
    assert nearest(x)[1].tolist() == [[0, 1, -1], [1, 0, -1]]
    gradient = jax.grad(lambda x: nearest(x)[0].clip(0, 9).sum())(x)
    assert gradient.tolist() == [[-4], [4]]


def test_conditions_choose_under_jit():
    def count(x, limit):
        D = Vi(x).sqdist(Vj(x))
        return kernfold.where((D > 0) & ~(limit < D), 1, 0).sum("j")

    assert jax.jit(count)(jnp.array([[0.0], [1.0], [3.0]]), 5.0).tolist() == [[1], [2], [1]]
