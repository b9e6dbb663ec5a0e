"""Keeps a whole run's results, for a later run in which nothing that they rest on has changed.

The caches of recordings and profiles spare such a run its drivers and its compiles. This one also
spares it the search for drivers, and the building of thousands of cases.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.model import MEASURED, Case
from pytest_triton_sim.plugin import item_result
from pytest_triton_sim.plugin.item_result import ItemResult
from pytest_triton_sim.recording import inputs
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace import cache
from pytest_triton_sim.workspace.folders import Workspace

#: A case's paths into the working folder, which a cache may outlive.
_PATHS = ("capture", "log", "timeline")


@dataclass(frozen=True)
class _Head:
    """An entry's first line. The results of the `kernels` follow it, and then the operators."""

    #: The `Basis.situation` of the run.
    situation: str
    #: The fingerprint of all that discovery and the drivers have read.
    inputs: dict[str, str]
    #: The id of each kernel that has a result here, with the paths that the result names.
    kernels: dict[str, tuple[str, ...]]
    #: The numbers of each kernel's operators. They are kept apart, as kernels share them.
    operators_of: dict[str, tuple[int, ...]]
    #: How many of the run's kernels have none, as theirs might have come out otherwise.
    unanswered: int


@dataclass(frozen=True)
class Answers:
    """The results of an earlier run."""

    head: _Head
    #: Each kernel's result without its operators, and each operator, as JSON.
    results: dict[str, bytes]
    operators: Sequence[bytes]
    #: The numbers of the operators that results have carried so far.
    _sent: set[int] = field(default_factory=set)

    def holds(self, fingerprint: Callable[[str], str], of_variables: bool) -> bool:
        """Whether the environment's variables are as they were, or else all the other inputs."""
        return all(
            fingerprint(input) == before
            for input, before in self.head.inputs.items()
            if input.startswith(inputs.OF_THE_ENVIRONMENT) == of_variables
        )

    def of(self, kernel: str, root: Path) -> str | None:
        """A kernel's result as JSON, if there is one."""
        if kernel not in self.results:
            return None
        unsent = [number for number in self.head.operators_of[kernel] if number not in self._sent]
        self._sent.update(unsent)
        operators = b",".join(self.operators[number] for number in unsent)
        text = (b'{"operators": [%s], %s' % (operators, self.results[kernel][1:])).decode()
        if all((root / path).exists() for path in self.head.kernels[kernel]):
            return text

        def without_lost_paths(case: Case) -> Case:
            lost = (
                x for x in _PATHS if getattr(case, x) and not (root / getattr(case, x)).exists()
            )
            return replace(case, **dict.fromkeys(lost))  # type: ignore[arg-type]

        return codec.dumps(_map_cases(item_result.parse(text), without_lost_paths))


def load(workspace: Workspace, key: str) -> Answers | None:
    if (body := cache.read(workspace.cache / "answers", key)) is None:
        return None
    first, *lines = body.split(b"\n")
    head = codec.loads(_Head, first)
    return Answers(head, dict(zip(head.kernels, lines, strict=False)), lines[len(head.kernels) :])


def save(
    workspace: Workspace, key: str, results: Mapping[str, ItemResult], read: Mapping[str, str]
) -> None:
    """Keeps those of a finished run's results that would come out the same again.

    `read` is what this process has read of the project.
    """
    bases = [each.basis for each in results.values() if each.basis]
    situations = {basis.situation for basis in bases}
    folders = {folder for basis in bases for folder in basis.recordings}
    recorded = {folder: _inputs_in(workspace.recordings / folder) for folder in folders}
    every = _join([read, *(basis.inputs for basis in bases), *filter(None, recorded.values())])
    kept = {
        id: (result, basis)
        for id, result in results.items()
        if (basis := result.basis)
        and basis.is_repeatable
        and all(recorded[folder] is not None for folder in basis.recordings)
    }
    if every is None or len(situations) != 1 or not kept:
        return
    operators = {item_result.key_of(x): x for each in results.values() for x in each.operators}
    numbers = {key: number for number, key in enumerate(operators)}
    head = _Head(
        situations.pop(),
        every,
        {id: tuple(_paths_in(result)) for id, (result, _) in kept.items()},
        {id: tuple(numbers[key] for key in basis.operators) for id, (_, basis) in kept.items()},
        len(results) - len(kept),
    )
    lines = [head, *(_to_keep(result) for result, _ in kept.values()), *operators.values()]
    body = "\n".join(map(codec.dumps, lines))
    cache.write(workspace.cache / "answers", key, body.encode())


def _inputs_in(folder: Path) -> dict[str, str] | None:
    """What a recording has read, or None if that is not all known."""
    with contextlib.suppress(OSError):
        read: dict[str, str] = json.loads((folder / inputs.FILE).read_bytes())
        if inputs.UNKNOWABLE not in read:
            # A job's goals follow from the project's source and the situation.
            return {x: state for x, state in read.items() if not x.startswith(inputs.OF_THE_JOB)}
    return None


def _join(parts: Sequence[Mapping[str, str]]) -> dict[str, str] | None:
    """All the inputs, or None if one has changed during the run."""
    every: dict[str, str] = {}
    for part in parts:
        for input, state in part.items():
            if every.setdefault(input, state) != state:
                return None
    return every


def _to_keep(result: ItemResult) -> dict[str, object]:
    fields: Any = codec.fields(_map_cases(result, _as_cached))
    return {name: value for name, value in fields.items() if name not in ("operators", "basis")}


def _as_cached(case: Case) -> Case:
    return replace(case, cached=True) if case.status in MEASURED else case


def _paths_in(result: ItemResult) -> Iterator[str]:
    for case in result.row.cases if result.row else ():
        for each in (case, *case.other_configs):
            yield from filter(None, (getattr(each, name) for name in _PATHS))


def _map_cases(result: ItemResult, change: Callable[[Case], Case]) -> ItemResult:
    if result.row is None:
        return result
    cases = tuple(map_configs(change, case) for case in result.row.cases)
    return replace(result, row=replace(result.row, cases=cases))
