"""GPyTorch, unmodified: its KeOps kernels against its dense ones."""

import pytest
import torch

import kernfold

gpytorch = pytest.importorskip("gpytorch")

KERNELS = {
    "rbf": ("RBFKernel", {"ard_num_dims": 2}),
    "matern-1/2": ("MaternKernel", {"nu": 0.5}),
    "matern-3/2": ("MaternKernel", {"nu": 1.5}),
    "matern-5/2": ("MaternKernel", {"nu": 2.5, "ard_num_dims": 2}),
    "periodic": ("PeriodicKernel", {}),
}


class Model(gpytorch.models.ExactGP):
    def __init__(self, x, y, kernel):
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(kernel)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def train(kernel, device):
    torch.manual_seed(0)  # also fixes the probe vectors of the log-determinant
    x = 3 * torch.rand(120, 2, dtype=torch.float64, device=device)
    y = x.sum(1).sin() + 0.1 * torch.randn_like(x[:, 0])
    model = Model(x[:80], y[:80], kernel).to(x)
    objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimizer, history = torch.optim.SGD(model.parameters(), lr=0.3), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = -objective(model(x[:80]), y[:80])
        loss.backward()
        history.append([loss.detach(), *(p.grad.clone() for p in model.parameters())])
        optimizer.step()
    with torch.no_grad():
        return history, model.eval()(x[80:]).mean


@pytest.mark.parametrize(("name", "options"), KERNELS.values(), ids=KERNELS)
def test_exact_gp_training(device, monkeypatch, name, options):
    products, multiply = [], kernfold.LazyTensor.__matmul__
    monkeypatch.setattr(
        kernfold.LazyTensor, "__matmul__", lambda K, v: products.append(1) or multiply(K, v)
    )
    settings = gpytorch.settings
    with (
        settings.max_cholesky_size(0),
        settings.cg_tolerance(1e-4),
        settings.eval_cg_tolerance(1e-4),
    ):
        expected = train(getattr(gpytorch.kernels, name)(**options), device)
        assert not products
        got = train(getattr(gpytorch.kernels.keops, name)(**options), device)
    assert products
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "options"), KERNELS.values(), ids=KERNELS)
def test_batched_products_and_their_gradients(device, name, options):
    torch.manual_seed(0)
    x, y, v = (
        torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)
        for shape in [(3, 20, 2), (3, 30, 2), (4, 1, 30, 5)]
    )
    results = []
    for module in (gpytorch.kernels.keops, gpytorch.kernels):
        kernel = getattr(module, name)(batch_shape=torch.Size([3]), **options).to(x)
        with gpytorch.settings.max_cholesky_size(0):
            product = kernel(x, y) @ v
            inputs = (x, y, v, *kernel.parameters())
            results.append((product, torch.autograd.grad(product.sin().sum(), inputs)))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)
