"""What `triton-sim compare` prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from tabulate import tabulate

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.gate.difference import (
    ChangeKind,
    Difference,
    KernelChange,
    LineChange,
    OperatorDifference,
    Side,
)
from pytest_triton_sim.reports import operator_changes, table
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.text import clip, visible, wrap

_WIDTH = 100
_ORDER: tuple[ChangeKind, ...] = get_args(ChangeKind)


def render(difference: Difference) -> list[str]:
    lines = wrapped(f"{difference.backend} back end, {difference.soc or 'chip unknown'}")
    if any(_tilde(each.before) or _tilde(each.after) for each in difference.kernels):
        lines.append(table.ESTIMATE)
    old, new = difference.toolchain_before, difference.toolchain_after
    for tool in {**old, **new}:
        if old.get(tool) != new.get(tool):
            versions = f"{old.get(tool, 'absent')} -> {new.get(tool, 'absent')}"
            lines += wrapped(f"the toolchain changed too: {tool} {versions}")
    lines += _operators(difference.operators)
    cases = Counter(each.id for each in difference.kernels)
    ordered = sorted(
        difference.kernels, key=lambda each: (_ORDER.index(each.outcome), -abs(each.percent or 0))
    )
    for each in ordered:
        if not _fits_one_line(each):
            lines += ["", *_entry(each, _title(each, cases[each.id] > 1))]
    if quiet := [each for each in ordered if _fits_one_line(each)]:
        lines.append("")
        unchanged = Counter(each.id for each in quiet if each.outcome == "unchanged")
        many = {id: count for id, count in unchanged.items() if count > LIMITS.listed_lines}
        for each in quiet:
            if each.outcome != "unchanged" or each.id not in many:
                lines += wrapped(f"{_title(each, cases[each.id] > 1)}: {_headline(each)}")
        for id, count in many.items():
            lines += wrapped(f"{id}: {count:,} cases unchanged")
    others: dict[str, list[KernelChange]] = {}
    for each in difference.other_cases:
        others.setdefault(each.id, []).append(each)
    if others:
        lines.append("")
    for id, own in others.items():
        lines += wrapped(f"{id}, other variants: {_tally(own)}")
    lines += ["", _tally([*ordered, *difference.other_cases]) or "no kernels"]
    if changed := list(filter(operator_changes.is_more_than_a_kernel, difference.operators)):
        lines.append(f"operators that changed: {_outcomes(changed)}")
    return lines


def _operators(changes: Sequence[OperatorDifference]) -> Iterator[str]:
    """Yields each changed operator's largest call with its steps, and a count of the others."""
    by_id: dict[str, list[OperatorDifference]] = {}
    for change in filter(operator_changes.is_more_than_a_kernel, changes):
        by_id.setdefault(change.id, []).append(change)
    for first, *others in by_id.values():
        tilde = "~" if first.evidence in ("estimate", "mixed") else ""
        name = f"{first.id}, formerly {first.was}" if first.was else first.id
        yield ""
        yield from wrapped(f"operator {name}: {operator_changes.headline(first, tilde)}")
        for line in operator_changes.steps(first, tilde):
            yield from wrapped(line, "  ")
        if others:
            tally = _outcomes(others)
            yield from wrapped(f"that is in {first.driver}; in other variants: {tally}", "  ")


def _outcomes(changes: Sequence[KernelChange | OperatorDifference]) -> str:
    outcomes = Counter(sorted((each.outcome for each in changes), key=_ORDER.index))
    return ", ".join(f"{n} {outcome}" for outcome, n in outcomes.items())


def _tally(changes: Sequence[KernelChange]) -> str:
    tally = _outcomes(changes)
    flagged = sum(bool(each.flags) for each in changes)
    return f"{tally}; {flagged} flagged" if flagged else tally


def _fits_one_line(change: KernelChange) -> bool:
    return change.outcome not in ("slower", "faster") and not (
        change.bottleneck_moved or change.lines or change.flags
    )


def _title(change: KernelChange, one_of_several: bool) -> str:
    side = change.after or change.before
    name = f"{change.id}, formerly {change.was}" if change.was else change.id
    return name + (f" ({side.shape or side.case})" if one_of_several and side else "")


