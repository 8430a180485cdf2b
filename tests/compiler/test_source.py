"""Functions whose source is missing, stale or somewhere unusual."""

import linecache
import math
import subprocess
import sys

import numpy as np
import pytest

from tests.compiler.random_programs import define
from tests.compiler.support import POINTS, check
from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import build_program

WITHOUT_SOURCE = [
    "cost = lambda x: np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, axis=0)",
    "cost = lambda x: sum(v * v - 10 * math.cos(v) for v in x)"
    " + sum([a * b for a, b in zip(x, x[1:]) if a > 0])",
    "cost = lambda x: -x[0] if x[1] > 0 else math.hypot(*x) * np.dot([1, 2, 3, 4], x)",
    """
def cost(p, scale=2):
    "Has a docstring."
    a, b = p[0], p[1]
    c, d = p[2:]
    if a < -1 or (b > 1 and not c > 0):
        return 1e3
    y, total = np.zeros(3), 0
    for i in range(3):
        y[i] += a * i
        if y[i] > b:
            total += y[i] * (c if d > 0 else scale)
        elif i > 1:
            total -= 1
        else:
            y[:2] = d
    for v in p:
        if v > 0:
            total += v
    return total + y.sum()
""",
    "cost = lambda x: sum(v * v for v in x.copy()) + sum(v for v in np.abs(x[:-1]).copy()) + x.sum()",
    "cost = lambda x: np.outer(x, x)[1:, ::2].sum() + x[::-1] @ x + np.outer(x, x)[:, -1][-2:].sum() ** -2",
]


def without_source(text):
    namespace = {"np": np, "math": math}
    exec(compile(text, "<stdin>", "exec"), namespace)
    return namespace["cost"]


@pytest.mark.parametrize("text", WITHOUT_SOURCE, ids=range(len(WITHOUT_SOURCE)))
def test_a_simple_function_needs_no_source(text):
    check(without_source(text), POINTS, gradient=False, forms=(True,))


def test_an_intricate_function_without_source_says_so():
    cost = without_source("def cost(x):\n try:\n  return math.log(x[0])\n except ValueError:\n  return 0")
    with pytest.raises(CompileError, match="source can't be found"):
        build_program(cost, POINTS[0])


@pytest.mark.parametrize(
    ("old", "new"), [("2", "3"), ("+", "-"), ("        y *= 2", "    y *= 2"), ("x[1]", "y")]
)
def test_a_file_edited_since_it_was_loaded_is_not_believed(old, new):
    text = "def cost(x):\n    y = x[0]\n    if y > 0:\n        y += x[1]\n        y *= 2\n    return y\n"
    cost = define(text, name := f"<edited {new}>")
    linecache.cache[name] = (0, None, text.replace(old, new).splitlines(keepends=True), name)
    check(cost, POINTS, gradient=False, forms=(True,))


def test_two_lambdas_on_one_line_are_told_apart():
    for cost in (lambda x: x[0] + x[1], lambda x: x[0] - x[1]):
        check(cost, POINTS, gradient=False, forms=(True,))


@pytest.mark.slow
def test_a_command_given_to_python_has_its_source():
    cost = "def cost(x):\n try:\n  return math.log(x[0])\n except ValueError:\n  return 7\n"
    command = f"import math, thalweg\n{cost}print(thalweg.compile(cost, [1.0])([-1.0]))"
    assert subprocess.check_output([sys.executable, "-c", command], text=True) == "7.0\n"
