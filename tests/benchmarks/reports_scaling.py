"""Time and memory of each report at ten times the usual size, on synthetic rows.

Run: PYTHONPATH=tests python tests/benchmarks/reports_scaling.py
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

from support.synthetic import case, report, row, terms

from pytest_triton_sim.gate import verdict
from pytest_triton_sim.gate.difference import difference
from pytest_triton_sim.gate.merge import merge
from pytest_triton_sim.gate.obligations import judge
from pytest_triton_sim.reports import html, markdown, store, terminal

USUAL, LARGE = 500, 5000


def jobs(kernels, path):
    files = (f"ops/{number // 4}.py" for number in range(kernels))
    whole = report(*(row(f"k{n}", case(n, file=file), file=file) for n, file in enumerate(files)))
    path.write_text(store.to_json(whole), encoding="utf-8")
    baseline = terms(whole)
    return {
        "gate": lambda: verdict.conclude(whole),
        "baseline": lambda: [judge(each, baseline) for each in whole.kernels],
        "terminal": lambda: terminal.render(whole),
        "terminal -v": lambda: terminal.render(whole, verbose=True),
        "markdown": lambda: markdown.render(whole),
        "html": lambda: html.render(whole),
        "write json": lambda: store.to_json(whole),
        "read json": lambda: store.load(path),
        "compare": lambda: difference(whole, whole),
        "merge": lambda: merge([whole, whole]),
    }


def cost(job):
    start = time.process_time()
    job()
    seconds = time.process_time() - start
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main():
    with tempfile.TemporaryDirectory() as folder:
        usual, large = (jobs(size, Path(folder, f"{size}.json")) for size in (USUAL, LARGE))
        print(f"{LARGE} kernels against {USUAL}")
        for name in usual:
            (small_time, small_peak), (seconds, peak) = cost(usual[name]), cost(large[name])
            print(
                f"{name:12} {seconds:5.2f} s (x{seconds / small_time:4.1f})"
                f" {peak / 2**20:6.1f} MiB (x{peak / small_peak:4.1f})"
            )


if __name__ == "__main__":
    main()
