"""Rules for scipy.signal: convolution, recursive filters and frequency responses."""

import functools
import math
from typing import Any

import numpy as np
from scipy import signal

from thalweg.compiler.arrays.building import as_array
from thalweg.compiler.arrays.contents import Stored
from thalweg.compiler.arrays.elements import DTYPES, Memory
from thalweg.compiler.arrays.helpers import defer_if
from thalweg.compiler.arrays.rules import Operand, Value, rule
from thalweg.compiler.arrays.trace import current
from thalweg.compiler.arrays.values import Array
from thalweg.compiler.rules.arguments import defer_unless_finite, fixed, inexact, require
from thalweg.compiler.rules.numpy import convolution

MAX_POLES = 32
DIRECT_TAPS_PER_STAGE = 12  # Empirical: what one stage of three transforms costs, in taps.


def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    """Only rounding depends on the method, so the quicker one is taken."""
    if np.ndim(in1) == np.ndim(in2) == 2:
        return _convolve_images(as_array(in1), as_array(in2), mode, method)
    a, v = convolution.vectors(in1, in2)
    require("f" in (a.kind, v.kind) or "c" in (a.kind, v.kind), "convolves integers")
    defer_unless_finite(a, v)
    is_short = min(len(a), len(v)) < DIRECT_TAPS_PER_STAGE * math.log2(len(a) + len(v))
    algorithm = convolution.direct if is_short or method == "direct" else convolution.spectral
    return algorithm(a, v, *convolution.window(mode, len(a), len(v), len(a)))


def _convolve_images(a: Array, v: Array, mode: str, method: str = "auto") -> Value:
    """With rows padded to the full width, it is a convolution of vectors."""
    width = a.shape[1] + v.shape[1] - 1
    rows = [np.pad(image, [(0, 0), (0, width - image.shape[1])]).ravel() for image in (a, v)]
    full = convolve(rows[0], rows[1][: len(rows[1]) - a.shape[1] + 1], "full", method)
    require(mode != "valid" or (len(a) - len(v)) * (a.shape[1] - v.shape[1]) >= 0, "has no valid convolution")
    windows = [convolution.window(mode, m, n, m) for m, n in zip(a.shape, v.shape, strict=True)]
    full = full[: (len(a) + len(v) - 1) * width].reshape(-1, width)
    return full[tuple(slice(start, start + count) for start, count in windows)].copy()


rule(signal.convolve)(convolve)
rule(signal.convolve2d)(lambda in1, in2, mode="full": _convolve_images(as_array(in1), as_array(in2), mode))
rule(signal.fftconvolve, signal.oaconvolve)(lambda in1, in2, mode="full": convolve(in1, in2, mode))
rule(signal.correlate)(
    lambda in1, in2, *args, **options: convolve(
        in1, convolution.vectors(in2)[0][::-1].conj(), *args, **options
    )
)


def _recursive(forcing: Array, feedback: list[Any]) -> Array:
    """y[i] = forcing[i] - sum over k of feedback[k] y[i - 1 - k], from rest."""
    graph, source = current().graph, forcing.source()
    memory = Memory.scratch("f", len(forcing))
    with graph.loop(len(forcing)) as region:
        past = [region.carry(graph.constant(0.0)) for _ in feedback]
        terms = [weight * carry.current for weight, carry in zip(feedback, past, strict=True)]
        value = functools.reduce(
            lambda total, term: total - term, terms[::-1], source.pull((region.loop.index,))
        )
        memory.store(region.loop.index, value)
        for carry, following in zip(past, [value, *(carry.current for carry in past)], strict=False):
            carry.next = following
    return Array.holding(Stored(memory), forcing.shape, DTYPES["f"])


@rule(signal.lfilter)
def lfilter(b: Operand, a: Operand, x: Operand, axis: int = -1) -> Value:
    b, a, x = convolution.vectors(inexact(b), inexact(a), inexact(x))
    is_usual = {b.kind, a.kind, x.kind} == {"f"} and len(a) <= MAX_POLES + 1 and axis in (0, -1)
    require(is_usual, f"filters complex numbers, or with over {MAX_POLES} poles")
    defer_if(a[0] == 0)
    forcing = convolution.direct(x, b / a[0], 0, len(x))
    weights = (a / a[0]).source()
    result = _recursive(forcing, [weights.pull((k,)) for k in range(1, len(a))]) if len(a) > 1 else forcing
    defer_unless_finite(result)
    return result


@rule(signal.freqz)
def freqz(
    b: Any, a: Any = 1, worN: object = 512, whole: bool = False, *, fs: float = 2 * math.pi
) -> tuple[Any, Any]:
    frequencies = signal.freqz(1, 1, fixed(worN, "frequencies"), whole, fs=fixed(fs, "a sampling rate"))[0]
    b, a = convolution.vectors(b, a)
    top, bottom = (np.exp(-2j * np.pi / fs * np.outer(frequencies, np.arange(len(c)))) @ c for c in (b, a))
    return frequencies, top / bottom


@rule(signal.freqs)
def freqs(b: Any, a: Any, worN: Any) -> tuple[Any, Any]:
    require(np.ndim(worN) == 1, "lets freqs choose the frequencies")
    b, a, w = convolution.vectors(b, a, worN)
    return w, np.polyval(b, 1j * w) / np.polyval(a, 1j * w)


@rule(signal.sosfilt)
def sosfilt(sos: Operand, x: Operand, axis: int = -1) -> Operand:
    sections = as_array(inexact(sos))
    require(sections.ndim == 2 and sections.shape[1] == 6, "gives sosfilt sections of the wrong shape")
    defer_if(sections[:, 3] != 1)
    for k in range(len(sections)):
        x = lfilter(sections[k, :3], sections[k, 3:], x, axis)
    return x
