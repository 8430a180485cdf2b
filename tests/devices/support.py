"""Runs a compiled program on a device at given points, with no stepper."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from thalweg.compiler.backends.c import staged_form
from thalweg.compiler.backends.c.dialects import DIALECTS
from thalweg.compiler.backends.c.lane_form import FormOptions, LaneForm
from thalweg.compiler.backends.c.staged_form import StagedForm
from thalweg.compiler.backends.c.team_form import TeamForm
from thalweg.driver import job
from thalweg.engine.declarations import c_type
from thalweg.engine.host import ASK_COST, ASK_GRADIENT
from thalweg.engine.kinds import layouts
from thalweg.evaluators.native import Programs
from thalweg.runners.code import Code, DataBuffer, Rendered, compiled_routines, name_of
from thalweg.runners.kernels import evaluate_source
from thalweg.runners.resident import SLOT

ROOT = Path(__file__).resolve().parents[2]
TEAMS = 3


def source_in_form(program, dialect, team_size=1, by_team=False, narrow=False, parts=1):
    """The kernel thalweg_evaluate for the cost, or for its gradient where there is one; and what it needs.

    With `parts`, so many teams share every loop that they can, however short.
    """
    kind = ASK_GRADIENT if program.differentiable else ASK_COST
    (routine,), arrays = compiled_routines(Programs(program), [kind])
    given = routine.kernel, DIALECTS[dialect], FormOptions(name_of(kind), team_size)
    with mock.patch.object(staged_form, "LAUNCH_STEPS", 0):
        staged = StagedForm(*given, parts)
    if staged.parts > 1:
        rendered = Rendered(kind, staged.render(), "STAGES", staged.stages, staged.parts)
    elif by_team:
        rendered = Rendered(kind, TeamForm(*given).render(), "TEAM")
    else:
        rendered = Rendered(kind, LaneForm(*given).render(), "LANE")
    code = Code.of((rendered,), team_size)
    return evaluate_source(SimpleNamespace(dtype=program.dtype, narrow=narrow), code), kind, code, arrays


def evaluate(device, program, points, team_size=1, by_team=False, parts=1):
    """Values, gradients (None if there are none), and whether Python would raise at any point."""
    points = np.asarray(points, program.dtype)
    narrow = not device.info.has_float64
    source, kind, code, arrays = source_in_form(program, device.dialect, team_size, by_team, narrow, parts)
    layout = np.dtype(
        [
            ("ledger", c_type("Ledger", program.dtype, narrow)),
            ("points", program.dtype, points.shape),
            ("values", program.dtype, len(points)),
            ("gradients", program.dtype, points.shape),
        ],
        align=True,
    )
    record, slot = np.zeros(1, layout), np.zeros(1, SLOT)
    offsets = [layout.fields[name][1] for name in ("points", "values", "gradients")]
    record["ledger"]["request"] = (kind, len(points), *offsets)
    record["ledger"]["granted"], record["points"] = len(points), points
    slot["kind"], rooms = kind, len(points) if code.stages > 1 else TEAMS
    memory, slot_memory = device.upload(record), device.upload(slot)
    scratch = device.allocate(rooms * code.scratch_bytes + 8)
    workspace = DataBuffer(arrays).upload(device), scratch, code.scratch_bytes, rooms
    kernel = device.kernel(device.program(source), "thalweg_evaluate")
    table = device.upload(np.array(layouts(points.shape[1], 0), np.int64))
    for stage in range(code.stages):
        request = table, len(points), len(points), stage
        device.launch(kernel, TEAMS, team_size, memory, record.nbytes, slot_memory, 1, *request, *workspace)
    device.read(memory, record)
    device.read(slot_memory, slot)
    return (
        record["values"][0],
        record["gradients"][0] if kind == ASK_GRADIENT else None,
        bool(slot["raised"][0]),
    )


def python(*arguments, launcher=(), **environment):
    """Start another interpreter in the repository's root."""
    return subprocess.Popen(
        [*launcher, sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process, seconds=600):
    try:
        output = process.communicate(timeout=seconds)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


@contextmanager
def planned(**fields):
    """Make every plan have these fields."""
    make_plan = job.make_plan

    def changed(*arguments, **options):
        return replace(make_plan(*arguments, **options), **fields)

    with mock.patch.object(job, "make_plan", changed):
        yield


def kernel_source(body, data="char", real="double", before=""):
    """A user's kernel in which `x` is member `n`. The body is on the source's fifth line."""
    return (
        f"{before} __kernel void eval(__constant {real} *population, __global {real} *costs,\n"
        f"    unsigned num_pop, unsigned num_attr, __constant {data} *data, __local {real} *scratch) {{\n"
        "    const size_t n = get_global_id(0);\n"
        f"    __constant {real} *x = population + n * num_attr;\n"
        f"    {body}\n"
        "}\n"
    )


BOWL = "costs[n] = (x[0] - 1) * (x[0] - 1) + (x[1] - 1) * (x[1] - 1);"
BOX = [(-5, 5)] * 2
