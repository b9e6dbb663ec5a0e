"""Puts a launch's hazards among its findings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.diagnose import Diagnosis, Locate, located
from pytest_triton_sim.model import Checked, EmptyStorage, Finding, Hazard, Spot

#: Gives the file and the line of a statement.
PlaceOf = Callable[[Spot], tuple[str, int]]


def with_hazards(
    diagnosis: Diagnosis,
    checked: Checked | None,
    empties: Sequence[EmptyStorage],
    place_of: PlaceOf,
    locate: Locate,
) -> Diagnosis:
    """The diagnosis with its hazards first.

    A read outside a storage in the compiler's IR is a `masked-read` only if the source is known to
    stay inside. A launch with a hazard is not `near-limit`, as it has a next step.
    """
    hazards = checked.hazards if checked else ()
    dropped = {"near-limit"} if hazards else set()
    if not checked or any(each.rule in rules.STRAYS for each in hazards):
        dropped.add("masked-read")
    found = [located(_finding(each, empties, place_of, locate), locate) for each in hazards]
    others = (each for each in diagnosis.findings if each.rule not in dropped)
    return replace(diagnosis, findings=(*found, *others))


def _finding(
    hazard: Hazard, empties: Sequence[EmptyStorage], place_of: PlaceOf, locate: Locate
) -> Finding:
    figures = dict(hazard.figures)
    if hazard.other:
        file, line = place_of(hazard.other)
        figures |= {"other_file": locate(file, line).file, "other_line": line}
    storage = figures.pop("storage", None)
    for empty in empties:
        if empty.storage == storage and empty.file and empty.line:
            figures |= {"empty_file": locate(empty.file, empty.line).file, "empty_line": empty.line}
    value = float(figures.pop("bytes", 1))
    return Finding(hazard.rule, value, 0, *place_of(hazard.spot), figures=figures)
