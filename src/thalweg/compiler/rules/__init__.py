"""What each function means when its arguments vary. Importing a file of rules registers them.

Those in `MODULES` are imported only when a cost calls something that the core lacks.
"""

import importlib
import sys
from typing import Any

from thalweg.compiler.arrays.operations import reductions, shaping, ufuncs, writing  # noqa: F401
from thalweg.compiler.arrays.rules import METHODS, find_rule
from thalweg.compiler.rules.python import builtin, errors, iteration, mapping, numbers, operators, records  # noqa: F401

# Each file of rules, and the package that it is for. Without that package, a cost can't be calling it.
MODULES = {
    "numpy.ufuncs": "numpy",
    "numpy.arranging": "numpy",
    "numpy.statistics": "numpy",
    "numpy.scans": "numpy",
    "numpy.sorting": "numpy",
    "numpy.products": "numpy",
    "numpy.calculus": "numpy",
    "numpy.interpolation": "numpy",
    "numpy.polynomials": "numpy",
    "numpy.linalg": "numpy",
    "numpy.fourier": "numpy",
    "numpy.convolution": "numpy",
    "data.random": "numpy",
    "scipy.special": "scipy.special",
    "scipy.linalg": "scipy.linalg",
    "matrices.sparse": "scipy.sparse",
    "scipy.stats": "scipy.stats",
    "scipy.samples": "scipy.stats",
    "scipy.integrate": "scipy.integrate",
    "ode.solvers": "scipy.integrate",
    "scipy.interpolate": "scipy.interpolate",
    "scipy.grids": "scipy.interpolate",
    "scipy.fft": "scipy.fft",
    "scipy.signal": "scipy.signal",
    "scipy.systems": "scipy.signal",
    "scipy.ndimage": "scipy.ndimage",
    "scipy.spatial": "scipy.spatial",
    "scipy.rotations": "scipy.spatial",
    "scipy.optimize": "scipy.optimize",
    "iterative.integrals.rules": "scipy.integrate",
    "iterative.roots.scalar_rules": "scipy.optimize",
    "iterative.roots.system_rules": "scipy.optimize",
    "metrics": "sklearn.metrics",
}

_BESIDE_NUMPYS = ("random", "statistics")  # Their rules are in the files for NumPy.


def files_for(*wanted: Any) -> list[str]:
    """Those that may cover a function, its class's method or an array method by name, likeliest first."""
    homes = [str(getattr(item, "__module__", None) or "").partition("._")[0] for item in wanted]
    # A function that names no module, such as a ufunc, may be any package's.
    homes[1:] = filter(None, homes[1:])
    homes = ["numpy" if home in _BESIDE_NUMPYS else home for home in homes]
    related = [
        module
        for module, package in MODULES.items()
        if not homes or any(home.startswith(package) or package.startswith(home) for home in homes)
    ]
    return sorted(related, key=lambda module: MODULES[module] not in homes)


def load(*wanted: Any) -> None:
    """Import rules until they cover one of `wanted`; with none, all."""
    for module in files_for(*wanted):
        if any(item in METHODS if isinstance(item, str) else find_rule(item) for item in wanted):
            return
        if MODULES[module] in sys.modules:
            importlib.import_module(f"{__name__}.{module}")
    importlib.import_module(f"{__name__}.data.files").register()
