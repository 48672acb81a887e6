"""The methods that act on each entry's vector as a whole."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kernfold._arrays import as_integer, wrong_type
from kernfold._errors import FormulaError
from kernfold._lazy.expression import Expression, Operand, broadcast
from kernfold._lazy.functions import Functions

if TYPE_CHECKING:
    from kernfold._lazy.tensor import LazyTensor


class Vectors(Functions):
    def _reals(self, operator: str, *others: Operand) -> list[LazyTensor]:
        self._real(operator)
        return [self._lift(other)._real(operator) for other in others]

    def sqnorm2(self) -> LazyTensor:
        """The squared Euclidean norm."""
        return self._unary("SqNorm2", 1)

    def norm2(self) -> LazyTensor:
        """The Euclidean norm, whose gradient at the zero vector is 0."""
        return self._unary("Norm2", 1)

    def norm(self, dim: int = -1) -> LazyTensor:
        """`norm2`; `dim` must be the axis of components."""
        if not self._is_last_axis(dim):
            raise FormulaError(f"norm acts on the components, so dim must be -1, got {dim}")
        return self.norm2()

    def normalize(self) -> LazyTensor:
        """The unit vector of the same direction. The zero vector stays zero."""
        return self._unary("Normalize", self.ndim, self.is_complex)

    def sqdist(self, other: Operand) -> LazyTensor:
        """The squared Euclidean distance."""
        return (self - self._lift(other)).sqnorm2()

    def weightedsqnorm(self, other: Operand) -> LazyTensor:
        """x^T S x, where `other` holds S as a scalar, a diagonal or a whole matrix."""
        (weights,) = self._reals("weightedsqnorm", other)
        if weights.ndim not in (1, self.ndim, self.ndim**2):
            raise FormulaError(
                f"the weights must have length 1, {self.ndim} or {self.ndim**2}, got {weights.ndim}"
            )
        return weights._apply("WeightedSqNorm", (self,), 1)

    def weightedsqdist(self, g: Operand, s: Operand) -> LazyTensor:
        """(self - g).weightedsqnorm(s)."""
        return (self - self._lift(g)).weightedsqnorm(s)

    def elem(self, i: int) -> LazyTensor:
        """Component `i`."""
        return self.extract(i, 1)

    def extract(self, i: int, d: int) -> LazyTensor:
        """The `d` components from `i` on."""
        start, length = as_integer(i, "the first component"), as_integer(d, "the length")
        if start < 0 or length < 1 or start + length > self._length:
            raise FormulaError(
                f"expected one or more of the components 0 to {self._length - 1}, "
                f"got {length} from {start}"
            )
        width = 2 if self.is_complex else 1
        bounds = (self._literal(width * start), self._literal(width * length))
        return self._apply("Extract", bounds, width * length, self.is_complex)

    def one_hot(self, D: int) -> LazyTensor:
        """A vector of length `D` with 1 at the nearest integer to this scalar, if that is in it."""
        length = as_integer(D, "D")
        if length < 1 or self._real("one_hot").ndim != 1:
            raise FormulaError(
                f"one_hot needs a scalar and D >= 1, got length {self.ndim} and D = {length}"
            )
        return self._apply("OneHot", (self._literal(length),), length)

    def concat(self, other: Operand) -> LazyTensor:
        """These components, and then those of `other`."""
        first: Expression = self
        second = self._lift(other)
        if first.is_complex or second.is_complex:
            first, second = first._complex(), second._complex()
        return first._apply("Concat", (second,), first.ndim + second.ndim, first.is_complex)

    @staticmethod
    def concatenate(tuple_of_lt: Sequence[Operand], axis: int = -1) -> LazyTensor:
        """Joins lazy tensors along their components."""
        if not isinstance(tuple_of_lt, tuple | list):
            raise wrong_type("concatenate", "a tuple of lazy tensors", tuple_of_lt)
        lazy = [part for part in tuple_of_lt if isinstance(part, Expression)]
        if not lazy:
            raise FormulaError("concatenate needs at least one lazy tensor")
        parts = [lazy[0]._lift(part) for part in tuple_of_lt]
        while len(parts) > 1:  # in pairs, so that no component passes through many joins
            joined = [a.concat(b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
            parts = joined + parts[2 * len(joined) :]
        if not parts[0]._is_last_axis(axis):
            raise FormulaError(f"only components can be joined, so the axis must be -1, got {axis}")
        return parts[0]

    @staticmethod
    def cat(tuple_of_lt: Sequence[Operand], dim: int = -1) -> LazyTensor:
        """`concatenate`, as PyTorch spells it."""
        return Vectors.concatenate(tuple_of_lt, dim)

    def matvecmult(self, other: Operand) -> LazyTensor:
        """This row-major matrix times the vector `other`."""
        (vector,) = self._reals("matvecmult", other)
        return self._apply("MatVecMult", (vector,), _other_side(self.ndim, vector.ndim))

    def vecmatmult(self, other: Operand) -> LazyTensor:
        """This vector times the row-major matrix `other`."""
        (matrix,) = self._reals("vecmatmult", other)
        return self._apply("VecMatMult", (matrix,), _other_side(matrix.ndim, self.ndim))

    def tensorprod(self, other: Operand) -> LazyTensor:
        """The outer product, row-major."""
        (vector,) = self._reals("tensorprod", other)
        return self._apply("TensorProd", (vector,), self.ndim * vector.ndim)

    def keops_tensordot(
        self,
        other: Operand,
        dimfa: Sequence[int],
        dimfb: Sequence[int],
        contfa: Sequence[int],
        contfb: Sequence[int],
        *args: Sequence[int],
    ) -> LazyTensor:
        """NumPy's tensordot, of vectors that hold tensors of shapes `dimfa` and `dimfb`.

        `contfa` and `contfb` are the contracted axes. A further list gives each free axis its
        place in the result.
        """
        (second,) = self._reals("keops_tensordot", other)
        lists = [_integers(values) for values in (dimfa, dimfb, contfa, contfb, *args)]
        _require_shapes(lists[0], self.ndim, lists[1], second.ndim)
        free = [size for k in (0, 1) for a, size in enumerate(lists[k]) if a not in lists[k + 2]]
        return self._apply("TensorDot", [second, *map(self._literal, lists)], math.prod(free))

    def keops_kron(
        self, other: Operand, dimfself: Sequence[int], dimfother: Sequence[int]
    ) -> LazyTensor:
        """NumPy's kron, of vectors that hold tensors of these shapes."""
        (second,) = self._reals("keops_kron", other)
        shapes = [_integers(dimfself), _integers(dimfother)]
        _require_shapes(shapes[0], self.ndim, shapes[1], second.ndim)
        return self._apply("Kron", [second, *map(self._literal, shapes)], self.ndim * second.ndim)

    def bspline(self, x: Operand, k: int = 0) -> LazyTensor:
        """Every B-spline basis function of degree `k` on these knots, at the scalar `x`."""
        (point,) = self._reals("bspline", x)
        degree = as_integer(k, "k")
        if not 0 <= degree <= self.ndim - 2 or point.ndim != 1:
            raise FormulaError(
                f"bspline needs a scalar x and, for {self.ndim} knots, a degree from 0 to "
                f"{self.ndim - 2}; got length {point.ndim} and degree {degree}"
            )
        return self._apply("BSpline", (point, self._literal(degree)), self.ndim - degree - 1)

    def softdtw_sqdist(self, other: Operand, gamma: Operand) -> LazyTensor:
        """Soft dynamic time warping between two series, with smoothing `gamma`."""
        return self._apply("SoftDTW_SqDist", self._reals("softdtw_sqdist", other, gamma), 1)

    def unary(
        self,
        operation: str,
        dimres: int | None = None,
        opt_arg: object = None,
        opt_arg2: object = None,
    ) -> LazyTensor:
        """Applies a formula operator by name. `dimres` is its length, if that differs."""
        return self._apply(_name(operation), self._options(opt_arg, opt_arg2), dimres or self.ndim)

    def binary(
        self,
        other: Operand,
        operation: str,
        is_operator: bool = False,
        dimres: int | None = None,
        dimcheck: str | None = "sameor1",
        opt_arg: object = None,
        opt_pos: str = "last",
        rversion: bool = False,
    ) -> LazyTensor:
        """As `unary`, for two operands. `opt_pos` is "last" or "middle"; `rversion` swaps them."""
        first, second = (self._lift(other), self) if rversion else (self, self._lift(other))
        options = self._options(opt_arg)
        others = [*options, second] if opt_pos == "middle" else [second, *options]
        ndim = _checked_length(dimcheck, [first.ndim, second.ndim])
        return first._apply(_name(operation), others, dimres or ndim)

    def ternary(
        self,
        other1: Operand,
        other2: Operand,
        operation: str,
        dimres: int | None = None,
        dimcheck: str | None = "sameor1",
        opt_arg: object = None,
    ) -> LazyTensor:
        """As `unary`, for three operands."""
        others = [self._lift(other1), self._lift(other2)]
        ndim = _checked_length(dimcheck, [self.ndim, others[0].ndim, others[1].ndim])
        return self._apply(_name(operation), others + self._options(opt_arg), dimres or ndim)

    def _options(self, *values: object) -> list[Expression]:
        return [
            value
            if isinstance(value, Expression)
            else self._literal(_integers(value) if isinstance(value, list | tuple) else value)
            for value in values
            if value is not None
        ]


def _name(operation: str) -> str:
    if operation.isidentifier() or operation in ("+", "-", "*", "/", "|", "<", "<=", ">", ">="):
        return operation
    raise FormulaError(f"expected the name of an operator, such as 'Exp' or '+', got {operation!r}")


def _checked_length(check: str | None, lengths: list[int]) -> int:
    if check == "same" and min(lengths) != max(lengths):
        raise FormulaError(f"expected vectors of one length, got {lengths}")
    if check == "sameor1":
        for length in lengths:
            broadcast(length, max(lengths))
    return max(lengths)


def _integers(values: Sequence[int]) -> tuple[int, ...]:
    return tuple([as_integer(value, "a shape or an axis") for value in values])


def _other_side(matrix: int, vector: int) -> int:
    if matrix % vector != 0:
        raise FormulaError(
            f"the matrix's length, {matrix}, must be a multiple of the vector's, {vector}"
        )
    return matrix // vector


def _require_shapes(first: Sequence[int], a: int, second: Sequence[int], b: int) -> None:
    if math.prod(first) != a or math.prod(second) != b:
        raise FormulaError(f"shapes {first} and {second} do not hold vectors of length {a} and {b}")
