"""What every format says first and last: the header, the coverage table and the verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import (
    blocker,
    fault,
    hottest_line,
    is_from_tables,
    leading_case,
    microseconds_in_all,
    why_shrunk,
)
from pytest_triton_sim.diagnosis.totals import stakes
from pytest_triton_sim.gate.verdict import coverage
from pytest_triton_sim.model import (
    MEASURED,
    OUTSIDE_TOTAL,
    WORST_FIRST,
    Case,
    CoreSummary,
    KernelResult,
    Report,
)

HEADINGS = ("kernel", "status", "cycles", "of bound", "gain", "Cube", "Vector", "hot line")
ESTIMATE = "~ is an estimate from the compiler's IR, not a measurement: confirm it on the simulator"

_ON_BOARD = "us is a median on the device, which shows busy pipes and no source lines"
_HEAVIEST = "x counts the launches at a kernel's heaviest shape; most time in all comes first"
_BOUND = "of bound: 100% is the fastest that the chip allows for this work, set by the part named"
_GAIN = "gain: the speed-up from the first fix below; what wins its driver most comes first"
_PIPES = {"MTE2": "loads", "MTE3": "stores", "MTE1": "feeds Cube", "FIXP": "stores Cube's results"}
_LARGE_WAITS = 0.2


@dataclass(frozen=True)
class Cells:
    """A row of the coverage table, after its kernel and status.

    `brief_line` is `hot_line` without its file, and `waits` whether `cube` shows a wait share.
    """

    cycles: str = ""
    bound: str = ""
    gain: str = ""
    cube: str = ""
    vector: str = ""
    hot_line: str = ""
    brief_line: str = ""
    waits: bool = False

    @property
    def texts(self) -> tuple[str, ...]:
        return self.cycles, self.bound, self.gain, self.cube, self.vector, self.hot_line


def header(report: Report) -> str:
    tools = (
        f"{version}'s defaults" if name == "defaults" else f"{name} {version}"
        for name, version in report.toolchain.items()
    )
    return ", ".join([f"{report.backend} back end", report.soc or "chip unknown", *tools])


def headings(report: Report) -> tuple[str, ...]:
    """The table's headings. A device's times are in microseconds."""
    is_timed = report.backend == "board"
    return tuple("time" if is_timed and name == "cycles" else name for name in HEADINGS)


def legend(rows: Sequence[KernelResult], with_pipes: bool = True) -> list[str]:
    cases = [case for row in rows if (case := leading_case(row)) and case.status in MEASURED]
    tops = {core.top_pipe for case in cases for core in (case.cube, case.vector) if core}
    pipes = "".join(f"; {pipe} {does}" for pipe, does in _PIPES.items() if pipe in tops)
    shrunk = " or ".join({why_shrunk(case): None for case in cases if case.shrunk})
    marks = {
        ESTIMATE: any(map(wording.is_estimate, cases)),
        _ON_BOARD: any(case.evidence == "board" for case in cases),
        _HEAVIEST: any(is_from_tables(case) and case.launches > 1 for case in cases),
        _BOUND: any(case.bound for case in cases),
        _GAIN: any(case.findings and case.findings[0].gain for case in cases),
        f"Cube, Vector: the pipe that works most in each kind of core{pipes}": with_pipes
        and bool(pipes),
        "? rests on unreliable inputs or samples, and stays out of conclusions and baselines": (
            any(not case.reliable for case in cases)
        ),
        f"* was shrunk {shrunk}, and satisfies no budget or baseline": bool(shrunk),
    }
    return [meaning for meaning, used in marks.items() if used]


def verdict(report: Report) -> str:
    gate = report.gate
    measured = f"{gate.profiled + gate.estimated} of {wording.count(gate.total, 'kernel')} measured"
    required = "" if gate.fail_under is None else f", {gate.fail_under:g}% required"
    outcome = "passed" if gate.passed else "FAILED"
    parts = [f"gate {outcome}: {measured} ({coverage(gate)}{required})"]
    if report.baseline or gate.compared or gate.uncompared or gate.new:
        rest = {
            "not compared": gate.uncompared,
            "new": gate.new,
            "not selected": gate.unselected,
            "vanished": len(report.vanished),
        }
        counts = "".join(f", {number:,} {what}" for what, number in rest.items() if number)
        parts.append(f"baseline: {gate.compared:,} compared{counts}")
    if report.budgets_off:
        parts.append(f"{wording.count(len(report.budgets_off), 'budget')} switched off")
    return "; ".join(parts)


def status_counts(rows: Sequence[KernelResult]) -> str:
    statuses = Counter(row.status for row in rows)
    return ", ".join(f"{statuses[status]} {status}" for status in WORST_FIRST if statuses[status])


def drivers(report: Report) -> str | None:
    if not report.drivers.ran:
        return (
            "No driver ran." if any(r.status == "not-triggered" for r in report.kernels) else None
        )
    ran = f"Tests ran only as drivers: {len(report.drivers.ran):,} ran on"
    ran += " the NPU" if report.drivers.device else " the CPU stand-in"
    if judged := [row for row in report.kernels if any(case.verification for case in row.cases)]:
        right = sum(all(c.verified for c in row.cases if c.verification) for row in judged)
        wrong = sum(any(case.verified is False for case in row.cases) for row in judged)
        how = "their own results" if report.drivers.device else "interpreted launches"
        counts = f"{right:,} verified, {wrong:,} wrong, {len(judged) - right - wrong:,} not judged"
        return f"{ran}. Kernels, by {how}: {counts}."
    if report.drivers.device:
        return f"{ran}."
    return f"{ran}, where their assertions are not judged."


def kept_files(report: Report) -> str | None:
    """Which files the drivers would have changed, if any."""
    if not (paths := report.drivers.kept_files):
        return None
    return f"Drivers' writes were discarded, and left these as they were: {wording.some(paths, 5)}"


def unchecked(report: Report) -> str | None:
    """How many of the drivers' variants no case stands for, if there are any."""
    if not (rows := [row for row in report.kernels if row.unchecked]):
        return None
    names = labels([row.id for row in report.kernels])
    most_first = sorted(rows, key=lambda row: -row.unchecked)
    some = wording.some([f"{names[row.id]} ({row.unchecked:,})" for row in most_first], 3)
    fix = "--triton-sim-shapes=all checks each that runs, for kernels without a marker"
    variants = wording.count(sum(row.unchecked for row in rows), "test variant")
    return f"{variants} unchecked: {some}. {fix}."


