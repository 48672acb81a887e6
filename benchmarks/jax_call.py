"""Times the row gauss3-100k under jax.jit, beside the same call from PyTorch."""

from __future__ import annotations

import os
import sys

import torch
from timing import describe_machine, median_milliseconds
from workloads import WORKLOADS

import kernfold


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # it shares the GPU with PyTorch
    import jax

    if not torch.cuda.is_available() or jax.default_backend() != "gpu":
        print("This needs a GPU, and a JAX that uses it.", file=sys.stderr)
        return
    workload = WORKLOADS["gauss3-100k"]
    routine = kernfold.Genred(workload.formula, workload.aliases, axis=1)
    tensors = [tensor.cuda() for tensor in workload.make_arguments()]
    arrays = [jax.numpy.asarray(tensor.cpu().numpy()) for tensor in tensors]
    jitted = jax.jit(routine)
    of_torch = median_milliseconds(lambda: routine(*tensors), "cuda")
    of_jax = median_milliseconds(lambda: jitted(*arrays), "cuda", wait=jax.block_until_ready)
    difference = abs(jax.device_get(jitted(*arrays)) - routine(*tensors).cpu().numpy()).max()
    print(f"{describe_machine()}; JAX {jax.__version__}")
    print(f"PyTorch {of_torch:.3f} ms, JAX {of_jax:.3f} ms, largest difference {difference:g}")


if __name__ == "__main__":
    main()
