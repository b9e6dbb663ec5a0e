"""Computes deferred values when host code reads them, and notes where it had to guess."""

from __future__ import annotations

import functools
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

import torch

from pytest_triton_sim.discovery.testnames import is_test_code
from pytest_triton_sim.standin import deferred, layouts, operators, taint
from pytest_triton_sim.standin.taint import step

#: Budgets of work, in elements: for values that may steer the driver, and for those that cannot.
STEERING_WORK, CHECKING_WORK = deferred.MAX_WORK, 2**20
#: The ways to a tensor's bytes that torch's dispatcher does not see, or not always.
_READS = ("tolist", "__reduce_ex__", "__index__", "__int__", "__float__")
_SHARES = ("numpy", "__dlpack__", "apply_", "map_")
_COMPARING_FUNCTION = re.compile(r"(^|_)(assert|(all)?close|compare|err(or)?|diff)(_|$)")
_NOT_THE_DRIVER = ("torch", "pytest_triton_sim")


def install() -> None:
    for name in (*_READS, *_SHARES):
        setattr(torch.Tensor, name, _after_filling(getattr(torch.Tensor, name), name in _SHARES))


def fill(tensors: Iterable[Any]) -> bool:
    """Gives tensors their values if that is affordable, and says whether they have them."""
    if not (stale := list(filter(deferred.is_stale, tensors))):
        return True
    is_check = step.has_launched and _is_checking_results()
    budget = CHECKING_WORK if is_check else STEERING_WORK
    if all(deferred.fill(tensor, budget) for tensor in stale):
        return True
    step.has_guessed |= not is_check and not any(map(taint.is_tainted, stale))
    return False


def _after_filling(method: Callable[..., Any], shares: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def filled(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        for own in operators.tensors_in([tensor]):
            is_filled = fill([own])
            if shares:
                deferred.overwritten(own)
                vars(own.untyped_storage())[layouts.SHARED] = True
                if not is_filled:
                    taint.mark(own)
        return method(tensor, *args, **kwargs)

    return filled


def _is_checking_results() -> bool:
    """Whether the reader only compares or prints results. On the stand-in, that is never judged."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_DRIVER:
            file = PurePath(frame.f_code.co_filename)
            text = linecache.getline(str(file), line).lstrip()
            is_test = is_test_code(PurePath(*file.parts[-2:]))
            return bool(_COMPARING_FUNCTION.search(frame.f_code.co_name)) or (
                text.startswith("print(") or (is_test and text.startswith("assert "))
            )
    return False
