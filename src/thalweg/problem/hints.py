"""What to write in place of the keywords and methods of SciPy and lmfit."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_ADAPTER = "thalweg.compat.scipy takes SciPy's arguments as they are."
_TOLERANCES = ("tol", "atol", "rtol", "ftol", "xtol", "gtol", "xatol", "fatol")
# For each keyword or method of theirs, ours, with the closest first.
_KEYWORDS = {
    "maxiter maxiters niter": "max_iterations max_evaluations",
    "maxfev maxfun max_nfev": "max_evaluations",
    "timeout": "max_seconds",
    "maxcor": "history",
    "popsize": "population",
    "mutation recombination": "strategy",
    "rng random_state": "seed",
    "disp verbose": "progress",
    "n_jobs": "workers",
    "vectorized": "compile",
    "fprime Dfun": "jac",
    "x0 p0 init params": "x0 p0",
    "weights yerr": "sigma",
    "xdata": "x",
    "ydata data": "y",
    "f func fun": "fun model residuals",
}
_METHODS = {"l-bfgs-b l-bfgs lbfgsb": "lbfgs", "bfgs": "bfgs", "lm trf dogbox leastsq": "local"}


def _counterpart(name: str, table: dict[str, str], offered: Collection[object]) -> str | None:
    ours = (word for theirs, words in table.items() if name in theirs.split() for word in words.split())
    return next((word for word in ours if word in offered), None)


def method_hint(method: object, offered: Collection[object]) -> str:
    if ours := _counterpart(str(method).lower(), _METHODS, offered):
        return f'For {method}, write method="{ours}", which keeps to any bounds.'
    return f"Leave method out for the default. {_ADAPTER}"


def _keyword_hint(keyword: str, offered: list[str]) -> str:
    if keyword in _TOLERANCES:
        bound = " gtol bounds the gradient." * ("gtol" in offered)
        return f"Leave it out: tolerances are measured from the cost's own rounding.{bound} {_ADAPTER}"
    if keyword == "options":
        return f"Give each option as a keyword, such as max_evaluations. {_ADAPTER}"
    if ours := _counterpart(keyword, _KEYWORDS, offered):
        return f"Its counterpart is {ours}. {_ADAPTER}"
    import difflib

    if alike := difflib.get_close_matches(keyword, offered, 1, 0.75):
        return f"Did you mean {alike[0]}?"
    return f"It takes {', '.join(offered)}."


def with_hints(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make a public function say what to write for a keyword that it lacks."""
    offered = [name for name in inspect.signature(function).parameters if name != "self"]
    known, name = frozenset(offered), function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        for keyword in kwargs:
            if keyword not in known:
                raise TypeError(f"{name}() has no keyword {keyword!r}. {_keyword_hint(keyword, offered)}")
        return function(*args, **kwargs)

    return checked
