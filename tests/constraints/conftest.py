import pytest


@pytest.fixture(params=[True, False], ids=["compiled", "python"])
def compile(request):
    return request.param
