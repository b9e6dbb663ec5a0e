"""Says which calls only compute a result, check it or show it. It goes by the object called."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dataclasses
import functools
import inspect
import json
import logging
import math
import numbers
import pprint
import random
import statistics
import sys
import time
import traceback
import types
import unittest
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

#: Stands for an object that cannot be told before the code runs.
UNKNOWN = object()
#: The methods by which a list, a set or a dict takes a value in.
COLLECTING_METHODS = frozenset({"append", "extend", "insert", "add", "update", "setdefault"})

_DATA = (torch.Tensor, np.ndarray, np.generic, numbers.Number, str, list, tuple, dict, set)
_CHANGING_METHODS = frozenset(
    {"backward", "register_hook", "register_post_accumulate_grad_hook", "retain_grad"}
    | {"bernoulli", "multinomial"}  # They move the random generator on.
    | {"byteswap", "dump", "fill", "itemset", "partition", "put", "resize", "setfield", "setflags"}
    | {"sort", "tofile"}
)
_CHANGING_KEYWORDS = frozenset({"out", "inplace"})
_BUILTINS = """
    abs all any bool complex dict divmod enumerate float format frozenset int isinstance len list
    max min pow range repr reversed round set sorted str sum tuple type zip
"""
_NUMPY = """
    abs all allclose amax amin any argmax argmin argwhere around array array_equal array_equiv
    asarray average clip concatenate corrcoef count_nonzero dot flatnonzero float16 float32 float64
    isclose max mean median min nan_to_num nanmax nanmean nonzero percentile quantile ravel reshape
    round stack std sum unravel_index var where
"""
_TORCH = "as_tensor finfo from_numpy is_tensor no_grad tensor unique unravel_index"
_LOGGERS = (logging, logging.Logger, logging.LoggerAdapter)
_LOGGING = ("debug", "info", "warning", "error", "critical", "exception", "log")
#: Other libraries' ways to show a value, by where they are defined.
_SHOWING = (
    "tabulate.tabulate",
    "tqdm.std.tqdm.set_description",
    "tqdm.std.tqdm.set_postfix",
    "_pytest.junitxml.record_property.<locals>.append_property",
)


def resolve(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """The object that a dotted name stands for. No code of the user's runs to find it."""
    if isinstance(node, ast.Name):
        return names.get(node.id, vars(builtins).get(node.id, UNKNOWN))
    if isinstance(node, ast.Call) and resolve(node.func, names) is logging.getLogger:
        return logging.root
    if not isinstance(node, ast.Attribute) or (owner := resolve(node.value, names)) is UNKNOWN:
        return UNKNOWN
    found = inspect.getattr_static(owner, node.attr, UNKNOWN)
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, property | types.GetSetDescriptorType | types.MemberDescriptorType):
        return UNKNOWN
    is_own = isinstance(owner, type | types.ModuleType) or node.attr in _attributes(owner)
    if isinstance(found, types.FunctionType) and not is_own:
        return types.MethodType(found, owner)
    return found


def changes_nothing(call: ast.Call, names: Mapping[str, Any]) -> bool:
    """Whether a call is of a library's function that only gives a result, fails or prints."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if not _CHANGING_KEYWORDS.isdisjoint(keywords):
        return False
    if isinstance(call.func, ast.Attribute):
        owner = resolve(call.func.value, names)
        if owner is UNKNOWN or issubclass(type(owner), _DATA):
            return call.func.attr in _reading_methods()
        if _is_terminal(owner):
            return True
    callee = _unwrapped(resolve(call.func, names))
    if callee is print or callee is pprint.pprint:
        stream = keywords.get("file") or keywords.get("stream")
        return stream is None or _is_terminal(resolve(stream, names))
    if isinstance(callee, type) and (issubclass(callee, BaseException) or _is_record(callee)):
        return True
    if inspect.isfunction(callee) and f"{callee.__module__}.{callee.__qualname__}" in _SHOWING:
        return True
    is_ufunc = isinstance(callee, np.ufunc) and len(call.args) <= callee.nin
    return is_ufunc or id(callee) in _harmless_functions() or _is_comparison(callee)


def stops_driver(call: ast.Call, names: Mapping[str, Any]) -> bool:
    """Whether a call exits, or makes an error that is no failed assertion."""
    callee = resolve(call.func, names)
    is_error = isinstance(callee, type) and issubclass(callee, BaseException)
    exits = any(callee is each for each in _exits())
    return exits or (is_error and not issubclass(callee, AssertionError))


def seeds_generator(call: ast.Call, names: Mapping[str, Any]) -> bool:
    if isinstance(call.func, ast.Attribute) and call.func.attr == "manual_seed":
        return True
    seeders = random.Random, random.Random.seed, torch.manual_seed
    numpy_seeders = np.random.seed, np.random.default_rng, np.random.RandomState
    callee = _unwrapped(resolve(call.func, names))
    return any(callee is each for each in (*seeders, *numpy_seeders))


def reads_variables(call: ast.Call, names: Mapping[str, Any]) -> bool:
    """Whether a call can read the caller's variables without naming them."""
    callee = resolve(call.func, names)
    return any(callee is each for each in (locals, globals, eval, exec))


