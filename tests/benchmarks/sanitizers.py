"""Compares the search for hazards with triton-viz's sanitizer, on mutants that leave a tensor.

    python tests/benchmarks/sanitizers.py PYTHON OUT...

Each OUT is a folder that `mutation.py` has filled. PYTHON is an interpreter that has triton-viz,
torch and msgspec. Both tools get the same launch, and neither's time includes its imports.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pytest_triton_sim.launch import rebuild, spec

SECONDS = 120


def by_triton_viz(path):
    """Runs in the other interpreter. Prints whether it found an access outside, and its time."""
    import triton_viz
    from triton_viz.clients import Sanitizer

    launch, sanitizer = spec.load(path), Sanitizer(abort_on_error=False)
    rebuilt, tensors = rebuild.rebuild(launch), rebuild.rebuild_tensors(launch, path, "cpu")
    kernel, started = triton_viz.trace(sanitizer)(rebuilt.kernel), time.monotonic()
    try:
        kernel[launch.grid](**rebuilt.scalars, **tensors)
        outcome = "missed"
    except Exception as error:
        print(repr(error.__cause__ or error)[:200], file=sys.stderr)
        outcome = "cannot run"
    print(json.dumps(["found" if sanitizer.records else outcome, time.monotonic() - started]))


def theirs(python, path):
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [python, __file__, "--one", str(path)]
    try:
        ended = subprocess.run(
            command, env=variables, stdout=subprocess.PIPE, text=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return "timeout", SECONDS
    return ("cannot run", 0) if ended.returncode else json.loads(ended.stdout.splitlines()[-1])


def main(python, *folders):
    from pytest_triton_sim.backends import offline
    from pytest_triton_sim.chips import DEFAULT_SOC
    from pytest_triton_sim.diagnosis.rules import STRAYS
    from pytest_triton_sim.measure.checker import Checker
    from pytest_triton_sim.measure.measurement import LaunchFile
    from pytest_triton_sim.workspace.folders import Workspace

    backend, rows = offline.create(DEFAULT_SOC), []

    def ours(path):
        with tempfile.TemporaryDirectory() as folder:
            (workspace := Workspace(Path(folder), "session")).prepare()
            started = time.monotonic()
            checked = Checker(backend, workspace, SECONDS, False).check(LaunchFile(path))
        outcome = "found" if checked and {x.rule for x in checked.hazards} & {*STRAYS} else "missed"
        return outcome if checked else "cannot run", time.monotonic() - started

    paths = sorted(path for folder in folders for path in Path(folder).glob("*/strays.json"))
    ours(paths[0])  # Starts the warm process.
    for path in paths:
        rows.append((ours(path), theirs(python, path)))
        print(path.parent, spec.load(path).kernel.name, *rows[-1], flush=True)
    both = [row for row in rows if row[1][0] in ("found", "missed")]
    for side, name in enumerate(("pytest-triton-sim", "triton-viz")):
        seconds = [row[side][1] for row in both]
        print(f"{name}: {dict(Counter(row[side][0] for row in rows))}")
        print(f"  on the {len(both)} that both ran: median {statistics.median(seconds):.2f} s, ")
        print(f"  most {max(seconds):.2f} s, sum {sum(seconds):.1f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        by_triton_viz(Path(sys.argv[2]))
    elif len(sys.argv) > 2:
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
