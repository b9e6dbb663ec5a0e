"""The stand-in for `msprof op` on a device. It really runs its application, and invents the times.

A launch takes 20 times its instructions' cycles for each wave of blocks, times the scenario's
`times` for its kernel, in turn. Its `tool` may be one of: `no-device`, `lose-launch`,
`restore-fails`, `truncate`, `rename:NAME`, `throttled`, `slow-parse`, `hang-parsing`,
`channel-refused`, `no-duration` and `counters-fail`.

The journal's `replay`s say how often the real tool would run the kernel for a launch.
"""

import itertools
import json
import math
import os
import re
import subprocess
import sys
import time

from support import synthetic_device
from support.fake_cann import arguments, injection

_COLUMNS = {"VECTOR": "vec", "CUBE": "cube", "SCALAR": "scalar", "MTE2": "mte2", "MTE3": "mte3"}
#: Whatever metrics are asked for, a 910B collects all counters, in so many runs of the kernel.
_COUNTING_RUNS = 11
_BULK_BYTES = 900_000


def profile(flags, application, run, say, report_exit):
    scenario = injection.scenario()
    fault = scenario.get("tool", "")
    counts = flags.get("aic-metrics", "Default").lower() != "basicinfo"
    run.mkdir(parents=True)
    (events := run / "events").touch()
    say("INFO", f"Running device task: {application[0]}")
    status = subprocess.call(application, env={"MSOP_SOCKET_PATH": str(run)} | dict(os.environ))
    launches = []
    for event in map(json.loads, events.read_text(encoding="utf-8").splitlines()):
        if "ended" in event:
            continue
        if not arguments.selects(flags.get("kernel-name"), event["name"]):
            say("INFO", f"Kernel {event['name']} skipped: not selected via --kernel-name.")
        elif len(launches) < int(flags.get("launch-count", 1)):
            say("INFO", f"<ProfData> Start profiling on device 0, kernel: {event['name']}")
            if warm_ups := int(flags.get("warm-up", 5)):
                say("INFO", f"Warm Up enabled. times:{warm_ups}")
            # After its warm-ups and replays, the application's own launch runs.
            runs = warm_ups + (_COUNTING_RUNS if counts else 1) + 1
            injection.record("replay", name=event["name"], runs=runs)
            launches.append(event)
    events.unlink()
    if fault == "restore-fails":
        say("WARN", "Replay data restore failed. Skipping 1")
    if fault == "channel-refused":
        say("ERROR", "<StartFFTSTask> Profiling channel start failed.")
        say("WARN", "<ReplayOnce> Start profiling failed. Skipping 1")
    if fault == "counters-fail" and counts:
        say("WARN", "<ReplayOnce> Kernel run on device 0 No. 3 time failed.")
    if fault == "no-duration":
        say("WARN", "Get op basic info [Task Duration] failed.")
    report_exit(status, False)
    if status:
        return say("ERROR", "Get profiling data failed.")
    sys.stdout.flush()
    time.sleep({"slow-parse": 1.5, "hang-parsing": 300}.get(fault, 0))
    factors = itertools.cycle(scenario.get("times", {}).get(flags.get("kernel-name"), [1]))
    for index, launch in enumerate(launches[: -1 if fault == "lose-launch" else None]):
        name = fault.removeprefix("rename:") if fault.startswith("rename:") else launch["name"]
        place = (run / name / str(index), "_20260101120000123") if launches[1:] else (run, "")
        _write(*place, _demangled(name), launch, next(factors), fault, counts)
    if not launches:
        return say("WARN", "Profiling results are empty. No kernel profiling data was generated.")
    return say("INFO", f"Profiling results saved in {run}")


def _demangled(name):
    """The tool takes any name with `_Z` and a length in it for a C++ name."""
    found = re.search(r"_Z(\d+)(.+)", name)
    return found[2][: int(found[1])] if found and int(found[1]) <= len(found[2]) else name


def _write(folder, stamp, name, launch, factor, fault, counts):
    rows = {"cube" if "cube" in core else "vector": own for core, own in launch["cores"].items()}
    cycles = sum(row[2] for own in rows.values() for row in own)
    busy = {
        kind: {
            column: sum(row[2] for row in own if row[1] == pipe) / cycles
            for pipe, column in _COLUMNS.items()
        }
        for kind, own in rows.items()
    }
    block, blocks = 20 * cycles / 1800 * factor, launch["blocks"]
    duration = block * math.ceil(blocks / (20 if "cube" in rows else 40)) + 1
    if fault in ("channel-refused", "no-duration"):
        duration = None
    mhz = 800 if fault == "throttled" else 1800
    synthetic_device.write_launch(
        folder, name, duration, [block] * blocks, **busy, stamp=stamp, mhz=mhz
    )
    table = folder / f"PipeUtilization{stamp}.csv"
    if not counts:
        table.unlink()
    elif fault == "truncate":
        table.write_bytes(table.read_bytes()[:-30])
    (folder / "dump").mkdir()
    for bulk in ("visualize_data.bin", "dump/DeviceProf1.bin"):
        with (folder / bulk).open("wb") as file:
            file.truncate(_BULK_BYTES)
