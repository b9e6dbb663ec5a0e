"""Reads what a kernel's source tells of its parameters."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from pytest_triton_sim.discovery.expressions import parameters
from pytest_triton_sim.launch.syntax import called

_ACCESSES = ("load", "store", "atomic_")
#: Calls whose first argument is a pointer, and whose result points into the same tensor.
_ADDRESSING = ("advance", "make_block_ptr", "make_tensor_descriptor", "multiple_of", "broadcast_to")
_INTEGER_RESULTS = ("argmax", "argmin")
_Flows = dict[str, set[str]]


@dataclass(frozen=True)
class Roles:
    """The parameters that are `pointers`, and those of them whose values are `indices`.

    Its decorators give those that are `supplied`. Its grid has so many `axes`.
    """

    pointers: frozenset[str]
    indices: frozenset[str]
    supplied: frozenset[str]
    axes: int
    multiplies: bool


def bound(call: ast.Call, function: ast.FunctionDef) -> dict[str, ast.expr]:
    """A call's arguments by parameter, as far as no `*` hides them."""
    starred = (at for at, each in enumerate(call.args) if isinstance(each, ast.Starred))
    names = (each.arg for each in parameters(function))
    given = dict(zip(names, call.args[: next(starred, None)], strict=False))
    return given | {each.arg: each.value for each in call.keywords if each.arg}


def roles(kernel: ast.FunctionDef, module: ast.Module) -> Roles:
    functions = {each.name: each for each in ast.walk(module) if isinstance(each, ast.FunctionDef)}
    pointers, indices = _pointers(kernel, functions)
    calls = [node for node in ast.walk(kernel) if isinstance(node, ast.Call)]
    asked = (ast.unparse(call) for call in calls if called(call) == "program_id")
    axes = 1 + max((int(digit) for text in asked for digit in text if digit in "012"), default=0)
    multiplies = any(called(call) == "dot" for call in calls)
    return Roles(
        frozenset(pointers), frozenset(indices), _supplied(kernel, module), axes, multiplies
    )


def _pointers(
    function: ast.FunctionDef, functions: Mapping[str, ast.FunctionDef]
) -> tuple[set[str], set[str]]:
    """The parameters that are pointers, and those whose values make addresses or loop bounds."""
    names = [each.arg for each in parameters(function)]
    bases = _follow(function, {name: {name} for name in names}, _bases, ast.Assign)
    loaded = _follow(
        function, {}, lambda node, flows: _loaded(node, flows, bases), ast.Assign | ast.AugAssign
    )
    counters = _follow(function, {}, _counted, ast.Assign)
    pointers = {name for name in names if name.lower().endswith("ptr")}
    indices: set[str] = set()
    others = {name: each for name, each in functions.items() if name != function.name}
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute) and node.attr == "element_ty":
            pointers |= _bases(getattr(node.value, "value", node), bases)
        if _takes_integers(node, counters):
            indices.update(*(_loaded(each, loaded, bases) for each in ast.iter_child_nodes(node)))
        if not isinstance(node, ast.Call):
            continue
        name, given = called(node), [*node.args, *(each.value for each in node.keywords)]
        if name.startswith(_ACCESSES) and given:
            pointers |= _bases(given[0], bases)
            indices |= _loaded(given[0], loaded, bases)
        elif name.endswith("range") or name == "make_block_ptr":
            indices.update(*(_loaded(each, loaded, bases) for each in given))
        elif name in others and isinstance(node.func, ast.Name):
            passed = bound(node, others[name])
            for own, theirs in zip(
                (pointers, indices), _pointers(others[name], others), strict=True
            ):
                own.update(*(_bases(passed[each], bases) for each in theirs & passed.keys()))
    return pointers, indices & pointers


