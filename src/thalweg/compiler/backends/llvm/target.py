"""The processor that code is made for, and the maths libraries that it can call."""

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from thalweg.machine import LIBRARY_SUFFIX


class Target(NamedTuple):
    cpu: str
    features: str
    instructions: str  # The build of c/maths.c that it runs. There is none without a fused multiply-add.

    @property
    def register_bytes(self) -> int:
        return {"avx512": 64, "avx2": 32}.get(self.instructions, 16)

    @property
    def has_scalef(self) -> bool:
        return self.instructions == "avx512"

    @property
    def vector_convention(self) -> str:
        """How that build is called. Windows's own convention would pass vectors through memory."""
        return "ccc" if self.instructions == "neon" else "x86_64_sysvcc"


@cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    if llvm.get_process_triple().startswith(("aarch64", "arm64")):
        instructions = "neon"
    elif features.get("avx512dq"):
        instructions = "avx512"
    else:
        instructions = "avx2" if features.get("avx2") and features.get("fma") else ""
    return Target(cpu, features.flatten(), instructions)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


@cache
def _vector_library(variant: str) -> ctypes.CDLL:
    path = Path(__file__).with_name(f"_{variant}{LIBRARY_SUFFIX}")
    if not path.exists():
        raise ImportError("Thalweg's vector maths isn't built. Install the package: pip install .")
    return ctypes.CDLL(str(path))


@cache
def link(name: str) -> None:
    """Make a function of the C library known to LLVM."""
    exported = "_hypotf" if name == "hypotf" and sys.platform == "win32" else name
    llvm.add_symbol(name, ctypes.cast(getattr(_c_library(), exported), ctypes.c_void_p).value)


@cache
def link_vector(name: str, element: str, instructions: str) -> str | None:
    """Make a function of c/maths.c known to LLVM. Returns its symbol, if there is such a function."""
    variant = f"{'float64' if element == 'double' else 'float32'}_{instructions}"
    function = getattr(_vector_library(variant), f"thalweg_{name}", None) if instructions else None
    if function is None:
        return None
    symbol = f"thalweg_{name}_{variant}"
    llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    return symbol
