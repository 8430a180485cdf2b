"""Build the source archive, and from it a wheel for each platform. It needs only Python, on any of them."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64", "darwin-aarch64")


def install_tools(folder: Path) -> Path:
    """The Python of an environment that has what the build requires."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    subprocess.run([python, "-m", "pip", "install", "-q", "build", *requires], check=True)
    return python


def build(python: Path, platforms: list[str], out: Path, scratch: Path) -> None:
    """The wheels are made from the archive, so that no stale file of the checkout gets into them."""
    subprocess.run([python, "-m", "build", "-q", "--no-isolation", "-s", "-o", scratch, ROOT], check=True)
    (archive,) = scratch.iterdir()
    pip = [python, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    for platform in platforms:
        print(f"Building for {platform}", flush=True)
        subprocess.run(
            [*pip, "-w", out, archive], env=os.environ | {"THALWEG_PLATFORM": platform}, check=True
        )
    shutil.copy(archive, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", default=PLATFORMS, help=", ".join(PLATFORMS))
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="for the wheels and the archive")
    parser.add_argument("--tools", type=Path, default=ROOT / "build/tools", help="where the compiler is kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build(install_tools(options.tools), options.platforms, options.out, Path(scratch))


if __name__ == "__main__":
    main()
