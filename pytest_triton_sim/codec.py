"""Frozen dataclasses to JSON data and back, checked against their annotations."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from typing import Any, Literal, TypeVar, Union

T = TypeVar("T")


class DecodeError(ValueError):
    """The data does not have the shape of the type asked for. The message says where."""


def encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return value


def decode(kind: type[T], data: Any, where: str = "$") -> T:
    """Unknown keys are ignored and absent ones take their defaults, so formats can gain keys."""
    return typing.cast("T", _decode(kind, data, where))


def _decode(kind: Any, data: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return data
    if origin in (Union, types.UnionType):
        (required,) = (argument for argument in arguments if argument is not type(None))
        return None if data is None else _decode(required, data, where)
    if origin is Literal:
        _expect(data in arguments, f"one of {', '.join(arguments)}", data, where)
        return data
    if origin is tuple:
        _expect(isinstance(data, list), "a list", data, where)
        return tuple(_decode(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(data))
    if origin is dict:
        _expect(isinstance(data, dict), "an object", data, where)
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in data.items()}
    if kind in (bool, int, float, str):
        return _decode_scalar(kind, data, where)
    return _decode_dataclass(kind, data, where)


def _decode_scalar(kind: type, data: Any, where: str) -> Any:
    if kind is float and type(data) is int and abs(data) < 2**1000:
        return float(data)
    if kind is int and type(data) is float and data.is_integer():
        return int(data)
    _expect(type(data) is kind, f"of type {kind.__name__}", data, where)
    return data


def _decode_dataclass(kind: Any, data: Any, where: str) -> Any:
    _expect(isinstance(data, dict), "an object", data, where)
    values = {}
    for name, annotation, required in _fields(kind):
        if name in data:
            values[name] = _decode(annotation, data[name], f"{where}.{name}")
        elif required:
            raise DecodeError(f"{where} has no key {name!r}")
    return kind(**values)


@functools.cache
def _fields(kind: Any) -> list[tuple[str, Any, bool]]:
    hints = typing.get_type_hints(kind)
    return [
        (f.name, hints[f.name], f.default is f.default_factory is dataclasses.MISSING)
        for f in dataclasses.fields(kind)
    ]


def _expect(holds: bool, wanted: str, data: Any, where: str) -> None:
    if not holds:
        raise DecodeError(f"{where} should be {wanted}, not {data!r:.40}")
