"""Measures the last edit, and prints one line: undo it, stop, or what to try next."""

import json
import subprocess
import sys
from pathlib import Path

CURED_BY_SIZES = ("small-transfers", "idle-cores", "program-overhead", "barrier-overhead")


def output_of(*command):
    return subprocess.run([sys.executable, "-m", *command], capture_output=True, check=False).stdout


def next_step(kept, new):
    options = ["--triton-sim-verify", "--triton-sim-tune", f"--triton-sim-report=json:{new}"]
    output_of("pytest", "--triton-sim", *options)
    report = json.loads(new.read_bytes())
    (kernel,), (conclusion,) = report["kernels"], report["conclusions"]
    case, operator = kernel["cases"][0], report["operators"][0]
    if not case["verified"]:
        return f"undo: {case['verification']['reason']:.100}"
    if kept.exists():
        compared = json.loads(output_of("pytest_triton_sim", "compare", kept, new, "--json"))
        flags = [flag["message"] for each in compared["kernels"] for flag in each["flags"]]
        if flags or compared["operators"][0]["outcome"] == "slower":
            return f"undo: {flags or 'it is slower'}"
    new.replace(kept)
    if not conclusion["next_step"]:
        fraction = operator["bound"]["fraction"]
        return f"stop: ~{operator['cycles']:,} cycles, {fraction:.0%} of the bound"
    findings, tuned = [*operator["findings"], *case["findings"]], case["tuned"]
    edits = [each for each in findings if each["advice"]]
    if tuned["gain"] >= 1.1:  # The best sizes depend on the source, so its faults are mended first.
        edits = [each for each in edits if each["rule"] not in CURED_BY_SIZES]
    if edits:
        return f"edit line {edits[0]['line']}: {edits[0]['advice']}"
    return f"set: {tuned['settings']}, grid {tuned['grid']}"


if __name__ == "__main__":
    print(next_step(Path("kept.json"), Path("new.json")))
