"""Features in random combinations, on a problem whose answer is known in each."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import thalweg
from tests.devices.conftest import open_or_skip

NAMES = ("a", "b", "n")
CENTRES = np.array([[2.0, 1.0, 3.3], [0.5, 1.5, 1.8], [3.0, 2.5, 0.7]])
FEATURES = ("named", "integer", "log", "fixed", "ordered", "batch", "float32", "checkpoint", "classic", "x0")


def listed(x, centre):
    return 1 + np.sum((x - centre) ** 2)


def named(x, centre):
    return listed(np.array([x[name] for name in NAMES]), centre)


def answers(chosen):
    x = CENTRES.copy()
    if "fixed" in chosen:
        x[:, 1] = 1.25
    if "ordered" in chosen:
        broken = x[:, 0] > x[:, 1]
        x[broken, :2] = 1.25 if "fixed" in chosen else x[broken, :2].mean(axis=1, keepdims=True)
    if "integer" in chosen:
        x[:, 2] = x[:, 2].round()
    return x if "batch" in chosen else x[0]


def check(chosen, folder, **options):
    bounds = [
        (0.1, 4, "log") if "log" in chosen else (0, 4),
        (1.25, 1.25) if "fixed" in chosen else (0, 4),
        (0, 4),
    ]
    options |= {"batch": (CENTRES,)} if "batch" in chosen else {"args": (CENTRES[0],)}
    if "ordered" in chosen:
        linear = LinearConstraint([1, -1, 0], ub=0)
        options["constraints"] = (lambda x: x["a"] <= x["b"]) if "named" in chosen else linear
    if "x0" in chosen:
        options["x0"] = dict(zip(NAMES, [1, 1.25, 2], strict=True)) if "named" in chosen else [1, 1.25, 2]
    options["integrality"] = [False, False, "integer" in chosen]
    options["dtype"] = "float32" if "float32" in chosen else None
    options["strategy"] = "rand1bin" if "classic" in chosen else "auto"
    problem = (named, dict(zip(NAMES, bounds, strict=True))) if "named" in chosen else (listed, bounds)
    if "checkpoint" in chosen:
        options["checkpoint"] = folder / "run"
        thalweg.search(*problem, seed=1, max_evaluations=30, **options)
    result = thalweg.search(*problem, seed=1, **options)
    x = np.transpose(list(result.x.values())) if "named" in chosen else result.x
    assert np.all(result.success), result
    # The cost is 1 plus a square, so float32 tells points apart to the root of its precision.
    np.testing.assert_allclose(x, answers(chosen), atol=5e-3 if "float32" in chosen else 1e-4)


def combination(seed):
    draw = random.Random(seed)
    return [feature for feature in FEATURES if draw.random() < 0.45]


@pytest.mark.parametrize("chosen", [combination(seed) for seed in range(20)], ids="-".join)
def test_on_the_cpu(chosen, compile, tmp_path):
    check(chosen, tmp_path, compile=compile)


@pytest.mark.parametrize("chosen", [combination(seed) for seed in range(20, 24)], ids="-".join)
def test_on_an_executor(chosen, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        check(chosen, tmp_path, workers=threads, compile=False)


@pytest.mark.slow
def test_all_at_once_on_opencl(tmp_path):
    check(FEATURES, tmp_path, device=open_or_skip("opencl").info.spec)
