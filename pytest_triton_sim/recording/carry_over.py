"""Turns a recording into the one that its driver would give after an edit of kernels' bodies.

A skipped launch shows the host nothing of a body but which tensors it may read and write. So if
those stay the same, and the host has not opened the body, all that changes is the launches' source
and the numbers of lines.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.launch import host_table, knobs, spec
from pytest_triton_sim.launch.effects import effects_of
from pytest_triton_sim.launch.functions import names_used
from pytest_triton_sim.launch.spec import Function, Launch
from pytest_triton_sim.recording import body_uses, journal
from pytest_triton_sim.recording.body_uses import BodyUses, LaunchedKernel
from pytest_triton_sim.recording.edits import Edit
from pytest_triton_sim.system import codec

#: Global values of these kinds are stored alike, whatever a body does with them.
_SELF_CONTAINED = ("float", "dtype", "pointer", "triton", "python")


class NeedsRecording(Exception):
    """The host may depend on the edit. The message says how."""


def carry_over(folder: Path, edits: Mapping[str, Edit]) -> None:
    """Applies the edits of some files to a job's folder, or raises `NeedsRecording`."""
    by_any_name = {name: x for file, x in edits.items() for name in (file, os.path.realpath(file))}
    processes = body_uses.load(folder)
    names: dict[str, set[str]] = {}
    for uses in processes:
        for file, own in uses.names.items():
            names.setdefault(file, set()).update(own)
    editor = _Editor(by_any_name, names)
    carried = [editor.carry_uses(each) for each in processes]
    (folder / body_uses.FILE).write_text("".join(f"{codec.dumps(x)}\n" for x in carried), "ascii")
    lines = (folder / journal.FILE).read_text("ascii").split("\n")
    changed = [editor.carry_entry(line, folder) if editor.is_in(line) else line for line in lines]
    (folder / journal.FILE).write_text("\n".join(changed), "ascii")


@dataclass(frozen=True)
class _Editor:
    """Applies the edits of some files to the parts of a recording."""

    edits: Mapping[str, Edit]
    #: The global names of each file that has a launched function.
    names: Mapping[str, set[str]]

    def is_in(self, text: str) -> bool:
        """Whether some JSON may mention one of the files."""
        return any(json.dumps(Path(file).name)[1:-1] in text for file in self.edits)

    def carry_uses(self, uses: BodyUses) -> BodyUses:
        for file, line in uses.opened:
            if file in self.edits and self.edits[file].touches(line):
                raise NeedsRecording(f"it reads, runs or interprets the function at line {line}")
        opened = [(file, self._move(file, line)) for file, line in uses.opened]
        return replace(uses, opened=opened, launched=list(map(self._carry_kernel, uses.launched)))

    def carry_entry(self, line: str, folder: Path) -> str:
        """Carries over a line of the journal, and the launch's files that it names."""
        kind, data = json.loads(line)
        if kind == "recorded":
            launches = [self._carry_launch(folder / name) for name in data["files"]]
            data["specialization"] = launches[0].specialization()
        return json.dumps([kind, self._move_lines(data)])

    def _carry_kernel(self, kernel: LaunchedKernel) -> LaunchedKernel:
        functions = tuple(map(self._carry_function, kernel.functions))
        if _is_edited(kernel.functions, functions):
            old, new, given = (
                effects_of(kernel.functions),
                effects_of(functions),
                {*kernel.pointers},
            )
            changed = (old.reads ^ new.reads) | (old.writes ^ new.writes)
            if changed & given or old.makes_pointers != new.makes_pointers:
                raise NeedsRecording(f"{functions[0].name} reads or writes other tensors")
        return replace(kernel, functions=functions)

    def _carry_launch(self, path: Path) -> Launch:
        old = spec.load(path)
        new = replace(old, functions=tuple(map(self._carry_function, old.functions)))
        if _is_edited(old.functions, new.functions):
            if old.multiplies != new.multiplies:
                raise NeedsRecording(f"{old.kernel.name} runs on other cores")
            if host_table.is_stored(path) and knobs.knobs(old) != knobs.knobs(new):
                raise NeedsRecording(f"{old.kernel.name} has other sizes to tune")
        if new != old:
            spec.save(new, path)
        return new

    def _carry_function(self, function: Function) -> Function:
        edit = self.edits.get(function.file)
        if edit is None:
            return function
        moved = replace(function, line=edit.move(function.line))
        if not edit.touches(function.line):
            return moved
        sources = {(old.line, old.source): new.source for old, new in edit.changes}
        source = sources.get((function.line, function.source))
        if source is None or function.file not in self.names:
            raise NeedsRecording(f"{function.name} was launched with another text than its file's")
        used = [name for name in names_used(source)[1] if name in self.names[function.file]]
        if not function.globals.keys() >= set(used):
            raise NeedsRecording(f"{function.name} uses a global that it did not")
        if _links(function, function.source, [*function.globals]) != _links(function, source, used):
            raise NeedsRecording(f"{function.name} uses other functions or modules")
        return replace(
            moved,
            source=source,
            globals={name: function.globals[name] for name in used},
            annotated_constexpr=tuple(x for x in used if x in function.annotated_constexpr),
        )

    def _move(self, file: str, line: int) -> int:
        return self.edits[file].move(line) if file in self.edits else line

    def _move_lines(self, data: Any) -> Any:
        """Moves each line in some JSON data: one that follows its file, or a place's."""
        if isinstance(data, str):
            return self._move_places(data)
        if isinstance(data, dict):
            values = self._move_lines(list(data.values()))
            return dict(zip(map(self._move_places, data), values, strict=True))
        if not isinstance(data, list):
            return data
        return [
            self._move(before, item)
            if type(item) is int and isinstance(before, str)
            else self._move_lines(item)
            for before, item in zip([None, *data], data, strict=False)
        ]

    def _move_places(self, text: str) -> str:
        def move(match: re.Match[str]) -> str:
            file, line = match[1], int(match[2])
            if file in self.edits:
                return f"{file}:{self._move(file, line)}"
            # In a message, a file is named from some folder, and perhaps by the driver itself.
            ending = f"/{file.rpartition('../')[2]}"
            if any(x.endswith(ending) and self._move(x, line) != line for x in self.edits):
                raise NeedsRecording(f"a message names {match[0]}, which has moved")
            return match[0]

        if ":" not in text:
            return text
        whole = "|".join(map(re.escape, self.edits))
        return re.sub(rf"({whole}|[\w./-]+):(\d+)", move, text)


def _is_edited(old: Sequence[Function], new: Sequence[Function]) -> bool:
    return [each.source for each in old] != [each.source for each in new]


def _links(function: Function, source: str, names: Sequence[str]) -> list[object]:
    """How a text uses those of a function's globals whose stored form depends on that."""
    in_body, members = names_used(source)
    linked = (name for name in names if not _is_self_contained(function.globals[name]))
    return [(name, name in in_body, repr(members.get(name))) for name in linked]


def _is_self_contained(value: spec.Value) -> bool:
    if not isinstance(value, dict):
        return True
    if value["kind"] == "constexpr":
        return _is_self_contained(value["value"])
    return value["kind"] in _SELF_CONTAINED
