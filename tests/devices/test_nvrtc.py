"""The CUDA source, compiled for an H100 through CuPy with no card at hand.

THALWEG_OLDEST_CUDA names a folder that also has CuPy for CUDA 12 and NVRTC 12.0: see .ci/run.
"""

import os
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pytest

import thalweg
from benchmarks import device_solves
from tests.devices import costs
from tests.devices.emulator import Emulator
from tests.devices.support import output_of, python, source_in_form
from thalweg.compiler.program import build_program
from thalweg.devices import catalog
from thalweg.devices.cuda import CudaDevice
from thalweg.devices.sources import assemble

pytestmark = pytest.mark.slow

# Between them they have each stepper that runs on a device, teams of a lane and of a warp, and both dtypes.
STEPPERS = [
    device_solves.batch_of_searches,
    device_solves.batch_of_larger_descents,
    device_solves.batch_of_constrained_descents,
    device_solves.batch_of_local_fits_in_float32,
]


@pytest.fixture(params=["newest", "12.0"])
def compile_for_sm_90(request, tmp_path):
    """Call it with pairs of a kernel's name and its source."""
    environment = {"LC_CTYPE": "C.UTF-8"}
    if request.param == "12.0":
        if not (folder := os.environ.get("THALWEG_OLDEST_CUDA")):
            pytest.skip("Needs THALWEG_OLDEST_CUDA.")
        path = os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")])
        environment |= {"PRELOAD_NVRTC": folder, "PYTHONPATH": path}
    elif not find_spec("cupy"):
        pytest.skip("Needs CuPy and NVRTC.")

    def compile_all(sources):
        for number, (name, source) in enumerate(sources):
            (tmp_path / f"{number}.{name}.cu").write_text(source, encoding="utf-8")
        output = output_of(python("-m", "tests.devices.nvrtc", *tmp_path.iterdir(), **environment))
        assert request.param in ("newest", output.split()[-1])

    return compile_all


class Caught(Exception):
    pass


@pytest.mark.parametrize("solve", STEPPERS)
def test_a_stepper_and_its_cost(compile_for_sm_90, solve, monkeypatch):
    def catch(source, name, team_size):
        sources.append((name, source))
        if name == "thalweg_evaluate":
            raise Caught

    sources, card = [], CudaDevice(Emulator(None), 0, (0, 0))
    monkeypatch.setattr(card, "team_kernel", catch)
    monkeypatch.setattr(catalog, "open_device", lambda *_: card)
    with suppress(Caught):
        solve(2, device="cuda")
    assert len(sources) == 2
    compile_for_sm_90(sources)


def test_the_probe_the_forms_of_each_cost_and_a_source_that_stands_alone(compile_for_sm_90):
    sources = [
        ("thalweg_probe", assemble("device/probe.h", THALWEG_FLOAT32="", THALWEG_NARROW="")),
        ("thalweg_probe", assemble("device/probe.h")),
        ("evaluate", thalweg.compile(costs.newton, [0.5, 0.7]).source("cuda")),
    ]
    for fun, size in costs.SHAPES:
        for by_team, dtype in ((False, np.float64), (True, np.float32)):
            program = build_program(fun, np.ones(size), dtype=dtype)
            sources.append(("thalweg_evaluate", source_in_form(program, "cuda", 32, by_team)[0]))
    for fun, size in ((costs.regression, 20), (costs.gather, 20)):
        source = source_in_form(build_program(fun, np.ones(size)), "cuda", 64, by_team=True, parts=2)[0]
        sources.append(("thalweg_evaluate", source))
    compile_for_sm_90(sources)


def test_the_emulator_stands_for_names_that_cupy_has():
    real = pytest.importorskip("cupy").cuda
    for name, part in vars(Emulator(None).cuda).items():
        assert all(hasattr(getattr(real, name), member) for member in vars(part)), name
    assert hasattr(real.Function, "ptr") and (
        real.runtime.memcpyHostToDevice,
        real.runtime.memcpyDeviceToHost,
    ) == (1, 2)
