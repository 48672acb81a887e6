"""LayerNorm as one fused kernel, with a derived gradient. Without j, a formula maps rows."""

import torch

from kernfold import Genred


def layer_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float = 1e-5
) -> torch.Tensor:
    dim = x.shape[-1]
    routine = Genred(
        "(x - Mean(x)) * Rsqrt(Mean((x - Mean(x))**2) + eps) * weight + bias",
        [f"x = Vi({dim})", f"weight = Pm({dim})", f"bias = Pm({dim})", "eps = Pm(1)"],
        "Diagonal",
    )
    return routine(x.reshape(-1, dim), weight, bias, eps).view(x.shape)


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rows = torch.randn(8, 128, 768, device=device)
    scale = torch.ones(768, device=device, requires_grad=True)
    normalised = layer_norm(rows, scale, torch.zeros_like(scale))
    normalised.square().mean().backward()
    print(
        f"standard deviation {normalised.detach().std():.4f}, gradient sum {scale.grad.sum():.4f}"
    )
