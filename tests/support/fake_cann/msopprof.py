"""The stand-in for `msopprof simulator`. It really runs its application.

The scenario's `tool` may be one of: `refuse-folder`, `cannot-mkdir`, `no-events`, `no-line-info`,
`truncate`, `lose-core`, `rename:NAME`, `own-timeout`, `segfault`, `exit-0`, `refuse`,
`segfault-parsing`, `slow-parse`, `hang` (with a grandchild), and `unruly` (reads stdin, floods
stdout and leaves a grandchild).

`streamed` says what the parser has not reached when a streamed kernel ends: all `cores` but five,
the `tails` of all cores, or `all`. The tool drops that, and reports success. `dumped` is the same
for events that it reads from files. With `cpus`, its parser deadlocks as on a host with so many.
"""

import json
import os
import random
import resource
import signal
import string
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from support import synthetic_capture
from support.fake_cann import arguments, board, injection

SCENARIO = injection.scenario()
OLD = SCENARIO.get("release") == "26.0"
FAULT = SCENARIO.get("tool", "")


def say(level, text):
    """As the real tool's, these lines are buffered unless they go to a terminal."""
    date = time.strftime("%Y-%m-%d %H:%M:%S ") if OLD else ""
    sys.stdout.write(f"{date}{f'[{level}]':<7} {text}\n")


def main():
    sys.stdout = open(1, "w", buffering=1 if os.isatty(1) else 1 << 16, encoding="utf-8")  # noqa: SIM115
    try:
        flags, application = arguments.parse(sys.argv[1:], "26.0" if OLD else "26.1")
        if FAULT == "no-device" and sys.argv[1] != "simulator":
            raise arguments.Refusal("Device profiling is not supported on current chip.")
        if FAULT == "refuse":
            raise arguments.Refusal("a check of a later release failed")
    except arguments.Refusal as refusal:
        say("ERROR", refusal)
        say("INFO", "Use msprof op --help or msprof op simulator --help for more details")
        return 255
    output = Path(flags.get("output", ".")).absolute()
    injection.record("pid", pid=os.getpid())
    limits = {"open_files": resource.getrlimit(resource.RLIMIT_NOFILE)[0]}
    injection.record("run", flags=flags, application=application, environment=_watched(), **limits)
    if FAULT == "refuse-folder":
        say("ERROR", f"{output} is writable by any other users or group users")
        return 0
    if not OLD:
        print(">>>>>   MindStudio   <<<<<", file=sys.stderr)
    say("INFO", "Op profiling analysis start.")
    letters = "".join(random.choices(string.ascii_uppercase, k=16))
    run = output / f"OPPROF_{time.strftime('%Y%m%d%H%M%S')}_{letters}"
    if sys.argv[1] == "simulator":
        _profile(flags, application, run)
    else:
        board.profile(flags, application, run, say, _report_exit)
    say("INFO", "Op profiling finish. Welcome to next use.")
    injection.record("end")
    return 0


def _watched():
    prefixes = ("TRITON_", "TASK_QUEUE", "MSOPT_", "CAMODEL_")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def _profile(flags, application, run):
    scratch = run / "device0" / "tmp_dump"
    if FAULT == "cannot-mkdir":
        say("ERROR", f"Mkdir [{scratch}] failed, errno: 2, reason: ")
        return say("WARN", "No profiling data dumped.")
    if (soc := flags.get("soc-version")) is None:
        return say("ERROR", "Failed to load simulator so, please check your LD_LIBRARY_PATH")
    say("INFO", f"Binary Simulation Running, use simulator {soc} by --soc-version")
    scratch.mkdir(parents=True)
    (events := scratch / "events").touch()
    loaded = (arguments.simulator_of(soc) / "lib" / "libruntime_camodel.so").exists()
    if not loaded:
        message = "ERROR: ld.so: object 'libruntime_camodel.so' from LD_PRELOAD cannot be preloaded"
        print(message, file=sys.stderr)
    status, stopped = _run(application, flags, scratch)
    launches = _select(events, flags) if loaded else []
    events.unlink()
    (scratch / "hanging").unlink(missing_ok=True)
    scratch.rmdir()
    _report_exit(status, stopped)
    streams = soc.startswith(("Ascend910B", "Ascend910_93")) and flags.get("dump") != "on"
    if not streams:
        say("INFO", "Start parse dump file")
    _parse(run, launches, streams, keep_partial=streams or stopped, soc=soc)
    if streams:
        say("INFO", "Start parse dump file")
    if launches or OLD:
        say("INFO", f"Profiling results saved in {run}")
        return say("INFO", "Profiling data parse finished.")
    say("WARN", f"No profiling data matched --kernel-name={flags.get('kernel-name')}.")
    say("WARN", "Profiling results are empty. No kernel profiling data was generated.")
    return say("ERROR", "Profiling data parse failed. Please check")


