"""Time `triton-sim kernels` against a bare `ast.parse` of the same files.

    python tests/benchmarks/discovery.py CHECKOUT [FOLDER...]

FOLDERs are relative to the checkout; the default is all of it. Each side is a fresh process. They
take turns, and each round gives a ratio of CPU times, as a machine's speed drifts between rounds.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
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
    before = cpu_seconds_of_children()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, input=stdin, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        sys.exit(done.stderr)
    return cpu_seconds_of_children() - before, done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folders", nargs="*", default=["."])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    files = [str(file) for file in python_files(checkout / each for each in options.folders)]
    command = ["-m", "pytest_triton_sim", "kernels", "--json", *options.folders]

    bare, ours = [], []
    for _ in range(options.rounds):
        bare.append(timed(["-W", "ignore", "-c", BARE_PARSE], checkout, json.dumps(files))[0])
        seconds, output = timed(command, checkout)
        ours.append(seconds)

    kernels = json.loads(output)
    inlined = sum(kernel["inlined"] for kernel in kernels)
    print(f"{len(files)} files, {len(kernels)} jit functions, {inlined} inlined")
    ratios = [mine / theirs for mine, theirs in zip(ours, bare, strict=True)]
    for theirs, mine, ratio in zip(bare, ours, ratios, strict=True):
        print(f"ast.parse {theirs:.2f} s, triton-sim kernels {mine:.2f} s, ratio {ratio:.2f}")
    print(f"median ratio {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
