"""Python's operators on lazy tensors, real and complex."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kernfold._arrays import as_integer, is_compiling
from kernfold._errors import FormulaError
from kernfold._lazy.expression import Expression, Operand, broadcast

if TYPE_CHECKING:
    from kernfold._lazy.tensor import LazyTensor

_COMPLEX = {"+": "ComplexAdd", "-": "ComplexSubtract", "*": "ComplexMult", "/": "ComplexDivide"}

# The operators by their names in PyTorch, each with its method and the reflection of that.
_OPERATORS = {
    **{
        name: (name, f"r{name}") for name in ("add", "sub", "mul", "truediv", "pow", "or", "matmul")
    },
    **{"div": ("truediv", "rtruediv"), "bitwise_or": ("or", "ror")},
    **{"eq": ("eq", "eq"), "lt": ("lt", "gt"), "le": ("le", "ge")},
    **{"ne": ("ne", "ne"), "gt": ("gt", "lt"), "ge": ("ge", "le")},
}


class Arithmetic(Expression):
    __hash__ = None  # type: ignore[assignment]

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        """Python would fall back on the reflected operator, but torch.compile does not."""
        name = function.__name__.removeprefix("__").removesuffix("__")
        if name.endswith("matmul") and is_compiling():
            from kernfold._torch import compiled

            compiled.keep_order_of_products()
        if name not in _OPERATORS and name.startswith("r"):
            name, args = name[1:], args[::-1]
        if name not in _OPERATORS or kwargs or len(args) != 2:
            return NotImplemented
        side = 0 if isinstance(args[0], Expression) else 1
        return getattr(args[side], f"__{_OPERATORS[name][side]}__")(args[1 - side])

    def _arithmetic(self, symbol: str, other: Expression) -> LazyTensor:
        if not self.is_complex and not other.is_complex:
            return self._apply(symbol, (other,), broadcast(self.ndim, other.ndim))
        ndim = 2 * broadcast(self._length, other._length)
        # A real scalar scales both parts, with no products by a zero imaginary part.
        if (symbol in "*/" and other.ndim == 1) or (symbol == "*" and self.ndim == 1):
            return self._apply(symbol, (other,), ndim, True)
        return self._complex()._apply(_COMPLEX[symbol], (other._complex(),), ndim, True)

    def _componentwise(self, operator: str, *others: Operand) -> LazyTensor:
        operands = [self._lift(other)._real(operator) for other in others]
        ndim = self._real(operator).ndim
        for operand in operands:
            ndim = broadcast(ndim, operand.ndim)
        return self._apply(operator, operands, ndim)

    def _itself(self) -> LazyTensor:
        # Deriving from a reduced expression is what raises the error.
        return self if self._pending is None else self._unary("", 0)  # type: ignore[return-value]

    def __add__(self, other: Operand) -> LazyTensor:
        if type(other) is int and other == 0:
            return self._itself()
        return self._arithmetic("+", self._lift(other))

    def __radd__(self, other: Operand) -> LazyTensor:
        return self.__add__(other)

    def __sub__(self, other: Operand) -> LazyTensor:
        if type(other) is int and other == 0:
            return self._itself()
        return self._arithmetic("-", self._lift(other))

    def __rsub__(self, other: Operand) -> LazyTensor:
        return self._lift(other)._arithmetic("-", self)

    def __mul__(self, other: Operand) -> LazyTensor:
        if type(other) is int and other in (0, 1):
            return self._itself() if other else self._arithmetic("*", self._literal(0))
        return self._arithmetic("*", self._lift(other))

    def __rmul__(self, other: Operand) -> LazyTensor:
        return self.__mul__(other)

    def __truediv__(self, other: Operand) -> LazyTensor:
        if type(other) is int and other in (0, 1):
            if other == 0:
                raise FormulaError("division by zero")
            return self._itself()
        return self._arithmetic("/", self._lift(other))

    def __rtruediv__(self, other: Operand) -> LazyTensor:
        if type(other) is int and other == 0:
            return self * 0
        return self._lift(other)._arithmetic("/", self)

    def __neg__(self) -> LazyTensor:
        return self._unary("Minus", self.ndim, self.is_complex)

    def __pos__(self) -> LazyTensor:
        return self._itself()

    def __abs__(self) -> LazyTensor:
        return self._unary("ComplexAbs" if self.is_complex else "Abs", self._length)

    def __or__(self, other: Operand) -> LazyTensor:
        """The scalar product."""
        operand = self._lift(other)._real("|")
        if self._real("|").ndim != operand.ndim:
            raise FormulaError(
                f"a scalar product needs vectors of one length, got {self.ndim} and {operand.ndim}"
            )
        return self._apply("|", (operand,), 1)

    def __ror__(self, other: Operand) -> LazyTensor:
        return self.__or__(other)

    def power(self, other: Operand) -> LazyTensor:
        """self ** other. An integer exponent is part of the kernel; -0.5 gives 0 at 0."""
        if isinstance(other, (int, float)) and not self.is_complex and other in (2, 0.5, -0.5):
            operator = "Square" if other == 2 else "Sqrt" if other == 0.5 else "Rsqrt"
            return self._unary(operator, self.ndim)
        if isinstance(other, numbers.Integral):
            whole = self._literal(as_integer(other, "an exponent"))
            operator = "ComplexPow" if self.is_complex else "Pow"
            return self._apply(operator, (whole,), self.ndim, self.is_complex)
        if isinstance(other, np.floating) and not isinstance(other, float):
            return self.power(float(other))
        exponent = self._lift(other)
        if not self.is_complex and not exponent.is_complex:
            return self._componentwise("Powf", exponent)
        ndim = 2 * broadcast(self._length, exponent._length)
        return self._complex()._apply("ComplexPow", (exponent._complex(),), ndim, True)

    def __pow__(self, other: Operand) -> LazyTensor:
        return self.power(other)

    def __rpow__(self, other: Operand) -> LazyTensor:
        return self._lift(other).power(self)

    def __lt__(self, other: Operand) -> LazyTensor:
        return self._componentwise("<", other)

    def __le__(self, other: Operand) -> LazyTensor:
        return self._componentwise("<=", other)

    def __gt__(self, other: Operand) -> LazyTensor:
        return self._componentwise(">", other)

    def __ge__(self, other: Operand) -> LazyTensor:
        return self._componentwise(">=", other)

    def __eq__(self, other: Operand) -> LazyTensor:  # type: ignore[override]
        if other is None:
            return NotImplemented
        return self._componentwise("Equal", other)

    def __ne__(self, other: Operand) -> LazyTensor:  # type: ignore[override]
        if other is None:
            return NotImplemented
        return self._componentwise("NotEqual", other)
