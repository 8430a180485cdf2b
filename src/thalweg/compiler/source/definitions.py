"""Finding a function's syntax tree, and making sure that it is the one that Python is running."""

import __future__

import ast
import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, ModuleType
from typing import Any

from thalweg.compiler.errors import FinalError

Definition = ast.FunctionDef | ast.Lambda


def definition(code: CodeType, module_globals: dict[str, Any]) -> Definition:
    modules = tuple(name for name in code.co_names if isinstance(module_globals.get(name), ModuleType))
    found = _find(code, code.co_filename, modules)
    if found is None:
        has_file = linecache.getlines(code.co_filename)
        problem = "whose file has changed since it was loaded" if has_file else "whose source can't be found"
        raise FinalError(f"runs {code.co_name}, {problem}", code.co_filename, code.co_firstlineno)
    return found


@lru_cache(maxsize=1024)
def _find(code: CodeType, filename: str, modules: tuple[str, ...]) -> Definition | None:
    return next((node for node in _candidates(code) if _compiles_to(node, code, modules)), None)


def _candidates(code: CodeType) -> Iterator[Definition]:
    yield from _written_in(linecache.getlines(code.co_filename), code)
    linecache.checkcache(code.co_filename)  # The module may have been edited and loaded again.
    yield from _written_in(linecache.getlines(code.co_filename), code)
    if code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield from _written_in(sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True), code)
    from thalweg.compiler.source.decompiler import decompile

    if (rebuilt := decompile(code)) is not None:
        yield rebuilt


def _written_in(lines: list[str], code: CodeType) -> Iterator[Definition]:
    """The function's own lines are tried first, as parsing a long file would dominate the compile time."""
    first = code.co_firstlineno
    last = max(end or first for inner in nested_code(code) for _, end, _, _ in inner.co_positions())
    block = "".join(lines[first - 1 : last])
    opening = "if True:\n" if block[:1].isspace() else "\n" * (first > 1)
    for text in ("\n" * (first - 2) + opening + block, "".join(lines)):
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError):
            continue
        for node in ast.walk(tree):
            if isinstance(node, Definition) and getattr(node, "name", "<lambda>") == code.co_name:
                decorators = getattr(node, "decorator_list", ())
                if min(part.lineno for part in [node, *decorators]) == first:
                    yield node


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def compiled_as_if_in(code: CodeType, node: Definition, modules: tuple[str, ...] = ()) -> CodeType:
    """A module that has `node` among imports, a class and a function like those around `code`."""
    wrapper: Any = ast.parse("import _\nclass _:\n def outer(): global _")
    imports, owner = wrapper.body
    imports.names += [ast.alias(name) for name in modules]
    scopes = pairwise(code.co_qualname.split("."))
    classes = [name for name, inner in scopes if name.isidentifier() and inner != "<locals>"]
    owner.name = classes[-1] if classes else "_"  # For private names.
    outer = owner.body[0]
    outer.args.args = [ast.arg(name) for name in code.co_freevars]
    outer.body[0].names += [code.co_name] * (code.co_name not in code.co_freevars)
    for added in (*imports.names, *outer.args.args):
        ast.copy_location(added, imports)
    outer.body.append(node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node))
    flags = code.co_flags & __future__.annotations.compiler_flag
    module: CodeType = compile(wrapper, code.co_filename, "exec", flags, dont_inherit=True)
    return module


def _compiles_to(node: Definition, code: CodeType, modules: tuple[str, ...]) -> bool:
    try:
        rebuilt = compiled_as_if_in(code, node, modules)
    except (SyntaxError, ValueError, TypeError):
        return False
    # Lambdas among its defaults are made before it, and those in its body are not it.
    return any(_is_equivalent(own, code) for own in _outermost(rebuilt, code.co_name, skip=2)[-1:])


def _outermost(code: CodeType, name: str, skip: int) -> list[CodeType]:
    """The functions of a name that aren't within another of that name, at least `skip` levels further in."""
    inners = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [
        found
        for inner in inners
        for found in ([inner] if inner.co_name == name and skip <= 0 else _outermost(inner, name, skip - 1))
    ]


def _is_equivalent(a: CodeType, b: CodeType) -> bool:
    if _raw(a) == _raw(b):
        return True
    from thalweg.compiler.source.bytecode import essence

    return essence(a) == essence(b)


def _raw(code: CodeType) -> list[Any]:
    constants = [_raw(value) if isinstance(value, CodeType) else repr(value) for value in code.co_consts]
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount)
    return [code.co_code, code.co_exceptiontable, names, constants]


@lru_cache(maxsize=1024)
def scope_of(node: Definition) -> tuple[frozenset[str], bool]:
    """The names that are local to a function, and whether it yields."""
    bound = {argument.arg for argument in ast.iter_child_nodes(node.args) if isinstance(argument, ast.arg)}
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
            if isinstance(inner, ast.ExceptHandler) and inner.name:
                bound.add(inner.name)
            yields |= isinstance(inner, (ast.Yield, ast.YieldFrom))
            pending += ast.iter_child_nodes(inner)
    return frozenset(bound - outer), yields
