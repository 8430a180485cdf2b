"""Rules for `solve_ivp` and `odeint`: their arguments, the choice of a method, and the meaning of failure."""

import math
from collections.abc import Callable, Sequence
from types import MethodType
from typing import NamedTuple

import numpy as np
from scipy import integrate

from thalweg.compiler.arrays.building import as_array, scalar
from thalweg.compiler.arrays.elements import is_finite
from thalweg.compiler.arrays.elementwise import anywhere
from thalweg.compiler.arrays.helpers import agrees_only_to, raise_if
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.arrays.trace import MISSING, current
from thalweg.compiler.arrays.values import Array
from thalweg.compiler.interpreter.attributes import get_attribute
from thalweg.compiler.interpreter.boundary import Concretion
from thalweg.compiler.ir.analysis import is_differentiable
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.ir.sparsity import band_of
from thalweg.compiler.rules.arguments import fixed, real_array, require
from thalweg.compiler.rules.formulas import maximum, minimum, precision
from thalweg.compiler.rules.iterative.arguments import number, unavailable
from thalweg.compiler.rules.iterative.control import Control, calling
from thalweg.compiler.rules.ode.events import Event, Events
from thalweg.compiler.rules.ode.functions import THROWN, TO_PYTHON, Function, as_reals
from thalweg.compiler.rules.ode.recorders import Samples
from thalweg.compiler.rules.ode.solution import Integrated, IvpResult
from thalweg.compiler.rules.ode.stages import Scheme
from thalweg.compiler.rules.ode.step_sizes import InitialValueProblem, StepLimits
from thalweg.compiler.rules.ode.stepping import Integration
from thalweg.compiler.rules.ode.vectors import Count, control, reader, totals

EXPLICIT = ("RK23", "RK45", "DOP853")
# The other methods, with the options that only help SciPy to a Jacobian.
IMPLICIT = {
    "Radau": {"jac", "jac_sparsity"},
    "BDF": {"jac", "jac_sparsity"},
    "LSODA": {"jac", "lband", "uband"},
}
ODEINT_TOLERANCE = 1.49012e-8
ODEINT_STEPS = 500  # Between two times, after which it gives up.
MAX_STOPS = 64  # In `tcrit`.

# All empirical, and all for methods whose steps are our own.
TIGHTENING = 0.5  # Of the tolerances.
SMALL_STATE = 3e-3  # Empirical. What atol lets through grows with a state that starts small.
MIN_STEPS = 100  # Where the function branches on time, lest a long step cross a pulse unseen.
MAX_BAND_PRODUCT = 3 * 10**7  # Of the states and the two bandwidths. Beyond this LAPACK is quicker.
MAX_SWITCHING_STATES = 32  # For RK45.
BLOW_UP = 1e4  # A state that has grown so much when the step vanishes would stop any method.


class ErrorLimit(NamedTuple):
    relative: np.ndarray
    absolute: np.ndarray

    @classmethod
    def of(cls, rtol: object, atol: object, y0: Array, least_rtol: float) -> "ErrorLimit":
        """One of each for every real of the state. SciPy warns of an `rtol` below the least."""
        given = [np.asarray(fixed(value, "a tolerance"), float) for value in (rtol, atol)]
        require((given[0] >= least_rtol).all() and (given[1] >= 0).all(), "asks for so small a tolerance")
        return cls(*(np.broadcast_to(values, y0.size).repeat(1 + (y0.kind == "c")) for values in given))


def _bound(flow: Control, function: object, args: Sequence[object]) -> Callable[[object, object], object]:
    rest = Concretion(flow.run).adopt(tuple(args))
    return lambda first, second: flow.run.call(function, first, second, *rest)


def _scheme(method: str, rates: Function) -> Scheme:
    if method in EXPLICIT:
        # A search strays to points so stiff that SciPy's default would take minutes, so it has a way out.
        may_switch = method == "RK45" and rates.size <= MAX_SWITCHING_STATES and rates.is_smooth
        may_switch = may_switch and is_differentiable(rates.routine.kernel)
        return Scheme(method, band_of(rates.routine, rates.size) if may_switch else None)
    band = band_of(rates.routine, rates.size)
    if rates.size * band.lower * band.upper <= MAX_BAND_PRODUCT and is_differentiable(rates.routine.kernel):
        return Scheme("RK45" if method == "LSODA" else None, band)
    require(method == "LSODA", f"calls {method} on a system that is too large, or whose Jacobian is unknown")
    return Scheme("RK45", None)  # A stiff point runs out of steps, and goes to Python.


