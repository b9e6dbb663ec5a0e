"""Has the numpy function for each operation of Triton's IR that works lane by lane.

Integers of every width are carried as signed int64, and floats as float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_triton_sim.accesses.kernel import Type
from pytest_triton_sim.accesses.tiles import Array
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.ascend import libdevice_function

Function = Callable[..., Any]

#: By name, without the dialect.
_FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("ceil", "cos", "exp", "exp2", "floor", "log")},
    **{name: getattr(np, name) for name in ("log2", "sin", "sqrt", "tanh")},
    **dict.fromkeys(("absf", "absi"), np.abs),
    **dict.fromkeys(("divf", "precise_divf"), np.divide),
    **dict.fromkeys(("remsi", "remf", "mod"), np.fmod),
    **dict.fromkeys(("maxsi", "maximumf"), np.maximum),
    **dict.fromkeys(("minsi", "minimumf"), np.minimum),
    **dict.fromkeys(("extf", "truncf", "fp_to_fp", "sitofp", "fptosi", "fptoui"), np.asarray),
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "negf": np.negative,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shrsi": np.right_shift,
    "select": np.where,
    "clampf": np.clip,
    "precise_sqrt": np.sqrt,
    "divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "erf": np.vectorize(math.erf),
    "fma": lambda x, y, z: x * y + z,
    "rsqrt": lambda x: x**-0.5,
}
#: The same for those that take their operands as unsigned.
_UNSIGNED: dict[str, Function] = {
    **dict.fromkeys(("extui", "uitofp"), np.asarray),
    "divui": np.floor_divide,
    "remui": np.remainder,
    "shrui": np.right_shift,
    "maxui": np.maximum,
    "minui": np.minimum,
}
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
#: By predicate of `arith.cmpi`. From the seventh on they are unsigned.
_INTEGER_COMPARISONS: list[Function] = [np.equal, np.not_equal, *_ORDERS, *_ORDERS]
#: The predicates of `arith.cmpf` that Triton uses.
_FLOAT_COMPARISONS: dict[int, Function] = {
    **dict(zip((4, 5, 2, 3), _ORDERS, strict=True)),
    1: np.equal,
    13: np.not_equal,
}


def carrier(kind: Type) -> type:
    if kind.is_float:
        return np.float64
    return np.bool_ if kind.element == "i1" and not kind.is_pointer else np.int64


def find(op: Op, kinds: Sequence[Type], result: Type) -> Function | None:
    name = op.name.partition(".")[2]
    predicate = next(iter(op.integers("predicate")), 0)
    if name in _UNSIGNED:
        return _on_unsigned(_UNSIGNED[name], kinds[0].bits)
    if name == "cmpi":
        function = _INTEGER_COMPARISONS[predicate]
        return _on_unsigned(function, kinds[0].bits) if predicate > 5 else function
    if name == "cmpf":
        return _FLOAT_COMPARISONS.get(predicate)
    if name == "mulhiui" and result.bits == 32:
        return _on_unsigned(lambda x, y: x * y >> np.uint64(32), 32)
    if name == "bitcast" and (kinds[0].element, result.element) == ("f32", "i32"):
        return lambda x: x.astype(np.float32).view(np.int32)
    if name == "bitcast" and (kinds[0].element, result.element) == ("i32", "f32"):
        return lambda x: x.astype(np.int32).view(np.float32)
    if name == "extern_elementwise":
        return libdevice_function(op.word("symbol"))
    return _FUNCTIONS.get(name)


def _on_unsigned(function: Function, bits: int) -> Function:
    def unsigned(array: Array) -> Array:
        return array.astype(np.uint64) & np.uint64(2**bits - 1)

    return lambda *arrays: function(*map(unsigned, arrays))