def _takes_integers(node: ast.AST, counters: _Flows) -> bool:
    """Whether an expression makes sense only on integers, as a comparison with positions does."""
    match node:
        case ast.BinOp(op=ast.FloorDiv() | ast.Mod() | ast.LShift() | ast.RShift()):
            return True
        case ast.Compare(left=left, comparators=[right]) | ast.BinOp(left, ast.Add(), right):
            return bool(_counted(left, counters) or _counted(right, counters))
        case ast.Call(func=ast.Attribute(value=ast.Call() as load, attr="to"), args=[kind]):
            return called(load) == "load" and ast.unparse(kind).endswith(("int32", "int64"))
    return False


def _counted(node: ast.AST, flows: _Flows) -> set[str]:
    """The calls that count positions, from which an expression is computed by plain arithmetic."""
    if isinstance(node, ast.Name):
        return set(flows.get(node.id, ()))
    if isinstance(node, ast.Call):
        return {called(node)} & {"arange", "program_id"}
    is_plain = isinstance(node, ast.BinOp | ast.Subscript)
    return set().union(*(_counted(each, flows) for each in ast.iter_child_nodes(node) if is_plain))


def _follow(
    function: ast.FunctionDef,
    flows: _Flows,
    sources: Callable[[ast.AST, _Flows], set[str]],
    kinds: type | types.UnionType,
) -> _Flows:
    """Spreads parameters through assignments, until nothing changes."""
    pairs = [
        pair
        for node in ast.walk(function)
        if isinstance(node, kinds)
        for target in getattr(node, "targets", None) or [vars(node)["target"]]
        for pair in _paired(target, vars(node)["value"])
    ]
    while more := [(k, new) for k, v in pairs if (new := sources(v, flows) - flows.get(k, set()))]:
        for name, new in more:
            flows.setdefault(name, set()).update(new)
    return flows


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for each in zip(target.elts, value.elts, strict=False):
            yield from _paired(*each)


def _bases(node: ast.AST, flows: _Flows) -> set[str]:
    """The parameter that an address starts from: the first term of its sum that is not scaled."""
    match node:
        case ast.Name(id=name):
            return set(flows.get(name, ()))
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return _bases(left, flows) or _bases(right, flows)
        case ast.Subscript(value=value):
            return _bases(value, flows)
        case ast.IfExp(body=body, orelse=other):
            return _bases(body, flows) | _bases(other, flows)
        case ast.Call(args=args, keywords=keywords) if called(node) in _ADDRESSING:
            given = [*args, *(each.value for each in keywords if each.arg == "base")]
            return _bases(given[0], flows) if given else set()
    return set()


def _loaded(node: ast.AST, flows: _Flows, bases: _Flows) -> set[str]:
    """The pointers from whose values an expression is computed. A comparison passes none on."""
    if isinstance(node, ast.Name):
        return set(flows.get(node.id, ()))
    if isinstance(node, ast.Call) and called(node) == "load" and node.args:
        return _bases(node.args[0], bases)
    if isinstance(node, ast.Compare) or (
        isinstance(node, ast.Call) and called(node) in _INTEGER_RESULTS
    ):
        return set()
    return set().union(*(_loaded(each, flows, bases) for each in ast.iter_child_nodes(node)))


def _supplied(kernel: ast.FunctionDef, module: ast.Module) -> frozenset[str]:
    """The keys of the dicts in its decorators, and in the definitions that those name."""
    nodes = [node for decorator in kernel.decorator_list for node in ast.walk(decorator)]
    named = {node.id for node in nodes if isinstance(node, ast.Name)}
    for statement in module.body:
        targets = map(ast.unparse, getattr(statement, "targets", ()))
        if named & {getattr(statement, "name", ""), *targets}:
            nodes += ast.walk(statement)
    keys = (key for node in nodes if isinstance(node, ast.Dict) for key in node.keys)
    dicts = (node for node in nodes if isinstance(node, ast.Call) and called(node) == "dict")
    keywords = {each.arg for call in dicts for each in call.keywords if each.arg}
    return frozenset(str(key.value) for key in keys if isinstance(key, ast.Constant)) | keywords
