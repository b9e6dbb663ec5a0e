"""Gets a launch's profile from the cache or from a back end, and diagnoses it."""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from pytest_triton_sim import chips
from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import Application, Backend, NoProfile, Request
from pytest_triton_sim.compiler import patience, releases
from pytest_triton_sim.diagnosis import diagnose, rules
from pytest_triton_sim.diagnosis.configs import label
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.measure.hazard_findings import with_hazards
from pytest_triton_sim.measure.measurement import LaunchFile, Measurement
from pytest_triton_sim.model import EmptyStorage, HazardSearch, Kernel, Profile, Reason, RefusedGrid
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import folder_name, relative
from pytest_triton_sim.workspace import cache
from pytest_triton_sim.workspace.folders import Workspace

#: Gives the command that runs a launch's driver again, for msprof's driver mode.
Rerun = Callable[[], Application]


@dataclass(frozen=True)
class Measurer:
    """Measures the launches of one kernel with one back end."""

    kernel: Kernel
    #: The rootdir. Paths in results are relative to it.
    root: Path
    backend: Backend
    workspace: Workspace
    #: Seconds for one attempt.
    timeout: float
    use_cache: bool
    #: Shows a line of progress.
    announce: Callable[[str], None]
    #: Whether an estimate gets its bound and causes. Other back ends always show what they can.
    explains: bool = True
    #: Looks for hazards, if the offline compiler is at hand.
    checker: Checker | None = None
    #: The outcomes so far, as several cases may share a launch.
    _outcomes: dict[str, Profile | Reason] = field(default_factory=dict)

    @property
    def estimates(self) -> bool:
        """Whether the back end estimates, which is quick, instead of running the launch."""
        return self.backend.evidence == "estimate"

    def measure(
        self, file: LaunchFile, rerun: Rerun | None = None, is_doubtful: bool = False
    ) -> Measurement:
        """A launch's profile with its diagnosis, or the reason why it has none."""
        launch, outcome = file.launch, self.profile(file, rerun)
        locate = functools.partial(self._locate, launch)
        if isinstance(outcome, Reason):
            diagnosis = diagnose.analyse_failure(outcome, locate)
        else:
            chip = chips.find(self.backend.soc)
            diagnosis = diagnose.analyse(outcome, locate, chip, launch.grid, file.tensors)
        return Measurement(file, outcome, diagnosis, is_doubtful, self._explains)

    def with_hazards(
        self,
        measurement: Measurement,
        empties: Sequence[EmptyStorage] = (),
        folder: Path | None = None,
        is_real: bool = True,
    ) -> Measurement:
        """Adds a launch's hazards. One that a device may never run has none.

        The `folder` is that of its recording. It `is_real` unless its sizes are made up.
        """
        launch, checked = measurement.launch, None
        if self.checker and not measurement.is_rejected:
            checked = self.checker.check(measurement.file, empties, folder)
        shown = checked if is_real and not measurement.is_doubtful else None
        locate = functools.partial(self._locate, launch)
        diagnosis = with_hazards(measurement.diagnosis, shown, empties, launch.place_of, locate)
        search: HazardSearch | None = None
        if shown:
            search = "whole" if shown.is_whole else "partial"
        return replace(measurement, diagnosis=diagnosis, checked=checked, hazard_search=search)

    def profile(self, file: LaunchFile, rerun: Rerun | None = None) -> Profile | Reason:
        """A launch's profile, or the reason why it has none."""
        launch = file.launch
        is_too_large = math.prod(launch.grid) > rules.MAX_PROGRAMS
        if is_too_large and not self._may_loop_over_grid(launch):
            return _refuse_grid(launch, loop_ruled_out=False)
        key = cache.key(self.kernel.id, launch, self.backend, self._explains)
        # Another back end may run the launch's driver, on which the key does not depend.
        source = None if self.estimates else str(file.path)
        # A failure's words may name lines.
        attempt = repr((key, self.timeout, source, [(x.file, x.line) for x in launch.functions]))
        attempt = hashlib.sha256(attempt.encode(errors="replace")).hexdigest()
        if attempt not in self._outcomes:
            self._outcomes[attempt] = self._measured_once(file, rerun, key, attempt)
        outcome = self._outcomes[attempt]
        if is_too_large and isinstance(outcome, Profile) and outcome.loops_over_grid is False:
            return _refuse_grid(launch, loop_ruled_out=True)
        return outcome

    @property
    def _explains(self) -> bool:
        return self.explains or not self.estimates

    def shown(self, path: str | Path) -> str:
        """A path as reports show it."""
        return relative(Path(path).resolve(), self.root.resolve())

    def _may_loop_over_grid(self, launch: Launch) -> bool:
        """Whether the compiler can turn a grid that is too large into a loop."""
        tools = self.backend.toolchain
        release = releases.named(tools.get("defaults") or tools.get("triton-ascend", ""))
        return releases.loops_over_grid(release, launch.environment)

    def _measured_once(
        self, file: LaunchFile, rerun: Rerun | None, key: str, attempt: str
    ) -> Profile | Reason:
        """Asks the back end, unless the cache or any worker of this session has the outcome.

        A launch is wanted both by its kernel's row and by its operator.
        """
        launch, workspace = file.launch, self.workspace
        if known := self._from_cache(launch, key):
            return known
        with workspace.lock(attempt):
            if known := self._from_cache(launch, key) or self._from_same_attempt(attempt):
                return known
            offline = self.backend if isinstance(self.backend, OfflineBackend) else None
            mishaps = len(offline.mishaps) if offline else 0
            try:
                profile, reason = self._from_backend(file, rerun, key), None
            except NoProfile as failure:
                log = self._shown_if_kept(failure.log)
                profile, reason = None, replace(failure.reason, log=log)
            outcome = profile or cast(Reason, reason)
            is_disturbed = offline is not None and len(offline.mishaps) != mishaps
            if self.use_cache and not is_disturbed and self._keep(launch, key, outcome):
                return outcome
            is_repeatable = offline is not None and not is_disturbed
            if not is_repeatable:
                workspace.note_unrepeatable(self.kernel.id)
            # A launch that was given up for another's sake may be compiled when it comes first.
            is_own = not (reason and reason.slow_compile)
            store = workspace.entries(self.use_cache and is_repeatable and is_own)
            cache.write(store, attempt, codec.dumps((profile, reason, workspace.session)).encode())
            return outcome

    def _from_same_attempt(self, attempt: str) -> Profile | Reason | None:
        """An outcome that holds only under this timeout, and with the kernel where it stands."""
        workspace = self.workspace
        stores = workspace.compiled, workspace.entries(self.use_cache)
        if not (body := next(filter(None, (cache.read(each, attempt) for each in stores)), None)):
            return None
        profile, reason, session = codec.loads(tuple[Profile | None, Reason | None, str], body)
        if profile:
            return self._with_shown_paths(replace(profile, cached=session != workspace.session))
        return reason and replace(reason, log=self._shown_if_kept(reason.log))

    def _keep(self, launch: Launch, key: str, outcome: Profile | Reason) -> bool:
        """Puts an outcome in the cache, if later sessions would get the same. Says whether."""
        workspace = self.workspace
        if isinstance(outcome, Profile):
            return cache.put(workspace.cache, key, launch, outcome, workspace.session)
        # Any other failure may pass, and the search for a cure may have run out of time.
        is_slow = outcome.slow_compile and outcome.slow_compile.kind in ("stopped", "too-long")
        if not is_slow and (outcome.overflow is None or self._explains):
            return False
        cache.put_failure(workspace.cache, key, launch, outcome)
        return True

    def _from_cache(self, launch: Launch, key: str) -> Profile | Reason | None:
        if not self.use_cache:
            return None
        workspace = self.workspace
        if profile := cache.get(workspace.cache, key, launch, workspace.session):
            return self._with_shown_paths(profile)
        reason = cache.get_failure(workspace.cache, key, launch)
        if reason and (slow := reason.slow_compile):
            if slow.seconds != patience.LIMITS.seconds_within(self.timeout):
                return None
            patience.remember(workspace.compiled, launch, slow)
        return reason and replace(reason, log=self._shown_if_kept(reason.log))

    def _from_backend(self, file: LaunchFile, rerun: Rerun | None, key: str) -> Profile:
        launch, workspace = file.launch, self.workspace
        config = f", {label(launch.config)}" if launch.config else ""
        self.announce(f"profiling with {self.backend.name}{config}")
        with workspace.profile_folder(folder_name(self.kernel.name, key)) as folder:
            request = Request(
                launch, file.path, folder, self.timeout, rerun, self._explains, workspace.compiled
            )
            profile = self.backend.profile(request)
            if not self._explains:  # No report points to its files, and there may be thousands.
                workspace.discard_profile(folder)
            return self._with_shown_paths(profile)

    def _locate(self, launch: Launch, file: str, line: int) -> diagnose.SourceLine:
        function = launch.function_at(file, line)
        if function is None:
            return diagnose.SourceLine(self.shown(file))
        is_head = not function.is_plain(line)
        return diagnose.SourceLine(self.shown(file), function.statement_at(line), is_head)

    def _with_shown_paths(self, profile: Profile) -> Profile:
        return replace(
            profile,
            capture=self._shown_if_kept(profile.capture),
            log=self._shown_if_kept(profile.log),
            timeline=self._shown_if_kept(profile.timeline),
        )

    def _shown_if_kept(self, path: str | Path | None) -> str | None:
        """The path as reports show it, or None if it is gone: a cache may outlive its captures."""
        if path and (self.root / path).exists():
            return self.shown(self.root / path)
        return None


def _refuse_grid(launch: Launch, loop_ruled_out: bool) -> Reason:
    file, line = launch.program_id_place
    grid = RefusedGrid(math.prod(launch.grid), loop_ruled_out)
    return Reason("launching", file=file, line=line, refused_grid=grid)
