"""Finding a function's syntax tree, and making sure that it is the one that Python is running."""

import ast
import dis
import inspect
import linecache
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from thalweg.compiler.errors import FinalError
from thalweg.compiler.frontend.bytecode import decompile

Definition = ast.FunctionDef | ast.Lambda

# How a call is set up depends on whether the whole file imports the name, which a part of it doesn't show.
_CALL_SETUP = frozenset(("CACHE", "PUSH_NULL", "EXTENDED_ARG", "NOP"))
_TELLING = frozenset(("BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "LOAD_SMALL_INT"))


@lru_cache(maxsize=1024)
def _find(code: CodeType, filename: str, lines: tuple[str, ...]) -> Definition | None:
    """The function's own lines are tried first, as parsing a long file would dominate the compile time."""
    first = code.co_firstlineno
    last = max(end or first for inner in _nested(code) for _, end, _, _ in inner.co_positions())
    block = "".join(lines[first - 1 : last])
    opening = "if True:\n" if block[:1].isspace() else "\n" * (first > 1)
    for text in ("\n" * (first - 2) + opening + block, "".join(lines)):
        with warnings.catch_warnings(action="ignore"):
            try:
                found = [node for node in _candidates(ast.parse(text), code) if _compiles_to(node, code)]
            except (SyntaxError, ValueError):
                continue
        if found:
            return found[0]
    return None


def definition(code: CodeType, module_globals: dict[str, Any]) -> Definition:
    lines = tuple(linecache.getlines(code.co_filename, module_globals))
    found = _find(code, code.co_filename, lines) if lines else None
    if found is None and lines:
        linecache.checkcache(code.co_filename)
        found = _find(code, code.co_filename, tuple(linecache.getlines(code.co_filename, module_globals)))
    found = found or decompile(code)
    if found is None:
        problem = "whose file has changed since it was loaded" if lines else "whose source can't be found"
        raise FinalError(f"runs {code.co_name}, {problem}", code.co_filename, code.co_firstlineno)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _candidates(tree: ast.AST, code: CodeType) -> Iterator[Definition]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
            yield node
        elif isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min(part.lineno for part in [node, *node.decorator_list]) == code.co_firstlineno:
                yield node


def _compiles_to(node: Definition, code: CodeType) -> bool:
    """Compile it again, inside a function and a class like those that it was in, and compare."""
    classes = re.findall(r"(\w+)\.(?!<locals>)", code.co_qualname)
    wrapper = ast.parse(f"class C:\n def outer({', '.join(code.co_freevars)}): pass")
    owner: Any = wrapper.body[0]
    owner.name = classes[-1] if classes else "_"  # It decides how private names are spelt.
    owner.body[0].body = [
        node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)
    ]
    flags = code.co_flags & 0x1000000  # from __future__ import annotations
    rebuilt = compile(wrapper, "", "exec", flags, dont_inherit=True)
    wanted = _fingerprint(code)
    return any(inner.co_name == code.co_name and _fingerprint(inner) == wanted for inner in _nested(rebuilt))


def _fingerprint(code: CodeType) -> list[Any]:
    found: list[Any] = [
        code.co_names,
        code.co_varnames,
        code.co_argcount,
        code.co_flags & inspect.CO_GENERATOR,
    ]
    raw, constants = code.co_code, code.co_consts
    for opcode, argument in zip(raw[::2], raw[1::2], strict=True):
        name = dis.opname[opcode].replace("LOAD_METHOD", "LOAD_ATTR")
        if name in _CALL_SETUP:
            continue
        if opcode in dis.hasname and name != "LOAD_METHOD":
            shifted = name == "LOAD_GLOBAL" or (name == "LOAD_ATTR" and "PRECALL" not in dis.opmap)
            found.append((name, argument >> shifted))
        else:
            is_telling = name in _TELLING or "FAST" in name or "DEREF" in name or "CONST" in name
            found.append((name, argument) if is_telling else name)
    for constant in constants:
        is_text = (
            isinstance(constant, str) and constant is constants[0] and "\n" in constant
        )  # Its indent may differ.
        found.append(_fingerprint(constant) if isinstance(constant, CodeType) else is_text or repr(constant))
    return found


@lru_cache(maxsize=1024)
def scope_of(node: Definition) -> tuple[frozenset[str], frozenset[str], bool]:
    """The names that a function binds, those that it declares global or nonlocal, and whether it yields."""
    bound = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
    outer: set[str] = set()
    yields = False
    pending: list[ast.AST] = list(node.body) if isinstance(node.body, list) else [node.body]
    while pending:
        inner = pending.pop()
        if isinstance(inner, ast.Name):
            if not isinstance(inner.ctx, ast.Load):
                bound.add(inner.id)
        elif isinstance(inner, (ast.Global, ast.Nonlocal)):
            outer.update(inner.names)
        elif isinstance(inner, (ast.FunctionDef, ast.ClassDef)):
            bound.add(inner.name)
        elif isinstance(inner, ast.alias):
            bound.add(inner.asname or inner.name.partition(".")[0])
        elif isinstance(inner, ast.comprehension):
            pending += [inner.iter, *inner.ifs]
        elif not isinstance(inner, ast.Lambda):
            yields |= isinstance(inner, (ast.Yield, ast.YieldFrom))
            pending += ast.iter_child_nodes(inner)
    return frozenset(bound - outer), frozenset(outer), yields
