"""Standing in for pykeops, when asked to."""

import os
import sys

from kernfold._errors import warn

DROP_IN_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_drop_in")
"""Holds packages named pykeops and keopscore. Python finds them only if it is on the path."""


def replace_pykeops() -> None:
    """From now on, ``import pykeops`` and ``import keopscore`` give kernfold.

    This holds for the process and its children, which inherit it through ``PYTHONPATH``, whether
    or not pykeops is installed. Call it before importing any library that uses pykeops.
    """
    for package in ("pykeops", "keopscore"):
        loaded = sys.modules.get(package)
        if (getattr(loaded, "__file__", None) or "").startswith(DROP_IN_FOLDER):
            continue
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        if loaded is not None and package == "pykeops":
            warn(
                "pykeops was already imported, and the modules that imported it go on using it; "
                "call kernfold.replace_pykeops() before importing them"
            )
    sys.path[:] = _with_folder_first(sys.path)
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(
        _with_folder_first(inherited.split(os.pathsep) if inherited else [])
    )


def _with_folder_first(path: list[str]) -> list[str]:
    return [DROP_IN_FOLDER, *(folder for folder in path if folder != DROP_IN_FOLDER)]
