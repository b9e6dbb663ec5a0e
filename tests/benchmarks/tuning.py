"""Tunes each sweep of a table of device times from its slowest config, and scores the search.

    python tests/benchmarks/tuning.py CLONES... [--table CSV] [--only PREFIX]

The table and CLONES are those of `accuracy.py`. A sweep is a group of timed launches of one kernel
on the same arguments. The search sees only the slowest, with its grid as plain numbers.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import measured_launches

from pytest_triton_sim.backends import offline
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.tuner.tune import tune
from pytest_triton_sim.workspace.folders import Workspace

NEAR = 1.05


def sweeps(rows):
    for _, group in itertools.groupby(rows, lambda row: row["group"]):
        timed = [row for row in group if row["duration_us"]]
        launches = [json.loads(row["launch"]) for row in timed]
        jobs = {json.dumps([x["args"], sorted(x["kwargs"])]) for x in launches}
        if len(timed) > 1 and len(jobs) == 1 == len({row["kernel_name"] for row in timed}):
            yield sorted(timed, key=lambda row: float(row["duration_us"]))


def score(clones, rows):
    """Whether the search matched the best listed estimate, and if that is the device's best."""
    with tempfile.TemporaryDirectory() as name:
        root, backend = Path(name), offline.create(rows[0]["soc"])
        (workspace := Workspace(root / "work", "tuning")).prepare()
        kernel = Kernel(rows[0]["group"], rows[0]["kernel_name"], "", 0)
        checker = Checker(backend, workspace, 600, True)
        measurer = Measurer(
            kernel, root, backend, workspace, 600, True, lambda _: None, True, checker
        )
        paths = [measured_launches.record(row, clones, root / row["id"]) for row in rows]
        measured = [path and measurer.measure(LaunchFile(path)) for path in paths]
        listed = [(each.cycles, at) for at, each in enumerate(measured) if each and each.cycles]
        if not listed:
            return None
        started = time.monotonic()
        tuning = measured[-1] and tune(
            measured[-1], (), (), measurer, replace(backend, seeks_cures=False)
        )
    best, pick = min(listed, key=lambda pair: (pair[0], -pair[1]))
    loss = float(rows[pick]["duration_us"]) / float(rows[0]["duration_us"])
    tuned = tuning and tuning.best
    found = notes = [word_note(note) for note in tuning.notes] if tuning else []
    if tuned:
        found = (
            f"{tuned.cycles / best:.3f} of the best listed estimate, in {tuned.compiles} compiles"
        )
        found += f" and {time.monotonic() - started:.0f} s: {tuned.settings} {tuned.grid}"
        found += f", same job by {tuned.same_job} {notes}"
    print(
        f"{kernel.id}: pick {rows[pick]['id']} is {loss:.3f} of the device's best; {found}",
        flush=True,
    )
    return bool(tuned) and tuned.cycles <= best, loss <= NEAR


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+")
    parser.add_argument("--table", default=measured_launches.TABLE)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    rows = [r for r in measured_launches.read_table(given.table) if r["id"].startswith(given.only)]
    with multiprocessing.Pool(2) as pool:
        scores = [*filter(None, pool.map(functools.partial(score, given.clones), sweeps(rows), 1))]
    matched, near = (sum(each[at] for each in scores) for at in (0, 1))
    print(
        f"of {len(scores)} sweeps, the search is at least as fast as the best listed in {matched}"
    )
    print(f"the best listed by estimate is within {NEAR - 1:.0%} of the device's best in {near}")


if __name__ == "__main__":
    main()
