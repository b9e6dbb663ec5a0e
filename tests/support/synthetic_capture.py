"""Writes synthetic captures in the formats of `msprof op simulator`. Every figure is invented."""

import json
from collections import Counter
from typing import NamedTuple

MHZ = 1850
_FIRST_ADDRESS, _FIRST_CYCLE = 0x10000000, 1000
_CALLS_TRACED = 4
_PIDS = {"SCALAR": 10, "VECTOR": 30, "CUBE": 40, "MTE1": 50, "MTE2": 60, "MTE3": 70, "FIXP": 80}
_PIDS |= {"FLOWCTRL": 90, "ALL": 100, "USERMARK": 120}


class Instr(NamedTuple):
    """`stack` is `path:line` frames, innermost first."""

    name: str
    pipe: str
    cycles: int
    calls: int = 1
    stack: tuple[str, ...] = ()


def instr_table(rows, address=str, mhz=MHZ):
    numbered = sorted(enumerate(rows), key=lambda pair: -pair[1].cycles)
    return "instr,addr,pipe,call_count,cycles,running_time(us),detail\n" + "".join(
        f"{row.name},{address(_FIRST_ADDRESS + 4 * index)},{row.pipe},{row.calls},{row.cycles},"
        f'{round(row.cycles / mhz, 2):.6f},"PIPE:{row.pipe},XD:X{index % 32}=0x{index:x},"\n'
        for index, row in numbered
    )


def code_table(rows, mhz=MHZ):
    lines = Counter()
    for row in rows:
        lines.update(dict.fromkeys(row.stack, row.cycles))
    return "code,call_count,cycles,running_time(us)\n" + "".join(
        f"{frame},1,{cycles},{round(cycles / mhz, 2):.6f}\n"
        for frame, cycles in lines.most_common()
    )


def trace_events(rows, elapsed=None, core=None, mhz=MHZ):
    """The rows one after another, squeezed into `elapsed` cycles. `core` gives the merged form."""
    total = sum(row.cycles for row in rows)
    scale = (elapsed / total if elapsed else 1) / mhz
    now = _FIRST_CYCLE / mhz
    events = [{"args": {"name": "SCALAR"}, "name": "process_name", "ph": "M", "pid": 10, "tid": 0}]
    for index, row in enumerate(rows):
        arguments = {"code": "\n".join(row.stack), "pc_addr": hex(_FIRST_ADDRESS + 4 * index)}
        lane = (core, row.pipe) if core else (_PIDS.get(row.pipe, 0), 1)
        calls = min(row.calls, _CALLS_TRACED)
        event = {"args": arguments, "dur": row.cycles * scale / calls, "name": row.name, "ph": "X"}
        for _ in range(calls):
            events.append(event | {"pid": lane[0], "tid": lane[1], "ts": now})
            now += event["dur"]
    return events


def trace_text(events):
    trace = {"displayTimeUnit": "ns", "profilingType": "op", "traceEvents": events}
    return json.dumps(trace, separators=(",", ":"))


def write_launch(folder, cores, *, elapsed=None, traces=True, stamp="", address=str, mhz=MHZ):
    """`cores` and `elapsed` are by core name."""
    merged = []
    for core, rows in cores.items():
        home = folder / "simulator" / core
        home.mkdir(parents=True)
        files = {
            f"{core}_instr_exe{stamp}.csv": instr_table(rows, address, mhz),
            f"{core}_code_exe{stamp and stamp[:-1] + '9'}.csv": code_table(rows, mhz),
        }
        if traces:
            span = (elapsed or {}).get(core)
            files["trace.json"] = trace_text(trace_events(rows, span, mhz=mhz))
            merged += trace_events(rows, span, core, mhz)
        for name, text in files.items():
            (home / name).write_text(text, encoding="utf-8")
    if merged:
        (folder / "simulator" / "trace.json").write_text(trace_text(merged), encoding="utf-8")
    return folder


def core_table(microseconds):
    """The summary that the tool prints for one launch."""
    return (
        "Core operator results run in simulator as follow:\n"
        "core_name           duration_time(us)   running_time(us)    "
    ) + "".join(f"\n{core:<20}{us:<20g}{us:<20g}" for core, us in microseconds.items())
