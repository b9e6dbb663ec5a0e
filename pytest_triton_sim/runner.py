"""Measures one kernel: takes its drivers' launches, profiles them, and returns its row."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import Backend, NoProfile, Request
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.compiler import releases
from pytest_triton_sim.diagnosis import configs, rules, spending, wording
from pytest_triton_sim.diagnosis.cases import fault
from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.diagnosis.diagnose import Locate, diagnose, located
from pytest_triton_sim.diagnosis.notes import word_note, word_reason
from pytest_triton_sim.launch import spec, values
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch_source import LaunchSource, StoredLaunch
from pytest_triton_sim.model import (
    MEASURED,
    WORST_FIRST,
    Attempt,
    Case,
    Cause,
    Kernel,
    KernelResult,
    Note,
    Profile,
    Reason,
    Source,
    Status,
    TensorInfo,
)
from pytest_triton_sim.system.files import folder_name, relative
from pytest_triton_sim.tuner.tune import Tuner
from pytest_triton_sim.workspace import cache
from pytest_triton_sim.workspace.folders import Workspace

MAX_RETRIES = 2
#: How many smaller launches are looked through for one whose grid fits the simulator.
_MAX_HALVINGS = 12


@dataclass(frozen=True)
class Runner:
    """Profiles one kernel's launches with a back end, or takes their profiles from the cache.

    The `fallback` takes over a driver that the back end is not up to. With `for_tuning`,
    each case's schedule is searched on that back end's estimates.
    """

    kernel: Kernel
    root: Path
    backend: Backend
    fallback: Backend | None
    workspace: Workspace
    timeout: float
    all_configs: bool
    use_cache: bool
    announce: Callable[[str], None]
    for_tuning: OfflineBackend | None = None
    _load: Callable[[Path], Launch] = field(default_factory=lambda: functools.cache(spec.load))
    #: The facts behind the reasons that cases have been given so far.
    _reasons: dict[str, Reason] = field(default_factory=dict)
    #: The file of each launch that has been measured, by `_launch_key`.
    _paths: dict[str, Path] = field(default_factory=dict)

    def measure(self, sources: Sequence[LaunchSource]) -> KernelResult:
        """The kernel's row, with a case for each source. There must be at least one."""
        cases = _with_unique_ids(self._with_schedule(self._of_driver(x), x) for x in sources)
        worst = min(cases, key=lambda case: WORST_FIRST.index(case.status))
        code = {
            Source(self._shown(function.file), function.line, function.source): None
            for source in sources
            for stored in source.launches[:1]
            for function in self._load(stored.files[0]).functions
        }
        why = self._reasons.get(worst.reason)
        is_limit = why and why.kind == "tool-limit" and self.backend.name == "offline"
        cause = Cause("tool-limit", word_reason(why)) if why and is_limit else None
        row = KernelResult.of(self.kernel, worst.status, worst.reason, cause)
        return replace(row, cases=tuple(cases), sources=tuple(code))

    def _with_schedule(self, case: Case, source: LaunchSource) -> Case:
        """The case with the best schedule of its launch, if that is to be searched."""
        if self.for_tuning is None or (path := self._paths.get(_launch_key(case))) is None:
            return case

        def on(backend: Backend) -> Callable[[Path], Case]:
            runner = replace(self, backend=backend, announce=lambda _: self.announce("tuning"))
            blank, stored = Case(case.id, "missing"), StoredLaunch((), 0, None)
            return functools.partial(runner._of_launch_file, blank, source, stored)

        real = self.fallback if self.fallback and case.evidence == "board" else self.backend
        confirm = None if real.name == "offline" else on(real)
        folder = self.workspace.cache if self.use_cache else None
        tuner = Tuner(self.for_tuning, on(self.for_tuning), confirm, folder, self.timeout)
        return tuner.tune(case, path)

    def _of_driver(self, source: LaunchSource) -> Case:
        """The case of one driver, with the cost of each distinct launch that it makes."""
        earlier = {old.evidence for old in source.earlier}
        if earlier == {"board"} and (case := self._on_board(source, Note("board-as-baseline"))):
            return case
        first = self._of_launch(source, *source.launches[:1])
        if case := self._rescued(source, first):
            return case
        source, chosen = self._within_the_tools(source, self._with_retries(source, first))
        if chosen.status not in MEASURED or chosen.shrunk:
            return chosen
        (own, *others), gap = source.launches, source.gap
        is_limited = chosen.evidence == "simulator" and not source.needs_total
        if is_limited and any(other.elements > own.elements for other in others):
            others = [other for other in others if other.elements <= own.elements]
            gap = "larger ones are simulated only under a budget"
        counted = [(chosen, own.count)]
        for other in others:
            counted.append((case := self._of_launch(source, other), other.count))
            if rescued := self._rescued(source, case):
                return rescued  # As a whole: the two kinds of cycles do not add up.
            if case.status == "timeout":
                break  # The rest are no smaller.
        spent = spending.spent(counted, source.total, gap)
        measured = zip(others, counted[1:], strict=False)
        shown = spending.shown(chosen, [c for each, (c, _) in measured if not each.has_own_case])
        return map_configs(lambda c: replace(c, spent=spent), shown)

    def _on_board(self, source: LaunchSource, note: Note) -> Case | None:
        """The driver's case on the device, if there is such a fallback."""
        if self.fallback is None or not source.launches:
            return None
        on_board = replace(self, backend=self.fallback, fallback=None)
        case = on_board._of_driver(replace(source, smaller=lambda: None))
        return map_configs(functools.partial(_with_note, word_note(note)), case)

    def _rescued(self, source: LaunchSource, case: Case) -> Case | None:
        """The case on the device, if a launch was too large to simulate. It may fail there too."""
        note = Note("measured-on-board", {"failure": case.reason})
        if not (found := self._is_too_large(case) and self._on_board(source, note)):
            return None
        if found.status not in MEASURED:
            found = replace(found, reason=f"{case.reason}; then on the device, {found.reason}")
        return replace(found, attempts=(configs.attempt(case), *found.attempts))

    def _is_too_large(self, case: Case) -> bool:
        """Whether a smaller launch may do better: it timed out, or had more programs than cores."""
        why = self._reasons.get(case.reason)
        return case.status == "timeout" or (why is not None and why.cores is not None)

    def _within_the_tools(self, source: LaunchSource, case: Case) -> tuple[LaunchSource, Case]:
        """A smaller launch in place of one that was chosen for its size and gave no figure."""
        failure = self._reasons.get(case.reason)
        is_tool_limit = failure and (failure.kind == "tool-limit" or failure.stage == "estimating")
        is_beyond = bool(is_tool_limit) or not (case.reliable or fault(case))
        other: LaunchSource | None = source
        for _ in range(MAX_RETRIES * (source.may_give_way and is_beyond)):
            if not other or not (other := other.smaller()):
                break
            if (
                found := self._of_launch(other, *other.launches[:1])
            ).status in MEASURED and found.reliable:
                why = case.reason or "its estimate is unreliable"
                note = word_note(Note("largest-left-out", {"case": case.id, "why": why}))
                return other, map_configs(functools.partial(_with_note, note), found)
        return source, case

    def _with_retries(self, source: LaunchSource, first: Case) -> Case:
        """The `first` case, or that of a smaller launch if it was too large."""
        if not self._is_too_large(first):
            return first
        attempts = [*first.attempts, configs.attempt(first)]
        case = first
        for _ in range(MAX_RETRIES):
            if (smaller := self._smaller(source, case)) is None:
                break
            source, case = smaller, self._of_launch(smaller, *smaller.launches[:1])
            if case.status in MEASURED:
                return map_configs(
                    lambda c: replace(c, shrunk=True, attempts=(*attempts, *c.attempts)), case
                )
            attempts.append(configs.attempt(case))
            if not self._is_too_large(case):
                break
        retries = [each for each in attempts if each not in (*first.attempts, attempts[0])]
        reason = first.reason + "".join(f"; then {_word_retry(each)}" for each in retries)
        return replace(first, reason=reason, attempts=tuple(attempts))

    def _smaller(self, source: LaunchSource, failed: Case) -> LaunchSource | None:
        """The next smaller launch; after a crash, the next whose grid fits the simulator."""
        why, smaller = self._reasons.get(failed.reason), source.smaller()
        if failed.status == "timeout" or why is None or why.cores is None:
            return smaller
        for _ in range(_MAX_HALVINGS):
            if smaller is None or not smaller.launches:
                return smaller
            if math.prod(self._load(smaller.launches[0].files[0]).grid) <= why.cores:
                return smaller
            smaller = smaller.smaller()
        return None

    def _of_launch(self, source: LaunchSource, stored: StoredLaunch | None = None) -> Case:
        """The case of one launch, under one of its autotune configs or under all."""
        notes = [source.note] if source.note else []
        notes += stored.notes if stored else ()
        if source.made_up:
            notes.append(Note("made-up-inputs", {"names": ", ".join(source.made_up)}))
        if stored and stored.guess:
            notes.append(stored.guess)
        launches = stored.same_signature if stored else 0
        blank = replace(source.blank, launches=launches, notes=tuple(map(word_note, notes)))
        if stored is None:
            return blank
        paths, of_config = (
            list(stored.files),
            functools.partial(self._of_config, blank, source, stored),
        )
        if (at := self._baseline_config(paths, source.earlier)) is not None:
            paths.insert(0, paths.pop(at))
        if self.all_configs:
            return configs.ranked(list(map(of_config, paths)))
        tried = [of_config(paths[0])]
        # A device has run its own tuner, and the simulator is too slow to stand in for one.
        may_tune = self.backend.name == "offline" and self._load(paths[0]).inputs != "device"
        if may_tune and paths[1:] and (at is None or tried[0].status == "failed"):
            return self._tuned(paths, tried[0], of_config)
        for at in configs.spread_over(len(paths))[1:]:
            if not self._needs_another_config(tried[-1]):
                break
            tried.append(of_config(paths[at]))
        if tried[-1].status == "failed" and not self._needs_another_config(tried[-1]):
            return replace(tried[-1], attempts=tuple(map(configs.attempt, tried[:-1])))
        return configs.pinned(tried, len(paths))

    def _needs_another_config(self, case: Case) -> bool:
        """Whether it failed as a tuner's config may. Any other failure would meet them all."""
        why = self._reasons.get(case.reason)
        return case.status == "failed" and (why is None or why.is_compile_error)

    def _tuned(self, paths: Sequence[Path], first: Case, of_config: Callable[[Path], Case]) -> Case:
        """The config that a tuner would pick, by the estimates of a bounded number."""
        unlike: dict[str, Path] = {}
        for path in paths:
            launch = self._load(path)
            compiled = replace(launch, options=launch.compiler_options, config=None)
            unlike.setdefault(compiled.digest(), path)
        paths, tried = list(unlike.values()), {0: first}
        labels = [self._load(path).config for path in paths]
        while (at := configs.next_to_try(labels, tried)) is not None:
            tried[at] = of_config(paths[at])
        best = configs.pinned([tried[at] for at in sorted(tried)])
        if best.status not in MEASURED or len(paths) == 1:
            return best
        kind = "best-config" if len(tried) == len(paths) else "best-of-some-configs"
        note = Note(kind, {"tried": len(tried), "count": len(paths)})
        return _with_note(word_note(note), best)

    def _baseline_config(self, paths: Sequence[Path], earlier: Sequence[Case]) -> int | None:
        """Which of a launch's files has the autotune config that the baseline used."""
        if len(paths) < 2 or not earlier:
            return None
        labels = [self._load(path).config for path in paths]
        return configs.used_before(labels, _tensors(self._load(paths[0])), earlier)

    def _of_config(
        self, blank: Case, source: LaunchSource, stored: StoredLaunch, path: Path
    ) -> Case:
        case = self._of_launch_file(blank, source, stored, path)
        self._paths.setdefault(_launch_key(case), path)
        return case

    def _of_launch_file(
        self, blank: Case, source: LaunchSource, stored: StoredLaunch, path: Path
    ) -> Case:
        launch = self._load(path)
        case = replace(
            blank,
            tensors=_tensors(launch),
            grid=launch.grid,
            constexprs={name: values.display(launch.scalars[name]) for name in launch.constexprs},
            config=None if launch.config is None else configs.label(launch.config),
            config_settings=launch.config,
            inputs=launch.inputs,
        )
        locate = functools.partial(self._locate, launch)
        is_large = math.prod(launch.grid) > rules.MAX_PROGRAMS
        if is_large and not self._may_loop_over_grid(launch):
            return _refused_grid(case, launch, locate, ruled_out=False)
        try:
            profile, cached = self._profile(stored, path, source.timeout or self.timeout)
        except NoProfile as failure:
            why = failure.reason
            status: Status = "timeout" if why.kind == "timeout" else "failed"
            self._reasons[f"{status}: {failure}"] = why
            overflow = why.overflow and rules.overflow_finding(why.overflow, why.file, why.line)
            return replace(
                case,
                status=status,
                reason=f"{status}: {failure}",
                findings=(located(overflow, locate),) if overflow else (),
                log=self._kept(failure.log),
            )
        if is_large and profile.loops_over_grid is False:
            return _refused_grid(case, launch, locate, ruled_out=True)
        # The offline walk sees where made-up values steer. The others just run on them.
        runs_on_unreliable = profile.evidence != "estimate" and launch.inputs == "unreliable"
        if stored.guess or (source.made_up and runs_on_unreliable):
            profile = replace(profile, reliable=False)
        chip = CHIPS.get(self.backend.soc)
        return replace(diagnose(case, profile, locate, chip), cached=cached)

    def _may_loop_over_grid(self, launch: Launch) -> bool:
        tools = self.backend.toolchain
        release = releases.named(tools.get("defaults") or tools.get("triton-ascend", ""))
        return releases.loops_over_grid(release, launch.environment)

    def _profile(self, stored: StoredLaunch, path: Path, timeout: float) -> tuple[Profile, bool]:
        """The profile of the launch in a file, and whether it came from the cache."""
        launch = self._load(path)
        key = cache.key(self.kernel.id, launch, self.backend)
        if self.use_cache and (known := cache.get(self.workspace.cache, key, launch)):
            return self._with_kept_paths(known), True
        config = f", {configs.label(launch.config)}" if launch.config else ""
        self.announce(f"profiling with {self.backend.name}{config}")
        with self.workspace.profile_folder(folder_name(self.kernel.name, key)) as folder:
            rerun = stored.rerun and functools.partial(stored.rerun, launch)
            request = Request(launch, path, folder, timeout, rerun)
            profile = self._with_kept_paths(self.backend.profile(request))
        if self.use_cache:
            cache.put(self.workspace.cache, key, launch, profile)
        return profile, False

    def _locate(self, launch: Launch, file: str, line: int) -> tuple[str, str]:
        return self._shown(file), launch.statement_at(file, line)

    def _with_kept_paths(self, profile: Profile) -> Profile:
        capture, log, timeline = map(self._kept, (profile.capture, profile.log, profile.timeline))
        return replace(profile, capture=capture, log=log, timeline=timeline)

    def _kept(self, path: str | Path | None) -> str | None:
        """The path as reports show it, or None if it is gone: a cache may outlive its captures."""
        return self._shown(str(self.root / path)) if path and (self.root / path).exists() else None

    def _shown(self, path: str) -> str:
        return relative(Path(path).resolve(), self.root.resolve())


