"""A pytest plugin for SciPy's own tests: it swaps in our minimize for L-BFGS-B, and notes who calls that.

The outcome of each test that does is written as JSON to the file that THALWEG_OUTCOMES names.
"""

import inspect
import json
import os
import re
from pathlib import Path

import scipy.optimize

from thalweg.compat.scipy import minimize as ours

theirs = scipy.optimize.minimize
callers, outcomes = set(), {}


def minimize(fun, x0, args=(), method=None, *more, **options):
    if not (isinstance(method, str) and method.lower() == "l-bfgs-b"):
        return theirs(fun, x0, args, method, *more, **options)
    callers.add(os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0])
    return ours(fun, x0, args, method, *more, **options)


def pytest_configure():
    scipy.optimize.minimize = minimize


def pytest_collection_modifyitems(items):
    """Keep the cases that name L-BFGS-B, or that go through a list of methods."""

    def may_call_it(item):
        method = getattr(item, "callspec", None) and item.callspec.params.get("method")
        text = method if isinstance(method, str) else item.name + inspect.getsource(item.function)
        return re.search("l-bfgs-b|methods", text, re.IGNORECASE)

    items[:] = filter(may_call_it, items)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.nodeid in callers:
        outcomes[report.nodeid] = report.outcome


def pytest_unconfigure():
    Path(os.environ["THALWEG_OUTCOMES"]).write_text(json.dumps(outcomes), encoding="utf-8")
