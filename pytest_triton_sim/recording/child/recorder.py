"""Stores the launches that a driver makes."""

from __future__ import annotations

import os
from typing import Any

from pytest_triton_sim.files import DISK_FAULTS, unwritable
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.describe import Call, describe, symbol
from pytest_triton_sim.recording.child.observer import Alternatives, Execute, Observer, place_of
from pytest_triton_sim.recording.job import Job, distance
from pytest_triton_sim.recording.journal import Journal, Recorded
from pytest_triton_sim.recording.standin import execution, owed

#: Past this many sizes of one kernel in a step, only a launch nearer the ideal size is kept.
_SIZES_KEPT = 4
_SCRIPT_LAUNCHES = 1000


class Recorder(Observer):
    def __init__(self, job: Job, journal: Journal) -> None:
        super().__init__(job, journal)
        self._symbols: set[str] = set()
        self._process = os.getpid()

    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        if 0 not in call.grid and self.job.kind != "survey" and os.getpid() == self._process:
            try:
                self._record(call, alternatives)
            except OSError as error:
                if error.errno not in DISK_FAULTS:
                    raise
                raise unwritable(self.journal.folder.parents[2], error) from None
        if self._has_shown_all():
            raise SystemExit(0)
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
        elements = max((tensor.numel() for tensor in call.tensors.values()), default=0)
        kept = [launch.elements for launch in run.recorded if launch.place == place]
        if elements in kept or (
            len(kept) >= _SIZES_KEPT and distance(elements) >= min(map(distance, kept))
        ):
            return
        setup = self.job.setup
        # A device has tried every config already, so its winner needs no substitute.
        others = alternatives() if setup.all_configs or not setup.host.device else []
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
