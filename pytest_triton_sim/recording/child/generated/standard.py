"""Holds one output to its reference, by the standard of Huawei's `triton-op-verifier`.

The tolerances are those of hicann/cannbot-skills 05e20436. Its absolute tolerance lets any small
output pass, such as a wide softmax's, so the error of the whole is limited too.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from pytest_triton_sim.model import Figures, Note


class Tolerance(NamedTuple):
    relative: float
    absolute: float
    #: The largest error of any element, unless the other tolerances allow more.
    cap: float


_TOLERANCES = {
    "float32": Tolerance(2**-10, 2**-16, 0.01),
    "float16": Tolerance(2**-9, 2**-9, 0.1),
    "bfloat16": Tolerance(2**-6, 2**-6, 1),
    "float8_e4m3fn": Tolerance(2**-2, 2**-4, 1),
    "float8_e5m2": Tolerance(2**-1, 2**-3, 0.1),
}
#: The part of the elements that may be outside the relative and absolute tolerance.
MOST_OUTLIERS = 0.01
#: An element may always be this many units in its last place off.
_LAST_PLACES = 32
#: The error of the whole may be this many times the relative tolerance, and never above the second
#: figure. Roundings along the way add up, where an element's tolerance is mostly the absolute one.
_WHOLE_FACTOR, _MOST_WHOLE = 8, 0.125
#: The kinds of mismatch that rounding can cause.
NUMERICAL = ("model-outliers", "model-far-off", "model-whole")


def find_mismatch(actual: Any, expected: Any, is_from_floats: bool) -> Note | None:
    """Says how a tensor fails the standard, if it does."""
    if actual.shape != expected.shape:
        shapes: Figures = {"own": str([*actual.shape]), "theirs": str([*expected.shape])}
        return Note("model-shape", shapes)
    if expected.is_complex():
        actual, expected = (torch.view_as_real(x.to(expected.dtype)) for x in (actual, expected))
    if expected.is_floating_point():
        return _among_floats(actual.to(expected.dtype), expected)
    may_be_one_off = is_from_floats and expected.dtype != torch.bool
    apart = (actual.double() - expected.double()).abs().nan_to_num(math.inf)
    if may_be_one_off and whole_error(actual, expected) <= _MOST_WHOLE:
        return _note("model-unequal", apart > 1, actual, expected)
    return _note("model-unequal", (apart > 0) | (actual != expected), actual, expected)


def whole_error(actual: Any, expected: Any, allowance: Any = 0) -> float:
    """The root-mean-square error beyond an `allowance`, as a part of the reference's own."""
    actual, expected = (x.double().nan_to_num(0, 0, 0) for x in (actual, expected))
    error = float(((actual - expected).abs() - allowance).clamp(min=0).norm())
    size = float(expected.norm())
    return error / size if size else math.inf if error else 0


def _among_floats(actual: Any, expected: Any) -> Note | None:
    name, kind = str(expected.dtype).removeprefix("torch."), torch.finfo(expected.dtype)
    tolerance = _TOLERANCES.get(name, _TOLERANCES["float32"])
    actual, expected = actual.double(), expected.double()
    is_finite = actual.isfinite() & expected.isfinite()
    is_alike = is_finite | (actual == expected) | (actual.isnan() & expected.isnan())
    if misplaced := _note("model-not-finite", ~is_alike, actual, expected):
        return misplaced
    size = expected.abs().masked_fill(~is_finite, 0)
    apart = (actual - expected).abs().masked_fill(~is_finite, 0)
    allowed = tolerance.absolute + tolerance.relative * size
    if int((apart > allowed).sum()) > MOST_OUTLIERS * int(is_finite.sum()):
        return _note("model-outliers", apart > allowed, actual, expected)
    last_place = kind.eps * size.clamp(min=kind.tiny).log2().floor().exp2()
    most = torch.maximum(allowed, _LAST_PLACES * last_place).clamp(min=tolerance.cap)
    if far_off := _note("model-far-off", apart > most, actual, expected):
        return far_off
    error = whole_error(actual, expected, last_place)
    if error > min(_WHOLE_FACTOR * tolerance.relative, _MOST_WHOLE):
        return Note("model-whole", {"error": error})
    return None


def _note(kind: str, is_wrong: Any, actual: Any, expected: Any) -> Note | None:
    """A note on some wrong elements, with the first of them. None if there are none."""
    if not is_wrong.any():
        return None
    first = int(is_wrong.reshape(-1).byte().argmax())
    index = [int(each) for each in torch.unravel_index(torch.tensor(first), is_wrong.shape)]
    figures: Figures = {"count": int(is_wrong.sum()), "elements": is_wrong.numel()}
    figures |= {
        "own": float(actual.reshape(-1)[first]),
        "theirs": float(expected.reshape(-1)[first]),
    }
    return Note(kind, figures | {"index": str(index)})
