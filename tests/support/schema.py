"""The JSON report's schema: `validate(data)`, and how it follows from the model.

After a change to the model: `python tests/support/schema.py`.
"""

import dataclasses
import functools
import json
import types
import typing
from importlib import resources
from pathlib import Path

import jsonschema
import msgspec

from pytest_triton_sim.model import SCHEMA, Report
from pytest_triton_sim.reports.store import NOT_IN_JSON

PATH = resources.files("pytest_triton_sim.reports") / "report.schema.json"
FIRST_RELEASE = Path(__file__).parents[1] / "reports" / "fixtures" / "schema-1.json"


def shipped():
    return json.loads(PATH.read_text(encoding="utf-8"))


def validate(data):
    """Raises `jsonschema.ValidationError` unless `data`, a parsed JSON report, fits the schema."""
    _validator().validate(data)


@functools.cache
def _validator():
    return jsonschema.Draft202012Validator(shipped())


def from_model():
    """A key that the first release did not write is optional, so its reports stay valid."""
    _, definitions = msgspec.json.schema_components([Report])
    for definition in definitions.values():
        for key in ("title", "description", "required"):
            definition.pop(key, None)
        for described in definition["properties"].values():
            described.pop("default", None)
    for key in NOT_IN_JSON:
        del definitions["Case"]["properties"][key]
    row = definitions["KernelResult"]["properties"]
    row["other_cases"] = row["cases"]
    _require(Report, json.loads(FIRST_RELEASE.read_text(encoding="utf-8")), definitions)
    report = definitions.pop("Report")
    report["properties"]["schema"] = {"const": SCHEMA}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pytest-triton-sim report",
        "description": "Later releases may add keys. docs/json.md explains each one.",
        **report,
        "$defs": definitions,
    }


def _require(kind, data, definitions):
    if dataclasses.is_dataclass(kind) and data is not None:
        definitions[kind.__name__]["required"] = list(data)
        hints = typing.get_type_hints(kind)
        for key, item in data.items():
            _require(hints[key], item, definitions)
    elif typing.get_origin(kind) in (tuple, dict):
        is_dict = isinstance(data, dict)
        for item in data.values() if is_dict else data:
            _require(typing.get_args(kind)[is_dict], item, definitions)
    elif typing.get_origin(kind) in (typing.Union, types.UnionType) and data is not None:
        _require(typing.get_args(kind)[0], data, definitions)


if __name__ == "__main__":
    Path(str(PATH)).write_text(json.dumps(from_model(), indent=1) + "\n", encoding="utf-8")
