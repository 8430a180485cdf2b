"""A batch on a device. Each round is a launch of the cost and one of the stepper, over many problems."""

from time import monotonic

import numpy as np

from thalweg.engine.stepper import Records
from thalweg.runners.pace import Pace
from thalweg.runners.resident import ENDED, MAX_QUEUED_ROUNDS, Launch, ResidentRunner, new_slots
from thalweg.status import Status

# More teams than fit at once let the device give the next problem to whichever unit is free.
WAVES = 16


class BatchRunner(ResidentRunner):
    """Problems are launched in order, and each leaves the queue as it ends."""

    def __init__(self, records: Records, launch: Launch) -> None:
        fill, each = launch.device.teams_to_fill, launch.code.teams_for(launch.width)
        super().__init__(records, launch, min(int(np.ceil(records.count * each)), WAVES * fill))
        self._fill = max(1, int(min(fill, self.rooms) / min(each, 1)))  # Problems that occupy the device.
        self._teams_each = each
        self._queue = new_slots(np.flatnonzero(records.ledger["status"] == Status.RUNNING))
        self._pace = Pace()

    def run(self, seconds: float, each_iteration: bool) -> bool:
        if len(self._queue):
            self._work(self._pace.rounds(seconds), monotonic() + seconds)
        return len(self._queue) > 0

    def _work(self, rounds: int, deadline: float) -> None:
        """As time allows, it first takes more problems; then more turns; and then more problems again."""
        waves = min(max(min(rounds, WAVES), rounds // MAX_QUEUED_ROUNDS), -(-len(self._queue) // self._fill))
        slots = self._queue[: waves * self._fill]
        teams = min(self.rooms, int(np.ceil(len(slots) * self._teams_each)))
        slots["turns"], began = 0, monotonic()
        self.device.write(self.slot_memory, slots)
        for _ in range(min(rounds // waves, MAX_QUEUED_ROUNDS)):
            self.evaluate(len(slots), teams, self.launch.width)
            self.advance(len(slots))
        self.device.read(self.slot_memory, slots)
        made = slots["turns"]
        self._pace.note(max(1, int(made.max()), int(made.sum()) / self._fill), monotonic() - began)
        self.attend(slots, deadline)
        going = slots[slots["outcome"] != ENDED]
        self._queue = self._queue[len(slots) - len(going) :]
        self._queue[: len(going)] = going