def _integration(
    method: str, rates: Function, y0: Array, span: Sequence[Node], tolerances: ErrorLimit, limits: StepLimits
) -> Integration:
    (t0, t1), (rtol, atol) = span, tolerances
    if method not in EXPLICIT or not rates.is_smooth:  # At a kink, rounding decides which steps are rejected.
        agrees_only_to(float(max(rtol.max(), atol.min() / SMALL_STATE) or atol.max()))
    if method not in EXPLICIT:
        rtol, atol = rtol * TIGHTENING, atol * TIGHTENING
        if rates.branches_on_time:
            limits = limits._replace(longest=minimum(limits.longest, abs(control(t1 - t0)) / MIN_STEPS))
    rtol = np.maximum(rtol, 8 * float(precision().eps))
    follows_scipy = method in EXPLICIT and current().graph.dtype == np.float64
    scheme, start = _scheme(method, rates), as_reals(y0, rates.is_complex)
    return Integration(InitialValueProblem(rates, t0, t1, start, rtol, atol, scheme, limits, follows_scipy))


def _conclude(flow: Control, integration: Integration, method: str) -> None:
    """Leave to Python every failure that SciPy might not share."""
    problem, is_doubtful = integration.problem, integration.has_failed
    if problem.follows_scipy:
        is_doubtful &= integration.has_strayed
    elif method in ("Radau", "BDF") and flow.graph.dtype == np.float64:
        start = reader(problem.y0)
        before, after = totals(
            "maximum", integration.size, lambda i: [abs(start(i)), abs(integration.state[0, i])]
        )
        is_doubtful &= ~(control(after) > BLOW_UP * maximum(control(before), problem.atol.max()))
    flow.defer(is_doubtful | integration.trouble.equals(TO_PYTHON))
    flow.throw(integration.trouble.equals(THROWN))


def _events(flow: Control, given: object, args: Sequence[object], y0: Array) -> list[Event]:
    def setting(function: object, name: str) -> float:
        value = get_attribute(
            flow.run, function.__func__ if isinstance(function, MethodType) else function, name
        )
        return 0.0 if value is MISSING else float(fixed(value, f"an event's {name}") or 0)

    events = []
    for function in given if isinstance(given, (list, tuple)) else [given]:
        terminal = setting(function, "terminal")
        require(terminal >= 0 and terminal.is_integer(), f"gives an event terminal={terminal}")
        crossing = Function(flow, _bound(flow, function, args), y0, gives_rates=False)
        events.append(Event(crossing, setting(function, "direction"), terminal or math.inf))
    return events


def _checked_times(t_eval: object, t0: Node, t1: Node) -> Array:
    times = real_array(t_eval, "solve_ivp")
    require(times.ndim == 1 and times.size, "gives solve_ivp a t_eval that is empty or not one-dimensional")
    start, end = scalar(t0), scalar(t1)
    raise_if(np.any((times < np.minimum(start, end)) | (times > np.maximum(start, end))), ValueError)
    raise_if(np.any(np.diff(times) * np.sign(end - start) <= 0), ValueError)
    return times


