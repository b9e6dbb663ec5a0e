"""How many of a library's kernels one command measures, with the library unmodified.

    python tests/benchmarks/library.py CHECKOUT GLOB... [-- PYTEST_ARGUMENT...]

Each GLOB names operator modules or folders, relative to the checkout. Install what the library's
own tests import first. Nothing is written into the checkout.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path


def matching(checkout, globs):
    paths = sorted(str(path) for glob in globs for path in checkout.glob(glob))
    return paths or sys.exit(f"nothing in {checkout} matches {' '.join(globs)}")


def run(checkout, folder, *arguments, source=None, reports=True, **variables):
    """The seconds and the report of one run, by the plugin in `source` if that is given."""
    folder.mkdir(exist_ok=True)
    (report := folder / "report.json").unlink(missing_ok=True)
    command = [
        *(sys.executable, "-m", "pytest", "--triton-sim", "--triton-sim-backend=offline"),
        *("-n2", "-q", "-p", "no:cacheprovider", f"--triton-sim-dir={folder / 'work'}"),
        *([f"--triton-sim-report=json:{report}"] if reports else []),
        *arguments,
    ]
    path = os.pathsep.join(str(each) for each in (source, os.environ.get("PYTHONPATH")) if each)
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": path} | variables
    started = time.monotonic()
    with (folder / "output.txt").open("wb") as output:
        subprocess.run(command, cwd=checkout, env=env, stdout=output, stderr=subprocess.STDOUT)
    seconds = time.monotonic() - started
    if not reports:
        return seconds, None
    if not report.exists():
        sys.exit(f"no report was written: see {output.name}")
    return seconds, json.loads(report.read_text(encoding="utf-8"))


def measured(report):
    return {row["id"]: row for row in report["kernels"] if row["status"] == "estimated"}


def cases_of(row):
    return [*row["cases"], *row.get("other_cases", ())]


def specializations(row):
    """The sets of constexprs and dtypes that were checked. A report does not give alignments."""
    summed = [each for case in cases_of(row) if case["spent"] for each in case["spent"]["distinct"]]
    return {
        repr((launch["constexprs"], [tensor["dtype"] for tensor in launch["tensors"].values()]))
        for launch in (*cases_of(row), *summed)
        if launch["tensors"]
    }


def main(words):
    split = words.index("--") if "--" in words else len(words)
    if split < 2:
        sys.exit(__doc__)
    checkout = Path(words[0]).resolve()
    scratch = Path(tempfile.mkdtemp(prefix="triton-sim-library-"))
    paths = matching(checkout, words[1:split])
    seconds, report = run(checkout, scratch, *paths, *words[split + 1 :])
    cases = [case for row in report["kernels"] for case in cases_of(row) if case["cycles"]]
    print(f"statuses: {dict(Counter(row['status'] for row in report['kernels']))}")
    print(f"measured: {report['gate']['estimated']} of {report['gate']['total']}")
    print(f"specializations: {sum(len(specializations(row)) for row in report['kernels'])}")
    print(f"unchecked variants: {sum(row['unchecked'] for row in report['kernels'])}")
    print(f"widened: {sum(any('widened' in note for note in case['notes']) for case in cases)}")
    print(f"unreliable: {sum(not case['reliable'] for case in cases)}")
    print(
        f"drivers: {len(report['drivers']['ran'])} ran, {len(report['drivers']['failed'])} failed"
    )
    if judged := [
        row["cases"][0] for row in measured(report).values() if row["cases"][0]["verification"]
    ]:
        print(f"verified: {dict(Counter(case['verified'] for case in judged))}")
    print(f"time: {seconds:.0f} s; report and logs: {scratch}")


if __name__ == "__main__":
    main(sys.argv[1:])
