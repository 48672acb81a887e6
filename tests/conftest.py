import os
import shutil
import tempfile
import zlib

import pytest
from emulator import card, selection

# Settings are read once, so this comes before any test imports kernfold. Workers share the folder.
_OWN_CACHE = None
if "KERNFOLD_TEST_CACHE_DIR" not in os.environ:
    _OWN_CACHE = os.environ["KERNFOLD_TEST_CACHE_DIR"] = tempfile.mkdtemp(prefix="kernfold-tests-")
os.environ["KERNFOLD_CACHE_DIR"] = os.environ["KERNFOLD_TEST_CACHE_DIR"]
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX shares the GPU with PyTorch


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the whole of each sweep, not a sample")
    parser.addoption("--formulas", type=int, help="how many random formulas to test")
    parser.addoption("--first-seed", type=int, default=0, help="the first random formula's seed")
    parser.addoption(
        "--emulate", type=int, help="run the GPU's tests on an emulated sm_70, 80 or 90"
    )
    parser.addoption("--order", type=int, default=0, help="a seed for the emulated threads' order")


def pytest_configure(config):
    if config.option.formulas is None:  # the emulator takes its own sample
        config.option.formulas = 120 if config.option.all or config.option.emulate else 60
    if capability := config.getoption("emulate"):
        card.plug_in(capability)
        # PyTorch finds the double too, and cannot use it.
        config.addinivalue_line("filterwarnings", "ignore:CUDA initialization")


def pytest_collection_modifyitems(config, items):
    capability, everything = config.getoption("emulate"), config.getoption("all")
    is_kept = {item: selection.is_chosen(item, capability, everything) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not is_kept[item]])
    items[:] = filter(is_kept.get, items)


def pytest_unconfigure():
    if _OWN_CACHE:
        shutil.rmtree(_OWN_CACHE, ignore_errors=True)


@pytest.fixture
def emulated(request):
    """The emulated compute capability, or None. An emulator is slow, so choose small sizes."""
    return request.config.getoption("emulate")


@pytest.fixture
def traces_lazy_tensors():
    """Whether torch.compile can keep them in one graph."""
    import torch

    return torch.__version__ >= "2.10"


@pytest.fixture
def cuda(emulated):
    """A real GPU."""
    import torch

    if emulated or not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"


@pytest.fixture
def gpu(request, emulated):
    """PyTorch's device for the arrays of a real or an emulated GPU."""
    if not emulated:
        yield request.getfixturevalue("cuda")
        return
    card.call(
        "fakeSeed",
        zlib.crc32(request.node.name.encode()) + (request.config.getoption("order") << 32),
    )
    with card.tensors_on_the_gpu():
        yield "cpu"
    assert card.take_fault_count() == 0, card.last_finding()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture
def live(gpu, emulated, monkeypatch):
    """The device for tensors of indices. On an emulated GPU the package must be told."""
    import torch

    from kernfold import _gpu_indices, _options

    if not emulated:
        yield gpu
        return
    joined = _gpu_indices.joined
    with card.Loans() as loans:

        def lent(arrays):
            values, address = joined(arrays)
            loans.array(values)
            return values, address

        monkeypatch.setattr(_gpu_indices, "joined", lent)
        monkeypatch.setattr(
            _gpu_indices, "place_of", lambda a: ("torch", 0) if torch.is_tensor(a) else None
        )
        monkeypatch.setattr(_options.Options, "for_arrays_on", lambda options, _: options)
        yield gpu
