"""One kernel, from its drivers to its row: record, cache, profile, retry."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim import cache
from pytest_triton_sim.analysis import rules
from pytest_triton_sim.analysis.cases import overflow, speakers
from pytest_triton_sim.analysis.diagnosis import diagnose, located
from pytest_triton_sim.backends.protocol import Backend, NoProfile, Request
from pytest_triton_sim.files import folder_name, relative
from pytest_triton_sim.launch import spec, values
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.marker import Marker, names
from pytest_triton_sim.model import (
    MEASURED,
    Attempt,
    Case,
    Kernel,
    KernelResult,
    Profile,
    Source,
    Status,
    TensorInfo,
    worst,
)
from pytest_triton_sim.recording import reasons
from pytest_triton_sim.recording.origins import Origin, Search
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.workspace import Workspace

MAX_RETRIES = 2


@dataclass(frozen=True)
class Runner:
    root: Path
    backend: Backend
    recordings: Recordings
    workspace: Workspace
    timeout: float
    all_configs: bool
    use_cache: bool
    announce: Callable[[str], None]

    def measure(self, kernel: Kernel, search: Search) -> KernelResult:
        if not search.origins:
            return KernelResult.of(kernel, *reasons.of_search(kernel, search, self.root))
        cases = _told_apart(self._with_retries(kernel, o, search) for o in search.origins)
        status = worst(case.status for case in speakers(cases))
        reason = next(case.reason for case in speakers(cases) if case.status == status)
        sources = {
            Source(self._shown(function.file), function.line, function.source): None
            for origin in search.origins
            for path in origin.paths[:1]
            for function in spec.load(path).functions
        }
        row = KernelResult.of(kernel, status, reason)
        return replace(row, cases=tuple(cases), sources=tuple(sources))

    def _with_retries(self, kernel: Kernel, origin: Origin, search: Search) -> list[Case]:
        first = self._cases(kernel, origin)
        (timed_out,) = speakers(first)
        if timed_out.status != "timeout":
            return first
        attempts = [*timed_out.attempts, _attempt(timed_out)]
        smaller: Origin | None = origin
        for _ in range(MAX_RETRIES):
            smaller = smaller and self.recordings.smaller(smaller, kernel, search)
            if smaller is None:
                break
            cases = self._cases(kernel, smaller)
            (best,) = speakers(cases)
            if best.status in MEASURED:
                return [replace(c, shrunk=True, attempts=(*attempts, *c.attempts)) for c in cases]
            attempts.append(_attempt(best))
            if best.status != "timeout":
                break
        retries = [each for each in attempts if each not in (*timed_out.attempts, attempts[0])]
        reason = timed_out.reason + "".join(f"; then {_retold(each)}" for each in retries)
        kept = replace(timed_out, reason=reason, attempts=tuple(attempts))
        return [kept if case is timed_out else case for case in first]

    def _cases(self, kernel: Kernel, origin: Origin) -> list[Case]:
        """One case, or one for each autotune config."""
        step = origin.run.step
        marker = step.marker or Marker()
        # A test's launch serves also for the kernels that its marker does not name.
        is_budgeted = not marker.kernels or names(marker.kernels, kernel.id, kernel.name)
        blank = Case(
            step.id,
            "missing",
            shape=step.shape,
            max_cycles=marker.max_cycles if is_budgeted else None,
            launches=origin.run.launches(self.recordings.place(kernel)),
            notes=(step.note,) if step.note else (),
        )
        if origin.launch is None:
            status, reason = reasons.of_run(origin.run)
            return [replace(blank, status=status, reason=reason)]
        tried: list[Case] = []
        for path in origin.paths:
            tried.append(self._case(blank, kernel, origin, path))
            if not self.all_configs and tried[-1].status != "failed":
                break
        return _ranked(tried) if self.all_configs else [_pinned(tried)]

    def _case(self, blank: Case, kernel: Kernel, origin: Origin, path: Path) -> Case:
        launch = spec.load(path)
        case = replace(
            blank,
            tensors={name: TensorInfo(t.shape, t.dtype) for name, t in launch.tensors.items()},
            grid=launch.grid,
            constexprs={name: values.display(launch.scalars[name]) for name in launch.constexprs},
            config=launch.config,
            inputs=launch.inputs,
        )
        locate = functools.partial(self._locate, launch)
        try:
            profile, cached = self._profile(kernel, origin, launch, path)
        except NoProfile as failure:
            status: Status = "timeout" if failure.timed_out else "failed"
            found = [rules.overflow_finding(failure.overflow)] if failure.overflow else []
            return replace(
                case,
                status=status,
                reason=f"{status}: {failure}",
                findings=tuple(located(finding, locate) for finding in found),
                log=self._kept(failure.log),
            )
        return replace(diagnose(case, profile, locate), cached=cached)

    def _profile(
        self, kernel: Kernel, origin: Origin, launch: Launch, path: Path
    ) -> tuple[Profile, bool]:
        """The profile, and whether it came from the cache."""
        key = cache.key(kernel.id, launch, self.backend)
        if self.use_cache and (known := cache.get(self.workspace.cache, key, launch)):
            return self._with_kept_paths(known), True
        marker = origin.run.step.marker
        self.announce(
            f"profiling with {self.backend.name}" + (f", {launch.config}" if launch.config else "")
        )
        with self.workspace.profile_folder(folder_name(kernel.name, key)) as folder:
            profile = self.backend.profile(
                Request(
                    launch,
                    path,
                    folder,
                    timeout=(marker and marker.timeout) or self.timeout,
                    rerun=lambda: self.recordings.rerun(origin, launch.symbol, launch.config),
                )
            )
        profile = self._with_kept_paths(profile)
        if self.use_cache:
            cache.put(self.workspace.cache, key, launch, profile)
        return profile, False

    def _locate(self, launch: Launch, file: str, line: int) -> tuple[str, str]:
        function = next((each for each in launch.functions if each.holds(file, line)), None)
        text = function.statement_at(line) if function else ""
        return self._shown(file), text

    def _with_kept_paths(self, profile: Profile) -> Profile:
        return replace(profile, capture=self._kept(profile.capture), log=self._kept(profile.log))

    def _kept(self, path: str | Path | None) -> str | None:
        """A cache may outlive the captures, or move to another checkout without them."""
        return self._shown(str(self.root / path)) if path and (self.root / path).exists() else None

    def _shown(self, path: str) -> str:
        return relative(Path(path).resolve(), self.root.resolve())


def _told_apart(groups: Iterable[list[Case]]) -> list[Case]:
    """Two markers of one test may give the same shape, and only a launch's configs share an id."""
    counts: Counter[str] = Counter()
    cases = []
    for group in groups:
        counts[id := group[0].id] += 1
        cases += [replace(c, id=f"{id}#{counts[id]}") if counts[id] > 1 else c for c in group]
    return cases


def _pinned(tried: list[Case]) -> Case:
    """The first config that compiled; if none did, the one that came nearest to fitting."""
    chosen = tried[-1]
    if chosen.status == "failed":
        needs = [(found.value or 0, i) for i, case in enumerate(tried) if (found := overflow(case))]
        chosen = tried[min(needs)[1] if needs else 0]
    if len(tried) > 1 and chosen.status == "failed":
        chosen = replace(
            chosen, reason=f"{chosen.reason} (all {len(tried)} autotune configs failed)"
        )
    return replace(chosen, attempts=tuple(_attempt(c) for c in tried if c.config != chosen.config))


def _ranked(cases: list[Case]) -> list[Case]:
    timed = [case for case in cases if case.cycles is not None and case.config is not None]
    ranks = {id(c): rank for rank, c in enumerate(sorted(timed, key=lambda c: c.cycles or 0), 1)}
    return [replace(case, rank=ranks.get(id(case))) for case in cases]


def _attempt(case: Case) -> Attempt:
    return Attempt(case.status, case.reason, case.shape, case.config)


def _retold(attempt: Attempt) -> str:
    shape = ",".join(f"{key}={value}" for key, value in attempt.shape.items())
    return f"{shape or 'a smaller launch'}: {attempt.reason}"