def _refused_grid(case: Case, launch: Launch, locate: Locate, ruled_out: bool) -> Case:
    """The failed case of a grid that a device refuses, as nothing loops over its programs."""
    place = launch.program_id_place
    found = located(rules.grid_finding(math.prod(launch.grid), *place, ruled_out), locate)
    reason = f"failed: launching: {found.rule}: {found.message}"
    return replace(case, status="failed", reason=reason, findings=(found,))


def _launch_key(case: Case) -> str:
    return repr((case.id, case.tensors, case.grid, case.constexprs, case.config, case.cycles))


def _with_note(note: str, case: Case) -> Case:
    return replace(case, notes=(*case.notes, note))


def _tensors(launch: Launch) -> dict[str, TensorInfo]:
    return {name: TensorInfo(t.shape, t.dtype) for name, t in launch.tensors.items()}


def _with_unique_ids(cases: Iterable[Case]) -> list[Case]:
    """Numbers the cases that share an id, as two markers of one test may give the same shape."""
    counts: Counter[str] = Counter()
    numbered = []
    for case in cases:
        counts[case.id] += 1
        id = f"{case.id}#{counts[case.id]}" if counts[case.id] > 1 else case.id
        numbered.append(map_configs(functools.partial(replace, id=id), case))
    return numbered


def _word_retry(attempt: Attempt) -> str:
    return f"{wording.assignments(attempt.shape, ',') or 'a smaller launch'}: {attempt.reason}"
