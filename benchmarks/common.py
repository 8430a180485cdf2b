"""What the benchmarks share: a stopwatch, a table, and the data kept beside the repository."""

import importlib.util
import sys
import time
from functools import cache
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"


def best_seconds(call, repeats=5):
    """The shortest of several runs, which is the one that the rest of the machine disturbed least."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header, rows):
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


@cache
def corpus():
    """The cases of the corpus of applied objectives. Raises FileNotFoundError where it is absent."""
    spec = importlib.util.spec_from_file_location("corpus_objectives", SHARED / "corpus" / "objectives.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.CASES
