"""The versions of a kernel or an operator that its history holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeVar

from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.cases import fault, leading_case, why_unusable
from pytest_triton_sim.history import code
from pytest_triton_sim.model import MEASURED, Case, Finding, KernelResult, Operator, Source

#: Older ones are dropped, but for the best verified one.
MOST_VERSIONS = 50
#: A smaller change of cycles is none. An estimate is not that exact, and a device varies more.
LEAST_CHANGE = 1.02

#: `failed` is for a kernel that has no cycles, or a hazard.
Verdict = Literal["verified", "unverified", "wrong", "failed"]


@dataclass(frozen=True)
class Change:
    """How a version differs from the one before."""

    #: The lines of source that have gone, after a `-`, and the new ones, after a `+`.
    lines: tuple[str, ...] = ()
    #: Each setting that has changed, before and after. The grid is one of them.
    settings: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    #: Whether its cycles compare with that version's, as they have the same `context`.
    is_comparable: bool = True


@dataclass(frozen=True)
class KernelVersion:
    """A kernel as one run found it."""

    #: Counts from 1.
    number: int
    #: When the run ended, in ISO 8601.
    time: str
    #: Versions with the same context did the same job for the same driver, on the same tools.
    context: str
    verdict: Verdict
    #: The kernel, and the jit functions that it calls.
    sources: tuple[Source, ...]
    #: The case that stands for it, with its first finding, and the first that no size cures.
    case: Case
    #: A hash of all its operator's code.
    digest: str | None = None
    #: None for the first version.
    change: Change | None = None

    @property
    def cycles(self) -> int | None:
        """Its cycles, if they can be compared with others."""
        return None if why_unusable(self.case) else self.case.cycles

    @property
    def finding(self) -> Finding | None:
        return next(iter(self.case.findings), None)

    @property
    def settings(self) -> dict[str, Any]:
        case = self.case
        return {**(case.config_settings or {}), **case.constexprs, "grid": list(case.grid)}


@dataclass(frozen=True)
class OperatorVersion:
    """An operator as one run found it. `KernelVersion` explains the fields that it has too."""

    number: int
    context: str
    verdict: Verdict
    #: A hash of all its code.
    digest: str | None
    #: None if its total is partial.
    cycles: int | None
    #: The names of its steps, sorted.
    steps: tuple[str, ...]
    #: The first of its own findings.
    finding: Finding | None


@dataclass(frozen=True)
class Log:
    """The history of a kernel, or of an operator. It has versions of one of the two."""

    id: str
    of_kernel: tuple[KernelVersion, ...] = ()
    of_operator: tuple[OperatorVersion, ...] = ()
    #: The advice that was followed in vain; see `tried.key_of`.
    tried: tuple[str, ...] = ()

    @property
    def is_return(self) -> bool:
        """Whether the newest entry puts back an earlier one, and so tries nothing."""
        if self.of_operator:
            return any(each.digest == self.of_operator[-1].digest for each in self.of_operator[:-1])
        return any(is_same_version(each, self.of_kernel[-1]) for each in self.of_kernel[:-1])


@dataclass(frozen=True)
class History:
    """The logs of a run's kernels and operators, by their ids, with that run in them."""

    kernels: dict[str, Log] = field(default_factory=dict)
    operators: dict[str, Log] = field(default_factory=dict)
    #: The ids of the kernels that the run has found changed.
    changed_kernels: tuple[str, ...] = ()


class _Entry(Protocol):
    """What a `KernelVersion` and a `OperatorVersion` share."""

    @property
    def context(self) -> str: ...

    @property
    def verdict(self) -> Verdict: ...

    @property
    def cycles(self) -> int | None: ...


Entry = TypeVar("Entry", bound=_Entry)


def with_row(log: Log, row: KernelResult, context: str, time: str) -> Log:
    """A kernel's log after a run. It has a new version if its code or settings have changed."""
    case = leading_case(row)
    assert case is not None
    number = log.of_kernel[-1].number + 1 if log.of_kernel else 1
    digest = case.driver.operator_digest if case.driver else None
    verdict = _verdict_of(row, case)
    new = KernelVersion(number, time, context, verdict, row.sources, _essentials(case), digest)
    if not log.of_kernel:
        return replace(log, of_kernel=(new,))
    if _does_the_same_job(log.of_kernel[-1], new):
        old = log.of_kernel[-1].context
        moved = (replace(x, context=context) if x.context == old else x for x in log.of_kernel)
        log = replace(log, of_kernel=tuple(moved))
    last = log.of_kernel[-1]
    alike = next((each for each in reversed(log.of_kernel) if each.context == context), None)
    is_same = alike and is_same_version(alike, new) and code.is_same_code(last.sources, new.sources)
    if alike and is_same and (joint := _joint_verdict(alike, new)):
        known = replace(alike, verdict=joint, sources=new.sources, case=new.case, digest=digest)
        return replace(
            log, of_kernel=tuple(known if each is alike else each for each in log.of_kernel)
        )
    before, now = last.settings, new.settings
    settings = {x: (before.get(x), now.get(x)) for x in before | now if before.get(x) != now.get(x)}
    change = Change(code.difference(last.sources, new.sources), settings, last.context == context)
    return replace(log, of_kernel=_bounded([*log.of_kernel, replace(new, change=change)]))


