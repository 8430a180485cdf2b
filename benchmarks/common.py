"""What the benchmarks share: a stopwatch, a table, the corpus, and the data kept beside the repository."""

import json
import time
from functools import cache
from itertools import chain
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"  # NIST's and Extra-P's files, which are not ours.


def best_seconds(call, repeats=5):
    """The shortest of several runs, which is the one that the rest of the machine disturbed least."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_by_turns(calls, repeats, turns=5):
    """Likewise for each of several calls. They take turns, as a machine's speed drifts."""
    times = [[best_seconds(call, -(-repeats // turns)) for call in calls] for _ in range(turns)]
    return [min(column) for column in zip(*times, strict=True)]


def print_table(header, rows):
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def corpus():
    """The cases of the corpus of applied objectives, whose data are made at the first call."""
    from benchmarks.corpus.objectives import CASES

    return CASES


@cache
def best_known():
    """By the name of a case: its least known cost, and how SciPy did on it."""
    return json.loads((Path(__file__).parent / "corpus" / "best_known.json").read_text(encoding="utf-8"))
