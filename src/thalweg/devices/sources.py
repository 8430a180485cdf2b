"""The engine's C sources as one text, as a device's compiler has no files to include."""

import re
from functools import cache
from pathlib import Path

from thalweg.engine.declarations import SOURCES

_INCLUDE = re.compile(r'^#include "(.+)".*$', re.MULTILINE)


@cache
def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _expanded(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)

    def included(match: re.Match[str]) -> str:
        nearby = path.parent / match[1]
        return _expanded((nearby if nearby.exists() else SOURCES / match[1]).resolve(), seen)

    return _INCLUDE.sub(included, _text(path))


@cache
def _files(*names: str) -> tuple[str, ...]:
    seen: set[Path] = set()
    return tuple(_expanded((SOURCES / name).resolve(), seen) for name in names)


def assemble(*names: str, rendered: str = "", **macros: object) -> str:
    """These files after these macros. The compiler's `rendered` functions follow device/team.h."""
    team, *rest = _files("device/team.h", *names)
    definitions = [f"#define {name} {value}\n" for name, value in macros.items()]
    return "".join([*definitions, team, rendered, *rest])
