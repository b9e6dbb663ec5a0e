"""Follows a value through expressions and assignments.

An expression or a name *carries* the value if it may differ when the value does. Code is *steered*
if the value may decide whether it runs.
"""

from __future__ import annotations

import abc
import ast
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pytest_triton_sim.standin.flow import callees, frames, variables
from pytest_triton_sim.standin.flow.carriers import Carriers
from pytest_triton_sim.standin.flow.frames import Scope
from pytest_triton_sim.standin.flow.outcome import Outcome, Start
from pytest_triton_sim.standin.flow.variables import Comprehension


class ExpressionFlow(abc.ABC):
    """The part of a `Flow` that evaluates expressions and assigns to variables."""

    def __init__(self, scope: Scope, objects: Mapping[str, Any], start: Start) -> None:
        self.outcome = Outcome()
        self._scope, self._start = scope, start
        #: What each name stands for, as far as that is known.
        self._objects = dict(objects)
        self._carriers = Carriers()
        #: The expressions that give the value.
        self._sources = _sources(start)
        self._new_containers = variables.new_containers(scope)
        #: The line being followed, and the first line of the outermost loop around it.
        self._line = 0
        self._loop_line: int | None = None
        self._escape_count = 0
        #: Whether the value may cause an error in the statement being followed.
        self._is_touched = False
        #: Whether escapes are passed over, as the statement will be followed again.
        self._is_muted = False

    @abc.abstractmethod
    def _inside(self, function: types.FunctionType, steered: bool) -> Outcome | None:
        """Where the value goes in a function that is given it, if that can be followed."""

    def _assign(self, targets: Iterable[ast.expr], carries: bool, steered: bool) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List | ast.Starred):
                self._assign(parts(target), carries, steered)
            elif isinstance(target, ast.Name):
                if carries or steered:
                    self._carry(target.id)
                else:
                    self._carriers.now.discard(target.id)
            elif self._carries(target, steered) or carries or steered:
                owner = target.value if isinstance(target, ast.Subscript) else None
                if isinstance(owner, ast.Name) and owner.id in self._new_containers:
                    self._carry(owner.id, is_lasting=True)
                else:
                    self._escapes()

    def _carry(self, name: str, is_lasting: bool = False) -> None:
        self._carriers.add(name, is_lasting or name in variables.captured_names(self._scope))
        # What it stands for now says nothing of later.
        self._objects[name] = callees.UNKNOWN
        is_exported = (
            isinstance(self._scope, ast.Module) and self._objects["__name__"] != "__main__"
        )
        if is_exported or name in variables.shared_names(self._scope):
            self._escapes()

    def _escapes(self, may_decide_launch: bool = False) -> None:
        if self._is_muted:
            return
        self._escape_count += 1
        self.outcome.may_decide_launch |= may_decide_launch
        line = min(self._line, self._loop_line or self._line)
        if self.outcome.escape is None or line < self.outcome.escape:
            self.outcome.escape = line

    def _any_carries(self, nodes: Iterable[ast.expr], steered: bool) -> bool:
        return any([self._carries(node, steered) for node in nodes])  # noqa: C419 - each is followed

    def _carries(self, node: ast.expr, steered: bool) -> bool:
        carries = self._from_parts(node, steered) or node in self._sources
        self._is_touched |= carries or node in self._start.running
        return carries

    def _from_parts(self, node: ast.expr, steered: bool) -> bool:
        match node:
            case ast.Name(id=name):
                return name in self._carriers
            case ast.Call():
                return self._call(node, steered)
            case ast.BoolOp() | ast.IfExp():
                return self._in_turn(parts(node), steered)
            case ast.NamedExpr(target=target, value=value):
                with self._carriers.maybe():
                    carries = self._carries(value, steered)
                    self._assign([target], carries, steered)
                return carries
            case ast.Lambda(args=arguments, body=body):
                defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
                has_default = self._any_carries(defaults, steered)
                with self._carriers.hiding(variables.parameters(node)):
                    return self._carries(body, steered) or has_default
            case ast.Yield() | ast.YieldFrom() | ast.Await():
                if self._any_carries(parts(node), steered) or steered:
                    self._escapes()
                return False
        if isinstance(node, Comprehension):
            return self._comprehension(node, steered)
        return self._any_carries(parts(node), steered)

    def _comprehension(self, node: Comprehension, steered: bool) -> bool:
        carries = self._carries(node.generators[0].iter, steered)
        with self._carriers.hiding(variables.loop_variables(node)):
            for loop in node.generators:
                if loop is not node.generators[0]:
                    carries |= self._carries(loop.iter, steered or carries)
                self._assign([loop.target], carries, False)
                carries |= self._in_turn(loop.ifs, steered or carries)
            return self._any_carries(parts(node), steered or carries) or carries

    def _in_turn(self, nodes: Iterable[ast.expr], steered: bool) -> bool:
        """Follows expressions of which each decides whether the later ones are evaluated."""
        carries = False
        for node in nodes:
            carries |= self._carries(node, steered or carries)
        return carries

    def _call(self, node: ast.Call, steered: bool) -> bool:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        carries = self._any_carries([node.func, *arguments], steered)
        if callees.reads_variables(node, self._objects):
            carries |= bool(self._carriers.now or self._carriers.lasting)
        function = callees.python_function(callees.resolve(node.func, self._objects))
        has_returned = function is not None and function.__code__ is self._start.returned_by
        has_returned |= self._start.is_only_returned
        reads_value = self._start.gives_value and node in self._start.running and not has_returned
        if not (carries or steered or reads_value):
            return False
        match node.func:
            case ast.Attribute(value=ast.Name(id=owner), attr=method) if (
                owner in self._new_containers and method in callees.COLLECTING_METHODS
            ):
                self._carry(owner, is_lasting=True)
            case _ if callees.changes_nothing(node, self._objects):
                self.outcome.may_stop |= callees.stops_driver(node, self._objects)
            case _:
                inside = self._inside(function, steered) if function else None
                if inside is None or inside.escape is not None:
                    self._escapes(steered or (inside is not None and inside.may_decide_launch))
        return carries


def parts(node: ast.AST) -> list[ast.expr]:
    """The expressions directly inside a node."""
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


def _sources(start: Start) -> set[ast.AST]:
    """The expressions that give the value."""
    if not start.gives_value:
        return set()
    if start.returned_by and frames.is_inline(start.returned_by):
        # Its loops were followed in its own frame, but a `:=` in it sets a variable of this one.
        inside = (each for node in start.running for each in ast.walk(node))
        return {*start.running, *(each.value for each in inside if isinstance(each, ast.NamedExpr))}
    return set(_results(start.running))


def _results(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Adds operands, since a statement, an `and` or a comprehension reads the value from those."""
    for node in nodes:
        yield node
        if isinstance(node, ast.stmt | ast.BoolOp | ast.IfExp | ast.UnaryOp):
            yield from _results(parts(node))
        elif isinstance(node, Comprehension):
            yield from _results(part for loop in node.generators for part in (loop.iter, *loop.ifs))
