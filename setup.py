"""Builds the C libraries: the engine, the compiler's vector maths, and the one for DiffEvoCL's programs.

The compiler is `zig cc`, which pip fetches for the build. No library uses Python's C API, so one wheel
serves every Python. A plain install builds only the engine that this CPU runs. With THALWEG_PLATFORM set
to one of PLATFORMS, as tools/build_wheels.py does, the wheel is for every CPU of that platform.
"""

import os
import platform
import subprocess
import sys
from glob import glob
from pathlib import Path
from typing import NamedTuple

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class Platform(NamedTuple):
    target: str  # Zig's name for it, with the oldest system that the tag promises.
    tag: str
    suffix: str
    link_flags: tuple[str, ...]  # {name} is the library's file name.
    compile_flags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # That go into every library.


ENGINE = "src/thalweg/engine/c"
MATHS = "src/thalweg/compiler/backends/llvm/c"
DIFFEVO = "src/thalweg/compat/diffevocl/c"

ELF = ("-lm", "-ldl", "-lpthread", "-Wl,-soname,{name}")
MACH_O = ("-Wl,-install_name,@rpath/{name}",)
PE = ("-nostdlib", "-lkernel32", "-lucrtbase")
WINDOWS = ("-include", f"{ENGINE}/windows/prelude.h"), (f"{ENGINE}/windows/runtime.c",)
PLATFORMS = {
    "linux-x86_64": Platform("x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64", ".so", ELF),
    "linux-aarch64": Platform("aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64", ".so", ELF),
    "windows-x86_64": Platform("x86_64-windows-gnu", "win_amd64", ".dll", PE, *WINDOWS),
    "darwin-aarch64": Platform("aarch64-macos.11.0", "macosx_11_0_arm64", ".dylib", MACH_O),
    "darwin-x86_64": Platform("x86_64-macos.11.0", "macosx_11_0_x86_64", ".dylib", MACH_O),
}

DTYPES = {"float64": [], "float32": ["-DTHALWEG_FLOAT32"]}
CPUS = {"plain": "baseline", "neon": "baseline", "avx2": "x86_64_v3", "avx512": "x86_64_v4"}

# No contraction and no fast-math, so every variant rounds alike. The engine reads neither errno nor the
# floating-point flags, and saying so lets the compiler vectorise selects and square roots.
FLAGS = ["-std=c11", "-O2", "-g0", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-strict-aliasing", "-fvisibility=hidden", f"-I{ENGINE}"]


def this_platform() -> str:
    machine = platform.machine().lower().replace("amd64", "x86_64").replace("arm64", "aarch64")
    return f"{platform.system().lower()}-{machine}"


IS_PORTABLE = "THALWEG_PLATFORM" in os.environ
NAME = os.environ.get("THALWEG_PLATFORM") or this_platform()
if NAME not in PLATFORMS:
    sys.exit(f"Thalweg can't be built for {NAME}. Its platforms are {', '.join(PLATFORMS)}.")
PLATFORM, IS_X86 = PLATFORMS[NAME], NAME.endswith("x86_64")
MATHS_INSTRUCTIONS = ["avx2", "avx512"] if IS_X86 else ["neon"]
BUILD = Path("build", NAME + "-portable" * IS_PORTABLE)


def zig_cc(*arguments: object) -> str:
    command = [sys.executable, "-m", "ziglang", "cc", "-target", PLATFORM.target, *map(str, arguments)]
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), os.path.abspath("build/zig"))
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, env=os.environ | caches, text=True)


def engine_instructions() -> list[str]:
    if not IS_X86:
        return ["plain"]
    if IS_PORTABLE:
        return ["avx2", "plain"]
    macros = zig_cc("-mcpu=native", "-dM", "-E", f"{ENGINE}/core/portable.h")
    return ["avx2" if all(f"__{feature}__" in macros for feature in ("AVX2", "FMA", "BMI2")) else "plain"]


def variants(package: str, source: str, instruction_sets: list[str]) -> list[Extension]:
    return [
        Extension(f"{package}._{dtype}_{name}", [source], extra_compile_args=[*macros, f"-mcpu={CPUS[name]}"])
        for name in instruction_sets
        for dtype, macros in DTYPES.items()
    ]


class BuildLibraries(build_ext):
    def get_ext_filename(self, name: str) -> str:
        return os.path.join(*name.split(".")) + PLATFORM.suffix

    def build_extension(self, extension: Extension) -> None:
        library, folder = Path(self.get_ext_fullpath(extension.name)), Path(self.build_temp, extension.name)
        folder.mkdir(parents=True, exist_ok=True)
        sources = [*extension.sources, *PLATFORM.sources]
        objects = [folder / f"{Path(source).stem}.o" for source in sources]
        for source, made in zip(sources, objects, strict=True):
            zig_cc(*FLAGS, *PLATFORM.compile_flags, *extension.extra_compile_args, "-c", source, "-o", made)
        # With a runtime library of its own, Zig would replace the system's exp, log and memcpy.
        flags = [flag.format(name=library.name) for flag in PLATFORM.link_flags]
        zig_cc("-shared", "-O2", "-s", "-rtlib=none", *objects, *flags, "-o", folder / library.name)
        self.mkpath(str(library.parent))
        self.copy_file(str(folder / library.name), str(library))


class BuildWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", PLATFORM.tag if IS_PORTABLE else super().get_tag()[2]


setup(
    ext_modules=[
        *variants("thalweg.engine", f"{ENGINE}/host.c", engine_instructions()),
        *variants("thalweg.compiler.backends.llvm", f"{MATHS}/maths.c", MATHS_INSTRUCTIONS),
        Extension("thalweg.compat.diffevocl.libdiffevo", sorted(glob(f"{DIFFEVO}/*.c"))),
    ],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": BuildWheel},
    options={"build": {"build_base": str(BUILD)}, "build_ext": {"parallel": os.cpu_count()}},
)
