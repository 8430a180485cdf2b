"""Rules for the wider libraries. They are imported only when a cost calls something that the core lacks."""

import importlib
import sys
from typing import Any

from thalweg.compiler.arrays.rules import METHODS, find_rule

# Each file of rules, and the package that it is for. Without that package, a cost can't be calling it.
MODULES = {
    "ufuncs": "numpy",
    "arranging": "numpy",
    "statistics": "numpy",
    "scans": "numpy",
    "sorting": "numpy",
    "products": "numpy",
    "calculus": "numpy",
    "interpolation": "numpy",
    "polynomials": "numpy",
    "linalg": "numpy",
    "fourier": "numpy",
    "convolution": "numpy",
    "scipy_special": "scipy.special",
    "scipy_linalg": "scipy.linalg",
    "scipy_stats": "scipy.stats",
    "scipy_samples": "scipy.stats",
    "scipy_integrate": "scipy.integrate",
    "scipy_interpolate": "scipy.interpolate",
    "scipy_fft": "scipy.fft",
    "scipy_signal": "scipy.signal",
    "scipy_ndimage": "scipy.ndimage",
    "scipy_spatial": "scipy.spatial",
    "scipy_optimize": "scipy.optimize",
}


def load(*wanted: Any) -> None:
    """Import rules until they cover one of some functions, or an array method by name; or else all."""
    for module, package in MODULES.items():
        if any(item in METHODS if isinstance(item, str) else find_rule(item) for item in wanted):
            return
        if package in sys.modules:
            importlib.import_module(f"{__name__}.{module}")
