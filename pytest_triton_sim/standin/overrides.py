"""Operators registered with torch for the NPU, which CPU tensors would never reach."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

_NPU_KEY = "PrivateUse1"
_registered: weakref.WeakKeyDictionary[Any, dict[str, Callable[..., Any]]]
_registered = weakref.WeakKeyDictionary()
#: All that were ever registered. Looking through the libraries for every call would be slow.
_names: set[str] = set()
#: Each is told the name of an operator when that is first registered.
listeners: list[Callable[[str], None]] = []
_running = threading.local()


def install(torch: Any) -> None:
    real_impl, real_key = torch.library.Library.impl, torch._C._dispatch_key_for_device

    @functools.wraps(real_impl)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        is_for_npu = (dispatch_key or library.dispatch_key) in (_NPU_KEY, "NPU")
        if not is_for_npu or options.get("with_keyset"):
            return real_impl(library, op_name, fn, dispatch_key, **options)
        name = op_name if isinstance(op_name, str) else op_name.name()
        name = f"{library.ns}::{name.rpartition('::')[2].removesuffix('.default')}"
        _registered.setdefault(library, {})[name] = fn
        if name not in _names:
            _names.add(name)
            for listener in listeners:
                listener(name)
        return None

    torch.library.Library.impl = impl
    torch._C._dispatch_key_for_device = lambda kind: _NPU_KEY if kind == "npu" else real_key(kind)


def replaces_torch() -> bool:
    """Whether one of torch's own operators may launch a kernel."""
    return any(name.startswith("aten::") for name in _names)


def find(operator: Any) -> Callable[..., Any] | None:
    """The latest registration whose library has not been destroyed."""
    if not _names or (name := operator.name()) not in _names:
        return None
    # What an override asks of torch itself is computed, so that it has real values.
    if name.startswith("aten::") and getattr(_running, "now", False):
        return None
    live = [own[name] for library, own in _registered.items() if name in own and library.m]
    return functools.partial(_run, live[-1]) if live else None


def _run(override: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    outer, _running.now = getattr(_running, "now", False), True
    try:
        return override(*args, **kwargs)
    finally:
        _running.now = outer
