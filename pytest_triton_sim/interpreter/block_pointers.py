"""Block pointers for the interpreter.

They replace Triton's, which let negative offsets pass the boundary check, and which later versions
of Triton do not have.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter import accesses
from pytest_triton_sim.interpreter.values import data_of, integers, tensor


@dataclass(frozen=True)
class _BlockPointer:
    """The arguments of `tl.make_block_ptr`, as numbers."""

    #: A pointer to the tensor's first element.
    base: Any
    #: The tensor's length along each axis.
    shape: list[int]
    #: Its step along each axis, in elements.
    strides: list[int]
    #: The position of the block in the tensor.
    offsets: list[int]
    #: The block's length along each axis.
    block_shape: list[int]

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    type = dtype

    def advance(self, offsets: Any) -> _BlockPointer:
        steps = zip(self.offsets, integers(offsets), strict=True)
        return replace(self, offsets=[offset + step for offset, step in steps])

    def lanes(self, checked: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns each element's address, and whether it is in the tensor on the `checked` axes."""
        width = max(self.dtype.element_ty.primitive_bitwidth // 8, 1)
        spans = [np.arange(x, x + n) for x, n in zip(self.offsets, self.block_shape, strict=True)]
        indices = np.ix_(*spans)
        addresses = data_of(self.base).astype(np.int64)
        for index, stride in zip(indices, self.strides, strict=True):
            addresses = addresses + index * (stride * width)
        inside = np.array(True)
        for axis in integers(checked or ()):
            inside = inside & (indices[axis] >= 0) & (indices[axis] < self.shape[axis])
        return addresses, inside


def language_functions(load: Callable[..., Any], store: Callable[..., Any]) -> dict[str, Any]:
    """Returns the language's functions for block pointers, by name.

    Plain pointers still go to Triton's `load` and `store`.
    """

    def make(
        base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
    ) -> Any:
        return _BlockPointer(base, *map(integers, (shape, strides, offsets, block_shape)))

    def any_load(pointer: Any, *args: Any, care_padding: bool = True, **options: Any) -> Any:
        if not isinstance(pointer, _BlockPointer):
            return load(pointer, *args, **options)
        checked = args[2] if args[2:] else options.get("boundary_check")
        padding = np.nan if options.get("padding_option") == "nan" else 0
        kind = pointer.dtype.element_ty
        return tensor(accesses.load(*pointer.lanes(checked), padding, kind), kind)

    def any_store(pointer: Any, value: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(pointer, _BlockPointer):
            return store(pointer, value, *args, **options)
        checked = args[1] if args[1:] else options.get("boundary_check")
        return accesses.store(*pointer.lanes(checked), data_of(value), pointer.dtype.element_ty)

    def advance(base: Any, offsets: Any) -> Any:
        return base.advance(offsets)

    return {"make_block_ptr": make, "advance": advance, "load": any_load, "store": any_store}
