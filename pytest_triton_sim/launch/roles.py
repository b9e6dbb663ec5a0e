"""Reads from a kernel's source what each constexpr is used for, through the functions it calls.

Each expression gets the set of what it is made from: constexprs by name, and the marks below.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_triton_sim.launch.spec import Function, Launch
from pytest_triton_sim.launch.syntax import called

#: Marks are a kind and a detail. A program's id and the number of programs have their axis, a
#: loop's counter has the constexpr that ends it, and a divisor has its name.
_ID, _PROGRAMS, _COUNTER, _DIVISOR, _LANES, _DATA = "@", "#", "~", "/", "|", "?"
_MOVING = (_ID, _COUNTER, _LANES, _DATA)
_LOOPS = ("range", "static_range", "parallel")
_BLOCK_POINTER = ("base", "shape", "strides", "offsets", "block_shape")
_COMBINING = frozenset(
    {"sum", "max", "min", "argmax", "argmin", "reduce", "softmax", "xor_sum", "histogram"}
    | {"cumsum", "cumprod", "associative_scan", "sort", "flip"}
)

Parts = frozenset[str]


@dataclass(frozen=True)
class Roles:
    """The constexprs that are a tile's `lengths`, a loop's `steps` or `stops`, a tensor's `strides`
    or a mask's `bounds`; and those that a loop's counter is multiplied by, which are `counted`.

    `trips` has the constexpr that ends that loop, for each that has one, and `within` the one
    that ends a loop which steps by it. By grid axis, `shares` has
    what a program's id is multiplied by, and `splits` what the work is divided by or stepped over.
    The kernel asks for the size of its `open_axes`, and loops from its id over its `strided_axes`.
    It `combines` lanes with these reductions and scans, and `accumulates` with these atomics.
    """

    lengths: set[str] = field(default_factory=set)
    steps: set[str] = field(default_factory=set)
    stops: set[str] = field(default_factory=set)
    strides: set[str] = field(default_factory=set)
    bounds: set[str] = field(default_factory=set)
    counted: set[str] = field(default_factory=set)
    trips: dict[str, str] = field(default_factory=dict)
    within: dict[str, str] = field(default_factory=dict)
    shares: tuple[set[str], ...] = field(default_factory=lambda: (set(), set(), set()))
    splits: tuple[set[str], ...] = field(default_factory=lambda: (set(), set(), set()))
    open_axes: set[int] = field(default_factory=set)
    strided_axes: set[int] = field(default_factory=set)
    combines: set[str] = field(default_factory=set)
    accumulates: set[str] = field(default_factory=set)


def roles(launch: Launch) -> Roles:
    reader = _Reader(launch, Roles())
    reader.function(launch.kernel, {name: frozenset([name]) for name in launch.constexprs}, ())
    return reader.found


def _names(parts: Iterable[str]) -> set[str]:
    return {part for part in parts if part.isidentifier()}


def _details(parts: Iterable[str], kind: str) -> set[str]:
    return {part[1:] for part in parts if part[0] == kind}


def _axes(parts: Iterable[str]) -> set[int]:
    return set(map(int, _details(parts, _ID)))


def _is_fixed(parts: Parts) -> bool:
    """Whether it has one value in the whole launch."""
    return not any(part.startswith(_MOVING) for part in parts)


@dataclass
class _Reader:
    launch: Launch
    found: Roles
    scope: dict[str, Parts] = field(default_factory=dict)
    callers: tuple[Function, ...] = ()

    def function(
        self, function: Function, scope: dict[str, Parts], callers: tuple[Function, ...]
    ) -> Parts:
        inner = _Reader(self.launch, self.found, scope, (*callers, function))
        inner.parts(_definition(function).body)
        return scope.get("return", frozenset())

    def parts(self, node: ast.AST | Iterable[ast.AST] | None) -> Parts:
        match node:
            case None | ast.Attribute(attr="dtype" | "type"):
                return frozenset()
            case ast.Name(id=name):
                return self.scope.get(name, frozenset())
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=given)):
                for target, parts in zip(names, list(map(self.parts, given)), strict=False):
                    self._assign(target, parts)
            case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
                self._assign(target, self.parts(node.value))
            case ast.AugAssign(target=target, value=value):
                added = self.parts(value)
                self.found.counted.update(_names(added) if _is_fixed(added) else ())
                self._assign(target, self.parts(target) | added)
            case ast.Return(value=value):
                self.scope["return"] = self.scope.get("return", frozenset()) | self.parts(value)
            case ast.For(iter=ast.Call() as call) if called(call) in _LOOPS:
                self._assign(node.target, self._loop(list(map(self.parts, call.args[:3]))))
                self.parts(node.body)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return self._product(self.parts(left), self.parts(right))
            case ast.BinOp(left=left, op=ast.FloorDiv(), right=right):
                return self._quotient(self.parts(left), self.parts(right))
            case ast.Compare(left=left, comparators=[right]):
                sides = sorted((self.parts(left), self.parts(right)), key=_is_fixed)
                if _LANES in sides[0] and len(sides[1]) == 1:
                    self.found.bounds.update(_names(sides[1]))
                return frozenset([_DATA])
            case ast.Call():
                return self._call(node)
            case ast.AST():
                return self.parts(ast.iter_child_nodes(node))
            case _:
                return frozenset().union(*map(self.parts, node))
        return frozenset()

    def _assign(self, target: ast.AST, parts: Parts) -> None:
        self.scope |= {each.id: parts for each in ast.walk(target) if isinstance(each, ast.Name)}

    def _loop(self, given: list[Parts]) -> Parts:
        nothing, found = frozenset[str](), self.found
        start, stop, step = (*([nothing] * (len(given) < 2)), *given, nothing, nothing)[:3]
        found.steps.update(_names(step) | _details(stop, _DIVISOR))
        found.stops.update(_names(stop) - _details(stop, _DIVISOR))
        for name in sorted(_names(stop) - _names(step)):
            found.within.update(
                dict.fromkeys(sorted(_names(step) | _details(stop, _DIVISOR)), name)
            )
        for axis in _axes(start) - _axes(stop):
            found.strided_axes.add(axis)
            found.splits[axis].update(_names(step))
        trips = min(_names(stop), default="") if len(stop) == 1 and not given[2:] else ""
        return start | {_COUNTER + trips}

    def _product(self, left: Parts, right: Parts) -> Parts:
        moving, fixed = sorted((left, right), key=_is_fixed)
        if not _is_fixed(fixed):
            return left | right
        found, names = self.found, _names(fixed)
        if _LANES in moving:
            found.strides.update(names)
            return left | right
        for axis in _axes(moving):
            found.shares[axis].update(names - _details(fixed, _DIVISOR))
            found.splits[axis].update(_details(fixed, _DIVISOR))
        for trips in _details(moving, _COUNTER):
            found.counted.update(names)
            found.trips.update(dict.fromkeys(names - {trips} if trips else (), trips))
        return left | right

    def _quotient(self, left: Parts, right: Parts) -> Parts:
        return left | right | {_DIVISOR + name for name in _names(right)}

    def _call(self, call: ast.Call) -> Parts:
        name, found = called(call), self.found
        given = list(map(self.parts, call.args))
        named = {each.arg or "": self.parts(each.value) for each in call.keywords}
        every = self.parts(call.func).union(*given, *named.values())
        if callee := self._callee(call):
            parameters = [each.arg for each in _definition(callee).args.args]
            scope = dict(zip(parameters, given, strict=False)) | named
            return self.function(callee, scope, self.callers)
        if name in ("program_id", "num_programs"):
            axis = next(iter([*call.args, *(each.value for each in call.keywords)]), None)
            number = getattr(axis, "value", 0)
            number = number if number in (0, 1, 2) else 0
            found.open_axes.update([number] * (name == "num_programs"))
            return frozenset([f"{_ID if name == 'program_id' else _PROGRAMS}{number}"])
        if name == "arange":
            found.lengths.update(_names(every))
            return frozenset([_LANES])
        if name == "make_block_ptr":
            named = dict(zip(_BLOCK_POINTER, given, strict=False)) | named
            found.lengths.update(_names(named.get("block_shape", ())))
            for parts in (named.get(key, frozenset()) for key in ("shape", "strides")):
                found.strides.update(_names(parts) if _is_fixed(parts) else ())
        elif name == "advance":
            found.counted.update(_names(given[-1] if given else every))
        elif name == "cdiv" and len(given) == 2:
            return self._quotient(*given)
        elif name.startswith("atomic_"):
            found.accumulates.add(name)
        elif name in _COMBINING and isinstance(call.func, ast.Attribute):
            found.combines.add(name)
        return frozenset([_DATA]) if name.startswith(("load", "atomic_", "make_block")) else every

    def _callee(self, call: ast.Call) -> Function | None:
        """The jit function of the user's that is called, under whatever name it was imported."""
        first, *rest = ast.unparse(call.func).split(".")
        value = self.callers[-1].globals.get(first)
        for member in rest:
            value = value.get("members", {}).get(member) if isinstance(value, dict) else None
        if not isinstance(value, dict) or value["kind"] != "function":
            return None
        callee: Function = self.launch.functions[value["index"]]
        return None if callee in self.callers else callee


def _definition(function: Function) -> ast.FunctionDef:
    definition = ast.parse(function.source).body[0]
    assert isinstance(definition, ast.FunctionDef)
    return definition
