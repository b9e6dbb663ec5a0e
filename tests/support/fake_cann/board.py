"""The stand-in for `msprof op` on a device. It really runs its application, and invents the times.

A launch takes 20 times its instructions' cycles for each wave of blocks, times the scenario's
`times` for its kernel, in turn. Its `tool` may be one of: `no-device`, `lose-launch`,
`restore-fails`, `truncate`, `rename:NAME`, `throttled`, `slow-parse` and `hang-parsing`.
"""

import itertools
import json
import math
import os
import subprocess
import sys
import time

from support import synthetic_device
from support.fake_cann import arguments, injection

_COLUMNS = {"VECTOR": "vec", "CUBE": "cube", "SCALAR": "scalar", "MTE2": "mte2", "MTE3": "mte3"}


def profile(flags, application, run, say, report_exit):
    scenario = injection.scenario()
    fault = scenario.get("tool", "")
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
            say("INFO", f"<ProfInit> Start profiling on device 0, kernel: {event['name']}")
            if warm_ups := int(flags.get("warm-up", 5)):
                say("INFO", f"Warm Up enabled. times:{warm_ups}")
            launches.append(event)
    events.unlink()
    if fault == "restore-fails":
        say("WARN", "Replay data restore failed. Skipping 1")
    report_exit(status, False)
    if status:
        return say("ERROR", "Get profiling data failed.")
    sys.stdout.flush()
    time.sleep({"slow-parse": 1.5, "hang-parsing": 300}.get(fault, 0))
    factors = itertools.cycle(scenario.get("times", {}).get(flags.get("kernel-name"), [1]))
    for index, launch in enumerate(launches[: -1 if fault == "lose-launch" else None]):
        name = fault.removeprefix("rename:") if fault.startswith("rename:") else launch["name"]
        place = (run / name / str(index), "_20260101120000123") if launches[1:] else (run, "")
        _write(*place, name, launch, next(factors), fault)
    if not launches:
        return say("WARN", "Profiling results are empty. No kernel profiling data was generated.")
    return say("INFO", f"Profiling results saved in {run}")


def _write(folder, stamp, name, launch, factor, fault):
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
    mhz = 800 if fault == "throttled" else 1800
    synthetic_device.write_launch(
        folder, name, duration, [block] * blocks, **busy, stamp=stamp, mhz=mhz
    )
    if fault == "truncate":
        table = folder / f"PipeUtilization{stamp}.csv"
        table.write_bytes(table.read_bytes()[:-30])
