"""Ascend's language in upstream Triton's interpreter: its extensions, and tiles of any size."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_triton_sim.interpreter import ascend, source
from pytest_triton_sim.interpreter.values import data_of, integer, integers, tensor
from pytest_triton_sim.launch.compat import Absent, AbsentCalled


def install() -> None:
    import triton.language as tl

    # The parameters have triton-ascend's names, since kernels may pass them as keywords.
    def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        window = map(integers, (offsets, sizes, strides))
        return tensor(ascend.insert_slice(data_of(ful), data_of(sub), *window), ful.dtype)

    def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        window = map(integers, (offsets, sizes, strides))
        return tensor(ascend.extract_slice(data_of(ful), *window), ful.dtype)

    def get_element(src: Any, indice: Any) -> Any:
        return tensor(data_of(src)[tuple(integers(indice))], src.dtype)

    def arange(start: Any, end: Any, **_: Any) -> Any:
        return tensor(np.arange(integer(start), integer(end)), tl.int32)

    def sort(x: Any, dim: Any = None, descending: Any = False) -> Any:
        axis = -1 if dim is None else integer(dim)
        return tensor(ascend.sort(data_of(x), axis, descending), x.dtype)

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
        if absent.path in ascend.LIBDEVICE:
            return elementwise(ascend.LIBDEVICE[absent.path], *args)
        if absent.path not in extensions:
            raise AbsentCalled(str(absent))
        return extensions[absent.path](*args, **kwargs)

    Absent.__call__ = call  # type: ignore[assignment,method-assign]
    tl.core.validate_block_shape = math.prod
    tl.arange = tl.core.arange = arange
    # Triton's own sorts only along the last axis, by its number, and is slow.
    source.replacements[tl.sort.fn] = sort
    tl.sort = tl.tensor.sort = sort
