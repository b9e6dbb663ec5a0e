"""The application's side: reports each launch to the tool, and acts out the faults of a launch.

As a program, it is an application that needs no Triton: it launches the kernels that its arguments
name, each on $BLOCKS cores or two, and then creates the file in $RECEIPT.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from support.synthetic_capture import Instr

_FOR_EVER = 300


def scenario():
    return json.loads(Path(os.environ["FAKE_CANN"], "scenario.json").read_bytes())


def record(kind, **facts):
    _append(Path(os.environ["FAKE_CANN"], "journal"), {"kind": kind, "at": time.time(), **facts})


def launch(name, cores, blocks=1, **facts):
    simulated = os.environ.get("IS_SIMULATOR_ENV") == "true"
    folder = os.environ.get("CAMODEL_LOG_PATH" if simulated else "MSOP_SOCKET_PATH")
    timed = bool(folder) and not simulated
    record("launch", name=name, simulated=simulated, timed=timed, blocks=blocks, **facts)
    if not folder:
        return
    record("pid", pid=os.getpid())
    _append(events := Path(folder, "events"), {"name": name, "cores": cores, "blocks": blocks})
    script = scenario().get("kernels" if simulated else "on_board", {}).get(name, "")
    if isinstance(script, str):
        script = {"faults": script}
    in_scope = any(script.get("only_in", "") in word for word in sys.orig_argv)
    if in_scope and blocks >= script.get("from_blocks", 0):
        for fault in script["faults"].split():
            _FAULTS[fault]()
    _append(events, {"ended": name})


def leave_grandchild():
    """It leaves the process group, and keeps stdout open."""
    child = subprocess.Popen(["sleep", str(_FOR_EVER)], start_new_session=True)
    record("pid", pid=child.pid)


def flood():
    for _ in range(400):
        os.write(1, b"\xff noise " * 8192 + b"\n")


def _hang():
    if folder := os.environ.get("CAMODEL_LOG_PATH"):
        Path(folder, "hanging").touch()  # For the tool's `own-timeout`.
    time.sleep(_FOR_EVER)


def _hang_natively():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    time.sleep(_FOR_EVER)


def _fail():
    raise RuntimeError("aclrtSynchronizeStream failed, error code 507015")


def _lack_operators():
    raise RuntimeError("call aclnnInplaceZero failed, detail: Parse dynamic kernel config fail.")


def _append(path, entry):
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")


_FAULTS = {
    "slow": lambda: time.sleep(0.6),
    "hang": _hang,
    "hang-natively": _hang_natively,
    "segfault": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "out-of-memory": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit-0": lambda: os._exit(0),
    "raise": _fail,
    "no-operators": _lack_operators,
    "model-error": lambda: os.write(
        1, b"[ERROR] [0000004711] pem_ccu.cc:2270 execute_set_flag already has same set_flag!\n"
    ),
    "triton-banner": lambda: os.write(1, b"///------------------[ERROR][Triton][BEG]--------\n"),
    "whole-grid": lambda: os.write(1, b"[WARNING] AutoBlockify disabled for kernel 'foo'. \n"),
    "abort-at-exit": lambda: atexit.register(os.abort),
    "exit-3-at-exit": lambda: atexit.register(os._exit, 3),
    "hang-at-exit": lambda: atexit.register(time.sleep, _FOR_EVER),
    "grandchild": leave_grandchild,
    "flood": flood,
    "read-stdin": lambda: sys.stdin.read(),
    "chdir": lambda: os.chdir("/"),
}

if __name__ == "__main__":
    where = (os.environ.get("KERNEL_LINE", "/src/op.py:2"),)
    rows = [Instr("MOV_OUT_TO_UB", "MTE2", 900, 1, where), Instr("VADD", "VECTOR", 100, 1, where)]
    cores = {f"core{n}.veccore0": rows[:1] for n in range(int(os.environ.get("BLOCKS", 2)))}
    for kernel in sys.argv[1:]:
        launch(kernel, cores | {"core0.veccore0": rows})
    if "RECEIPT" in os.environ:
        Path(os.environ["RECEIPT"]).touch()
