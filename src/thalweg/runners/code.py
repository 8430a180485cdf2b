"""A cost's compiled programs as a device runs them: the text of their functions, and the data they read."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from thalweg.compiler.backends.c.dialects import DIALECTS, Dialect
from thalweg.compiler.backends.c.lane_form import CFunction, FormOptions, LaneForm
from thalweg.compiler.backends.c.staged_form import StagedForm
from thalweg.compiler.backends.c.team_form import TeamForm
from thalweg.compiler.ir.analysis import data_buffers
from thalweg.compiler.ir.nodes import Procedure
from thalweg.devices.device import Device, DeviceBuffer
from thalweg.engine.kinds import KINDS
from thalweg.engine.stepper import aligned
from thalweg.evaluators.native import Programs


class Routine(NamedTuple):
    """What answers one kind of request."""

    kind: int
    kernel: Procedure
    splits_output: bool = False


class Rendered(NamedTuple):
    """A routine in one form."""

    kind: int
    function: CFunction
    form: Literal["LANE", "TEAM", "STAGES"]
    stages: int = 1
    parts: int = 1


class Code(NamedTuple):
    """The functions that device/evaluate.h calls."""

    rendered: tuple[Rendered, ...]
    team_size: int
    text: str

    @classmethod
    def of(cls, rendered: tuple[Rendered, ...], team_size: int) -> "Code":
        calls = [
            f"BY_{form}({kind}, {name_of(kind)}, {parts if stages > 1 else int(KINDS[kind].has_derivatives)})"
            for kind, _, form, stages, parts in rendered
        ]
        texts = [f"#define SERVED {' '.join(calls)}", *(each.function.text for each in rendered)]
        return cls(rendered, team_size, "\n".join(texts) if rendered else "")

    @property
    def served(self) -> int:
        """A bit for each kind of request."""
        return sum(1 << each.kind for each in self.rendered)

    @property
    def scratch_bytes(self) -> int:
        """For one team; or for one point, where that is evaluated in stages."""
        return aligned(max((each.function.scratch_bytes for each in self.rendered), default=0))

    @property
    def steps(self) -> float:
        """Roughly, the instructions from the start of a usual request to its end."""
        return sum(each.function.steps for each in self.rendered)

    @property
    def stages(self) -> int:
        """The launches that answer a request."""
        return max((each.stages for each in self.rendered), default=0)

    @property
    def parts(self) -> int:
        return max((each.parts for each in self.rendered), default=1)

    @property
    def by_team(self) -> bool:
        return any(each.form != "LANE" for each in self.rendered)

    def teams_for(self, width: int) -> float:
        """That a usual request occupies, if one for costs has `width` points."""
        shares = (
            (1 if KINDS[each.kind].has_derivatives else width)
            / (self.team_size if each.form == "LANE" else 1)
            for each in self.rendered
        )
        return max(shares, default=1)


class Load(NamedTuple):
    """The points that fall to a team at a time, by which a routine's form is chosen."""

    points: int
    lone_points: int  # Likewise, where a problem asks for one at a time.
    most_parts: int = 1  # The teams that may share one point.


class CompiledRoutines(NamedTuple):
    routines: tuple[Routine, ...]
    arrays: list[np.ndarray]  # For each routine, its constants and then its data buffers.


def compiled_routines(programs: Programs | None, kinds: Iterable[int]) -> CompiledRoutines:
    """Those of the programs that answer these kinds of request."""
    routines, arrays = [], []
    for kind in kinds:
        program, differentiated = programs.serving(kind) if programs else (None, False)
        if program is not None:
            splits_output = KINDS[kind].has_gradient and not differentiated
            kernel = program.kernel(gradient=differentiated)
            routines.append(Routine(kind, kernel, splits_output))
            arrays += [program.constants(kernel), *map(program.data, data_buffers(kernel))]
    return CompiledRoutines(tuple(routines), arrays)


def name_of(kind: int) -> str:
    return f"{KINDS[kind].name}_at"


@lru_cache(32)
def render(routines: tuple[Routine, ...], dialect: str, team_size: int, load: Load) -> Code:
    """Each routine in the quickest of its forms."""
    rendered, first_slot = [], 0
    for routine in routines:
        options = FormOptions(name_of(routine.kind), team_size, first_slot, routine.splits_output)
        forms = _forms(routine, DIALECTS[dialect], options, load)
        rendered.append(min(forms, key=lambda form: form.function.steps))
        first_slot += 1 + len(data_buffers(routine.kernel))
    return Code.of(tuple(rendered), team_size)


def _forms(routine: Routine, dialect: Dialect, options: FormOptions, load: Load) -> Iterator[Rendered]:
    """With their steps for the whole load."""
    kind, kernel, _ = routine
    points = load.lone_points if KINDS[kind].has_derivatives else load.points

    def repeated(function: CFunction, times: int) -> CFunction:
        return function._replace(steps=function.steps * times)

    alone = LaneForm(kernel, dialect, options).render()
    yield Rendered(kind, repeated(alone, -(-points // options.team_size)), "LANE")
    if options.team_size > 1:
        yield Rendered(kind, repeated(TeamForm(kernel, dialect, options).render(), points), "TEAM")
    if load.most_parts > 1 and (staged := StagedForm(kernel, dialect, options, load.most_parts)).parts > 1:
        yield Rendered(kind, repeated(staged.render(), points), "STAGES", staged.stages, staged.parts)


class DataBuffer:
    """One buffer: a table of offsets, and then the arrays. One that several programs read is stored once."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._arrays = arrays
        self._table = np.zeros(max(len(arrays), 1), np.int64)
        self.size = aligned(self._table.nbytes)
        places: dict[tuple[int, int], int] = {}
        for slot, array in enumerate(arrays):
            key = (array.ctypes.data, array.nbytes)
            if key not in places:
                places[key] = self.size
                self.size += aligned(array.nbytes)
            self._table[slot] = places[key]

    def upload(self, device: Device) -> DeviceBuffer:
        packed = np.zeros(self.size, np.uint8)
        for offset, array in [(0, self._table), *zip(self._table.tolist(), self._arrays, strict=False)]:
            packed[offset : offset + array.nbytes] = array.view(np.uint8)
        return device.upload(packed)
