"""Build the source archive, and from it a wheel for each platform. It needs only Python, on any of them."""

import argparse
import os
import shutil
import subprocess
import sys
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", default=PLATFORMS, help=", ".join(PLATFORMS))
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="for the wheels and the archive")
    parser.add_argument("--work", type=Path, default=ROOT / "build", help="for the compiler and its cache")
    options = parser.parse_args()
    work = options.work.resolve()
    python = install_tools(work / "tools")

    # Unpacked afresh, so that no stale file gets in; and in one place, so that the compiler's cache serves.
    unpacked = work / "source"
    shutil.rmtree(unpacked, ignore_errors=True)
    subprocess.run(
        [python, "-m", "build", "-q", "--no-isolation", "--sdist", "-o", unpacked, ROOT], check=True
    )
    (archive,) = unpacked.iterdir()
    shutil.unpack_archive(archive, unpacked)
    source = unpacked / archive.name.removesuffix(".tar.gz")

    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(work / "zig"))
    build = [
        python,
        "-m",
        "pip",
        "wheel",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        options.out,
        source,
    ]
    for platform in options.platforms:
        print(f"Building for {platform}", flush=True)
        subprocess.run(build, env=os.environ | caches | {"THALWEG_PLATFORM": platform}, check=True)
    shutil.copy(archive, options.out)


if __name__ == "__main__":
    main()
