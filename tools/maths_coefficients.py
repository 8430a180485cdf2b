"""Derives the constants of the vector maths functions, and prints them as C. It needs mpmath.

python tools/maths_coefficients.py > src/thalweg/compiler/backends/llvm/c/coefficients.h
"""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp

mp.dps = 100  # The normal equations square the condition number of the powers.
NODES = 120
ROUNDS = 10


class Fit(NamedTuple):
    function: Callable
    weight: Callable  # Turns an error of `function` into the relative error of what it is a part of.
    low: float
    high: float
    terms: int
    divisor_terms: int = 0  # After the divisor's first, which is 1.


def fits(dtype: type) -> dict[str, Fit]:
    def pick(double, single):
        return double if dtype is np.float64 else single

    def after(leading: Callable, function: Callable, power: int) -> tuple[Callable, Callable]:
        """function(x) = leading(x) + x^power P(x^2)"""
        return (
            lambda z: (function(z**0.5) - leading(z**0.5)) / (z**0.5) ** power,
            lambda z: (z**0.5) ** power / function(z**0.5),
        )

    def odd(function: Callable) -> tuple[Callable, Callable]:
        return after(lambda x: x, function, 3)

    def scaled_erfc(x):
        return mp.exp(x * x) * mp.erfc(x)

    slack = pick(0.001, 0.05)  # By which a large angle's nearest multiple of pi may be missed.
    return {
        "EXP": Fit(
            lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -0.3467, 0.3467, pick(10, 5)
        ),
        "LOG": Fit(*after(lambda s: 2 * s, lambda s: 2 * mp.atanh(s), 3), 0, 0.02944, pick(7, 3)),
        "POW": Fit(*after(lambda u: u + u**3 / 12, lambda u: 2 * mp.atanh(u / 2), 5), 0, 0.11775, pick(7, 3)),
        "SIN": Fit(*odd(mp.sin), 0, (np.pi / 2 + slack) ** 2, pick(8, 5)),
        "TAN": Fit(*after(lambda r: 0, mp.tan, 1), 0, (np.pi / 4 + slack) ** 2, pick(4, 3), pick(4, 2)),
        "ASIN": Fit(*odd(mp.asin), 0, 0.25, pick(12, 5)),
        "ATAN": Fit(*odd(mp.atan), 0, 1, pick(20, 8)),
        "ERF": Fit(
            lambda x: -mp.log(mp.erfc(x)) / x - 1,
            lambda x: x * mp.erfc(x) / mp.erf(x),
            0,
            pick(6, 4),
            pick(24, 9),
        ),
        "ERFC": Fit(
            lambda x: (1 / scaled_erfc(x) - 1) / x - 1.75,
            lambda x: x * scaled_erfc(x),
            0,
            pick(26.6, 9.2),
            pick(10, 5),
            pick(10, 4),
        ),
    }


def least_squares(rows: list, targets: list, rounded: Callable) -> list:
    """Each unknown is rounded in turn, and those after it make up for that (Babai 1986)."""
    columns = list(zip(*rows, strict=True))[::-1]
    lower = mp.cholesky(mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns]), tol=0)
    right = mp.lu_solve(lower, [mp.fdot(column, targets) for column in columns])
    found: dict = {}
    for i in reversed(range(len(columns))):
        found[i] = rounded((right[i] - sum(lower[j, i] * c for j, c in found.items())) / lower[i, i])
    return list(found.values())


def minimax(fit: Fit, rounded: Callable) -> tuple[float, list, list]:
    """The error, dividend and divisor, by Lawson's (1961) reweighting of Loeb's (1957) linear problem."""
    xs = [
        fit.low + (fit.high - fit.low) * mp.sinpi((i + mp.mpf(0.5)) / (2 * NODES)) ** 2 for i in range(NODES)
    ]
    x, y, weight = (np.array([f(x) for x in xs]) for f in (mp.mpf, fit.function, fit.weight))
    above, below = x[:, None] ** np.arange(fit.terms), x[:, None] ** np.arange(1, fit.divisor_terms + 1)
    rows, emphasis, divisor, tried = np.hstack([above, -y[:, None] * below]), np.ones(NODES), 1, []
    for turn in range(ROUNDS):
        scale = weight * emphasis / divisor
        found = least_squares(rows * scale[:, None], y * scale, rounded)
        p, q = found[: fit.terms], found[fit.terms :]
        divisor = 1 + below @ q
        errors = abs(weight * (above @ p / divisor - y))
        tried.append((float(errors.max()), p, [1, *q]))
        if turn >= 3:  # The divisor has settled.
            emphasis = emphasis * (errors / errors.max()) ** 0.5
    return min(tried)


def declarations(dtype: type) -> list[str]:
    def rounded(number):
        return mp.mpf(float(dtype(float(number))))

    def array(name: str, numbers: list) -> str:
        listed = ", ".join(str(dtype(float(number))) + "f" * (dtype is np.float32) for number in numbers)
        return textwrap.fill(f"static const real {name}[] = {{{listed}}};", 120, subsequent_indent="    ")

    lines = ["// Each of these is the sum of its parts."]
    sums = {"PI": (mp.pi, 3), "LN2": (mp.ln2, 2), "LOG10_2": (mp.log10(2), 2), "TWELFTH": (1 / mp.mpf(12), 2)}
    for name, (number, count) in sums.items():
        parts: list = []
        for _ in range(count):
            parts.append(rounded(number - sum(parts)))
        lines.append(array(name, parts))
    for name, fit in fits(dtype).items():
        error, dividend, divisor = minimax(fit, rounded)
        lines += [f"// Relative error {error:.1e}", array(name, dividend)]
        lines += [array(f"{name}_DIVISOR", divisor)] * (fit.divisor_terms > 0)
    return lines


if __name__ == "__main__":
    print(
        "// Written by tools/maths_coefficients.py. A polynomial's constant term comes first.\n#pragma once\n"
    )
    print('#include "vector.h"\n\n#ifdef THALWEG_FLOAT32', *declarations(np.float32), sep="\n")
    print("#else", *declarations(np.float64), "#endif", sep="\n")
