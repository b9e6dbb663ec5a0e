"""Measures the last edit, and prints one line: undo it, stop, or what to try next."""

import json
import subprocess
import sys
from pathlib import Path


def output_of(*command):
    return subprocess.run([sys.executable, "-m", *command], capture_output=True, check=False).stdout


def next_step(kept, new):
    options = ["--triton-sim-verify", "--triton-sim-tune", f"--triton-sim-report=json:{new}"]
    output_of("pytest", "--triton-sim", *options)
    (kernel,) = json.loads(new.read_bytes())["kernels"]
    case = kernel["cases"][0]
    if not case["verified"]:
        return f"undo: {case['verification']['reason']:.100}"
    if kept.exists():
        compared = output_of("pytest_triton_sim", "compare", kept, new, "--json")
        (change,) = json.loads(compared)["kernels"]
        if change["flags"] or change["outcome"] == "slower":
            return f"undo: {[flag['message'] for flag in change['flags']] or 'it is slower'}"
    new.replace(kept)
    finding, tuned = next(iter(case["findings"]), None), case["tuned"]
    if finding is None or finding["rule"] == "near-limit":
        return f"stop: ~{case['cycles']:,} cycles, {case['bound']['fraction']:.0%} of the bound"
    if tuned["gain"] >= 0.8 * (finding["gain"] or 1):
        return f"set: {tuned['settings']}, grid {tuned['grid']}"
    return f"edit line {finding['line']}: {finding['advice']}"


if __name__ == "__main__":
    print(next_step(Path("kept.json"), Path("new.json")))
