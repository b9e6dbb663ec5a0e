"""Gets a launch's profile from the cache or from a back end, and diagnoses it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.backends.protocol import Application, Backend, NoProfile, Request
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.compiler import releases
from pytest_triton_sim.diagnosis import diagnose, rules
from pytest_triton_sim.diagnosis.configs import label
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.measurement import LaunchFile, Measurement
from pytest_triton_sim.model import Kernel, Profile, Reason, RefusedGrid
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
            chip = CHIPS.get(self.backend.soc)
            diagnosis = diagnose.analyse(outcome, locate, chip, launch.grid, file.tensors)
        return Measurement(file, outcome, diagnosis, is_doubtful)

    def profile(self, file: LaunchFile, rerun: Rerun | None = None) -> Profile | Reason:
        """A launch's profile, or the reason why it has none."""
        launch = file.launch
        is_too_large = math.prod(launch.grid) > rules.MAX_PROGRAMS
        if is_too_large and not self._may_loop_over_grid(launch):
            return _refuse_grid(launch, loop_ruled_out=False)
        try:
            profile = self._from_cache_or_backend(file, rerun)
        except NoProfile as failure:
            return replace(failure.reason, log=self._shown_if_kept(failure.log))
        if is_too_large and profile.loops_over_grid is False:
            return _refuse_grid(launch, loop_ruled_out=True)
        return profile

    def shown(self, path: str | Path) -> str:
        """A path as reports show it."""
        return relative(Path(path).resolve(), self.root.resolve())

    def _may_loop_over_grid(self, launch: Launch) -> bool:
        """Whether the compiler can turn a grid that is too large into a loop."""
        tools = self.backend.toolchain
        release = releases.named(tools.get("defaults") or tools.get("triton-ascend", ""))
        return releases.loops_over_grid(release, launch.environment)

    def _from_cache_or_backend(self, file: LaunchFile, rerun: Rerun | None) -> Profile:
        launch = file.launch
        key = cache.key(self.kernel.id, launch, self.backend)
        if self.use_cache and (known := cache.get(self.workspace.cache, key, launch)):
            return replace(self._with_shown_paths(known), cached=True)
        config = f", {label(launch.config)}" if launch.config else ""
        self.announce(f"profiling with {self.backend.name}{config}")
        with self.workspace.profile_folder(folder_name(self.kernel.name, key)) as folder:
            request = Request(launch, file.path, folder, self.timeout, rerun)
            profile = self._with_shown_paths(self.backend.profile(request))
        if self.use_cache:
            cache.put(self.workspace.cache, key, launch, profile)
        return profile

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
