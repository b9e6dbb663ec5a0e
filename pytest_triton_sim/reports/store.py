"""Writes the JSON report, and reads it back."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from pytest_triton_sim.diagnosis import configs
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import SCHEMA, Case, KernelResult, Report
from pytest_triton_sim.reports.upgrade import upgrade
from pytest_triton_sim.system import codec

#: The largest report that is read. A case takes 10 to 40 kB with its diagnosis, and 4 without.
MAX_BYTES = 256 * 2**20

_REMEDY = "write it again with --triton-sim-report=json:PATH"
#: The fields of a `Case` that only say where the JSON report lists it.
NOT_IN_JSON = ("other_configs", "position", "is_other")


def to_json(report: Report) -> str:
    """Return the report's text. It is ASCII, so that no locale or editor can change its meaning."""
    report = _map_cases(report, _drop_infinite_figures)
    try:  # Python's own indenting takes seconds for a library's report.
        text = json.dumps(_map_cases(report, configs.flatten), default=_keys, allow_nan=False)
        return msgspec.json.format(text, indent=1) + "\n"
    except ValueError:  # It has an infinity, or a file's name that is not UTF-8.
        return json.dumps(spell_infinities(report_data(report)), indent=1) + "\n"


def report_data(report: Report) -> Any:
    """Return the report as JSON data, with a case for each autotune config."""
    return json.loads(json.dumps(_map_cases(report, configs.flatten), default=_keys))


def case_data(case: Case) -> Any:
    """Return one case as JSON data, as a hook receives it."""
    return json.loads(json.dumps(case, default=_keys))


def _keys(value: object) -> Any:
    """The keys that the JSON has for one of the report's dataclasses."""
    fields: Any = codec.fields(value)
    if isinstance(value, Case):
        return {key: item for key, item in fields.items() if key not in NOT_IN_JSON}
    if isinstance(value, KernelResult):
        fields["cases"] = [case for case in value.cases if not case.is_other]
        fields["other_cases"] = [case for case in value.cases if case.is_other]
    return fields


def load(path: Path) -> Report:
    """Read a report of this or any earlier release, or raise `UserError`."""
    try:
        # Given bytes, `json` itself recognises a BOM, UTF-16 and UTF-32.
        data = json.loads(_read(path), parse_float=_parse_number, parse_constant=_parse_number)
        _check_schema(data, path)
        report = _add_other_cases(codec.decode(Report, data), data)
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
    return _map_cases(upgrade(report), configs.nest)


def _add_other_cases(report: Report, data: Any) -> Report:
    """Put each row's `other_cases` after its cases."""
    rows = []
    for row, stored in zip(report.kernels, data["kernels"], strict=True):
        others = codec.decode(list[Case], stored.get("other_cases", []))
        marked = (replace(case, is_other=True) for case in others)
        rows.append(replace(row, cases=(*row.cases, *marked)))
    return replace(report, kernels=tuple(rows))


def _map_cases(report: Report, change: Callable[[Iterable[Case]], tuple[Case, ...]]) -> Report:
    """Apply a change to the cases of each row, and to those of each kernel of the baseline."""
    rows = tuple(replace(row, cases=change(row.cases)) for row in report.kernels)
    baseline = report.baseline
    if baseline is not None:
        kernels = tuple(replace(each, cases=change(each.cases)) for each in baseline.kernels)
        gone = tuple(replace(each, cases=change(each.cases)) for each in baseline.gone)
        baseline = replace(baseline, kernels=kernels, gone=gone)
    return replace(report, kernels=rows, baseline=baseline)


def _drop_infinite_figures(cases: Iterable[Case]) -> tuple[Case, ...]:
    """Leave out an infinity or NaN that a hook gave where a finding must have a number."""

    def finite(number: float | None) -> float | None:
        return number if number is not None and math.isfinite(number) else None

    def clean(case: Case) -> Case:
        findings = (
            replace(f, value=finite(f.value), threshold=finite(f.threshold), gain=finite(f.gain))
            for f in case.findings
        )
        return replace(case, findings=tuple(findings))

    return tuple(configs.map_configs(clean, case) for case in cases)


def spell_infinities(data: Any) -> Any:
    """Write infinity and NaN as strings. JSON lacks them, and a constexpr may be one."""
    if isinstance(data, dict):
        return {name: spell_infinities(item) for name, item in data.items()}
    if isinstance(data, list):
        return [spell_infinities(item) for item in data]
    if isinstance(data, float) and not math.isfinite(data):
        return repr(data)
    return data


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


def _parse_number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text:.20} is not a finite number")
    return number


def _check_schema(data: Any, path: Path) -> None:
    schema = data.get("schema") if isinstance(data, dict) else None
    if isinstance(schema, int | float) and schema > SCHEMA:
        raise UserError(
            f"{path} has schema {schema}, newer than the {SCHEMA} that this release reads; "
            "upgrade pytest-triton-sim"
        )
    if schema != SCHEMA or not {"backend", "kernels"} <= data.keys():
        raise UserError(f"{path} is not a report of pytest-triton-sim; {_REMEDY}")
