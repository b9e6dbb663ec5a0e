"""Computes scalar ops. Integers are kept signed, except that an i1 is 0 or 1."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.compiler.ir import affine
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.compiler.ir.types import bits, is_float
from pytest_triton_sim.estimator.values import Unknown
from pytest_triton_sim.system.arithmetic import cdiv

#: Computes an op. It raises TypeError, ArithmeticError or ValueError where the result is not known.
ScalarFunction = Callable[..., Any]

_PACKING = {"f16": "<e", "f32": "<f", "f64": "<d"}


def _divide(a: int, b: int) -> int:
    """Divides towards zero, where Python divides downwards."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_SIGNED: dict[str, ScalarFunction] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": _divide,
    "remsi": lambda a, b: a - b * _divide(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": cdiv,
    "maxsi": max,
    "minsi": min,
    "andi": lambda a, b: 0 if a == 0 or b == 0 else a & b,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": lambda a, b: a << min(b, 64),
    "shrsi": operator.rshift,
    "absi": abs,
    "fptosi": int,
    "fptoui": int,
}
_UNSIGNED: dict[str, ScalarFunction] = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": cdiv,
    "maxui": max,
    "minui": min,
    "shrui": operator.rshift,
    "uitofp": float,
    **dict.fromkeys(("index_castui", "extui"), operator.pos),
}
_FLOAT: dict[str, ScalarFunction] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": operator.truediv,
    "remf": math.fmod,
    "negf": operator.neg,
    "absf": abs,
    "powf": math.pow,
    "rsqrt": lambda a: 1 / math.sqrt(a),
    "fma": lambda a, b, c: a * b + c,
    "roundeven": round,
    "round": lambda a: math.copysign(math.floor(abs(a) + 0.5), a),
    "exp2": lambda a: 2.0**a,
    **dict.fromkeys(("maximumf", "maxnumf"), max),
    **dict.fromkeys(("minimumf", "minnumf"), min),
    **dict.fromkeys(("sitofp", "extf", "truncf"), float),
    **{
        name: getattr(math, name)
        for name in ("sqrt", "exp", "log", "log2", "floor", "ceil", "sin", "cos", "tanh", "erf")
    },
}
_EQUAL: list[ScalarFunction] = [lambda a, b: a - b == 0, lambda a, b: a - b != 0]
_ORDER: list[ScalarFunction] = [operator.lt, operator.le, operator.gt, operator.ge]
_FLOAT_ORDER = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, operator.ne)


def constant(op: Op, kind: str) -> Any:
    text = op.attribute("value") or ""
    if text in ("true", "false"):
        return int(text == "true")
    try:
        if is_float(kind) and text.startswith("0x"):
            return _from_bits(int(text, 16), kind)
        return converter(kind)(float(text) if is_float(kind) else int(text, 0))
    except (ValueError, ArithmeticError):
        return Unknown.VALUE


def uses_multiplier(op: Op) -> bool:
    """Whether an op multiplies, divides or works on floats."""
    name = op.name.partition(".")[2]
    return name in _FLOAT or name.startswith(("mul", "div", "rem", "floordiv", "ceildiv"))


def function(op: Op, module: Module) -> ScalarFunction | None:
    """What a scalar op computes from its operands; None for any other op."""
    dialect, _, name = op.name.partition(".")
    if dialect == "affine" and name in ("apply", "min", "max"):
        return _affine(module.aliases[op.attribute("map") or ""], name)
    if dialect not in ("arith", "math") or not op.operands:
        return None
    source, result = module.types[op.operands[0]], module.types[op.results[0]]
    if name == "select":
        return lambda condition, a, b: a if a == b or condition else b
    if name in ("cmpi", "cmpf"):
        predicate = op.integers("predicate")[0]
        return _compare(predicate, source) if name == "cmpi" else _compare_floats(predicate)
    narrow = converter(result)
    if name == "bitcast":
        return lambda a: _from_bits(_to_bits(a, source), result)
    if name in ("mulsi_extended", "mului_extended"):
        return _extended(source, signed=name == "mulsi_extended")
    if name in _UNSIGNED:
        mask, unsigned = (1 << bits(source)) - 1, _UNSIGNED[name]
        return lambda *operands: narrow(unsigned(*(each & mask for each in operands)))
    if source == "i1" and name in ("extsi", "index_cast", "sitofp"):
        return lambda a: narrow(-a)
    if source == "i1" and name == "ori":
        return lambda a, b: 1 if a == 1 or b == 1 else a | b
    if name in ("index_cast", "extsi", "trunci"):
        return narrow
    if (apply := _SIGNED.get(name) or _FLOAT.get(name)) is None:
        return None
    if len(op.operands) == 2:
        return lambda a, b: narrow(apply(a, b))
    return lambda *operands: narrow(apply(*operands))


def converter(kind: str) -> ScalarFunction:
    """A function that rounds or wraps a number to a type."""
    if kind in _PACKING:
        packing = struct.Struct(_PACKING[kind])
        return lambda value: packing.unpack(packing.pack(float(value)))[0]
    if is_float(kind):
        return float
    if kind == "i1":
        return lambda value: value & 1
    half, mask = 1 << bits(kind) - 1, (1 << bits(kind)) - 1
    return lambda value: ((value + half) & mask) - half


def _affine(text: str, name: str) -> ScalarFunction:
    results = affine.parse(text)
    if name == "apply":
        (only,) = results
        return lambda *operands: +only(operands)
    choose = min if name == "min" else max
    return lambda *operands: choose([result(operands) for result in results])


def _compare(predicate: int, kind: str) -> ScalarFunction:
    compare = (_EQUAL + _ORDER + _ORDER)[predicate]
    if predicate < len(_EQUAL + _ORDER):
        return lambda a, b: int(compare(a, b))
    mask = (1 << bits(kind)) - 1
    return lambda a, b: int(compare(a & mask, b & mask))


def _compare_floats(predicate: int) -> ScalarFunction:
    # MLIR numbers them: false, six ordered tests, ord, the six unordered ones, uno, true.
    def compare(a: float, b: float) -> int:
        if math.isnan(a) | math.isnan(b):
            return int(predicate >= 8)
        if predicate in (0, 7, 14, 15):
            return int(predicate in (7, 15))
        return int(_FLOAT_ORDER[predicate % 7 - 1](a, b))

    return compare


def _extended(kind: str, signed: bool) -> ScalarFunction:
    narrow, width = converter(kind), bits(kind)
    mask = -1 if signed else (1 << width) - 1

    def multiply(a: int, b: int) -> tuple[int, int]:
        product = (a & mask) * (b & mask)
        return narrow(product), narrow(product >> width)

    return multiply


def _to_bits(value: Any, kind: str) -> int:
    if not is_float(kind):
        return int(value)
    if kind not in _PACKING:
        raise ValueError(kind)
    return int.from_bytes(struct.pack(_PACKING[kind], float(value)), "little")


def _from_bits(pattern: int, kind: str) -> Any:
    if not is_float(kind):
        return converter(kind)(pattern)
    if kind == "bf16":
        return _from_bits(pattern << 16, "f32")
    if kind not in _PACKING:
        raise ValueError(kind)
    raw = (pattern & (1 << bits(kind)) - 1).to_bytes(bits(kind) // 8, "little")
    return struct.unpack(_PACKING[kind], raw)[0]
