"""Workers solve the problem that the caller has now, and outlive neither a time limit nor their parent."""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import thalweg
from tests.solvers.test_workers import client, processes  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]

MODEL = """
import dataclasses, enum, functools, os, threading

TARGET, TABLE, SCRATCH = 1.0, {"target": 1.0, "lock": threading.Lock()}, None

class Base:
    level = 1.0

@dataclasses.dataclass
class Model(Base):
    def target(self):
        return super().level

class Mode(enum.Enum):
    FAST = [1.0]

@functools.cache
def cached():
    return TARGET

def locked(function):
    lock = threading.Lock()
    @functools.wraps(function)
    def wrapper():
        with lock:
            return function()
    return wrapper

def target(level=None):
    return level or TARGET

@locked
def guarded():
    return TARGET

def from_scratch():
    return SCRATCH

def lazily():
    import state_model_parts
    return state_model_parts.TARGET
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture
def write(folder, monkeypatch):
    """Writes a module, and imports it anew."""
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # So that the pool is kept from one test to the next.
    names = set()

    def write(name, text, load=True):
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
        names.add(name)
        importlib.invalidate_caches()
        if load:
            return (
                importlib.reload(sys.modules[name]) if name in sys.modules else importlib.import_module(name)
            )

    yield write
    for name in names:
        sys.modules.pop(name, None)
    os.environ["PYTEST_CURRENT_TEST"] = ""


@pytest.fixture(params=["count", "executor", "dask"])
def workers(request):
    fixture = {"executor": "processes", "dask": "client"}.get(request.param)
    return request.getfixturevalue(fixture) if fixture else 2


def seen_by(workers, read, batch=False):
    """The number that `read` gives in the workers."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)
    options = {"batch": (np.zeros(3),)} if batch else {}
    result = thalweg.search(
        lambda x, *_: read(), [(0, 1)], workers=workers, compile=False, max_evaluations=4, **options
    )
    assert result.plan.workers == 2
    return np.unique(result.fun).item()


@pytest.mark.parametrize("batch", [False, True], ids=["single", "batch"])
def test_what_is_set_at_run_time_reaches_the_workers(workers, write, batch):
    model, parts = write("state_model", MODEL), write("state_model_parts", "TARGET = 1.0")
    target, guarded, instance = model.target, model.guarded, model.Model()

    def read():
        model.SCRATCH = 10.0  # The function that reads it must share the module's globals.
        held = model.TABLE["target"] + instance.target() + model.Mode.FAST.value[0]
        return target() + guarded() + held + model.cached() + model.lazily() + model.from_scratch()

    for level in (2.0, 3.0):
        model.TARGET = model.TABLE["target"] = model.Base.level = parts.TARGET = level
        model.Mode.FAST.value[0] = level
        model.cached.cache_clear()
        assert seen_by(workers, read, batch) == 7 * level + 10
    target.__defaults__ = (7.0,)
    model.Model.target = lambda self: 5.0
    del model.TABLE
    assert seen_by(workers, lambda: target() + instance.target() + hasattr(model, "TABLE"), batch) == 12


def test_workers_run_the_code_that_the_caller_has_loaded(workers, write):
    model = write("state_model", "def target(): return 1.0")
    assert seen_by(workers, lambda: model.target()) == 1
    write("state_model", "class New:\n    level = 2.0\ndef target(): return New.level")
    assert seen_by(workers, lambda: model.target()) == 2
    write("state_model", "class New:\n    level = 30.0\ndef target(): return -New.level", load=False)
    assert seen_by(workers, lambda: model.target()) == 2


def test_an_edit_to_a_module_that_only_workers_import_is_seen(workers, write):
    model = write("state_model", MODEL)
    for level in (2, 30):
        write("state_model_parts", f"TARGET = {level}", load=False)
        assert seen_by(workers, model.lazily) == level


