"""libdiffevo, the C library: how a program links with it, and how Python calls its differential evolution."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_double, c_uint, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

from thalweg.machine import LIBRARY_SUFFIX

FOLDER = Path(__file__).parent
MESSAGE_BYTES = 8192  # The size of Error in c/error.h.


class CParams(ctypes.Structure):
    """diffevo_params_t. Its last four fields concern only the C library's own launches."""

    _fields_ = (
        *((name, c_uint) for name in ("num_iter", "num_pop", "num_attr")),
        *((name, c_double) for name in ("mu", "sigma", "shrink", "crossover")),
        ("const_data_ptr", c_void_p),
        *((name, c_uint) for name in ("const_data_size", "local_work_size", "local_data_size")),
    )


def library_path() -> Path:
    path = FOLDER / f"libdiffevo{LIBRARY_SUFFIX}"
    if not path.exists():
        raise ImportError("Thalweg's libdiffevo isn't built. Install the package: pip install .")
    return path


def c_flags() -> list[str]:
    """For the compiler and the linker. The program then runs with nothing set in its environment.

    Windows has no such flag, so there the DLL must be beside the program or on its PATH.
    """
    path = library_path()
    folder = path.parent.as_posix()
    if sys.platform == "win32":
        return [f"-I{folder}/include", path.as_posix()]
    flags = [f"-I{folder}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ldiffevo", "-lm"]
    if (driver := Path(sys.prefix, "lib", "libintelocl.so")).exists():
        # Only a path of the older kind, DT_RPATH, also serves for what the program's libraries load.
        flags.append(f"-Wl,--disable-new-dtags,-rpath,{driver.parent}")
    return flags


@cache
def _library() -> ctypes.CDLL:
    library, doubles = ctypes.CDLL(str(library_path())), np.ctypeslib.ndpointer(float, flags="C")
    for name, result, arguments in (
        ("new", c_void_p, [POINTER(CParams), c_uint64, c_char_p]),
        ("ask", POINTER(c_double), [c_void_p]),
        ("tell", None, [c_void_p, doubles]),
        ("result", c_bool, [c_void_p, doubles, doubles, c_char_p]),
        ("free", None, [c_void_p]),
    ):
        function = getattr(library, f"thalweg_evolution_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def evolve(
    params: CParams, seed: int, costs_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, float]:
    """The best point and its cost. `costs_of` is lent each generation's points[num_pop, num_attr].

    Raises ValueError for parameters out of range, and RuntimeError unless the least cost is finite.
    """
    library, error = _library(), ctypes.create_string_buffer(MESSAGE_BYTES)
    if not (run := library.thalweg_evolution_new(params, seed, error)):
        raise ValueError(error.value.decode())
    try:
        while points := library.thalweg_evolution_ask(run):
            costs = costs_of(np.ctypeslib.as_array(points, (params.num_pop, params.num_attr)))
            library.thalweg_evolution_tell(run, costs)
        best, cost = np.empty(params.num_attr), np.empty(1)
        if not library.thalweg_evolution_result(run, best, cost, error):
            raise RuntimeError(error.value.decode())
        return best, cost.item()
    finally:
        library.thalweg_evolution_free(run)
