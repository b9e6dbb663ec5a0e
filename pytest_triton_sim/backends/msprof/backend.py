"""Chooses what runs under msprof: the launch alone, or the driver that made it."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from pytest_triton_sim.backends.protocol import Mode, NoProfile, Request
from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.model import Evidence, Note, Profile, Reason


class Profiler(Protocol):
    """The simulator or a device, with a method for each mode."""

    evidence: Evidence

    def replay(self, request: Request) -> Profile: ...

    def drive(self, request: Request) -> Profile: ...


class MsprofBackend:
    """Replays a launch where it can, and else runs the launch's driver."""

    def __init__(
        self, name: str, soc: str, versions: dict[str, str], mode: Mode, profiler: Profiler
    ) -> None:
        self.name, self.soc = name, soc
        self.toolchain = {**versions, "mode": mode}
        # Driver mode reads no tensor data, but the data tells its cached profiles apart.
        self.needs_tensor_data = True
        self.seeks_cures = False
        self.evidence = profiler.evidence
        self._mode = mode
        self._replay, self._drive = profiler.replay, profiler.drive

    def profile(self, request: Request) -> Profile:
        launch = request.launch
        if request.rerun is None:
            return self._replay(request)
        if self._mode == "driver":
            return self._drive(request)
        if obstacle := launch.unbundled or launch.unreplayable:
            return self._drive_instead(request, Reason("replaying", f"not possible, as {obstacle}"))
        if launch.inputs == "unreliable":
            return self._profile_unreliable(request)
        try:
            return self._replay(request)
        except NoProfile as failure:
            if _fails_in_any_mode(failure):
                raise
            return self._drive_instead(request, failure.reason)

    def _profile_unreliable(self, request: Request) -> Profile:
        """Runs the driver, which computes the true inputs. If it fails, replays the others."""
        try:
            return _add_notes(self._drive(request), Note("driver-mode-for-inputs"))
        except NoProfile as failure:
            if _fails_in_any_mode(failure):
                raise
            note = Note("replayed-unreliable-inputs", {"failure": str(failure)})
            return replace(_add_notes(self._replay(request), note), reliable=False)

    def _drive_instead(self, request: Request, in_replay: Reason) -> Profile:
        note = Note("driver-mode-after-replay", {"failure": word_reason(in_replay)})
        try:
            return _add_notes(self._drive(request), note)
        except NoProfile as failure:
            raise NoProfile(replace(failure.reason, in_replay=in_replay), failure.log) from None


def _fails_in_any_mode(failure: NoProfile) -> bool:
    """Whether the other mode is no use: it has the same kernel to compile, and the same grid."""
    why = failure.reason
    return why.kind == "timeout" or why.is_compile_error or why.cores is not None


def _add_notes(profile: Profile, *notes: Note) -> Profile:
    return replace(profile, notes=(*profile.notes, *notes))
