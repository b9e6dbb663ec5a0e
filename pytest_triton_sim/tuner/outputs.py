"""Interprets launches on the same random floats, and compares what they read and write."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.memory import Buffer, Indices, Memory
from pytest_triton_sim.interpreter.run import Pointer, Uninterpretable, interpret
from pytest_triton_sim.interpreter.values import TooCostly, meter
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.rebuild import rebuild
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.same_job import Interpreted

#: Memory is filled a page at a time, when it is first touched.
_PAGE = 2**16
#: Random floats change their magnitude from run to run, for runs of each of these lengths.
_RUNS = (8, 64, 512, 4096, 32768)
#: The float types, each with the relative size of its last place.
_FLOATS = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23, "float64": 2**-52}
#: The bits that say how an element has been used.
_READ, _WRITTEN, _REWRITTEN = 1, 2, 4


class _Watched(Buffer):
    """A storage that notes how each element is used. A large one takes memory only where it is."""

    def __init__(self, launch: Launch, path: Path, number: int, is_mild: bool) -> None:
        storage = launch.storages[number]
        super().__init__(np.zeros(storage.size, np.uint8))
        self.name, tensor = next((k, t) for k, t in launch.tensors.items() if t.storage == number)
        self.dtype, self.width = tensor.dtype, tensor.itemsize
        self.uses = np.zeros(storage.size // self.width, np.uint8)
        self.touched = np.zeros(len(self.uses) // _PAGE + 1, bool)
        self._seed, self._is_mild = number, is_mild
        if self.dtype not in _FLOATS and (blob := spec.blob_path(path, storage)):
            self.data[:] = np.fromfile(blob, np.uint8)

    def touch(self, indices: Indices, width: int, writes: bool) -> None:
        if width != self.width:
            raise NotImplementedError("a tensor that is used as two types")
        pages = slice(indices.min() // _PAGE, indices.max() // _PAGE + 1)
        for page in np.flatnonzero(~self.touched[pages]) + pages.start:
            self._fill(int(page))
        uses = self.uses[indices]
        if writes:
            uses[uses & _WRITTEN > 0] |= _REWRITTEN
        self.uses[indices] = uses | (_WRITTEN if writes else _READ)
        super().touch(indices, width, writes)

    def _fill(self, page: int) -> None:
        self.touched[page] = True
        if self.dtype in _FLOATS:
            part = self.data[: len(self.uses) * self.width][page * _PAGE * self.width :]
            count = min(_PAGE, len(part) // self.width)
            drawn = _draw_floats(np.random.default_rng([self._seed, page]), self._is_mild)[:count]
            made = (
                values.to_bfloat16(drawn) if self.dtype == "bfloat16" else drawn.astype(self.dtype)
            )
            part[: made.nbytes] = made.view(np.uint8)

    def pages(self) -> Iterator[slice]:
        return (slice(n * _PAGE, (n + 1) * _PAGE) for n in np.flatnonzero(self.touched))

    def values(self, page: slice) -> NDArray[Any]:
        bits = self.data[: len(self.uses) * self.width].view(f"u{self.width}")[page]
        if self.dtype not in _FLOATS:
            return bits
        return values.from_bfloat16(bits) if self.dtype == "bfloat16" else bits.view(self.dtype)


def _draw_floats(random: np.random.Generator, is_mild: bool) -> NDArray[np.float32]:
    """A page of floats whose size changes from run to run of several lengths.

    Were they alike throughout, so would each block's maximum or norm be, whatever its size.
    """
    exponents = np.zeros(_PAGE, np.float32)
    for run in _RUNS:
        exponents += random.uniform(-1, 1, _PAGE // run).astype(np.float32).repeat(run)
    if is_mild:
        return np.asarray(np.exp2(exponents / 2 - 2.5))
    return np.asarray(random.standard_normal(_PAGE, np.float32) * np.exp2(exponents - 1))


@dataclass(frozen=True)
class Outputs:
    """A launch's memory after it was interpreted."""

    buffers: list[_Watched]
    #: Whether its input floats were small and positive, in place of any size and sign.
    is_mild: bool
    #: Whether every program ran. If not, the first and the last did.
    whole: bool = False
    #: Whether a program was stopped before its end.
    cut: bool = False
    #: What the interpreter could not run.
    obstacle: str = ""


def of_reference(path: Path) -> Outputs:
    """The outputs for floats of both signs, or for mild ones if those give a NaN or infinity."""
    found = _run(path, False)
    written = (b.values(p)[b.uses[p] >= _WRITTEN] for b in found.buffers for p in b.pages())
    return found if all(np.isfinite(each).all() for each in written) else _run(path, True)


