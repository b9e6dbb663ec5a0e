"""The cells and the legend of the table that has a row for each kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import (
    blocker,
    hottest_line,
    is_from_tables,
    table_case,
    why_shrunk,
)
from pytest_triton_sim.model import MEASURED, Case, CoreSummary, KernelResult, Report
from pytest_triton_sim.reports.phrases import percent, place

HEADINGS = ("kernel", "status", "cycles", "of bound", "gain", "Cube", "Vector", "hot line")
#: The columns that are left out if no row fills them.
_OPTIONAL = ("of bound", "gain", "Cube")

ESTIMATE = "~ is an estimate from the compiler's IR, not a measurement: confirm it on the simulator"
_ON_BOARD = "us is a median on the device, which shows busy pipes and no source lines"
_HEAVIEST = "x counts the launches at a kernel's heaviest shape; most time in all comes first"
_BOUND = "of bound: 100% is the fastest that the chip allows for this work, set by the part named"
_GAIN = "gain: the speed-up from the first fix below; rows are sorted by the share of time it saves"
_PIPES = {"MTE2": "loads", "MTE3": "stores", "MTE1": "feeds Cube", "FIXP": "stores Cube's results"}
_UNRELIABLE = "? rests on unreliable inputs or samples, and stays out of conclusions and baselines"
#: From this share of its cycles, Cube's waits are shown beside its top pipe.
_LARGE_WAITS = 0.2


@dataclass(frozen=True)
class Cells:
    """A row of the table, after its kernel and status."""

    cycles: str = ""
    bound: str = ""
    gain: str = ""
    cube: str = ""
    vector: str = ""
    hot_line: str = ""
    #: `hot_line` without its file, for a narrow terminal.
    brief_line: str = ""
    #: Whether `cube` shows a share of waits.
    waits: bool = False

    @property
    def texts(self) -> tuple[str, ...]:
        return self.cycles, self.bound, self.gain, self.cube, self.vector, self.hot_line


def is_timed_on_device(report: Report) -> bool:
    """Whether a report gives microseconds on a device, and not cycles."""
    return report.backend == "board"


def headings(report: Report) -> tuple[str, ...]:
    if is_timed_on_device(report):
        return tuple("time" if name == "cycles" else name for name in HEADINGS)
    return HEADINGS


def legend(rows: Sequence[KernelResult], with_pipes: bool = True) -> list[str]:
    """Explains each mark and column that these rows use."""
    cases = [case for case in map(table_case, rows) if case and case.status in MEASURED]
    tops = {core.top_pipe for case in cases for core in (case.cube, case.vector) if core}
    pipes = "".join(f"; {pipe} {does}" for pipe, does in _PIPES.items() if pipe in tops)
    shrunk = " or ".join(dict.fromkeys(why_shrunk(case) for case in cases if case.shrunk))
    lines = []
    if any(map(wording.is_estimate, cases)):
        lines.append(ESTIMATE)
    if any(case.evidence == "board" for case in cases):
        lines.append(_ON_BOARD)
    if any(is_from_tables(case) and case.launches > 1 for case in cases):
        lines.append(_HEAVIEST)
    if any(case.bound for case in cases):
        lines.append(_BOUND)
    if any(case.findings and case.findings[0].gain for case in cases):
        lines.append(_GAIN)
    if with_pipes and pipes:
        lines.append(f"Cube, Vector: the pipe that works most in each kind of core{pipes}")
    if any(not case.reliable for case in cases):
        lines.append(_UNRELIABLE)
    if shrunk:
        lines.append(f"* was shrunk {shrunk}, and satisfies no budget or baseline")
    return lines


def cells(row: KernelResult, terse: bool = False) -> Cells:
    """Words a kernel's line. `terse` cells are narrower."""
    case = table_case(row)
    if case is None or case.status not in MEASURED:
        found = blocker(case) if case else None
        full, brief = _hot_line(row, found.file, found.line) if found else ("", "")
        return Cells(hot_line=full, brief_line=brief)
    first = case.findings[0] if case.findings else None
    hot = first if first and first.file else hottest_line(case)
    mark = " (incl.)" if any(each.inclusive for each in case.hot_lines) else ""
    full, brief = _hot_line(row, hot.file, hot.line, mark) if hot else ("-", "-")
    cube = _top_pipe(case, case.cube)
    wait_share = case.cube.wait_share if case.cube else 0
    waits = wait_share >= _LARGE_WAITS
    if waits:
        cube += (" w" if terse else " waits ") + percent(case, wait_share)
    time = _time(case, terse)
    if not case.reliable:
        time += "?"
    if case.shrunk:
        time += "*"
    return Cells(
        cycles=time,
        bound=f"{percent(case, case.bound.fraction)} {case.bound.by}" if case.bound else "-",
        gain=wording.factor(case, first.gain) if first and first.gain else "-",
        cube=cube,
        vector=_top_pipe(case, case.vector),
        hot_line=full,
        brief_line=brief,
        waits=waits,
    )


def filled_columns(table: Sequence[Sequence[str]]) -> list[int]:
    """The positions of the columns to show."""
    return [
        position
        for position, name in enumerate(HEADINGS)
        if name not in _OPTIONAL or any(row[position] not in ("", "-") for row in table)
    ]


def _hot_line(
    row: KernelResult, file: str | None, line: int | None, mark: str = ""
) -> tuple[str, str]:
    """The place in full and in brief. A bare number would be read as a line of the row's file."""
    full = place(file, line, short=True) + mark
    if not file or not line:
        return full, full
    return full, f":{line}{mark}" if file == row.file or not row.line else "callee"


def _time(case: Case, terse: bool) -> str:
    if case.evidence != "board":
        return _rounded(case) if terse else wording.cycles(case)
    if is_from_tables(case) and case.launches > 1:
        return f"{wording.microseconds(case)} x{case.launches:,}"
    return wording.microseconds(case)


def _rounded(case: Case) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if case.cycles and case.cycles >= max(size, 10_000):
            return f"{wording.tilde(case)}{case.cycles / size:.1f}{unit}"
    return wording.cycles(case)


def _top_pipe(case: Case, core: CoreSummary | None) -> str:
    if core is None:
        return "-"
    pipe = core.pipes.get(core.top_pipe or "")
    if pipe is None:
        return "idle"
    return f"{core.top_pipe} {percent(case, pipe.share if pipe.busy is None else pipe.busy)}"
