"""Builds the C engine, once for each dtype and instruction set, and the library for DiffEvoCL's programs."""

import copy
import os
import platform
import sys
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = "src/thalweg/engine/c"
HEADERS = sorted(glob(f"{SOURCES}/**/*.h", recursive=True))
DIFFEVO = "src/thalweg/compat/diffevocl"
MATHS = "src/thalweg/compiler/backends/llvm/c"
DTYPES = {"float64": [], "float32": ["-DTHALWEG_FLOAT32"]}
INSTRUCTIONS = {"plain": []}
MATHS_INSTRUCTIONS = {"neon": []}  # The compiler loads one of these on every Arm, and on x86-64 from AVX2 up.
if platform.machine() == "x86_64":
    MATHS_INSTRUCTIONS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq"]}
    INSTRUCTIONS = {
        "plain": ["-O2"],
        "avx2": ["-mavx2", "-mfma"],
    }  # Few run the first, so it is built sooner.

# No contraction and no fast-math, so every variant rounds alike. The engine reads neither errno nor the
# floating-point flags, and saying so lets the compiler vectorise selects and square roots.
FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv", "-fno-strict-aliasing", "-fvisibility=hidden"]


class BuildVariants(build_ext):
    def build_extension(self, extension):
        # The variants share a source file and are built at once, so each needs its own folder for the object.
        own = copy.copy(self)
        own.build_temp = os.path.join(self.build_temp, extension.name)
        build_ext.build_extension(own, extension)

    def get_ext_filename(self, name):
        # A linker wants a plain name.
        if name.endswith("libdiffevo"):
            return os.path.join(*name.split(".")) + ".so"
        return super().get_ext_filename(name)


variants = [
    Extension(
        f"thalweg.engine._{dtype}_{instructions}",
        [f"{SOURCES}/host.c"],
        depends=HEADERS,
        extra_compile_args=FLAGS + DTYPES[dtype] + INSTRUCTIONS[instructions],
        libraries=["m", "pthread"],
        py_limited_api=True,
    )
    for dtype in DTYPES
    for instructions in INSTRUCTIONS
    # For quick rebuilds while working on the engine: THALWEG_BUILD=float64_avx2
    if os.environ.get("THALWEG_BUILD", "") in f"{dtype}_{instructions}"
]

vector_maths = [
    Extension(
        f"thalweg.compiler.backends.llvm._{dtype}_{instructions}",
        [f"{MATHS}/maths.c"],
        depends=sorted(glob(f"{MATHS}/*.h")),
        extra_compile_args=FLAGS + DTYPES[dtype] + MATHS_INSTRUCTIONS[instructions],
        libraries=["m"],
        py_limited_api=True,
    )
    for dtype in DTYPES
    for instructions in MATHS_INSTRUCTIONS
]

diffevo = Extension(
    "thalweg.compat.diffevocl.libdiffevo",
    sorted(glob(f"{DIFFEVO}/c/*.c")),
    depends=HEADERS + sorted(glob(f"{DIFFEVO}/*/*.h")),
    include_dirs=[SOURCES],
    extra_compile_args=[*FLAGS, "-Wno-unused-function"],  # It needs little of the engine.
    # Python's own flags may give it a DT_RUNPATH, which would hide the program's path to a driver.
    extra_link_args=["-Wl,-soname,libdiffevo.so,--disable-new-dtags"] if sys.platform == "linux" else [],
    libraries=["m", "dl", "pthread"],
    py_limited_api=True,
)

setup(
    ext_modules=[*variants, *vector_maths, diffevo],
    cmdclass={"build_ext": BuildVariants},
    options={"build_ext": {"parallel": os.cpu_count()}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
