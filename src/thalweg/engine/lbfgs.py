"""The settings of the engine's L-BFGS (c/local/lbfgs/state.h), which steppers nest in their own."""

import math

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.stepper import RecordArray, Settings, Table

WHOLE_HESSIAN = (
    48  # Up to this many variables a second-order test may measure all of it; half as many in a batch.
)
PARTIAL_PROBES = 16  # What a second-order test gets beyond that, unless vectors are long.
MAX_BLOCKING = 16  # That one step holds at their bounds exactly.
LONG_VECTOR = 2048  # From here the history outgrows the cache, and its memory counts.
VARIABLES_PER_THREAD = 2**16  # Empirical: with fewer, starting a thread costs more than it saves.
BLOCK_NUMBERS = 2**20  # In the points of one request for finite differences.
BATCH_BLOCK_NUMBERS = 2**9


def differences_settings(size: int, *, used: bool, batch: bool = False) -> Settings:
    """A DifferencesSettings. Its arrays are empty unless it is `used`."""
    block = min(2 * size, max((BATCH_BLOCK_NUMBERS if batch else BLOCK_NUMBERS) // size, 1)) if used else 0
    variables = size if used else 0
    return {
        "size": size,
        "block": block,
        "steps": RecordArray("real", (variables,)),
        "second_differences": RecordArray("real", (variables,)),
        "places": RecordArray("real", (variables, 2)),
        "costs": RecordArray("real", (variables, 2)),
        "queue": RecordArray("whole", (2 * variables + used,)),
        "points": RecordArray("real", (block, size)),
        "values": RecordArray("real", (block,)),
    }


def lbfgs_settings(
    size: int,
    *,
    gradient: bool,
    batch: bool,
    bounded: bool = True,
    history: int = 10,
    dense: bool = False,
    initial: np.ndarray | None = None,
    threads: int = 1,
) -> Settings:
    """An LbfgsSettings with the default stopping rule. `initial` is an inverse Hessian or its diagonal."""
    long = size >= LONG_VECTOR
    history = 1 if dense else history
    probes = size if size <= WHOLE_HESSIAN // (1 + batch) else 3 if long else PARTIAL_PROBES
    capacity = max(history, probes + 1)
    blocked = long and not dense
    metric = ("IDENTITY", "GIVEN_DIAGONAL", "GIVEN_MATRIX")[0 if initial is None else initial.ndim]
    differences = differences_settings(size, used=not gradient, batch=batch)
    blocking = min(size, MAX_BLOCKING) if bounded and not long else 0
    vector = RecordArray("real", (size,))
    return {
        "size": size,
        "gradient": gradient,
        "bounded": bounded,
        "block": max(differences["block"], 1),
        "history": history,
        "capacity": capacity,
        "dense": dense,
        "blocked": blocked,
        "threads": max(1, min(threads, size // VARIABLES_PER_THREAD)),
        "metric": c_enum("LbfgsMetric")[f"LBFGS_{metric}"],
        "initial": 0 if initial is None else Table("real", initial),
        "step_kind": c_enum("LbfgsSteps")["LBFGS_OWN_STEPS"],
        "given_steps": 0,
        "max_trials": 40,
        "first_length": math.nan,
        "first_trial": 1.0,
        "gtol": math.nan,
        "ftol": math.nan,
        "direction_tolerance": math.nan,
        "seeks_negative_curvature": False,
        "gtol_alone": False,
        **dict.fromkeys(("x", "g", "direction", "least_scales", "weights"), vector),
        "value": RecordArray("real", (1,)),
        "s": RecordArray("real", (capacity, size)),
        "y": RecordArray("real", (capacity, size)),
        "scalars": RecordArray("wide", (c_enum("LbfgsRow")["LBFGS_ROWS"], capacity)),
        "gram": RecordArray("wide", (2 * blocked, capacity, capacity)),
        "products": RecordArray(
            "wide", (-(-size // c_enum("LbfgsBlock")["LBFGS_BLOCK"]), capacity if blocked else 1, 4)
        ),
        "matrix": RecordArray("real", (size * dense, size)),
        "spare": RecordArray("real", (size if dense or metric == "GIVEN_MATRIX" else 0,)),
        "max_blocking": blocking,
        "columns": RecordArray("real", (blocking and 1 + blocking, size)),
        "blocking": RecordArray("whole", (blocking,)),
        "differences": differences,
    }
