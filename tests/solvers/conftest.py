import numpy as np
import pytest

import thalweg


@pytest.fixture(params=["search", "minimize"])
def solve(request):
    """Either solver behind one signature. minimize starts a third of the way across the box."""

    def search(fun, bounds=((-5, 5), (-5, 5)), **options):
        return thalweg.search(fun, bounds, **{"seed": 1, **options})

    def minimize(fun, bounds=((-5, 5), (-5, 5)), **options):
        x0 = options.pop("x0", [low + (high - low) / 3 for low, high in np.nan_to_num(bounds)])
        return thalweg.minimize(fun, x0, bounds=bounds, **options)

    return {"search": search, "minimize": minimize}[request.param]


@pytest.fixture(params=[True, False], ids=["compiled", "python"])
def compile(request):
    return request.param
