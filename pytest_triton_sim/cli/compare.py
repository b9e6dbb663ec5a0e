"""`triton-sim compare OLD.json NEW.json`. It informs; `--triton-sim-baseline` is what gates."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_triton_sim.gate.accuracy import accuracy
from pytest_triton_sim.gate.comparison import check_comparable
from pytest_triton_sim.gate.difference import difference
from pytest_triton_sim.model import Report
from pytest_triton_sim.reports import changes, errors, store
from pytest_triton_sim.system import codec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD.json", help="the baseline")
    parser.add_argument("new", type=Path, metavar="NEW.json", help="the report after the change")
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")


def run(arguments: argparse.Namespace) -> int:
    old, new = store.load(arguments.old), store.load(arguments.new)
    found: object
    if _is_estimate(old) != _is_estimate(new):
        estimate, measurement = (old, new) if _is_estimate(old) else (new, old)
        found = measured = accuracy(estimate, measurement)
        lines = errors.render(measured)
    else:
        check_comparable(old, new.backend, new.soc)
        found = changed = difference(old, new)
        lines = changes.render(changed)
    print(codec.dumps(found, indent=1) if arguments.json else "\n".join(lines))
    return 0


def _is_estimate(report: Report) -> bool:
    return report.backend == "offline"
