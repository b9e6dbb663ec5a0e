"""The JSON report, written and read back."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.diagnosis import configs
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import SCHEMA, Case, Report
from pytest_triton_sim.system import codec

#: A kernel takes 10 to 40 kB.
MAX_BYTES = 256 * 2**20

_REMEDY = "write it again with --triton-sim-report=json:PATH"
NOT_IN_JSON = ("other_configs", "position")


def to_json(report: Report) -> str:
    """The report's text. It is ASCII, so that no locale or editor can change what it says."""
    return json.dumps(_finite(report_data(report)), indent=1) + "\n"


def report_data(report: Report) -> Any:
    """The report as JSON data, with a case for each autotune config."""
    data = codec.encode(_with_cases(report, configs.flatten))
    for row in (*data["kernels"], *(data["baseline"] or {}).get("kernels", ())):
        row["cases"] = list(map(_public, row["cases"]))
    return data


def case_data(case: Case) -> Any:
    return _public(codec.encode(case))


def _public(case: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in case.items() if key not in NOT_IN_JSON}


def _with_cases(report: Report, change: Callable[[Iterable[Case]], tuple[Case, ...]]) -> Report:
    rows = tuple(replace(row, cases=change(row.cases)) for row in report.kernels)
    if baseline := report.baseline:
        held = tuple(replace(each, cases=change(each.cases)) for each in baseline.kernels)
        baseline = replace(baseline, kernels=held)
    return replace(report, kernels=rows, baseline=baseline)


def _finite(data: Any, of_finding: bool = False) -> Any:
    """The data without infinity or NaN, which JSON lacks and a constexpr or a hook may give."""
    if isinstance(data, dict):
        return {name: _finite(item, "rule" in data) for name, item in data.items()}
    if isinstance(data, list):
        return [_finite(item) for item in data]
    if isinstance(data, float) and not math.isfinite(data):
        return None if of_finding else repr(data)
    return data


def load(path: Path) -> Report:
    """Reads a report of this or any earlier release, or raises `UserError`."""
    try:
        # Given bytes, `json` itself recognises a BOM, UTF-16 and UTF-32.
        data = json.loads(_read(path), parse_float=_number, parse_constant=_number)
        _check_kind(data, path)
        report = codec.decode(Report, data)
        for kernel, rows in Counter(row.id for row in report.kernels).most_common(1):
            if rows > 1:
                raise ValueError(f"it has {rows} rows for {kernel!r}")
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise UserError(f"{path} is not valid JSON ({place}: {error.msg}); {_REMEDY}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not text in UTF-8 or UTF-16; {_REMEDY}") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply to be a report; {_REMEDY}") from error
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}; {_REMEDY}") from error
    return _with_cases(report, configs.nest)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = bytearray()
            while chunk := file.read(2**20):
                content += chunk
                if len(content) > MAX_BYTES:
                    raise UserError(
                        f"{path} is over the limit of {MAX_BYTES >> 20} MiB for reports"
                    )
    except OSError as error:
        raise UserError(
            f"cannot read the report {path}: {error.strerror or error}; "
            "give a file written by --triton-sim-report=json:PATH"
        ) from error
    if not content.strip():
        raise UserError(f"{path} is empty; {_REMEDY}")
    return bytes(content)


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return number


def _check_kind(data: Any, path: Path) -> None:
    schema = data.get("schema") if isinstance(data, dict) else None
    if isinstance(schema, int | float) and schema > SCHEMA:
        raise UserError(
            f"{path} has schema {schema}, newer than the {SCHEMA} that this release reads; "
            "upgrade pytest-triton-sim"
        )
    if schema != SCHEMA or not {"backend", "kernels"} <= data.keys():
        raise UserError(f"{path} is not a report of pytest-triton-sim; {_REMEDY}")
