"""Makes a callable kernel from a Launch, without importing the user's modules.

Never use it in a driver's process: it replaces the text that `linecache` holds for the user's
files, which is how Triton comes to report the original file and lines.
"""

from __future__ import annotations

import linecache
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.launch import compat, spec, values
from pytest_triton_sim.launch.spec import Function, Launch


@dataclass(frozen=True)
class Rebuilt:
    """A kernel to launch as `kernel[grid](**scalars, **tensors, **options)`."""

    kernel: Any
    scalars: dict[str, Any]
    options: dict[str, Any]


def rebuild(launch: Launch) -> Rebuilt:
    """Defines the kernel again, with its scalars and options. Needs Triton but not torch."""
    os.environ.update(launch.environment)
    compat.install()
    _serve_sources(launch.functions)
    built: dict[int, Any] = {}

    def jit(index: int) -> Any:
        if index not in built:
            function = launch.functions[index]
            namespace: dict[str, Any] = {"__name__": "rebuilt"}
            # Callees come afterwards, since functions may name each other.
            late = {k: v for k, v in function.globals.items() if _names_unbuilt(v, index)}
            namespace.update(unpack({k: v for k, v in function.globals.items() if k not in late}))
            built[index] = _define(function, namespace, launch.symbol if index == 0 else None)
            namespace.update(unpack(late))
        return built[index]

    def unpack(packed: dict[str, Any]) -> dict[str, Any]:
        return {name: values.unpack(value, jit) for name, value in packed.items()}

    return Rebuilt(jit(0), unpack(launch.scalars), unpack(launch.options))


def rebuild_tensors(launch: Launch, launch_path: Path, device: str) -> dict[str, Any]:
    """The tensor arguments, sharing memory as they did. Bytes that were not kept are zero."""
    import torch
    import triton
    import triton.language as tl

    buffers = []
    for storage in launch.storages:
        blob = spec.blob_path(launch_path, storage)
        if blob is not None and storage.size:
            data = torch.frombuffer(bytearray(blob.read_bytes()), dtype=torch.uint8)
        else:
            data = torch.zeros(storage.size, dtype=torch.uint8)
        buffers.append(data.to(device, copy=True))
    tensors = {}
    for name, view in launch.tensors.items():
        buffer = buffers[view.storage]
        whole = buffer[: len(buffer) // view.itemsize * view.itemsize]
        dtype = getattr(torch, view.dtype)
        typed = whole.view(dtype) if len(whole) else whole.to(dtype)
        tensor = typed.as_strided(view.shape, view.strides, view.offset)
        if view.pointee is not None:
            pointee = getattr(torch, view.pointee, None) or tl.dtype(view.pointee)
            tensor = triton.reinterpret(tensor, pointee)
        tensors[name] = tensor
    return tensors


def _names_unbuilt(value: spec.Value, index: int) -> bool:
    """Whether a value refers to a function that may still be under construction."""
    if not isinstance(value, dict):
        return False
    inner = [value.get("value"), *value.get("items", ()), *value.get("members", {}).values()]
    return value.get("index", index + 1) <= index or any(_names_unbuilt(v, index) for v in inner)


def _serve_sources(functions: tuple[Function, ...]) -> None:
    files: dict[str, list[str]] = {}
    for function in functions:
        lines = files.setdefault(function.file, [])
        text = [f"{line}\n" for line in function.source.rstrip("\n").split("\n")]
        start = function.line - 1
        lines.extend(["\n"] * (start + len(text) - len(lines)))
        lines[start : start + len(text)] = text
    for file, lines in files.items():
        linecache.cache[file] = (0, None, lines, file)  # No mtime: never reloaded from disk.


def _define(function: Function, namespace: dict[str, Any], symbol: str | None) -> Any:
    import triton
    import triton.language as tl

    source = "\n" * (function.line - 1) + function.source
    local: dict[str, Any] = {}
    try:
        exec(compile(source, function.file, "exec", dont_inherit=True), namespace, local)
    except (NameError, AttributeError, TypeError):
        # Annotations that the user's module never evaluated. This file's `__future__` import
        # makes `compile` leave them as text too.
        exec(compile(source, function.file, "exec"), namespace, local)
    namespace["__annotations__"] = dict.fromkeys(function.annotated_constexpr, tl.constexpr)
    options = dict(function.jit_options)
    if symbol not in (None, function.name):
        options["repr"] = lambda _: symbol
    return triton.jit(local[function.name], **options)
