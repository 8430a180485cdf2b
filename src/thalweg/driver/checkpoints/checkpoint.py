"""Saving a solve as it goes, and resuming it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.driver.batch_state import RESUMABLE, BatchState, go_on_from
from thalweg.driver.checkpoints.evidence import Evidence, Refusal
from thalweg.driver.checkpoints.file import read_checkpoint, write_checkpoint
from thalweg.driver.job import Job, warn
from thalweg.engine.declarations import SOURCES
from thalweg.engine.stepper import Records, Stepper
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.simulator import simulator_of
from thalweg.methods.method import Solver
from thalweg.problem.choice import as_stored
from thalweg.storage import StrPath, damaged, remove_partial_files

if TYPE_CHECKING:
    from thalweg.methods.trial_log import TrialLog

INTERVAL_SECONDS = 1.5  # With one more slice of work, still under two seconds.

# What every release must be able to read from a record, whatever else the engine then keeps.
_COUNTS = {"nfev": "evaluations", "nit": "iterations", "fun": "best_cost", "restarts": "restart"}
_HISTORY = (
    "state/ledger.history_count",
    "state/ledger.history_gap",
    "arrays/rules.history_counts",
    "arrays/rules.history_costs",
)
# How the names of what a result is read from began in earlier releases, and how they begin now.
_RENAMED = {
    "state/lbfgs.pins": "state/lbfgs.active_set",
    "state/epoch": "state/restart",
    "arrays/gate.": "arrays/handler.",
}
_LEAST_VIOLATING = "arrays/handler.constraints.closest"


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


def pack(solver: Solver, state: BatchState, stepper: Stepper) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A batch state as a part of a header, and as named arrays."""
    rows = sorted(state.kept)
    arrays = {f"fields/{name}": values for name, values in state.fields.items()}
    arrays |= {"settled": state.settled & ~state.paused, "kept": np.array(rows, np.int64)}
    if rows:
        records = Records.new(stepper, len(rows))
        for index, row in enumerate(rows):
            records.memory[index] = state.kept[row]
        arrays |= dict(_named_views(records))
        arrays["population"] = solver.population(records)
    return {"seed": solver.seed, "engine": _fingerprint(stepper)}, arrays


def _present_name(stored: str) -> str:
    return next((new + stored[len(old) :] for old, new in _RENAMED.items() if stored.startswith(old)), stored)


def unpack(
    solver: Solver,
    state: BatchState,
    stepper: Stepper,
    header: dict[str, Any],
    arrays: dict[str, Any],
    afresh: bool = False,
) -> bool:
    """Fill a new state. Returns whether the run will go on exactly, and not just from its population.

    With `afresh`, no verdict stands, and each problem keeps only its best point, its counts and its history.
    """
    is_exact = header["engine"] == _fingerprint(stepper) and not afresh
    arrays = {_present_name(name): values for name, values in arrays.items()}
    state.settled[:] = arrays["settled"]
    state.fields = {n.removeprefix("fields/"): v.copy() for n, v in arrays.items() if n.startswith("fields/")}
    if afresh:
        state.reopen(slice(None))
    for index, row in enumerate(arrays["kept"].tolist()):
        record = Records.new(stepper, 1, row)
        views = dict(_named_views(record))
        if is_exact:
            names = list(views)
        elif not afresh and arrays["state/ledger.status"][index] not in RESUMABLE:
            # It will never be stepped again, so whatever it shares with this engine's records is enough.
            names = [n for n, view in views.items() if n in arrays and _fits(arrays[n], view)]
        else:
            solver.start(record)
            fields = {name: arrays[f"state/ledger.{field}"][index] for name, field in _COUNTS.items()}
            fields["x"] = arrays["arrays/rules.best"][index]
            go_on_from(solver, record, 0, fields, arrays["population"][index, : 0 if afresh else None])
            names = [*_HISTORY]
            if not afresh and _LEAST_VIOLATING in views and _LEAST_VIOLATING in arrays:
                names.append(_LEAST_VIOLATING)
        for name in names:
            views[name][0] = arrays[name][index]
        state.kept[row] = record.memory[0]
    return is_exact


def _fits(stored: np.ndarray, view: np.ndarray) -> bool:
    """An array of structs doesn't, once they have gained or lost a field."""
    return stored.shape[1:] == view.shape[1:] and np.can_cast(stored.dtype, view.dtype, "unsafe")


def _batch_digest(batch: tuple[np.ndarray, ...]) -> list[Any]:
    return [
        [column.shape, None if column.dtype.hasobject else hashlib.sha256(column.tobytes()).hexdigest()]
        for column in batch
    ]


