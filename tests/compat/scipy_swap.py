"""A pytest plugin for SciPy's own tests: it swaps in the adapters, and notes which tests call one.

The outcome of each that does, and whose methods ran, go as JSON to the file that THALWEG_OUTCOMES names.
"""

import json
import os
from pathlib import Path

import numpy as np

from thalweg.compat.scipy._calls import ADAPTERS, ORIGINALS, listeners
from thalweg.compat.scipy._summary import Summary
from thalweg.compat.scipy._swap import swap

solvers, outcomes = set(), {}


def pytest_configure():
    swap(Summary())
    listeners.append(lambda call: solvers.add(call.solver))


def pytest_collection_modifyitems(items):
    """Some of the files import from SciPy's private modules, which the swap leaves alone."""
    for module in {item.module for item in items}:
        for name, original in ORIGINALS.items():
            if vars(module).get(name) is original:
                setattr(module, name, ADAPTERS[name])
        # The compiler doesn't look inside SciPy, and these costs are to stand for a user's.
        module.__name__ = module.__name__.rpartition(".")[2]


def pytest_runtest_logstart():
    solvers.clear()
    np.random.seed(0)  # Some of the tests draw without a seed.


def pytest_runtest_logreport(report):
    if solvers and (report.when == "call" or report.failed) and not report.skipped:
        outcomes[report.nodeid.rpartition("tests/")[2]] = {
            "passed": report.passed,
            "ours": "Thalweg" in solvers,
        }


def pytest_unconfigure():
    Path(os.environ["THALWEG_OUTCOMES"]).write_text(json.dumps(outcomes), encoding="utf-8")
