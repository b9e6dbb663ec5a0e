"""Python values that kernels use, as JSON data.

None, booleans, integers, finite floats and strings stand for themselves. All else is an object
whose `kind` says how to rebuild it. Nothing is pickled.
"""

from __future__ import annotations

import contextlib
import enum
import math
import operator
import pkgutil
import sys
import types
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.launch import names
from pytest_triton_sim.launch.compat import Absent
from pytest_triton_sim.launch.spec import Value

#: Triton calls these modules' functions on constexprs while it compiles, as in `math.log(2)`.
_PURE_MODULES = ("math", "cmath", "_operator")


def is_triton_name(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "triton"


def pack(value: Any, other: Callable[[Any], Value]) -> Value:
    """A value as JSON data. `other` packs what is neither plain data nor part of Triton."""
    import triton.language as tl

    if isinstance(value, Absent):
        return {"kind": "triton", "module": value.home, "text": value.path}
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"kind": "float", "text": str(value)}
    if isinstance(value, tl.constexpr):
        return {"kind": "constexpr", "value": pack(value.value, other)}
    if isinstance(value, tl.pointer_type):
        return {"kind": "pointer", "value": pack(value.element_ty, other)}
    if type(value) is tl.dtype:
        return {"kind": "dtype", "text": value.name}
    if type(value) in (tuple, list):
        return {"kind": type(value).__name__, "items": [pack(item, other) for item in value]}
    if reference := _triton_reference(value):
        return {"kind": "triton", "module": reference[0], "text": reference[1]}
    if isinstance(value, types.BuiltinFunctionType) and value.__module__ in _PURE_MODULES:
        return {"kind": "python", "module": value.__module__, "text": value.__name__}
    if isinstance(value, enum.Enum) and isinstance(value, int | str):
        return pack(value.value, other)
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return pack(value.item(), other)
    return other(value)


def unpack(value: Value, function: Callable[[int], Any]) -> Any:
    """The reverse of `pack`.

    `function` gives the rebuilt jit function of an index in the launch.
    """
    if not isinstance(value, dict):
        return value
    import triton.language as tl

    match value["kind"]:
        case "float":
            return float(value["text"])
        case "constexpr":
            return tl.constexpr(unpack(value["value"], function))
        case "pointer":
            return tl.pointer_type(unpack(value["value"], function))
        case "dtype":
            return tl.dtype(value["text"])
        case "tuple":
            return tuple(unpack(item, function) for item in value["items"])
        case "list":
            return [unpack(item, function) for item in value["items"]]
        case "triton":
            try:
                return pkgutil.resolve_name(f"{value['module']}:{value['text']}")
            except (AttributeError, ImportError):  # It matters only if the kernel reaches it.
                return Absent(value["module"], value["text"])
        case "python":
            return pkgutil.resolve_name(f"{value['module']}:{value['text']}")
        case "function":
            return function(value["index"])
        case "module":
            module = types.ModuleType(value["text"])
            vars(module).update({k: unpack(v, function) for k, v in value["members"].items()})
            return module
        case _:  # Something foreign that only an annotation names.
            return type(value["text"], (), {})


def display(value: Value) -> Any:
    """The value as a report shows it."""
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return [display(item) for item in value["items"]]
    return display(value["value"]) if "value" in value else value["text"]


def _triton_reference(value: Any) -> tuple[str, str] | None:
    if isinstance(value, types.ModuleType):
        return (value.__name__, "") if is_triton_name(value.__name__) else None
    module = getattr(value, "__module__", None)
    if not isinstance(module, str) or not is_triton_name(module):
        return None
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if name is None and hasattr(value, "name"):  # A member of an enumeration.
        name = f"{type(value).__name__}.{value.name}"
    # Public homes come first: releases differ in the modules that define things.
    for home in (names.LANGUAGE, names.EXTENSION, names.LIBDEVICE, names.MATH, module):
        with contextlib.suppress(AttributeError, KeyError):
            if name and operator.attrgetter(name)(sys.modules[home]) == value:
                return home, name
    return _named_instance(value)


def _named_instance(value: Any) -> tuple[str, str] | None:
    """Where Triton's language keeps this very object, such as `ascend_address_space`."""
    for home in sorted(name for name in sys.modules if name.startswith("triton.language")):
        for name, member in getattr(sys.modules[home], "__dict__", {}).items():
            if member is value:
                return home, name
    return None
