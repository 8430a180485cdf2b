"""Fit models to data and minimise cost functions, which are compiled unchanged.

The names in ``__all__`` and the adapters in ``thalweg.compat`` are public. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thalweg.machine import lasting_objects
from thalweg.version import __version__ as __version__

with lasting_objects():
    from thalweg.api.minimize import minimize
    from thalweg.api.search import search
    from thalweg.compiler.errors import CompileError
    from thalweg.evaluators.kernel import Kernel
    from thalweg.problem.choice import Choice
    from thalweg.results.result import Result
    from thalweg.status import Status

if TYPE_CHECKING:
    from IPython import InteractiveShell

    from thalweg.api.ask_tell import Search
    from thalweg.api.fit import fit, least_squares, maximum_likelihood
    from thalweg.api.line_search import line_search
    from thalweg.compiler.standalone import compile
    from thalweg.cost_models.model import CostModel
    from thalweg.fitting.result import Fit

__all__ = [
    "Choice",
    "CompileError",
    "CostModel",
    "Fit",
    "Kernel",
    "Result",
    "Search",
    "Status",
    "compile",
    "fit",
    "least_squares",
    "line_search",
    "maximum_likelihood",
    "minimize",
    "search",
]

# Imported on first use, as most programs need none of them.
_HOMES = {
    "compile": "compiler.standalone",
    "CostModel": "cost_models.model",
    "Search": "api.ask_tell",
    "line_search": "api.line_search",
    "fit": "api.fit",
    "least_squares": "api.fit",
    "maximum_likelihood": "api.fit",
    "Fit": "fitting.result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """`%load_ext thalweg` swaps `scipy.optimize`, as `thalweg run` does for a script."""
    import_module("thalweg.compat.scipy._swap").load_extension(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    import_module("thalweg.compat.scipy._swap").unload_extension(shell)
