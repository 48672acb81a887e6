import contextlib
import functools
import operator

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.variables import builtin
from torch.fx.experimental.proxy_tensor import make_fx
from torch_cases import CASES, WITH_SOLVE, assert_close, dense, inputs, lazy

import kernfold
from kernfold import Genred, LazyTensor, Vi, Vj, _dispatch, _pair_gradients, _pykeops


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


TRACES_LAZY_TENSORS = torch.__version__ >= "2.10"


def whole(function, backend="aot_eager", fullgraph=TRACES_LAZY_TENSORS, **options):
    return torch.compile(function, fullgraph=fullgraph, backend=backend, **options)


def with_gradients(function, args):
    result = function(*args)
    return result, torch.autograd.grad(result.sin().sum(), args)


@pytest.mark.parametrize("name", CASES)
def test_forward_and_backward_in_one_graph(randn, name):
    ours, expected = CASES[name]
    args = inputs(randn, grad=True)
    assert_close(with_gradients(whole(ours), args), with_gradients(expected, args))


def test_pairs_in_slabs(randn, monkeypatch):
    monkeypatch.setattr(_pair_gradients, "slabs", lambda *_: [slice(0, 3), slice(3, 4)])
    ours, expected = CASES["pairs"]
    args = inputs(randn, grad=True)
    assert_close(with_gradients(whole(ours), args), with_gradients(expected, args))


def test_inductor(randn):
    def model(kind):
        return lambda *args: CASES["genred"][kind](*args) * CASES["logsumexp"][kind](*args)

    args = inputs(randn, grad=True)
    assert_close(with_gradients(whole(model(0), "inductor"), args), with_gradients(model(1), args))


def test_inductor_with_cuda_graphs(cuda):
    compiled = whole(CASES["logsumexp"][0], "inductor", mode="reduce-overhead")
    for _ in range(4):
        args = inputs(lambda *s, grad: torch.randn(s, device=cuda).double().requires_grad_())
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(with_gradients(compiled, args), with_gradients(CASES["logsumexp"][1], args))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_ranges_may_change_between_calls(randn, device, backend):
    if backend == "inductor" and device == "cpu":
        pytest.skip("only on a GPU does Inductor replay graphs")
    options = {"mode": "reduce-overhead"} if backend == "inductor" else {}
    compiled = whole(lambda ranges, *args: lazy(*args).sum(1, ranges=ranges), backend, **options)
    for width in range(4):
        args = inputs(randn, grad=True)
        ranges = [torch.tensor(a, device=device) for a in kernfold.ranges_from_band(5, 4, width, 0)]
        torch.compiler.cudagraph_mark_step_begin()
        mask = torch.ones(5, 4, device=device).tril().triu(-width)
        assert_close(
            with_gradients(functools.partial(compiled, ranges), args),
            with_gradients(lambda *args, mask=mask: (dense(*args) * mask).sum(1, True), args),
        )


def test_the_pykeops_classes_with_every_size_dynamic(randn):
    def ours(x, y, step):
        product = _pykeops.Genred("x * y", ["x = Vi(2)", "y = Vj(2)"], reduction_op="Sum", axis=1)
        K = _pykeops.LazyTensor(x, 0).sqdist(_pykeops.LazyTensor(y, 1))
        symbolic = (Vi(0, 2) * Vj(1, 2)).sum(1)
        return product(x, y) + symbolic(x, y) + (K * step).T.T @ y

    compiled = whole(ours, dynamic=True)
    for step in (3, 4, 5):
        x, y = randn(2 * step, 2), randn(step + 9, 2)
        expected = 2 * x * y.sum(0) + step * ((x[:, None] - y) ** 2).sum(-1) @ y
        assert_close(compiled(x, y, step), expected)


def test_objects_may_be_built_inside(randn):
    def function(x, y):
        dim = x.shape[-1]
        product = Genred("x | y", [f"x = Vi({dim})", f"y = Vj({dim})"], axis=1)
        nearest = kernfold.generic_argmin("SqDist(x, y)", "a = Vi(1)", *product.aliases)
        X, Y = LazyTensor(x[:, None]), LazyTensor(y[None])
        return product(x, y), nearest(x, y), (y[0] * X + [1.0] * dim - Y).sum(1, keepdim=True)

    # An old Dynamo writes a dynamic size into a string as the name of its symbol.
    compiled = whole(function, dynamic=None if TRACES_LAZY_TENSORS else False)
    for dim in (2, 3):
        x, y = randn(5, dim), randn(4, dim)
        expected = (
            (x @ y.T).sum(1, keepdim=True),
            torch.cdist(x, y).argmin(1, keepdim=True),
            (y[0] * x[:, None] + 1 - y).sum(1, keepdim=True),
        )
        assert_close(compiled(x, y), expected)


