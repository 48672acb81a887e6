"""Each method's entries, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import interpolate, special

import kernfold
from kernfold import ComplexLazyTensor, LazyTensor, Pm, Vi, Vj

FUNCTIONS = {
    "abs": np.abs,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.gammaln,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": special.expit,
    "sinxdivx": lambda x: np.sin(x) / x,
    "softplus": lambda x: np.logaddexp(0, x),
    "step": lambda x: 1.0 * (x >= 0),
    "xlogx": lambda x: x * np.log(x),
}
AS_IN_NUMPY = "ceil cos cosh exp expm1 floor log log1p sign sin sinc sinh sqrt square tan tanh"
FUNCTIONS |= {name: getattr(np, name) for name in AS_IN_NUMPY.split()}


def check_all(lib, cases):
    """All cases in one kernel: (lazy, expected of shape (M, N, D))."""
    shape = np.broadcast_shapes(*(np.shape(expected)[:-1] for _, expected in cases))
    result = lib.read(LazyTensor.cat([lazy for lazy, _ in cases]).dense())
    start = 0
    for lazy, expected in cases:
        length = np.shape(expected)[-1]
        assert lazy.shape[2:] == ((length,) if length > 1 else ()), lazy.formula
        np.testing.assert_allclose(
            result[..., start : start + length],
            np.broadcast_to(expected, (*shape, length)),
            rtol=1e-12,
            atol=1e-13,
            err_msg=lazy.formula,
        )
        start += length
    assert start == result.shape[-1]


@pytest.fixture
def points(lib, rng):
    x, y = rng.uniform(0.1, 0.9, (5, 1, 3)), rng.uniform(0.1, 0.9, (1, 4, 3))
    return x, y, LazyTensor(lib(x)), LazyTensor(lib(y))


def test_functions_of_each_component(lib, points):
    x, y, X, Y = points
    cases = [(getattr(X * Y, name)(), f(x * y)) for name, f in FUNCTIONS.items()]
    signed = ("abs", "relu", "step", "sign", "floor", "ceil")
    check_all(lib, cases + [(getattr(X - Y, n)(), FUNCTIONS[n](x - y)) for n in signed])


def test_python_operators_on_either_side(lib, points):
    x, y, X, Y = points
    p = np.array([0.5, 2.0, 3.0])
    forms = [
        lambda x, y, p: (x + y) * (x - y) / y,
        lambda x, y, p: (2 + x) * (3.5 - y) + 2 / x - 7 * y,
        lambda x, y, p: p * x + p / y + (p - x) + (p + y),
        lambda x, y, p: -abs(+x - y),
        lambda x, y, p: (x - y) ** 2 + (x - y) ** 3 + x**-2 + x**0,
        lambda x, y, p: x**0.5 + y**-0.5 + x**1.7 + x**y + x**p + 2**y,
        lambda x, y, p: (x < y) + 2 * (x <= 0.5) + 4 * (y > x) + 8 * (0.5 >= y),  # noqa: SIM300
        lambda x, y, p: 1.0 * (x == x) + 2 * (x != y) + 4 * (x == y),
        lambda x, y, p: np.float32(0.5) * x + y * np.int64(3) + x ** np.float32(2) + True * y,
        lambda x, y, p: 0 * x + y * 0 + 0 / x + (0 - y),
        lambda x, y, p: sum([x, y, x * y]),
    ]
    check_all(lib, [(form(X, Y, lib(p)), form(x, y, p)) for form in forms])


def test_neutral_integers_give_the_operand_itself(points):
    X = points[2]
    assert all(result is X for result in (X + 0, 0 + X, X - 0, X * 1, 1 * X, X / 1))


def test_methods_with_arguments(lib, points):
    x, y, X, Y = points
    d, D = x - y, X - Y
    check_all(
        lib,
        [
            (X.atan2(Y), np.arctan2(x, y)),
            (X.minimum(Y), np.minimum(x, y)),
            (X.maximum(0.5), np.maximum(x, 0.5)),
            ((4 * D).clamp(-1, 1), np.clip(4 * d, -1, 1)),
            (D.clamp(-0.1, Y), np.clip(d, -0.1, y)),
            (D.ifelse(X, 2), np.where(d >= 0, x, 2)),
            (D.mod(0.3), d % 0.3),
            (D.mod(Y, -1), (d + 1) % y - 1),
            (D.round(2), d.round(2)),
            ((100 * D).round(-1), (100 * d).round(-1)),
            (X.power(Y[0]), x ** y[..., :1]),
            (X.unary("Pow", opt_arg=3), x**3),
            (X.unary("Extract", dimres=2, opt_arg=1, opt_arg2=2), x[..., 1:]),
            (X.binary(Y, "/", is_operator=True, rversion=True), y / x),
            (X.binary(Y, "Concat", dimres=6, dimcheck=None)[3:], y),
            (D.ternary(X, Y, "IfElse"), np.where(d >= 0, x, y)),
        ],
    )


def test_vectors(lib, points, rng):
    x, y, X, Y = points
    d, D = x - y, X - Y
    a = rng.normal(size=(3, 3))
    A = Pm(lib(a.ravel()))

    def total(values):
        return values.sum(-1, keepdims=True)

    outer = (x[..., None] * y[..., None, :]).reshape(5, 4, 9)
    check_all(
        lib,
        [
            (X | Y, total(x * y)),
            (lib(a[0]) | Y, total(a[0] * y)),
            (D.sum(), total(d)),
            (D.mean(2), total(d) / 3),
            (D.min(-1), d.min(-1, keepdims=True)),
            (D.max(dim=2), d.max(-1, keepdims=True)),
            (D.argmin(), d.argmin(-1)[..., None]),
            (D.argmax(), d.argmax(-1)[..., None]),
            (X.sqdist(Y), total(d**2)),
            (D.norm(-1), total(d**2) ** 0.5),
            (D.normalize(), d / total(d**2) ** 0.5),
            (D.weightedsqnorm(X), total(x * d**2)),
            (X.weightedsqdist(Y, A), total(d * (d @ a.T))),
            (A.matvecmult(D), d @ a.T),
            (D.vecmatmult(A), d @ a),
            (X.tensorprod(Y), outer),
            (X.difference_matrix(Y), (x[..., None] - y[..., None, :]).reshape(5, 4, 9)),
            (A.keops_tensordot(D, np.array([3, 3]), [3], [0], [0]), d @ a),
            (Y.keops_tensordot(X, (3,), (3,), (), (), (1, 0)), outer),
            (X.keops_kron(Y, [3, 1], [1, 3]), outer),
            (D.argmin().one_hot(3), np.eye(3)[d.argmin(-1)]),
            (D[1], d[..., 1:2]),
            (D[-1], d[..., 2:]),
            (D[:, :, 1:], d[..., 1:]),
            (D[..., ::-2], d[..., ::-2]),
            (X * [1, 2, 3], x * [1, 2, 3]),
            (X[0] * list(range(20)), x[..., :1] * np.arange(20)),
            (D.factorize(X).auto_factorize(), d),
        ],
    )


def test_series(lib):
    knots, at = np.arange(8.0), np.array([[2.5], [3.0], [4.75]])
    basis = Pm(lib(knots)).bspline(Vi(lib(at)), 2).sum(1)
    lib.check(basis, interpolate.BSpline.design_matrix(at[:, 0], knots, 2).toarray())
    warping = Vi(lib([[1.0, 10.0]])).softdtw_sqdist(Vj(lib([[1.0, 2.0, 3.0]])), 1.0)
    lib.check(warping.dense(), [[49.98185]], 1e-6)


def test_symbolic_derivatives(lib, points):
    x, y, X, Y = points
    d, K = x - y, (-X.sqdist(Y)).exp()
    q = (d**2).sum(-1, keepdims=True)
    k = np.exp(-q)
    jacobian = k[..., None] * (np.eye(3) - 2 * d[..., None] * d[..., None, :])
    check_all(
        lib,
        [
            (K.grad(X, 3.0), -6 * d * k),
            (K.diff(Y, X), (2 * d * k * x).sum(-1, keepdims=True)),
            (K.laplacian(X), (4 * q - 6) * k),
            ((K * (X - Y)).divergence(X), (3 - 2 * q) * k),
            ((K * (X - Y)).grad_matrix(X), jacobian.reshape(5, 4, 9)),
            ((X * Y).trace_operator(X), y.sum(-1, keepdims=True)),
            (K.T.grad(X.T, 1.0).T, -2 * d * k),
        ],
    )


def test_an_array_wrapped_twice_is_one_variable(lib):
    x = lib([[1.0], [2.0]])
    lib.check((Vi(x) * Vi(x) * Vj(x)).grad(Vi(x), 1.0).sum(1), [[6.0], [12.0]])


def test_complex_arithmetic(lib, rng):
    z = rng.normal(size=(5, 1, 2)) + 1j * rng.normal(size=(5, 1, 2))
    w = rng.normal(size=(1, 4, 1)) + 1j * rng.normal(size=(1, 4, 1))
    r = rng.uniform(1, 2, (1, 4, 2))
    Z, W, R = (LazyTensor(lib(values)) for values in (z, w, r))
    assert isinstance(Z, ComplexLazyTensor)
    assert (Z.shape, Z._shape, Z.ndim, Z.dtype) == ((5, 1, 2), (5, 1, 4), 4, "complex128")
    assert W.shape == (1, 4)
    forms = [
        lambda z, w, r: (z + w) * (z - w) / w,
        lambda z, w, r: (r + z) * r - r / z + z / r - (r - w),
        lambda z, w, r: 1j * r + (2 - 3j) / z + 2 * z - z / 4 + 1 / z + (1 - w),
        lambda z, w, r: z**2 + z**-3 + z**0.3 + z**w + z**r + r**w,
        lambda z, w, r: -z.conj() * z.real + z.imag * abs(w),
    ]
    check_all(
        lib,
        [(form(Z, W, R), form(z, w, r)) for form in forms]
        + [
            (Z.exp() + Z.log() + Z.sqrt(), np.exp(z) + np.log(z) + np.sqrt(z)),
            (Z.angle() + R.exp1j(), np.angle(z) + np.exp(1j * r)),
            (R.real2complex() + 2 * R.imag2complex(), r + 2j * r),
            (Z.sum() + Z.mean() * Z[1], z.sum(-1, keepdims=True) * (1 + z[..., 1:] / 2)),
            (Z.sqdist(W), (abs(z - w) ** 2).sum(-1, keepdims=True)),
            (Z * lib(z[0, 0]) * [1, 2j], z * z[0, 0] * [1, 2j]),
        ],
    )
    lib.check(LazyTensor.sum(Z * W, 1), (z * w).sum(1))


def test_a_complex_number_is_not_two_real_ones(lib):
    z = Vi(lib([[3 + 2j]]))
    for lazy, expected in [(z**2, 5 + 12j), (1 / z, (3 - 2j) / 13), (z * 2, 6 + 4j)]:
        lib.check(lazy.sum(1), [[expected]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, z: x + x[:2], "length 3 and 2"),
        (lambda x, z: x | x[0], "one length"),
        (lambda x, z: x / 0, "division by zero"),
        (lambda x, z: x[3], "components 0 to 2"),
        (lambda x, z: x[1:5], "outside the 3 components"),
        (lambda x, z: x[2:2], "one or more"),
        (lambda x, z: x[:, :, :, 0], "expected 2 indices"),
        (lambda x, z: x.norm(0), "must be -1"),
        (lambda x, z: x.one_hot(3), "needs a scalar"),
        (lambda x, z: x.matvecmult(x[:2]), "multiple"),
        (lambda x, z: x.weightedsqnorm(x[:2]), "length 1, 3 or 9"),
        (lambda x, z: x.keops_kron(x, [2], [3]), "do not hold"),
        (lambda x, z: x.grad(2 * x, x), "not a formula"),
        (lambda x, z: x.unary("Exp(x)+"), "name of an operator"),
        (lambda x, z: LazyTensor.cat((x, x), 0), "must be -1"),
        (lambda x, z: z.sin(), "sin is not defined for complex"),
        (lambda x, z: z < 1, "not defined for complex"),
        (lambda x, z: z.exp1j(), "not defined for complex"),
        (lambda x, z: z.min(1), "not defined for complex"),
    ],
)
def test_mistakes_are_reported_where_they_are_made(build, message):
    with pytest.raises(kernfold.FormulaError, match=message):
        build(Vi(np.ones((2, 3))), Vi(np.ones((2, 1), complex)))
