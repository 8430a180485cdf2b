"""Builds the C engine: one library for each dtype and instruction set, chosen among at run time."""

import os
import platform
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = "src/thalweg/engine/c"
DTYPES = {"float64": [], "float32": ["-DTHALWEG_FLOAT32"]}
INSTRUCTIONS = {"plain": []}
if platform.machine() == "x86_64":
    INSTRUCTIONS["avx2"] = ["-mavx2", "-mfma"]

# No contraction and no fast-math, so every variant rounds alike. The engine reads neither errno nor the
# floating-point flags, and saying so lets the compiler vectorise selects and square roots.
FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv", "-fno-strict-aliasing", "-fvisibility=hidden"]


class BuildVariants(build_ext):
    def build_extension(self, extension):
        # The variants share a source file, so each needs its own folder for the object.
        common = self.build_temp
        self.build_temp = os.path.join(common, extension.name)
        super().build_extension(extension)
        self.build_temp = common


variants = [
    Extension(
        f"thalweg.engine._{dtype}_{instructions}",
        [f"{SOURCES}/host.c"],
        depends=sorted(glob(f"{SOURCES}/**/*.h", recursive=True)),
        extra_compile_args=FLAGS + DTYPES[dtype] + INSTRUCTIONS[instructions],
        libraries=["m"],
        py_limited_api=True,
    )
    for dtype in DTYPES
    for instructions in INSTRUCTIONS
    # For quick rebuilds while working on the engine: THALWEG_BUILD=float64_avx2
    if os.environ.get("THALWEG_BUILD", "") in f"{dtype}_{instructions}"
]

setup(
    ext_modules=variants,
    cmdclass={"build_ext": BuildVariants},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
