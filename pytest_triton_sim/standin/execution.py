"""Decides what becomes of a launch on the stand-in: skipped, or interpreted for its results.

Host code and later launches are steered by integers and booleans: counts, indices, masks. So a
launch that writes such a tensor is interpreted if that is affordable, and all others are skipped.
"""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
import struct
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pytest_triton_sim.interpreter import run
from pytest_triton_sim.interpreter.memory import Buffer, Memory, WatchedBuffer
from pytest_triton_sim.launch.describe import Call, is_integral, is_steering, pointee, raw_bytes
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.model import Order
from pytest_triton_sim.standin import deferred, operators, raw_access, storages, taint
from pytest_triton_sim.standin.limits import LIMITS

#: The kernels and grids that could not be interpreted, so that they are not tried again.
_refused: set[tuple[Any, tuple[int, ...]]] = set()
#: What a fork writes after the results: the operations that it spent, and that it has finished.
_OUTCOME = struct.Struct("q?")


def fill_steering_inputs(call: Call) -> None:
    """Computes the deferred inputs whose values a recording keeps, or else taints them."""
    does = effects(call.jit)
    for name, tensor in call.tensors.items():
        if is_steering(tensor) and name not in does.writes - does.reads:
            is_useful = is_integral(tensor) and not taint.is_tainted(tensor)
            budget = LIMITS.steering_work if is_useful else LIMITS.float_input_work
            deferred.fill_or_taint(tensor, budget)


def stand_in_for(call: Call) -> None:
    """Interprets or skips a launch, and taints the outputs that were not truly computed."""
    tensors, does = call.tensors, effects(call.jit)
    written = [tensor for name, tensor in tensors.items() if name in does.writes and tensor.numel()]
    from_tainted = any(
        taint.is_tainted(tensor) for name, tensor in tensors.items() if name in does.reads
    )
    computed, taint.step.has_launched = False, True
    may_spend = taint.step.interpreted[call.jit] < LIMITS.kernel_operations
    if any(map(is_integral, written)) and may_spend and (call.jit, call.grid) not in _refused:
        spent = _interpret_in_fork(call, written) if _has_values(call) else None
        if spent is None:
            _refused.add((call.jit, call.grid))
        else:
            computed = True
            taint.step.interpreted[call.jit] += spent
    if from_tainted or not computed:
        taint_outputs(call)


def taint_outputs(call: Call) -> None:
    for name in effects(call.jit).writes & call.tensors.keys():
        if call.tensors[name].numel():
            taint.mark(call.tensors[name], "skipped")
    for tensor in reached_indirectly(call):
        taint.mark(tensor, "skipped")


def reached_indirectly(call: Call) -> Iterator[Any]:
    """The tensors that a launch may write through tuples, descriptors or a table of addresses."""
    for name in effects(call.jit).writes - call.tensors.keys():
        yield from operators.tensors_in(storages.tensors_in(call.arguments[name]))
    if effects(call.jit).makes_pointers:
        yield from raw_access.addressed()


def interpret(
    call: Call, budget: int, order: Order = "forward", others: Sequence[Any] = ()
) -> tuple[list[Buffer], int]:
    """Interprets a launch on its tensors. It may reach `others` through their addresses.

    Returns the buffer of each of those tensors and others, and the operations spent.
    """
    writes = effects(call.jit).writes
    tensors = [*call.tensors.values(), *others]
    written = {_key(x) for name, x in call.tensors.items() if name in writes} | {*map(_key, others)}
    buffers: dict[int, Buffer] = {}
    for tensor in tensors:
        kind = WatchedBuffer if _key(tensor) in written else Buffer
        buffers.setdefault(_key(tensor), kind(np.asarray(raw_bytes(tensor.untyped_storage()))))
    pointers = {
        name: run.Pointer(
            list(buffers).index(_key(tensor)),
            tensor.storage_offset() * tensor.element_size(),
            pointee(call.arguments[name]),
        )
        for name, tensor in call.tensors.items()
    }
    memory = Memory(list(buffers.values()))
    spent = run.interpret(call.jit, call.grid, call.arguments | pointers, memory, budget, order)
    return [buffers[_key(tensor)] for tensor in tensors], spent


def _key(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _has_values(call: Call) -> bool:
    tensors = call.tensors.values()
    sizes = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}
    return sum(sizes.values()) <= LIMITS.launch_bytes and all(
        deferred.fill(tensor, LIMITS.steering_work) for tensor in tensors
    )


def _interpret_in_fork(call: Call, written: list[Any]) -> int | None:
    """Interprets a launch in a fork, as that patches Triton. Returns its operations, or None."""
    memories = [raw_bytes(tensor.untyped_storage()) for tensor in written]
    size = sum(map(len, memories)) + _OUTCOME.size
    with contextlib.suppress(OSError), mmap.mmap(-1, size) as shared:
        child = os.fork()
        if child == 0:
            faulthandler.disable()  # Its dump would read as if the driver had crashed.
            try:
                _, spent = interpret(call, LIMITS.launch_operations)
                for memory in memories:
                    shared.write(memory)
                shared.write(_OUTCOME.pack(spent, True))
            except BaseException:
                print(f"{call.jit.fn.__name__} was not interpreted:", flush=True)
                traceback.print_exc(limit=-3)
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1]:
            print(f"{call.jit.fn.__name__} was not interpreted: it crashed", flush=True)
        spent, has_worked = _OUTCOME.unpack(shared[-_OUTCOME.size :])
        if has_worked:
            for memory in memories:
                memory[:] = shared.read(len(memory))
            for tensor in written:
                deferred.overwritten(tensor)
            return int(spent)
    return None
