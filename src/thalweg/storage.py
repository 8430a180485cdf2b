"""Files that Thalweg writes: replaced atomically, and marked with a format and its version."""

import glob
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from thalweg.text import printable

StrPath = str | os.PathLike[str]

MAX_DOCUMENT_BYTES = 2**31
# Windows won't replace a file that any program has open, as a virus scanner often has for a moment.
REPLACE_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6) if sys.platform == "win32" else ()


def cache_folder() -> Path:
    return Path(os.environ.get("THALWEG_CACHE_DIR") or platformdirs.user_cache_dir("thalweg"))


def write_atomically(path: StrPath, content: bytes) -> None:
    """Replace the file, or leave it as it was: no crash or full disk leaves half of one."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    for seconds in REPLACE_PAUSES:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    os.replace(source, target)


def remove_partial_files(path: Path) -> None:
    """Clear away what a process left behind when it was killed while writing this file."""
    target = path.resolve()
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)


def save_document(path: StrPath, kind: str, version: int, fields: dict[str, Any]) -> None:
    """Write strict JSON that `load_document` knows by its kind, such as "result"."""
    document = {"format": f"thalweg {kind}", "version": version, **fields}
    write_atomically(path, (json.dumps(document, allow_nan=False) + "\n").encode())


def load_document(path: StrPath, kind: str, newest_version: int) -> dict[str, Any]:
    """Read what `save_document` wrote, or raise ValueError with the reason."""
    if Path(path).stat().st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"{printable(path)} is over {MAX_DOCUMENT_BYTES >> 30} GiB, the limit for a {kind}.")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{printable(path)} is damaged, or is not a Thalweg {kind}: {error}") from None
    return check_document(document, path, kind, newest_version)


def check_document(document: object, path: StrPath, kind: str, newest_version: int) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != f"thalweg {kind}":
        raise ValueError(f"{printable(path)} is not a Thalweg {kind}.")
    if document.get("version") not in range(1, newest_version + 1):
        raise ValueError(
            f"{printable(path)} is a {kind} of format version {document.get('version')!r}, and this "
            f"release reads up to version {newest_version}. A newer Thalweg may open it."
        )
    return document


@contextmanager
def damaged(path: StrPath) -> Iterator[None]:
    """Around code that takes a file's fields on trust."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"a field is missing or malformed ({error!r})"
        raise ValueError(f"{printable(path)} is damaged: {reason}.") from None
