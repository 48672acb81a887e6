"""The Cauchy and Vandermonde kernels of the S4 state-space model, with gradients."""

import torch

from kernfold import Genred

# Poles come in conjugate pairs, of which one is stored; both fractions share this denominator.
_cauchy = Genred(
    "2 * ComplexDivide(z * ComplexReal(v) - Real2Complex(v | w), ComplexMult(z - w, z - Conj(w)))",
    ["v = Vj(2)", "z = Vi(2)", "w = Vj(2)"],
    axis=1,
)
_vandermonde = Genred(
    "2 * ComplexReal(ComplexMult(v, ComplexExp(x * step)))",
    ["v = Vj(2)", "x = Vj(2)", "step = Vi(1)"],
    axis=1,
)


def hippo_spectrum(size: int) -> torch.Tensor:
    """The eigenvalues in the upper half-plane of the normal part of the HiPPO-LegS matrix."""
    root = (2 * torch.arange(size, dtype=torch.float64) + 1).sqrt()
    lower = torch.outer(root, root).tril(-1) / 2
    frequencies = torch.linalg.eigvalsh(1j * (lower - lower.T))
    return -0.5 + 1j * frequencies[size // 2 :]


def cauchy(v: torch.Tensor, z: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """The sum over n of v/(z - w) + conj(v)/(z - conj(w)): (B, N), (L,), (B, N) -> (B, L)."""
    return torch.view_as_complex(_cauchy(*map(torch.view_as_real, (v, z, w))))


def vandermonde(v: torch.Tensor, x: torch.Tensor, length: int) -> torch.Tensor:
    """2 Re of the sum over n of v exp(x l), for l = 0 ... length - 1."""
    steps = torch.arange(length, dtype=v.real.dtype, device=v.device)[:, None]
    return _vandermonde(torch.view_as_real(v), torch.view_as_real(x), steps)[..., 0]


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    poles = hippo_spectrum(64).to(device, torch.complex64)
    residues = torch.randn(256, 32, dtype=torch.complex64, device=device)
    frequencies = 1j * torch.linspace(-50, 50, 4096, device=device)
    print("Cauchy:", cauchy(residues, frequencies, poles).shape)
    print("Vandermonde:", vandermonde(residues, poles / 1000, 4096).shape)
