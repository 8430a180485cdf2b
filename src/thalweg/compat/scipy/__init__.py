"""SciPy's optimisers with SciPy's arguments and results: change the import, and nothing else."""

from thalweg.compat.scipy._differential_evolution import differential_evolution
from thalweg.compat.scipy._minimize import minimize

__all__ = ["differential_evolution", "minimize"]
