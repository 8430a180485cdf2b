"""The vector maths functions against the C library's long double ones, on every build that runs here."""

import ctypes
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.vector_maths import RANGES, mapped, ours
from thalweg.compiler.backends.llvm.target import Target, host
from thalweg.compiler.ir.operations import OPERATIONS

pytestmark = pytest.mark.skipif(not host().instructions, reason="this processor runs no build")

NAMES = [name for name in RANGES if name != "exp"]
ULPS = dict.fromkeys(NAMES, 4) | {"pow": 1}
each_function = pytest.mark.parametrize("name", NAMES)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 52


class LongDouble(ctypes.c_longdouble):
    """ctypes would round its base class to a float."""


def vector(name, *arguments, target=None):
    arguments, target = np.array(np.broadcast_arrays(*arguments)), target or host()
    size = arguments.shape[1]
    padded = np.pad(arguments, [(0, 0), (0, -size % 16)], "edge")
    return mapped(ours(name, target), padded, target)()[:size]


def exact(name, arguments):
    if name not in ("erf", "erfc"):
        with np.errstate(all="ignore"):
            return OPERATIONS[name].reference(*arguments.astype(np.longdouble))
    if not HAS_LONG_DOUBLE or arguments.dtype == np.float32:
        return np.array([OPERATIONS[name].reference(x) for x in arguments[0].tolist()])
    function = ctypes.CFUNCTYPE(LongDouble, ctypes.c_longdouble)((f"{name}l", ctypes.CDLL(None)))
    return np.frombuffer(b"".join(bytes(function(x)) for x in arguments[0].tolist()), np.longdouble)


def arguments_for(name, dtype, size):
    """Usual values, every magnitude, and the places where a reduction cancels or changes its case."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)

    def powers(low, high):
        return rng.choice([-1, 1], size) * 2 ** rng.uniform(low, high, size)

    def mixture(ends):
        turns = np.rint(powers(0, info.nmant)) * (np.pi / 2)
        everywhere = powers(info.minexp - info.nmant, info.maxexp - 0.01)
        near_one = rng.choice([-1, 1], size) + powers(-info.nmant, 0)
        parts = [
            rng.uniform(*ends, size),
            rng.uniform(-2, 2, size),
            powers(-12, 11),
            everywhere,
            near_one,
            turns,
        ]
        return np.concatenate(parts).astype(dtype)

    rows = [mixture(ends) for ends in RANGES[name]]
    if len(rows) == 2:
        rows = [np.tile(rows[0], 2), np.concatenate([rows[1], rng.permutation(rows[1])])]
    if name == "pow":  # Results of every magnitude, which magnify the error of the logarithm most.
        bases = rng.uniform(0.5, 2, size)
        exponents = rng.uniform(info.minexp - info.nmant - 9, info.maxexp + 9, size) / np.log2(bases)
        rows = np.hstack([rows, [bases, exponents]])
    return np.array(rows, dtype)


def worst_ulps(name, arguments):
    """Also asserts that zeros, infinities and NaN are where they belong."""
    found, expected = vector(name, *arguments), exact(name, arguments)
    with np.errstate(all="ignore"):
        rounded = expected.astype(found.dtype)
    is_finite, is_number = np.isfinite(rounded), ~np.isnan(rounded)
    assert_array_equal(found[~is_finite], rounded[~is_finite])
    assert_array_equal(np.signbit(found[is_number]), np.signbit(rounded[is_number]))
    found, expected, info = found[is_finite], expected[is_finite], np.finfo(found.dtype)
    exponents = np.frexp(np.maximum(abs(expected), info.tiny))[1]
    return np.ldexp(abs(found - expected), info.nmant + 1 - exponents).max()


def allowed_ulps(name, dtype):
    """Without a longer type, the reference has an error of its own."""
    return ULPS[name] + 3 * (dtype is np.float64 and not HAS_LONG_DOUBLE)


@each_function
@each_dtype
def test_errors_are_within_their_bounds(name, dtype):
    assert worst_ulps(name, arguments_for(name, dtype, 2000)) < allowed_ulps(name, dtype)


@each_function
@each_dtype
def test_special_values_are_numpys(name, dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        info.eps,
        0.5,
        1,
        2,
        3,
        88.5,
        709.5,
        1e6,
        info.max,
        np.inf,
    ]
    values = [np.nan, *sizes, *(-float(size) for size in sizes)]
    arguments = np.array(list(itertools.product(values, repeat=len(RANGES[name]))), dtype).T
    assert worst_ulps(name, arguments) < allowed_ulps(name, dtype)


@each_function
@each_dtype
def test_a_value_depends_on_neither_its_neighbours_nor_the_instructions(name, dtype):
    arguments = arguments_for(name, dtype, 200)
    order = np.random.default_rng(1).permutation(arguments.shape[1])
    other = Target("haswell", "", "avx2") if host().instructions == "avx512" else host()
    assert_array_equal(vector(name, *arguments[:, order], target=other), vector(name, *arguments)[order])


@each_dtype
def test_results_that_programs_compare_with_are_exact(dtype):
    def check(name, expected, *arguments):
        assert_array_equal(vector(name, *(np.array(a, dtype, ndmin=1) for a in arguments)), dtype(expected))

    whole, tens = np.arange(1.0, 200), np.arange(23 if dtype is np.float64 else 11)
    check("log10", tens, [float(10**k) for k in tens.tolist()])
    check("pow", [float(10**k) for k in tens.tolist()], 10, tens)
    check("log2", whole - 100, 2 ** (whole - 100))
    check("exp2", 2 ** (whole - 100), whole - 100)
    check("pow", whole**3, whole, 3)
    check("pow", whole, whole**2, 0.5)
    check("pow", whole / 7, whole / 7, 1)
    check("cbrt", -whole, -(whole**3))
    check("hypot", 5 * whole, 3 * whole, 4 * whole)
    check("cos", [1, -1, 1], [0, np.pi, 2 * np.pi])
    check("sin", [1, -1], [np.pi / 2, -np.pi / 2])
    check("atan", np.pi / 2, np.inf)
    check("asin", np.pi / 2, 1)
    check("acos", [0, np.pi / 2, np.pi], [1, 0, -1])
    check("cosh", 1, 0)
    check("tanh", [1, -1], [30, -np.inf])
    check("erf", [1, -1], [7, -np.inf])
    check("erfc", [2, 1, 0], [-7, 0, 30])


@pytest.mark.parametrize(("name", "near"), [("sin", np.pi / 2), ("cos", 0), ("tanh", 15), ("erf", 5)])
@each_dtype
def test_bounded_functions_never_pass_one(name, near, dtype):
    offsets = np.geomspace(1e-12, 10, 5000)
    assert abs(vector(name, (near + np.concatenate([offsets, -offsets])).astype(dtype))).max() == 1
