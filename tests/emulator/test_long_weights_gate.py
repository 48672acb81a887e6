"""Skipping and the tensor cores are both launched, and the data shuts one of them.

Only on a slow card does so small a call try. Its limits are read once, so this has its own process.
"""

import os
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import torch
from emulator import card
card.plug_in(90)
from support import assert_close, genred

torch.manual_seed(0)
x, y, b = (torch.rand(shape, dtype=torch.float64) for shape in [(1500, 1), (4000, 1), (4000, 66)])
formula = "Exp(-g*Square(x-y))*b", ["x=Vi(1)", "y=Vj(1)", "b=Vj(66)", "g=Pm(1)"]
for g, skips in [(1e7, True), (1.0, False)]:
    with card.tensors_on_the_gpu():
        chosen = genred(*formula)(x, y, b, g)
        forced = genred(*formula, schedule={"skips": skips})(x, y, b, g)
    assert_close(chosen, (-g * (x - y.T) ** 2).exp() @ b)
    assert torch.equal(chosen, forced), g
"""


def test_the_data_chooses(gpu):
    folders = [Path(__file__).parents[1], Path(__file__).parents[1] / "python"]
    slow = {"FAKE_CUDA_SMS": "1", "FAKE_CUDA_FLOAT64": "512"}
    environment = os.environ | slow | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
