"""Ascend's language in upstream Triton's interpreter: its extensions, and tiles of any size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pytest_triton_sim.launch.compat import Absent, AbsentCalled


def apply(interpreter: Any, libdevice: Mapping[str, Callable[..., Any]]) -> None:
    import triton.language as tl

    def tensor(data: Any, dtype: Any, is_scalar: bool = False) -> Any:
        dtype = tl.int1 if data.dtype == bool else dtype
        handle = interpreter.TensorHandle(data.astype(interpreter._get_np_dtype(dtype)), dtype)
        return tl.tensor(handle, dtype if is_scalar else tl.block_type(dtype, list(data.shape)))

    def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        result = _data(ful).copy()
        result[_window(offsets, sizes, strides)] = _data(sub)
        return tensor(result, ful.dtype)

    def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        return tensor(_data(ful)[_window(offsets, sizes, strides)], ful.dtype)

    def get_element(src: Any, indice: Any) -> Any:
        return tensor(_data(src)[tuple(map(_integer, indice))].reshape(1), src.dtype, True)

    def arange(start: Any, end: Any, **_: Any) -> Any:
        return tensor(np.arange(_integer(start), _integer(end)), tl.int32)

    def sort(x: Any, dim: Any = None, descending: Any = False) -> Any:
        axis = -1 if dim is None else _integer(dim)
        rising = np.sort(_data(x), axis)
        return tensor(np.flip(rising, axis) if descending else rising, x.dtype)

    def elementwise(function: Callable[..., Any], *args: Any) -> Any:
        given = [each for each in args if isinstance(each, tl.tensor)]
        is_scalar = not any(each.type.is_block() for each in given)
        return tensor(function(*map(_data, args)), given[0].dtype, is_scalar)

    extensions: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("compile_hint", "multibuffer"), lambda *args, **kwargs: None),
        **{each.__name__: each for each in (insert_slice, extract_slice, get_element, sort)},
        "parallel": tl.range,
    }

    def call(absent: Absent, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("_semantic", None)
        if absent.path in libdevice:
            return elementwise(libdevice[absent.path], *args)
        if absent.path not in extensions:
            raise AbsentCalled(str(absent))
        return extensions[absent.path](*args, **kwargs)

    Absent.__call__ = call  # type: ignore[assignment,method-assign]
    load = tl.load
    tl.load = lambda *args, care_padding=True, **kwargs: load(*args, **kwargs)
    tl.core.validate_block_shape = math.prod
    tl.arange = tl.core.arange = arange
    tl.sort = sort


def _data(value: Any) -> Any:
    return value.handle.data if hasattr(value, "handle") else getattr(value, "value", value)


def _integer(value: Any) -> int:
    return int(np.asarray(_data(value)).item())


def _window(*axes: Any) -> tuple[slice, ...]:
    steps = zip(*(map(_integer, each) for each in axes), strict=True)
    return tuple(slice(start, start + size * step, step) for start, size, step in steps)
