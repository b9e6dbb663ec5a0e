"""The JSON report, written and read back."""

from __future__ import annotations

import dataclasses
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import SCHEMA, Report
from pytest_triton_sim.system import codec

#: A kernel takes 10 to 40 kB.
MAX_BYTES = 256 * 2**20

_REMEDY = "write it again with --triton-sim-report=json:PATH"
_ANY_NUMBER = (-math.inf, math.inf)
_COUNT = (0, 2**63)
RANGES = {
    "value": _ANY_NUMBER,
    "threshold": _ANY_NUMBER,
    "percent": (-100, math.inf),
    "fail_under": (0, 100),
    "max_regression": (0, math.inf),
    **dict.fromkeys(("share", "work_share", "wait_share", "unattributed_share"), (0, 1)),
}
_USERS_OWN = ("Case.shape", "Case.constexprs", "Attempt.shape", "LaunchCost.constexprs")


def to_json(report: Report) -> str:
    """ASCII, so that no locale or editor can change what it says."""
    return json.dumps(_finite(codec.encode(report)), indent=1, default=repr) + "\n"


def _finite(data: Any, of_finding: bool = False) -> Any:
    """JSON has no infinity or NaN, but a constexpr may, and so may a hook's finding."""
    if isinstance(data, dict):
        return {name: _finite(item, "rule" in data) for name, item in data.items()}
    if isinstance(data, list):
        return [_finite(item) for item in data]
    if isinstance(data, float) and not math.isfinite(data):
        return None if of_finding else repr(data)
    return data


def load(path: Path) -> Report:
    try:
        data = _parse(_read(path))
        _check_kind(data, path)
        report = codec.decode(Report, data)
        _check_ranges(report, "$", _COUNT)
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
    return report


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


def _parse(content: bytes) -> Any:
    """Given bytes, `json` itself recognises a BOM, UTF-16 and UTF-32."""
    return json.loads(content, parse_float=_number, parse_constant=_number)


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


def _check_ranges(value: Any, where: str, limits: tuple[float, float]) -> None:
    if isinstance(value, int | float):
        if not limits[0] <= value <= limits[1]:
            raise ValueError(f"{where} cannot be {value!r:.30}")
    elif isinstance(value, dict | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_ranges(item, f"{where}[{key!r}]", limits)
    elif dataclasses.is_dataclass(value):
        for name, item in vars(value).items():
            if item and f"{type(value).__name__}.{name}" not in _USERS_OWN:
                _check_ranges(item, f"{where}.{name}", RANGES.get(name, _COUNT))
