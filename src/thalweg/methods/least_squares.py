"""The Python half of the stepper behind fit (engine/c/steppers/least_squares.h)."""

import hashlib
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.host import Host
from thalweg.engine.lm import gram_widths, lm_settings
from thalweg.engine.stepper import RecordArray, Records, Settings, Stepper, Table, rules
from thalweg.methods.method import Solver
from thalweg.problem.options import draw_seed
from thalweg.status import SENTENCES, Status

# By whether this is a batch, whose records should be small:
CANDIDATES = {False: 16, True: 4}  # In one request.
KEPT_MINIMA = {False: 8, True: 0}
WINNERS = 8  # The meanings that a variable remembers.
LEAST_JUMP, MOST_JUMP = 0.02, 0.15  # For LmSettings.jump. Empirical.
JUMPS = "The ODE solver's own error may be what is in the way: try a smaller rtol."


@dataclass(eq=False)
class LevenbergMarquardt(Solver):
    """Arrays are [problems or 1, size]. A result's `hess_inv` is the inverse of J'J, as a plain array."""

    starts: np.ndarray  # NaN where there is no guess, which only a global fit allows.
    lower: np.ndarray
    upper: np.ndarray
    is_global: bool = False
    trusts_guess: bool = True  # Whether the starts are the user's, and not an earlier answer.
    is_thorough: bool = False  # Whether to spend several times as much on a global fit.
    seed: int | None = None
    scales: tuple[float, ...] = (1.0,)  # Sizes that the data suggest for a variable.
    ranges: tuple[tuple[float, float], ...] = ()  # Of the independent variables.
    minima: tuple[tuple[np.ndarray, float], ...] = ()  # Of a single problem, at its end.

    name = "least_squares"
    wants_gram = True

    def __post_init__(self) -> None:
        self.size, self.seed_given = self.starts.shape[1], self.seed is not None
        if self.is_global and self.seed is None:
            self.seed = draw_seed()
        self.has_own_tables = len(self.lower) > 1 or len(self.upper) > 1
        self.box = (
            (self.lower.min(axis=0), self.upper.max(axis=0))
            if self.has_own_tables
            else (self.lower[0], self.upper[0])
        )

    def expect(self, gradient: bool) -> None:
        self.width = CANDIDATES[False] if self.is_global else 1

    def forecast(self, size: int, gradient: bool) -> tuple[str, float]:
        # In evaluations of a gradient, of which a Gram matrix is about 1 + size / 4.
        return "descent", (100 * size if self.is_global else 8) * (1 + size / 4)

    def identity(self) -> dict[str, object]:
        given = b"".join(values.tobytes() for values in (self.starts, self.lower, self.upper))
        return {
            "method": self.name,
            "global": self.is_global,
            "p0 and bounds": hashlib.sha256(given).hexdigest(),
        }

    def layout_key(self) -> Hashable:
        return None if self.is_global else (self.name, self.size, self._linear(), self._jump())

    def _linear(self) -> tuple[int, ...]:
        return () if self.structure is None else self.structure.linear

    @property
    def has_jumps(self) -> bool:
        """Whether the residuals come from an adaptive solver."""
        return self.structure is not None and self.structure.has_solver

    def _jump(self) -> float:
        """A descent may end at a jump if the smooth minimum is within about a standard error of it.

        Where restarts must confirm it, it may be further.
        """
        if self.structure is None or not (self.structure.is_loose or (self.is_global and self.has_jumps)):
            return 0.0
        share = self.size / max(self.structure.rows - self.size, 1)
        return min(max(share, LEAST_JUMP * self.is_global), MOST_JUMP)

    def settings(self, gradient: bool, batch: bool) -> Settings:
        size, linear = self.size, self._linear()
        block, capacity = CANDIDATES[batch] * self.is_global, KEPT_MINIMA[batch] * self.is_global
        term_of, like, terms = np.full(size, -1), np.arange(size), self._terms() if self.is_global else []
        for index, term in enumerate(terms):
            term_of[term], like[term] = index, next(other for other in terms if len(other) == len(term))
        is_guessed = ~np.isnan(self.starts[0]) & (term_of >= 0)
        point, values = gram_widths(size)
        return {
            "state": RecordArray("FitState", (1,)),
            "inverse": RecordArray("real", (size, size)),
            "lm": lm_settings(
                size, exact=self.gram == "exact", batch=batch, linear=linear, jump=self._jump()
            ),
            "redraw": {
                "enabled": self.is_global,
                "is_thorough": self.is_thorough,
                "trusts_guess": self.trusts_guess and is_guessed.any(),
                "seed": self.seed or 0,
                "terms": len(terms),
                "term_of": Table("whole", term_of),
                "like": Table("whole", like),
                "scale_count": len(self.scales),
                "scales": Table("real", self.scales),
                "range_count": len(self.ranges),
                "ranges": Table("real", self.ranges),
                "block": block,
                "points": RecordArray("real", (block, point)),
                "values": RecordArray("real", (block, values)),
                "meanings": RecordArray("whole", ((1 + block) * self.is_global, size)),
                "memory": WINNERS,
                "winners": RecordArray("whole", (size * self.is_global, WINNERS)),
                "kept": RecordArray("real", (c_enum("FitRow")["FIT_KEPT"] * self.is_global, size)),
                "capacity": capacity,
                "minima": RecordArray("real", (capacity, size + 1)),
            },
        }

    def _terms(self) -> list[list[int]]:
        is_free = np.count_nonzero(self.lower < self.upper, axis=0)
        groups = [range(self.size)] if self.structure is None else self.structure.terms
        terms = ([j for j in term if is_free[j]] for term in groups)
        return [term for term in terms if term]

    def start(self, records: Records) -> None:
        box, rows = records.array("lm.box"), slice(records.first, records.first + records.count)
        for place, values in enumerate((self.starts, self.lower, self.upper)):
            box[:, place] = values[rows] if len(values) > 1 else values

    def draws(self, count: int, first: int = 0, keeps_guess: bool = True) -> np.ndarray:
        """[count, size]: random candidates as a global fit opens with. Each `first` gives others."""
        starts = self.starts if keeps_guess else self.starts * math.nan
        solver = replace(self, starts=starts, is_global=True, seed=self.seed or 0)
        settings = solver.settings(False, False) | {"rules": rules(self.size)}
        records, blocks = (
            Records.new(Stepper(self.name, np.dtype(float), settings)),
            [np.zeros((0, self.size))],
        )
        host = Host(records)
        while sum(map(len, blocks)) < count:
            records.clear()
            records.ledger["problem"] = first + len(blocks)
            solver.start(records)
            host.advance(0, 0)
            block = host.block(0)
            assert block is not None
            blocks.append(block.points.copy())
        return np.vstack(blocks)[:count]

    def own_bounds(self, records: Records) -> tuple[np.ndarray, np.ndarray]:
        box = records.array("lm.box")
        return box[:, 1], box[:, 2]

    def adopt(self, records: Records, index: int, points: np.ndarray) -> None:
        if len(points):
            records.array("lm.box")[index, 0] = points[0]

    def report(self, records: Records, fields: dict[str, Any]) -> None:
        state, inverse = records.array("state")[:, 0], records.array("inverse")
        has_answer, status = state["has_inverse"] != 0, fields["status"]
        x, cost = records.array("lm.box")[:, 0], records.array("lm.state")[:, 0]["cost"]
        if has_answer.all():
            fields["x"][:], fields["fun"][:], fields["hess_inv"] = x, cost, inverse.copy()
        else:
            fields["x"][has_answer], fields["fun"][has_answer] = x[has_answer], cost[has_answer]
            fields["hess_inv"] = np.where(has_answer[:, None, None], inverse, math.nan)
        if self.is_global:
            status[(status == Status.CONVERGED) & (state["is_confirmed"] == 0)] = Status.STALLED
            fields["restarts"], fields["agreed"] = (
                np.maximum(state["restarts"] - 1, 0),
                state["agreed"].copy(),
            )

    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        if self.is_global:
            rows = records.array("redraw.minima")[0, : records.array("state")[0, 0]["minima"]]
            self.minima = tuple((row[:-1].copy(), float(row[-1])) for row in rows)
            if fields["status"] == Status.CONVERGED and fields["agreed"] > 1:
                fields["message"] = (
                    f"Converged: {fields['agreed']} independent restarts reached the same best fit."
                )
        if fields["status"] == Status.STALLED and self.has_jumps:
            fields["message"] = f"{SENTENCES[Status.STALLED]} {JUMPS}"
