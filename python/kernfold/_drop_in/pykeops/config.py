"""pykeops.config."""

import importlib.util
import sys
import types

import kernfold
from kernfold._pykeops import settings
from kernfold._pykeops.settings import get_build_folder as get_build_folder

numpy_found = True
torch_found = importlib.util.find_spec("torch") is not None


class _Config(types.ModuleType):
    """A property, since asking for a GPU starts CUDA, which an import must not do."""

    @property
    def gpu_available(self) -> bool:
        return settings.gpu_allowed and kernfold.gpu_available()

    @gpu_available.setter
    def gpu_available(self, allowed: bool) -> None:
        settings.gpu_allowed = bool(allowed)


sys.modules[__name__].__class__ = _Config
