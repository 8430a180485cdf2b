"""Saving a search as it goes, and resuming it."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from thalweg.compiler.agreement import agrees
from thalweg.engine.declarations import SOURCES
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, Block
from thalweg.engine.stepper import Records, Stepper, aligned_zeros
from thalweg.objectives.cost import Cost
from thalweg.objectives.python import PythonEvaluator
from thalweg.solvers.checkpoint_file import read_checkpoint, write_checkpoint
from thalweg.solvers.job import warn
from thalweg.solvers.tally import Tally
from thalweg.storage import StrPath, remove_partial_files

INTERVAL_SECONDS = 1.5  # With one more slice of work, still under two seconds.

# A stored best is the luckiest of many draws, so noise is given a wide margin: this many times the range of
# this many fresh ones. For Gaussian noise and a best 5 sigma low, about one resume in 100,000 is refused.
NOISE_DRAWS = 8
NOISE_MARGIN = 20

# What every release must be able to read from a record, whatever else the engine then keeps.
_LEDGER_FIELDS = ("evaluations", "iterations", "best_cost", "restart", "history_count", "history_gap")
_LEDGER_ARRAYS = ("rules.best", "rules.history_counts", "rules.history_costs")


@cache
def _engine_digest() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.rglob("*.h")))).digest()


def _fingerprint(stepper: Stepper) -> str:
    """Equal for two steppers only if one can go on exactly where the other stopped."""
    settings = stepper.settings.copy()
    settings["rules"]["max_evaluations"] = 0
    return hashlib.sha256(_engine_digest() + repr(settings.tolist()).encode()).hexdigest()


def _named_views(records: Records) -> Iterator[tuple[str, np.ndarray]]:
    def leaves(struct: np.ndarray, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
        for name in struct.dtype.names or ():
            if struct.dtype[name].base.names:
                yield from leaves(struct[name], f"{prefix}{name}.")
            else:
                yield prefix + name, struct[name]

    yield from leaves(records.state, "state/")
    for path in records.stepper.arrays:
        yield f"arrays/{path}", records.array(path)


def _blank_records(stepper: Stepper, count: int) -> Records:
    return Records(stepper, aligned_zeros(count * stepper.record_bytes).reshape(count, -1))


def pack(solver: Any, tally: Tally, stepper: Stepper) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A tally as a part of a header, and as named arrays."""
    rows = sorted(tally.kept)
    arrays = {f"fields/{name}": values for name, values in tally.fields.items()}
    arrays |= {"settled": tally.settled, "kept": np.array(rows, np.int64)}
    if rows:
        records = _blank_records(stepper, len(rows))
        for index, row in enumerate(rows):
            records.memory[index] = tally.kept[row]
        arrays |= dict(_named_views(records))
        arrays["population"] = solver.population(records)
    return {"seed": solver.seed, "engine": _fingerprint(stepper)}, arrays


def unpack(
    solver: Any, tally: Tally, stepper: Stepper, header: dict[str, Any], arrays: dict[str, Any]
) -> bool:
    """Fill a new tally. Returns whether the run will go on exactly, and not just from its population."""
    is_exact = header["engine"] == _fingerprint(stepper)
    tally.settled[:] = arrays["settled"]
    tally.fields = {n.removeprefix("fields/"): v.copy() for n, v in arrays.items() if n.startswith("fields/")}
    for index, row in enumerate(arrays["kept"].tolist()):
        record = Records.new(stepper, 1, row)
        views = dict(_named_views(record))
        if is_exact:
            names = list(views)
        else:
            solver.start(record)
            names = [f"state/ledger.{name}" for name in _LEDGER_FIELDS] + [
                f"arrays/{a}" for a in _LEDGER_ARRAYS
            ]
        for name in names:
            views[name][0] = arrays[name][index]
        if not is_exact:
            points = arrays["population"][index]
            if record.ledger["evaluations"][0]:
                points = np.concatenate([record.array("rules.best"), points])
            solver.adopt(record, 0, points[np.isfinite(points).all(axis=1)])
        tally.kept[row] = record.memory[0]
    return is_exact


def _batch_digest(batch: tuple[np.ndarray, ...]) -> list[Any]:
    return [
        [column.shape, None if column.dtype.hasobject else hashlib.sha256(column.tobytes()).hexdigest()]
        for column in batch
    ]


def identity_of(solver: Any, cost: Cost, problems: int | None) -> dict[str, str]:
    """What makes a problem the same one. As text, infinite limits need no special case in strict JSON."""
    identity = {**solver.identity(), "target": solver.target, "problems": problems}
    identity |= {"batch": _batch_digest(cost.batch), "constraint values": cost.constraint_count}
    return {name: json.dumps(value) for name, value in identity.items()}


