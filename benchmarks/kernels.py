"""The CUDA kernels as NVRTC builds them for sm_90, and the barriers that they cross. It needs no card.

These are figures of the code, and none is a speed. The solves run on the tests' emulator, which needs g++.
"""

import re
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import thalweg
from benchmarks import device_solves
from benchmarks.batches import make_starts, rosenbrock
from benchmarks.common import print_table
from benchmarks.gpu import name_of
from tests.devices.emulator import Emulator
from thalweg.devices.cuda import OPTIONS
from thalweg.machine import usable_cores

PROBLEMS = 32
ROLES = {"thalweg_advance": "Solver, built once", "thalweg_evaluate": "Cost"}
BUILT = [
    device_solves.batch_of_local_fits_in_float32,
    device_solves.batch_of_global_fits,
    device_solves.batch_of_descents,
    device_solves.batch_of_searches,
]


def descent_in_ten_variables(count, **place):
    return thalweg.minimize(rosenbrock, make_starts(1)[0], **place)


def build(source):
    """CPU seconds, registers, and the bytes of spills and of stack, with the options that users get."""
    from cupy.cuda import nvrtc

    nvrtc.getVersion()  # Loads it.
    program, began = nvrtc.createProgram(source, "kernel.cu", (), ()), time.process_time()
    nvrtc.compileProgram(program, (*OPTIONS, "-arch=sm_90", "--ptxas-options=-v"))
    seconds, log = time.process_time() - began, nvrtc.getProgramLog(program)
    registers, spills, stack = (
        [int(number) for number in re.findall(rf"(\d+) {what}", log)]
        for what in ("registers", "bytes spill stores", "bytes (?:stack frame|cumulative stack)")
    )
    return f"{seconds:.1f}", max(registers), sum(spills), max(stack)


def emulate(solves):
    """A row of counts for each solve; and by solve, the source of each of its kernels."""
    rows, sources = [], {}
    with tempfile.TemporaryDirectory() as folder, Emulator(Path(folder)).installed() as cards:
        for solve in solves:
            cards.launches.clear()
            result = solve(PROBLEMS, device="cuda", progress=False)
            launches = [launch for launch in cards.launches if launch.name in ROLES]
            meetings = np.sum([(each.barriers, each.warp_syncs, each.shuffles) for each in launches], axis=0)
            counts = [np.mean(result.nfev), *(meetings / np.size(result.fun))]
            rows.append([name_of(solve), result.plan.team_size, *(f"{count:,.0f}" for count in counts)])
            files = {launch.name: launch.source for launch in launches}
            sources[solve] = {name: files[name].read_text() for name in ROLES}
    return rows, sources


def builds(sources):
    kernels = [(solve, name, text) for solve, texts in sources.items() for name, text in texts.items()]
    texts = sorted({text for *_, text in kernels}, key=len, reverse=True)
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        figures = dict(zip(texts, pool.map(build, texts), strict=True))
    return [[name_of(solve), ROLES[name], *figures[text]] for solve, name, text in kernels]


def main(quick):
    if not (shutil.which("g++") and find_spec("cupy")):
        print("\nThis needs g++, CuPy and NVRTC.")
        return
    solves = BUILT[:1] if quick else BUILT
    rows, sources = emulate([*solves, descent_in_ten_variables])
    print_table(
        ["For each problem of", "Solver's lanes", "Evaluations", "Barriers", "Warp syncs", "Shuffles"], rows
    )
    print_table(
        ["Solve", "Kernel", "Build, CPU s", "Registers", "Spills, bytes", "Stack, bytes"],
        builds({solve: sources[solve] for solve in solves}),
    )
