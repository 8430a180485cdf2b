"""A stand-in for CuPy and two cards, which runs Thalweg's CUDA source on the CPU through c/emulator.h."""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np

from thalweg.devices import catalog

HEADER = Path(__file__).with_name("c") / "emulator.h"
PROPERTIES = {
    "name": b"Emulator",
    "totalGlobalMem": 2**31,
    "maxThreadsPerBlock": 1024,
    "multiProcessorCount": 2,
    "major": 9,
    "minor": 0,
}
BLOCKS_PER_UNIT = 8
GUARD_BYTES, POISON = 256, 0xA5


class Launched(NamedTuple):
    """The counts are summed over the blocks."""

    name: str
    source: Path
    blocks: int
    threads: int
    barriers: int
    warp_syncs: int
    shuffles: int


class CudaError(RuntimeError):
    status = 2  # Out of memory.


class Emulator:
    """`cuda` has the names of cupy.cuda that Thalweg uses."""

    def __init__(self, folder):
        self.folder, self.reverse, self.free = folder, False, PROPERTIES["totalGlobalMem"]
        self.allocations = {}  # By address.
        self.launches = []
        self.context, self.opened = 0, set()  # A card's context is its number plus 1.
        runtime = SimpleNamespace(
            getDeviceCount=lambda: 2,
            getDeviceProperties=lambda number: PROPERTIES,
            setDevice=self._set_device,
            memGetInfo=lambda: (self.free, PROPERTIES["totalGlobalMem"]),
            malloc=self._allocate,
            free=self._release,
            memcpy=self._copy,
            memcpyHostToDevice=1,
            memcpyDeviceToHost=2,
            CUDARuntimeError=CudaError,
        )
        driver = SimpleNamespace(
            ctxGetCurrent=lambda: self.context,
            ctxSetCurrent=lambda context: setattr(self, "context", context),
            occupancyMaxActiveBlocksPerMultiprocessor=lambda function, threads, shared: BLOCKS_PER_UNIT,
            CUDADriverError=CudaError,
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            driver=driver,
            nvrtc=SimpleNamespace(getVersion=lambda: (0, 0)),
            compiler=SimpleNamespace(
                compile_using_nvrtc=self._compile, CompileException=subprocess.CalledProcessError
            ),
            Module=lambda: Module(self),
            Stream=SimpleNamespace(null=None),
        )

    def _set_device(self, number):
        self.context = number + 1
        self.opened.add(number)

    def use_context(self):
        """CUDA opens card 0 for a call that finds no context."""
        self._set_device(max(self.context - 1, 0))

    def _allocate(self, size):
        self.use_context()
        if size > self.free:
            raise CudaError("cudaErrorMemoryAllocation")
        memory = np.full(size + GUARD_BYTES, POISON, np.uint8)
        self.allocations[memory.ctypes.data], self.free = memory, self.free - size
        return memory.ctypes.data

    def _release(self, address):
        self.use_context()
        self.free += len(self.allocations.pop(address)) - GUARD_BYTES

    def _copy(self, target, source, size, direction):
        self.use_context()
        first = target if direction == self.cuda.runtime.memcpyHostToDevice else source
        spans = [
            (start, start + len(memory) - GUARD_BYTES) for start, memory in self.allocations.copy().items()
        ]
        assert any(start <= first and first + size <= end for start, end in spans), "A copy is out of bounds."
        ctypes.memmove(target, source, size)

    def _compile(self, source, options):
        path = self.folder / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.cu"
        path.write_text(source, encoding="ascii")  # As CuPy does, under NVRTC 12.0.
        name, library = re.search(r"KERNEL (thalweg_\w+)", source)[1], path.with_suffix(".so")
        flags = ["-std=c++17", "-O0", "-w", "-ffp-contract=off", "-shared", "-fPIC", "-x", "c++"]
        subprocess.run(
            ["g++", *flags, f'-DSOURCE="{path}"', f"-DNAME={name}", HEADER, "-o", library], check=True
        )
        return bytes(library), None

    @contextmanager
    def installed(self):
        """As CuPy, with its folder as the cache."""
        with (
            mock.patch.dict(os.environ, THALWEG_CACHE_DIR=str(self.folder)),
            mock.patch.object(catalog, "listing", cache(catalog.listing.__wrapped__)),
        ):
            before, sys.modules["cupy"] = sys.modules.get("cupy"), self
            try:
                yield self
            finally:
                del sys.modules["cupy"]
                sys.modules.update({"cupy": before} if before else {})


class Module:
    """It has one function, and serves as that too."""

    ptr = 0

    def __init__(self, emulator):
        self._emulator = emulator

    def load(self, binary):
        self._source = Path(binary.decode()).with_suffix(".cu")
        self._launch = ctypes.CDLL(binary.decode()).launch
        self._launch.restype = ctypes.c_char_p

    def get_function(self, name):
        self._name = name
        return self

    def __call__(self, grid, block, arguments, stream):
        emulator = self._emulator
        emulator.use_context()
        assert all(type(argument) in (np.int64, np.uint64) for argument in arguments)
        cells = [np.array([argument]) for argument in arguments]
        pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        meetings = (ctypes.c_long * 4)()
        fault = self._launch(*grid, *block, pointers, len(cells), emulator.reverse, meetings)
        emulator.launches.append(Launched(self._name, self._source, *grid, *block, *meetings[:3]))
        assert fault is None, fault
        for memory in emulator.allocations.copy().values():
            assert (memory[-GUARD_BYTES:] == POISON).all(), "A kernel wrote past the end of a buffer."
