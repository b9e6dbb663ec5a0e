"""Find the device functions: jit code uses them, and host code never names them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.jit import applies_jit, jit_functions
from pytest_triton_sim.discovery.names import Resolver
from pytest_triton_sim.discovery.outline import Application, Import, Outline, Reference, Scope
from pytest_triton_sim.discovery.sources import SourceError, read

_WORD = re.compile(r"\w+")


def device_functions(
    functions: set[Scope],
    modules: Sequence[Outline],
    others: Sequence[Path],
    project: Project,
    resolver: Resolver,
) -> set[Scope]:
    """Which of `functions`, defined in `modules`, only jit code uses, there or in `others`."""
    candidates, used_by_jit = set(functions), set()

    def consult(outlines: Sequence[Outline]) -> None:
        names = _with_aliases({each.name for each in candidates}, outlines)
        methods = [each for each in candidates if each.parent and each.parent.kind == "class"]
        for outline in outlines:
            jitted = functions.union(jit_functions(outline, resolver))
            for scope in outline.scopes:
                for name in _uses(scope, names, resolver):
                    targets = resolver.anywhere(scope, name) or _methods(
                        name, scope, methods, project
                    )
                    used = candidates.intersection(targets) - {scope}
                    if scope in jitted:
                        used_by_jit.update(used)
                    else:
                        candidates.difference_update(used)

    consult(modules)
    if further := _mentioning(candidates, modules, others, project):
        consult([*modules, *further])
    return candidates & used_by_jit


def _uses(scope: Scope, names: set[str], resolver: Resolver) -> Iterator[Dotted]:
    yield from (name for name in scope.uses if not names.isdisjoint(name))
    for call in scope.applications:
        # `triton.jit(helper)` makes a jit function, and does not yet use it.
        if not names.isdisjoint(call.argument.name) and not applies_jit(call.function, resolver):
            yield call.argument.name


def _methods(name: Dotted, scope: Scope, methods: list[Scope], project: Project) -> list[Scope]:
    """What `something.attribute` may be, as we know nothing of objects' types."""
    return [
        method
        for method in methods
        if method.name in name[1:]
        and (method.file == scope.file or method.file in project.closure(scope.file))
    ]


def _mentioning(
    functions: set[Scope], modules: Sequence[Outline], files: Sequence[Path], project: Project
) -> list[Outline]:
    """Parse only the files whose text has a name that one of the functions goes by."""
    found: dict[Path, Outline] = {}
    searched: set[str] = set()
    names = {function.name for function in functions}
    while names := _with_aliases(names | searched, [*modules, *found.values()]) - searched:
        searched |= names
        for file in files:
            if file not in found and _mentions(file, names):
                outline = project.outline(file)
                if isinstance(outline, Outline):
                    found[file] = outline
    return list(found.values())


def _mentions(file: Path, names: set[str]) -> bool:
    try:
        return not names.isdisjoint(_WORD.findall(read(file)))
    except SourceError:
        return False


def _with_aliases(names: set[str], outlines: Iterable[Outline]) -> set[str]:
    aliases: dict[str, set[str]] = {}
    for outline in outlines:
        for old, new in _renamings(outline):
            aliases.setdefault(old, set()).add(new)
    pending = list(names)
    for name in pending:  # It grows as we go.
        pending += aliases.pop(name, ())
    return set(pending)


def _renamings(outline: Outline) -> Iterator[tuple[str, str]]:
    for scope in outline.scopes:
        for name, bindings in scope.bindings.items():
            for binding in bindings:
                value = binding.value
                if isinstance(value, Import) and value.member:
                    yield value.member, name
                elif isinstance(value, Application):
                    yield value.argument.name[-1], name
                elif isinstance(value, Reference):
                    yield value.name[-1], name
