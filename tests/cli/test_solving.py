"""The commands search and minimize, as a shell runs them."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from thalweg import Result
from thalweg.cli.main import main

FILE = """
import numpy as np

bounds = [(-5, 5)] * 2
args = (1.5,)

def cost(x, centre):
    return np.sum((x - centre) ** 2)

def named(p, centre):
    return (p["a"] - centre) ** 2 + np.log(p["b"]) ** 2

def chatty(x, centre):
    silence = print("hello")
    return silence or cost(x, centre)

def broken(x, centre):
    return cost(x, centre) if x[0] < 4 else {}["missing"]

def silent(x, centre):
    pass

if __name__ == "__main__":
    raise SystemExit("the main block ran")
"""


@pytest.fixture
def thalweg(tmp_path, monkeypatch):
    (tmp_path / "fit.py").write_text(FILE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


def test_a_summary_for_people(thalweg):
    run = thalweg("search fit.py --seed 1")
    assert run.exit_code == 0
    assert "CONVERGED" in run.stdout and "[1.5, 1.5]" in run.stdout and "compiled" in run.stdout


@pytest.mark.parametrize(
    ("line", "x"),
    [
        ("search fit.py:chatty", [1.5, 1.5]),
        ("search fit.py -b -1:1 -d 3", [1, 1, 1]),
        ("search fit.py --bounds 0:1,2:3 --no-compile --strategy best1bin", [1, 2]),
        ("search fit.py:named -b a=0:9 -b b=1e-3:1e3:log", {"a": 1.5, "b": 1}),
        ("minimize fit.py --x0 0,0", [1.5, 1.5]),
        ("minimize fit.py --x0 -1,3,0 --bounds :1,2:,: --method bfgs", [1, 2, 1.5]),
    ],
)
def test_json_for_programs(thalweg, line, x):
    run = thalweg(f"{line} --json --save result.json")
    assert run.exit_code == 0, run.stderr
    assert json.loads(run.stdout)["x"] == pytest.approx(x, abs=1e-5)
    assert Result.load("result.json").success


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("search fit.py --max-evaluations 5", 1, "OUT_OF_EVALUATIONS"),
        ("search fit.py:broken --seed 1", 1, "KeyError"),
        ("search fit.py:silent", 2, "returned None"),
        ("search fit.py:chatty --compile", 2, "fit.py:14"),
        ("search nowhere.py", 2, "no file nowhere.py"),
        ("search fit.py:cots", 2, "cost, named"),
        ("search fit.py -b 5:1", 2, "bounds"),
        ("search fit.py -b 1,5", 2, "LOW:HIGH"),
        ("search fit.py -b 0:1,0:1 -d 3", 2, "3 variables"),
        ("search fit.py --strategy best", 2, "best1bin"),
        ("search fit.py --save nowhere/result.json", 2, "folder"),
        ("search fit.py --plot run.doc", 2, ".png"),
        ("search fit.py --workers 2 --scheduler 127.0.0.1:1", 2, "not both"),
        ("minimize fit.py -b 0:,0:", 2, "x0"),
        ("search fit.py:named -b a=0:9", 2, "all 2 ranges"),
        ("minimize fit.py --x0 1,two", 2, "numbers"),
    ],
)
def test_exit_codes_tell_failure_from_misuse(thalweg, line, code, words):
    run = thalweg(line)
    assert (run.exit_code, words in run.output) == (code, True), run.output


@pytest.mark.parametrize(
    ("text", "words"),
    [("def cost(x:\n", "SyntaxError"), ("def a(x): ...\ndef b(x): ...", "a, b"), ("def f(x): ...", "bounds")],
)
def test_a_file_that_is_not_enough_is_misuse(thalweg, tmp_path, text, words):
    (tmp_path / "other.py").write_text(text)
    run = thalweg("search other.py")
    assert (run.exit_code, words in run.output) == (2, True), run.output


def test_a_file_saved_on_windows_still_compiles(thalweg, tmp_path):
    (tmp_path / "my fit.py").write_text("# Größe\n" + FILE, encoding="utf-8-sig", newline="\r\n")
    assert thalweg(["search", "my fit.py", "--compile"]).exit_code == 0


def test_a_cluster_is_reached_by_its_address(thalweg):
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    options["scheduler_kwargs"] = {"dashboard": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster:
        run = thalweg(f"search fit.py --no-compile --target 1e-3 --scheduler {cluster.scheduler_address}")
    assert run.exit_code == 0 and "2 workers" in run.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signal for one process.")
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_saves_the_checkpoint(thalweg, tmp_path, stop, code):
    slow = "def slow(x, c): open('log', 'a').write('.'); time.sleep(0.01); return cost(x, c)\nimport time"
    (tmp_path / "fit.py").write_text(FILE + slow)
    line = "search fit.py:slow --agree 0 --checkpoint run.ckpt --json"
    process = subprocess.Popen([sys.executable, "-m", "thalweg", *line.split()], stdout=subprocess.PIPE)
    while process.poll() is None and not (
        (tmp_path / "log").exists() and (tmp_path / "log").stat().st_size > 5
    ):
        time.sleep(0.01)
    process.send_signal(stop)
    stopped = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, stopped["status"]) == (code, "INTERRUPTED")
    resumed = json.loads(thalweg(f"{line} --max-evaluations {stopped['nfev']}").stdout)
    assert (resumed["fun"], resumed["seed"]) == (stopped["fun"], stopped["seed"])


NAMED = """
bounds = {"a": (0, 9), "b": (1e-3, 1e3, "log")}
x, y = [0.0, 1.0, 2.0, 3.0], [-1.0, 1.0, 3.0, 5.0]

