"""Follows a value through the statements of one function. `expressions.py` defines the terms.

A failed assertion ends a driver on a device, so it steers nothing, unless it is caught.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import numbers
import types
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_triton_sim.standin.flow import callees, frames, variables
from pytest_triton_sim.standin.flow.expressions import ExpressionFlow, parts
from pytest_triton_sim.standin.flow.frames import Scope
from pytest_triton_sim.standin.flow.outcome import Outcome, Start

#: The kinds of statement, such as `break`, by which the value may decide to leave a block.
_Jumps = set[type[ast.stmt]]


class Flow(ExpressionFlow):
    """Finds where a value goes in a `scope`. `objects` has what its names now stand for."""

    def __init__(
        self,
        scope: Scope,
        objects: Mapping[str, Any],
        start: Start,
        callers: frozenset[types.CodeType] = frozenset(),
    ) -> None:
        super().__init__(scope, objects, start)
        #: The functions that are being followed already, so that a recursion ends.
        self._callers = callers
        #: The names of numbers and strings, which `+=` changes for nobody else.
        self._immutable = {
            name for name, value in objects.items() if issubclass(type(value), numbers.Number | str)
        }
        #: Whether an error in the statement being followed is caught.
        self._is_caught = False
        known = -1
        # A name that turns out to carry the value everywhere affects earlier statements too.
        while known < len(self._carriers.lasting):
            known, self._carriers.now = len(self._carriers.lasting), set()
            if start.in_parameters:
                for name in variables.parameters(scope):
                    self._carry(name)
            self._block(scope.body, start.is_steered)

    def _block(self, statements: Iterable[ast.stmt], steered: bool) -> _Jumps:
        """Follows statements, and returns the kinds of steered jump that may leave them."""
        jumps: _Jumps = set()
        for statement in statements:
            self._line, self._is_touched = statement.lineno, statement in self._start.running
            jumps |= self._statement(statement, steered or bool(jumps))
            if self._is_caught and self._is_touched:
                jumps.add(ast.Raise)
        return jumps

    def _branch(self, statements: Iterable[ast.stmt], steered: bool) -> _Jumps:
        """Follows statements that may not run, or may be left at any point."""
        with self._carriers.maybe():
            return self._block(statements, steered)

    def _statement(self, node: ast.stmt, steered: bool) -> _Jumps:
        match node:
            case ast.If(test=test, body=body, orelse=orelse):
                steered |= self._carries(test, steered)
                return self._branch(body, steered) | self._branch(orelse, steered)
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
                return {type(node)} if steered else set()
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, self._carries(value, steered), steered)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], self._carries(value, steered), steered)
            case ast.AugAssign():
                self._update(node, steered)
            case ast.Delete(targets=targets):
                self._assign([t for t in targets if not isinstance(t, ast.Name)], False, steered)
            case ast.Expr() | ast.Assert() | ast.Raise():
                if self._any_carries(parts(node), steered) or steered:
                    self._is_touched = True
            case ast.Pass() | ast.AnnAssign() | ast.Import() | ast.ImportFrom():
                pass
            case _:
                uses_value = any(name in self._carriers for name in variables.free_names(node))
                if uses_value:
                    self._line = 0  # A function that is defined here may be called anywhere.
                if steered or uses_value or not self._sources.isdisjoint(ast.walk(node)):
                    self._escapes()
        return set()

    def _loop(self, node: ast.For | ast.While, steered: bool) -> _Jumps:
        outer, self._loop_line = self._loop_line, self._loop_line or node.lineno
        jumps: _Jumps = set()
        before = None
        while before != (self._carriers.now, steered):  # Until another round changes nothing.
            before = set(self._carriers.now), steered
            if isinstance(node, ast.While):
                steered |= self._carries(node.test, steered)
            else:
                steered |= self._carries(node.iter, steered)
            with self._carriers.maybe():
                if isinstance(node, ast.For):
                    self._assign([node.target], False, steered)
                jumps |= self._block(node.body, steered)
            steered |= bool(jumps - {ast.Continue})  # The value decides on the later rounds.
        self._loop_line = outer
        return jumps - {ast.Break, ast.Continue} | self._branch(node.orelse, steered)

    def _with(self, node: ast.With, steered: bool) -> _Jumps:
        for item in node.items:
            carries = self._carries(item.context_expr, steered)
            self._assign(filter(None, [item.optional_vars]), carries, steered)
        if not any(callees.swallows_errors(x.context_expr, self._objects) for x in node.items):
            return self._branch(node.body, steered)
        return self._guarded(node.body, [], [], steered)

    def _try(self, node: ast.Try, steered: bool) -> _Jumps:
        if node.handlers:
            jumps = self._guarded(node.body, node.handlers, node.orelse, steered)
        else:
            jumps = self._branch(node.body, steered)
        return jumps | self._block(node.finalbody, steered)

    def _guarded(
        self,
        body: list[ast.stmt],
        handlers: list[ast.ExceptHandler],
        orelse: list[ast.stmt],
        steered: bool,
    ) -> _Jumps:
        """Follows a body whose errors are caught.

        Handlers that only report a failure cut the body short, as an uncaught one would. The value
        then steers the variables that the body sets, but none of its calls.
        """
        at_start, was_caught, was_muted = set(self._carriers.now), self._is_caught, self._is_muted
        self._is_caught = self._is_muted = True
        jumps = self._branch([*body, *orelse], steered)
        self._is_caught, self._is_muted = was_caught, was_muted
        may_fail, escapes = steered or bool(jumps), self._escape_count
        if not was_caught:
            jumps.discard(ast.Raise)
        for handler in handlers:
            jumps |= self._branch(handler.body, may_fail)
        with self._carriers.maybe():
            self._carriers.now = at_start
            self._is_caught = was_caught or self._escape_count > escapes
            self._block([*body, *orelse], steered)
        self._is_caught = was_caught
        return jumps

    def _update(self, node: ast.AugAssign, steered: bool) -> None:
        """Follows `x += y`, which changes a tensor or a list for all who hold it."""
        carries = self._any_carries([node.target, node.value], steered)
        self._assign([node.target], carries, steered)
        if not (carries or steered) or not isinstance(target := node.target, ast.Name):
            return
        if target.id in self._immutable:
            return
        if target.id in self._new_containers:
            self._carry(target.id, is_lasting=True)
        else:
            self._escapes()

    def _inside(self, function: types.FunctionType, steered: bool) -> Outcome | None:
        code = function.__code__
        if code in self._callers or (scope := frames.scope_of(code)) is None:
            return None
        if frames.is_inline(code) or frames.is_library_module(function.__globals__):
            return None
        objects = function.__globals__ | dict.fromkeys(code.co_varnames, callees.UNKNOWN)
        objects |= dict.fromkeys((*code.co_cellvars, *code.co_freevars), callees.UNKNOWN)
        with contextlib.suppress(ValueError):  # A closure's variable may not be set yet.
            objects |= inspect.getclosurevars(function).nonlocals
        flow = type(self)(
            scope, objects, Start(in_parameters=True, is_steered=steered), self._callers | {code}
        )
        self.outcome.may_stop |= flow.outcome.may_stop
        self.outcome.is_seed |= flow.outcome.is_seed
        return flow.outcome
