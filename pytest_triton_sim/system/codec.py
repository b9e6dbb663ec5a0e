"""Converts dataclasses to JSON and back. msgspec checks what is read against the annotations.

The text is that of `json`, which can hold what msgspec's own JSON cannot: infinite constexprs,
and file names that are not UTF-8.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def dumps(value: object, **options: Any) -> str:
    return json.dumps(value, default=fields, **options)


def digest(*parts: object) -> str:
    """A hash of some values, whatever the order of their dicts' keys."""
    return hashlib.sha256(dumps(parts, sort_keys=True).encode()).hexdigest()


def loads(kind: type[T], text: str | bytes) -> T:
    """As `decode`, from the text of the JSON."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)  # Four times as fast.
    except ValueError:
        return decode(kind, json.loads(text))


def encode(value: object) -> Any:
    """The value as the dicts and lists that its JSON would give."""
    return json.loads(dumps(value))


def decode(kind: type[T], data: object) -> T:
    """Builds a `kind` from JSON data, or raises `ValueError`.

    Unknown keys are ignored and absent ones take their defaults, so formats can gain keys. It is
    not strict, since some tools save 1000 as 1000.0.
    """
    return msgspec.convert(data, kind, strict=False)


def fields(value: object) -> object:
    """A dataclass as a dict, and anything else as text."""
    # msgspec's encoder leaves out the fields that its decoder gave their defaults.
    names = getattr(type(value), "__dataclass_fields__", None)
    return repr(value) if names is None else {name: getattr(value, name) for name in names}