def labels(ids: Sequence[str]) -> dict[str, str]:
    """For each kernel id, its name with as much of its path as tells it from its namesakes."""
    namesakes = defaultdict(list)
    for kernel in ids:
        file, _, name = kernel.rpartition("::")
        namesakes[name].append((kernel, file.split("/")))
    shown = {}
    for name, group in namesakes.items():
        depth = 1
        while len({tuple(parts[-depth:]) for _, parts in group}) < len(group) and any(
            len(parts) > depth for _, parts in group
        ):
            depth += 1
        for kernel, parts in group:
            shown[kernel] = name if len(group) == 1 else f"{'/'.join(parts[-depth:])}::{name}"
    return shown


def in_trouble(row: KernelResult) -> bool:
    return bool(row.failures) or row.status not in (*MEASURED, *OUTSIDE_TOTAL)


def by_urgency(rows: Sequence[KernelResult]) -> list[KernelResult]:
    """The rows in order: trouble, then by what there is to win, then the rest."""
    to_win = stakes(rows)

    def urgency(row: KernelResult) -> tuple[float, ...]:
        case = leading_case(row)
        if in_trouble(row) or row.status not in MEASURED or case is None:
            is_blocked = bool(case and blocker(case))
            status = WORST_FIRST.index(row.status)
            return (0 if in_trouble(row) else 2, not row.failures, status, not is_blocked)
        if is_from_tables(case):
            return (1, -microseconds_in_all(*row.cases))
        return (1, not case.reliable, not fault(case), -to_win[row.id, case.id])

    return sorted(rows, key=urgency)


