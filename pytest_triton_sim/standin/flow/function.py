"""Follows a value through the statements of one function.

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
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.standin.flow import callees, frames, variables
from pytest_triton_sim.standin.flow.carriers import Carriers
from pytest_triton_sim.standin.flow.frames import Scope
from pytest_triton_sim.standin.flow.variables import Comprehension

_Jumps = set[type[ast.stmt]]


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
    #: Whether it decides on a call that may launch.
    may_decide_launch: bool = False
    #: Whether it becomes a random generator's seed. Only a `SeedFlow` looks for that.
    is_seed: bool = False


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
        self._objects = dict(objects)
        self._immutable = {
            k for k, v in objects.items() if issubclass(type(v), numbers.Number | str)
        }
        self._carriers = Carriers()
        self._sources = _sources(start)
        self._new_containers = variables.new_containers(scope)
        self._line = 0
        self._loop_line: int | None = None
        self._escape_count = 0
        #: Whether an error in this statement is caught, and whether the value may cause one.
        self._is_caught = self._is_touched = False
        #: Whether escapes are passed over, as the statement will be followed again.
        self._is_muted = False
        known = -1
        while known < len(self._carriers.lasting):
            known, self._carriers.now = len(self._carriers.lasting), set()
            for name in variables.parameters(scope) if start.in_parameters else ():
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
                if self._any_carries(_parts(node), steered) or steered:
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

    def _assign(self, targets: Iterable[ast.expr], carries: bool, steered: bool) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List | ast.Starred):
                self._assign(_parts(target), carries, steered)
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
                return self._in_turn(_parts(node), steered)
            case ast.NamedExpr(target=target, value=value):
                with self._carriers.maybe():
                    self._assign([target], carries := self._carries(value, steered), steered)
                return carries
            case ast.Lambda(args=arguments, body=body):
                defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
                has_default = self._any_carries(defaults, steered)
                with self._carriers.hiding(variables.parameters(node)):
                    return self._carries(body, steered) or has_default
            case ast.Yield() | ast.YieldFrom() | ast.Await():
                if self._any_carries(_parts(node), steered) or steered:
                    self._escapes()
                return False
        if isinstance(node, Comprehension):
            return self._comprehension(node, steered)
        return self._any_carries(_parts(node), steered)

    def _comprehension(self, node: Comprehension, steered: bool) -> bool:
        carries = self._carries(node.generators[0].iter, steered)
        with self._carriers.hiding(variables.loop_variables(node)):
            for loop in node.generators:
                if loop is not node.generators[0]:
                    carries |= self._carries(loop.iter, steered or carries)
                self._assign([loop.target], carries, False)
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

    def _inside(self, function: types.FunctionType, steered: bool) -> Outcome | None:
        """Where the value goes in a function that is given it, if that can be followed."""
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


class SeedFlow(Flow):
    """Follows a value as far as a generator's seed, and not into what the generator then draws."""

    def _call(self, node: ast.Call, steered: bool) -> bool:
        carries = super()._call(node, steered)
        if carries and callees.seeds_generator(node, self._objects):
            self.outcome.is_seed = True
            return False
        return carries


def _parts(node: ast.AST) -> list[ast.expr]:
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
            yield from _results(_parts(node))
        elif isinstance(node, Comprehension):
            yield from _results(part for loop in node.generators for part in (loop.iter, *loop.ifs))
