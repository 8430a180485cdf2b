"""The library functions that may be called on data while compiling, as they only compute their result."""

import functools
import inspect
import sys
from typing import Any

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Namespaces that are mathematics throughout, but for the names given. Whatever takes a seed is left out too.
NAMESPACES = {
    "numpy": "copyto einsum_path errstate fill_diagonal from_dlpack frombuffer fromfile fromregex genfromtxt "
    "get_include get_printoptions getbufsize geterr geterrcall info load loadtxt may_share_memory memmap "
    "ndarray ndenumerate ndindex nditer nested_iters place printoptions put put_along_axis putmask save "
    "savetxt savez savez_compressed set_printoptions setbufsize seterr seterrcall shares_memory show_config "
    "show_runtime test",
    "numpy.char": "",
    "numpy.emath": "",
    "numpy.fft": "test",
    "numpy.lib.stride_tricks": "as_strided",
    "numpy.linalg": "test",
    "numpy.polynomial": "set_default_printstyle test",
    "numpy.polynomial.chebyshev": "",
    "numpy.polynomial.hermite": "",
    "numpy.polynomial.hermite_e": "",
    "numpy.polynomial.laguerre": "",
    "numpy.polynomial.legendre": "",
    "numpy.polynomial.polynomial": "",
    "numpy.strings": "",
    "scipy.constants": "find test",
    "scipy.fft": "get_workers register_backend set_backend set_global_backend set_workers skip_backend test",
    "scipy.fftpack": "test",
    "scipy.integrate": "complex_ode ode qmc_quad test",
    "scipy.interpolate": "barycentric_interpolate test",
    "scipy.linalg": "get_blas_funcs get_lapack_funcs test",
    "scipy.ndimage": "test",
    "scipy.signal": "test",
    "scipy.signal.windows": "",
    "scipy.spatial": "convex_hull_plot_2d delaunay_plot_2d test voronoi_plot_2d",
    "scipy.spatial.distance": "",
    "scipy.special": "errstate geterr seterr test",
    "scipy.stats.contingency": "",
    "scipy.stats": "boxcox_normplot fit make_distribution ppcc_plot probplot test yeojohnson_normplot",
    "statistics": "",
}
# Namespaces of which only the names given are pure.
FUNCTIONS = {
    "pandas": "Categorical DataFrame Index Series Timedelta Timestamp concat crosstab cut date_range "
    "factorize get_dummies isna isnull melt merge notna notnull pivot pivot_table qcut to_datetime "
    "to_numeric to_timedelta unique",
    "scipy.optimize": "isotonic_regression linear_sum_assignment nnls rosen rosen_der rosen_hess",
    "scipy.sparse": "csc_array csc_matrix csr_array csr_matrix diags diags_array eye eye_array issparse",
    "bisect": "bisect bisect_left bisect_right",
    "fractions": "Fraction",
}
# The objects whose methods may be pure, by the start of their class's full name; and those methods.
OBJECTS = (
    "numpy.poly",
    "scipy.interpolate.",
    "scipy.sparse._c",
    "scipy.sparse._dia",
    "scipy.spatial.",
    "scipy.stats._continuous_distns.",
    "scipy.stats._discrete_distns.",
    "scipy.stats._distn_infrastructure.",
    "scipy.stats._kde.",
    "scipy.stats._multivariate.",
    "statistics.",
)
METHODS = _words(
    "__call__ antiderivative apply as_euler as_matrix as_quat as_rotvec cdf convert deriv derivative "
    "derivatives diagonal dot entropy ev evaluate fit from_euler from_matrix from_quat from_rotvec "
    "get_coeffs get_knots integ integral integrate interval inv inv_cdf isf logcdf logpdf logpmf logsf "
    "mean median moment pdf pmf ppf query query_ball_point roots sf stats std sum support toarray tocsc "
    "tocsr transpose var"
)
IMPURE_PANDAS_METHODS = _words(
    "boxplot eval hist info insert isetitem now plot pop query sample today update utcnow"
)
_PANDAS_CONVERSIONS = _words("to_dict to_frame to_list to_numpy to_period to_series to_timestamp")
_SEEDS = frozenset(("rng", "random_state", "seed"))
_WRITING = ("out", "output", "inplace", "overwrite", "disp", "printmessg", "verbose", "distances")


@functools.cache
def _parameters(function: Any) -> tuple[str, ...]:
    try:
        return tuple(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some that are written in C have no signature.
        return ()


def is_pure(function: Any) -> bool:
    """Whether a function, a class, a callable object or a bound method only computes its result."""
    if (
        not inspect.isroutine(function)
        and not isinstance(function, type)
        and _is_pure_method(function, "__call__")
    ):
        return True
    name, owner = getattr(function, "__name__", "_"), getattr(function, "__self__", None)
    if owner is not None and not inspect.ismodule(owner):
        return _is_pure_method(owner, name)
    listed = [space for space, names in FUNCTIONS.items() if name in names.split()]
    listed += [space for space, names in NAMESPACES.items() if name[0] != "_" and name not in names.split()]
    is_listed = any(_exported(space, name) is function for space in listed)
    return is_listed and not _SEEDS.intersection(_parameters(function))


def _exported(space: str, name: str) -> Any:
    """What a module offers under a name, as opposed to what it imports for its own use."""
    names = vars(np.emath) if space == "numpy.emath" else getattr(sys.modules.get(space), "__dict__", {})
    return names.get(name) if name in names.get("__all__", names) else None


def _is_pure_method(owner: Any, name: str) -> bool:
    cls = owner if isinstance(owner, type) else type(owner)
    if cls.__module__.partition(".")[0] == "pandas":
        is_export = name.startswith("to_") and name not in _PANDAS_CONVERSIONS
        is_elsewhere = cls.__module__.startswith(("pandas.io", "pandas.plotting", "pandas._config"))
        return not (name[0] == "_" or is_export or is_elsewhere or name in IMPURE_PANDAS_METHODS)
    if cls.__module__ == "scipy.stats._multivariate" and name in ("cdf", "logcdf"):
        return False  # They integrate by Monte Carlo.
    return name in METHODS and f"{cls.__module__}.{cls.__name__}".startswith(OBJECTS)


def has_effects(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether these arguments make a pure function write to them, print, read the clock or resample."""
    named = dict(kwargs)
    if len(args) > 1 and inspect.isfunction(function):
        named.update(zip(_parameters(function), args, strict=False))
    for name, value in named.items():
        is_set = value is not None and value is not False
        if (
            is_set
            and (name in _WRITING or name.startswith("overwrite_"))
            and not isinstance(value, (str, type))
        ):
            return True
        if name == "method" and type(value).__module__.startswith("scipy.stats"):
            return True
    words = [value for value in (*args, *kwargs.values()) if isinstance(value, str)]
    if words and getattr(function, "__name__", "") in ("agg", "aggregate", "apply", "transform"):
        return not all(_is_pure_method(function.__self__, word) for word in words)  # They name methods.
    return any(word.lower() in ("now", "today") for word in words)
