"""OpenCL, through PyOpenCL."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import starmap
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from platformdirs import user_cache_path

from thalweg.devices.device import BuildError, Device, DeviceError, DeviceInfo

if TYPE_CHECKING:
    import pyopencl

DRIVERS = (
    "Install the OpenCL driver of your GPU. For a CPU, use your system's PoCL, or pip install "
    "intel-opencl-rt intel-cmplr-lib-rt."
)
# With AVX-512, Intel's vectoriser (2026.2) miscompiles some subtracting sums. Read as a context is made.
# Without it that driver may crash on sub-groups, which a CPU's teams of one lane never use.
CONTEXT_SETTINGS = {"CL_CONFIG_USE_VECTORIZER": "False"}
# Or PoCL builds again for every size of launch. Read by its own threads, while a kernel runs.
POCL_SETTINGS = {"POCL_WORK_GROUP_SPECIALIZATION": "0"}

_environment = threading.RLock()


@contextmanager
def _driver_settings(settings: dict[str, str]) -> Iterator[None]:
    """Drivers take these only from the environment. Whatever the user has set stands."""
    with _environment:
        added = {name: value for name, value in settings.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]


def _loading_settings() -> dict[str, str]:
    # PoCL fails on a cache that is read-only or damaged, so it gets a fresh one, and ours keeps the binaries.
    private = tempfile.mkdtemp(prefix="thalweg-")
    atexit.register(shutil.rmtree, private, ignore_errors=True)
    settings = {"POCL_CACHE_DIR": private}
    try:
        tempfile.TemporaryFile(dir=user_cache_path("pytools", ensure_exists=True)).close()
    except OSError:  # PyOpenCL can't launch unless it can write there, or keeps no cache for good.
        settings["PYOPENCL_NO_CACHE"] = "1"
    # Intel's wheel puts its driver where no loader looks.
    if (intel := Path(sys.prefix, "lib", "libintelocl.so")).exists():
        settings["OCL_ICD_FILENAMES"] = str(intel)
    return settings


def find() -> list[OpenCLDevice]:
    handles = []
    with _driver_settings(_loading_settings()):
        try:
            import pyopencl as cl
        except ImportError as error:
            raise DeviceError(f"PyOpenCL can't be imported ({error}). Use pip install pyopencl.") from None
        try:
            platforms = cl.get_platforms()
        except cl.Error:
            raise DeviceError(f"No OpenCL driver is installed. {DRIVERS}") from None
        for platform in platforms:
            try:
                handles += platform.get_devices()
            except cl.Error:  # A driver whose hardware is absent.
                continue
    return [OpenCLDevice(cl, handle, number) for number, handle in enumerate(handles)]


class OpenCLDevice(Device):
    dialect = "opencl"

    def __init__(self, cl: ModuleType, handle: pyopencl.Device, number: int) -> None:
        self.cl, self.handle = cl, handle
        kinds = cl.device_type
        info = DeviceInfo(
            spec=f"opencl:{number}",
            name=f"{handle.name.strip()}, {handle.platform.name.strip()}",
            kind="gpu" if handle.type & kinds.GPU else "cpu" if handle.type & kinds.CPU else "other",
            memory_bytes=handle.global_mem_size,
            largest_allocation=handle.max_mem_alloc_size,
            largest_group=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            has_float64="cl_khr_fp64" in handle.extensions.split(),
            compute_units=handle.max_compute_units,
        )
        self.constant_bytes: int = handle.max_constant_buffer_size
        self.local_bytes: int = handle.local_mem_size
        rounds = handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds else []
        self._options += _standard(handle)
        versions = (handle.platform.version, handle.version, handle.driver_version)
        settings = {"PYOPENCL_BUILD_OPTIONS": "", **CONTEXT_SETTINGS}
        options = (self._options, *starmap(os.environ.get, settings.items()))
        self._is_pocl = "Portable Computing Language" in handle.platform.name
        super().__init__(info, repr((info.name, versions, options, _processor(info))))

    @cached_property
    def context(self) -> pyopencl.Context:
        with _driver_settings(CONTEXT_SETTINGS):
            return self.cl.Context([self.handle])

    @cached_property
    def queue(self) -> pyopencl.CommandQueue:
        return self.cl.CommandQueue(self.context)

    def compile(self, source: str, options: Sequence[str]) -> pyopencl.Program:
        """A program straight from its source, past every cache."""
        return self._built(self.cl.Program(self.context, source), options)

    def _built(self, program: pyopencl.Program, options: Sequence[str]) -> pyopencl.Program:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some drivers report every success.
            # A program that has been asked a question bypasses PyOpenCL's cache, and so its lock files.
            program.get_info(self.cl.program_info.NUM_DEVICES)
            try:
                return program.build(list(options))
            except self.cl.Error as error:
                log = program.get_build_info(self.handle, self.cl.program_build_info.LOG)
                raise BuildError(log.strip() or str(error)) from None

    def build(self, source: str) -> tuple[pyopencl.Program, bytes]:
        # Where `wide` is float32, so must the literals be.
        narrow = ["-cl-single-precision-constant"] * ("#define THALWEG_NARROW" in source)
        program = self.compile(source, ["-w", *self._options, *narrow])
        return program, bytes(program.get_info(self.cl.program_info.BINARIES)[0])

    def load(self, binary: bytes) -> pyopencl.Program:
        return self._built(self.cl.Program(self.context, [self.handle], [binary]), [])

    def kernel(self, program: pyopencl.Program, name: str) -> pyopencl.Kernel:
        return self.cl.Kernel(program, name)

    def largest_team(self, kernel: pyopencl.Kernel) -> int:
        largest = kernel.get_work_group_info(self.cl.kernel_work_group_info.WORK_GROUP_SIZE, self.handle)
        return min(largest, self.info.largest_group)

    @contextmanager
    def _using_memory(self) -> Iterator[None]:
        """A driver may put off an allocation until the buffer is first used."""
        try:
            yield
        except self.cl.MemoryError as error:
            raise self.out_of_memory(error) from None

    def allocate(self, size: int) -> pyopencl.Buffer:
        with self._using_memory():
            return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE, size)

    def write(self, buffer: pyopencl.Buffer, array: np.ndarray, offset: int = 0) -> None:
        with self._using_memory():
            self.cl.enqueue_copy(self.queue, buffer, array, dst_offset=offset)

    def read(self, buffer: pyopencl.Buffer, array: np.ndarray, offset: int = 0) -> None:
        self.cl.enqueue_copy(self.queue, array, buffer, src_offset=offset)

    def copy(self, target: pyopencl.Buffer, source: pyopencl.Buffer, offset: int, size: int) -> None:
        """Queue a copy from within one buffer to the start of another."""
        self.cl.enqueue_copy(self.queue, target, source, byte_count=size, src_offset=offset, dst_offset=0)

    def launch(
        self, kernel: pyopencl.Kernel, teams: int, team_size: int, *arguments: pyopencl.Buffer | int
    ) -> None:
        """A `team_size` of 0 launches `teams` lanes, which the driver groups as it likes."""
        for position, argument in enumerate(arguments):
            kernel.set_arg(position, np.int64(argument) if type(argument) is int else argument)
        lanes, group = (teams * team_size, (team_size,)) if team_size else (teams, None)
        with self._using_memory(), _driver_settings(POCL_SETTINGS) if self._is_pocl else nullcontext():
            launched = self.cl.enqueue_nd_range_kernel(self.queue, kernel, (lanes,), group)
            if self._is_pocl:
                launched.wait()


def _standard(handle: pyopencl.Device) -> list[str]:
    """Drivers take a source for OpenCL C 1.2 unless told. Later ones have sub-groups and generic pointers."""
    if handle.version.startswith("OpenCL 3."):
        return ["-cl-std=CL3.0"]
    return ["-cl-std=CL2.0"] if handle.opencl_c_version.startswith("OpenCL C 2.") else []


def _processor(info: DeviceInfo) -> str:
    """A CPU's binary uses its instructions, which its name doesn't always tell; and homes may be shared."""
    if info.kind != "cpu":
        return ""
    from llvmlite import binding

    return binding.get_host_cpu_name()
