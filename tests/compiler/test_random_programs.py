"""Random programs give Python's values, and gradients that match finite differences."""

import numpy as np
import pytest

from tests.compiler.random_programs import define, random_source
from tests.compiler.support import check
from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import build_program

POINTS = np.random.default_rng(1).uniform(-1, 1, (8, 4))


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(100, 180), marks=pytest.mark.slow)])
def test_random_programs(seeds):
    compiled = 0
    for seed in seeds:
        cost = define(random_source(seed), f"<random program {seed}>")
        try:
            program = build_program(cost, POINTS[0])
        except CompileError as error:
            # These programs give arrays several names on purpose, and a refusal is then a right answer.
            assert any(word in error.reason for word in ("same object", "one name", "limit")), random_source(
                seed
            )
            continue
        compiled += 1
        try:
            check(cost, POINTS, rtol=1e-7, gradient=program.differentiable, forms=(seed % 4 < 2,))
        except AssertionError as error:
            error.add_note(random_source(seed))
            raise
    assert compiled >= 0.7 * len(seeds)
