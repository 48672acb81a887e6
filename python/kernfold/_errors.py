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
    """The result is right, but something deserves attention."""


def warn(message: str) -> None:
    """Warns at the line of the user's that led here."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, KernfoldWarning, stacklevel=level)


def inform(message: str) -> None:
    logging.getLogger("kernfold").info("%s", message)
