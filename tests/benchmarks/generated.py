"""Verifies generated operators as they are, and again with one operation changed in each.

    python tests/benchmarks/generated.py WORK FOLDER...

Each FOLDER holds one `ModelNew` with its task. If it has a `published.json`, that lists the
speed-ups that a device gave, as `[{"case": 1, "speedup": 2.4}]`. The folders are copied to WORK.
"""

import ast
import json
import math
import random
import re
import shutil
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import library
import mutants

OTHER_CALL = {"maximum": "minimum", "minimum": "maximum", "max": "min", "exp": "exp2", "sum": "max"}


def verify(folder):
    """The verdict on a folder's operator, and its report."""
    _, report = library.run(folder, folder / ".run", "-n0", "--triton-sim-verify")
    verdicts = [each["verified"] for each in report["operators"]]
    verdicts += [case["verified"] for row in report["kernels"] for case in row["cases"]]
    if False in verdicts:
        return "wrong", report
    return "verified" if report["operators"] and verdicts[0] else "not judged", report


def loaded_names(kernel):
    """The variables of a kernel that depend on what it loads."""
    names = set()
    for _ in range(2):  # A loop may use a name above the line that sets it.
        for node in ast.walk(kernel):
            if isinstance(node, ast.Assign | ast.AugAssign) and is_loaded(node.value, names):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                names |= {x.id for each in targets for x in ast.walk(each) if hasattr(x, "id")}
    return names


def is_loaded(node, names):
    return any(mutants.is_call(x, "load") or getattr(x, "id", "") in names for x in ast.walk(node))


def can_change(node):
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", "") in OTHER_CALL
    return isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in mutants.OTHER_OPERATOR


def mutate(folder, row):
    """Changes an operation on loaded values, or any other if the kernel only moves them."""
    path = folder / row["file"]
    tree = ast.parse(path.read_bytes())
    kernel = next(x for x in ast.walk(tree) if getattr(x, "name", "") == row["name"])
    nodes, names = [x for x in ast.walk(kernel) if can_change(x)], loaded_names(kernel)
    node = random.Random(folder.name).choice([x for x in nodes if is_loaded(x, names)] or nodes)
    before = ast.unparse(node)
    if isinstance(node, ast.Call):
        node.func.attr = OTHER_CALL[node.func.attr]
    else:
        mutants.change_operator(node)
    path.write_text(ast.unparse(tree) + "\n", encoding="utf-8")
    return f"{before} -> {ast.unparse(node)}"


def speedups(folder, report):
    """The geometric means of our speed-ups and of the published ones, on the cases in both."""
    path = folder / "published.json"
    listed = json.loads(path.read_bytes()) if path.exists() else []
    published = {each["case"]: each["speedup"] for each in listed}
    pairs = []
    for operator in report["operators"]:
        case = re.search(r"\[case (\d+)", operator["driver"])
        theirs = published.get(int(case[1]) if case else 1)
        if theirs and operator["reference"] and operator["reference"]["speedup"]:
            pairs.append((operator["reference"]["speedup"], theirs))
    return [statistics.geometric_mean(side) for side in zip(*pairs, strict=True)]


def try_folder(source, work):
    folder = work / source.name
    shutil.copytree(source, folder)
    verdict, report = verify(folder)
    lines, pair, after = [f"{source.name}: {verdict}"], speedups(folder, report), None
    if pair:
        lines.append(f"speed-up {pair[0]:.3g}x, published {pair[1]:.3g}x")
    steps = report["operators"][0]["steps"] if report["operators"] else []
    if launches := [step for step in steps if step["kernel"] and step["cycles"]]:
        dearest = max(launches, key=lambda step: step["cycles"])["kernel"]
        change = mutate(folder, library.measured(report)[dearest])
        after = verify(folder)[0]
        lines.append(f"{after} with {change}")
    print("\n  ".join(lines), flush=True)
    return verdict, after, pair


def main(work, *folders):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda each: try_folder(Path(each), Path(work).resolve()), folders))
    print("as they are:", dict(Counter(verdict for verdict, _, _ in results)))
    print("changed:", dict(Counter(after for _, after, _ in results if after)))
    errors = sorted(math.exp(abs(math.log(x[0] / x[1]))) for _, _, x in results if x)
    if errors:
        within = sum(each <= 2 for each in errors)
        median = statistics.median(errors)
        print(f"speed-ups: a median error of {median:.2f}x; {within} of {len(errors)} within 2x")


if __name__ == "__main__":
    main(*sys.argv[1:])
