"""Telling arguments apart, without importing a framework."""

import numbers
import sys


def is_tensor(value: object) -> bool:
    """PyTorch is optional, and slow to import: a tensor can exist only if it is loaded."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_number(value: object, name: str, library: str) -> float:
    """An argument that is not one of the call's arrays must be a real number."""
    if isinstance(value, numbers.Real):
        return float(value)
    raise wrong_type(f"argument '{name}'", f"{library} or a number", value)


def wrong_type(what: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{what}: expected {expected}, got {type(value).__name__}")