@rule(integrate.solve_ivp, mutates=True)
def solve_ivp(
    fun: object,
    t_span: Sequence[object],
    y0: object,
    method: object = "RK45",
    t_eval: object = None,
    dense_output: bool = False,
    events: object = None,
    vectorized: bool = False,
    args: Sequence[object] | None = None,
    *,
    rtol: object = 1e-3,
    atol: object = 1e-6,
    max_step: object = math.inf,
    first_step: object = None,
    **options: object,
) -> IvpResult:
    name = next((name for name in (*EXPLICIT, *IMPLICIT) if method in (name, getattr(integrate, name))), "")
    require(name, f"calls solve_ivp with the method {method!r}")
    trace, start, span = current(), as_array(y0), [number(end) for end in t_span]
    require(start.ndim == 1 and start.size, "gives solve_ivp a y0 that is empty or not one-dimensional")
    require(start.kind != "c" or name not in ("Radau", "LSODA"), f"gives {name} complex numbers")
    shortest = options.pop("min_step", 0.0) if name == "LSODA" else 0.0
    unused = options.keys() - IMPLICIT.get(name, set())
    require(not unused, f"gives {name} the options {sorted(unused)}, of which SciPy warns")
    first = None if first_step is None else control(number(first_step))
    limits = StepLimits(first, control(number(shortest)), control(number(max_step)))
    tolerances = ErrorLimit.of(rtol, atol, start, 100 * float(np.finfo(float).eps))
    trace.defer(span[0].equals(span[1]))
    trace.throw(anywhere(lambda y: ~is_finite(y), start) | (limits.longest <= 0.0), ValueError)
    if first is not None:
        trace.throw((first <= 0.0) | (first > abs(span[1] - span[0])), ValueError)
    times, args = None if t_eval is None else _checked_times(t_eval, *span), () if args is None else args
    with calling("solve_ivp") as flow:
        body = _bound(flow, fun, args)
        rates = Function(flow, lambda t, y: body(t, y[:, None] if vectorized else y), start, gives_rates=True)
        crossings = None if events is None else _events(flow, events, args, start)
        integration = _integration(name, rates, start, span, tolerances, limits)
        finder = None if crossings is None else Events(integration, crossings)
        samples = None if times is None else Samples(integration, times)
        with integration.steps() as step:
            if finder:
                finder.find(step)
            if samples:
                samples.record(step)
        _conclude(flow, integration, name)
        outcome = Integrated(integration, samples, finder, bool(dense_output))
    return IvpResult(outcome)


@rule(integrate.odeint, mutates=True)
def odeint(
    func: object,
    y0: object,
    t: object,
    args: tuple[object, ...] = (),
    Dfun: object = None,
    col_deriv: int = 0,
    full_output: int = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: object = None,
    atol: object = None,
    tcrit: object = None,
    h0: object = 0.0,
    hmax: object = 0.0,
    hmin: object = 0.0,
    ixpr: int = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: int = 0,
    tfirst: bool = False,
) -> object:
    require(isinstance(args, tuple), "gives odeint `args` that aren't a tuple")
    require(not (ixpr or printmessg), "has odeint print")
    start, times = real_array(y0, "odeint"), real_array(t, "odeint")
    require(start.ndim < 2 and start.size, "gives odeint a y0 that is empty or has several dimensions")
    require(times.ndim == 1 and times.size, "gives odeint times that are empty or not one-dimensional")
    start, gaps = start.ravel(), np.diff(times)
    raise_if(~(np.all(gaps >= 0) | np.all(gaps <= 0)), ValueError)
    current().defer(anywhere(lambda y: ~is_finite(y), start))
    rtol, atol = (ODEINT_TOLERANCE if given is None else given for given in (rtol, atol))
    first, shortest, longest = (abs(control(number(length))) for length in (h0, hmin, hmax))
    stops = () if tcrit is None else tuple(np.ravel(fixed(tcrit, "odeint's tcrit")).tolist())
    require(len(stops) <= MAX_STOPS, f"gives odeint over {MAX_STOPS} critical times")
    longest = longest.equals(0.0).select(math.inf, longest)
    limits = StepLimits(None if first.is_constant(0) else first, shortest, longest, stops)
    most = int(fixed(mxstep, "odeint's mxstep")) or ODEINT_STEPS
    with calling("odeint") as flow:
        body, span = _bound(flow, func, args), [number(times[0]), number(times[-1])]
        rates = Function(flow, body if tfirst else lambda t, y: body(y, t), start, gives_rates=True)
        integration = _integration("LSODA", rates, start, span, ErrorLimit.of(rtol, atol, start, 0), limits)
        samples, at_last_time = Samples(integration, times), Count(2**40)
        with integration.steps() as step:
            before = samples.count.get()
            samples.record(step)
            step.gives_up |= step.is_accepted & (step.number - at_last_time.get() >= most)
            at_last_time.set((samples.count.get() > before).select(step.number, at_last_time.get()))
        _conclude(flow, integration, "LSODA")
    # Only a success is ever compiled, and its counts would be those of another method.
    report = unavailable("odeint", "hu tcur tolsf tsw nst nfe nje nqu imxer lenrw leniw mused")
    return (
        (samples.array(), report | {"message": "Integration successful."}) if full_output else samples.array()
    )
