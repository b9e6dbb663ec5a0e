"""The capture reader's speed and memory, on synthetic captures.

    python tests/benchmarks/capture_reader.py [--trace-megabytes 1024]

It exits 1 if reading is slower than one csv.DictReader pass, or a trace takes over 500 MB.
"""

import argparse
import csv
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import synthetic_capture
from support.synthetic_capture import Instr

from pytest_triton_sim.captures.report import report_on

KINDS = (("ADD", "SCALAR"), ("VADD", "VECTOR"), ("MOV_OUT_TO_UB", "MTE2"), ("WAIT_FLAG", "MTE3"))
CORES = [f"core{n}.{kind}" for n in range(24) for kind in ("cubecore0", "veccore0", "veccore1")]


def random_rows(count):
    return [
        Instr(*random.choice(KINDS), random.randrange(9000), 1, (f"/src/op.py:{1 + n % 60}",))
        for n in range(count)
    ]


def cpu_seconds(job):
    def once():
        started = time.process_time()
        job()
        return time.process_time() - started

    return min(once() for _ in range(3))


def dict_reader_pass(folder):
    for path in folder.rglob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            for _ in csv.DictReader(file):
                pass


def tables(folder, rows, address):
    cores = dict.fromkeys(CORES, random_rows(rows))
    synthetic_capture.write_launch(folder, cores, traces=False, address=address)
    ours = cpu_seconds(lambda: report_on(folder, folder, None, None))
    theirs = cpu_seconds(lambda: dict_reader_pass(folder))
    print(
        f"72 cores x {rows:,} rows, {address.__name__} addresses: read and diagnosed in "
        f"{ours:.2f} s, DictReader {theirs:.2f} s, ratio {ours / theirs:.2f}"
    )
    return ours < theirs


def trace(folder, megabytes):
    rows = random_rows(5000)
    synthetic_capture.write_launch(folder, {"core0.veccore0": rows})
    block = json.dumps(synthetic_capture.trace_events(rows), separators=(",", ":"))[1:-1]
    with (folder / "simulator/core0.veccore0/trace.json").open("w", encoding="utf-8") as file:
        file.write('{"traceEvents":[' + block)
        for _ in range(megabytes * 1024**2 // len(block)):
            file.write("," + block)
        file.write("]}")
    command = [sys.executable, "-m", "pytest_triton_sim", "diagnose", str(folder)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, str(folder / "said"), os.O_WRONLY | os.O_CREAT, 0o600)]
    _, status, used = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    assert status == 0 and "was not used" not in (folder / "said").read_text(encoding="utf-8")
    peak = used.ru_maxrss / 1024
    print(f"{megabytes} MB trace: {used.ru_utime + used.ru_stime:.1f} s, peak {peak:.0f} MB")
    return peak < 500


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace-megabytes", type=int, default=1024)
    megabytes = parser.parse_args().trace_megabytes
    random.seed(0)
    # Traces first: a child's peak memory starts from that of its parent.
    jobs = [(trace, max(1, megabytes // 10)), (trace, megabytes)]
    jobs += [(tables, 5000, str), (tables, 5000, hex), (tables, 50_000, str)]
    met = []
    for job, *arguments in jobs:
        with tempfile.TemporaryDirectory() as folder:
            met.append(job(Path(folder), *arguments))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
