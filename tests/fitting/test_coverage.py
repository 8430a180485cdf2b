"""Error bars mean what they claim."""

import numpy as np
import pytest

from benchmarks.coverage import (
    LEVELS,
    NONSMOOTH,
    PEERS,
    coverage,
    disagreement,
    nonsmooth,
    nonsmooth_coverage,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", ["linear", "poisson", "likelihood", "soft_l1"])
def test_error_bars_cover_the_truth(family):
    _, shares = coverage(family, 2000, seed=1)
    for level, row in zip(LEVELS, shares, strict=True):
        # Four standard errors of the count, and a point for what is only true of large samples.
        assert abs(row - level).max() < 4 * np.sqrt(level * (1 - level) / 2000) + 0.01


@pytest.mark.parametrize("family", NONSMOOTH[:3])
def test_error_bars_cover_the_truth_despite_kinks_and_jumps(family):
    shares = nonsmooth_coverage(*nonsmooth(family, 25, seed=1)).mean(axis=1)
    for level, share in zip(LEVELS, shares, strict=True):
        # Three standard errors of one parameter's count, as the parameters may be strongly correlated.
        assert abs(share - level) < 3 * np.sqrt(level * (1 - level) / 25)


@pytest.mark.parametrize("family", PEERS)
def test_intervals_agree_with_a_peers(family):
    pytest.importorskip(PEERS[family][0])
    assert disagreement(family, seed=11) < 0.01
