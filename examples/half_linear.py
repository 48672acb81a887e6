"""A linear layer stored in float16 and summed in float32, on any GPU or CPU."""

import torch

from kernfold import Genred


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Like torch.nn.functional.linear: (M, D), (N, D), (N,) -> (M, N)."""
    dim = x.shape[-1]
    layer = Genred("(x | w) + bias", [f"x = Vi({dim})", f"w = Vj({dim})", "bias = Vj(1)"], "Dense")
    return layer(x, weight, bias[:, None])[..., 0]


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    args = [torch.randn(shape, device=device).half() for shape in [(512, 256), (128, 256), (128,)]]
    exact = torch.nn.functional.linear(*(arg.double() for arg in args))
    print(f"relative error {(linear(*args) - exact).norm() / exact.norm():.1e}")
