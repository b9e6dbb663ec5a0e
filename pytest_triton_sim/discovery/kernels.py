"""Lists the Triton jit functions in source files, and the templates that write more."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.inlining import device_functions
from pytest_triton_sim.discovery.jit import jit_functions
from pytest_triton_sim.discovery.outline import LexicalScope, Outline
from pytest_triton_sim.discovery.resolver import Resolver
from pytest_triton_sim.discovery.sources import SourceError
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class Discovery:
    """The result of a search for kernels."""

    #: Every jit function, device functions included.
    kernels: tuple[Kernel, ...]
    #: A `file:line: message` for each operator module that cannot be read as Python.
    errors: tuple[str, ...]


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection, which would keep searching the millions of acyclic tree nodes."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@gc_paused()
def find_kernels(
    files: Sequence[Path], project: Project, context: Sequence[Path] = (), base: Path | None = None
) -> Discovery:
    """The jit functions in `files`, with paths relative to `base` or else the project's root.

    Uses of them in `context` count too in deciding `inlined`.
    """
    base = base or project.root
    resolver = Resolver(project)
    files = list(dict.fromkeys(map(project.spell, files)))
    modules: dict[Path, Outline] = {}
    errors = []
    for file in (file for file in files if project.source(file).may_hold_kernels):
        found = project.outline(file)
        if isinstance(found, SourceError):
            errors.append(f"{relative(file, base)}:{found.line}: {found.message}")
        else:
            modules[file] = found
    jitted = {each for module in modules.values() for each in jit_functions(module, resolver)}
    others = [file for file in (*files, *map(project.spell, context)) if file not in modules]
    inlined = device_functions(jitted, list(modules.values()), others, resolver)
    kernels = [
        kernel
        for file, module in modules.items()
        for kernel in _kernels(relative(file, base), module, jitted, inlined)
    ]
    return Discovery(tuple(kernels), tuple(errors))


def _kernels(
    file: str, module: Outline, jitted: set[LexicalScope], inlined: set[LexicalScope]
) -> Iterator[Kernel]:
    found = [Kernel("", name, file, line, kind="template") for name, line in module.templates]
    for function in filter(jitted.__contains__, module.scopes):
        kernel = Kernel("", function.name, file, function.line, function in inlined)
        found.append(replace(kernel, kind="function") if function.returns_value else kernel)
    counts: Counter[str] = Counter()
    for kernel in sorted(found, key=lambda each: each.line):
        counts[kernel.name] += 1
        suffix = f"#{counts[kernel.name]}" if counts[kernel.name] > 1 else ""
        yield replace(kernel, id=f"{file}::{kernel.name}{suffix}")
