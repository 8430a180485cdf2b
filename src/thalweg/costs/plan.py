"""Where a solve runs, and why."""

from dataclasses import dataclass


@dataclass
class Plan:
    """Where a solve ran, and why. Print it for a summary."""

    compiled: bool = False
    device: str = "cpu"  # As the `device` argument spells it.
    device_name: str = ""
    threads: int = 1
    workers: int = 0  # Processes, or the workers of an executor or a cluster.
    team_size: int = 0  # On a device, the lanes that share a problem; 0 leaves it to the device.
    problems: int | None = None  # The size of the batch.
    chunk: int = 1  # Problems in memory at once.
    gradient: str = "finite differences"  # Or "exact", or "given".
    reason: str | None = None  # Why the cost ran as Python, with the line that stopped compilation.
    notes: tuple[str, ...] = ()
    # Predicted seconds for one point, and for a usual request of one problem.
    point_seconds: float = 1e-6
    request_seconds: float = 1e-6

    def where(self) -> str:
        place = f"{self.device} ({self.device_name})" if self.device_name else self.device
        text = f"{'compiled' if self.compiled else 'Python'}, on {place}"
        if self.workers:
            text += f", with {self.workers} worker{'s' * (self.workers > 1)}"
        elif self.threads > 1:
            text += f", with {self.threads} threads"
        return text

    def __str__(self) -> str:
        lines = [f"{self.where()}; gradient: {self.gradient}"]
        if self.problems is not None:
            lines.append(f"{self.problems:,} problems, {self.chunk:,} at a time")
        if self.reason:
            lines.append(f"Not compiled: {self.reason}")
        return "\n".join([*lines, *self.notes])

    __repr__ = __str__
