"""Exceptions, warnings and the log."""

import logging
import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of kernfold's exceptions."""


class FormulaError(Error, ValueError):
    """A formula, an alias or an option of the reduction is wrong, or is past a limit."""


class ArgumentError(Error, ValueError):
    """The arrays or the options of a call do not suit the reduction."""


class DeviceError(Error, RuntimeError):
    """The machine cannot do the work: a driver, compiler, device or memory problem."""


class InternalError(Error, RuntimeError):
    """A fault in kernfold itself."""


class KernfoldWarning(UserWarning):
    """The call went through, but something deserves attention."""


class ConvergenceWarning(KernfoldWarning):
    """A solver stopped short of the accuracy that was asked for."""


def warn(message: str, category: type[KernfoldWarning] = KernfoldWarning) -> None:
    """Warns at the line of the user's that led here."""
    files = (__file__, getattr(sys.modules.get("torch"), "__file__", None) or __file__)
    packages = tuple(os.path.dirname(file) + os.sep for file in files)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(packages):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def inform(message: str) -> None:
    logging.getLogger("kernfold").info("%s", message)