def swallows_errors(context: ast.expr, names: Mapping[str, Any]) -> bool:
    """Whether a `with` carries on after an error in its body."""
    return isinstance(context, ast.Call) and resolve(context.func, names) is contextlib.suppress


def python_function(callee: Any) -> types.FunctionType | None:
    """The function whose source says what a call does, under any of torch's grad modes."""
    function = _unwrapped(callee)
    while isinstance(function, types.FunctionType) and is_transparent(function.__globals__):
        function = getattr(function, "__wrapped__", None)
    return function if isinstance(function, types.FunctionType) else None


def is_transparent(module_globals: Mapping[str, Any]) -> bool:
    """Whether a module's decorators only pass a call and its result through."""
    return module_globals.get("__name__") in ("torch.utils._contextlib", "torch.amp.autocast_mode")


def _unwrapped(callee: Any) -> Any:
    """The function of a method, or of a `partial` that gives it nothing to write to."""
    while type(callee) is functools.partial:
        if not callee.keywords.keys().isdisjoint({*_CHANGING_KEYWORDS, "file", "stream"}):
            return UNKNOWN
        callee = callee.func
    return callee.__func__ if isinstance(callee, types.MethodType) else callee


def _is_record(kind: type) -> bool:
    """Whether making an object of a class only stores the arguments in it."""
    if dataclasses.is_dataclass(kind):
        is_generated = (
            inspect.isfunction(kind.__init__) and kind.__init__.__code__.co_filename == "<string>"
        )
        return is_generated and not hasattr(kind, "__post_init__")
    return kind is types.SimpleNamespace or (issubclass(kind, tuple) and "_fields" in vars(kind))


def _exits() -> list[Any]:
    pytest = sys.modules.get("pytest")
    return [sys.exit, *((pytest.skip, pytest.xfail) if pytest else ())]


def _attributes(owner: Any) -> Mapping[str, Any]:
    try:
        return dict(object.__getattribute__(owner, "__dict__"))
    except AttributeError:
        return {}


def _is_terminal(stream: Any) -> bool:
    return stream is sys.stdout or stream is sys.stderr


def _is_comparison(callee: Any) -> bool:
    """Whether it is an assertion of torch's or numpy's. They load lazily, or are replaced."""
    for name in ("torch.testing", "numpy.testing"):
        members = vars(sys.modules[name]) if name in sys.modules else {}
        if any(value is callee and key.startswith("assert_") for key, value in members.items()):
            return True
    return False


@functools.cache
def _reading_methods() -> frozenset[str]:
    """The methods of tensors, arrays, numbers and text that leave their object as it is."""
    names = {name for kind in (torch.Tensor, np.ndarray, str, float, int) for name in dir(kind)}
    names |= {"get", "items", "keys", "values"}
    return frozenset(name for name in names - _CHANGING_METHODS if not name.endswith("_"))


@functools.cache
def _harmless_functions() -> dict[int, Any]:
    """By identity, as not every callee can be hashed."""
    pytest = sys.modules.get("pytest")
    functions = [
        *(getattr(builtins, name) for name in _BUILTINS.split()),
        *(getattr(np, name) for name in _NUMPY.split()),
        *(getattr(torch, name, None) for name in _TORCH.split()),
        *(getattr(owner, name) for owner in _LOGGERS for name in _LOGGING),
        *(getattr(pytest, name, None) for name in ("approx", "fail")),
        *(value for name, value in vars(unittest.TestCase).items() if _is_unittest_check(name)),
        *(getattr(statistics, name) for name in statistics.__all__),
        *(value for value in vars(math).values() if callable(value)),
        *(time.time, time.perf_counter, time.monotonic),
        *(np.linalg.norm, warnings.warn, traceback.print_exc, json.dumps, pprint.pformat),
        *_exits(),
        *_pure_torch_functions(),
    ]
    return {id(function): function for function in functions if function is not None}


def _is_unittest_check(name: str) -> bool:
    calls_its_argument = name.startswith(("assertRaises", "assertWarns"))
    return name.startswith(("assert", "fail")) and not calls_its_argument


def _pure_torch_functions() -> list[Any]:
    """Those that are an operator which writes to no argument and draws no random number."""
    operators = {
        name.removeprefix("aten::").partition(".")[0]
        for name in torch._C._dispatch_get_all_op_names()
    }
    homes = (torch, ""), (torch.nn.functional, ""), (torch.linalg, "linalg_")
    return [
        function
        for module, prefix in homes
        for name, function in vars(module).items()
        if prefix + name in operators and not name.endswith("_") and _is_pure(prefix + name)
    ]


def _is_pure(name: str) -> bool:
    packet = getattr(torch.ops.aten, name)
    overloads = [getattr(packet, each) for each in packet.overloads()]
    is_random = any(torch.Tag.nondeterministic_seeded in each.tags for each in overloads)
    arguments = {argument.name for each in overloads for argument in each._schema.arguments}
    return not is_random and arguments.isdisjoint(("running_mean", "padding_idx"))
