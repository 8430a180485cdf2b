"""The settings of the engine's Levenberg-Marquardt method (c/local/lm), which steppers nest in their own."""

from collections.abc import Collection

from thalweg.engine.declarations import c_enum
from thalweg.engine.stepper import RecordArray, Settings, Table

# Gains that count as none, as shares of the sum of squares. At a share s, x is within sqrt(s points) standard
# errors of the minimum. The looser is for differences, which can't do better, and for batches.
TOLERANCE, LOOSER_TOLERANCE = 1e-12, 1e-10


def gram_widths(size: int) -> tuple[int, int]:
    """The reals in the row of a request for a Gram matrix, and in its answer."""
    return size + size * (size + 1) // 2, 1 + (size + 1) * (size + 2) // 2


def lm_settings(
    size: int, *, exact: bool, batch: bool, linear: Collection[int] = (), jump: float = 0.0
) -> Settings:
    """An LmSettings. With a size of 0 it takes no room."""
    point, values = gram_widths(size)
    return {
        "size": size,
        "exact": exact,
        "tolerance": TOLERANCE if exact and not batch else LOOSER_TOLERANCE,
        "has_linear": exact and len(linear) > 0,
        "jump": jump,
        "linear": Table("whole", [exact and j in linear for j in range(size)]),
        "state": RecordArray("LmState", (min(size, 1),)),
        "box": RecordArray("real", (3, size)),
        "point": RecordArray("real", (point,)),
        "values": RecordArray("real", (values * (size > 0),)),
        "factors": RecordArray("wide", (c_enum("LmFactor")["LM_FACTORS"], size, size + 1)),
        "vectors": RecordArray("wide", (c_enum("LmVector")["LM_VECTORS"] * (size > 0), size + 1)),
    }
