"""Words a finding from its figures: what was seen, and what to try."""

from __future__ import annotations

import re
import string
from dataclasses import replace
from typing import Any

from pytest_triton_sim.diagnosis import points
from pytest_triton_sim.diagnosis.templates import TEMPLATES
from pytest_triton_sim.model import Finding

#: The source's words for Vector's instructions.
_OPERATIONS = {
    "division": "VDIV VREC",
    "exp": "VEXP",
    "log": "VLN",
    "square roots": "VSQRT VRSQRT",
    "multiplies": "VMUL VMULS",
    "adds": "VADD VADDS",
    "absolute values": "VABS",
    "subtractions": "VSUB",
    "min and max": "VMAX VMIN VMAXS VMINS VRELU",
    "reductions": "VCADD VCMAX",
    "comparisons": "VCMPV",
    "selects": "VSEL MOVEMASK",
    "type conversions": "VCONV",
    "broadcasts": "VBRCB VCOPY MOVEV",
    "transposes": "VNCHWCONV",
    "shuffles": "VGATHER VREDUCEV2",
    "sorting": "VBS32 VMS4V2",
    "bit operations": "VAND VOR VNOT VSHL VSHR",
}
_NAMES = {instr: name for name, instrs in _OPERATIONS.items() for instr in instrs.split()}


class _Formatter(string.Formatter):
    """Adds our own format specs, as in `{value:size}`."""

    def format_field(self, value: Any, format_spec: str) -> Any:
        match format_spec:
            case "size":
                return size(value)
            case "percent":
                return percent(value)
            case "type":
                return type_name(value)
            case "element" | "program" | "other line":
                return f"1 {format_spec}" if value == 1 else f"{value:,} {format_spec}s"
            case "names":
                return " and ".join(dict.fromkeys(_NAMES.get(x, x) for x in value.split(",")))
            case "act":
                return "write" if value == "written" else "read"
        return format(value, format_spec)


def type_name(element: str) -> str:
    """Triton's name for one of the compiler's types: `fp32` for `f32`, and `int8` for `i8`."""
    return re.sub(r"^i(?=\d)", "int", re.sub(r"^f(?=\d)", "fp", element))


def percent(share: float) -> str:
    """A percentage with enough decimals that a small one does not read as zero."""
    if share >= 0.01:
        return f"{share:.0%}"
    return f"{share:.1%}" if share >= 0.001 else f"{max(share, 0.0001):.2%}"


def size(number: float) -> str:
    """A number of bytes, in the unit that suits it."""
    for unit, each in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if number >= each:
            return f"{round(number / each, 1):g} {unit}"
    return "1 byte" if number == 1 else f"{number:.0f} bytes"


def worded(finding: Finding) -> Finding:
    """One of our own findings, with its message, its advice and its points."""
    words = TEMPLATES[finding.rule, str(finding.figures.get("kind", ""))]
    suggested = finding.points or words.points or points.OF_RULE.get(finding.rule, ())
    if not words.advice:
        suggested = ()
    advice = next(filter(None, (_filled(each, finding) for each in words.advice)), "")
    if advice and suggested:
        advice += f" ({points.cite(suggested[0])})"
    return replace(finding, message=message(finding) or "", advice=advice, points=suggested)


def message(finding: Finding, tilde: str = "") -> str | None:
    """A finding's message, with `tilde` before each estimate. None if its figures give none."""
    words = TEMPLATES.get((finding.rule, str(finding.figures.get("kind", ""))))
    if words is None:
        return None
    seen = _filled(words.message.replace("~", tilde), finding)
    return seen and seen + (_filled(words.remark.replace("~", tilde), finding) or "")


def _filled(template: str, finding: Finding) -> str | None:
    own = {"value": finding.value, "threshold": finding.threshold}
    try:
        return _Formatter().format(
            template, **finding.figures | own | {"core": (finding.core or "").title()}
        )
    except (AttributeError, KeyError, TypeError, ValueError):  # The finding lacks a figure.
        return None
