"""What the packages in _drop_in are made of: kernfold's API, with the quirks of pykeops 2.3.

Pickles name the classes by this module, so that they load with or without the stand-ins.
"""

from kernfold._pykeops.classes import ComplexLazyTensor, Genred, KernelSolve, LazyTensor

__all__ = ["ComplexLazyTensor", "Genred", "KernelSolve", "LazyTensor"]

for _name in __all__:
    globals()[_name].__module__ = __name__
