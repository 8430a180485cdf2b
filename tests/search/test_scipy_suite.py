"""SciPy's own installed tests of `differential_evolution`, with ours in its place."""

import inspect
import re

import pytest

from thalweg.compat.scipy import differential_evolution

# It wants equal `nit` from a cost and its vectorised twin. Only the first compiles and has an exact gradient.
DIFFERENCES = {"test_vectorized"}


@pytest.mark.slow
def test_scipys_tests_of_the_public_function_pass(monkeypatch, pytestconfig):
    for marker in ("fail_slow", "thread_unsafe", "xslow"):
        pytestconfig.addinivalue_line("markers", marker)
    suite = pytest.importorskip("scipy.optimize.tests.test__differential_evolution")
    monkeypatch.setattr(suite, "differential_evolution", differential_evolution)
    passed, failures = [], {}
    for name, test in vars(suite.TestDifferentialEvolutionSolver).items():
        if name.startswith("test") and re.search(r"\bdifferential_evolution[(,]", inspect.getsource(test)):
            tests = suite.TestDifferentialEvolutionSolver()
            tests.setup_method()
            try:
                test(tests)
                passed.append(name)
            except (Exception, pytest.fail.Exception) as error:
                failures[name] = repr(error)
            finally:
                tests.teardown_method()
    assert set(failures) <= DIFFERENCES, f"{len(passed)} passed, and these failed: {failures}"
    assert len(passed) > 20
