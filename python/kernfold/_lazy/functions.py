"""The methods that act on each component."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from kernfold._arrays import as_integer
from kernfold._lazy.arithmetic import Arithmetic
from kernfold._lazy.expression import Expression, Operand

if TYPE_CHECKING:
    from kernfold._lazy.tensor import LazyTensor


def _function(
    operator: str, meaning: str, on_complex: str | None = None
) -> Callable[[Expression], LazyTensor]:
    def method(self: Expression) -> LazyTensor:
        if not self.is_complex:
            return self._unary(operator, self.ndim)
        if on_complex is None:
            self._real(operator.lower())
        return self._unary(on_complex or operator, self.ndim, True)

    method.__name__ = operator.lower()
    method.__qualname__ = f"LazyTensor.{operator.lower()}"
    method.__doc__ = f"For each component x: {meaning}."
    return method


class Functions(Arithmetic):
    exp = _function("Exp", "e to the x", "ComplexExp")
    expm1 = _function("Expm1", "exp(x) - 1, accurate near 0")
    log = _function("Log", "the natural logarithm", "ComplexLog")
    log1p = _function("Log1p", "log(1 + x), accurate near 0")
    xlogx = _function("XLogX", "x log x, which is 0 at 0")
    sqrt = _function("Sqrt", "the square root, whose derivative at 0 is 0", "ComplexSqrt")
    rsqrt = _function("Rsqrt", "1 / sqrt(x), but 0 at 0")
    sin = _function("Sin", "the sine")
    cos = _function("Cos", "the cosine")
    tan = _function("Tan", "the tangent")
    sinxdivx = _function("SinXDivX", "sin(x) / x, which is 1 at 0")
    asin = _function("Asin", "the inverse sine")
    acos = _function("Acos", "the inverse cosine")
    atan = _function("Atan", "the inverse tangent")
    sinh = _function("Sinh", "the hyperbolic sine")
    cosh = _function("Cosh", "the hyperbolic cosine")
    tanh = _function("Tanh", "the hyperbolic tangent")
    sigmoid = _function("Sigmoid", "1 / (1 + exp(-x))")
    softplus = _function("Softplus", "log(1 + exp(x))")
    erf = _function("Erf", "the error function")
    erfc = _function("Erfc", "1 - erf(x), accurate for large x")
    lgamma = _function("LogGamma", "the logarithm of the gamma function's magnitude")
    sign = _function("Sign", "-1, 0 or 1")
    step = _function("Step", "0 if x < 0, else 1")
    relu = _function("ReLU", "0 if x < 0, else x")
    floor = _function("Floor", "the largest integer not above x")
    ceil = _function("Ceil", "the smallest integer not below x")

    def abs(self) -> LazyTensor:
        """The absolute value, or the modulus, of each component."""
        return self.__abs__()

    def square(self) -> LazyTensor:
        """self ** 2."""
        return self.power(2)

    def sinc(self) -> LazyTensor:
        """sin(pi x) / (pi x), which is 1 at 0."""
        return (self * self._literal(math.pi)).sinxdivx()

    def atan2(self, other: Operand) -> LazyTensor:
        """The angle of the point (other, self)."""
        return self._componentwise("Atan2", other)

    def minimum(self, other: Operand) -> LazyTensor:
        """The smaller of the two, for each component."""
        return self._componentwise("Minimum", other)

    def maximum(self, other: Operand) -> LazyTensor:
        """The larger of the two, for each component."""
        return self._componentwise("Maximum", other)

    def clamp(self, other1: Operand, other2: Operand) -> LazyTensor:
        """`other1` where self is below it, `other2` where self is above that, and else self."""
        return self._componentwise("Clamp", other1, other2)

    def ifelse(self, other1: Operand, other2: Operand) -> LazyTensor:
        """`other1` where self >= 0, and `other2` elsewhere."""
        return self._componentwise("IfElse", other1, other2)

    def mod(self, modulus: Operand, offset: Operand = 0) -> LazyTensor:
        """The remainder, in [offset, offset + modulus)."""
        return self._componentwise("Mod", modulus, offset)

    def round(self, other: int = 0) -> LazyTensor:
        """Rounds to `other` decimal places. Halves go away from zero."""
        return self._componentwise("Round", self._literal(as_integer(other, "the digits")))

    @property
    def real(self) -> LazyTensor:
        """The real part."""
        return self._unary("ComplexReal", self._length) if self.is_complex else self._itself()

    @property
    def imag(self) -> LazyTensor:
        """The imaginary part."""
        return self._complex()._unary("ComplexImag", self._length)

    def conj(self) -> LazyTensor:
        """The complex conjugate."""
        return self._unary("Conj", self.ndim, True) if self.is_complex else self._itself()

    def angle(self) -> LazyTensor:
        """The argument of each complex component, in [-pi, pi]."""
        return self._complex()._unary("ComplexAngle", self._length)

    def real2complex(self) -> LazyTensor:
        """x + 0i."""
        return self._real("real2complex")._complex()

    def imag2complex(self) -> LazyTensor:
        """0 + xi."""
        return self._real("imag2complex")._unary("Imag2Complex", 2 * self.ndim, True)

    def exp1j(self) -> LazyTensor:
        """cos x + i sin x."""
        return self._real("exp1j")._unary("ComplexExp1j", 2 * self.ndim, True)
