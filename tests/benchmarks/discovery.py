"""Time `triton-sim kernels` against a bare `ast.parse` of the same files.

    python tests/benchmarks/discovery.py CHECKOUT [FOLDER...]

FOLDERs are relative to the checkout; the default is all of it. Each side is a fresh process. They
take turns, and each round gives its own ratios, as a machine's speed drifts between rounds.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from pytest_triton_sim.discovery.sources import python_files

BARE_PARSE = """
import ast, json, sys
for name in json.load(sys.stdin):
    with open(name, "rb") as stream:
        ast.parse(stream.read())
"""


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(arguments, folder, stdin=""):
    """Seconds on the clock, CPU seconds, and the output."""
    started, before = time.monotonic(), cpu_seconds_of_children()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, input=stdin, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.monotonic() - started, cpu_seconds_of_children() - before, done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folders", nargs="*", default=["."])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    files = [str(file) for file in python_files(checkout / each for each in options.folders)]
    command = ["-m", "pytest_triton_sim", "kernels", "--json", *options.folders]

    ratios = []
    for _ in range(options.rounds):
        bare, bare_cpu, _ = timed(["-W", "ignore", "-c", BARE_PARSE], checkout, json.dumps(files))
        ours, our_cpu, output = timed(command, checkout)
        ratios.append((ours / bare, our_cpu / bare_cpu))
        print(f"ast.parse {bare:.2f} s, triton-sim kernels {ours:.2f} s, ratio {ours / bare:.2f}")

    kernels = json.loads(output)
    inlined = sum(kernel["inlined"] for kernel in kernels)
    print(f"{len(files)} files, {len(kernels)} jit functions, {inlined} inlined")
    clock, cpu = map(statistics.median, zip(*ratios, strict=True))
    print(f"median ratio {clock:.2f}; in CPU time {cpu:.2f}")


if __name__ == "__main__":
    main()
