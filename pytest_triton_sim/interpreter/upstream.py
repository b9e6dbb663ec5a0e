"""Ascend's language in upstream Triton's interpreter: its extensions, and tiles of any size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pytest_triton_sim.interpreter.values import data_of, tensor
from pytest_triton_sim.launch.compat import Absent, AbsentCalled


def apply(libdevice: Mapping[str, Callable[..., Any]]) -> None:
    import triton.language as tl

    def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        result = data_of(ful).copy()
        result[_window(offsets, sizes, strides)] = data_of(sub)
        return tensor(result, ful.dtype)

    def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        return tensor(data_of(ful)[_window(offsets, sizes, strides)], ful.dtype)

    def get_element(src: Any, indice: Any) -> Any:
        return tensor(data_of(src)[tuple(map(_integer, indice))], src.dtype)

    def arange(start: Any, end: Any, **_: Any) -> Any:
        return tensor(np.arange(_integer(start), _integer(end)), tl.int32)

    def sort(x: Any, dim: Any = None, descending: Any = False) -> Any:
        axis = -1 if dim is None else _integer(dim)
        rising = np.sort(data_of(x), axis)
        return tensor(np.flip(rising, axis) if descending else rising, x.dtype)

    def elementwise(function: Callable[..., Any], *args: Any) -> Any:
        given = [each for each in args if isinstance(each, tl.tensor)]
        return tensor(function(*map(data_of, args)), given[0].dtype)

    extensions: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("compile_hint", "multibuffer"), lambda *args, **kwargs: None),
        **{each.__name__: each for each in (insert_slice, extract_slice, get_element, sort)},
        **{name: getattr(tl, name) for name in ("parallel", "make_block_ptr", "advance")},
    }

    def call(absent: Absent, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("_semantic", None)
        if absent.path in libdevice:
            return elementwise(libdevice[absent.path], *args)
        if absent.path not in extensions:
            raise AbsentCalled(str(absent))
        return extensions[absent.path](*args, **kwargs)

    Absent.__call__ = call  # type: ignore[assignment,method-assign]
    tl.core.validate_block_shape = math.prod
    tl.arange = tl.core.arange = arange
    tl.sort = sort


def _integer(value: Any) -> int:
    return int(np.asarray(data_of(value)).item())


def _window(*axes: Any) -> tuple[slice, ...]:
    steps = zip(*(map(_integer, each) for each in axes), strict=True)
    return tuple(slice(start, start + size * step, step) for start, size, step in steps)
