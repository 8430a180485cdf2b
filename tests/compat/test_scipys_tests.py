"""SciPy's own installed tests, run in place with the adapters swapped in."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import scipy

FOLDER = Path(scipy.__file__).parent
# Every file that calls a function with an adapter, but differential_evolution's, which has its own test.
FILES = """_basinhopping _dual_annealing _shgo cobyla cobyqa constraint_conversion direct lbfgsb_hessinv
    lbfgsb_setulb least_squares minimize_constrained minpack optimize regression slsqp tnc trustregion"""
LEAST_SHARE = 0.95

# Why each test that may fail does. A name stands for all its parameters.
DIFFERENCES = {
    "It wants SciPy's own counts and iterates. Ours also tests the answer.": """
        TestOptimizeWrapperDisp::test_bfgs TestOptimizeWrapperNoDisp::test_bfgs
        TestOptimizeNoWrapperDisp::test_bfgs TestOptimizeNoWrapperNoDisp::test_bfgs
        TestOptimizeSimple::test_l_bfgs_b""",
    "It wants the same bits with workers as without, but only the run without them compiles.": """
        TestWorkers::test_smoke TestTRF::test_workers TestLM::test_workers""",
    "It wants x to be 0, where SciPy's step happens to land. Ours ends within rounding of that cost.": """
        TestDogbox::test_x_scale_options TestTRF::test_x_scale_options TestLM::test_x_scale_options
        TestTRF::test_options test_basic TestSLSQP::test_nested_minimization""",
    "It wants the counts of SciPy's method.": "TestTRF::test_full_result TestLM::test_full_result",
    "It wants no point evaluated twice, and our descent may return to one.": """
        TestOptimizeSimple::test_duplicate_evaluations""",
    "It wants NaN as the answer, and we shorten the step.": "TestOptimizeSimple::test_bfgs_nan_return",
    "It wants maxls=1 to fail, but we reach the minimum.": "TestOptimizeSimple::test_minimize_l_bfgs_maxls",
    "It wants no variance for any parameter where only one is undetermined.": "TestCurveFit::test_pcov",
    "It wants the covariance of MINPACK's differences; ours is exact.": "TestCurveFit::test_gh4555b",
    "It wants a warning that mixed constraints slow SciPy's SLSQP, which isn't running.": """
        TestNewToOldSLSQP::test_warn_mixed_constraints""",
}


@pytest.mark.slow
def test_scipys_tests_pass_but_for_those_named(tmp_path):
    paths = [FOLDER / "optimize" / "tests" / f"test_{name}.py" for name in FILES.split()]
    if not scipy.__version__.startswith("1.17.") or not paths[0].exists():
        pytest.skip("the cases are those installed with SciPy 1.17")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.compat.scipy_swap",
        "-p",
        "no:cacheprovider",
        "-q",
    ]
    # The default mode puts site-packages first on the path, where worker processes may find another Thalweg.
    command += ["--import-mode=append", "-c", os.devnull, "--rootdir", FOLDER, "--confcutdir", FOLDER]
    record = tmp_path / "outcomes.json"
    run = subprocess.run(
        [*command, "--tb=short", "--disable-warnings", *paths],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "THALWEG_OUTCOMES": str(record)},
        capture_output=True,
        text=True,
        check=False,
    )
    outcomes = json.loads(record.read_text(encoding="utf-8"))
    failures = {case for case, outcome in outcomes.items() if not outcome["passed"]}
    named = {case for cases in DIFFERENCES.values() for case in cases.split()}
    assert len(outcomes) > 1200, run.stdout[-5000:]
    assert {case.partition("::")[2].partition("[")[0] for case in failures} <= named, run.stdout[-5000:]
    assert len(failures) <= (1 - LEAST_SHARE) * len(outcomes)
