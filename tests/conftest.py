import os
import shutil
import tempfile

import pytest

# Settings are read once, so this comes before any test imports kernfold. Workers share the folder.
_OWN_CACHE = None
if "KERNFOLD_TEST_CACHE_DIR" not in os.environ:
    _OWN_CACHE = os.environ["KERNFOLD_TEST_CACHE_DIR"] = tempfile.mkdtemp(prefix="kernfold-tests-")
os.environ["KERNFOLD_CACHE_DIR"] = os.environ["KERNFOLD_TEST_CACHE_DIR"]
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX shares the GPU with PyTorch


def pytest_addoption(parser):
    parser.addoption("--formulas", type=int, default=120, help="how many random formulas to test")
    parser.addoption("--first-seed", type=int, default=0, help="the first random formula's seed")


def pytest_unconfigure():
    if _OWN_CACHE:
        shutil.rmtree(_OWN_CACHE, ignore_errors=True)


@pytest.fixture
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
