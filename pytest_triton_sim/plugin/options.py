"""Declares the options. Each but `--triton-sim` itself has an ini key of the same name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import pytest


@dataclass(frozen=True)
class Option:
    """A command-line option, and the ini key that sets its default."""

    #: What follows `--triton-sim-`.
    name: str
    metavar: str
    help: str
    #: A list may be given several times, and a flag takes no value.
    kind: Literal["value", "list", "flag"] = "value"

    @property
    def flag(self) -> str:
        return f"--triton-sim-{self.name}"

    @property
    def key(self) -> str:
        return f"triton_sim_{self.name.replace('-', '_')}"


OPTIONS = (
    Option(
        "backend",
        "auto|msprof|offline|board",
        "the simulator, estimates or the NPU; default: msprof on a host with Ascend, else offline",
    ),
    Option("fallback", "none|board", "time on the NPU what the simulator cannot; default: none"),
    Option("soc", "NAME", "the chip; default: the device, SOC_VERSION, then Ascend910B1"),
    Option(
        "compiler",
        "VERSION",
        "offline, compile as triton-ascend 3.2.0, 3.2.1 or 3.2.2; default: your own, else 3.2.2",
    ),
    Option("modules", "PATH", "a file or folder of operator modules; repeatable", "list"),
    Option("exclude", "GLOB", "leave out kernels whose item id matches; repeatable", "list"),
    Option(
        "shapes",
        "small|large|all",
        "an unmarked kernel's cases: a small launch, its tests' main variants, or all of them; "
        "default: small on the simulator, else large",
    ),
    Option("mode", "replay|driver", "what msprof runs: one launch (default), or its driver"),
    Option("slots", "N", "simulators at once on this host; default: 1"),
    Option("driver-arg", "ARG", "an argument for the pytest that runs drivers; repeatable", "list"),
    Option("driver-memory", "GIB", "memory for a driver on the CPU stand-in; default: 4"),
    Option("stub", "MODULE", "a native module that the CPU stand-in fakes; repeatable", "list"),
    Option("timeout", "SECONDS", "for one driver or one profiling attempt; default: 600"),
    Option("fail-under", "PERCENT", "fail if a smaller share of the kernels is measured"),
    Option(
        "fail-on",
        "KIND",
        "also fail on: failed, new-unmeasured, uncompared, vanished or a rule id; repeatable",
        "list",
    ),
    Option(
        "allow",
        "KIND[:GLOB]",
        "do not fail these items, or any, for a hazard's rule id or uncompared; repeatable",
        "list",
    ),
    Option(
        "report", "KIND:PATH", "write a json, brief, markdown or html report; repeatable", "list"
    ),
    Option("baseline", "REPORT.json", "fail kernels that are slower than in this report"),
    Option("max-regression", "PERCENT", "the slowdown that a baseline allows; default: 5"),
    Option("all-configs", "", "profile and rank every autotune config", "flag"),
    Option(
        "verify", "", "interpret each driver's cheapest variant, and judge its assertions", "flag"
    ),
    Option("tune", "", "search each case's tile sizes, grid and launch options", "flag"),
    Option("dir", "PATH", "for captures, logs and the cache; default: .triton-sim"),
    Option("no-cache", "", "neither read nor write cached recordings and profiles", "flag"),
    Option("no-sandbox", "", "let drivers on the CPU stand-in change your files", "flag"),
)


def add(parser: pytest.Parser) -> None:
    group = parser.getgroup("triton-sim", "profiling Triton kernels for Ascend NPUs")
    group.addoption(
        "--triton-sim",
        action="store_true",
        help="collect Triton kernels as the items, and profile each; tests run only as drivers",
    )
    for option in OPTIONS:
        if option.kind == "flag":
            group.addoption(option.flag, action="store_true", default=None, help=option.help)
            parser.addini(option.key, option.help, type="bool", default=False)
        elif option.kind == "list":
            group.addoption(option.flag, action="append", metavar=option.metavar, help=option.help)
            parser.addini(option.key, option.help, type="linelist")
        else:
            group.addoption(option.flag, metavar=option.metavar, help=option.help)
            parser.addini(option.key, option.help)
