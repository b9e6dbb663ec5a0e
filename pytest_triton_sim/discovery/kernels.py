"""List the Triton jit functions in source files."""

from __future__ import annotations

import gc
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.inlining import device_functions
from pytest_triton_sim.discovery.jit import jit_functions
from pytest_triton_sim.discovery.names import Resolver
from pytest_triton_sim.discovery.outline import Outline, Scope
from pytest_triton_sim.discovery.sources import SourceError
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.system.files import relative

_SIGN_OF_TRITON = re.compile(rb"triton|jit(?![a-z])|\btl\.")


@dataclass(frozen=True)
class Discovery:
    """`errors` has a `file:line: message` for each operator module that does not parse."""

    kernels: tuple[Kernel, ...]
    errors: tuple[str, ...]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Syntax trees have no cycles, yet their millions of nodes keep the collector searching."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@collector_paused()
def find_kernels(
    files: Sequence[Path], project: Project, context: Sequence[Path] = ()
) -> Discovery:
    """The jit functions in `files`. Uses of them in `context` count too in deciding `inlined`."""
    resolver = Resolver(project)
    files = list(dict.fromkeys(map(project.spell, files)))
    modules: dict[Path, Outline] = {}
    errors = []
    for file in filter(may_hold_kernels, files):
        found = project.outline(file)
        if isinstance(found, SourceError):
            errors.append(f"{relative(file, project.root)}:{found.line}: {found.message}")
        else:
            modules[file] = found
    jitted = {each for module in modules.values() for each in jit_functions(module, resolver)}
    others = [file for file in (*files, *map(project.spell, context)) if file not in modules]
    inlined = device_functions(jitted, list(modules.values()), others, resolver)
    kernels = [
        kernel
        for file, module in modules.items()
        for kernel in _kernels(relative(file, project.root), module, jitted, inlined)
    ]
    return Discovery(tuple(kernels), tuple(errors))


def _kernels(
    file: str, module: Outline, jitted: set[Scope], inlined: set[Scope]
) -> Iterator[Kernel]:
    counts: Counter[str] = Counter()
    for function in module.scopes:
        if function in jitted:
            name = function.name
            counts[name] += 1
            suffix = f"#{counts[name]}" if counts[name] > 1 else ""
            yield Kernel(f"{file}::{name}{suffix}", name, file, function.line, function in inlined)


def may_hold_kernels(file: Path) -> bool:
    """Judged on bytes and in pieces, since the file may be in any encoding and of any size."""
    try:
        with file.open("rb") as stream:
            tail = b""
            while piece := stream.read(2**13):
                text = tail + piece.replace(b"\0", b"").lower()
                if _SIGN_OF_TRITON.search(text):
                    return True
                tail = text[-8:]
    except OSError:
        return True  # We cannot tell, so let it be reported.
    return False
