"""Branches, jumps, exceptions and rolled loops."""

import math

import numpy as np
import pytest

from tests.compiler.support import POINTS, Costs, run
from thalweg.compiler.ir.nodes import walk
from thalweg.compiler.program import build_program

cost = Costs()
DATA = np.random.default_rng(0).normal(size=200)


@cost
def early_returns(x):
    if x[0] > 1:
        return 1e3
    if x[1] > 0.5:
        slope = x[2]
    elif x[1] <= 0.5:
        slope = math.sqrt(0.5 - x[1])
    return slope * x[3]


@cost
def handlers_by_type(x):
    total = x[3]
    try:
        total += math.log(x[0] + 1)
        total += 1 / int(x[1])
        if x[2] > 1:
            raise KeyError("too large")
    except ValueError:
        return total - 5
    except (ZeroDivisionError, OverflowError):
        total *= 2
    else:
        total *= 3
    finally:
        total += 100
    return total


@cost
def leaves_a_long_loop(x):
    total = 0
    for i, value in enumerate(DATA):
        if value < x[0]:
            continue
        total += value * x[1]
        if total > 20:
            break
        if total < -40:
            return total * i
    else:
        return -total
    return total + i


@cost
def raises_in_a_long_loop(x):
    total = 0.0
    try:
        for value in DATA:
            total += math.log(value * x[0] + 2.5)
    except ValueError:
        return 1e3 + total
    return total


@cost
def newton_iteration(x):
    target, root, steps = 2 + x[0], 1.0, 0
    while abs(root * root - target) > 1e-13:
        root = 0.5 * (root + target / root)
        steps += 1
    return root * x[1] + (steps > 3)


@cost
def bisection(x):
    low, high = -5.0, 5.0
    while True:
        middle = (low + high) / 2
        if high - low < 1e-3:
            break
        low, high = (middle, high) if middle**3 + middle < x[0] else (low, middle)
    return middle * x[1]


@cost
def steps_until_a_fixed_time(x):
    t, y, history = 0.0, x[0], []
    while t < 19.95:
        y += 0.1 * (x[1] - y)
        history.append(y)
        t += 0.1
    return np.sum((np.array(history) - DATA) ** 2)


@cost
def appends_until_it_lands(x):
    height, speed, path = 1.0, 3 + x[0], []
    while height > 0:
        speed -= 0.05
        height += 0.02 * speed
        path.append(height)
    return max(path) + len(path) * x[1] + path[-1]


@cost
def recurrence_in_lists(x):
    s, i = [0.99], [0.01]
    for _ in range(len(DATA) - 1):
        new = 0.2 * (2 + x[0]) * s[-1] * i[-1]
        s.append(s[-1] - new)
        i.append(i[-1] + new - 0.1 * i[-1])
    return np.sum((np.array(i) - DATA) ** 2) + s[50]


@cost
def runge_kutta(x):
    def rates(y):
        return np.array([y[1], -(2 + x[0]) * np.sin(y[0]) - 0.1 * y[1]])

    path = np.zeros((100, 2))
    path[0] = x[1:3]
    for k in range(99):
        first = rates(path[k])
        path[k + 1] = path[k] + 0.05 * rates(path[k] + 0.025 * first)
    return np.sum((path[:, 0] - DATA[:100]) ** 2)


@cost
def heat_equation_with_two_buffers(x):
    old, new = x[0] * DATA[:30], np.zeros(30)
    for _ in range(50):
        new[1:-1] = old[1:-1] + 0.1 * x[1] ** 2 * (old[2:] - 2 * old[1:-1] + old[:-2])
        old, new = new, old
    return old @ old


@cost
def total_that_becomes_an_array(x):
    total, previous = 0, None
    for value in DATA[:40]:
        total += np.cos(value * x[0] + DATA)
        if previous is not None:
            total += previous * x[1]
        previous = value
    return total.std()


@cost
def triangular_loops(x):
    total, count = 0.0, 0
    for i in range(40):
        for j in range(i + 1, 40):
            total += np.hypot(DATA[i] - x[0], DATA[j] - x[1]) * DATA[count % 200]
            count += 1
    return total / count