def identity_of(solver: Solver, cost: Cost, problems: int | None) -> dict[str, str]:
    """What makes a problem the same one. As text, infinite limits need no special case in strict JSON."""
    identity = {**solver.identity(), "target": solver.target, "problems": problems}
    identity |= {"batch": _batch_digest(cost.batch), "constraint values": cost.constraint_count}
    identity["choices"] = [[*map(as_stored, values)] for values in cost.discrete.values() if values]
    identity["output_bounds"] = simulator_of(cost.fun).limits.tolist()
    return {name: json.dumps(value) for name, value in identity.items()}


class Checkpoint:
    """Making one reads the file, if there is one, and takes over its seed or refuses it."""

    def __init__(self, path: StrPath, solver: Solver, cost: Cost, problems: int | None) -> None:
        self.path, self.solver = Path(path).absolute(), solver
        self.evidence = Evidence(solver, cost)
        self._identity = identity_of(solver, cost, problems)
        self._stored: tuple[dict[str, Any], dict[str, np.ndarray]] | None = None
        self._study: TrialLog | None = None
        self.seconds = 0.0
        self.is_doubted = False  # Whether the cost may have changed, though not at the best point.
        if self.path.exists():
            self._stored = read_checkpoint(self.path)
            with self._refusing():
                self._accept(self._stored[0])
        if not os.access(self.path.parent, os.W_OK):
            raise ValueError(f"The checkpoint can't be written: {self.path.parent} is not a writable folder.")
        remove_partial_files(self.path)
        self._due = monotonic() + INTERVAL_SECONDS
        self._has_warned = False

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise ValueError(
                f"{self.path} belongs to another problem: {refusal}. The file is untouched; "
                "give another path, or delete it to start afresh."
            ) from None

    def _accept(self, header: dict[str, Any]) -> None:
        with damaged(self.path):
            stored, seed, self.seconds = (
                dict(header["identity"]),
                None if self.solver.seed is None else int(header["seed"]),
                float(header["seconds"]),
            )
        # An option that the file doesn't know was added by a later release.
        for name, value in stored.items():
            if self._identity.get(name, value) != value:
                raise Refusal(f"it has {name} = {value:.200}, and this call has {self._identity[name]:.200}")
        if self.solver.seed_given and self.solver.seed != seed:
            raise Refusal(f"it has seed = {seed}, and this call has {self.solver.seed}")
        self.solver.seed = seed

    @property
    def is_of_population(self) -> bool:
        """Whether a file was read, and not one of a search by models."""
        return self._stored is not None and "study" not in self._stored[0]

    def attach(self, study: "TrialLog") -> None:
        """Fill a new study from the file, and save it from now on."""
        with self._refusing():
            if self.is_of_population:
                raise Refusal("it is of a search by a population, and this one is by models")
        if self._stored is not None:
            with damaged(self.path):
                study.unpack(*self._stored)
        self._study = study

    def restore(self, state: BatchState, job: Job) -> tuple[str, ...]:
        """Fill a new state, or refuse the file of another cost. Returns notes for the plan."""
        if self._stored is None:
            return ()
        (header, arrays), self._stored = self._stored, None
        with damaged(self.path):
            is_exact = unpack(self.solver, state, job.stepper, header, arrays)
            stored = self.evidence.read(header, arrays, is_exact)
        with self._refusing():
            doubt = self.evidence.weigh(stored, state, job, self.seconds)
        if doubt is not None:
            self.is_doubted = True
            state.kept.clear()
            unpack(self.solver, state, job.stepper, header, arrays, afresh=True)
            return (f"Resumed from the best point alone: {doubt}.",)
        note = "Resumed from the population alone: another release or mode wrote the checkpoint."
        if "study" in header and self._study is None:
            return ("Resumed from the best point alone: a budget this large is searched by a population.",)
        return () if is_exact or "study" in header else (note,)

    def is_due(self) -> bool:
        return monotonic() >= self._due

    def save(self, state: BatchState, job: Job, seconds: float) -> None:
        header, arrays = pack(self.solver, state, job.stepper)
        header |= {"identity": self._identity, "seconds": seconds}
        if self._study is not None:
            more_header, more_arrays = self._study.pack()
            header, arrays = header | more_header, arrays | more_arrays
        self.evidence.write(header, arrays, state, job)
        try:
            write_checkpoint(self.path, header, arrays)
        except OSError as error:
            if not self._has_warned:
                warn(f"The checkpoint was not written ({error}). The run goes on; the last good one stands.")
            self._has_warned = True
        else:
            self._has_warned = False
        self._due = monotonic() + INTERVAL_SECONDS
