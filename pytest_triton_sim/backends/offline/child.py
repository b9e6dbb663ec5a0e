"""A warm process, each of whose forks estimates or checks one launch in its own folder."""

from __future__ import annotations

import gc
import os
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.accesses.account import Account
from pytest_triton_sim.accesses.touched import count_touched
from pytest_triton_sim.backends.offline import child_result
from pytest_triton_sim.backends.offline.checking import Accountant, account_for_estimate
from pytest_triton_sim.backends.offline.child_result import ChildResult
from pytest_triton_sim.backends.offline.compile_once import compile_once, triton_ir_once
from pytest_triton_sim.backends.offline.trials import CompiledTrials
from pytest_triton_sim.backends.offline.walking import walk
from pytest_triton_sim.compiler import fitting, frontend, releases, triton_ir, unrolling
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import Refusal, tool_limit
from pytest_triton_sim.compiler.patience import Patience, was_disturbed
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.explain import check, explain
from pytest_triton_sim.launch import spec
from pytest_triton_sim.model import Reason
from pytest_triton_sim.system import codec, forks
from pytest_triton_sim.system.files import write_atomically


def profile(order: child_result.Order, timeout: float) -> ChildResult:
    """Compiles the launch, and estimates it from the IR."""
    stage = _enter("compiling")
    if problem := frontend.import_problem():
        return ChildResult(broken_toolchain=problem)
    try:
        launch_path = Path(order.launch_path)
        launch = spec.load(launch_path)
        patience = Patience(launch, timeout, Path(order.compiled) if order.compiled else None)
        made = _compile(launch, order, patience)
        stage = _enter("estimating")
        chip = chips.CHIPS[order.soc]
        walked = walk(
            *made, launch, launch_path, chip, _take_account(made[0], launch, order, timeout)
        )
        if not order.explains:
            return ChildResult(check(walked, CostModel(chip)))
        trials = CompiledTrials(launch_path, order.soc, releases.RELEASES[order.release], patience)
        result, trace = explain(
            walked, CostModel(chip), made[1].in_ub, trials if order.seeks_cures else None
        )
        if trace is None:
            return ChildResult(result)
        path = Path("timeline.json").absolute()
        write_atomically(path, codec.dumps(trace))
        return ChildResult(replace(result, timeline=str(path)))
    except Refusal as refusal:
        traceback.print_exc()
        return ChildResult(reason=refusal.reason)
    except MemoryError:
        return ChildResult(reason=Reason(stage, "out of memory"), is_disturbed=True)
    except OSError as error:
        return ChildResult(reason=Reason(stage, str(error)), is_disturbed=True)
    except Exception as error:
        return _failure(stage, error)


def look_for_hazards(order: child_result.CheckOrder, timeout: float) -> ChildResult:
    stage = _enter("checking")
    accountant = Accountant(order.soc, Path(order.compiled), timeout)
    try:
        checked = accountant.check(Path(order.launch_path), order.empties, Path(order.recording))
    except Exception as error:
        return _failure(stage, error)
    return ChildResult(checked=checked)


def count_bytes(order: child_result.CountOrder, timeout: float) -> ChildResult:
    stage = _enter("counting")
    try:
        kernel = Accountant(order.soc, Path(order.compiled), timeout).kernel(
            Path(order.launch_path)
        )
        return ChildResult(touched=tuple(count_touched(kernel)))
    except Exception as error:
        return _failure(stage, error)


def measure_length(order: child_result.CountOrder, timeout: float) -> ChildResult:
    _enter("compiling")
    launch = spec.load(Path(order.launch_path))
    try:
        ir = triton_ir_once(launch, order.soc, Path(order.compiled), timeout)
    except Refusal as refusal:
        return ChildResult(reason=refusal.reason)
    return ChildResult(length=unrolling.count_operations(ir.text))


def _compile(
    launch: spec.Launch, order: child_result.Order, patience: Patience
) -> tuple[frontend.Lowered, Compiled]:
    soc, release = order.soc, releases.RELEASES[order.release]
    store = Path(order.compiled) if order.compiled else None
    try:
        if store:
            return compile_once(launch, soc, release, store, order.explains, patience)
        return fitting.compile_launch(launch, soc, release, Path(), patience)
    except Refusal as refusal:
        if not order.seeks_cures:
            raise
        why = fitting.add_cures(refusal.reason, launch, soc, release, Path(), patience)
        raise Refusal(why) from refusal


def _take_account(
    lowered: frontend.Lowered, launch: spec.Launch, order: child_result.Order, timeout: float
) -> Account | None:
    if order.compiled:
        ir = triton_ir_once(launch, order.soc, Path(order.compiled), timeout)
    else:
        ir = triton_ir.in_generic_form(lowered.source)
    return account_for_estimate(ir, launch, Path(order.launch_path))


def _failure(stage: str, error: Exception) -> ChildResult:
    traceback.print_exc()
    reason = tool_limit(stage, f"{type(error).__name__}: {error}").reason
    return ChildResult(reason=reason, is_disturbed=isinstance(error, OSError | MemoryError))


def _enter(stage: str) -> str:
    """Marks a stage in the log, so that the parent can name it if this process dies."""
    print(f"{child_result.STAGE}{stage}", flush=True)
    return stage


def main() -> None:
    gc.set_threshold(100_000)  # A walk makes many small tuples and no cycles.
    frontend.import_problem()  # Imports Triton once, for all forks.
    if forks.is_warm() and (sent := forks.serve()):
        message = codec.decode(child_result.Message, sent)
        os.chdir(message.folder)
        os.environ["TRITON_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = message.folder
        if message.check:
            result = look_for_hazards(message.check, message.timeout)
        elif message.count:
            result = count_bytes(message.count, message.timeout)
        elif message.length:
            result = measure_length(message.length, message.timeout)
        else:
            assert message.estimate is not None
            result = profile(message.estimate, message.timeout)
        if was_disturbed():
            result = replace(result, is_disturbed=True)
        write_atomically(Path(child_result.FILE), codec.dumps(result))
    os._exit(0)  # Tearing down MLIR is slow, and can crash.


if __name__ == "__main__":
    main()
