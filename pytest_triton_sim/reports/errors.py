"""What `triton-sim compare` prints for an estimate beside a measurement."""

from __future__ import annotations

from tabulate import tabulate

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.gate.accuracy import Accuracy, KernelError
from pytest_triton_sim.reports import phrases
from pytest_triton_sim.reports.changes import wrapped
from pytest_triton_sim.reports.text import visible

_HEADINGS = ("kernel", "estimated", "measured", "error", "first finding")


def render(accuracy: Accuracy) -> list[str]:
    names = phrases.short_names([each.id for each in accuracy.kernels])
    chip, own = accuracy.soc or "an unknown chip", accuracy.estimated_soc
    lines = wrapped(f"estimates for {own} against the {accuracy.backend} back end on {chip}")
    if accuracy.soc and own and accuracy.soc.lower() != own.lower():
        lines += wrapped(f"the chips differ: estimate again with --triton-sim-soc={chip}")
    timed = sorted((e for e in accuracy.kernels if e.ratio), key=lambda each: -each.factor)
    if timed:
        table = [[visible(names[each.id]), *_cells(each)] for each in timed]
        aligned = ("left", "right", "right", "right")
        lines += [
            "",
            *tabulate(table, _HEADINGS, colalign=aligned, disable_numparse=True).split("\n"),
        ]
    if noted := [each for each in accuracy.kernels if each.note]:
        lines.append("")
    for each in noted:
        lines += wrapped(f"{names[each.id]}: {each.note}")
    if any(each.is_other_launch for each in noted):
        lines += wrapped("To get the same launches, give both runs one --triton-sim-shapes.")
    if accuracy.median_error is None:
        return [*lines, "", "no launch is in both reports"]
    near = sum(each.factor <= 2 for each in timed)
    summary = f"the median error of {wording.count(len(timed), 'case')} is"
    return [*lines, "", f"{summary} {accuracy.median_error:.2f}x; {near} within 2x"]


def _cells(error: KernelError) -> list[str]:
    digits = 1 if error.unit == "us" else 0
    guess, truth = (
        f"{it or 0:,.{digits}f} {error.unit}" for it in (error.estimated, error.measured)
    )
    rules = dict.fromkeys(rule or "none" for rule in (error.estimated_rule, error.measured_rule))
    return [f"~{guess}", truth, f"{error.percent:+.1f}%", visible(", but measured ".join(rules))]
