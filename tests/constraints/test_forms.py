"""Every way to state a constraint, and every way to misstate one."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import thalweg
from tests.constraints.problems import NEAREST, Recorder, ordered, pulled, search, squares
from thalweg import CompileError


@pytest.mark.parametrize("name", NEAREST)
def test_the_nearest_feasible_point_is_found(name, compile):
    constraints, x = NEAREST[name]
    result = search(pulled, constraints, compile=compile)
    assert result.success and result.violation == 0 and result.compiled == compile
    # An equality may be missed by 1e-9. Along the edge the cost is quadratic, so x has half the digits.
    assert result.fun == pytest.approx(pulled(x), abs=1e-8)
    np.testing.assert_allclose(result.x, x, atol=1e-5)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, np.array])
def test_a_matrix_may_be_sparse(kind):
    rows = [[1, -1], [1, 2]]
    given, plain = (search(pulled, LinearConstraint(A, [-9, 3], [0, 9])) for A in (kind(rows), rows))
    assert np.array_equal(given.x, plain.x) and given.nfev == plain.nfev


@pytest.mark.parametrize("wrap", [list, tuple, iter])
def test_one_constraint_is_as_a_collection_of_one(wrap):
    assert np.array_equal(search(pulled, wrap([ordered])).x, search(pulled, ordered).x)


@pytest.mark.parametrize("nothing", [None, [], LinearConstraint(np.zeros((0, 2)))])
def test_no_constraints_change_nothing(nothing):
    given, plain = search(pulled, nothing), search(pulled, ())
    assert np.array_equal(given.x, plain.x) and given.nfev == plain.nfev and given.violation is None


def test_a_constraint_that_does_not_compile_runs_as_python_beside_a_compiled_cost():
    recorder = Recorder(ordered)
    result = search(pulled, recorder)
    assert result.compiled and result.fun == pytest.approx(4.5) and len(recorder.points) > result.nfev
    assert "constraints run as Python" in str(result.plan)
    with pytest.raises(CompileError):
        search(pulled, recorder, compile=True)


def test_args_go_to_the_cost_alone():
    result = search(lambda x, shift: pulled(x) + shift, ordered, args=(1,))
    assert result.fun == pytest.approx(5.5)


@pytest.mark.parametrize(
    ("constraints", "error", "words"),
    [
        (lambda x: x[1] - x[0], TypeError, "must return a bool.*NonlinearConstraint"),
        (lambda x: int(x[0] < x[1]), TypeError, "must return a bool"),
        (lambda x: None, TypeError, "return statement missing"),
        ([ordered, lambda x: "yes"], TypeError, r"constraints\[1\] returned 'yes'"),
        ("x[0] <= x[1]", TypeError, "must be a LinearConstraint"),
        ([ordered, 3], TypeError, r"constraints\[1\] must be"),
        ({"type": "less", "fun": squares}, ValueError, '"eq" or "ineq"'),
        ({"type": "eq"}, ValueError, '"fun"'),
        (LinearConstraint([1, 1, 1], 0, 1), ValueError, "each of the 2 variables"),
        (LinearConstraint([1, np.nan], 0, 1), ValueError, r"A\[0, 1\] is nan"),
        (LinearConstraint([1, 1], 1, 0), ValueError, "no number lies between"),
        (Bounds([0, 0, 0], 1), ValueError, "has 2 values"),
        (NonlinearConstraint(squares, np.nan, 1), ValueError, "lb = nan"),
        (NonlinearConstraint(squares, np.inf, np.inf), ValueError, "no number lies between"),
        (NonlinearConstraint(squares, None, 1), ValueError, "-np.inf"),
        (NonlinearConstraint(squares, [0, 0], 1), ValueError, "has 1 value,"),
        (NonlinearConstraint(3, 0, 1), TypeError, "must be a function"),
        (NonlinearConstraint(lambda x: x[0] + 1j, 0, 1), TypeError, "real numbers"),
        (NonlinearConstraint(lambda x: x[x > 0], 0, 1), ValueError, "values at one point"),
    ],
)
def test_a_bad_constraint_is_named_before_any_evaluation(constraints, error, words):
    cost = Recorder(pulled)
    with pytest.raises(error, match=words):
        search(cost, constraints)
    assert not cost.points


def test_a_predicate_that_forgets_to_return_in_places_is_an_error():
    with pytest.raises(TypeError, match=r"must return .* a bool, but returned None"):
        search(pulled, lambda x: None if abs(x[0] - x[1]) < 0.01 else ordered(x), compile=False)


def test_a_number_that_a_predicate_returns_only_in_places_lets_nothing_through(compile):
    result = search(pulled, lambda x: 0.5 if 0 < x[0] - x[1] < 0.01 else ordered(x), compile=compile)
    assert result.fun == pytest.approx(4.5)


def test_too_large_a_problem_is_refused():
    with pytest.raises(ValueError, match="at most 2,000 variables"):
        search(squares, ordered, [(0, 1)] * 2001)


@pytest.mark.parametrize(
    "wants_row",
    [
        lambda x, budget: x[0] <= budget,
        NonlinearConstraint(lambda x, budget: x[0] - budget, -np.inf, 0),
        {"type": "ineq", "fun": lambda x, price, budget: budget - price * x[0], "args": (2,)},
    ],
)
def test_a_constraint_that_wants_a_row_of_the_batch_is_told_why_not(wants_row):
    options = {"batch": (np.ones(3),), "constraints": wants_row}
    with pytest.raises(TypeError, match=r"needs 'budget'.*rows of a batch"):
        thalweg.search(np.dot, [(0, 5)], **options)
    with pytest.raises(TypeError, match=r"needs 'budget'.*rows of a batch"):
        thalweg.minimize(np.dot, [1], **options)
    with pytest.raises(TypeError, match=r"needs 'budget'.*rows of a batch"):
        thalweg.fit(lambda t, a: a * t, np.arange(4), np.ones((3, 4)), p0=[1], constraints=wants_row)


def test_a_fixed_variable_gives_each_problem_its_own_limit():
    budgets = np.array([1.0, 2, 9])
    result = thalweg.minimize(
        lambda x, aim: (x[0] - aim) ** 2,
        [0, 0],
        bounds=[(0, 10), (budgets, budgets)],
        batch=(np.full(3, 4.0),),
        constraints={"type": "ineq", "fun": lambda x: x[1] - x[0]},
    )
    assert result.success.all() and result.x[:, 0] == pytest.approx([1, 2, 4])
