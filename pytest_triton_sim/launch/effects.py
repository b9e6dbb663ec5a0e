"""Which of a kernel's pointers it may read or write, judged from its source."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass, field
from typing import Any

from pytest_triton_sim.launch.functions import scope, unwrap_jit
from pytest_triton_sim.launch.syntax import called

_STORES = ("store", "index_put", "scatter_ub_to_out")
#: Calls that make one pointer from another, and touch no memory.
_ADDRESSING = frozenset(
    {"advance", "broadcast_to", "cast", "make_block_ptr", "make_tensor_descriptor", "to", "where"}
    | {"max_constancy", "max_contiguous", "multiple_of", "reshape"}
)


@dataclass(frozen=True)
class Effects:
    """The parameters that a kernel may read and write. Both sets err on the large side."""

    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    #: Whether it makes pointers from numbers, and so may reach tensors that are no argument.
    makes_pointers: bool = False


@functools.cache
def effects(jit: Any) -> Effects:
    tree = ast.parse(jit.src)
    visible = scope(jit.fn)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    helpers = {call: unwrap_jit(_lookup(call.func, visible)) for call in calls}
    loads = {
        call
        for call, helper in helpers.items()
        if helper is None and called(call).startswith(("load", "atomic_"))
    }
    origins = _origins(tree, jit.arg_names, loads)
    makes_pointers = any(
        called(call) == "pointer_type" if helper in (None, jit) else effects(helper).makes_pointers
        for call, helper in helpers.items()
    )
    found = Effects(makes_pointers=makes_pointers)
    for call, callee in helpers.items():
        name = called(call)
        arguments = [_origins_of(node, origins, loads) for node in call.args]
        keywords = {
            keyword.arg: _origins_of(keyword.value, origins, loads) for keyword in call.keywords
        }
        owner = _origins_of(call.func, origins, loads)  # As in `pointer.store(value)`.
        everything = owner.union(*arguments, *keywords.values())
        pointer = owner or (arguments[0] if arguments else keywords.get("pointer", everything))
        if callee is not None and callee is not jit:
            passed = dict(zip(callee.arg_names, arguments, strict=False)) | keywords
            inner = effects(callee)
            found.reads.update(*(passed.get(parameter, ()) for parameter in inner.reads))
            found.writes.update(*(passed.get(parameter, ()) for parameter in inner.writes))
        elif name.startswith(_STORES):
            found.writes.update(pointer)
        elif name not in _ADDRESSING:
            found.reads.update(everything)
            if name.startswith("atomic_"):
                found.writes.update(pointer)
            elif isinstance(call.func, ast.Name) and name in jit.arg_names:
                found.writes.update(everything)  # A function passed in could do anything.
    return found


def _origins(tree: ast.AST, parameters: list[str], loads: set[ast.Call]) -> dict[str, set[str]]:
    """For each local name, the parameters from which its value may be derived without a load."""
    flows = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = [
                n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)
            ]
            flows += [(name, node.value) for name in names]
    origins = {name: {name} for name in parameters}
    growing = True
    while growing:
        growing = False
        for name, value in flows:
            if new := _origins_of(value, origins, loads) - origins.setdefault(name, set()):
                origins[name] |= new
                growing = True
    return origins


def _origins_of(node: ast.AST, origins: dict[str, set[str]], loads: set[ast.Call]) -> set[str]:
    if isinstance(node, ast.Name):
        return set(origins.get(node.id, ()))
    if isinstance(node, ast.Attribute) and node.attr in ("dtype", "type"):
        return set()
    if node in loads or isinstance(node, ast.Compare):
        return set()
    return set().union(
        *(_origins_of(child, origins, loads) for child in ast.iter_child_nodes(node))
    )


def _lookup(node: ast.expr, visible: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_lookup(node.value, visible), node.attr, None)
    return visible.get(node.id) if isinstance(node, ast.Name) else None