def test_a_tensor_may_be_on_either_side_of_an_operator(randn):
    def both_ways(a, b):
        return [a + b, a - b, a * b, a / b, a**b, a < b, a <= b, a > b, a >= b, a == b, a != b]

    def ours(t, y):
        Y = Vj(y)
        return LazyTensor.cat(both_ways(t, Y) + both_ways(Y, t) + [t | Y, Y | t]).sum(0)

    t, y = randn(2).abs(), randn(4, 2).abs()
    y[0] = t
    expected = torch.cat([*both_ways(t, y), *both_ways(y, t), y @ t[:, None], y @ t[:, None]], 1)
    assert_close(ours(t, y), expected)
    assert_close(whole(ours)(t, y), expected)


@pytest.mark.parametrize("product", [lambda K, v: K @ v, lambda K, v: v @ K], ids=["Kv", "vK"])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.device])
def test_the_first_product_that_is_traced_keeps_its_order(
    randn, device, monkeypatch, product, mode
):
    for operation in (operator.matmul, operator.imatmul) if TRACES_LAZY_TENSORS else ():
        monkeypatch.delitem(builtin.BUILTIN_TO_TENSOR_RFN_MAP, operation, raising=False)
    x, y, v = randn(4, 2), randn(4, 2), randn(4, 4)
    needed = "2.11" if mode is torch.device else "2.10"
    compiled = whole(product, fullgraph=torch.__version__ >= needed)
    with mode(device):
        assert_close(compiled(lazy(x, y, 1.0), v), product(dense(x, y, 1.0), v))


def test_a_lazy_tensor_may_cross_the_boundary(randn):
    x, y, p = inputs(randn)
    K = whole(lambda x: lazy(x.sin(), y, p))(x)
    assert_close(whole(lambda K, v: K.sqrt() @ v)(K, y), dense(x.sin(), y, p).sqrt() @ y)


@pytest.mark.skipif(not TRACES_LAZY_TENSORS, reason="needs PyTorch 2.10")
def test_sizes_and_numbers_may_change_without_new_graphs(randn):
    def ours(x, y, scale):
        return (LazyTensor(x[:, :, None]).sqdist(LazyTensor(y[:, None])) * scale).logsumexp(2)

    def expected(x, y, scale):
        return (((x[:, :, None] - y[:, None]) ** 2).sum(-1) * scale).logsumexp(2, keepdim=True)

    counter = CompileCounterWithBackend("aot_eager")
    compiled = whole(ours, counter)
    for step in range(6):
        args = randn(2 + step, 9 + step, 3, grad=True), randn(1, 20 + 2 * step, 3, grad=True)
        scale = -0.1 - step
        assert_close(
            *(with_gradients(lambda x, y: f(x, y, scale), args) for f in (compiled, expected))  # noqa: B023
        )
    assert counter.frame_count == 2


def test_genred_is_one_graph_in_every_version(randn, device):
    aliases = ["x = Vi(2)", "y = Vj(2)", "s = Pm(1)"]
    routine = Genred("Exp(s * SqDist(x, y))", aliases, axis=1)

    def ours(x, y, scale, ranges):
        built_inside = Genred("s * (x | y)", aliases, "Min", axis=1)
        return routine(x, y, scale, ranges=ranges) + built_inside(x, y, scale)

    def expected(x, y, scale, _):
        terms = (scale * ((x[:, None] - y) ** 2).sum(-1)).exp().tril(1).triu(-1)
        return terms.sum(1, True) + (scale * x @ y.T).amin(1, True)

    compiled = whole(ours, fullgraph=True)
    for step in range(3):
        args = randn(5 + step, 2, grad=True), randn(9 + step, 2, grad=True)
        band = kernfold.ranges_from_band(5 + step, 9 + step, 1, 1)
        rest = -0.1 - step, [torch.tensor(array, device=device) for array in band]
        assert_close(
            *(with_gradients(lambda x, y: f(x, y, *rest), args) for f in (compiled, expected))  # noqa: B023
        )


