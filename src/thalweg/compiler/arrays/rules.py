"""The registry of what a library function means when its arguments are symbolic."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(eq=False, repr=False)
class Rule:
    function: Callable[..., Any]
    interpreted: bool  # It is run as a cost is, so that its branches are merged and its loops are rolled.
    mutates: bool  # It writes to an argument, so the real function must not be called even on data.


RULES: dict[Any, Rule] = {}
METHODS: dict[str, Any] = {}  # For each method of arrays, the function that takes the array first.
_NAMED: dict[str, Rule] = {}  # Rules for modules that may never be imported.


def rule(*targets: Any, interpreted: bool = False, mutates: bool = False) -> Callable[[Function], Function]:
    """Register a function as the meaning of the targets: callables, or names such as "scipy.special.erf"."""

    def register(function: Function) -> Function:
        entry = Rule(function, interpreted, mutates)
        for target in targets or [function]:
            registry: dict[Any, Rule] = _NAMED if isinstance(target, str) else RULES
            registry[target] = entry
        return function

    return register


def find_rule(function: Any) -> Rule | None:
    try:
        if function not in RULES:
            _resolve_names()
        return RULES.get(function)
    except TypeError:  # It can't be hashed.
        return None


def _resolve_names() -> None:
    for name in list(_NAMED):
        package, module, *attributes = name.split(".")
        found = sys.modules.get(f"{package}.{module}")
        if found is not None:
            entry = _NAMED.pop(name, None)
            for attribute in attributes:
                found = getattr(found, attribute, None)
            if found is not None and entry is not None:
                RULES[found] = entry