def test_workers_get_the_folder_and_the_environment(workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THALWEG_TEST_LEVEL", "2")
    Path("level").write_text("5")
    assert (
        seen_by(workers, lambda: float(Path("level").read_text()) + int(os.environ["THALWEG_TEST_LEVEL"]))
        == 7
    )
    if workers != 2:  # They are someone else's, and are left as they were.
        assert workers.submit(os.getenv, "THALWEG_TEST_LEVEL").result() is None
        assert workers.submit(os.getcwd).result() != str(tmp_path)


def test_workers_get_numpys_error_settings(workers):
    def read():
        return float(np.geterr()["divide"] == "raise")

    with np.errstate(divide="raise"), ThreadPoolExecutor(2) as threads:
        assert seen_by(workers, read) == seen_by(threads, read) == 1


@pytest.mark.parametrize("batch", [False, True], ids=["single", "batch"])
def test_a_difference_that_cannot_be_sent_is_noticed(workers, write, batch):
    model = write("state_handle", "import threading\nHANDLE = threading.local()")

    def read():
        return getattr(model.HANDLE, "level", 1.0)

    assert seen_by(workers, read, batch) == 1
    model.HANDLE.level = 1.001
    with pytest.raises(RuntimeError, match=r"another problem.*state_handle\.HANDLE") as caught:
        seen_by(workers, read, batch)
    assert not np.any(caught.value.result.nfev)


def test_noise_is_not_taken_for_a_difference(write):
    model = write("state_handle", "import threading\nHANDLE = threading.local()")

    def cost(x):
        return getattr(model.HANDLE, "level", 1.0) + np.random.default_rng().normal()

    for _ in range(10):
        assert thalweg.search(cost, [(0, 1)], workers=2, max_evaluations=40).nfev == 40


def test_a_changed_setting_of_an_installed_package_is_noticed(processes, tmp_path, monkeypatch):  # noqa: F811
    installed = tmp_path / "site-packages"
    installed.mkdir()
    (installed / "state_library.py").write_text("LEVEL = 1.0\ndef level(): return LEVEL\n")
    monkeypatch.syspath_prepend(installed)
    library = importlib.import_module("state_library")
    monkeypatch.setitem(sys.modules, "state_library", library)
    assert seen_by(2, library.level) == 1
    library.LEVEL = 2.0
    with pytest.raises(RuntimeError, match="settings of state_library"):
        seen_by(2, library.level)


def test_what_an_initializer_prepared_is_kept(write):
    model = write("state_prepared", "DATA = {}\ndef prepare(): DATA['level'] = 4.0")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), model.prepare) as executor:
        assert seen_by(executor, lambda: model.DATA["level"]) == 4


def test_a_global_that_cannot_be_unpickled_does_no_harm(write):
    model = write(
        "state_odd", "class Odd(Exception):\n    def __init__(self, *, a): pass\nODD, LEVEL = Odd(a=1), 3"
    )
    assert seen_by(2, lambda: model.LEVEL) == 3


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(holds):
    for _ in range(600):
        if holds():
            return True
        time.sleep(0.1)
    return False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize("batch", [None, (np.arange(8.0),)], ids=["single", "batch"])
def test_a_time_limit_ends_a_call_whose_worker_hangs(tmp_path, batch):
    def cost(x, row=None):
        if abs(x[0] - 1) < 1e-3 and row in (None, 7):
            (tmp_path / str(os.getpid())).touch()
            time.sleep(1000)
        return (x[0] - 1) ** 2

    thalweg.search(lambda x: 0.0, [(0, 1)], workers=2, compile=False, max_evaluations=8)  # Starts them.
    result = thalweg.search(cost, [(-5, 5)], workers=2, batch=batch, max_seconds=3, seed=0)
    if batch is None:
        assert result.status == thalweg.Status.OUT_OF_TIME
        assert result.fun == (result.x[0] - 1) ** 2 < 1
    else:
        assert (result.fun[:7] < 1e-6).all() and not result.success[7]
    hung = [path.name for path in tmp_path.iterdir()]
    assert hung and wait_until(lambda: not any(map(is_alive, hung)))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_busy_workers_die_with_their_parent(tmp_path):
    script = f"""
        import itertools, os, pathlib, thalweg
        def cost(x):
            pathlib.Path({str(tmp_path)!r}, str(os.getpid())).touch()
            return sum(itertools.repeat(0, 10**11))  # It never lets another thread run.
        thalweg.search(cost, [(0, 1)], workers=2)
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)], stderr=subprocess.DEVNULL
    ) as parent:
        began = wait_until(lambda: len(os.listdir(tmp_path)) == 2)
        parent.kill()
    have_died = wait_until(lambda: not any(map(is_alive, os.listdir(tmp_path))))
    for pid in filter(is_alive, os.listdir(tmp_path)):
        os.kill(int(pid), signal.SIGKILL)
    assert began and have_died


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_forked_child_has_workers_of_its_own():
    script = """
        import multiprocessing, os, sys, thalweg
        def solve():
            options = dict(workers=2, compile=False, max_evaluations=60, seed=0)
            print(thalweg.search(lambda x: x @ x, [(-5, 5)], **options).nfev, flush=True)
        solve()
        if os.fork() == 0:
            solve()
            sys.exit()
        assert os.wait()[1] == 0
        child = multiprocessing.get_context("fork").Process(target=solve)
        child.start()
        child.join()
        solve()
    """
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", textwrap.dedent(script)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=50)
    assert (ended.stdout.split(), ended.stderr) == (["60"] * 4, "")


@pytest.mark.skipif(sys.platform == "win32", reason="loads the C library by its default handle")
def test_a_module_that_holds_a_c_library_is_sent_without_it(write):
    model = write("state_c", "import ctypes\nC, LEVEL = ctypes.CDLL(None), 1\ndef f(): return C.abs(LEVEL)")
    model.LEVEL = -3
    assert seen_by(2, model.f) == 3
