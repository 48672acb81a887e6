"""The reductions by name. Their keywords are those of `LazyTensor.reduction`."""

from __future__ import annotations

from typing import Any

from kernfold._lazy.evaluation import Evaluation
from kernfold._lazy.expression import Operand


class Reductions(Evaluation):
    def _either(self, name: str, axis: int | None, dim: int | None, kwargs: dict[str, Any]) -> Any:
        """Over the components, lazily, or over i or j."""
        axis = axis if dim is None else dim
        if not self._is_last_axis(axis):
            return self.reduction(name, axis=axis, **kwargs)
        if not self.is_complex:
            return self._unary(name, 1)
        if name not in ("Sum", "Mean"):
            self._real(name)
        total = self._unary("ComplexSum", 2, True)
        return total if name == "Sum" else total / self._literal(self._length)

    def sum(self, axis: int | None = -1, dim: int | None = None, **kwargs: Any) -> Any:
        """The sum over i or j, as an array; or by default over the components, lazily."""
        return self._either("Sum", axis, dim, kwargs)

    def mean(self, axis: int | None = -1, dim: int | None = None, **kwargs: Any) -> Any:
        """The mean over i or j, as an array; or by default over the components, lazily."""
        return self._either("Mean", axis, dim, kwargs)

    def min(self, axis: int | None = -1, dim: int | None = None, **kwargs: Any) -> Any:
        """The minimum over i or j, as an array; or by default over the components, lazily."""
        return self._either("Min", axis, dim, kwargs)

    def max(self, axis: int | None = -1, dim: int | None = None, **kwargs: Any) -> Any:
        """The maximum over i or j, as an array; or by default over the components, lazily."""
        return self._either("Max", axis, dim, kwargs)

    def argmin(self, axis: int | None = -1, dim: int | None = None, **kwargs: Any) -> Any:
        """The first index of `min`."""
        return self._either("ArgMin", axis, dim, kwargs)

    def argmax(self, axis: int | None = -1, dim: int | None = None, **kwargs: Any) -> Any:
        """The first index of `max`."""
        return self._either("ArgMax", axis, dim, kwargs)

    def prod(self, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """The product over i or j."""
        return self.reduction("Prod", axis=axis, dim=dim, **kwargs)

    def min_argmin(self, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """The minimum over i or j, and its index."""
        return self.reduction("Min_ArgMin", axis=axis, dim=dim, **kwargs)

    def max_argmax(self, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """The maximum over i or j, and its index."""
        return self.reduction("Max_ArgMax", axis=axis, dim=dim, **kwargs)

    def Kmin(self, K: int, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """The K smallest values over i or j, in ascending order."""
        return self.reduction("KMin", None, K, axis, dim, **kwargs)

    def Kmax(self, K: int, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """The K largest values over i or j, in descending order."""
        return self.reduction("KMax", None, K, axis, dim, **kwargs)

    def argKmin(
        self, K: int, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """The indices of `Kmin`."""
        return self.reduction("ArgKMin", None, K, axis, dim, **kwargs)

    def argKmax(
        self, K: int, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """The indices of `Kmax`."""
        return self.reduction("ArgKMax", None, K, axis, dim, **kwargs)

    def Kmin_argKmin(
        self, K: int, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """`Kmin` and `argKmin`, from one pass."""
        return self.reduction("KMin_ArgKMin", None, K, axis, dim, **kwargs)

    def Kmax_argKmax(
        self, K: int, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """`Kmax` and `argKmax`, from one pass."""
        return self.reduction("KMax_ArgKMax", None, K, axis, dim, **kwargs)

    def logsumexp(
        self, axis: int | None = None, dim: int | None = None, weight: Operand = None, **kwargs: Any
    ) -> Any:
        """log(sum(exp(self) * weight)) over i or j, without overflow."""
        weight = kwargs.pop("other", weight)
        return self.reduction("LogSumExp", weight, None, axis, dim, **kwargs)

    def sumsoftmaxweight(
        self, weight: Operand, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """sum(softmax(self) * weight) over i or j, without overflow."""
        return self.reduction("SumSoftMaxWeight", weight, None, axis, dim, **kwargs)

    def sum_reduction(self, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """`sum`, over i or j only."""
        return self.reduction("Sum", axis=axis, dim=dim, **kwargs)

    def min_reduction(self, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """`min`, over i or j only."""
        return self.reduction("Min", axis=axis, dim=dim, **kwargs)

    def max_reduction(self, axis: int | None = None, dim: int | None = None, **kwargs: Any) -> Any:
        """`max`, over i or j only."""
        return self.reduction("Max", axis=axis, dim=dim, **kwargs)

    def argmin_reduction(
        self, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """`argmin`, over i or j only."""
        return self.reduction("ArgMin", axis=axis, dim=dim, **kwargs)

    def argmax_reduction(
        self, axis: int | None = None, dim: int | None = None, **kwargs: Any
    ) -> Any:
        """`argmax`, over i or j only."""
        return self.reduction("ArgMax", axis=axis, dim=dim, **kwargs)

    min_argmin_reduction = min_argmin
    max_argmax_reduction = max_argmax
    Kmin_reduction = Kmin
    argKmin_reduction = argKmin
    Kmin_argKmin_reduction = Kmin_argKmin
    logsumexp_reduction = logsumexp
    sumsoftmaxweight_reduction = sumsoftmaxweight
