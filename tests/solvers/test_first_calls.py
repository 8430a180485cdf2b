"""A first call loads and compiles no more than it needs."""

import importlib
import os
import random
import statistics
import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize

import thalweg
from thalweg.compiler import rules
from thalweg.compiler.arrays.rules import RULES
from thalweg.compiler.backends.llvm import jit
from thalweg.evaluators import native


def test_the_import_is_light_and_leaves_the_collector_as_it_was():
    code = (
        "import gc, sys, numpy; before = set(sys.modules), gc.get_freeze_count(); import thalweg\n"
        "assert gc.isenabled() and gc.get_freeze_count() == before[1]\n"
        "print(*sys.modules.keys() - before[0])"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        f"thalweg.{name}" for name in ("fitting", "surrogates", "devices", "workers", "compat")
    }


def test_a_function_of_no_known_package_loads_no_rules():
    assert rules.files_for(os.getpid, type(os.getpid).__call__) == []
    assert {rules.MODULES[module] for module in rules.files_for(np.linalg.eig)} == {"numpy"}
    assert "data.random" in rules.files_for(random.gauss)
    assert "numpy.statistics" in rules.files_for(statistics.stdev)


def test_every_rule_is_in_a_file_that_its_function_would_load():
    for package in set(rules.MODULES.values()) - {"sklearn.metrics"}:
        importlib.import_module(package)
    rules.load()
    files = {sys.modules.get(f"{rules.__name__}.{module}"): module for module in rules.MODULES}
    checked = 0
    for target, rule in RULES.items():
        meaning = getattr(rule.function, "args", [rule.function])[-1]
        module = files.get(sys.modules.get(getattr(meaning, "__module__", None), False))
        if module and not str(getattr(target, "__module__", "")).startswith("thalweg"):
            # A file may register a function that it imports from another.
            users = {
                name
                for file, name in files.items()
                if file and any(v is meaning for v in vars(file).values())
            }
            assert {module, *users} & set(rules.files_for(target)), target
            checked += 1
    assert checked > 100


@pytest.mark.parametrize("shares", [True, False])
def test_a_cheap_descent_compiles_one_form_of_each_function(monkeypatch, shares):
    def cost(x):
        return np.sum((x - np.arange(3)) ** 4) + x @ x + (1.0 if shares else 2.0)

    def ball(x):
        return [(0.25 if shares else 1 / 4) - x @ x, x[1] - x[2] ** 2]

    texts, assemble = [], jit.assemble
    monkeypatch.setattr(jit, "assemble", lambda text, target: texts.append(text) or assemble(text, target))
    if not shares:
        monkeypatch.setattr(native, "MAX_FOR_SHARED_FORMS", 0)
    limit = {"type": "ineq", "fun": ball}
    result = thalweg.minimize(cost, [1, 1, 1], constraints=limit)
    assert (len(texts) == 2) == shares
    reference = scipy.optimize.minimize(cost, [1, 1, 1], constraints=limit, tol=1e-12)
    assert result.success and result.x == pytest.approx(reference.x, abs=1e-6)
