"""What the cache and a second worker save, on 20 synthetic kernels in 4 modules.

PYTHONPATH=tests python tests/benchmarks/pipeline.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.project import HEADER, TEST_HEADER, driver, scale

ROUNDS = 3


def write(root, edited=False):
    (root / "pytest.ini").write_text("[pytest]")
    for module in range(4):
        names = [f"op{module}{index}" for index in range(5)]
        factors = [
            "tl.exp(x)" if edited and name == "op00" else name[2:].lstrip("0") or "1"
            for name in names
        ]
        (root / f"ops{module}.py").write_text(HEADER + "".join(map(scale, names, factors)))
        tests = driver(*names, module=f"ops{module}", size=16384)
        (root / f"test_ops{module}.py").write_text(TEST_HEADER + tests)


def run(root, *arguments):
    """Seconds, and the kernels that were compiled, by the logs that the compiler left."""
    now = time.time()
    plugin = ("--triton-sim", "--triton-sim-backend=offline", "--triton-sim-fail-under=100")
    started = time.monotonic()
    command = [sys.executable, "-m", "pytest", *plugin, *arguments]
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    logs = root.glob(".triton-sim/profiles/*/offline.log")
    return time.monotonic() - started, sum(log.stat().st_mtime > now for log in logs)


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write(root)
        first, again = run(root), run(root)
        write(root, edited=True)
        for name, (seconds, compiled) in zip(
            ("first run", "unchanged", "one kernel edited"), (first, again, run(root)), strict=True
        ):
            print(f"{name}: {compiled} compiled, {seconds / first[0]:.2f} of the first run's time")
        pairs = [
            [run(root, "--triton-sim-no-cache", workers)[0] for workers in ("-n0", "-n2")]
            for _ in range(ROUNDS)
        ]
        ratios = [serial / parallel for serial, parallel in pairs]
        print(f"-n 2 is {statistics.median(ratios):.2f} times as fast as a serial run", end=" ")
        print(
            f"(rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)}; serial {pairs[0][0]:.0f} s)"
        )


if __name__ == "__main__":
    main()
