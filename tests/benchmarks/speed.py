"""How long a library takes, cold and cached, against a cold run of another release.

    python tests/benchmarks/speed.py RELEASE CHECKOUT GLOB...

RELEASE is a folder with that release's source, as `git worktree add` makes it. The rest is as for
`library.py`. Kernels are edited in a copy of the checkout.
"""

import ast
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from library import matching, measured, run

from pytest_triton_sim.chips import CHIPS

EDITS = 5


def edit(path, line):
    """Adds a statement to the function at a line, and returns what the file held before."""
    before = path.read_bytes()
    functions = (n for n in ast.walk(ast.parse(before)) if isinstance(n, ast.FunctionDef))
    last = min((n for n in functions if n.lineno >= line), key=lambda n: n.lineno).body[-1]
    lines = before.splitlines(keepends=True)
    lines.insert(last.lineno - 1, b" " * last.col_offset + b"edited = 1\n")
    path.write_bytes(b"".join(lines))
    return before


def most_programs(row):
    return max(math.prod(case["grid"]) for case in row["cases"] if case["grid"])


def leaves_cores_idle(row, chip):
    has_cube = any(case["cube"] for case in row["cases"])
    return most_programs(row) < (chip.cube_cores if has_cube else chip.vector_cores)


def main(release, checkout, *globs):
    scratch = Path(tempfile.mkdtemp(prefix="triton-sim-speed-"))
    copy = shutil.copytree(checkout, scratch / "copy", ignore=shutil.ignore_patterns(".git"))
    paths = matching(copy, globs)
    subprocess.run([sys.executable, "-m", "compileall", "-q", f"{release}/pytest_triton_sim"])
    old_seconds, old = run(copy, scratch / "old", *paths, source=Path(release).resolve())
    print(f"the other release, cold: {old_seconds:.1f} s, {len(measured(old))} kernels", flush=True)

    def show(name, seconds, more=""):
        print(
            f"{name}: {seconds:.1f} s, {old_seconds / seconds:.1f} times as fast{more}", flush=True
        )

    for shapes in ("small", "large"):
        folder, option = scratch / shapes, f"--triton-sim-shapes={shapes}"
        for state in ("cold", "unchanged"):
            seconds, report = run(copy, folder, option, *paths)
            lost = sorted(measured(old).keys() - measured(report).keys())
            show(f"{shapes}, {state}", seconds, f", {len(measured(report))} kernels, lost: {lost}")
        rows, times = list(measured(report).values()), []
        for row in (rows[(2 * n + 1) * len(rows) // (2 * EDITS)] for n in range(EDITS)):
            before = edit(copy / row["file"], row["line"])
            seconds, edited = run(copy, folder, option, row["id"])
            (copy / row["file"]).write_bytes(before)
            assert not measured(edited)[row["id"]]["cases"][0]["cached"]
            times.append(seconds)
            show(f"  {row['name']} edited and selected", seconds)
        show(f"{shapes}, one kernel edited and selected, the median", statistics.median(times))

    chip = CHIPS[report["soc"]]
    idle = [row for row in rows if leaves_cores_idle(row, chip)]
    print(f"large cases that leave cores idle: {len(idle)} of {len(rows)}", flush=True)
    if idle:
        _, every = run(copy, scratch / "all", "--triton-sim-shapes=all", *(r["id"] for r in idle))
        most = {row["id"]: most_programs(row) for row in every["kernels"] if row["cases"]}
        print("of them, with more programs in another variant:", end=" ")
        print([row["name"] for row in idle if most.get(row["id"], 0) > most_programs(row)])
    print(f"reports and logs: {scratch}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[3:] else sys.exit(__doc__)
