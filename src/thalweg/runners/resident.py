"""What the runners on a device share: records that live there, and the host's few dealings with them."""

import math
from time import monotonic
from typing import NamedTuple

import numpy as np

from thalweg.devices.device import Device, DeviceBuffer
from thalweg.engine.declarations import c_enum, c_type
from thalweg.engine.host import ASK_COST, ASK_DRIVER, ASK_GRADIENT, Block, Requests
from thalweg.engine.stepper import ALIGNMENT, UNLIMITED, Records, Stepper
from thalweg.evaluators.compiled import CompiledEvaluator
from thalweg.runners.code import Code, DataBuffer
from thalweg.runners.kernels import Teams, advance_source, evaluate_source
from thalweg.runners.runner import Assist, Runner

GOING, ENDED, FOR_HOST, UNCHECKED, RAISED = c_enum("SlotOutcome").values()
SLOT = c_type("Slot", np.dtype(float))

# A gradient's value is the cost, so one comparison with Python serves for both.
_COSTS = 1 << ASK_COST | 1 << ASK_GRADIENT
# The host looks at the slots after so many. Rounds past the end do nothing, but still cost their launches.
MAX_QUEUED_ROUNDS = 32
SCRATCH_SHARE = 0.25  # Of the device's free memory. With less room, fewer teams run at once.
SPARE_SCRATCH_BYTES = 2**26  # The most that is spent on more teams than can be running at once.


class Launch(NamedTuple):
    """What is to run where."""

    device: Device
    code: Code
    data: DataBuffer
    teams: Teams
    width: int  # Points in a usual request.
    point_seconds: float  # As predicted for one CPU core.
    # The host's part: it checks the code, and answers what that can't. None if there is no code.
    compiled: CompiledEvaluator | None
    assist: Assist


def new_slots(indices: np.ndarray) -> np.ndarray:
    slots = np.zeros(len(indices), SLOT)
    slots["index"], slots["outcome"] = indices, FOR_HOST  # A record has no request until it has been stepped.
    return slots


def needs(stepper: Stepper, problems: int, data: DataBuffer, scratch_bytes: int) -> dict[str, int]:
    """The sizes of a solve's large buffers."""
    return {
        "the solver's state": problems * stepper.record_bytes,
        "the cost's data": data.size,
        "the cost's working storage": scratch_bytes,
    }