def _does_the_same_job(old: KernelVersion, new: KernelVersion) -> bool:
    """Whether a kernel is untouched by its new context, as when its neighbours are fused."""
    is_same_case = (old.case.id, old.case.tensors) == (new.case.id, new.case.tensors)
    has_same_time = old.cycles is not None and old.cycles == new.cycles
    return (
        is_same_case and has_same_time and is_same_version(replace(old, context=new.context), new)
    )


def _joint_verdict(old: KernelVersion, new: KernelVersion) -> Verdict | None:
    """The verdict of two runs of one kernel, or None if something around it must have changed."""
    if old.verdict == new.verdict or (old.verdict == "unverified" and new.verdict != "failed"):
        return new.verdict
    # A run without verifying says nothing against an earlier verdict on the same code.
    still_holds = old.verdict in ("verified", "wrong") and old.digest == new.digest
    return old.verdict if new.verdict == "unverified" and still_holds else None


def with_operator(log: Log, operator: Operator, context: str) -> Log:
    """An operator's log after a run."""
    verdicts: dict[bool | None, Verdict] = {True: "verified", None: "unverified", False: "wrong"}
    new = OperatorVersion(
        log.of_operator[-1].number + 1 if log.of_operator else 1,
        context,
        verdicts[operator.verified],
        operator.origin.operator_digest if operator.origin else None,
        None if operator.partial else operator.cycles,
        tuple(sorted(step.name for step in operator.steps)),
        next((each for each in operator.findings if each.advice), None),
    )
    if not log.of_operator:
        return replace(log, of_operator=(new,))
    *earlier, last = log.of_operator
    is_on_a_device = any(step.evidence == "board" for step in operator.steps)
    is_steady = last.cycles == new.cycles or is_on_a_device
    if (last.context, last.digest) != (context, new.digest) or not is_steady:
        return replace(log, of_operator=_bounded([*log.of_operator, new]))
    verdict = last.verdict if new.verdict == "unverified" else new.verdict
    return replace(log, of_operator=(*earlier, replace(new, number=last.number, verdict=verdict)))


def is_same_version(one: KernelVersion, other: KernelVersion) -> bool:
    """Whether two have the same code and settings, and nothing else has moved the cycles."""
    is_set_alike = one.context == other.context and one.settings == other.settings
    if not is_set_alike or one.case.status != other.case.status:
        return False
    # Other cycles show a change that a case does not, as of an option. A device's always vary.
    is_steady = one.case.cycles == other.case.cycles or one.case.evidence == "board"
    return is_steady and code.is_same_code(one.sources, other.sources)


def previous_sound(entries: Sequence[Entry]) -> Entry | None:
    """The last entry before the newest that compares with it, and is not known to be broken."""
    alike = (each for each in reversed(entries[:-1]) if each.context == entries[-1].context)
    return next(filter(is_sound, alike), None)


def best_verified(entries: Sequence[Entry]) -> Entry | None:
    """The fastest verified entry, in the context of the last one that is verified."""
    verified = [each for each in entries if each.verdict == "verified" and each.cycles]
    alike = [each for each in reversed(verified) if each.context == verified[-1].context]
    return min(alike, key=lambda each: each.cycles or 0, default=None)


def is_sound(entry: _Entry) -> bool:
    return entry.verdict in ("verified", "unverified") and entry.cycles is not None


def is_faster(one: _Entry, other: _Entry) -> bool:
    return bool(one.cycles and other.cycles and one.cycles * LEAST_CHANGE < other.cycles)


def _bounded(entries: list[Entry]) -> tuple[Entry, ...]:
    best, latest = best_verified(entries), entries[-MOST_VERSIONS:]
    if best is None or any(each is best for each in latest):
        return tuple(latest)
    return best, *latest[1:]


def _verdict_of(row: KernelResult, case: Case) -> Verdict:
    if any(each.verified is False for each in row.cases):
        return "wrong"
    if row.status not in MEASURED or fault(case):
        return "failed"
    return "verified" if case.verified else "unverified"


def _essentials(case: Case) -> Case:
    """What the history needs of a case."""
    first = fault(case) or next(iter(case.findings), None)
    in_source = (x for x in case.findings if x.advice and x.rule not in rules.CURED_BY_SIZES)
    second = next(in_source, first)
    return Case(
        case.id,
        case.status,
        case.reason,
        case.evidence,
        case.shape,
        case.tensors,
        case.grid,
        case.constexprs,
        case.config,
        reliable=case.reliable,
        shrunk=case.shrunk,
        launches=case.launches,
        cycles=case.cycles,
        work=case.work,
        findings=tuple(filter(None, [first] if second is first else [first, second])),
        spent=case.spent and replace(case.spent, distinct=()),
        config_settings=case.config_settings,
    )
