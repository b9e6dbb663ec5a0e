"""`triton-sim merge REPORT.json...`: one report and one gate for a sharded job."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from pytest_triton_sim import reports
from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.configs import flatten
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import allowances, obligations
from pytest_triton_sim.gate.comparison import other_target
from pytest_triton_sim.gate.merge import merge
from pytest_triton_sim.model import Report
from pytest_triton_sim.reports import destinations, store, terminal
from pytest_triton_sim.reports.text import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shards", nargs="+", type=Path, metavar="REPORT.json")
    parser.add_argument("--json", action="store_true", help="print the merged report as JSON")
    parser.add_argument("-v", "--verbose", action="store_true", help="leave nothing out")
    parser.add_argument(
        "--fail-under",
        type=float,
        metavar="PERCENT",
        help="the coverage that the whole must reach (default: the strictest of the shards')",
    )
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="KIND",
        help="as --triton-sim-fail-on, in addition to what the shards were given",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="KIND[:GLOB]",
        help="as --triton-sim-allow, in addition to what the shards were given",
    )
    parser.add_argument(
        "--require-all",
        action="store_true",
        help="count a kernel that every shard deselected as missing, which fails the gate",
    )
    parser.add_argument(
        "--report",
        action="append",
        default=[],
        metavar="KIND:PATH",
        help=f"write the merged report; repeatable; KIND is one of {', '.join(destinations.KINDS)}",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.fail_under is not None and not 0 <= arguments.fail_under <= 100:
        raise UserError(f"--fail-under is a percentage from 0 to 100, not {arguments.fail_under:g}")
    wanted = [destinations.parse(text) for text in arguments.report]
    destinations.check(wanted)
    shards, fail_on = _load(arguments.shards), obligations.kinds(arguments.fail_on)
    cases = (case for shard in shards for row in shard.kernels for case in flatten(row.cases))
    obligations.check_kinds("--fail-on", fail_on, {f.rule for case in cases for f in case.findings})
    allowances.check("--allow", arguments.allow)
    whole = merge(shards, arguments.fail_under, arguments.require_all, fail_on, arguments.allow)
    baseline = Path(whole.baseline.path) if whole.baseline else None
    for kind, path in wanted:
        if warning := reports.write(kind, path, whole, baseline):
            _warn(warning)
    if arguments.json:
        print(store.to_json(whole), end="")
    else:
        print("\n".join(line.text for line in terminal.render(whole, arguments.verbose)))
    if left := [row.id for row in whole.kernels if row.status == "deselected"]:
        _warn(f"no shard selected {wording.some(left)}; --require-all makes that fail the gate")
    return 0 if whole.gate.passed else 1


def _warn(text: str) -> None:
    print(f"triton-sim merge: {visible(text)}", file=sys.stderr)


def _load(paths: list[Path]) -> list[Report]:
    shards = [store.load(path) for path in paths]
    for path, shard in zip(paths, shards, strict=True):
        if mismatch := other_target(shard, shards[0].backend, shards[0].soc):
            raise UserError(
                f"{path} is from {mismatch} as {paths[0]} is; "
                "merge only the reports of one back end and chip"
            )
    defaults = sorted({shard.toolchain.get("defaults", "") for shard in shards} - {""})
    if len(defaults) > 1:
        raise UserError(
            f"the reports have the defaults of triton-ascend {' and '.join(defaults)}; "
            "give every shard the same --triton-sim-compiler"
        )
    return shards
