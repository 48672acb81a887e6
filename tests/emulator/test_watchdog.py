"""A card's limits are read once, so these run in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

# Prints, for each problem, how many kernels it launched.
PROGRAM = """
import os, torch
from emulator import card
card.plug_in(89)
from support import assert_close, dense, genred, randn, ranges_of

def launches():
    return open(os.environ["FAKE_CUDA_LOG"]).read().count("cuLaunchKernel 0")

ranges, counts = ranges_of([0, 7, 700], [0, 20, 50], [[1, 0], [1, 1]])
for rows, columns, dim, sparse in [
    (700, 50, 3, False), (700, 50, 3, True), (3, 900, 3, False),  # tiled
    (1100, 3, 32, False), (3, 1100, 32, False),  # skinny
    (400, 130, 32, False),  # contracted
    (700, 50, 2, False),  # skipping
]:
    formula, aliases = "Exp(-SqDist(x,y)/9)", [f"x=Vi({dim})", f"y=Vj({dim})"]
    args, before = [randn(2, rows, dim), randn(2, columns, dim)], launches()
    with card.tensors_on_the_gpu():
        result = genred(formula, aliases, schedule={"skips": dim == 2})(
            *args, ranges=ranges if sparse else None
        )
    assert_close(result, dense(formula, aliases, args, counts=counts if sparse else None))
    print(launches() - before)

formula, aliases = "Exp(-SqDist(x,y)/9)", ["x=Vi(3)", "y=Vj(3)"]  # two-way
args = [randn(count, 3).requires_grad_() for count in (1400, 130)]
with card.tensors_on_the_gpu():
    total = genred(formula, aliases, schedule={"turns": 2, "splits": 2})(*args).sum()
    before = launches()
    gradients = torch.autograd.grad(total, args)
for ours, theirs in zip(gradients, torch.autograd.grad(dense(formula, aliases, args).sum(), args)):
    assert_close(ours, theirs)
print(launches() - before)
assert card.take_fault_count() == 0
"""


def test_long_work_takes_several_launches_under_a_watchdog(gpu, tmp_path):
    def launches(watchdog):
        tests = Path(__file__).parents[1]
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, [tests, tests / "python"])),
            "FAKE_CUDA_LOG": str(tmp_path / f"driver{watchdog}.log"),
            "FAKE_CUDA_SMS": "3",
            "FAKE_CUDA_FLOAT64": "100000000",  # so that these sizes would take seconds
            "FAKE_CUDA_WATCHDOG": watchdog,
        }
        output = subprocess.check_output(
            [sys.executable, "-c", PROGRAM], env=os.environ | variables
        )
        return [int(count) for count in output.split()]

    whole, cut = launches(""), launches("1")
    assert len(whole) == 8
    assert all(more > count for count, more in zip(whole, cut, strict=True)), (whole, cut)
