"""Keeps each of the interpreter's values true to its type, and counts them as work.

numpy has no bfloat16. Such values are carried as float32, and rounded whenever one is made.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: An operation counts once more for each this many elements of its tile.
_ELEMENTS_PER_OPERATION = 8192


class TooCostly(BaseException):
    """The launch is over its budget. Not an `Exception`, which Triton might wrap."""


@dataclass
class Meter:
    """Counts the work of the running launch, in operations, and stops it past its budget."""

    budget: int = 0
    spent: int = 0
    #: What the launch did that a device may compute differently.
    doubts: set[str] = field(default_factory=set)
    #: Is asked once the budget is spent. The launch goes on for as long as it says so.
    may_go_on: Callable[[], bool] = field(default=lambda: False)

    def start(self, budget: int) -> None:
        self.budget, self.spent, self.doubts = budget, 0, set()

    def charge(self, elements: int) -> None:
        self.spent += 1 + elements // _ELEMENTS_PER_OPERATION
        if self.spent > self.budget and not self.may_go_on():
            raise TooCostly


meter = Meter()


def to_bfloat16(data: NDArray[Any]) -> NDArray[np.uint16]:
    """The bits of the nearest bfloat16 to each float32, with ties to even."""
    bits = data.view(np.uint32)
    nearest = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(data), 0x7FC0, nearest).astype(np.uint16)


def from_bfloat16(bits: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(bits.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def numpy_type(kind: Any) -> np.dtype[Any]:
    """The type that carries values of a Triton type."""
    return _by_name("uint64" if kind.scalar.is_ptr() else kind.scalar.name)


@functools.cache
def _by_name(name: str) -> np.dtype[Any]:
    if name.startswith("fp8"):
        raise NotImplementedError("fp8")
    return np.dtype({"int1": "bool", "bf16": "float32"}.get(name, name.replace("fp", "float")))


def stored(data: NDArray[Any], kind: Any) -> NDArray[Any]:
    """Values as memory holds them."""
    data = data.astype(numpy_type(kind), copy=False)
    return to_bfloat16(data) if kind.is_bf16() else data


def loaded(bits: NDArray[Any], kind: Any) -> NDArray[Any]:
    """The values that some bits of memory stand for. It undoes `stored`."""
    return from_bfloat16(bits) if kind.is_bf16() else bits.view(numpy_type(kind))


def tensor(data: Any, kind: Any) -> Any:
    """A Triton tensor of numpy's values. Those without an axis make a scalar."""
    import triton.language as tl
    from triton.runtime.interpreter import TensorHandle

    shape = list(np.shape(data))
    handle = TensorHandle(data if shape else np.reshape(data, 1), kind)
    return tl.tensor(handle, tl.block_type(handle.dtype, shape) if shape else handle.dtype)


def is_tensor(value: Any) -> bool:
    return hasattr(value, "handle")


def data_of(value: Any) -> Any:
    """The numpy or Python value of a tensor or a constant. A scalar has no axis."""
    if not is_tensor(value):
        return getattr(value, "value", value)
    return value.handle.data if value.type.is_block() else value.handle.data.reshape(())


def integer(value: Any) -> int:
    """The Python integer of a scalar or a constant."""
    return int(np.asarray(data_of(value)).item())


def integers(given: Any) -> list[int]:
    """The Python integers of a sequence of scalars or constants, or of a single one."""
    given = data_of(given)
    return [integer(each) for each in ([given] if isinstance(given, int | np.ndarray) else given)]


def from_number(value: Any) -> Any:
    """A number as the scalar that the compiler would make of it. Anything else stays as it is."""
    import triton.language as tl

    number = value.value if isinstance(value, tl.constexpr) else value
    if isinstance(number, bool):
        return tensor(number, tl.int1)
    if isinstance(number, float):
        return tensor(number, tl.float32)
    if isinstance(number, int | np.integer):
        wide = tl.int64 if number < 2**63 else tl.uint64
        return tensor(int(number), tl.int32 if -(2**31) <= number < 2**31 else wide)
    return value


def install(interpreter: Any) -> None:
    """Makes the interpreter round and count each new value, and replaces its casts."""
    import triton.language as tl

    builder, handle_type = interpreter.interpreter_builder, interpreter.TensorHandle

    def init(handle: Any, data: Any, dtype: Any, attr: Any = None) -> None:
        data, kind = np.asarray(data), dtype.scalar
        meter.charge(data.size)
        if data.dtype == bool:
            kind = tl.int1  # A comparison comes with its operands' type.
        else:
            data = data.astype(numpy_type(kind), copy=False)
            data = from_bfloat16(to_bfloat16(data)) if kind.name == "bf16" else data
        handle.data, handle.dtype, handle.attr = data, kind, attr or {}

    def cast(value: Any, kind: Any, rounding: Any = None) -> Any:
        if getattr(rounding, "name", None) == "RTZ":
            raise NotImplementedError("rounding towards zero")
        data, wanted = value.data, numpy_type(kind)
        if data.dtype.kind == "f" and wanted.kind in "iu":
            limits, whole = np.iinfo(wanted), np.trunc(data.astype(np.float64))
            if not np.all((whole >= limits.min) & (whole <= limits.max)):
                meter.doubts.add(f"a cast of a float that {wanted} cannot hold")
        return handle_type(data.astype(wanted), kind)

    def bitcast(value: Any, kind: Any) -> Any:
        return handle_type(loaded(stored(value.data, value.dtype), kind.scalar), kind)

    handle_type.__init__ = init
    interpreter._get_np_dtype = numpy_type
    builder.cast_impl = builder.create_fp_to_fp = cast
    builder.create_bitcast = builder.create_int_to_ptr = builder.create_ptr_to_int = bitcast
    builder.get_bf16 = lambda value: handle_type(np.float32([value]), tl.bfloat16)  # type: ignore[arg-type]
