"""What shows only across processes or on a GPU's streams."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from support import GAUSS, XY, assert_close, column, dense, genred, randn

import kernfold

ROOT = Path(__file__).parents[2]
SCRIPT = """
import json, sys, numpy, kernfold
x = numpy.linspace(0, 1, 40_000, dtype="float32")[:, None]
routine = kernfold.Genred("Exp(-Square(x-y))", ["x=Vi(1)", "y=Vj(1)"], axis=1)
result = routine(x[:100], x, backend=sys.argv[1])
print(json.dumps([result.tolist(), [(k.compiled, k.device) for k in kernfold.loaded_kernels()]]))
"""


def run(*command, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_second_process_compiles_nothing(device, tmp_path):
    def call():
        backend = "GPU" if device == "cuda" else "CPU"
        result, kernels = json.loads(
            run(sys.executable, "-c", SCRIPT, backend, KERNFOLD_CACHE_DIR=tmp_path)
        )
        assert [name == "CPU" for _, name in kernels] == [device == "cpu"]
        return result, kernels[0][0]

    def command(*words):
        return run(sys.executable, "-m", "kernfold", "cache", *words, KERNFOLD_CACHE_DIR=tmp_path)

    first, compiled = call()
    assert compiled
    assert call() == (first, False)
    assert "Exp(-Square(x-y))" in command("list")
    command("clean")
    assert call() == (first, True)


def test_the_number_of_threads_does_not_change_a_bit():
    results = [
        json.loads(run(sys.executable, "-c", SCRIPT, "CPU", KERNFOLD_NUM_THREADS=n))[0]
        for n in (1, 5)
    ]
    assert results[0] == results[1]


def test_a_call_is_ordered_on_the_current_stream(cuda):
    routine, x = genred("x*y", XY), column([1], cuda)
    y, ones = torch.zeros(1000, 1, device=cuda), torch.ones(1000, 1, device=cuda)
    routine(x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        y.copy_(ones)
        assert routine(x, y).item() == 1000


def test_large_host_arrays_go_to_the_gpu_and_small_ones_stay(cuda):
    torch.zeros(1, device=cuda)
    routine = genred("0.375*" + GAUSS[0], GAUSS[1])
    x, b = randn(200_000, 3, dtype=torch.float32), torch.rand(200_000, 1)
    routine(x[:10].numpy(), x[:10].numpy(), b[:10].numpy(), 2)
    assert kernfold.loaded_kernels()[-1].device == "CPU"
    result = routine(x.numpy(), x.numpy(), b.numpy(), 2)
    assert kernfold.loaded_kernels()[-1].device == torch.cuda.get_device_name()
    assert isinstance(result, np.ndarray)
    assert_close(torch.from_numpy(result[:20]), 0.375 * dense(*GAUSS, [x[:20], x, b, 2]))


def test_an_outside_cmake_project_finds_the_library(tmp_path):
    prefix = Path(kernfold._core.__file__).parent
    run("cmake", "-S", ROOT / "examples" / "cpp", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    printed = [float(word) for word in run(tmp_path / "convolution").split()[1::2]]
    x = torch.tensor([[0.0, 0, 0], [1, 0, 0]], dtype=torch.float64, requires_grad=True)
    expected = dense(*GAUSS, [x, torch.eye(3), column([1, 2, 3]), 0.5])
    slope = torch.autograd.grad(expected.sum(), x)[0][0, 0]
    assert_close(torch.tensor(printed), [*expected.detach()[:, 0], slope.item()], 1e-5)


def test_the_demo(tmp_path):
    output = run(
        sys.executable,
        ROOT / "examples" / "demo.py",
        "--picture",
        tmp_path / "out.png",
        "--stride",
        500,
    )
    assert "as scikit-learn" in output
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


FLUSHING = """
import numpy as np, torch, kernfold
x, one = np.full((5000, 1), 2.0**-140, np.float32), np.ones((512, 1), np.float32)
assert torch.set_flush_denormal(True)
routine = kernfold.Genred("x*y + 2**-140 + p", ["x=Vi(1)", "y=Vj(1)", "p=Pm(1)"], axis=1)
sums = routine(x, one, 2.0**-140, backend="CPU")
assert not (x * 2).view(np.int32).any(), "the caller's own setting stays"
torch.set_flush_denormal(False)
assert (sums == 3 * 2.0**-131).all(), np.unique(sums)
"""


def test_a_caller_that_flushes_denormals_changes_no_result():
    subprocess.run([sys.executable, "-c", FLUSHING], check=True)
