"""Words the names, places and figures that several parts of a report show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.sentences import size
from pytest_triton_sim.model import Case, CoreSummary, Evidence, HandOff, HotLine, Report
from pytest_triton_sim.reports.limits import LIMITS


def kernel_names(report: Report) -> dict[str, str]:
    return short_names([row.id for row in report.kernels])


def short_names(ids: Sequence[str]) -> dict[str, str]:
    """For each kernel id, its name with as much of its path as tells it from its namesakes."""
    namesakes: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for kernel in ids:
        file, _, name = kernel.rpartition("::")
        namesakes[name][kernel] = file.split("/")
    shown = {}
    for name, paths in namesakes.items():
        depth = _depth_that_differs(list(paths.values()))
        for kernel, parts in paths.items():
            shown[kernel] = name if len(paths) == 1 else f"{'/'.join(parts[-depth:])}::{name}"
    return shown


def _depth_that_differs(paths: list[list[str]]) -> int:
    """How many of their last parts tell these paths apart."""
    deepest = max(map(len, paths))
    for depth in range(1, deepest):
        if len({tuple(parts[-depth:]) for parts in paths}) == len(paths):
            return depth
    return deepest


def flags(case: Case) -> list[str]:
    """The words that warn of a case's figures."""
    words = []
    if not case.reliable:
        words.append("unreliable")
    if case.shrunk:
        words.append("shrunk")
    return words


def reason_lines(reason: str, full: bool) -> tuple[str, ...]:
    lines = [line for line in reason.split("\n") if line.strip()]
    return tuple(lines if full else first_lines(lines, LIMITS.reason_lines))


def first_lines(lines: list[str], limit: int) -> list[str]:
    """Cuts a list of lines to `limit`, and says how many more there are."""
    if len(lines) <= limit + 1:
        return lines
    return [*lines[:limit], f"... and {len(lines) - limit} more lines"]


def attempts(case: Case) -> Iterator[str]:
    """A line for each try that gave no profile."""
    for attempt in case.attempts:
        shape = wording.assignments(attempt.shape)
        tried = ", ".join(filter(None, [shape, attempt.config]))
        reason = (attempt.reason or attempt.status).partition("\n")[0]
        if tried or not case.reason:  # Else the case's reason tells of it.
            yield f"tried {tried or 'as recorded'}: {reason}"


def bound(case: Case) -> str:
    """The bound in words, or nothing if it is not known."""
    least = case.bound
    if least is None:
        return ""
    cycles = f"{wording.tilde(case)}{least.cycles:,} cycles"
    return f"{cycles}, set by {least.by}: it runs at {percent(case, least.fraction)} of that speed"


def busy_pipes(case: Case, core: CoreSummary) -> str:
    """Each pipe's part of the core's time, busiest first. It is empty where that is not known."""
    busy = Counter({name: pipe.busy or 0 for name, pipe in core.pipes.items()})
    return pipe_shares(case, dict(busy.most_common()))


def line_pipes(case: Case, hot: HotLine) -> str:
    """Each pipe's part of a line's cycles. It is empty where that is not known."""
    if len(hot.pipes) == 1:
        return f"on {next(iter(hot.pipes))}"
    whole = max(sum(hot.pipes.values()), 1)
    return pipe_shares(case, {name: cycles / whole for name, cycles in hot.pipes.items()})


def timeline(case: Case, core: CoreSummary) -> str:
    """Says how to read a core's pipes over time, and which time they do not show."""
    text, axis, mark = "time runs to the right", core.axis, wording.tilde(case)
    skipped = "rounds and programs that are left out"
    if axis and axis.left_out:
        text += (
            f", and jumps in the grey: that stands for {mark}{axis.left_out:,.1f} us of {skipped}"
        )
    elif any("-" in pipe.activity for pipe in core.pipes.values()):
        text += f"; grey stands for {skipped}"
    if axis and axis.microseconds and case.microseconds and wording.is_estimate(case):
        rest = max(case.microseconds - axis.microseconds[-1], 0)
        text += (
            "; each program is drawn as if alone, and launching and sharing the chip "
            f"adds {mark}{rest:,.1f} us"
        )
    return text


def pipe_shares(case: Case, shares: Mapping[str, float]) -> str:
    """Lists pipes with their percentages, and leaves out those that round to nothing."""
    return ", ".join(f"{k} {percent(case, part)}" for k, part in shares.items() if part >= 0.005)


def percent(case: Case, share: float) -> str:
    if 0 < share < 0.0005:
        return f"under {wording.tilde(case)}0.1%"
    return wording.tilde(case) + (f"{share:.1%}" if 0 < share < 0.005 else f"{share:.0%}")


def tilde(evidence: Evidence | None) -> str:
    """The mark that stands before an estimated figure."""
    return "~" if evidence == "estimate" else ""


def place(file: str | None, line: int | None, short: bool = False) -> str:
    """Spells `file:line`. The `short` form leaves out the folders."""
    if not file:
        return ""
    name = file.rpartition("/")[2] if short else file
    return f"{name}:{line}" if line else name


def hand_off(each: HandOff) -> str:
    """Which line's tile goes where, what that costs a program, and whether it need not."""
    source, target = ("Cube", "Vector") if each.source == "cube" else ("Vector", "Cube")
    text = (
        f"{size(each.size)} from {source} at {place(each.file, each.line, short=True)} to {target}"
    )
    if each.to_line and each.to_file == each.file:
        text += f" at line {each.to_line}"
    elif each.to_line:
        text += f" at {place(each.to_file, each.to_line, short=True)}"
    text += f", ~{each.cycles:,} cycles" + (f" x {each.times:,}" if each.times > 1 else "")
    return f"{text}; avoidable, as it is only a {each.avoidable}" if each.avoidable else text
