"""What the autograd functions share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch


def save(ctx: Any, values: Sequence[Any]) -> None:
    """Keeps a mixture of tensors and numbers, for both modes of differentiation."""
    ctx.numbers = [None if isinstance(value, torch.Tensor) else value for value in values]
    tensors = [value if isinstance(value, torch.Tensor) else None for value in values]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def restore(ctx: Any) -> list[Any]:
    return [
        number if tensor is None else tensor
        for number, tensor in zip(ctx.numbers, ctx.saved_tensors, strict=True)
    ]


def untraced(backward: Callable[..., Any]) -> Callable[..., Any]:
    """If a compiled function calls `loss.backward()`, Dynamo takes up each frame that this runs."""

    def run(*args: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return backward(*args)
        from kernfold._torch import between_graphs

        return between_graphs.call(backward, args, {})

    return run
