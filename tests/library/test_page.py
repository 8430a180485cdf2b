"""The manual's lists are the compiler's own."""

import numpy as np
import pytest
import scipy

from tools import list_compiled

VERSIONS = {np: "2.4.0", scipy: "1.17.0"}


@pytest.mark.skipif(
    any(np.lib.NumpyVersion(module.__version__) < oldest for module, oldest in VERSIONS.items()),
    reason="Older versions of NumPy and SciPy have other functions.",
)
def test_the_page_is_current():
    page = list_compiled.PAGE.read_text()
    assert page == list_compiled.current(page), "Run python tools/list_compiled.py."