def _run(application, flags, scratch):
    """The application's return code, and whether it was stopped."""
    added = {"IS_SIMULATOR_ENV": "true", "TASK_QUEUE_ENABLE": "0", "GE_INIT_DISABLE": "1"}
    added |= {"CAMODEL_SOC_VERSION": flags["soc-version"], "CAMODEL_LOG_PATH": str(scratch)}
    interrupts = []
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
    if FAULT == "unruly":
        sys.stdin.read()
        injection.flood()
        injection.leave_grandchild()
    if FAULT == "hang":
        injection.leave_grandchild()
        time.sleep(300)
    if FAULT == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    if FAULT == "exit-0":
        os._exit(0)
    child = subprocess.Popen(application, env=added | dict(os.environ))  # The caller's value wins.
    deadline = time.monotonic() + 60 * int(flags.get("timeout", 2880))
    while child.poll() is None and not interrupts:
        time.sleep(0.01)
        if time.monotonic() > deadline or (
            FAULT == "own-timeout" and _is_stuck(scratch / "events")
        ):
            say("INFO", "The timeout has reached and the application will be forcibly killed.")
            child.send_signal(signal.SIGINT)
            interrupts.append(True)
    try:
        child.wait(3)
    except subprocess.TimeoutExpired:
        child.kill()
    return child.wait(), bool(interrupts)


def _is_stuck(events):
    """Whether a launch hangs. The real tool waits at least a minute for that."""
    return events.with_name("hanging").exists()


def _select(events, flags):
    launches, current = [], None
    for event in map(json.loads, events.read_text(encoding="utf-8").splitlines()):
        if "ended" in event:
            (current or {})["ended"] = True
            continue
        current, name = None, event["name"]
        if len(name) >= 255:
            name = f"{name[:72]}_{sum(name.encode())}"
        if len(launches) == int(flags.get("launch-count", 1)):
            continue
        if arguments.selects(flags.get("kernel-name"), name):
            name = FAULT.removeprefix("rename:") if FAULT.startswith("rename:") else name
            os.write(1, f"[INFO] <ProfInit> Start profiling on kernel: {name}\n".encode())
            launches.append(current := event | {"name": name, "ended": False})
        else:
            say("INFO", f"Kernel {name} skipped: not selected via --kernel-name.")
    return launches


def _report_exit(code, stopped):
    if stopped:
        say("WARN", "Child process exited with status 2, The process is manually stopped.")
    if stopped or not code:
        return say("INFO", "Profiling running finished. All task success.")
    if OLD:
        say("WARN", f"Child process exited with status {code << 8 if code > 0 else 128 - code}")
    elif code < 0:
        say("WARN", f"Child process killed by signal {-code}")
    else:
        say("WARN", f"Child process exited with return value {code}")
    return say("WARN", "Running task failed, proceeding to data parsing")


def _parse(run, launches, streams, keep_partial, soc):
    threads = int(0.6 * SCENARIO.get("cpus", 1000))
    if any(threads in (0, len(launch["cores"])) for launch in launches):
        say("ERROR", "thread pool thread number should greater than 0")
        time.sleep(300)
    if FAULT == "slow-parse":
        time.sleep(1.5)
    lost = SCENARIO.get("streamed" if streams else "dumped")
    seen = Counter()
    for launch in launches:
        name = launch["name"]
        folder, stamp = run / name / str(seen[name]), "_20260101120000123"
        if FAULT == "segfault-parsing":
            folder = run / "device0" / name / "0"
        elif len(launches) == 1:
            folder, stamp = run, ""
        seen[name] += 1
        (dump := folder / "dump").mkdir(parents=True)
        (dump / "pc_start_addr.txt").write_text("0x10000000", encoding="utf-8")
        if launch["ended"]:
            (dump / "object_dump.txt").write_text(f"{dump}\n{name}", encoding="utf-8")
        for core in () if streams else launch["cores"]:
            (dump / f"{core}.instr_log.dump").touch()
        if FAULT == "no-events" or lost == "all":
            say("ERROR", "Instr info list is empty")
        elif launch["ended"] or keep_partial:
            _write_tables(folder, launch, stamp, soc, lost)
        else:
            say("ERROR", f"Parse kernel data failed, kernel name is {name}, the order is 0")
    if FAULT == "segfault-parsing":
        os.kill(os.getpid(), signal.SIGSEGV)
    if launches:
        (run / "device0").rmdir()


def _write_tables(folder, launch, stamp, soc, lost):
    cores = {}
    for core, raw in list(launch["cores"].items())[: 5 if lost == "cores" else None]:
        rows = [synthetic_capture.Instr(*row) for row in (*raw, ("END", "FLOWCTRL", 0))]
        if FAULT == "no-line-info":
            rows = [row._replace(stack=()) for row in rows]
        name = core.partition(".")[0] if "310P" in soc else core
        cores[name] = rows if launch["ended"] and lost != "tails" else rows[:1]
    mhz = {"Ascend910B1": 1850, "Ascend310P3": 1060}.get(soc, 1800)
    if not any(row.stack for rows in cores.values() for row in rows):
        say("WARN", "Failed to parse pc to code, maybe kernel missed debug_line information.")
    spans = {core: round(sum(row.cycles for row in rows) / mhz, 2) for core, rows in cores.items()}
    say("INFO", synthetic_capture.core_table(spans))
    if FAULT == "lose-core":
        cores.popitem()
    synthetic_capture.write_launch(folder, cores, stamp=stamp, mhz=mhz)
    if FAULT == "truncate":
        table = max(folder.glob("simulator/*/*_instr_exe*.csv"))
        table.write_bytes(table.read_bytes()[:-9])


if __name__ == "__main__":
    sys.exit(main())