def _run(path: Path, is_mild: bool) -> Outputs:
    """Interprets the first and the last program, and then the rest if that is affordable."""
    launch = spec.load(path)
    buffers = [_Watched(launch, path, number, is_mild) for number in range(len(launch.storages))]
    rebuilt, memory = rebuild(launch), Memory(buffers)
    arguments = rebuilt.scalars | {
        name: Pointer(t.storage, t.offset * t.itemsize, t.pointee or t.dtype)
        for name, t in launch.tensors.items()
    }

    def has_output() -> bool:
        return any(each.is_written and not each.is_read for each in buffers)

    def run(programs: Any, budget: int) -> int:
        return interpret(rebuilt.kernel, launch.grid, arguments, memory, budget, programs)

    ends = list(dict.fromkeys([(0, 0, 0), tuple(size - 1 for size in launch.grid)]))
    programs, spent = math.prod(launch.grid), []
    try:
        for program in ends:
            share = max(LIMITS.sampled_program, LIMITS.whole_launch // programs)
            meter.may_go_on = lambda: meter.spent < LIMITS.until_output and not has_output()
            with contextlib.suppress(TooCostly):
                spent.append(run([program], share))
        # What atomics add up shows only at the end, so a sample of programs would tell nothing.
        budget = (
            LIMITS.accumulating_launch
            if any(each.is_accumulated for each in buffers)
            else LIMITS.whole_launch
        )
        if len(spent) < len(ends) or max(spent) * programs > budget:
            return Outputs(buffers, is_mild, len(spent) == programs, cut=len(spent) < len(ends))
        rest = (each for each in itertools.product(*map(range, launch.grid)) if each not in ends)
        run(rest, 2 * budget)
    except TooCostly:
        return Outputs(buffers, is_mild, cut=True)
    except Uninterpretable as error:
        return Outputs([], is_mild, obstacle=str(error))
    return Outputs(buffers, is_mild, whole=True)


def compare(reference: Outputs, path: Path) -> Interpreted:
    """Interprets the launch in a file on the reference's inputs, and compares their outputs."""
    if reference.obstacle:
        return Interpreted(obstacle=reference.obstacle)
    other, compared = _run(path, reference.is_mild), 0
    if other.obstacle:
        return Interpreted(f"only with these settings, the interpreter meets {other.obstacle}")
    epsilon = max((_FLOATS.get(each.dtype, 0) for each in other.buffers), default=0)
    tolerance = max(LIMITS.rounding_units * epsilon, LIMITS.least_rounding)
    whole = reference.whole and other.whole
    for old, new in zip(reference.buffers, other.buffers, strict=True):
        if new.strays - old.strays:
            return Interpreted(f"it goes outside {new.name}")
        if (other.whole and _has_more(old, new)) or (reference.whole and _has_more(new, old)):
            return Interpreted(f"it moves another part of {new.name}")
        if old.is_accumulated and not whole:
            continue  # Atomics have added up only a part of it.
        for page in old.pages():
            both = old.uses[page] & new.uses[page] & _WRITTEN > 0
            if reference.cut or other.cut:  # What is stored twice may not be final yet.
                both &= (old.uses[page] | new.uses[page]) & _REWRITTEN == 0
            if not _are_close(old.values(page)[both], new.values(page)[both], tolerance):
                return Interpreted(f"it gives other values in {new.name}")
            compared += int(both.sum())
    if not whole and not compared:
        return Interpreted(obstacle="too much work before its first result")
    return Interpreted(extent="whole" if whole else "sample")


def _has_more(one: _Watched, other: _Watched) -> bool:
    """Whether one reads or writes an element that the other does not."""
    return any((one.uses[at] & ~other.uses[at] & (_READ | _WRITTEN)).any() for at in one.pages())


def _are_close(old: NDArray[Any], new: NDArray[Any], tolerance: float) -> bool:
    if (is_equal := np.array_equal(old, new)) or old.dtype.kind != "f":
        return is_equal
    old, new = old.astype(np.float64), new.astype(np.float64)
    typical = np.sqrt(np.mean(np.square(np.nan_to_num(old, posinf=0, neginf=0))))
    apart = np.sqrt(np.mean(np.square(np.nan_to_num(old - new, posinf=0, neginf=0))))
    is_near = np.allclose(old, new, tolerance, tolerance * typical, equal_nan=True)
    return is_near and bool(apart <= tolerance * typical / LIMITS.rounding_units)