def cost(p):
    return (p["a"] - 4) ** 2 + (p["b"] - 2) ** 2
"""


@pytest.mark.parametrize(
    ("flags", "x"),
    [
        ("search -b a=0:3", [3, 2]),
        ("search -b 0:3,0:1", [3, 1]),
        ("search --x0 a=1,b=1", [4, 2]),
        ("minimize", [4, 2]),
        ("minimize --x0 1,1", [4, 2]),
        ("minimize --x0 b=7 -b b=5:", [4, 5]),
        ("minimize -b b=3:5", [4, 3]),
    ],
)
def test_flags_change_only_the_variables_that_they_name(thalweg, tmp_path, flags, x):
    (tmp_path / "named.py").write_text(NAMED)
    found = json.loads(thalweg(f"{flags} named.py --json --no-compile").stdout)["x"]
    assert found == pytest.approx(dict(zip("ab", x, strict=True)), abs=1e-5)


def test_a_misspelt_variable_is_misuse(thalweg, tmp_path):
    (tmp_path / "named.py").write_text(NAMED)
    outcome = thalweg("search named.py -b c=0:1")
    assert outcome.exit_code == 2 and "a, b" in outcome.output


def test_a_fit_keeps_the_files_other_bounds(thalweg, tmp_path):
    model = 'import numpy as np\nx = np.array(x)\nbounds["b"] = (0, 9)\nmodel = lambda x, a, b: a * x + b'
    (tmp_path / "named.py").write_text(NAMED + model)
    assert json.loads(thalweg("fit named.py -b a=0:3 --json").stdout)["x"] == pytest.approx([11 / 7, 0])


def test_the_example_can_be_minimized(thalweg):
    example = Path(__file__).parents[2] / "examples" / "curve_fit.py"
    found = json.loads(thalweg(["minimize", str(example), "--x0", "frequency=3.6", "--json"]).stdout)
    assert found["success"] and found["x"]["frequency"] == pytest.approx(3.7, abs=0.02)


def test_the_example_can_be_searched(thalweg):
    example = Path(__file__).parents[2] / "examples" / "curve_fit.py"
    found = json.loads(thalweg(["search", str(example), "--seed", "0", "--json"]).stdout)
    assert found["success"] and found["x"]["frequency"] == pytest.approx(3.7, abs=0.02)
