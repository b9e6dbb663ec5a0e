"""Words what kernels that were not measured for a like reason have in common, and its one fix."""

from __future__ import annotations

from pytest_triton_sim.diagnosis.wording import scaffold_command
from pytest_triton_sim.model import CauseKind, KernelResult

_GROUPS: dict[CauseKind, tuple[str, str]] = {
    "no-driver": (
        "no test, script or ModelNew reaches them",
        "add a test for each; `triton-sim scaffold` prints one, as in: {scaffold}",
    ),
    "not-launched": (
        "their drivers ran without launching them",
        "add a test whose arguments lead to each; `triton-sim scaffold` prints one, as in: "
        "{scaffold}",
    ),
    "skipped": (
        "their tests were skipped",
        "meet the condition of the skip, or add a test, as in: {scaffold}",
    ),
    "switched-off": (
        "their tests are switched off",
        "switch the tests on, as with --triton-sim-driver-arg=-m=",
    ),
    "other-copy": (
        "their tests launched another kernel of the same name",
        "install this copy with `pip install -e`, or have the library choose this back end",
    ),
    "missing-module": ("their drivers miss a module", "see Missing modules, above"),
    "native-code": (
        "their drivers call native code before the launch",
        "launch before that call, or add a test without it, as in: {scaffold}",
    ),
    "old-triton": (
        "their drivers need a later Triton",
        "install one here; after `triton-sim setup` the compiler needs none of this environment",
    ),
    "driver-failed": (
        "their drivers broke before the launch",
        "mend the driver, or add a smaller one, as in: {scaffold}",
    ),
    "driver-timeout": (
        "their drivers timed out",
        "give each a marker with a smaller shape, or raise --triton-sim-timeout",
    ),
    "tool-limit": (
        "they met a limit of the offline tools",
        "profile them on a host with CANN, where your own compiler is used",
    ),
}


def heading(kind: CauseKind) -> str:
    return _GROUPS[kind][0]


def fix(kind: CauseKind, example: KernelResult) -> str:
    return _GROUPS[kind][1].format(scaffold=scaffold_command(example.id))
