"""One kernel, from its drivers to its row: record, cache, profile, retry."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.backends.protocol import Backend, NoProfile, Request
from pytest_triton_sim.diagnosis import configs, rules, spending
from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.diagnosis.diagnose import diagnose, located
from pytest_triton_sim.discovery.marker import Marker, names
from pytest_triton_sim.launch import spec, values
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import (
    MEASURED,
    WORST_FIRST,
    Attempt,
    Case,
    Finding,
    Kernel,
    KernelResult,
    Profile,
    Source,
    Status,
    TensorInfo,
)
from pytest_triton_sim.recording import reasons
from pytest_triton_sim.recording.job import LAUNCHES_KEPT
from pytest_triton_sim.recording.origins import Origin, Search, size
from pytest_triton_sim.recording.recordings import Recordings, pin_of
from pytest_triton_sim.system.files import folder_name, relative
from pytest_triton_sim.workspace import cache
from pytest_triton_sim.workspace.folders import Workspace

MAX_RETRIES = 2
#: The releases of triton-ascend that do not loop over a large grid unless they are told to.
_NO_BLOCK_LOOP = ("3.2.0", "3.2.1")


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

    def measure(self, kernel: Kernel, search: Search, earlier: Sequence[Case] = ()) -> KernelResult:
        """`earlier` are the baseline's cases, whose autotune configs go first."""
        if not search.origins:
            return KernelResult.of(kernel, *reasons.of_search(kernel, search, self.root))
        cases = _told_apart(self._of_driver(kernel, o, search, earlier) for o in search.origins)
        worst = min(cases, key=lambda case: WORST_FIRST.index(case.status))
        sources = {
            Source(self._shown(function.file), function.line, function.source): None
            for origin in search.origins
            for path in origin.paths[:1]
            for function in spec.load(path).functions
        }
        row = KernelResult.of(kernel, worst.status, worst.reason)
        return replace(row, cases=tuple(cases), sources=tuple(sources))

    def _of_driver(
        self, kernel: Kernel, origin: Origin, search: Search, earlier: Sequence[Case]
    ) -> Case:
        """The case of one driver, with the cost of each distinct launch that it makes."""
        own = [old for old in earlier if pin_of(old).matches(origin.run.step)]
        chosen = self._with_retries(kernel, origin, search, own or earlier)
        if origin.launch is None or chosen.status not in MEASURED or chosen.shrunk:
            return chosen
        is_owed = chosen.max_cycles is not None or any(pin_of(old).whole for old in own)
        others, gap = _worth_measuring(origin, chosen, is_owed)
        cases, counts = [chosen], [origin.run.repeats(origin.launch)]
        for other in others:
            assert other.launch is not None
            cases.append(self._of_launch(kernel, other, own or earlier))
            counts.append(origin.run.repeats(other.launch))
            if cases[-1].status == "timeout":
                break  # The rest are no smaller.
        launches = origin.run.launches(origin.launch.place)
        spent = spending.spent(list(zip(cases, counts, strict=True)), launches, gap)
        return map_configs(lambda c: replace(c, spent=spent), spending.shown(chosen, cases[1:]))

    def _with_retries(
        self, kernel: Kernel, origin: Origin, search: Search, earlier: Sequence[Case]
    ) -> Case:
        first = self._of_launch(kernel, origin, earlier)
        if first.status != "timeout":
            return first
        attempts = [*first.attempts, configs.attempt(first)]
        smaller: Origin | None = origin
        for _ in range(MAX_RETRIES):
            smaller = smaller and self.recordings.smaller(smaller, kernel, search)
            if smaller is None:
                break
            case = self._of_launch(kernel, smaller, earlier)
            if case.status in MEASURED:
                return map_configs(
                    lambda c: replace(c, shrunk=True, attempts=(*attempts, *c.attempts)), case
                )
            attempts.append(configs.attempt(case))
            if case.status != "timeout":
                break
        retries = [each for each in attempts if each not in (*first.attempts, attempts[0])]
        reason = first.reason + "".join(f"; then {_retold(each)}" for each in retries)
        return replace(first, reason=reason, attempts=tuple(attempts))

    def _of_launch(self, kernel: Kernel, origin: Origin, earlier: Sequence[Case]) -> Case:
        """The case of one launch, under its first autotune config that works or under all."""
        run, step = origin.run, origin.run.step
        alike = [
            each
            for each in run.recorded
            if origin.launch and each.signature == origin.launch.signature
        ]
        marker = step.marker or Marker()
        # A test's launch serves also for the kernels that its marker does not name.
        is_budgeted = not marker.kernels or names(marker.kernels, kernel.id, kernel.name)
        blank = Case(
            step.id,
            "missing",
            shape=step.shape,
            max_cycles=marker.max_cycles if is_budgeted else None,
            launches=sum(map(run.repeats, alike)),
            notes=tuple(_notes(origin)),
            driver=origin.driver,
        )
        if origin.launch is None:
            status, reason = reasons.of_run(origin.run)
            return replace(blank, status=status, reason=reason)
        tried: list[Case] = []
        for path in _baselines_first(origin.paths, earlier):
            tried.append(self._case(blank, kernel, origin, path))
            if not self.all_configs and tried[-1].status != "failed":
                break
        return configs.ranked(tried) if self.all_configs else configs.pinned(tried)

    def _case(self, blank: Case, kernel: Kernel, origin: Origin, path: Path) -> Case:
        launch = spec.load(path)
        case = replace(
            blank,
            tensors=_tensors(launch),
            grid=launch.grid,
            constexprs={name: values.display(launch.scalars[name]) for name in launch.constexprs},
            config=launch.config,
            inputs=launch.inputs,
        )
        locate = functools.partial(self._locate, launch)
        if refusal := self._refused_grid(launch):
            found = located(refusal, locate)
            reason = f"failed: launching: {found.rule}: {found.message}"
            return replace(case, status="failed", reason=reason, findings=(found,))
        try:
            profile, cached = self._profile(kernel, origin, launch, path)
        except NoProfile as failure:
            why = failure.reason
            status: Status = "timeout" if why.kind == "timeout" else "failed"
            overflows = (
                [rules.overflow_finding(why.overflow, why.file, why.line)] if why.overflow else []
            )
            return replace(
                case,
                status=status,
                reason=f"{status}: {failure}",
                findings=tuple(located(finding, locate) for finding in overflows),
                log=self._kept(failure.log),
            )
        # The offline walk sees where made-up values steer. The simulator just runs on them.
        is_blind = profile.evidence == "simulator" and launch.inputs == "unreliable"
        if (origin.launch and origin.launch.guessed) or (origin.run.step.made_up and is_blind):
            profile = replace(profile, reliable=False)
        return replace(diagnose(case, profile, locate), cached=cached)

    def _refused_grid(self, launch: Launch) -> Finding | None:
        """The finding for a grid that a device refuses, as nothing loops over its programs."""
        looping = launch.environment.get("TRITON_ALL_BLOCKS_PARALLEL")
        if looping is None:
            loops = not self.backend.toolchain.get("triton-ascend", "").startswith(_NO_BLOCK_LOOP)
        else:
            loops = looping.lower() in ("true", "1")
        if loops or (programs := math.prod(launch.grid)) <= rules.MAX_PROGRAMS:
            return None
        lines = launch.kernel.source.split("\n")
        offset = next((at for at, text in enumerate(lines) if "program_id(" in text), 0)
        return rules.grid_finding(programs, launch.kernel.file, launch.kernel.line + offset)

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