class ResidentRunner(Runner):
    def __init__(self, records: Records, launch: Launch, rooms: int) -> None:
        """The cost gets so many `rooms` of scratch, one for each team or point in progress, if they fit."""
        stepper, device, code, data = records.stepper, launch.device, launch.code, launch.data
        self.records, self.device, self.launch, self.requests = records, device, launch, Requests(records)
        self.served = self.unchecked = code.served
        source, resident = advance_source(stepper, launch.teams), 1
        self._advance = device.team_kernel(source, "thalweg_advance", launch.teams.group_size)
        if code.text:
            source = evaluate_source(stepper, code)
            self._evaluate = device.team_kernel(source, "thalweg_evaluate", code.team_size)
            resident = device.resident_teams(self._evaluate, code.team_size)
        room = min(device.info.largest_allocation, int(device.free_bytes() * SCRATCH_SHARE))
        room = min(room, max(resident * code.scratch_bytes, SPARE_SCRATCH_BYTES))
        self.rooms = max(1, min(rooms, room // max(code.scratch_bytes, 1)))
        scratch_bytes = max(self.rooms * code.scratch_bytes, ALIGNMENT)
        device.check_fit(needs(stepper, records.count, data, scratch_bytes))

        self._settings, self._tables = device.upload(stepper.settings), device.upload(stepper.tables)
        self.memory = device.upload(records.memory)
        self.slot_memory = device.allocate(records.count * SLOT.itemsize)
        self._layouts = device.upload(np.array(stepper.layouts, np.int64))
        self._data, self._scratch = data.upload(device), device.allocate(scratch_bytes)
        self._is_ahead = False

    def evaluate(self, count: int, teams: int, width: int, most: int = UNLIMITED) -> None:
        """Queue the cost for the first `count` slots, each with up to `width` workers and `most` points."""
        code = self.launch.code
        for stage in range(code.stages):
            self.device.launch(
                self._evaluate,
                teams,
                code.team_size,
                *(self.memory, self.records.stepper.record_bytes, self.slot_memory, count),
                *(self._layouts, most, width, stage),
                *(self._data, self._scratch, code.scratch_bytes, self.rooms),
            )

    def advance(self, count: int) -> None:
        """Queue the stepper for the first `count` slots."""
        self._is_ahead, teams = True, self.launch.teams
        self.device.launch(
            self._advance,
            -(-count * teams.size // teams.group_size),
            teams.group_size,
            *(self.memory, self.records.stepper.record_bytes, self.slot_memory, count),
            *(self._settings, self._tables, self.served, self.unchecked),
        )

    def attend(self, slots: np.ndarray, deadline: float) -> None:
        """Do what the slots that a launch left need of the host, so that the next one can go on.

        Flagged points may be slow in Python, so after the deadline further slots keep theirs.
        """
        unchecked = slots[slots["outcome"] == UNCHECKED]
        for slot in unchecked[np.unique(unchecked["kind"], return_index=True)[1]] if len(unchecked) else ():
            self._vet(self._fetch_block(int(slot["index"])).rows(0, slot["answered"]))
        is_late = False
        for position in np.flatnonzero(
            (slots["outcome"] == FOR_HOST) | (slots["outcome"] == RAISED)
        ).tolist():
            slot = slots[position]
            if slot["outcome"] == FOR_HOST:
                slot["answered"] = self._answer(int(slot["index"]))
            elif not is_late:
                slot["answered"] = self._fill_in(int(slot["index"]), int(slot["answered"]), deadline)
                slot["raised"], is_late = 0, monotonic() >= deadline

    @property
    def _compiled(self) -> CompiledEvaluator:
        assert self.launch.compiled is not None
        return self.launch.compiled

    def _fetch_block(self, index: int) -> Block:
        record = self.records.memory[index]
        self.device.read(self.memory, record, index * record.nbytes)
        block = self.requests.block(index)
        assert block is not None
        return block

    def _vet(self, block: Block) -> None:
        bits = _COSTS if _COSTS >> block.kind & 1 else 1 << block.kind
        if self.unchecked & bits:
            self._compiled.vet_answers(block)
            self.unchecked &= ~bits

    def _fill_in(self, index: int, count: int, deadline: float) -> int:
        """Returns how many of the record's first `count` answers are then whole."""
        block = self._fetch_block(index).rows(0, count)
        # Comparing Python's own answers with Python would prove nothing.
        for row in sorted(set(range(count)).difference(block.unvalued()))[:1]:
            self._vet(block.rows(row, row + 1))
        try:
            self._compiled.fill_in(block, deadline)
        except BaseException:
            self._take(index, block.answered)
            raise
        self._send(index)
        return block.answered

    def _answer(self, index: int) -> int:
        block = self._fetch_block(index)
        if block.kind == ASK_DRIVER:
            self.launch.assist(self.records, index)
            block.answered = 1
        else:
            self._compiled.python.evaluate(block, math.inf)
            if block.surplus:
                self.requests.charge(block)
        self._send(index)
        return block.answered

    def _send(self, index: int) -> None:
        record = self.records.memory[index]
        self.device.write(self.memory, record, index * record.nbytes)

    def _take(self, index: int, answered: int) -> None:
        """Give a record answers that were written into the host's copy of it."""
        self._send(index)
        slots = new_slots(np.array([index]))
        slots["answered"], self.unchecked = answered, 0
        self.device.write(self.slot_memory, slots)
        self.advance(1)

    def fetch(self) -> None:
        # The driver may have marked the host's records as halted, and that must not be undone.
        if self._is_ahead:
            self.device.read(self.memory, self.records.memory)
            self._is_ahead = False

    def close(self) -> None:
        self._is_ahead = False
        self.memory = self.slot_memory = self._settings = self._tables = DeviceBuffer(None)
        self._layouts = self._data = self._scratch = DeviceBuffer(None)
