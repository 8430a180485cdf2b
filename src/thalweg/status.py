"""How a solve ended."""

from enum import IntEnum


class Status(IntEnum):
    """How a solve ended. Only CONVERGED and TARGET_REACHED are successes.

    OUT_OF_EVALUATIONS, OUT_OF_ITERATIONS and OUT_OF_TIME mean that a limit came first. STOPPED is by the
    callback, and INTERRUPTED by an exception. RUNNING is seen only in snapshots. The others are FLAT,
    STALLED, NOISY, UNBOUNDED, NO_FINITE_COST, INFEASIBLE and BAD_GRADIENT, which `Result.message` explains.
    """

    RUNNING = 0  # Zeroed memory must never read as success.
    CONVERGED = 1
    TARGET_REACHED = 2
    OUT_OF_EVALUATIONS = 3
    OUT_OF_ITERATIONS = 4
    OUT_OF_TIME = 5
    STOPPED = 6
    INTERRUPTED = 7
    FLAT = 8
    STALLED = 9
    NOISY = 10
    UNBOUNDED = 11
    NO_FINITE_COST = 12
    INFEASIBLE = 13
    BAD_GRADIENT = 14

    def __str__(self) -> str:
        return self.name


SUCCESSES = (Status.CONVERGED, Status.TARGET_REACHED)

SENTENCES = {
    Status.RUNNING: "Still running.",
    Status.CONVERGED: "Converged.",
    Status.TARGET_REACHED: "The cost reached the target.",
    Status.OUT_OF_EVALUATIONS: "Ran out of evaluations before converging; raise max_evaluations to go on.",
    Status.OUT_OF_ITERATIONS: "Ran out of iterations before converging; raise max_iterations to go on.",
    Status.OUT_OF_TIME: "Ran out of time before converging; raise max_seconds to go on.",
    Status.STOPPED: "Stopped by the callback.",
    Status.INTERRUPTED: "Interrupted by an exception.",
    Status.FLAT: "The cost was the same wherever it was finite, so nothing led to a minimum.",
    Status.STALLED: "No step lowers the cost, but nothing shows that this point is a minimum.",
    Status.NOISY: "The cost is noisy: it differs between calls at one point, which hides further gains.",
    Status.UNBOUNDED: "The cost is unbounded below.",
    Status.NO_FINITE_COST: "No finite cost was seen.",
    Status.INFEASIBLE: "No point met the constraints; x is the one that broke them least.",
    Status.BAD_GRADIENT: "The gradient is not finite, or the cost does not fall where it says; check jac.",
}