@contextmanager
def damaged(path: StrPath) -> Iterator[None]:
    """Around code that takes a file's fields on trust."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: a field is missing or malformed ({error!r}).") from None


class Checkpoint:
    """Making one reads the file, if there is one, and takes over its seed or refuses it."""

    def __init__(self, path: StrPath, solver: Any, cost: Cost, problems: int | None) -> None:
        self.path, self.solver, self.cost = Path(path).absolute(), solver, cost
        self._identity = identity_of(solver, cost, problems)
        self._stored: tuple[dict[str, Any], dict[str, np.ndarray]] | None = None
        self.seconds = 0.0
        if self.path.exists():
            self._stored = read_checkpoint(self.path)
            try:
                self._accept(*self._stored)
            except _Refusal as refusal:
                raise ValueError(
                    f"{self.path} belongs to another problem: {refusal}. The file is untouched; "
                    "give another path, or delete it to start afresh."
                ) from None
        if not os.access(self.path.parent, os.W_OK):
            raise ValueError(f"The checkpoint can't be written: {self.path.parent} is not a writable folder.")
        remove_partial_files(self.path)
        self._due = monotonic() + INTERVAL_SECONDS
        self._has_warned = False

    def _accept(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        with damaged(self.path):
            stored, seed, self.seconds = (
                dict(header["identity"]),
                int(header["seed"]),
                float(header["seconds"]),
            )
            x, fun, nfev = (arrays[f"fields/{name}"] for name in ("x", "fun", "nfev"))
        # An option that the file doesn't know was added by a later release.
        for name, value in stored.items():
            if self._identity.get(name, value) != value:
                raise _Refusal(f"it has {name} = {value:.200}, and this call has {self._identity[name]:.200}")
        if self.solver.seed_given and self.solver.seed != seed:
            raise _Refusal(f"it has seed = {seed}, and this call has {self.solver.seed}")
        self.solver.seed = seed
        for row in np.flatnonzero(np.isfinite(fun) & (nfev > 0))[:1].tolist():
            self._check_best(row, x[row], float(fun[row]), header, arrays)

    def _evaluate(self, kind: int, row: int, x: np.ndarray) -> np.ndarray:
        values = np.empty((1, self.cost.constraint_count) if kind == ASK_CONSTRAINTS else 1, x.dtype)
        evaluator = self.cost.evaluator or PythonEvaluator(self.cost)
        evaluator.evaluate(Block(kind, row, x[None].copy(), values, None), math.inf)
        return values[0]

    def _check_best(self, row: int, x: np.ndarray, fun: float, header: Any, arrays: dict[str, Any]) -> None:
        # The constraints come first: if they have changed, the cost may not be called here.
        if self.cost.constraint_count and "constraints_at_best" in arrays:
            now, then = self._evaluate(ASK_CONSTRAINTS, row, x), arrays["constraints_at_best"]
            if now.shape != then.shape or not np.all(agrees(then, now, x.dtype)):
                raise _Refusal("the constraints give other values at its best point")
        draws = [float(self._evaluate(ASK_COST, row, x))]
        if agrees(fun, draws[0], x.dtype, header.get("cost_scale", 0.0)):
            return
        # Two equal draws could be chance, as when the cost is a count, but three mean no noise.
        while len(draws) < (3 if max(draws) == min(draws) else NOISE_DRAWS):
            draws.append(float(self._evaluate(ASK_COST, row, x)))
        if not abs(fun - sum(draws) / len(draws)) <= NOISE_MARGIN * (max(draws) - min(draws)) < math.inf:
            raise _Refusal(f"the cost at its best point was {fun:.12g}, and is now {draws[0]:.12g}")

    def restore(self, tally: Tally, stepper: Stepper) -> bool:
        """Returns whether the run will go on exactly as an unbroken one would."""
        if self._stored is None:
            return True
        with damaged(self.path):
            return unpack(self.solver, tally, stepper, *self._stored)

    def is_due(self) -> bool:
        return monotonic() >= self._due

    def save(self, tally: Tally, stepper: Stepper, seconds: float, cost_scale: float) -> None:
        """`cost_scale` is how large the cost is elsewhere, where compiled code rounds unlike Python."""
        header, arrays = pack(self.solver, tally, stepper)
        header |= {"identity": self._identity, "seconds": seconds, "cost_scale": cost_scale}
        rows = np.flatnonzero(np.isfinite(tally.fields["fun"]) & (tally.fields["nfev"] > 0))
        if self.cost.constraint_count and len(rows):
            arrays["constraints_at_best"] = self._evaluate(
                ASK_CONSTRAINTS, rows[0], tally.fields["x"][rows[0]]
            )
        try:
            write_checkpoint(self.path, header, arrays)
        except OSError as error:
            if not self._has_warned:
                warn(f"The checkpoint was not written ({error}). The run goes on; the last good one stands.")
            self._has_warned = True
        else:
            self._has_warned = False
        self._due = monotonic() + INTERVAL_SECONDS


class _Refusal(Exception):
    """The file is sound, but not for this call."""
