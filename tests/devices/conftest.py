import numpy as np
import pytest

from thalweg.devices import catalog
from thalweg.devices.device import DeviceError


def open_or_skip(spec, kind=None):
    try:
        return catalog.open_device(spec, np.dtype(float), kind)
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def opencl():
    return open_or_skip("opencl")


@pytest.fixture(params=["opencl", "cuda"])
def device(request):
    """The best device of each family, which is a GPU where there is one."""
    return open_or_skip(request.param)


@pytest.fixture
def limits(opencl, monkeypatch):
    """Call it with fields of DeviceInfo, to make the OpenCL device seem a lesser one."""
    spec = opencl.info.spec

    def restrict(**fields):
        monkeypatch.setattr(opencl, "info", opencl.info._replace(**fields))
        return spec

    return restrict
