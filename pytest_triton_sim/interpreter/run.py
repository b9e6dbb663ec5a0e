"""Interprets a launch's programs, within a budget."""

from __future__ import annotations

import functools
import itertools
import math
import random
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from pytest_triton_sim.interpreter import accesses, observations, repairs, source, values
from pytest_triton_sim.interpreter.memory import Memory, address_of
from pytest_triton_sim.interpreter.observations import seen
from pytest_triton_sim.interpreter.values import TooCostly, meter
from pytest_triton_sim.model import Order


@dataclass(frozen=True)
class Pointer:
    """A tensor argument."""

    #: The number of its buffer in the `Memory`.
    buffer: int
    #: Where it starts in that buffer, in bytes.
    offset: int
    #: The type of its elements, by torch's name or by Triton's.
    dtype: str


class Uninterpretable(Exception):
    """The launch does something that the interpreter cannot. Its message says what, and where."""


def interpret(
    jit: Any,
    grid: tuple[int, ...],
    arguments: Mapping[str, Any],
    memory: Memory,
    budget: int,
    order: Order = "forward",
) -> int:
    """Runs all the programs. Returns the operations spent, or raises `TooCostly`.

    The budget is in operations, not seconds, so that a busy machine gives the same result.
    """
    try:
        builder = _install()
        source.forget_globals()
        accesses.use(memory)
        meter.start(budget)
        seen.start_launch(grid)
        given = {
            p.name: arguments[p.name] if p.is_constexpr else _argument(arguments[p.name])
            for p in jit.params
        }
        builder.set_grid_dim(*grid)
        with np.errstate(all="ignore"):  # Masked lanes may hold anything.
            for done, program in enumerate(_in_order(grid, order), 1):
                # A launch ends as soon as its programs so far forecast too much. The first may
                # do more than the rest, so the forecast is given room.
                room = 8 if done < 8 else 2
                meter.budget = min(budget, room * budget * done // math.prod(grid))
                builder.set_grid_idx(*program)
                seen.start_program()
                jit(**given)
    except MemoryError:
        raise TooCostly from None
    except Exception as error:
        raise Uninterpretable(_explain(error)) from error
    return meter.spent


def _in_order(grid: tuple[int, ...], order: Order) -> Iterable[tuple[int, ...]]:
    if order == "forward":
        return itertools.product(*map(range, grid))
    programs = list(itertools.product(*map(range, grid)))[::-1]
    if order == "shuffled":
        random.Random(0).shuffle(programs)
    return programs


@functools.cache
def _install() -> Any:
    from triton.runtime import interpreter

    repairs.apply(interpreter)
    return interpreter.interpreter_builder


def _argument(value: Any) -> Any:
    import triton.language as tl

    if not isinstance(value, Pointer):
        return values.from_number(value)
    own_names = {"bool": "int1"} | {torchs: name for name, torchs in values.FP8.items()}
    name = own_names.get(value.dtype, value.dtype)
    kind = tl.pointer_type(getattr(tl, name, None) or tl.dtype(name))
    return values.tensor(np.uint64(address_of(value.buffer, value.offset)), kind)


def _explain(error: Exception) -> str:
    """Says what went wrong, at the innermost line of the user's kernel."""
    frames = [
        (PurePath(frame.f_code.co_filename).name, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if observations.is_users(frame)
    ]
    where = " at {}:{}".format(*frames[-1]) if frames else ""
    kind = "" if isinstance(error, NotImplementedError) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split()):.160}{where}"