def _headline(change: KernelChange) -> str:
    if change.moved and change.percent is None:
        return "other steps of its operator do its work"
    sides = [_figure(side) for side in (change.before, change.after) if side]
    figures = " -> ".join(dict.fromkeys(sides))
    if change.percent:
        return f"{figures} ({wording.trend(change.percent, _tilde(change.after), change.spread)})"
    if change.outcome == "not-compared":
        return f"not compared, {change.note}" + (f"; {figures}" if len(set(sides)) > 1 else "")
    return f"{change.outcome}, {figures}"


def _figure(side: Side) -> str:
    if side.compared not in (None, side.cycles):
        return f"{_tilde(side)}{side.compared:,} cycles in {side.launches:,} launches"
    return side.status if side.cycles is None else f"{_tilde(side)}{side.cycles:,} cycles"


def _entry(change: KernelChange, title: str) -> Iterator[str]:
    yield from wrapped(f"{title}: {_headline(change)}")
    before, after = change.before, change.after
    if before is None or after is None:
        return
    for flag in change.flags:
        yield from wrapped(f"FLAGGED: {flag.message}", "  ")
    if change.moved:
        yield f"  {wording.MOVED}"
    if work := _work(before, after):
        yield from wrapped(work, "  ")
    if after.verified:
        yield "  verified before and after" if before.verified else "  verified"
    if change.bottleneck_moved:
        yield "  the bottleneck moved"
        yield from wrapped(f"from {_bottleneck(before)}", "    ")
        yield from wrapped(f"to   {_bottleneck(after)}", "    ")
    else:
        yield from wrapped(f"the bottleneck did not move: {_bottleneck(after)}", "  ")
    if before.config != after.config:
        yield from wrapped(f"config: {before.config} -> {after.config}", "  ")
    if change.lines:
        listing = tabulate(
            [_line(line, _tilde(after)) for line in change.lines[: LIMITS.changed_lines]],
            ("summed cycles", "core", "line", ""),
            "plain",
            colalign=("right",),
            disable_numparse=True,
        )
        yield from (clip(f"  {line}".rstrip(), _WIDTH) for line in listing.split("\n"))
    if len(change.lines) > LIMITS.changed_lines:
        yield f"  ... and {len(change.lines) - LIMITS.changed_lines} more (see --json)"


def _work(before: Side, after: Side) -> str:
    """What the launch shown does, before and after."""
    if before.work is None or after.work is None:
        return ""
    old, new = map(wording.work_counts, (before.work, after.work))
    is_sampled = any(each.blocks_walked < each.blocks for each in (before.work, after.work))
    about = "~" if is_sampled else ""
    parts = []
    for what in ("bytes read", "bytes written", "MACs", "vector elements"):
        if old[what] or new[what]:
            numbers = [f"{about}{number:,}" for number in dict.fromkeys((old[what], new[what]))]
            parts.append(f"{' -> '.join(numbers)} {what}")
    each = " of one launch" if max(before.launches, after.launches) > 1 else ""
    return f"work{each}: {', '.join(parts)}" if parts else ""


def _bottleneck(side: Side) -> str:
    rule = side.finding.rule if side.finding else "no finding"
    suspected = "suspected " if side.finding and _tilde(side) else ""
    cores = (("Cube", side.cube_pipe), ("Vector", side.vector_pipe))
    pipes = ", ".join(f"{pipe} on {core}" for core, pipe in cores if pipe)
    return suspected + rule + (f" ({pipes})" if pipes else "")


def _line(line: LineChange, tilde: str) -> list[str]:
    numbers = ",".join(map(str, line.lines_after or line.lines_before))
    place = f"{line.file.rpartition('/')[2]}:{numbers}"
    if not (line.lines_before and line.lines_after):
        place += " new" if line.after else " gone"
    gain = (
        f"{'up' if line.after > line.before else 'down'} {tilde}{abs(line.after - line.before):,}"
    )
    return [gain, line.core.title(), visible(place), visible(line.text)]


def _tilde(side: Side | None) -> str:
    return "~" if side and side.status == "estimated" else ""


def wrapped(text: str, indent: str = "") -> list[str]:
    return wrap(visible(text), _WIDTH, indent, hang="    ")
