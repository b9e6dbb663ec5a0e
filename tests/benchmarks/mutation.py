"""Puts faults into a library's verified kernels, and counts how many of them fail their item.

    python tests/benchmarks/mutation.py CHECKOUT REPORT WORK OUT [--each N]

REPORT and WORK are the JSON report and the `--triton-sim-dir` of a run on the checkout with
`--triton-sim-verify`. Mutants are drawn until N of each kind do harm: the interpreter runs each
beside its kernel, on a few recorded launches. Each of those is then put into a copy of the checkout
and run by the plugin, with estimates turned off, as they play no part in the verdict. OUT gets the
results, and the launches that stray for `sanitizers.py`. A second call goes on from there.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import random
import shutil
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import library
import mutants

from pytest_triton_sim.diagnosis.rules import HAZARDS
from pytest_triton_sim.interpreter.run import Uninterpretable
from pytest_triton_sim.interpreter.values import TooCostly
from pytest_triton_sim.launch import spec

#: Mutants that are drawn in vain before a kind is given up, as a multiple of those wanted.
PATIENCE = 6
#: The recorded launches of a kernel that its mutants are tried on, and their largest size.
LAUNCHES, BYTES = 6, 2**25
#: Collects all the library's kernels, as their names steer the choice of drivers, and runs one.
PLUGIN = """
from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.model import Core, Profile, Row

CORE = Core("vector", (Row("VADD", "VECTOR", 1, 1),), 1)
OfflineBackend.profile = lambda self, request: Profile("estimate", None, CORE)

def pytest_collection_modifyitems(config, items):
    # A driver's own session has only tests, and keeps them all.
    if own := [each for each in items if each.nodeid == {kernel!r}]:
        config.hook.pytest_deselected(items=[each for each in items if each not in own])
        items[:] = own
"""


def recorded_launches(checkout, report, work):
    """Some small launches of each verified kernel, by its id."""
    ids = {
        (str(checkout / row["file"]), row["line"]): row["id"]
        for row in report["kernels"]
        if row["cases"] and row["cases"][0]["verified"]
    }
    found = defaultdict(dict)
    for path in sorted(work.glob("recordings/*/*/[0-9]*-0.json")):
        launch = spec.load(path)
        size = sum(each.size for each in launch.storages)
        blobs = filter(None, (spec.blob_path(path, each) for each in launch.storages))
        is_usable = launch.inputs == "cpu" and size <= BYTES and all(map(Path.exists, blobs))
        if is_usable and (id := ids.get((launch.kernel.file, launch.kernel.line))):
            found[id].setdefault(launch.digest(), path)
    return {
        id: random.Random(0).sample([own[x] for x in sorted(own)], min(len(own), LAUNCHES))
        for id, own in found.items()
    }


def draw(launches, kind):
    """Yields the mutants of one kind in a random order, taking the kernels in turn."""
    shuffle, piles = random.Random(kind).shuffle, []
    for id, paths in sorted(launches.items()):
        made = mutants.mutants(spec.load(paths[0]).kernel.source, kind)
        piles.append([{"kernel": id, "kind": kind, "line": n, "source": text} for n, text in made])
        shuffle(piles[-1])
    shuffle(piles)
    return filter(None, itertools.chain(*itertools.zip_longest(*piles)))


def find_harm(mutant, paths):
    """The mutant with the harm that it does, and the launch that shows it."""
    for path in paths:
        launch = spec.load(path)
        with contextlib.suppress(TooCostly, Uninterpretable):
            before = mutants.interpret(launch, path)
            after = mutants.interpret(mutants.with_source(launch, mutant["source"]), path)
            if harm := mutants.harm(mutant["kind"], launch, before, after):
                return mutant | {"harm": harm, "launch": str(path)}
    return None


def harmful(launches, kind, wanted):
    with multiprocessing.get_context("fork").Pool(1) as pool:  # The interpreter patches Triton.
        drawn = itertools.islice(draw(launches, kind), PATIENCE * wanted)
        tried = (pool.apply(find_harm, (each, launches[each["kernel"]])) for each in drawn)
        return list(itertools.islice(filter(None, tried), wanted))


def run(checkout, files, out, number, mutant):
    """The mutant with the plugin's verdict on it."""
    folder, path = out / str(number), Path(mutant["launch"])
    if (folder / "result.json").exists():
        return json.loads((folder / "result.json").read_text())
    shutil.rmtree(folder, ignore_errors=True)
    copy = shutil.copytree(checkout, folder / "checkout", ignore=shutil.ignore_patterns(".git"))
    launch = spec.load(path)
    file, kernel = copy / Path(launch.kernel.file).relative_to(checkout), launch.kernel
    file.write_text(file.read_text().replace(kernel.source.rstrip(), mutant["source"].rstrip()))
    (folder / "one_mutant.py").write_text(PLUGIN.format(kernel=mutant["kernel"]))
    seconds = 0
    # A hazard fails the item without verifying, which takes much longer.
    for options in ((), ("--triton-sim-verify",)):
        arguments = *files, "-n0", "-p", "one_mutant", *options
        took, report = library.run(copy, folder, *arguments, source=folder)
        (row,) = (each for each in report["kernels"] if each["id"] == mutant["kernel"])
        seconds += took
        if row["failures"]:
            break
    cases = library.cases_of(row)
    rules = {found["rule"] for case in cases for found in case["findings"]} & set(HAZARDS)
    verdicts = {case["verified"] for case in cases}
    outcome = "fails" if row["failures"] else "verified" if True in verdicts else "not judged"
    result = mutant | {"outcome": outcome, "hazards": sorted(rules), "seconds": round(seconds)}
    result["failures"] = row["failures"]
    if mutant["harm"] == "strays":
        blobs = (replace(x, blob=x.blob and str(path.parent / x.blob)) for x in launch.storages)
        mutated = mutants.with_source(replace(launch, storages=tuple(blobs)), mutant["source"])
        spec.save(mutated, folder / "strays.json")
    shutil.rmtree(copy)
    shutil.rmtree(folder / "work")
    (folder / "result.json").write_text(json.dumps(result))
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "report", "work", "out"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--each", type=int, default=10)
    given = parser.parse_args()
    given.out.mkdir(exist_ok=True)
    report = json.loads(given.report.read_text())
    if not (listed := given.out / "mutants.json").exists():
        launches = recorded_launches(given.checkout, report, given.work)
        with ThreadPoolExecutor(2) as threads:
            kinds = threads.map(lambda kind: harmful(launches, kind, given.each), mutants.KINDS)
        listed.write_text(
            json.dumps([*filter(None, itertools.chain(*itertools.zip_longest(*kinds)))])
        )
    with ThreadPoolExecutor(2) as threads:
        numbered = enumerate(json.loads(listed.read_text()))
        files = sorted({row["file"] for row in report["kernels"]})
        runs = threads.map(lambda pair: run(given.checkout, files, given.out, *pair), numbered)
        results = list(runs)
    for kind in mutants.KINDS:
        own = [each for each in results if each["kind"] == kind]
        by_hazard = sum(bool(each["hazards"]) for each in own)
        print(f"{kind}: {dict(Counter(each['outcome'] for each in own))}; {by_hazard} by a hazard")
    for number, each in enumerate(results):
        if each["outcome"] != "fails":
            print("{}: {outcome}: {kind}, line {line} of {kernel}".format(number, **each))


if __name__ == "__main__":
    main()
