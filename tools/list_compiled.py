"""Rewrite the tables of docs/what-compiles.md from the compiler's own: `python tools/list_compiled.py`."""

import importlib
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from thalweg.compiler import limits, rules
from thalweg.compiler.arrays.rules import METHODS, find_rule
from thalweg.compiler.interpreter import calls
from thalweg.compiler.rules.numpy import linalg, polynomials
from thalweg.compiler.rules.scipy import interpolate, stats
from thalweg.compiler.rules.scipy.distributions import CONTINUOUS, DISCRETE

PAGE = Path(__file__).parents[1] / "docs/what-compiles.md"
PYTHON = [
    "builtins",
    "math",
    "cmath",
    "itertools",
    "functools",
    "statistics",
    "copy",
    "dataclasses",
    "warnings",
]
NUMPY = ["numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks", "numpy.polynomial"]
SCIPY = [
    package.replace("spatial", "spatial.distance")
    for package in dict.fromkeys(rules.MODULES.values())
    if package.startswith("scipy") and package != "scipy.sparse"  # Only its methods compile.
]
LIMITS = {
    "Scalar operations outside rolled loops, as built": limits.MAX_NODES,
    "Those that remain in the value, or in the gradient": limits.MAX_STATEMENTS,
    "Python statements followed, with unrolled loops": limits.MAX_STEPS,
    "Statements replayed for their effects": limits.MAX_REPLAYED,
    "Depth of calls": limits.MAX_CALL_DEPTH,
    "Elements in an array that varies": limits.MAX_ARRAY_ELEMENTS,
    "Numbers of working storage for one point": limits.MAX_SCRATCH_ELEMENTS,
    "Order of a matrix that is factored": linalg.MAX_ORDER,
    "Order of a matrix whose eigenvalues are taken": linalg.MAX_EIGEN_ORDER,
    "Degree of a polynomial": polynomials.MAX_DEGREE,
    "Values that vary in a spline": interpolate.MAX_VARYING_VALUES,
    "Components of a spline of vectors": interpolate.MAX_COMPONENTS,
    "Operations for one point in loops of a fixed length": limits.MAX_FIXED_WORK,
    "Work for one point in loops that end when ready, in additions (at run time)": limits.MAX_OPEN_WORK,
    "Trips of a `while` loop (at run time)": limits.MAX_WHILE_TRIPS,
    "Trips of one that appends to a list (at run time)": limits.MAX_APPENDING_TRIPS,
}


def compiled_names(module_name):
    """The public functions of a module that compile, each under its own name and none of its aliases."""
    members = vars(importlib.import_module(module_name))
    names = {}
    for name in sorted(members.get("__all__", members)):
        function = members.get(name)
        is_known = callable(function) and (find_rule(function) or function in calls.INTRINSICS)
        if is_known and name[0] != "_" and (function not in names or name == function.__name__):
            names[function] = name
    return sorted(names.values(), key=str.lower)


def table(heading, rows):
    lines = [heading, ("---",) * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def functions():
    for package in SCIPY:
        importlib.import_module(package)
    rules.load()
    rows = [(f"`{name}`", compiled_names(name)) for name in (*PYTHON, *NUMPY)]
    families = [f"numpy.polynomial.{name}" for name in np.polynomial.__all__ if name in polynomials.PREFIXES]
    names = [name for family in families for name in compiled_names(family) if name.islower()]
    rows.append(("`numpy.polynomial.*`", names))
    rows.append(("Methods of arrays", sorted(METHODS)))
    ufuncs = {value.__name__: value for value in vars(np).values() if isinstance(value, np.ufunc)}
    for method in ("reduce", "accumulate", "outer", "at"):
        names = [name for name, ufunc in sorted(ufuncs.items()) if find_rule(getattr(ufunc, method))]
        rows.append((f"`ufunc.{method}`", names))
    rows += [(f"`{name}`", compiled_names(name)) for name in SCIPY]
    return table(("Where", "Functions"), [(where, ", ".join(names)) for where, names in rows])


def distributions():
    groups = defaultdict(list)
    for name in sorted(CONTINUOUS) + sorted(DISCRETE):
        groups[", ".join(stats.available_methods(name))].append(name)
    return table(("Distributions", "Methods"), [(", ".join(names), what) for what, names in groups.items()])


def sizes():
    return table(("What", "Limit"), [(what, f"{limit:,}") for what, limit in LIMITS.items()])


def current(text):
    """The page, with what lies between each pair of marks made anew."""
    for part in (functions, distributions, sizes):
        start, end = f"<!-- {part.__name__} -->", "<!-- end -->"
        text, count = re.subn(f"{start}.*?{end}", f"{start}\n{part()}\n{end}", text, flags=re.DOTALL)
        assert count == 1, start
    return text


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text()))
