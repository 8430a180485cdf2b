"""thalweg.fit, thalweg.least_squares and thalweg.maximum_likelihood"""

import re
from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike, DTypeLike

from thalweg.evaluators.simulator import read_catch
from thalweg.fitting.covariance import Options
from thalweg.fitting.formulation import of_likelihood, of_model, of_residuals
from thalweg.fitting.inputs.losses import Elementwise, read_loss
from thalweg.fitting.inputs.parameters import Bounds, Starts
from thalweg.fitting.outcome import run_fit
from thalweg.fitting.result import Fit
from thalweg.problem.arguments import Catch, Constraint, Function, Seed, Switch, Workers
from thalweg.problem.hints import with_hints
from thalweg.problem.options import batch_columns, choice, extra_arguments, function
from thalweg.results.result import Result
from thalweg.storage import StrPath

# What NumPy and pandas say when an array stands where one number should.
_NEEDS_ONE_NUMBER = re.compile(
    "converted to Python scalars|truth value of an? |convert the series|not 'Series'|not Series"
)


@with_hints
def fit(
    model: Function,
    x: object,
    y: ArrayLike,
    p0: Starts = None,
    *,
    bounds: Bounds = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    nan_policy: str = "raise",
    loss: str | Elementwise = "linear",
    f_scale: float = 1.0,
    method: str = "auto",
    constraints: Constraint | Sequence[Constraint] = (),
    catch: Catch = (),
    seed: Seed = None,
    max_evaluations: float | None = None,
    max_seconds: float | None = None,
    compile: Switch = "auto",
    device: str = "auto",
    dtype: DTypeLike | None = None,
    workers: Workers = None,
    callback: Callable[[Result], object] | None = None,
    progress: Switch = "auto",
    checkpoint: StrPath | None = None,
) -> Fit:
    """Fit `model(x, a, b, ...)` to `y`, and give the parameters with their uncertainties. No guess is needed.

    Args:
        model: Its signature names the parameters, and a numeric default is a guess. With `*p`, the names or
            their count come from `p0` and `bounds`.
        x: Whatever the model takes: an array, a tuple of arrays, a column or a data frame.
        y: Real or complex, in the model's shape. Further leading axes make a batch of separate fits.
        p0: A list, or a dict by name that may leave parameters out. None is no guess. In a batch, an entry
            may be a map, or `p0` an array with the parameters along its last axis.
        bounds: A `(low, high)` pair for each parameter, in a list or such a dict. None is an open end, and
            equal ends fix a parameter. In a batch an end may be a map.
        sigma: The standard deviations of `y`, in any shape that broadcasts to it, or its covariance matrix.
            An infinite one leaves its point out.
        absolute_sigma: Whether to take `sigma` as it is. Otherwise the errors are scaled by chi2 / dof.
        nan_policy: "raise", or "omit", which leaves out the points with a NaN in `x`, `y` or `sigma`.
        loss: "linear"; one of SciPy's robust losses, "soft_l1", "huber", "cauchy" and "arctan"; or "poisson"
            for counts.
        f_scale: The size of weighted residual beyond which a robust loss gives way.
        method: "auto" looks for the best fit, and keeps the minimum that `p0` leads to unless another is
            really lower. "local" only descends from `p0`.
        constraints: As in `search`. A function may index the parameters by name or by position.
        catch: Exception types that mean that the model has no value there. They are counted and reported.
        max_evaluations: A hard limit on calls of the model. Up to 100 for each parameter, or 300, is a small
            budget. With one, or with `catch`, each residual is modelled from the calls so far, `trials` lists
            those calls, and the errors are measured within the budget.
        seed, max_seconds, compile, device, dtype, workers, callback, progress, checkpoint: As in `search`.

    >>> t = np.linspace(0, 4, 50)
    >>> decay = thalweg.fit(lambda t, height, rate: height * np.exp(-rate * t), t, 3 * np.exp(-0.7 * t))
    >>> decay.names, decay.x.round(6)
    (('height', 'rate'), array([3. , 0.7]))
    """
    options = Options(
        seed, max_evaluations, max_seconds, compile, device, dtype, workers, callback, progress, checkpoint
    )
    try:
        form = of_model(
            function("model", model),
            x,
            y,
            p0,
            bounds,
            sigma,
            is_absolute=absolute_sigma is not False
            and choice("absolute_sigma", absolute_sigma, (False, True)),
            omit=choice("nan_policy", nan_policy, ("raise", "omit")) == "omit",
            loss=read_loss(loss, f_scale, ("linear", "poisson")),
            counts=loss == "poisson",
            catch=() if catch == () else read_catch(catch),
        )
        before = [column.tobytes() for column in form.problem.x_columns]
        result = run_fit(form, method, constraints, options)
    except (TypeError, ValueError) as error:
        if _NEEDS_ONE_NUMBER.search(str(error)):
            error.add_note(
                "The model gets all of x at once, and seems to be written for one number. Use NumPy's"
                " functions in place of math's and np.where in place of if, or pass np.vectorize(model)."
            )
        raise
    if not result.compiled and before != [column.tobytes() for column in form.problem.x_columns]:
        raise ValueError("The model changed x in place, as `x -= a` does. Write `x = x - a` instead.")
    return result


