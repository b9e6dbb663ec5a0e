"""Stores the launches that a driver makes."""

from __future__ import annotations

import os
from typing import Any

from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.describe import Call, describe, symbol
from pytest_triton_sim.recording.child import lenient, signatures
from pytest_triton_sim.recording.child.observer import (
    Alternatives,
    CutShort,
    Execute,
    Observer,
    place_of,
)
from pytest_triton_sim.recording.job import LAUNCHES_KEPT, Job, distance
from pytest_triton_sim.recording.journal import Journal, Recorded, Run
from pytest_triton_sim.standin import execution, owed
from pytest_triton_sim.system.files import DISK_FAULTS, unwritable

#: In place of `LAUNCHES_KEPT`, where each launch holds all its tensors.
_KEPT_WITH_DATA = 4
#: Without a budget, further launches of a signature count as its first, whatever their values.
#: The simulator is too slow for more than one.
_VALUES_KEPT = 4
_SCRIPT_LAUNCHES = 1000


class Recorder(Observer):
    def __init__(self, job: Job, journal: Journal) -> None:
        super().__init__(job, journal)
        self._symbols: set[str] = set()
        self._process = os.getpid()
        #: The index of each of the step's recorded launches, by place and signature, then values.
        self._seen: dict[tuple[str, object], dict[object, int]] = {}

    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        if 0 not in call.grid and self.job.kind != "survey" and os.getpid() == self._process:
            lenient.note_launch()
            try:
                self._record(call, alternatives)
            except OSError as error:
                if error.errno not in DISK_FAULTS:
                    raise
                raise unwritable(self.journal.folder.parents[2], error) from None
        if self._has_shown_all():
            raise CutShort(f"the script was stopped after {_SCRIPT_LAUNCHES:,} launches")
        if self.job.setup.host.device:
            return execute()
        execution.stand_in_for(call)
        return None

    def _has_shown_all(self) -> bool:
        """Whether a script is in a long loop, with every kernel that it can reach recorded."""
        return (
            self.job.kind == "script"
            and self.launches.total() > _SCRIPT_LAUNCHES
            and all(place in self.launches for place in self.job.wanted)
        )

    def _record(self, call: Call, alternatives: Alternatives) -> None:
        place, name = place_of(call.jit), symbol(call.jit)
        self.launches[place] += 1
        shadowed = any(earlier.startswith(name) for earlier in self._symbols)
        self._symbols.add(name)
        run = self.journal.running
        if run is None:
            return
        if not run.recorded:
            self._seen.clear()
        key = place, signatures.signature(call)
        variants = self._seen.get(key, {})
        is_budgeted = run.step.budget is not None
        has_room = is_budgeted or len(variants) < (1 if self.job.setup.keep_all else _VALUES_KEPT)
        values = signatures.values(call) if has_room else None
        elements = max((tensor.numel() for tensor in call.tensors.values()), default=0)
        if values not in variants and has_room and self._keeps(run, place, elements):
            self._save(
                run, call, alternatives, elements, shadowed, min(variants.values(), default=None)
            )
            self._seen.setdefault(key, variants)[values] = len(self.repeats)
            self.repeats.append(1)
        elif variants:
            self.repeats[variants.get(values, min(variants.values()))] += 1

    def _keeps(self, run: Run, place: str, elements: int) -> bool:
        """Whether to store a launch of a new kind. An obligation needs every one."""
        kept = [launch.elements for launch in run.recorded if launch.place == place]
        if len(kept) < (_KEPT_WITH_DATA if self.job.setup.keep_all else LAUNCHES_KEPT):
            return True
        if run.step.budget or any(pin.whole and pin.matches(run.step) for pin in self.job.pins):
            return True
        is_largest = run.step.marker is not None and elements > max(kept)
        return is_largest or distance(elements) < min(map(distance, kept))

    def _save(
        self,
        run: Run,
        call: Call,
        alternatives: Alternatives,
        elements: int,
        shadowed: bool,
        signature: int | None,
    ) -> None:
        setup, place = self.job.setup, place_of(call.jit)
        # A device has tried every config already, so only a baseline's may replace its winner.
        is_pinned = any(pin.matches(run.step) for pin in self.job.pins)
        others = alternatives() if setup.all_configs or is_pinned or not setup.host.device else []
        stem = f"{len(self.journal.runs)}-{len(run.recorded)}"
        launches = {
            f"{stem}-{i}.json": self._describe(each) for i, each in enumerate([call, *others])
        }
        for file, launch in launches.items():
            spec.save(launch, self.journal.folder / file)
        recorded = Recorded(
            place=place,
            name=call.jit.fn.__name__,
            files=tuple(launches),
            elements=elements,
            ordinal=self.launches[place],
            shadowed=shadowed,
            reliable=all(launch.inputs != "unreliable" for launch in launches.values()),
            config=call.config,
            signature=len(run.recorded) if signature is None else signature,
            guessed=self.guessed,
        )
        self.journal.write(recorded=recorded)

    def _describe(self, call: Call) -> spec.Launch:
        setup, tensors = self.job.setup, call.tensors
        return describe(
            call,
            self.journal.folder,
            keep_all=setup.keep_all,
            on_device=setup.host.device,
            is_reliable=lambda parameter: not owed.is_owed(tensors[parameter]),
        )
