"""Setting aside a statement that can't be compiled, for Python to run after compiled code.

Whatever it may assign or change is then lost to compiled code. So the statements that read those things are
set aside too, and if the result needs one of them, the cost is refused for the first reason.
"""

from __future__ import annotations

import ast
import functools
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array
from thalweg.compiler.cache.changes import Changes, Place
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.control.flow import Unreachable
from thalweg.compiler.interpreter.effects import buffers, script
from thalweg.compiler.interpreter.effects.exports import Exports, applied
from thalweg.compiler.interpreter.effects.script import Build, Memo, Script
from thalweg.compiler.interpreter.expressions import Expressions
from thalweg.compiler.interpreter.values.objects import Frame, Sometimes
from thalweg.compiler.interpreter.values.outside import Replayed
from thalweg.compiler.ir.graph import Graph
from thalweg.compiler.ir.nodes import Buffer, Node
from thalweg.compiler.limits import MAX_REPLAYED
from thalweg.compiler.source.definitions import scope_of

if TYPE_CHECKING:
    from thalweg.compiler.interpreter.effects.survey import Survey


class _Step(NamedTuple):
    path: Node
    actions: list[Build]
    is_occasional: bool  # It is only output, under an `if` that varies.


class Replaying(Expressions):
    def __init__(self, graph: Graph, load_rules: Callable[..., None], changes: Changes) -> None:
        super().__init__(graph, load_rules, changes)
        self.contexts = 0  # How many `with` statements and handlers of exceptions are around this place.
        self._is_conditional = False
        self._steps: list[_Step] = []
        self._exports = Exports(self)
        self._written_files: set[str | None] = set()
        self._first_cause: CompileError | None = None

    @contextmanager
    def within(self, *, condition: Node | None = None, context: bool = False) -> Iterator[None]:
        saved = self._is_conditional, self.contexts
        self._is_conditional |= condition is not None and condition.varying
        self.contexts += context
        try:
            yield
        finally:
            self._is_conditional, self.contexts = saved

    def compile_or_replay(self, node: ast.stmt, execute: Callable[[ast.stmt], None]) -> None:
        around = self.statement
        key = self.statement = (*around, node)
        state = self.path, self.raised, self.scope, self.strict, self.appends, self.frame
        mark, steps = self.mark(), len(self._steps)
        try:
            if key not in self.changes.statements:
                execute(node)
            else:
                self._set_aside(node, self.changes.statements[key])
        except (Unreachable, RecursionError):
            raise
        except Exception as error:
            if key in self.changes.statements or not _stands_alone(node) or self.frame.is_a_rule:
                raise
            if isinstance(error, CompileError):
                error.at(self.location)
            # This much spares a pass for each statement. The next pass starts afresh, and won't try this one.
            self.undo(mark)
            self.path, self.raised, self.scope, self.strict, self.appends, self.frame = state
            del self._steps[steps:]
            self._set_aside(node, error)
            self.changes.statements[key] = error
        finally:
            self.statement = around

    def _set_aside(self, node: ast.stmt, cause: Exception) -> None:
        from thalweg.compiler.interpreter.effects.survey import Survey  # Few costs get this far.

        try:
            survey = Survey(self, node)
        except Exception:  # What can't be surveyed can't be replayed.
            raise cause from None
        self.note_changed(*survey.objects.values(), *(place.holder for place in survey.places))
        if self.frame.is_direct:
            buffers.try_as_scratch(self, list(survey.objects.values()))
        has_effects = survey.changes_state or survey.has_output
        reason = cause.reason if isinstance(cause, CompileError) else str(cause)
        stored = _stored_by(node)
        frames = {
            name: frame for name in script.names_in(node) | stored if (frame := self.frame.having(name))
        }
        try:
            if not self._count(node, survey):
                self._add_step(node, survey, frames, stored)
        except (CompileError, SyntaxError, RecursionError) as obstacle:
            if not (has_effects and self._is_conditional):
                if has_effects and self.scope.depth:  # Not final, as a short loop can be unrolled.
                    raise CompileError("has a side effect in a long loop").at(self.location) from None
                raise cause from obstacle
            self.defer(self.graph.true)
        for place in survey.places:
            self.changes.add(place, replayed=True)
        self.changes.objects |= survey.objects
        self._written_files |= survey.files
        if isinstance(cause, CompileError):
            self._first_cause = self._first_cause or cause
        for owner in survey.own:
            owner.about_to_change()
            for key in [*owner.slots] or [None]:
                owner.set(key, Replayed(reason, cause))
        for name in stored & frames.keys():
            frames[name].set(name, Replayed(reason, cause, tuple(survey.variables[name])))

    def _count(self, node: ast.stmt, survey: Survey) -> bool:
        """A long loop can't replay each trip, but it can total what `count += 1` adds."""
        match node, [*survey.places]:
            case ast.AugAssign(_, ast.Add(), ast.Constant(int(step))), [place]:
                is_count = type(place.read()) is int and not (survey.objects or survey.has_output)
                if is_count and self.scope.depth and self.frame.is_direct:
                    tally = _Tally(place.holder, place)
                    self.scratch.slots.setdefault(tally, 0)  # As if from the start, so it is never undone.
                    self.scratch.set(tally, self.call(operator.add, self.scratch.get(tally), step))
                    return True
        return False

    def _add_step(
        self, node: ast.stmt, survey: Survey, frames: dict[str, Frame], stored: frozenset[str]
    ) -> None:
        is_in_order = self.frame.is_direct and self.reads is None and self.graph.region is self.graph.root
        may_branch = self.handlers and (survey.may_raise or not (survey.changes_state or survey.has_output))
        needs_python = may_branch or (survey.is_contextual and self.contexts)
        if not is_in_order or needs_python or len(self._steps) >= MAX_REPLAYED:
            raise FinalError("has a side effect that can't be replayed")
        self.guards.pin(self.frame.function if self.frame.function.__closure__ else None)
        results = sorted((stored & frames.keys()) - _deleted_by(node))
        function = script.as_function(script.returning(node, results), self.frame.function, [*frames], stored)
        exports, is_plain = self._exports, not (survey.changes_state or survey.own or results)
        unread = stored - script.names_in(node) if isinstance(node, (ast.Assign, ast.With)) else ()
        actions = self._catch_up()
        exports.keeps = not is_plain
        arguments = [
            exports.constant(MISSING) if name in unread else exports.variable(frame, name)
            for name, frame in frames.items()
        ]
        action = script.calling(function, arguments, [(frames[name], name) for name in results])
        if self.handlers:
            action = script.intercepting(action, tuple(caught for caught, _ in self.handlers))
        self._steps.append(_Step(self.path, [*actions, action], is_plain and self._is_conditional))

    def _catch_up(self) -> list[Build]:
        """Actions that show the real world what compiled code has done to it so far."""
        exports = self._exports
        actions, exports.keeps = list(exports.updates()), True
        for place, value in list(self.scratch.slots.items()):
            is_set, held = (
                (value.is_set, value.value) if isinstance(value, Sometimes) else (self.graph.true, value)
            )
            self.guards.pin(place.holder)
            actions.append(exports.when(is_set, functools.partial(_write, place, exports.of(held))))
            if isinstance(place, _Tally):
                self.scratch.set(place, 0)
        for place, array in buffers.written_back(self):
            self.guards.pin(place.holder)
            actions.append(functools.partial(_write, place, exports.copy_of(array)))
        return actions

    def finish_effects(self, output: Buffer, value: Array) -> Script | None:
        """Once the cost has returned. Where all its effects are occasional, Python takes those points."""
        written = {path and os.path.realpath(path) for path in self._written_files}
        for path in self.files:
            if None in written or any(path.startswith(name) for name in written if name):
                raise FinalError("reads a file that its own side effects may change")
        held, last = dict(self.scratch.slots), self._catch_up()
        if not (held or self.buffers) and all(step.is_occasional for step in self._steps):
            self.raised = functools.reduce(operator.or_, [step.path for step in self._steps], self.raised)
            return None
        steps = [self._exports.when(step.path, _in_turn(step.actions)) for step in self._steps]
        numbers = self._exports.written(value.source())
        buffers.settle(self, [output, numbers])
        accumulates = any(isinstance(v, Sometimes) or isinstance(place, _Tally) for place, v in held.items())
        reason = self._first_cause or FinalError("sets something outside itself, which is a side effect")
        return Script(
            numbers, steps + last, not (accumulates or steps), reason.at(self.location), self.array_calls
        )


class _Tally(Place):
    """What is yet to be added to the count in the place that is its key."""

    def write(self, value: object) -> None:
        place: Any = self.key
        place.write(place.read() + value)


def _in_turn(actions: list[Build]) -> Build:
    return actions[0] if len(actions) == 1 else applied(lambda *results: None, *actions)


def _write(place: Place, build: Build, numbers: np.ndarray, memo: Memo) -> None:
    place.write(build(numbers, memo))


def _stands_alone(node: ast.AST) -> bool:
    """Whether its function always goes on after it, unless it raises."""
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        return True
    is_exit = isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom))
    return not is_exit and all(map(_stands_alone, ast.iter_child_nodes(node)))


def _stored_by(node: ast.stmt) -> frozenset[str]:
    arguments = ast.arguments([], [], None, [], [], None, [])
    return scope_of.__wrapped__(ast.FunctionDef("", arguments, [node], []))[0]  # type: ignore[call-overload]


def _deleted_by(node: ast.stmt) -> set[str | None]:
    caught = {part.name for part in ast.walk(node) if isinstance(part, ast.ExceptHandler)}
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    return caught | {name.id for name in names if isinstance(name.ctx, ast.Del)}
