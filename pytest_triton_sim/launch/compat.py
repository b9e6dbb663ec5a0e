"""Gives triton-ascend 3.2.0 the import paths of later releases, where it has the same things.

Recording and rebuilding both call `install`, so that a name means the same on both sides. A path
that the installed Triton has is left alone.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

_EXTRA = "triton.language.extra"
_EXTENSIONS = (
    "cast",
    "compile_hint",
    "debug_barrier",
    "extract_slice",
    "flip",
    "gather_out_to_ub",
    "get_element",
    "index_put",
    "index_select_simd",
    "insert_slice",
    "multibuffer",
    "parallel",
    "sort",
    "sync_block_all",
    "sync_block_set",
    "sync_block_wait",
    "atan2",
    "finitef",
    "isfinited",
)


class TensorDescriptor:
    """A placeholder that libraries import for GPU kernels, which they do not launch on an NPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("this triton-ascend has no host-side TensorDescriptor")

    @classmethod
    def from_tensor(cls, *args: Any, **kwargs: Any) -> TensorDescriptor:
        return cls()


def install() -> None:
    import triton.language as tl

    if _absent("triton.tools.tensor_descriptor"):
        add_module("triton.tools.tensor_descriptor", TensorDescriptor=TensorDescriptor)
    if _absent(f"{_EXTRA}.cann") and not _absent(f"{_EXTRA}.ascend"):
        libdevice = importlib.import_module(f"{_EXTRA}.ascend.libdevice")
        add_module(f"{_EXTRA}.cann", __path__=[], libdevice=libdevice)
        sys.modules[f"{_EXTRA}.cann.libdevice"] = libdevice
        members = {
            name: getattr(home, name)
            for home in (libdevice, tl.math, tl)
            for name in _EXTENSIONS
            if hasattr(home, name)
        }
        add_module(f"{_EXTRA}.cann.extension", **members)


def _absent(name: str) -> bool:
    return name not in sys.modules and importlib.util.find_spec(name) is None


def add_module(name: str, **members: Any) -> None:
    """Makes a module of these members importable, below a package that is imported already."""
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __spec__=importlib.machinery.ModuleSpec(name, None))
    parent, _, leaf = name.rpartition(".")
    setattr(sys.modules[parent], leaf, module)