@cost
def windows(x):
    y, total = np.tanh(DATA * x[0]), 0
    for t in range(3, len(y)):
        total += (y[t] - x[1:] @ y[t - 3 : t]) ** 2 + np.mean(y[:t]) * y[t:].sum()
    return total


@cost
def windows_that_run_off_the_end(x):
    return sum(np.mean(x[0] * DATA[:30][i : i + 4]) ** 2 for i in range(30))


@cost
def trips_that_vary(x):
    return sum(x[1] / (k + 1) for k in range(int(20 * abs(x[0]))))


@cost
def matrix_built_from_data_alone(x):
    weights = np.zeros((80, 4))
    for i in range(80):
        for j in range(4):
            weights[i, j] = math.cos(i * j)
    return np.sum(np.linalg.norm(weights @ x)) + x[0] * len(np.unique(weights))


@cost
def history_of_states(x):
    state, states = x[:2].copy(), []
    for value in DATA:
        state = 0.9 * state[::-1] + value * x[2]
        states.append((value, state))
    return np.array([s for _, s in states]).var(axis=0) @ x[2:]


@cost
def state_changed_in_place_after_it_is_kept(x):
    state, states = x[:2].copy(), []
    for _ in range(30):
        state *= 0.9
        states.append(state.copy())
    return np.sum(states)


def roots(a, b):
    if a * a < b:
        return None
    return a - math.sqrt(a * a - b), a


@cost
def none_means_failure(x):
    found, best = roots(x[0], x[1]), None
    if found is None:
        return 1e3
    for value in DATA:
        if value > x[2] and (best is None or value * x[3] < best):
            best = value * x[3]
    return found[0] + (best or 0)


def by_cases(x):
    if x[0] > 1:
        return 1e3
    elif x[0] <= 1:
        return x[1:2] * x[0]


cost(lambda x: by_cases(x))


@cost
def generator_in_step_with_its_loop(x):
    total = x[0]
    for term in (total * value for value in DATA):
        total += 0.01 * term
    return total


@cost
def integers_past_64_bits(x):
    return sum(x[0] ** k / 2**k * (-1) ** k for k in range(70))


@cost
def leaves_one_out(x):
    values, listed = x[0] * DATA[:30], DATA.tolist()
    total = sum(np.delete(values, i).max() for i in range(30))
    return total + sum(max(listed[i : i + 3]) * x[1] for i in range(190))


test_agrees_with_python = cost.test()


def recurrence(x, data):
    level, errors = data[0], []
    for value in data[1:]:
        errors.append(value - level)
        level += x[0] * errors[-1] if value > 0 else x[1]
    return np.mean(np.square(errors))


@pytest.mark.parametrize("as_data", [np.array, np.ndarray.tolist])
def test_code_does_not_grow_with_the_data(as_data):
    programs = [build_program(recurrence, POINTS[0], args=(as_data(np.tile(DATA, n)),)) for n in (1, 50)]
    assert len({len(list(walk(program.kernel(gradient=True).body))) for program in programs}) == 1


def test_a_loop_that_never_ends_is_handed_to_python():
    def endless(x):
        y = x[0]
        while y > 0:
            y = y * 0.5 + 1
        return y

    _, _, raised = run(build_program(endless, POINTS[0]), POINTS, lanes=True)
    assert list(raised) == list(POINTS[:, 0] > 0)


def by_where(x):
    return np.where(x > 0, np.sqrt(x), 0).sum()


def by_branch(x):
    return sum(np.sqrt(p) if p > 0 else 0 for p in x)


@pytest.mark.parametrize("fun", [by_where, by_branch])
@pytest.mark.parametrize("size", [2, 50])
def test_an_arm_not_taken_leaves_no_nan_in_the_gradient(fun, size):
    point = np.resize([4.0, -1.0], size)
    _, gradients, _ = run(build_program(fun, point), [point], lanes=False, gradient=True)
    assert list(gradients[0]) == list(np.resize([0.25, 0.0], size))
