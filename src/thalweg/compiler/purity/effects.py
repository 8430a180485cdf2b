"""What a library's function may change, when a replayed statement calls it."""

import collections
import datetime
import enum
import io
import numbers
import pathlib
import re
import sys
import types

import numpy as np

from thalweg.compiler.purity.functions import LIBRARIES, package_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


IMMUTABLE = (
    *(str, bytes, numbers.Number, np.generic, np.dtype, range, slice, type(None), type(...), enum.Enum),
    *(datetime.date, datetime.timedelta, pathlib.PurePath, re.Pattern),
)
CONTAINERS = (list, dict, set, collections.deque)

# By name. These reach what no survey can follow, or change a setting that compiled code holds fixed.
UNBOUNDED = _words(
    "__import__ basicConfig breakpoint chdir delattr disable eval exec filterwarnings globals import_module "
    "locals reload resetwarnings setLevel seterr simplefilter super"
)
# What they do depends on the exception being handled, or on the filters of warnings.
CONTEXTUAL = _words("exc_info exception format_exc print_exc warn")
# They change an argument.
WRITING = _words(
    "__delitem__ __setattr__ __setitem__ at copyto delitem fill_diagonal heapify heappop heappush "
    "heappushpop heapreplace iadd iconcat imul insort insort_left insort_right isub next place put "
    "put_along_axis putmask readinto setitem shuffle"
)
# Their result shares no memory with an argument, though it may hold the same items.
COPYING = _words(
    "array concatenate copy deepcopy dict flatten hstack items keys list roll set sorted stack tolist tuple "
    "values vstack where"
)
# They touch no file but the one that their first argument names.
NAMING_A_FILE = _words("makedirs open save savefig savetxt savez savez_compressed to_csv to_json")
_TOUCHING_NO_FILE = _words(
    "DictWriter close dump dumps flush format print str write writeheader writelines writer writerow "
    "writerows"
)
_PACKAGES_TOUCHING_NO_FILE = _words("_operator builtins datetime logging math time tqdm warnings")
_CHANGING_AN_ARRAY = _words("fill insert itemset partition pop put resize setfield setflags sort update")
_READING_A_CONTAINER = _words("copy count get index items keys most_common values")


def changes_receiver(receiver: object, name: str) -> bool:
    """Whether a call of this method may change the object."""
    package = package_of(type(receiver))
    if isinstance(receiver, (*IMMUTABLE, tuple, frozenset, type, types.ModuleType)) or package == "logging":
        return False
    if isinstance(receiver, CONTAINERS):
        return name not in _READING_A_CONTAINER
    if package in ("numpy", "scipy", "pandas") and not is_random(receiver):
        return name in _CHANGING_AN_ARRAY or name.startswith("set_") or name in WRITING
    return True


def is_random(value: object) -> bool:
    return type(value).__module__.startswith(("numpy.random", "random"))


def is_familiar(package: str) -> bool:
    """Whether its functions change no argument, but for those in `WRITING`."""
    return package in LIBRARIES or (package in sys.stdlib_module_names and "ctypes" not in package)


def may_touch_files(package: str, name: str, receiver: object) -> bool:
    """Other than those that are already open."""
    is_harmless = isinstance(receiver, (*CONTAINERS, io.IOBase, str, np.ndarray, np.generic))
    return name in ("tofile", "open") or not (
        is_harmless or name in _TOUCHING_NO_FILE or package in _PACKAGES_TOUCHING_NO_FILE
    )
