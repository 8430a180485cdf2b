"""A syntax tree for a function that has no source."""

import ast
from types import CodeType


def decompile(code: CodeType) -> ast.FunctionDef | None:
    return None
