"""`thalweg run`, beside Python itself, and `%load_ext thalweg`."""

import os
import subprocess
import sys
import textwrap

import pytest


def run(folder, *command):
    return subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True, check=False)


def under_thalweg(folder, source, *arguments, name="script.py"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(textwrap.dedent(source), encoding="utf-8")
    return run(folder, "-m", "thalweg", "run", name, *arguments)


def test_a_script_cannot_tell_that_it_is_not_run_by_python(tmp_path):
    source = """
        import atexit, pickle, sys
        import click, neighbour

        class Own:
            pass

        def fail():
            raise EOFError("mine")

        atexit.register(lambda: print(sys.modules["__main__"].Own, file=sys.stderr))
        print(sys.argv, sys.path[0], __name__, __file__, __spec__, __builtins__)
        print(click.WHOSE, neighbour.WHOSE, type(pickle.loads(pickle.dumps(Own()))))
        fail()
    """
    (tmp_path / "work").mkdir()
    for name in ("click", "neighbour"):
        (tmp_path / "work" / f"{name}.py").write_text("WHOSE = 'mine'", encoding="utf-8")
    arguments = ["--help", "-x", "--", "two words"]
    ours = under_thalweg(tmp_path, source, *arguments, name="work/script.py")
    pythons = run(tmp_path, "work/script.py", *arguments)
    assert (ours.returncode, ours.stdout) == (1, pythons.stdout)
    assert ours.stderr == pythons.stderr + "thalweg: this process called none of SciPy's minimisers.\n"


def test_the_summary_is_short_and_gives_reasons(tmp_path):
    source = """
        import os, sys
        import scipy.optimize
        from scipy.optimize import brentq, minimize_scalar

        def outside(x):
            return (x - 1) ** 2 + 0 * os.getpid()

        for _ in range(300):
            minimize_scalar(outside)
        inner = lambda x: (brentq(lambda y: y**3 - x[0], -5, 5) - 1.5) ** 2
        print(scipy.optimize.minimize(inner, [1.0]).x.round(4))
        exec(compile("minimize_scalar(lambda x: x * x)", "odd\\x1b[2J.py", "exec"))
        sys.exit(7)
    """
    done = under_thalweg(tmp_path, source)
    assert (done.returncode, done.stdout) == (7, "[3.375]\n")
    assert done.stderr.splitlines() == [
        "thalweg: 2 of 302 calls compiled.",
        "  script.py:10 minimize_scalar, 300 calls: SciPy's method, not compiled",
        f"    script.py:7 calls {os.getpid.__module__}.getpid, which can't be compiled.",
        "  script.py:12 minimize, 1 call: Thalweg's method, compiled",
        "  odd\\x1b[2J.py:1 minimize_scalar, 1 call: SciPy's method, compiled",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["def f(:", "raise SystemExit('why')", "import sys; sys.stderr.close()"])
def test_odd_endings_are_pythons(tmp_path, source):
    ours, pythons = under_thalweg(tmp_path, source), run(tmp_path, "script.py")
    assert (ours.returncode, ours.stderr.partition("thalweg:")[0]) == (pythons.returncode, pythons.stderr)


@pytest.mark.slow
def test_the_extension_swaps_what_a_notebook_has_imported_and_puts_it_back(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "from scipy.optimize import minimize",
        "%load_ext thalweg",
        "print(minimize.__module__, minimize(lambda x: (x[0] - 2) ** 2, [0.0]).x)",
        "%unload_ext thalweg",
        "print(minimize.__module__); _ = minimize(lambda x: x[0] ** 2, [1.0])",
    ]
    source = f"""
        from IPython import InteractiveShell
        from traitlets.config import Config

        shell = InteractiveShell.instance(ipython_dir=".", config=Config(HistoryManager={{"enabled": False}}))
        for cell in {cells!r}:
            shell.run_cell(cell).raise_error()
    """
    done = run(tmp_path, "-c", textwrap.dedent(source))
    assert done.stdout == "thalweg.compat.scipy [2.]\nscipy.optimize._minimize\n"
    heading, row = done.stderr.splitlines()
    assert heading == "thalweg: 1 of 1 call compiled." and row.endswith("Thalweg's method, compiled")


@pytest.mark.slow
def test_workers_that_cannot_be_sent_the_cost_are_scipys(tmp_path):
    source = """
        import sqlite3
        from scipy.optimize import differential_evolution

        database = sqlite3.connect(":memory:")

        def cost(x):
            return database.execute("select 1 + abs(? - 1)", [x[0]]).fetchone()[0]

        if __name__ == "__main__":
            found = differential_evolution(cost, [(-5, 5)], workers=2, updating="deferred", seed=0)
            print(round(found.x[0], 1))
    """
    ours = under_thalweg(tmp_path, source)
    assert ours.stdout == "1.0\n" and "SciPy's method" in ours.stderr
