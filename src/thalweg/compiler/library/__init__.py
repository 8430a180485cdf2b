"""Rules for the wider libraries. They are imported only when a cost calls something that the core lacks."""

from typing import Any


def load(function: Any) -> None:
    """Import the rules that may cover a function, or the array method of this name."""


def is_pure(function: Any) -> bool:
    """Whether a library function may be called on data while compiling: it only computes its result."""
    return False
