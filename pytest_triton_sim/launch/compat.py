"""Gives any Triton the language modules of every triton-ascend, so that kernels' files import.

Recording and rebuilding both call `install`, so that a name means the same on both sides. What the
installed Triton has is left alone, and what it has elsewhere gets an alias. The rest is `Absent`:
a name that is recorded as such, for the compiler's Triton to look up.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.launch import names


class AbsentCalled(NotImplementedError):
    """Something was called that this Triton lacks. The message is its name."""


@dataclass(frozen=True)
class Absent:
    """Stands for a member of one of Triton's modules that this Triton lacks."""

    #: The module's full name.
    home: str
    #: The dotted name within it.
    path: str
    __triton_builtin__ = True  # Kernels may name no other kind of global.

    def __getattr__(self, member: str) -> Absent:
        if member.startswith("_"):
            raise AttributeError(member)
        return Absent(self.home, f"{self.path}.{member}".lstrip("."))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise AbsentCalled(str(self))

    def __str__(self) -> str:
        return names.short(f"{self.home}.{self.path}".rstrip("."))


class TensorDescriptor:
    """A placeholder that libraries import for GPU kernels, which they do not launch on an NPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise AbsentCalled("the host's TensorDescriptor")

    @classmethod
    def from_tensor(cls, *args: Any, **kwargs: Any) -> TensorDescriptor:
        return cls()


def lacking_feature(error: BaseException) -> str | None:
    """What this Triton lacks and another has, if that raised the error."""
    return str(error) if isinstance(error, AbsentCalled) else names.later_name(error)


def install() -> None:
    import triton.language as tl

    if is_absent("triton.tools.tensor_descriptor"):
        add_module("triton.tools.tensor_descriptor", TensorDescriptor=TensorDescriptor)
    if not is_absent(names.CANN):
        return
    if is_absent(names.OLD_LIBDEVICE):  # Upstream Triton.
        for home, added in names.ADDED.items():
            _fill(sys.modules[home], home, added)
        add_module(names.OLD_LIBDEVICE)
    libdevice = importlib.import_module(names.OLD_LIBDEVICE)
    for name in names.BROKEN_IN_OLD_LIBDEVICE:
        setattr(libdevice, name, Absent(names.LIBDEVICE, name))
    _fill(libdevice, names.LIBDEVICE, names.ASCEND[names.LIBDEVICE], tl.math)
    add_module(names.CANN, __path__=[], libdevice=libdevice)
    sys.modules[names.LIBDEVICE] = libdevice
    extension = add_module(names.EXTENSION)
    moved = names.ASCEND[names.EXTENSION] - {"int64"}
    _fill(extension, names.EXTENSION, moved, tl, libdevice, tl.math)
    _fill(extension, names.EXTENSION, names.ASCEND[names.EXTENSION])
    if is_absent(names.BUFFERS):
        _fill(add_module(names.BUFFERS), names.BUFFERS, names.ASCEND[names.BUFFERS])


def _fill(module: Any, home: str, wanted: frozenset[str], *sources: Any) -> None:
    """Gives a module the names that it lacks: from the first source that has each, else absent."""
    for name in wanted - vars(module).keys():
        found = (vars(source)[name] for source in sources if name in vars(source))
        real = next((each for each in found if not isinstance(each, Absent)), None)
        setattr(module, name, Absent(home, name) if real is None else real)


def is_absent(name: str) -> bool:
    try:
        return name not in sys.modules and importlib.util.find_spec(name) is None
    except ModuleNotFoundError:  # So is its package.
        return True


def add_module(name: str, **members: Any) -> types.ModuleType:
    """Makes a module of these members importable, with any package above it that is missing."""
    parent, _, leaf = name.rpartition(".")
    package = add_module(parent, __path__=[]) if is_absent(parent) else None
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __spec__=importlib.machinery.ModuleSpec(name, None))
    setattr(package or importlib.import_module(parent), leaf, module)
    return module
