"""Bundles a kernel with the jit functions and globals that it uses."""

from __future__ import annotations

import ast
import functools
import inspect
import os
import types
from typing import Any

from pytest_triton_sim.launch import values
from pytest_triton_sim.launch.spec import Function, Value

_JIT_OPTIONS = {
    "do_not_specialize": "do_not_specialize",
    "do_not_specialize_on_alignment": "do_not_specialize_on_alignment",
    "noinline": "noinline",
    "options": "bishengir_option",
}


@functools.cache
def place(function: types.FunctionType) -> tuple[str, int]:
    """The real path of a function's file, and the line of its `def`."""
    function = inspect.unwrap(function)
    lines, first = inspect.getsourcelines(function)
    offset = next(i for i, line in enumerate(lines) if line.lstrip().startswith("def "))
    return os.path.realpath(function.__code__.co_filename), first + offset


def scope(function: types.FunctionType) -> dict[str, Any]:
    """Every name that a function's source can see."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {**function.__globals__, **{name: cell.cell_contents for name, cell in cells}}


class Bundle:
    """Collects jit functions as values refer to them. `foreign` lists what had to be left out."""

    def __init__(self, kernel: Any) -> None:
        self.foreign: list[str] = []
        self.jit_functions = [kernel]

    def pack(self, value: Any, name: str) -> Value:
        return self._pack(value, name, {}, needed=True)

    def functions(self) -> tuple[Function, ...]:
        # Describing one function may append others.
        return tuple(self._describe(function) for function in self.jit_functions)

    def _describe(self, jit: Any) -> Function:
        from triton.runtime.jit import _normalize_ty

        visible = scope(jit.fn)
        annotations = jit.fn.__globals__.get("__annotations__", {})
        in_body, everywhere = names_used(jit.src)
        used = {
            name: self._pack(visible[name], name, members, needed=name in in_body)
            for name, members in everywhere.items()
            if name in visible
        }
        options = {key: getattr(jit, attribute, None) for key, attribute in _JIT_OPTIONS.items()}
        return Function(
            jit.fn.__name__,
            *place(jit.fn),
            source=jit.src,
            globals=used,
            annotated_constexpr=tuple(
                name for name in used if "constexpr" in _normalize_ty(annotations.get(name, ""))
            ),
            jit_options={key: value for key, value in options.items() if value},
        )

    def _pack(self, value: Any, name: str, members: Members, needed: bool) -> Value:
        def other(item: Any) -> Value:
            if (jit := unwrap_jit(item)) is not None:
                if not any(jit is known for known in self.jit_functions):
                    self.jit_functions.append(jit)
                index = next(i for i, known in enumerate(self.jit_functions) if known is jit)
                return {"kind": "function", "index": index, "text": jit.fn.__name__}
            if isinstance(item, types.ModuleType):
                packed = {
                    key: self._pack(getattr(item, key), f"{name}.{key}", below, needed)
                    for key, below in members.items()
                    if hasattr(item, key)
                }
                return {"kind": "module", "text": item.__name__, "members": packed}
            if needed:
                self.foreign.append(f"{name} ({type(item).__name__})")
            kind = "tuple" if isinstance(item, tuple) else type(item).__name__
            return {"kind": "foreign", "text": getattr(item, "__name__", kind), "type": kind}

        return values.pack(value, other)


def unwrap_jit(value: Any) -> Any:
    """The jit function under any autotuners and heuristics, or None."""
    from triton.runtime import JITFunction, KernelInterface

    while isinstance(value, KernelInterface) and not isinstance(value, JITFunction):
        value = getattr(value, "fn", None)
    return value if isinstance(value, JITFunction) else None


#: Dotted names as a tree: `a.b.c` is {"a": {"b": {"c": {}}}}.
Members = dict[str, "Members"]


@functools.cache
def names_used(source: str) -> tuple[Members, Members]:
    """The names that a function's body reads from outside, and those of the whole definition."""
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.FunctionDef)
    parameters = {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    body = {name: below for name, below in _dotted(nodes).items() if name not in parameters}
    # Triton falls back to a global while a local of that name is unassigned, so those stay too.
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    header = [definition.args, *filter(None, [definition.returns])]
    everywhere = _dotted([node for part in header for node in ast.walk(part)])
    for name, below in body.items():
        everywhere.setdefault(name, {}).update(below)
    return {name: below for name, below in body.items() if name not in assigned}, everywhere


def _dotted(nodes: list[ast.AST]) -> Members:
    tree: Members = {}
    for node in nodes:
        path = []
        while isinstance(node, ast.Attribute):
            path.append(node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            branch = tree
            for part in (node.id, *reversed(path)):
                branch = branch.setdefault(part, {})
    return tree
