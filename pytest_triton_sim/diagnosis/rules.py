"""The rules' ids, the findings of launches that cannot work, and the order of all findings.

`docs/how-it-works.md` says how to add a rule.
"""

from __future__ import annotations

from collections.abc import Iterable

from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.model import Bound, Figures, Finding, Overflow, Reason

#: The rules of launches that cannot run. They are facts on every back end.
BLOCKERS = ("ub-overflow", "grid-too-large")
#: The hazards of an access that leaves its storage.
STRAYS = ("out-of-bounds", "index-overflow")
#: The rules of launches that run and do harm. Each fails its item.
HAZARDS = (*STRAYS, "race", "uninitialized-read")
FAULTS = (*BLOCKERS, *HAZARDS)
#: Facts that may do harm on a device. They come after the causes, and fail nothing unless asked.
WARNINGS = ("masked-read", "recompiles")
#: The rules that look at an operator's steps together.
OF_OPERATORS = ("fusable", "torch-work")
#: Other sizes cure these. The best sizes depend on the source, so its faults are mended first.
CURED_BY_SIZES = ("small-transfers", "idle-cores", "program-overhead", "barrier-overhead")
IDS = (
    *FAULTS,
    *WARNINGS,
    *OF_OPERATORS,
    "degenerate-launch",
    "idle-cores",
    "imbalance",
    "program-overhead",
    "small-transfers",
    "scattered-access",
    "masked-work",
    "repeated-loads",
    "scalar-lowering",
    "vector-bound",
    "cube-waits-for-vector",
    "compute-bound",
    "memory-bound",
    "barrier-overhead",
    "near-limit",
)
#: The runtime takes the number of programs in 16 bits.
MAX_PROGRAMS = 65_535
#: A launch within this factor of its bound is near the limit.
NEAR = 1.3
#: A smaller gain is no next step.
LEAST_GAIN = 1.1
#: The same for a whole operator, of whose time any one cure reaches only a part.
LEAST_OPERATOR_GAIN = 1.03
#: In fewer cycles than this, the launch and the first and last transfer outweigh all else.
LEAST_CYCLES = 5000
#: The rules of which a gather or a scatter is a cause.
_BY_ADDRESSES = ("scattered-access", "scalar-lowering")
#: A gain that is capped at the bound may pass it by this much.
_ROUNDING = 1e-6


def is_near(bound: Bound) -> bool:
    """Whether a launch or an operator takes at most `NEAR` times its bound."""
    return bound.fraction * NEAR >= 1


def ranked(causes: Iterable[Finding], bound: Bound | None) -> list[Finding]:
    """An estimate's findings: `near-limit` or else the causes by their gain, then warnings.

    Causes that have no cure come last, to say where the time goes. That a unit is merely busy, or
    waits, is said only if nothing wins enough.
    """
    causes = list(causes)
    warnings = [found for found in causes if found.rule in WARNINGS]
    steps = [found for found in causes if (found.gain or 0) >= LEAST_GAIN]
    if bound and is_near(bound):
        # Only a cure that does less work can beat the bound.
        steps = [found for found in steps if (found.gain or 0) * bound.fraction > 1 + _ROUNDING]
        if not steps:
            in_fp32 = bound.by == "cube" and any(x.rule == "compute-bound" for x in causes)
            figures: Figures = {"kind": "fp32" if in_fp32 else bound.by}
            return [Finding("near-limit", 1 / bound.fraction, NEAR, figures=figures), *warnings]
    steps.sort(key=lambda found: -(found.gain or 0))
    uncured = [found for found in causes if found.gain is None and found.rule not in WARNINGS]
    if steps:
        uncured = [found for found in uncured if found.rule in _BY_ADDRESSES]
    return steps + warnings + uncured


def blocker_of(reason: Reason) -> Finding | None:
    """The finding for a launch that cannot run, if a rule names that reason."""
    if reason.overflow:
        return overflow_finding(reason.overflow, reason.file, reason.line)
    if grid := reason.refused_grid:
        return grid_finding(grid.programs, reason.file, reason.line, grid.loop_ruled_out)
    return None


def overflow_finding(overflow: Overflow, file: str | None, line: int | None) -> Finding:
    needed, available = overflow.needed_bytes, overflow.available_bytes
    figures: Figures = {"buffer": overflow.buffer, "part": available / needed}
    if overflow.tile:
        figures |= {
            "kind": "tile",
            "tile": f"{'x'.join(map(str, overflow.tile))} {overflow.element}",
        }
    if overflow.fits_single_buffers:
        figures["option"] = "multibuffer=False"
    if cure := overflow.cure:
        figures["name" if cure.steps else "row_name"] = cure.name
        figures |= {"now": cure.now, "fits" if cure.compiles else "then": cure.then}
    return worded(Finding("ub-overflow", needed, available, file, line, figures=figures))


def grid_finding(
    programs: int, file: str | None, line: int | None, ruled_out: bool = False
) -> Finding:
    """The finding for too many programs. The kernel may have `ruled_out` the compiler's loop."""
    figures: Figures = {"kind": "ruled-out"} if ruled_out else {}
    return worded(Finding("grid-too-large", programs, MAX_PROGRAMS, file, line, figures=figures))
