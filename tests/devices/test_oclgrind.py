"""Teams of several lanes, under a simulator that reports races, bad addresses and uninitialised values."""

import shutil
from importlib.util import find_spec

import pytest

from tests.devices.simulated import SCENES
from tests.devices.support import output_of, python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("oclgrind") and find_spec("pyopencl")), reason="Needs Oclgrind."),
]


@pytest.mark.parametrize("scene", [scene.__name__ for scene in SCENES])
def test_oclgrind_reports_nothing(scene, tmp_path):
    log = tmp_path / "log"
    checks = ["--data-races", "--check-api", "--max-errors", "5", "--num-threads", "1", "--log", log]
    if scene != "kernels":  # Oclgrind 21.10 loses track of what the host writes into the middle of a buffer.
        checks.append("--uninitialized")
    launcher = ["oclgrind", *checks]
    output_of(python("-m", "tests.devices.simulated", scene, launcher=launcher, THALWEG_CACHE_DIR=tmp_path))
    assert log.read_text() == ""
