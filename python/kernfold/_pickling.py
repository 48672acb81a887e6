"""Objects pickle as a versioned description, never as a binary, so they load on any node."""

from typing import Any

from kernfold._errors import FormulaError

_VERSION = 1


def state(**fields: Any) -> dict[str, Any]:
    return {"version": _VERSION, **fields}


def require_known(stored: dict[str, Any], owner: object) -> None:
    if stored["version"] != _VERSION:
        raise FormulaError(
            f"this {type(owner).__name__} was stored in format {stored['version']}, by a later "
            "release; upgrade kernfold"
        )
