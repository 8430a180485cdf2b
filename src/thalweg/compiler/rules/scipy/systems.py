"""Rules for the linear systems of scipy.signal, in continuous time."""

from typing import Any, NamedTuple

import numpy as np
from scipy import signal

from thalweg.compiler.arrays.building import as_array
from thalweg.compiler.arrays.helpers import defer_if
from thalweg.compiler.arrays.rules import Operand, Value, rule
from thalweg.compiler.arrays.trace import current
from thalweg.compiler.interpreter.boundary import Concretion
from thalweg.compiler.interpreter.control.run import current_run
from thalweg.compiler.rules.arguments import fixed, inexact, real_array, require
from thalweg.compiler.rules.scipy.linalg import expm
from thalweg.compiler.rules.scipy.signal import freqs
from thalweg.compiler.rules.stand_ins import stand_in

NEGLIGIBLE = 1e-14  # SciPy drops a leading term of the numerator that is no larger, with a warning.


@stand_in("a linear system")
class Transfer(NamedTuple):
    """The fields are SciPy's, with 1 as the denominator's first term."""

    num: Any
    den: Any


@stand_in("a linear system")
class StateSpace(NamedTuple):
    A: Any
    B: Any
    C: Any
    D: Any


def _reals(value: Operand) -> Any:
    return real_array(inexact(value), "a linear system")


@rule(signal.TransferFunction)
def transfer(num: Operand, den: Operand) -> Transfer:
    top, bottom = (np.atleast_1d(_reals(side)) for side in (num, den))
    require(top.ndim == bottom.ndim == 1, "makes a transfer function with several outputs")
    defer_if((bottom[0] == 0) | ~(abs(top[0] / bottom[0]) > NEGLIGIBLE))
    return Transfer(top / bottom[0], bottom / bottom[0])


@rule(signal.StateSpace)
def state_space(*matrices: Operand) -> StateSpace:
    a, b, c, d = (np.atleast_2d(_reals(matrix)) for matrix in matrices)
    fits = a.shape == (len(b), len(b)) and c.shape[1:] == (len(a),) and d.shape == (len(c), *b.shape[1:])
    require(fits, "makes a linear system of matrices whose shapes don't fit")
    return StateSpace(a, b, c, d)


@rule(signal.lti)
def lti(*parts: Operand) -> Transfer | StateSpace:
    require(len(parts) in (2, 4), "gives a linear system by its zeros and poles")
    return transfer(*parts) if len(parts) == 2 else state_space(*parts)


def _read(system: Any) -> Transfer | StateSpace:
    if isinstance(system, signal.lti):
        Concretion(current_run()).watch(system)
        if isinstance(system, signal.TransferFunction):
            return transfer(system.num, system.den)
        system = [getattr(system.to_ss(), name) for name in StateSpace._fields]
    require(isinstance(system, (tuple, list)), "uses this kind of linear system")
    return system if isinstance(system, (Transfer, StateSpace)) else lti(*system)


def _realised(system: Any) -> StateSpace:
    """A transfer function takes the controller canonical form, as in SciPy."""
    if isinstance(system := _read(system), StateSpace):
        return system
    num, den = system
    order = len(den) - 1
    require(order >= max(len(num) - 1, 1), "simulates a transfer function that is improper or constant")
    num = np.concatenate([np.zeros(order + 1 - len(num)), num])
    a = np.vstack([-den[1:], np.eye(order - 1, order)])
    return StateSpace(a, np.eye(order, 1), (num[1:] - num[0] * den[1:])[None], num[:1, None])


def _recurrence(transition: Any, forcing: Any, start: Any) -> Any:
    """Interpreted."""
    states, state = np.zeros((len(forcing) + 1, len(start))), start
    states[0] = state
    for k in range(len(forcing)):
        state = transition @ state + forcing[k]
        states[k + 1] = state
    return states


@rule(signal.lsim)
def lsim(system: Any, U: Any, T: Any, X0: Any = None, interp: bool = True) -> tuple[Any, Any, Any]:
    """One exponential gives the exact step for an input that is linear between samples (Van Loan 1978)."""
    (a, b, c, d), times = _realised(system), np.asarray(fixed(T, "the times of a simulation"))
    is_even = times.ndim == 1 and len(times) > 1 and np.allclose(np.diff(times), times[1] - times[0])
    require(is_even and times[0] >= 0, "simulates a system at times that are negative or uneven")
    (n, m), dt = b.shape, times[1] - times[0]
    is_idle = U is None or (isinstance(U, (int, float)) and U == 0)
    inputs = np.zeros((len(times), m)) if is_idle else _reals(U)
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    require(inputs.shape == (len(times), m), "gives a system inputs of the wrong shape")
    start = np.zeros(n) if X0 is None else np.broadcast_to(_reals(X0), (n,))
    start = expm(a * times[0]) @ start if times[0] and X0 is not None else start
    augmented = np.vstack([np.hstack([a * dt, b * dt, np.zeros((n, m))]), np.eye(2 * m, n + 2 * m, n + m)])
    step: Any = expm(augmented if interp else augmented[: n + m, : n + m])
    forcing = inputs[:-1] @ step[:n, n : n + m].T
    if interp:
        forcing = forcing + np.diff(inputs, axis=0) @ step[:n, n + m :].T
    states = current().call(_recurrence, *map(as_array, (step[:n, :n], forcing, start)))
    return as_array(T), np.squeeze(states @ c.T + inputs @ d.T), np.squeeze(states)


@rule(signal.step)
def step(system: Any, X0: Any = None, T: Any = None) -> tuple[Any, Any]:
    require(T is not None, "lets step choose the times")
    return lsim(system, np.ones(len(T)), T, X0, interp=False)[:2]


@rule(signal.impulse)
def impulse(system: Any, *, T: Any = None) -> tuple[Any, Any]:
    require(T is not None, "lets impulse choose the times")
    system = _realised(system)
    return lsim(system, None, T, np.squeeze(system.B), interp=False)[:2]


@rule(signal.freqresp)
def freqresp(system: Any, w: Any = None) -> tuple[Any, Any]:
    system = _read(system)
    require(isinstance(system, Transfer), "takes the frequency response of a system in state space")
    return freqs(system[0], system[1], w)


@rule(signal.bode)
def bode(system: Any, w: Any = None) -> tuple[Any, Value, Value]:
    w, response = freqresp(system, w)
    return w, 20 * np.log10(abs(response)), np.degrees(np.unwrap(np.angle(response)))


_METHODS: dict[str, Any] = {
    "output": lsim,
    "step": step,
    "impulse": impulse,
    "freqresp": freqresp,
    "bode": bode,
}
for _name, _function in _METHODS.items():
    for _class in (Transfer, StateSpace):
        setattr(_class, _name, rule()(_function))
rule(signal.lti.output)(lsim)
