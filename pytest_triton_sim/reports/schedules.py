"""Words what the tuner found for a case."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.model import Case, SameJob, Schedule, Tuned
from pytest_triton_sim.reports import phrases

_SAME_JOB: dict[SameJob, str] = {
    "whole": "it moves the same elements, and gives the same values in all of them",
    "sample": "it moves the same elements, and gives the same values in a sample of them",
    "traffic": "it has the same traffic to each tensor",
}
#: A smaller gain is not worth an edit.
_LEAST_GAIN = 1.02
_TOOLS = {"simulator": "in the simulator", "board": "on the device"}


def is_worthwhile(tuned: Tuned) -> bool:
    return tuned.gain is None or tuned.gain >= _LEAST_GAIN


def lines(case: Case, tuned: Tuned) -> Iterator[str]:
    tilde = phrases.tilde(tuned.evidence)
    if tuned.same_job == "unchanged":
        yield f"nothing faster than its own settings, at {_cycles(tuned)}"
    elif not is_worthwhile(tuned):
        yield f"no gain worth a change: at best {wording.cycles(case)} -> {_cycles(tuned)}"
    else:
        before = f"{wording.cycles(case)} -> " if tuned.gain else ""
        gain = f"{tilde}{tuned.gain:,.2f}x faster" if tuned.gain else "where its own gave no time"
        bound = f", {tilde}{tuned.fraction:.0%} of its bound" if tuned.fraction else ""
        yield f"{before}{_cycles(tuned)}, {gain}{bound}"
        yield f"with {', '.join(_changes(case, tuned))}"
        others = f" and {wording.count(tuned.other_shapes, 'other')}" if tuned.other_shapes else ""
        yield f"same job at this shape{others}: {_SAME_JOB[tuned.same_job]}"
    tool = _TOOLS.get(tuned.evidence)
    confirmed = f"; the best were timed {tool}" if tool else "; all are estimates"
    yield f"searched in {tuned.compiles} of at most {tuned.max_compiles} compiles{confirmed}"
    yield from tuned.notes


def configs(tuned: Tuned) -> tuple[str, ...]:
    """The lines of a list for `triton.autotune`. Schedules that differ only in grid share one."""
    distinct = {repr(each.settings): each for each in reversed((tuned, *tuned.others))}
    if not is_worthwhile(tuned) or not tuned.settings:
        return ()
    entries = (
        f"    triton.Config({each.settings!r}),  # grid {_grid(each.grid)}, {_cycles(each)}"
        for each in sorted(distinct.values(), key=lambda each: each.cycles)
    )
    listing, needs = ("configs = [", *entries, "]"), tuned.autotuning
    if needs is None:
        return listing
    restore = f"restore_value={list(needs.restore_value)!r}"
    remarks = []
    if needs.restore_value:
        remarks.append(f"# The kernel updates its inputs, so triton.autotune needs {restore}.")
    if not needs.grid_follows:
        remarks.append(
            "# Your grid is fixed. Launch with one config and its grid, or compute it from meta."
        )
        return *remarks, *listing
    options = ", ".join([f"key={list(needs.key)!r}", *([restore] if needs.restore_value else [])])
    return *remarks, *listing, f"@triton.autotune(configs, {options})"


def _changes(case: Case, tuned: Tuned) -> Iterator[str]:
    for name, value in tuned.settings.items():
        before = case.constexprs.get(name, value)
        yield f"{name}={value}" if before == value else f"{name}={value} (was {before})"
    grid = f"grid {_grid(tuned.grid)}"
    yield grid if case.grid == tuned.grid else f"{grid} (was {_grid(case.grid)})"


def _cycles(schedule: Schedule) -> str:
    return f"{phrases.tilde(schedule.evidence)}{schedule.cycles:,} cycles"


def _grid(grid: tuple[int, ...]) -> str:
    used = max((axis for axis, size in enumerate(grid) if size > 1), default=0)
    return "x".join(map(str, grid[: used + 1]))
