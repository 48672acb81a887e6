"""Times what a distributed call costs beyond its kernels. Start it with torchrun."""

from __future__ import annotations

import os
import statistics
import time

import torch
import torch.distributed as dist
from timing import describe_machine
from workloads import gauss

import kernfold.distributed

# Every rank must make the same number of calls, so it cannot depend on a measured time.
CALLS = 200


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    workload = gauss(10, 10)
    routine = kernfold.distributed.Genred(workload.formula, workload.aliases, axis=1)
    arguments = [argument.to(device) for argument in workload.make_arguments()]
    seconds = []
    for _ in range(CALLS):
        began = time.perf_counter()
        routine(*arguments).cpu()
        seconds.append(time.perf_counter() - began)
    if dist.get_rank() == 0:
        print(describe_machine())
        print(f"{dist.get_world_size()} rank(s): {1e3 * statistics.median(seconds):.2f} ms a call")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
