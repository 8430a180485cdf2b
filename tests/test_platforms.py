"""What differs between operating systems. .ci/platforms runs these on each."""

import ctypes
import json
import os
import runpy
import select
import subprocess
import sys
import textwrap
import threading
import time
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

import thalweg
from thalweg import machine
from thalweg.compat.diffevocl import library
from thalweg.driver.checkpoints.file import write_checkpoint
from thalweg.storage import write_atomically
from thalweg.workers.user_modules import kind_of

COMMAND = [sys.executable, "-m", "thalweg"]
# A console or a process group of its own, so that its Ctrl-C reaches nothing else.
APART = {"creationflags": subprocess.CREATE_NO_WINDOW} if os.name == "nt" else {"start_new_session": True}


def test_the_memory_is_plausible():
    assert 2**28 < machine.memory_limit() < 2**48


def test_the_standard_librarys_extensions_are_not_the_users():
    assert kind_of(select) is None


def test_a_file_is_replaced_though_a_reader_has_it_open_for_a_moment(tmp_path):
    path = tmp_path / "größe 測定.json"
    path.write_bytes(b"old")
    closing = threading.Timer(0.05, path.open("rb").close)
    closing.start()
    write_atomically(path, b"new\n")
    closing.join()
    assert path.read_bytes() == b"new\n" and os.listdir(tmp_path) == [path.name]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # From zipfile's own object.
def test_ctrl_c_while_a_checkpoint_is_compressed_is_still_ctrl_c(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    def arrays():
        monkeypatch.setattr(zlib, "compressobj", interrupted)
        yield "x", np.zeros(3)

    with pytest.raises(KeyboardInterrupt):
        write_checkpoint(tmp_path / "run.ckpt", {}, SimpleNamespace(items=arrays))
    assert not os.listdir(tmp_path)


def test_libdiffevo_evolves_and_explains_a_failure(capfd):
    params = library.CParams(100, 30, 2, 0, 2, 0.6, 0.9)
    best, _ = library.evolve(params, 1, lambda points: np.sum((points - 1) ** 2, axis=1))
    assert best == pytest.approx([1, 1], abs=1e-4)
    solve, numbers = ctypes.CDLL(str(library.library_path())).diffevo_solve, (ctypes.c_double * 2)()
    assert solve(b"missing.cl", ctypes.byref(params), numbers, numbers) == -1
    assert "missing.cl can't be opened: No such file" in capfd.readouterr().err


def test_a_cost_whose_frame_is_many_pages_of_the_stack(tmp_path):
    """Windows grows a stack only through probes. Every term here is kept until the last has been made."""
    lines = ["def cost(x):", "t0 = x[0]", *(f"t{k + 1} = abs(t{k} - {k}) * 0.9" for k in range(600))]
    lines += ["total = t600", *(f"total = abs(total - t{k}) * 0.9" for k in range(600)), "return total"]
    (tmp_path / "tall.py").write_text("\n    ".join(lines))
    cost = runpy.run_path(str(tmp_path / "tall.py"))["cost"]
    result = thalweg.search(cost, [(0, 5)], seed=1, max_evaluations=16, compile=True, device="cpu")
    assert result.fun == pytest.approx(cost(result.x), rel=1e-12)


@pytest.mark.slow
def test_a_name_that_the_output_cannot_encode_loses_no_result(tmp_path):
    problem = tmp_path / "my τ fits" / "decay.py"
    problem.parent.mkdir()
    problem.write_text("x, y = [0, 1, 2], [1, 3, 5.1]\ndef model(t, τ, c): return τ * t + c\n", "utf-8")
    line, saved = ["fit", problem, "--compile", "--save"], problem.with_suffix(".json")
    output = subprocess.check_output(
        [*COMMAND, *line, saved], env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert rb"\u03c4" in output
    assert thalweg.Fit.load(saved).params["τ"] == pytest.approx(2.05)


@pytest.mark.slow
def test_ctrl_c_at_a_terminal_stops_the_workers_and_saves_the_checkpoint(tmp_path):
    problem = """
        import contextlib, glob, os, signal, time
        bounds = [(-5, 5)] * 2
        def cost(x):
            time.sleep(0.01)
            open(f"worker {os.getpid()}", "w").close()
            if x @ x < 0.01 and len(glob.glob("worker *")) >= 2:
                with contextlib.suppress(FileExistsError), open("pressed", "x"):
                    os.kill(0, getattr(signal, "CTRL_C_EVENT", signal.SIGINT))  # To its console or group.
            return x @ x
    """
    (tmp_path / "slow.py").write_text(textwrap.dedent(problem))

    def search(*flags):
        line = [*COMMAND, "search", "slow.py", "--agree=0", "--checkpoint=run.ckpt", "--json", *flags]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=600, **APART)

    ended = search("--workers=2", "--seed=1")
    assert ended.returncode == 130 and "Traceback" not in ended.stderr, ended.stderr
    stopped = json.loads(ended.stdout)
    resumed = json.loads(search(f"--max-evaluations={stopped['nfev']}").stdout)
    assert stopped["status"] == "INTERRUPTED" and resumed["fun"] == stopped["fun"]


@pytest.mark.slow
def test_workers_end_when_their_parent_is_killed(tmp_path):
    script = """
        import time, thalweg
        def cost(x):
            for _ in range(1200):
                with open("beats", "a") as file:
                    file.write(".")
                time.sleep(0.05)
        thalweg.search(cost, [(0, 1)], workers=2, compile=False)
    """
    beats, line = tmp_path / "beats", [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) as parent:
        while parent.poll() is None and not beats.exists():
            time.sleep(0.05)
        parent.kill()

    def is_beating():
        before = beats.stat().st_size
        time.sleep(1)
        return beats.stat().st_size > before

    assert not all(is_beating() for _ in range(20))
