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


def main(words):
    split = words.index("--") if "--" in words else len(words)
    if split < 2:
        sys.exit(__doc__)
    checkout = Path(words[0]).resolve()
    paths = sorted(str(path) for glob in words[1:split] for path in checkout.glob(glob))
    if not paths:
        sys.exit(f"nothing in {checkout} matches {' '.join(words[1:split])}")
    scratch = Path(tempfile.mkdtemp(prefix="triton-sim-library-"))
    command = [
        *(sys.executable, "-m", "pytest", "--triton-sim", "--triton-sim-backend=offline"),
        *("-n2", "-q", "-p", "no:cacheprovider", f"--triton-sim-dir={scratch}"),
        f"--triton-sim-report=json:{scratch / 'report.json'}",
        *paths,
        *words[split + 1 :],
    ]
    started = time.monotonic()
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    seconds = time.monotonic() - started

    report = json.loads((scratch / "report.json").read_text(encoding="utf-8"))
    cases = [case for row in report["kernels"] for case in row["cases"] if case["cycles"]]
    print(f"\nstatuses: {dict(Counter(row['status'] for row in report['kernels']))}")
    print(f"measured: {report['gate']['estimated']} of {report['gate']['total']}")
    print(f"widened: {sum(any('widened' in note for note in case['notes']) for case in cases)}")
    print(f"unreliable: {sum(not case['reliable'] for case in cases)}")
    print(
        f"drivers: {len(report['drivers']['ran'])} ran, {len(report['drivers']['failed'])} failed"
    )
    print(f"time: {seconds:.0f} s; report and logs: {scratch}")


if __name__ == "__main__":
    main(sys.argv[1:])