def shortlist(
    rows: Sequence[KernelResult], limit: int | None
) -> tuple[list[KernelResult], list[KernelResult]]:
    """The rows to show and those to leave out. Trouble never crowds out every measurement."""
    ordered = by_urgency(rows)
    if limit is None or len(rows) <= limit:
        return ordered, []
    trouble = [row for row in ordered if in_trouble(row)]
    others = [row for row in ordered if not in_trouble(row)]
    room = limit - min(limit // 2, sum(row.status in MEASURED for row in others))
    rest = limit - len(trouble[:room])
    return trouble[:room] + others[:rest], trouble[room:] + others[rest:]


def cells(row: KernelResult, terse: bool = False) -> Cells:
    case = leading_case(row)
    if case is None or case.status not in MEASURED:
        found = blocker(case) if case else None
        full, brief = _hot_line(row, found.file, found.line) if found else ("", "")
        return Cells(hot_line=full, brief_line=brief)
    first = next(iter(case.findings), None)
    hot = first if first and first.file else hottest_line(case)
    mark = " (incl.)" * any(each.inclusive for each in case.hot_lines)
    cube = _top_pipe(case, case.cube)
    wait_share = case.cube.wait_share if case.cube else 0
    if waits := wait_share >= _LARGE_WAITS:
        cube += (" w" if terse else " waits ") + percent(case, wait_share)
    return Cells(
        _time(case, terse) + "?" * (not case.reliable) + "*" * case.shrunk,
        f"{percent(case, case.bound.fraction)} {case.bound.by}" if case.bound else "-",
        wording.factor(case, first.gain) if first and first.gain else "-",
        cube,
        _top_pipe(case, case.vector),
        *(_hot_line(row, hot.file, hot.line, mark) if hot else ("-", "-")),
        waits,
    )


def filled_columns(table: Sequence[Sequence[str]]) -> list[int]:
    """The numbers of the columns to show. The bound, the gain and Cube go if no row has them."""
    optional = [HEADINGS.index(name) for name in ("of bound", "gain", "Cube")]
    return [
        at
        for at in range(len(HEADINGS))
        if at not in optional or any(row[at] not in ("", "-") for row in table)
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
    is_repeated = is_from_tables(case) and case.launches > 1
    return wording.microseconds(case) + f" x{case.launches:,}" * is_repeated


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


def bound(case: Case) -> str:
    """The bound in words, or nothing if it is not known."""
    if (least := case.bound) is None:
        return ""
    cycles = f"{wording.tilde(case)}{least.cycles:,} cycles"
    return f"{cycles}, set by {least.by}: it runs at {percent(case, least.fraction)} of that speed"


def busy_pipes(case: Case, core: CoreSummary) -> str:
    """Each pipe's part of the core's time, busiest first. Empty where that is not known."""
    busy = Counter({name: pipe.busy or 0 for name, pipe in core.pipes.items()})
    return pipe_shares(case, dict(busy.most_common()))


def pipe_shares(case: Case, shares: Mapping[str, float]) -> str:
    """Lists pipes with their percentages, but for those that round to nothing."""
    return ", ".join(f"{k} {percent(case, part)}" for k, part in shares.items() if part >= 0.005)


def percent(case: Case, share: float) -> str:
    return wording.tilde(case) + (f"{share:.1%}" if 0 < share < 0.005 else f"{share:.0%}")


def place(file: str | None, line: int | None, short: bool = False) -> str:
    if not file:
        return ""
    return (file.rpartition("/")[2] if short else file) + (f":{line}" if line else "")
