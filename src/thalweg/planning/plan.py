"""Where a solve runs, and why."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from thalweg.text import printable, printable_lines


def in_units(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if size < 10 * 1024:
            return f"{size:,.0f} {unit}"
        size /= 1024
    return f"{size:,.1f} GiB"


def _duration(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{int(seconds < 100)}f} s"


class RunOption(NamedTuple):
    """A way to run, with what it is predicted to take."""

    device: str
    threads: int
    team_size: int
    chunk: int
    seconds: float
    memory_bytes: int


def _describe(option: RunOption) -> str:
    if option.device == "cpu":
        place = f"cpu, {option.threads} thread{'s' * (option.threads > 1)}"
    else:
        place = option.device + f", groups of {option.team_size}" * bool(option.team_size)
    return f"{printable(place):<26}{_duration(option.seconds):>10}{in_units(option.memory_bytes):>12}"


@dataclass(frozen=True, repr=False)
class Plan:
    """Where a solve ran, and why. Print it to see the options that were weighed."""

    compiled: bool = False
    device: str = "cpu"  # As the `device` argument spells it.
    device_name: str = ""
    threads: int = 1
    workers: int = 0  # Processes, or the workers of an executor or a cluster.
    team_size: int = 0  # On a device, the lanes that share a problem; 0 leaves it to the device.
    problems: int | None = None  # The size of the batch.
    chunk: int = 1  # Problems in memory at once.
    gradient: str = "finite differences"  # Or "exact", "given" or "none".
    reason: str | None = None  # Why the cost ran as Python, with the line that stopped compilation.
    notes: tuple[str, ...] = ()
    # Predictions, for this many evaluations of each problem. The time of a Python cost is unknown.
    evaluations: float = 0
    seconds: float | None = None
    memory_bytes: int = 0
    options: tuple[RunOption, ...] = ()
    calibrated: bool = False

    def _summary(self) -> str:
        place = f"{self.device} ({self.device_name})" if self.device_name else self.device
        text = f"{'compiled' if self.compiled else 'Python'}, on {place}"
        if self.workers:
            text += f", with {self.workers} worker{'s' * (self.workers > 1)}"
        elif self.threads > 1:
            text += f", with {self.threads} threads"
        lines = [f"{text}; gradient: {self.gradient}"]
        if self.problems is not None:
            lines.append(f"{self.problems:,} problems, {self.chunk:,} at a time")
        if self.reason:
            lines.append(f"Not compiled: {self.reason}")
        return printable_lines("\n".join([*lines, *self.notes]))

    def __repr__(self) -> str:
        if not self.options or self.workers:
            return self._summary()
        models = "this machine's profile" if self.calibrated else "built-in models"
        each = "" if self.problems is None else " of each problem"
        lines = [self._summary(), f"Predicted by {models}, for {self.evaluations:,.0f} evaluations{each}:"]
        for option in self.options:
            lines.append(f"  {'*' if option.seconds == self.seconds else ' '} {_describe(option)}")
        return "\n".join(lines)


def plan_document(plan: Plan) -> dict[str, Any]:
    """A plan as JSON can hold it."""
    return {**vars(plan), "options": [option._asdict() for option in plan.options]}


def read_plan(document: dict[str, Any]) -> Plan:
    options = tuple(RunOption(**option) for option in document["options"])
    return Plan(**{**document, "notes": tuple(document["notes"]), "options": options})
