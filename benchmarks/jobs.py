"""Times whole jobs of GeomLoss and GPyTorch, unmodified, on kernfold and on pykeops."""

from __future__ import annotations

import argparse
import functools
import json
import subprocess
import sys
from collections.abc import Callable

import torch
from timing import describe_machine, import_pykeops, median_milliseconds

import kernfold

Job = Callable[[], torch.Tensor]


def sinkhorn(count: int) -> Job:
    """A loss between two clouds in the unit cube, and its gradient."""
    import geomloss

    x, y = torch.rand(count, 3, device="cuda"), torch.rand(count, 3, device="cuda") ** 2
    x.requires_grad_()
    loss = geomloss.SamplesLoss("sinkhorn", p=2, blur=0.05, backend="online")
    return lambda: torch.autograd.grad(loss(x, y), x)[0]


def gp_step(count: int) -> Job:
    """The marginal likelihood of an exact GP with a Matérn kernel, and its gradients."""
    import gpytorch

    class Model(gpytorch.models.ExactGP):
        def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.keops.MaternKernel(nu=2.5))

        def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    x = torch.randn(count, 3, device="cuda")
    y = x.sum(1).sin() + 0.1 * torch.randn(count, device="cuda")
    model = Model(x, y).cuda()
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)

    def step() -> torch.Tensor:
        torch.manual_seed(0)  # of the log-determinant's probe vectors
        gradients = torch.autograd.grad(-likelihood(model(x), y), list(model.parameters()))
        return torch.cat([gradient.flatten() for gradient in gradients])

    return step


JOBS = {
    "sinkhorn-10k": functools.partial(sinkhorn, 10_000),
    "sinkhorn-100k": functools.partial(sinkhorn, 100_000),
    "gp-step-50k": functools.partial(gp_step, 50_000),
}


def report_on(library: str) -> None:
    if library == "kernfold":
        kernfold.replace_pykeops()
    import_pykeops()
    report = {}
    for name, make_job in JOBS.items():
        torch.manual_seed(0)
        job = make_job()
        report[name] = job()[:100].flatten().tolist(), median_milliseconds(job, "cuda")
    print(json.dumps(report))


def in_own_process(library: str) -> dict[str, tuple[list[float], float]]:
    """Both libraries answer to one name, so they cannot share a process."""
    output = subprocess.check_output([sys.executable, __file__, "--only", library], text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["kernfold", "pykeops"], help="print its times as JSON")
    library = parser.parse_args().only
    if not torch.cuda.is_available():
        print("The jobs need a GPU.", file=sys.stderr)
        return
    if library:
        report_on(library)
        return
    ours, theirs = in_own_process("kernfold"), in_own_process("pykeops")
    print(describe_machine())
    print("| Job | kernfold, ms | pykeops, ms | Speed-up | Difference |\n" + "|---" * 5 + "|")
    for name in JOBS:
        (a, our_time), (b, their_time) = ours[name], theirs[name]
        difference = torch.dist(torch.tensor(a), torch.tensor(b)) / torch.tensor(b).norm()
        gain = their_time / our_time
        print(f"| {name} | {our_time:.3g} | {their_time:.3g} | {gain:.1f} | {difference:.0e} |")


if __name__ == "__main__":
    main()
