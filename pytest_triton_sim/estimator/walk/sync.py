"""Compiles the ops that order pipes and cores: flags, barriers and signals."""

from __future__ import annotations

import functools
from typing import Any

from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator.operations import Operation, SyncKind, barrier, set_flag, wait_flag
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner

OPS = ("pipe_barrier", "set_flag", "wait_flag", "sync_block_set", "sync_block_wait")
_PIPES = {"S": "SCALAR", "V": "VECTOR", "M": "CUBE", "FIX": "FIXP", "ALL": "ALL"}
_PIPES |= {name: name for name in ("MTE1", "MTE2", "MTE3")}


def compile_sync(op: Op, machine: IrMachine) -> OpRunner:
    static = op.word("static_event_id").removeprefix("EVENT_ID") or op.word("static_flag_id")
    if static or op.name.endswith("barrier"):
        fixed = _operation(op, int(static or 0))
        return lambda: machine.trace.append(fixed)
    numbered, values = functools.cache(functools.partial(_operation, op)), machine.values
    return lambda: machine.trace.append(numbered(values[op.operands[0]]))


def _operation(op: Op, number: Any) -> Operation:
    match name := op.name.removeprefix("hivm.hir."):
        case "pipe_barrier":
            return barrier(op.index, _pipe(op, "pipe"))
        case "set_flag" | "wait_flag":
            flag = set_flag if name == "set_flag" else wait_flag
            return flag(op.index, _pipe(op, "set_pipe"), _pipe(op, "wait_pipe"), number)
        case "sync_block_set":
            # Other blocks are not scheduled beside this one, so a wait for them ends at once.
            kind: SyncKind = "signal_self" if "INTER_" in op.word("tsync_instr_mode") else "signal"
            return Operation(kind, op.index, "SET_CROSS_CORE", _pipe(op, "tpipe"), flag=number)
    return Operation("wait_signal", op.index, "WAIT_FLAG_DEVI", "FLOWCTRL", flag=number)


def _pipe(op: Op, attribute: str) -> str:
    return _PIPES.get(op.word(attribute).removeprefix("PIPE_"), "SCALAR")
