"""A process that goes on meeting new formulas."""

from __future__ import annotations

import pytest
from harness import IMAGES, Node

MANY_FORMULAS = """
import sys
import numpy as np
import kernfold

x, backend = np.ones((2, 1)), sys.argv[1]
def sum_of(formula):
    return kernfold.Genred(formula, ["x=Vi(1)", "y=Vj(1)"], axis=1)(x, x, backend=backend)[0, 0]

most = 0
for k in [*range(2, int(sys.argv[2])), 2]:
    sums = sum_of(f"x*y*{k}"), sum_of("x+y")
    assert backend == "GPU" or sums == (2 * k, 4), sums
    most = max(most, len(kernfold.loaded_kernels()))
formulas = [kernel.formula.split()[-1] for kernel in kernfold.loaded_kernels()]
print(most, formulas[0], formulas[-1], kernfold.loaded_kernels()[-1].compiled)
"""


def test_the_kernels_unused_longest_are_unloaded(node: Node) -> None:
    limited = node.having(KERNFOLD_MAX_LOADED_KERNELS=8)
    assert limited.python(MANY_FORMULAS, "CPU", 40) == "8 x+y x*y*2 False\n"


def test_an_unloaded_kernel_leaves_the_gpu(node: Node) -> None:
    limited = node.having(KERNFOLD_MAX_LOADED_KERNELS=4, KERNFOLD_REQUIRE_GPU=1)
    assert limited.python(MANY_FORMULAS, "GPU", 8) == "4 x+y x*y*2 False\n"
    loaded = len(node.driver_calls("cuModuleLoadDataEx")) - len(node.driver_calls("cuModuleUnload"))
    assert loaded == 4 * IMAGES


# The slow formula takes minutes to compile, and no test waits for that.
SLOW = """
import os, signal, sys, threading, time
import numpy as np
import kernfold

x, backend = np.ones((2, 1)), sys.argv[1]
def sum_of(formula):
    return kernfold.Genred(formula, ["x=Vi(1)", "y=Vj(1)"], axis=1)(x, x, backend=backend)

slow = " + ".join(f"Sin({k}*x*y + Cos(y - {k}*x))" for k in range(1, 1500))
"""

INTERRUPTED = """
sum_of("x*y")
loaded = len(kernfold.loaded_kernels())
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    sum_of(slow)
except KeyboardInterrupt:
    print("interrupted with", len(kernfold.loaded_kernels()) - loaded, "loaded", flush=True)
sum_of("x*y")
os._exit(0)
"""


@pytest.mark.parametrize("backend", ["CPU", "GPU"])
def test_ctrl_c_does_not_wait_for_a_compile(node: Node, backend: str) -> None:
    assert node.python(SLOW + INTERRUPTED, backend) == "interrupted with 0 loaded\n"


BESIDE_A_COMPILE = """
sum_of("x*y")
thread = threading.Thread(target=sum_of, args=(slow,), daemon=True)
thread.start()
time.sleep(2)
sum_of("x-y")
print([kernel.formula for kernel in kernfold.loaded_kernels()][1:], flush=True)
os._exit(0)
"""


def test_a_long_compile_for_the_cpu_holds_up_no_other_formula(node: Node) -> None:
    assert node.python(SLOW + BESIDE_A_COMPILE, "CPU") == "['Sum_j x-y']\n"