@pytest.mark.skipif(TRACES_LAZY_TENSORS, reason="for PyTorch before 2.10")
def test_an_old_pytorch_says_what_one_graph_needs_and_the_remedy_works(randn):
    ours, expected = CASES["logsumexp"]
    args = inputs(randn, grad=True)
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"needs PyTorch 2\.10"):
        whole(ours, fullgraph=True)(*args)
    allowed = torch.compiler.allow_in_graph(lambda *args: ours(*args))
    compiled = whole(lambda *args: allowed(*args), fullgraph=True)
    assert_close(with_gradients(compiled, args), with_gradients(expected, args))


def test_out_and_several_results(randn):
    x, y, p = inputs(randn)
    out = torch.empty_like(x[:, :1]), torch.empty_like(x[:, :1], dtype=torch.int64)
    whole(lambda: lazy(x, y, p).min_argmin(1, out=out))()
    assert_close(out, tuple(dense(x, y, p).min(1, keepdim=True)))


def test_func_transforms_inside(randn):
    def per_sample(function):
        gradient = torch.func.grad(lambda *args: function(*args).sum())
        return torch.func.vmap(gradient, (0, None, None))

    args = randn(3, 5, 2), randn(4, 2), randn(1)
    ours, expected = CASES["logsumexp"]
    assert_close(whole(per_sample(ours))(*args), per_sample(expected)(*args))


def test_autocast_inside(randn, device):
    x, y = randn(5, 2, dtype=torch.bfloat16), randn(4, 2, dtype=torch.float32)
    with torch.autocast(device, torch.bfloat16):
        result = whole(lambda: (Vi(x) * Vj(y)).sum(1))()
    torch.testing.assert_close(result, (x.double() * y.double().sum(0)).float())


def test_a_solve_runs_between_graphs(randn):
    ours, expected = WITH_SOLVE["solve"]
    args = inputs(randn, grad=True)
    compiled = torch.compile(ours, backend="aot_eager")
    assert_close(with_gradients(compiled, args), with_gradients(expected, args))


@pytest.mark.parametrize("name", ["logsumexp", "solve"])
def test_a_compiled_step_may_differentiate_what_ran_outside_a_graph(randn, name):
    ours, expected = WITH_SOLVE[name]
    args = inputs(randn, grad=True)
    result = ours(*args)
    torch.compile(lambda: result.sin().sum().backward(), backend="aot_eager")()
    assert_close(tuple(arg.grad for arg in args), with_gradients(expected, args)[1])


def test_a_solver_is_not_traced_from_a_frame_that_dynamo_passes_over(randn):
    x, b = randn(4, 2), randn(4, 1)
    counter = CompileCounterWithBackend("eager")
    solve = torch.compiler.disable(lambda: _dispatch.untraced(lambda: x @ x.T @ b), False)
    assert_close(torch.compile(lambda: solve(), backend=counter)(), x @ x.T @ b)
    assert counter.frame_count == 0


@pytest.mark.parametrize("name", ["genred", "logsumexp"])
def test_export_and_make_fx_record_the_reduction(randn, name):
    ours, expected = CASES[name]

    class Model(torch.nn.Module):
        def forward(self, x, y, p):
            return ours(x, y, p)

    exported = torch.export.export(Model(), inputs(randn), strict=False).module()
    recorded = make_fx(lambda *args: with_gradients(ours, args))(*inputs(randn, grad=True))
    args = inputs(randn, grad=True)
    assert_close(exported(*args), expected(*args))
    assert_close(recorded(*args), with_gradients(expected, args))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_older_mechanisms_are_refused_with_a_remedy(randn):
    args = inputs(randn)
    if hasattr(torch.jit, "trace"):  # the newest PyTorch has dropped it
        with pytest.raises(kernfold.ArgumentError, match=r"use torch\.export"):
            torch.jit.trace(lambda *args: lazy(*args).sum(1), args)
    with pytest.raises(kernfold.ArgumentError, match=r"use torch\.func"):
        torch.autograd.functional.jacobian(CASES["genred"][0], args, vectorize=True)


def test_wrong_arguments_are_still_refused(randn):
    with pytest.raises(kernfold.ArgumentError, match="argument 'x': expected shape"):
        whole(CASES["genred"][0])(randn(5, 3), randn(4, 2), randn(1))
