"""Follows a value through the statements of one function, in whatever order they may run.

An expression or a name *carries* the value if it may differ when the value does. A statement is
*steered* if the value may decide whether it runs. A failed assertion ends a driver on a device, so
it steers nothing, unless it is caught.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import numbers
import types
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.standin.flow import callees, frames, variables
from pytest_triton_sim.standin.flow.frames import Scope

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Start:
    """How the value gets into a function."""

    #: The nodes being evaluated, which may raise because of it.
    running: Collection[ast.AST] = ()
    #: Whether they give it as their result too.
    gives_value: bool = False
    #: The function that has returned it, which was followed already.
    returned_by: types.CodeType | None = None
    #: Whether the running call is known to do nothing with it but return it.
    is_only_returned: bool = False
    #: Whether all parameters carry it.
    in_parameters: bool = False
    #: Whether the whole function is steered.
    is_steered: bool = False


@dataclass
class Outcome:
    #: The first line at which the value may leave the function, other than as its result.
    escape: int | None = None
    is_returned: bool = False
    #: Whether it decides on an exit, or on an error that is no failed assertion.
    may_stop: bool = False


class Flow:
    """Finds where a value goes in a `scope`. `objects` has what its names now stand for."""

    def __init__(
        self,
        scope: Scope,
        objects: Mapping[str, Any],
        start: Start,
        callers: frozenset[types.CodeType] = frozenset(),
    ) -> None:
        self.outcome = Outcome()
        self._scope, self._start, self._callers = scope, start, callers
        #: The names that carry the value. What they stand for now says nothing of later.
        self._carrying: dict[str, Any] = {}
        self._objects = ChainMap(self._carrying, dict(objects))
        self._sources = set(_results(start.running)) if start.gives_value else set()
        self._new_containers = variables.new_containers(scope)
        self._line = 0
        self._loop_line: int | None = None
        self._is_caught = self._is_touched = False
        if start.in_parameters:
            self._carrying.update(dict.fromkeys(variables.parameters(scope), callees.UNKNOWN))
        known = -1
        while known < len(self._carrying):
            known = len(self._carrying)
            self._block(scope.body, start.is_steered)

    def _block(self, statements: Iterable[ast.stmt], steered: bool) -> set[type[ast.stmt]]:
        """Follows statements, and returns the kinds of steered jump that may leave them."""
        jumps: set[type[ast.stmt]] = set()
        for statement in statements:
            self._line, self._is_touched = statement.lineno, statement in self._start.running
            jumps |= self._statement(statement, steered or bool(jumps))
            if self._is_caught and self._is_touched:
                jumps.add(ast.Raise)
        return jumps

    def _statement(self, node: ast.stmt, steered: bool) -> set[type[ast.stmt]]:
        match node:
            case ast.If(test=test, body=body, orelse=orelse):
                steered |= self._carries(test, steered)
                return self._block(body, steered) | self._block(orelse, steered)
            case ast.For() | ast.While():
                return self._loop(node, steered)
            case ast.With():
                return self._with(node, steered)
            case ast.Try():
                return self._try(node, steered)
            case ast.Return(value=value):
                if value and (self._carries(value, steered) or steered):
                    self.outcome.is_returned = True
                return {ast.Return} if steered else set()
            case ast.Break() | ast.Continue():
                return {ast.Break} if steered else set()
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, self._carries(value, steered), steered)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], self._carries(value, steered), steered)
            case ast.AugAssign():
                self._update(node, steered)
            case ast.Delete(targets=targets):
                self._assign([t for t in targets if not isinstance(t, ast.Name)], False, steered)
            case ast.Expr() | ast.Assert() | ast.Raise():
                self._is_touched |= self._any_carries(_parts(node), steered) or steered
            case ast.Pass() | ast.AnnAssign() | ast.Import() | ast.ImportFrom():
                pass
            case _:
                uses_value = not variables.free_names(node).isdisjoint(self._carrying)
                if uses_value:
                    self._line = 0  # A function that is defined here may be called anywhere.
                if steered or uses_value or not self._sources.isdisjoint(ast.walk(node)):
                    self._escapes()
        return set()

    def _loop(self, node: ast.For | ast.While, steered: bool) -> set[type[ast.stmt]]:
        outer, self._loop_line = self._loop_line, self._loop_line or node.lineno
        head = node.iter if isinstance(node, ast.For) else node.test
        steered |= self._carries(head, steered)
        jumps = self._block(node.body, steered)
        if steered or jumps:  # The value decides on the later rounds.
            if isinstance(node, ast.For):
                self._assign([node.target], True, True)
            else:
                self._carries(head, True)
            jumps |= self._block(node.body, True)
        self._loop_line = outer
        return jumps - {ast.Break} | self._block(node.orelse, steered or bool(jumps))

    def _with(self, node: ast.With, steered: bool) -> set[type[ast.stmt]]:
        for item in node.items:
            carries = self._carries(item.context_expr, steered)
            self._assign(filter(None, [item.optional_vars]), carries, steered)
        if not any(callees.swallows_errors(x.context_expr, self._objects) for x in node.items):
            return self._block(node.body, steered)
        with self._catching(True):
            return self._block(node.body, steered) - {ast.Raise}

    def _try(self, node: ast.Try, steered: bool) -> set[type[ast.stmt]]:
        with self._catching(bool(node.handlers)):
            jumps = self._block(node.body, steered)
        after = steered or bool(jumps)
        if not self._is_caught:
            jumps.discard(ast.Raise)
        for body in (*(handler.body for handler in node.handlers), node.orelse):
            jumps |= self._block(body, after)
        return jumps | self._block(node.finalbody, steered)

    @contextlib.contextmanager
    def _catching(self, catches: bool) -> Iterator[None]:
        outer, self._is_caught = self._is_caught, self._is_caught or catches
        yield
        self._is_caught = outer

    def _assign(self, targets: Iterable[ast.expr], carries: bool, steered: bool) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List | ast.Starred):
                self._assign(_parts(target), carries, steered)
            elif isinstance(target, ast.Name):
                if carries or steered:
                    self._carry(target.id)
            elif self._carries(target, steered) or carries or steered:
                owner = target.value if isinstance(target, ast.Subscript) else None
                if isinstance(owner, ast.Name) and owner.id in self._new_containers:
                    self._carry(owner.id)
                else:
                    self._escapes()

    def _update(self, node: ast.AugAssign, steered: bool) -> None:
        """Follows `x += y`, which changes a tensor or a list for all who hold it."""
        carries = self._any_carries([node.target, node.value], steered)
        self._assign([node.target], carries, steered)
        if (carries or steered) and isinstance(target := node.target, ast.Name):
            is_number = isinstance(self._objects.maps[1].get(target.id), numbers.Number | str)
            if not is_number and target.id not in self._new_containers:
                self._escapes()

    def _carry(self, name: str) -> None:
        self._carrying[name] = callees.UNKNOWN
        is_exported = (
            isinstance(self._scope, ast.Module) and self._objects["__name__"] != "__main__"
        )
        if is_exported or name in variables.shared_names(self._scope):
            self._escapes()

    def _escapes(self) -> None:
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
                return name in self._carrying
            case ast.Call():
                return self._call(node, steered)
            case ast.BoolOp() | ast.IfExp():
                return self._in_turn(_parts(node), steered)
            case ast.NamedExpr(target=target, value=value):
                self._assign([target], carries := self._carries(value, steered), steered)
                return carries
            case ast.Yield() | ast.YieldFrom() | ast.Await():
                if self._any_carries(_parts(node), steered) or steered:
                    self._escapes()
                return False
        if not isinstance(node, _COMPREHENSIONS):
            return self._any_carries(_parts(node), steered)
        carries = False
        for loop in node.generators:
            if self._carries(loop.iter, steered or carries):
                carries = True
                self._assign([loop.target], True, steered)
            carries |= self._in_turn(loop.ifs, steered or carries)
        return self._any_carries(_parts(node), steered or carries) or carries

    def _in_turn(self, nodes: Iterable[ast.expr], steered: bool) -> bool:
        """Follows expressions of which each decides whether the later ones are evaluated."""
        carries = False
        for node in nodes:
            carries |= self._carries(node, steered or carries)
        return carries

    def _call(self, node: ast.Call, steered: bool) -> bool:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        carries = self._any_carries([node.func, *arguments], steered)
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
                self._carry(owner)
            case _ if callees.changes_nothing(node, self._objects):
                self.outcome.may_stop |= callees.stops_driver(node, self._objects)
            case _ if function is None or not self._stays_in(function, steered):
                self._escapes()
        return carries

    def _stays_in(self, function: types.FunctionType, steered: bool) -> bool:
        """Whether a function that is given the value lets it out by its result alone."""
        code = function.__code__
        if code in self._callers or (scope := frames.scope_of(code)) is None:
            return False
        if frames.is_inline(code) or frames.is_library_module(function.__globals__):
            return False
        objects = function.__globals__ | dict.fromkeys(code.co_varnames, callees.UNKNOWN)
        objects |= dict.fromkeys((*code.co_cellvars, *code.co_freevars), callees.UNKNOWN)
        with contextlib.suppress(ValueError):  # A closure's variable may not be set yet.
            objects |= inspect.getclosurevars(function).nonlocals
        flow = type(self)(
            scope, objects, Start(in_parameters=True, is_steered=steered), self._callers | {code}
        )
        self.outcome.may_stop |= flow.outcome.may_stop
        return flow.outcome.escape is None


class AddressFlow(Flow):
    """Follows an address, which leads to no bytes once it is compared, printed or made a key."""

    def _carries(self, node: ast.expr, steered: bool) -> bool:
        carries = super()._carries(node, steered)
        match node:
            case ast.Compare() | ast.JoinedStr() | ast.BinOp(op=ast.Mod() | ast.BitAnd()):
                return False
            case ast.Subscript(value=container):
                return super()._carries(container, steered)
            case ast.Call(func=ast.Attribute(value=container, attr="get")):
                return super()._carries(container, steered)
        return carries


def _parts(node: ast.AST) -> list[ast.expr]:
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


def _results(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The expressions that give the value. A statement or an `and` reads it from an operand."""
    for node in nodes:
        yield node
        if isinstance(node, ast.stmt | ast.BoolOp | ast.IfExp | ast.UnaryOp):
            yield from _results(_parts(node))
        elif isinstance(node, _COMPREHENSIONS):
            yield from _results(part for loop in node.generators for part in (loop.iter, *loop.ifs))
            yield from (each.value for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
