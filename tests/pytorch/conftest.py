import pytest
import torch


@pytest.fixture
def randn(device):
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float64, grad=False):
        return torch.randn(shape, dtype=dtype, generator=generator).to(device).requires_grad_(grad)

    return make
