"""The sizes past which a cost is refused, or a point is handed back to Python."""

MAX_NODES = 60_000  # Scalar operations built, dead ones included.
MAX_STATEMENTS = 12_000  # Those that reach a back end. LLVM needs about a second for this many.
MAX_STEPS = 40_000  # Python statements interpreted, those of unrolled loops included.
MAX_CALL_DEPTH = 40
MAX_REPLAYED = 64  # Statements that Python runs for their effects, at one point.
MAX_ARRAY_ELEMENTS = 2**28  # In one array that depends on the parameters.
MAX_SCRATCH_ELEMENTS = 2**27  # Working storage for one point: 1 GiB in float64.
MAX_WHILE_TRIPS = 100_000  # A point that needs more is evaluated by Python.
MAX_APPENDING_TRIPS = 4096  # The same, for a loop that appends to a list, which needs room for them all.
# The same, for the work of all the loops that end when they are ready, in additions: about a second.
MAX_OPEN_WORK = 2**30
# Operations for one point in loops of a fixed length. Ctrl-C waits for a point: up to about a minute.
MAX_FIXED_WORK = 2**35
# An integration is given up if, at its pace over a window of steps, it needs more than this; unless that
# pace has grown so much since the window before. No transient at any usual tolerance lasts two windows.
MAX_ODE_STEPS = 10**6
MAX_STIFF_STEPS = 50_000  # For an explicit method whose steps are limited by stability.
MIN_FOLLOWED_STEPS = 1000  # Only after so many of SciPy's own may RK45 give way to an implicit method.
PROGRESS_WINDOW = 4096
MAX_PROGRESS_GROWTH = 2.0
