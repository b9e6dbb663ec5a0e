"""Keeps each of the interpreter's values true to its type, and counts them as work.

Floats of 16 and 8 bits are carried as float32, and rounded whenever one is made.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter.observations import seen

#: An operation counts once more for each this many elements of its tile.
_ELEMENTS_PER_OPERATION = 8192
#: The 8-bit floats, by Triton's name: their name in torch and in ml_dtypes.
FP8 = {
    "fp8e4nv": "float8_e4m3fn",
    "fp8e4b8": "float8_e4m3fnuz",
    "fp8e5": "float8_e5m2",
    "fp8e5b16": "float8_e5m2fnuz",
}
_NARROW = ("fp16", "bf16", *FP8)


class TooCostly(BaseException):
    """The launch is over its budget. Not an `Exception`, which Triton might wrap."""


@dataclass
class Meter:
    """Counts the work of the running launch, in operations, and stops it past its budget."""

    budget: int = 0
    spent: int = 0

    def start(self, budget: int) -> None:
        self.budget, self.spent = budget, 0

    def charge(self, elements: int) -> None:
        self.spent += 1 + elements // _ELEMENTS_PER_OPERATION
        if self.spent > self.budget:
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
    if name in _NARROW:
        return np.dtype("float32")
    if name.startswith("fp8"):
        raise NotImplementedError(name)
    return np.dtype("bool" if name == "int1" else name.replace("fp", "float"))


def _in_memory(kind: Any) -> np.dtype[Any]:
    """The type that holds values of a Triton type in memory, unless that is bfloat16."""
    if kind.name in FP8:
        # It teaches numpy these names. The compiler's private environment lacks it, and fp8 too.
        import ml_dtypes  # noqa: F401

        return np.dtype(FP8[kind.name])
    return np.dtype("float16") if kind.name == "fp16" else numpy_type(kind)


def stored(data: NDArray[Any], kind: Any) -> NDArray[Any]:
    """Values as memory holds them."""
    data = data.astype(numpy_type(kind), copy=False)
    return to_bfloat16(data) if kind.is_bf16() else data.astype(_in_memory(kind), copy=False)


def loaded(bits: NDArray[Any], kind: Any) -> NDArray[Any]:
    """The values that some bits of memory stand for. It undoes `stored`."""
    if kind.is_bf16():
        return from_bfloat16(bits)
    return bits.view(_in_memory(kind)).astype(numpy_type(kind), copy=False)


def _rounded(data: NDArray[Any], kind: Any) -> NDArray[Any]:
    """Rounds values to a narrow float type, and notes it if that changes one."""
    nearest, epsilon = loaded(stored(data, kind), kind), 2.0**-kind.fp_mantissa_width
    if epsilon > seen.epsilon and not np.array_equal(nearest, data, equal_nan=True):
        seen.epsilon = epsilon
    return nearest


def _in_range(data: NDArray[Any], kind: Any) -> NDArray[Any]:
    """Floats for a cast to an integer or to fp8. A device may saturate those that do not fit."""
    if kind.name in FP8:
        import ml_dtypes

        high = float(ml_dtypes.finfo(_in_memory(kind)).max)  # type: ignore[no-untyped-call]
        low, whole = -high, np.nan_to_num(data)
    else:
        limits, whole = np.iinfo(numpy_type(kind)), np.trunc(data.astype(np.float64))
        low, high = limits.min, limits.max
    if np.all((whole >= low) & (whole <= high)) or not seen.doubt("cast"):
        return data
    return np.asarray(np.clip(np.nan_to_num(whole), low, high))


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


def from_literal(value: Any) -> Any:
    """As `from_number`, for a number in the source. Unlike an argument, it may be a uint32."""
    import triton.language as tl

    number = value.value if isinstance(value, tl.constexpr) else value
    is_unsigned = type(number) is int and 2**31 <= number < 2**32
    return tensor(number, tl.uint32) if is_unsigned else from_number(value)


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
            data = _rounded(data, kind) if kind.name in _NARROW else data
        handle.data, handle.dtype, handle.attr = data, kind, attr or {}

    def cast(value: Any, kind: Any, rounding: Any = None) -> Any:
        if getattr(rounding, "name", None) == "RTZ":
            raise NotImplementedError("rounding towards zero")
        data, wanted = value.data, numpy_type(kind)
        if data.dtype.kind == "f" and (wanted.kind in "iu" or kind.scalar.name in FP8):
            data = _in_range(data, kind.scalar)
        return handle_type(data.astype(wanted), kind)

    def bitcast(value: Any, kind: Any) -> Any:
        return handle_type(loaded(stored(value.data, value.dtype.scalar), kind.scalar), kind)

    handle_type.__init__ = init
    interpreter._get_np_dtype = numpy_type
    builder.cast_impl = builder.create_fp_to_fp = cast
    builder.create_bitcast = builder.create_int_to_ptr = builder.create_ptr_to_int = bitcast
    builder.get_bf16 = lambda value: handle_type(np.float32([value]), tl.bfloat16)  # type: ignore[arg-type]
