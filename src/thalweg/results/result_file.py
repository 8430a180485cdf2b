"""Results as JSON. The format is described in docs/formats.md."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from thalweg.evaluators.tensor import to_numpy
from thalweg.planning.plan import plan_document, read_plan
from thalweg.problem.choice import as_stored
from thalweg.results.inverse_hessian import InverseHessian
from thalweg.results.trials import Trials
from thalweg.status import Status

VERSION = 2


_PER_PROBLEM = {
    "success": bool,
    "nfev": np.int64,
    "nit": np.int64,
    "restarts": np.int64,
    "agreed": np.int64,
    "on_bound": bool,
    "message": object,
}
_REALS = ("x", "fun", "jac", "violation", "multipliers")


def _plain(value: Any) -> Any:
    """Lists and numbers. JSON has no NaN or infinity, so those become the strings "nan", "inf" and "-inf"."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    array = np.asarray(to_numpy(value))
    return (
        _plain(array.tolist()) if array.dtype.kind == "f" and not np.isfinite(array).all() else array.tolist()
    )


def _is_real(value: object) -> bool:
    """As against a named integer, or the value of a `Choice`."""
    return hasattr(value, "dtype") and np.asarray(to_numpy(value)).dtype in (np.float32, np.float64)


def _trials_document(trials: Trials) -> dict[str, Any]:
    discrete = [(index, values and [*map(as_stored, values)]) for index, values in trials.discrete.items()]
    return vars(trials) | {"discrete": discrete, "errors": list(trials.errors.items())}


def _read_trials(document: dict[str, Any], dtype: DTypeLike) -> Trials:
    return Trials(
        np.array(document["points"], dtype),
        np.array(document["costs"], float),
        document["names"] and tuple(document["names"]),
        {index: values and tuple(values) for index, values in document["discrete"]},
        dict(document["errors"]),
        _typed(document["outputs"], float),
        _typed(document["feasible"], bool),
    )


def result_document(result: dict[str, Any]) -> dict[str, Any]:
    """The fields of a Result as plain JSON values."""
    x, status, history, hess_inv = (result[name] for name in ("x", "status", "history", "hess_inv"))
    document = {name: result[name] for name in (*_REALS, *_PER_PROBLEM, "undetermined", "seed", "compiled")}
    values = x if isinstance(x, dict) else {"": x}
    # Beside float32, a plain float can only be the value of a `Choice`.
    plain = None if any(type(value) is np.float32 for value in values.values()) else float
    reals = {name: value for name, value in values.items() if type(value) is plain or _is_real(value)}
    document["dtype"] = np.asarray(to_numpy(next(iter(reals.values()), 0.0))).dtype.name
    if discrete := [name for name in values if name not in reals]:
        document["x"] = {name: value if name in reals else as_stored(value) for name, value in x.items()}
        document["discrete"] = discrete
    if (trials := result.get("trials")) is not None:
        document["trials"] = _trials_document(trials)
    document["names"] = list(x) if isinstance(x, dict) else None  # JSON tools may reorder the keys of x.
    document["status"] = [Status(s).name for s in status] if np.ndim(status) else Status(status).name
    document["plan"] = plan_document(result["plan"])
    document["history"] = None if history is None else vars(history)
    document["hess_inv"] = None if hess_inv is None else hess_inv._to_fields()
    return _plain(document)


def _typed(value: Any, dtype: DTypeLike) -> Any:
    if isinstance(value, dict):
        return {name: np.array(item, dtype)[()] for name, item in value.items()}
    return None if value is None else np.array(value, dtype)


def _read(document: dict[str, Any], history_type: Callable[..., Any]) -> dict[str, Any]:
    dtype = {"float32": np.float32, "float64": np.float64}[document["dtype"]]
    status, history, hess_inv = document["status"], document["history"], document["hess_inv"]
    result = {name: _typed(document[name], kind) for name, kind in _PER_PROBLEM.items()}
    document.setdefault("multipliers", None)  # Version 1 had none.
    discrete = {name: document["x"].pop(name) for name in document.get("discrete", ())}
    result |= {name: _typed(document[name], dtype) for name in _REALS}
    if discrete:
        result["x"] |= discrete
    if "trials" in document:
        result["trials"] = _read_trials(document["trials"], dtype)
    for field in ("x", "jac") if document["names"] is not None else ():
        result[field] = result[field] and {name: result[field][name] for name in document["names"]}
    if not all(isinstance(message, str) for message in np.ravel(result["message"])):
        raise TypeError("message is not text")
    if isinstance(status, str):
        result["fun"] = float(document["fun"])
        result |= {
            n: v.item() for n, v in result.items() if n not in ("x", "jac") and getattr(v, "ndim", 1) == 0
        }
        result["status"] = Status[status]
    else:
        result["status"] = np.array([Status[name] for name in status], np.int64)
    if (undetermined := document.get("undetermined")) is not None:
        result["undetermined"] = (
            tuple(undetermined) if isinstance(status, str) else np.array(undetermined, bool)
        )
    result["plan"] = read_plan(document["plan"])
    if history is not None:
        kinds = {"evaluations": np.int64, "cost": dtype, "restart": np.int64, "restart_cost": dtype}
        result["history"] = history_type(
            **{name: np.array(history[name], kind) for name, kind in kinds.items()}
        )
    if hess_inv is not None:
        arrays = {name: _typed(value, float) for name, value in hess_inv.items()}
        result["hess_inv"] = InverseHessian._from_fields(
            {n: v if v is None else v[()] for n, v in arrays.items()}
        )
    return {**result, "seed": document["seed"], "compiled": bool(document["compiled"])}
