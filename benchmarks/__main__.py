"""Run the named benchmarks, or all of them, each in a process of its own."""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef main(" in path.read_text())

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=", ".join(NAMES))
parser.add_argument("--quick", action="store_true", help="small sizes, only to see that they run")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"no benchmark is named {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")

if len(options.names) == 1:
    module = importlib.import_module(f"benchmarks.{options.names[0]}")
    print(f"\n## {options.names[0]}: {module.__doc__.splitlines()[0]}", flush=True)
    module.main(options.quick)
else:
    command = [sys.executable, "-m", "benchmarks", *["--quick"] * options.quick]
    sys.exit(max(subprocess.call([*command, name]) for name in options.names or NAMES))
