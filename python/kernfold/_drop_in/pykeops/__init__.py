"""kernfold, under the names of pykeops 2.3. See kernfold.replace_pykeops."""

import importlib
import sys
from typing import Any

import kernfold
from kernfold._pykeops import settings
from kernfold._pykeops.settings import clean_pykeops as clean_pykeops
from kernfold._pykeops.settings import get_build_folder as get_build_folder
from kernfold._pykeops.settings import set_build_folder as set_build_folder

from . import config

__version__ = "2.3"
verbose = False
default_device_id = 0
numpy_found = config.numpy_found
torch_found = config.torch_found
show_cuda_status = False

if settings.folder_of_environment():
    set_build_folder()


def set_verbose(val: bool) -> None:
    """Whether to print a line for each kernel that is loaded."""
    global verbose
    verbose = bool(val)
    settings.print_progress(verbose)


def check_health() -> None:
    """Prints the configuration."""
    print(f"pykeops {__version__} is provided by kernfold {kernfold.__version__}")
    print(f"Python: {sys.version.split()[0]}")
    print(f"PyTorch: {'found' if torch_found else 'not found'}")
    print(f"GPU: {'available' if kernfold.gpu_available() else 'not available'}")
    print(f"Cache: {get_build_folder()}")
    print("`kernfold doctor` tells more.")


def test_numpy_bindings() -> None:
    """Runs a tiny sum on NumPy arrays, and prints the outcome."""
    _test_bindings("numpy")


def test_torch_bindings() -> None:
    """Runs a tiny sum on PyTorch tensors, and prints the outcome."""
    _test_bindings("torch")


def _test_bindings(name: str) -> None:
    library = importlib.import_module(name)
    x = library.asarray([[1.0], [2.0]])
    sums = kernfold.Genred("x * y", ["x = Vi(1)", "y = Vj(1)"], axis=1)(x, x).tolist()
    outcome = "works" if sums == [[3], [6]] else f"is wrong: it gave {sums} for [[3], [6]]"
    print(f"kernfold with {name} {outcome}")


def __getattr__(name: str) -> Any:
    """Importing PyTorch takes seconds, so the submodules wait until they are used."""
    if name in ("common", "numpy") or (name == "torch" and torch_found):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
