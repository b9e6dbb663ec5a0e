"""Dataclasses to JSON and back, checked against their annotations by msgspec.

The text goes through `json`, which can hold what msgspec's own JSON cannot: infinite constexprs,
and file names that are not UTF-8.
"""

from __future__ import annotations

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def dumps(value: object, **options: Any) -> str:
    return json.dumps(msgspec.to_builtins(value, enc_hook=str), **options)


def loads(kind: type[T], text: str | bytes) -> T:
    return decode(kind, json.loads(text))


def encode(value: object) -> Any:
    """The value as the dicts and lists that its JSON would give."""
    return json.loads(dumps(value))


def decode(kind: type[T], data: object) -> T:
    """Raises `ValueError`. Unknown keys are ignored, and absent ones take their defaults."""
    return msgspec.convert(data, kind)
