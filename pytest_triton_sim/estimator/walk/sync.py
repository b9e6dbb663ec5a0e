"""Flags, barriers and signals between cores, as events."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator import costs
from pytest_triton_sim.estimator.trace import Event, Kind
from pytest_triton_sim.estimator.walk.machine import Machine, Step

_PIPES = {"S": "SCALAR", "V": "VECTOR", "M": "CUBE", "FIX": "FIXP", "ALL": "ALL"}
_PIPES |= {name: name for name in ("MTE1", "MTE2", "MTE3")}


def set_flag(site: int, source: str, target: str, number: Any) -> Event:
    return Event(Kind.SET, site, "SET_FLAG", source, costs.FLAG, flag=(source, target, number))


def wait_flag(site: int, source: str, target: str, number: Any) -> Event:
    return Event(Kind.WAIT, site, "WAIT_FLAG", target, costs.FLAG, flag=(source, target, number))


def compile_sync(op: Op, machine: Machine) -> Step | None:
    make: Callable[[Any], Event]
    match name := op.name.removeprefix("hivm.hir."):
        case "pipe_barrier":
            barrier = Event(Kind.BARRIER, op.index, "BAR", _pipe(op, "pipe"), costs.FLAG)
            return lambda: machine.trace.append(barrier)
        case "set_flag" | "wait_flag":
            pipes = _pipe(op, "set_pipe"), _pipe(op, "wait_pipe")
            make = functools.partial(
                set_flag if name == "set_flag" else wait_flag, op.index, *pipes
            )
            static = op.word("static_event_id").removeprefix("EVENT_ID")
        case "sync_block_set":
            # Other blocks are not played beside this one, so a wait for them ends at once.
            among_peers = "INTER_" in op.word("tsync_instr_mode")
            kind = Kind.SIGNAL_SELF if among_peers else Kind.SIGNAL_PARTNER
            make = _signal(Event(kind, op.index, "SET_CROSS_CORE", _pipe(op, "tpipe"), costs.FLAG))
            static = op.word("static_flag_id")
        case "sync_block_wait":
            make = _signal(
                Event(Kind.AWAIT_SIGNAL, op.index, "WAIT_FLAG_DEVI", "FLOWCTRL", costs.FLAG)
            )
            static = op.word("static_flag_id")
        case _:
            return None
    if static:
        event = make(int(static))
        return lambda: machine.trace.append(event)
    cached, values, number = functools.cache(make), machine.values, op.operands[0]
    return lambda: machine.trace.append(cached(values[number]))


def _signal(event: Event) -> Callable[[Any], Event]:
    return lambda number: event._replace(flag=number)


def _pipe(op: Op, attribute: str) -> str:
    return _PIPES.get(op.word(attribute).removeprefix("PIPE_"), "SCALAR")
