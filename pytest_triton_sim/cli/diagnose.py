"""`triton-sim diagnose`: what a capture of the simulator or of a device shows."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.reports import store, terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("capture", type=Path, metavar="CAPTURE", help="a folder, or one CSV")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--log", type=Path, help="the tool's output, if it is not near the capture")
    parser.add_argument("--soc", help="the chip, for its clock and its number of cores")
    parser.add_argument("-v", "--verbose", action="store_true", help="leave nothing out")


def run(arguments: argparse.Namespace) -> int:
    from pytest_triton_sim.captures.report import report_on

    soc = arguments.soc and chips.canonical(arguments.soc)
    if soc and not soc.lower().startswith("ascend"):
        raise UserError(f"--soc takes a chip's full name, such as {chips.DEFAULT_SOC}, not {soc}")
    try:
        arguments.capture.stat()
        report = report_on(arguments.capture, Path.cwd(), soc, arguments.log)
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    if arguments.json:
        print(store.to_json(report).rstrip("\n"))
    else:
        print("\n".join(line.text for line in terminal.render(report, arguments.verbose)))
    return 0 if report.gate.passed else 1
