"""Fits as JSON: a result's fields, with a batch's axes made one, and under "fit" what the errors need."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.results.result import History
from thalweg.results.result_file import _plain, _read, result_document
from thalweg.storage import StrPath, damaged, load_document, save_document

if TYPE_CHECKING:
    from thalweg.fitting.result import Fit

VERSION = 1
_KINDS = ("squares", "robust", "poisson", "likelihood")


def fit_document(fit: "Fit") -> dict[str, Any]:
    """`params` and `stderr` are there for other programs, and aren't read back."""
    fit._keep_residuals()
    fit.undetermined  # noqa: B018
    statistics, residuals = fit._statistics, vars(fit).get("residuals")
    axes = len(statistics.shape)
    fields = {
        name: value.reshape(-1, *value.shape[axes:]) if axes and isinstance(value, np.ndarray) else value
        for name, value in {"hess_inv": None, **vars(fit), "on_bound": fit.on_bound}.items()
    }
    parts = (
        None
        if axes or residuals is None
        else [residuals.real, *[residuals.imag] * np.iscomplexobj(residuals)]
    )
    own = {**statistics._asdict(), "names": fit.names, "alternatives": fit.alternatives, "residuals": parts}
    return {**_plain({"params": fit.params, "stderr": fit.stderr, "fit": own}), **result_document(fields)}


def save_fit(fit: "Fit", path: StrPath) -> None:
    save_document(path, "fit", VERSION, fit_document(fit))


def load_fields(
    path: StrPath, statistics_type: Callable[..., object], alternative_type: Callable[..., object]
) -> dict[str, object]:
    document = load_document(path, "fit", VERSION)
    with damaged(path):
        return _fields(document, statistics_type, alternative_type)


def _fields(
    document: dict[str, Any], statistics_type: Callable[..., object], alternative_type: Callable[..., object]
) -> dict[str, object]:
    own, fields = document["fit"], _read(document, History)
    names, shape = tuple(own["names"]), tuple(map(int, own["shape"]))
    size, problems = len(names), int(np.prod(shape))
    if own["kind"] not in _KINDS or not all(isinstance(name, str) for name in names):
        raise ValueError("the kind or a name")
    for name, value in fields.items():
        if shape and isinstance(value, np.ndarray):
            fields[name] = value.reshape(shape + value.shape[1:])
    fields["x"] = fields["x"].reshape(*shape, size)
    lower, upper = (np.array(own[end], float).reshape(-1, size) for end in ("lower", "upper"))
    np.broadcast_shapes(lower.shape, upper.shape, (problems, size))
    points, varied = (
        np.array(count, np.int64).reshape(problems) if isinstance(count, list) else count and int(count)
        for count in (own["points"], own["varied"])
    )
    inverse_gram = np.array(own["inverse_gram"], float).reshape(problems, size, size)
    undetermined = np.array(own["undetermined"], bool).reshape(problems, size)
    kind, is_absolute, is_measured = own["kind"], bool(own["is_absolute"]), bool(own.get("is_measured"))
    fields["_statistics"] = statistics_type(
        shape, kind, is_absolute, inverse_gram, undetermined, lower, upper, points, varied, is_measured
    )
    fields["names"], fields["alternatives"] = names, None
    if own["alternatives"] is not None:
        fields["alternatives"] = tuple(
            alternative_type({name: float(params[name]) for name in names}, float(fun))
            for params, fun in own["alternatives"]
        )
    if own["residuals"] is not None:
        parts = np.array(own["residuals"], float)
        fields["residuals"] = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
    return fields