def _worth_measuring(origin: Origin, chosen: Case, is_owed: bool) -> tuple[list[Origin], str]:
    """A driver's other launches to measure, and why they do not add up to all, if they do not."""
    assert origin.launch is not None
    run, others, place = origin.run, origin.others, origin.launch.place
    cut_short = run.reason if run.outcome == "passed" else ""
    kept = sum(run.repeats(each) for each in run.recorded if each.place == place)
    if kept < run.launches(place) or (len(others) >= LAUNCHES_KEPT and not is_owed):
        return [], "too many of them differ"
    if chosen.evidence == "simulator" and not is_owed:
        affordable = [other for other in others if size(other) <= size(origin)]
        if len(affordable) < len(others):
            return affordable, "larger ones are simulated only under a budget"
    return others, cut_short


def _baselines_first(paths: list[Path], earlier: Sequence[Case]) -> list[Path]:
    """The launch under each autotune config, with one that the baseline used in front."""
    if len(paths) < 2 or not earlier:
        return paths
    launches = list(map(spec.load, paths))
    at = configs.used_before([each.config for each in launches], _tensors(launches[0]), earlier)
    return [paths[at], *paths[:at], *paths[at + 1 :]]


def _tensors(launch: Launch) -> dict[str, TensorInfo]:
    return {name: TensorInfo(t.shape, t.dtype) for name, t in launch.tensors.items()}


def _notes(origin: Origin) -> Iterator[str]:
    step = origin.run.step
    if step.note:
        yield step.note
    if step.made_up:
        read = "; host code read them" if origin.launch and origin.launch.guessed else ""
        yield (
            f"the values of {', '.join(step.made_up)} are made up: random zeros and ones{read}. "
            "Define get_inputs() to give real ones"
        )


def _told_apart(cases: Iterable[Case]) -> list[Case]:
    """Numbers the cases that share an id, as two markers of one test may give the same shape."""
    counts: Counter[str] = Counter()
    numbered = []
    for case in cases:
        counts[case.id] += 1
        id = f"{case.id}#{counts[case.id]}" if counts[case.id] > 1 else case.id
        numbered.append(map_configs(functools.partial(replace, id=id), case))
    return numbered


def _retold(attempt: Attempt) -> str:
    shape = ",".join(f"{key}={value}" for key, value in attempt.shape.items())
    return f"{shape or 'a smaller launch'}: {attempt.reason}"
