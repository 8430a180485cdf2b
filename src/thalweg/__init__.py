"""Minimise a cost function: differential evolution for the global search, L-BFGS for the finish.

The names in ``__all__`` and the adapters in ``thalweg.compat`` are public. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thalweg.compiler.errors import CompileError as CompileError
    from thalweg.compiler.standalone import compile as compile
    from thalweg.costs.model import CostModel as CostModel
    from thalweg.engine.status import Status as Status
    from thalweg.objectives.kernel import Kernel as Kernel
    from thalweg.solvers.ask_tell import Search as Search
    from thalweg.solvers.line_search import line_search as line_search
    from thalweg.solvers.minimize import minimize as minimize
    from thalweg.solvers.result import Result as Result
    from thalweg.solvers.search import search as search

__version__ = "0.1.0"

# Each name is imported on first use, so that a program pays only for the parts that it runs.
_HOMES = {
    "search": "solvers.search",
    "minimize": "solvers.minimize",
    "line_search": "solvers.line_search",
    "Search": "solvers.ask_tell",
    "Result": "solvers.result",
    "Status": "engine.status",
    "compile": "compiler.standalone",
    "CompileError": "compiler.errors",
    "Kernel": "objectives.kernel",
    "CostModel": "costs.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
