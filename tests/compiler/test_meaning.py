"""Corners of Python and NumPy. Each is either left to Python or given Python's value."""

import contextlib
import functools

import numpy as np
import pandas as pd
import pytest

from tests.compiler.support import POINTS, check
from thalweg.compiler.errors import CompileError

DATA = np.arange(1.0, 31)
BY_COLUMNS = np.asfortranarray(DATA.reshape(5, 6))
FRAME = pd.DataFrame({"a": DATA, "b": np.where(DATA % 5, DATA, np.nan)})


def outgrows_64_bits(x):
    a = b = int(10 * x[0])
    for _ in range(100):
        a, b = b, a + b
    return float(a)


def generator_sees_the_loop(x):
    total = 0.0
    for _, term in enumerate(total * value for value in DATA):
        total += 0.01 * x[0] + 0.001 * term
    return total


def view_follows_its_dict(x):
    table, total = {"a": x[0], "b": x[1]}, 0
    for value in table.values():
        table["b"] = 9.0
        total += value
    return total


def array_of_ints_by_chance(x):
    a = np.array([max(0, x[0]), 1])
    a[0] = x[1]
    return a.sum()


def ravel_copies(x):
    a = BY_COLUMNS * x[0]
    a.ravel()[0] = 5
    return a.sum()


def flat_and_conj_are_views(x):
    x.conj()[0] = 2
    x.reshape(2, 2).T.flat[1] = 9
    return x @ x


def message_has_an_effect(x):
    items = [1.0]
    try:
        raise ValueError(items.pop())
    except ValueError:
        return len(items) + x[0]


def key_and_filter_run_once_an_item(x):
    calls = []

    def noted(value):
        calls.append(1)
        return value

    return max(x, key=noted) + sum(filter(None, map(noted, x))) + len(calls)


class Box:
    def __init__(self, side):
        self.side = side

    @functools.cached_property
    def area(self):
        return self.side**2


def cached_property_goes_stale(x):
    box = Box(x[0])
    before, box.side = box.area, x[1]
    return before + box.area


@functools.cache
def workspace():
    return np.zeros(3)


def cached_array_is_shared(x):
    workspace()[0] = x[0]
    return workspace()[0]


@pytest.mark.parametrize(
    "fun",
    [
        outgrows_64_bits,
        generator_sees_the_loop,
        view_follows_its_dict,
        array_of_ints_by_chance,
        ravel_copies,
        flat_and_conj_are_views,
        message_has_an_effect,
        key_and_filter_run_once_an_item,
        cached_property_goes_stale,
        cached_array_is_shared,
        lambda x: (BY_COLUMNS * x[0]).ravel("K")[1],
        lambda x: (FRAME * x[:2]).sum(axis=1).std(),
        lambda x: isinstance(max(0, x[0]), int) + x[1],
    ],
)
def test_no_wrong_value_is_compiled(fun):
    with contextlib.suppress(CompileError):
        check(fun, POINTS, gradient=False, may_defer=True, forms=(True,))
