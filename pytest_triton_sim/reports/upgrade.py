"""Brings a report of an earlier release up to date, so that all other code sees one form.

Each step fills in what follows from the report itself, and leaves a current report as it is.
Nothing is guessed. Above all, the first release recorded neither a test's parameters nor the sum
of a driver's launches. Its cases keep `driver` and `spent` empty, like those read from a capture.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TypeVar

from pytest_triton_sim.diagnosis import configs, sentences
from pytest_triton_sim.model import Case, Config, Finding, HotLine, KernelResult, LaunchCost, Report

_Configured = TypeVar("_Configured", Case, LaunchCost)

#: In a config's label, a comma that may begin the next setting.
_SEPARATOR = re.compile(r", (?=\w+=)")
_HEAD = re.compile(r"(def|for|while)\b")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


def upgrade(report: Report) -> Report:
    """Return the report in the present form. Its autotune configs must be listed side by side."""
    baseline = report.baseline
    if baseline is not None:
        kernels = (
            replace(kernel, cases=tuple(map(_upgrade_case, kernel.cases)))
            for kernel in baseline.kernels
        )
        baseline = replace(baseline, kernels=tuple(kernels))
    return replace(
        report,
        toolchain=_add_model_version(report),
        kernels=tuple(map(_upgrade_row, report.kernels)),
        baseline=baseline,
    )


def _add_model_version(report: Report) -> dict[str, str]:
    """The first release estimated with version 1 of the model, and did not say so."""
    # The toolchain is empty if the run stopped before it had a back end.
    if report.backend == "offline" and report.toolchain and "model" not in report.toolchain:
        return report.toolchain | {"model": "1"}
    return report.toolchain


def _upgrade_row(row: KernelResult) -> KernelResult:
    cases = tuple(map(_upgrade_case, row.cases))
    return replace(row, cases=cases, uncompared=row.uncompared or _list_uncompared(row))


def _list_uncompared(row: KernelResult) -> tuple[str, ...]:
    """The first release said only in each case that a baseline's figure was not compared."""
    notes = []
    for case in configs.nest(row.cases):  # Only a launch's best config is held to the baseline.
        change = case.baseline
        if change is not None and change.cycles is not None and change.percent is None:
            notes.append(change.note)
    return tuple(notes)


def _upgrade_case(case: Case) -> Case:
    case = _add_compared_cycles(_add_config_settings(_add_numbered_from(case)))
    case = replace(
        case,
        hot_lines=tuple(map(_add_is_head, case.hot_lines)),
        findings=tuple(map(_add_verbatim, case.findings)),
    )
    if case.spent is None:
        return case
    distinct = tuple(map(_add_config_settings, case.spent.distinct))
    return replace(case, spent=replace(case.spent, distinct=distinct))


def _add_is_head(line: HotLine) -> HotLine:
    """The first two releases kept only the text of a line."""
    return replace(line, is_head=True) if _HEAD.match(line.text) else line


def _add_verbatim(finding: Finding) -> Finding:
    """The first two releases did not mark a hook's findings, and had other words for some."""
    if sentences.message(finding) == finding.message:
        return finding
    return replace(finding, verbatim=True)


def _add_numbered_from(case: Case) -> Case:
    """The first two releases told the cases of one run apart only by a `#2` in their ids."""
    numbered = re.fullmatch(r"(.*)#\d+", case.id, re.DOTALL)
    if numbered is None or case.numbered_from is not None:
        return case
    return replace(case, numbered_from=numbered[1])


def _add_compared_cycles(case: Case) -> Case:
    """The first release always compared one launch with one launch."""
    change = case.baseline
    if change is None or change.percent is None or change.before is not None:
        return case
    return replace(case, baseline=replace(change, before=change.cycles, now=case.cycles))


def _add_config_settings(launch: _Configured) -> _Configured:
    """The first two releases kept only the label of an autotune config."""
    if launch.config is None or launch.config_settings is not None:
        return launch
    return replace(launch, config_settings=_split_label(launch.config))


def _split_label(label: str) -> Config:
    """Read a label such as `TILE=(16, 32), num_warps=4`. The label `default` sets nothing."""
    settings: list[str] = []
    for piece in _SEPARATOR.split(label):
        if settings and _has_open_bracket(settings[-1]):
            settings[-1] += f", {piece}"  # The comma is inside a value, as in `Tile(m=1, n=2)`.
        else:
            settings.append(piece)
    pairs = (setting.partition("=") for setting in settings)
    return {name: value for name, equals, value in pairs if equals}


def _has_open_bracket(text: str) -> bool:
    bare = _QUOTED.sub("", text)
    return sum(map(bare.count, "([{")) > sum(map(bare.count, ")]}"))
