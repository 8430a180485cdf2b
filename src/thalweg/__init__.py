"""Minimise a cost function: differential evolution for the global search, L-BFGS for the finish.

The names in ``__all__`` and the adapters in ``thalweg.compat`` are public. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thalweg.compiler.errors import CompileError
from thalweg.engine.status import Status
from thalweg.objectives.kernel import Kernel
from thalweg.solvers.minimize import minimize
from thalweg.solvers.result import Result
from thalweg.solvers.search import search

if TYPE_CHECKING:
    from thalweg.compiler.standalone import compile
    from thalweg.costs.model import CostModel
    from thalweg.solvers.ask_tell import Search
    from thalweg.solvers.line_search import line_search

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "CostModel",
    "Kernel",
    "Result",
    "Search",
    "Status",
    "compile",
    "line_search",
    "minimize",
    "search",
]

# Imported on first use, as most programs need none of them.
_HOMES = {
    "compile": "compiler.standalone",
    "CostModel": "costs.model",
    "Search": "solvers.ask_tell",
    "line_search": "solvers.line_search",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
