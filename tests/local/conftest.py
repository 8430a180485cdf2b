from functools import partial

import pytest

from tests.local.problems import minimize_in


@pytest.fixture(params=["compiled", "given", "differences"])
def mode(request):
    return request.param


@pytest.fixture
def solve(mode):
    """solve(fun, x0, jac, **options), once for each source of gradients."""
    return partial(minimize_in, mode)