@with_hints
def least_squares(
    residuals: Function,
    x0: Starts = None,
    *,
    bounds: Bounds = None,
    args: object = (),
    jac: Function | None = None,
    loss: str | Elementwise = "linear",
    f_scale: float = 1.0,
    method: str = "auto",
    constraints: Constraint | Sequence[Constraint] = (),
    catch: Catch = (),
    seed: Seed = None,
    max_evaluations: float | None = None,
    max_seconds: float | None = None,
    batch: tuple[ArrayLike, ...] | None = None,
    compile: Switch = "auto",
    device: str = "auto",
    dtype: DTypeLike | None = None,
    workers: Workers = None,
    callback: Callable[[Result], object] | None = None,
    progress: Switch = "auto",
    checkpoint: StrPath | None = None,
) -> Fit:
    """Minimise the sum of the squares of `residuals(p, *args)`. The errors are scaled by chi2 / dof.

    Args:
        residuals: Returns real or complex numbers, in any shape. `p` is a dict if `x0` or `bounds` is one.
        x0, bounds: As `p0` and `bounds` of `fit`. One of them must give the count of parameters, and
            `x0=[None] * 3` does so with no guess.
        jac: Returns the Jacobian, with a row for each residual. It is seldom needed.
        batch: Arrays with one row for each problem, whose rows follow `args` in each call.

    The other arguments are as in `fit`.

    >>> corners, ranges = np.array([[0, 0], [9, 0], [0, 8], [9, 8]]), np.array([5.0, 7.2, 5.0, 7.2])
    >>> place = thalweg.least_squares(lambda p: np.hypot(*(corners - p).T) - ranges, [1, 1], seed=1)
    >>> place.x.round(1)
    array([3., 4.])
    """
    options = Options(
        seed, max_evaluations, max_seconds, compile, device, dtype, workers, callback, progress, checkpoint
    )
    form = of_residuals(
        function("residuals", residuals),
        x0,
        bounds,
        extra_arguments(args),
        batch_columns(batch),
        None if jac is None else function("jac", jac),
        read_loss(loss, f_scale, ("linear",)),
        () if catch == () else read_catch(catch),
    )
    return run_fit(form, method, constraints, options)


@with_hints
def maximum_likelihood(
    negative_log_likelihood: Function,
    x0: Starts = None,
    *,
    bounds: Bounds = None,
    args: object = (),
    method: str = "auto",
    constraints: Constraint | Sequence[Constraint] = (),
    seed: Seed = None,
    max_evaluations: float | None = None,
    max_seconds: float | None = None,
    batch: tuple[ArrayLike, ...] | None = None,
    compile: Switch = "auto",
    device: str = "auto",
    dtype: DTypeLike | None = None,
    workers: Workers = None,
    callback: Callable[[Result], object] | None = None,
    progress: Switch = "auto",
    checkpoint: StrPath | None = None,
) -> Fit:
    """Minimise `negative_log_likelihood(p, *args)`. The covariance is the inverse of its Hessian there.

    The function returns the sum over the data, or its terms, in natural logarithms: not their mean, and not
    twice the sum. The arguments are as in `least_squares`.

    At kinks, jumps or an edge of the support, the errors come from sampling the likelihood. With kinks alone
    and a term for each datum they are a sandwich estimate, so the terms may be any loss, in any units.

    >>> waits = np.array([0.4, 1.1, 2.3, 4.2])
    >>> rate = thalweg.maximum_likelihood(lambda p: np.sum(p[0] * waits - np.log(p[0])), bounds=[(0.01, 9)])
    >>> rate.x.round(3), np.sqrt(rate.covariance).round(3)
    (array([0.5]), array([[0.25]]))
    """
    options = Options(
        seed, max_evaluations, max_seconds, compile, device, dtype, workers, callback, progress, checkpoint
    )
    cost = function("negative_log_likelihood", negative_log_likelihood)
    form = of_likelihood(cost, x0, bounds, extra_arguments(args), batch_columns(batch))
    return run_fit(form, method, constraints, options)
