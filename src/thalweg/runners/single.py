"""One problem on a device: a team steps it, and each of its requests is spread over the whole device."""

import math
from time import monotonic

import numpy as np

from thalweg.engine.stepper import Records
from thalweg.runners.pace import Pace
from thalweg.runners.resident import ENDED, GOING, MAX_QUEUED_ROUNDS, Launch, ResidentRunner, new_slots

# By the planner's estimate for one CPU core. A longer request is answered in parts.
REQUEST_SECONDS = 0.05
# Restarts enlarge the population, and an idle team costs little.
SPARE_TEAMS = 4


class SingleRunner(ResidentRunner):
    def __init__(self, records: Records, launch: Launch) -> None:
        code, fill = launch.code, launch.device.teams_to_fill
        rooms = SPARE_TEAMS * min(fill, math.ceil(code.teams_for(launch.width)))
        super().__init__(records, launch, rooms)
        self._teams = max(self.rooms, min(code.parts * launch.width, fill))
        self._most = max(
            min(self.rooms, fill) * (1 if code.by_team else code.team_size),
            int(REQUEST_SECONDS / launch.point_seconds),
        )
        if code.stages > 1:  # Each point then keeps its room from stage to stage.
            self._most = self.rooms
        self._ledger = records.memory[0, : records.ledger.dtype.itemsize]
        self._pace = Pace()
        self.slot = new_slots(np.zeros(1, int))

    def run(self, seconds: float, each_iteration: bool) -> bool:
        deadline, iterations = monotonic() + seconds, self.requests.header(0).iterations
        while self.slot["outcome"] != ENDED:
            self._work(1 if each_iteration else self._pace.rounds(deadline - monotonic()), deadline)
            if monotonic() >= deadline or (
                each_iteration and self.requests.header(0).iterations != iterations
            ):
                break
        return bool(self.slot["outcome"] != ENDED)

    def _work(self, rounds: int, deadline: float) -> None:
        began, is_going = monotonic(), self.slot["outcome"] == GOING
        if is_going:
            rounds = self.serve(min(rounds, MAX_QUEUED_ROUNDS))
        else:
            self.step()
        self.device.read(self.slot_memory, self.slot)
        self.device.read(self.memory, self._ledger)
        if is_going and self.slot["outcome"] == GOING:
            self._pace.note(rounds, monotonic() - began)
        self.attend(self.slot, deadline)

    def serve(self, rounds: int) -> int:
        """Queue up to this many rounds of an answer and a step. Returns how many."""
        for _ in range(rounds):
            self.evaluate(1, self._teams, self._teams * self.launch.code.team_size, self._most)
            self.advance(1)
        return rounds

    def step(self) -> None:
        """Queue a step with the answers that the host's slot tells of."""
        self.device.write(self.slot_memory, self.slot)
        self.advance(1)
