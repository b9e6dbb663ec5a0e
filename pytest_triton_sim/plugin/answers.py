"""Keeps a whole run's results, for a later run in which nothing that they rest on has changed.

The caches of recordings and profiles spare such a run its drivers and its compiles. This one also
spares it the search for drivers, and the building of thousands of cases.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
    """An entry's first line. Each further line is the result of one of the `kernels`."""

    #: The `Basis.situation` of the run.
    situation: str
    #: The fingerprint of all that discovery and the drivers have read.
    inputs: dict[str, str]
    #: The id of each kernel that has a result here, with the paths that the result names.
    kernels: dict[str, tuple[str, ...]]
    #: How many of the run's kernels have none, as theirs might have come out otherwise.
    unanswered: int


@dataclass(frozen=True)
class Answers:
    """The results of an earlier run."""

    head: _Head
    results: dict[str, bytes]

    def holds(self, fingerprint: Callable[[str], str]) -> bool:
        return all(fingerprint(input) == before for input, before in self.head.inputs.items())

    def of(self, kernel: str, root: Path) -> str | None:
        """A kernel's result as JSON, if there is one."""
        if kernel not in self.results:
            return None
        text = self.results[kernel].decode()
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
    first, *results = body.split(b"\n")
    head = codec.loads(_Head, first)
    return Answers(head, dict(zip(head.kernels, results, strict=True)))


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
        id: _map_cases(replace(result, basis=None), _as_cached)
        for id, result in results.items()
        if (basis := result.basis)
        and basis.is_repeatable
        and all(recorded[folder] is not None for folder in basis.recordings)
    }
    if every is None or len(situations) != 1 or not kept:
        return
    paths = {id: tuple(_paths_in(result)) for id, result in kept.items()}
    head = _Head(situations.pop(), every, paths, len(results) - len(kept))
    body = "\n".join(map(codec.dumps, (head, *kept.values())))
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
