"""Times what a user waits for: the first result, a new formula, and one found on disk."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch

FORMULAS = {
    "Exp(-SqDist(x,y))*b": {},
    "Exp(-Norm2(x-y))*b": {},
    "b/(1+SqDist(x,y))": {},
    "Square(1+(x|y))*b": {},
    "Exp(-SqDist(x,y))*(x-y)*b": {},
    "b-SqDist(x,y)": {"reduction_op": "LogSumExp"},
    "SqDist(x,y)+b": {"reduction_op": "ArgKMin", "opt_arg": 10},
}


def first_calls(device: str, dim: int) -> list[float]:
    """Seconds to each formula's first result. The first includes the import and starting CUDA."""
    seconds = []
    began = time.perf_counter()
    import kernfold

    for formula, options in FORMULAS.items():
        arguments = [torch.rand(1000, width).to(device) for width in (dim, dim, 1)]
        aliases = [f"x=Vi({dim})", f"y=Vj({dim})", "b=Vj(1)"]
        routine = kernfold.Genred(formula, aliases, axis=1, **options)
        routine(*arguments, backend="CPU" if device == "cpu" else "auto").cpu()
        seconds.append(time.perf_counter() - began)
        began = time.perf_counter()
    return seconds


def in_own_process(device: str, dim: int, cache: str) -> list[float]:
    environment = os.environ | {"KERNFOLD_CACHE_DIR": cache}
    command = [sys.executable, __file__, device, str(dim)]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    print("| Wait | Median, ms | Longest, ms |\n|---|---|---|")
    on_gpu = [("cuda", 3), ("cuda", 64)] if torch.cuda.is_available() else []
    for device, dim in [*on_gpu, ("cpu", 3)]:
        with tempfile.TemporaryDirectory() as cache:
            first, *new = in_own_process(device, dim, cache)
            _, *cached = in_own_process(device, dim, cache)
        waits = {"import and first result": [first], "new formula": new, "found on disk": cached}
        for name, seconds in waits.items():
            median, longest = 1e3 * statistics.median(seconds), 1e3 * max(seconds)
            print(f"| {name}, {device}, D = {dim} | {median:.1f} | {longest:.1f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(first_calls(sys.argv[1], int(sys.argv[2]))))
    else:
        main()
