"""A real report of each release opens, compares and merges.

Commit 045bc5e wrote `first_release/report.json` for the project beside it, and e253e98 wrote
`second_release.json` for the same project. Never write them again.
"""

import json
import shutil
from pathlib import Path

import pytest
from support import needs, schema
from support.project import Project

from pytest_triton_sim.backends import offline
from pytest_triton_sim.cli import main
from pytest_triton_sim.reports import store

FOLDER = Path(__file__).parent / "fixtures" / "first_release"
FIRST, SECOND = FOLDER / "report.json", FOLDER.with_name("second_release.json")
each_release = pytest.mark.parametrize("report", [FIRST, SECOND], ids=["first", "second"])


@pytest.fixture
def project(pytester):
    shutil.copytree(FOLDER, pytester.path, dirs_exist_ok=True)
    (pytester.path / "report.json").rename("old.json")
    return Project(pytester)


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@each_release
def test_it_opens_whole(report):
    data = json.loads(report.read_bytes())
    schema.validate(data)
    assert len(data["kernels"]) == 6
    assert holds(store.report_data(store.load(report)), data)


@each_release
def test_it_merges_with_itself_into_the_same_rows(capsys, report):
    assert main(["merge", str(report), str(report), "--json"]) == 0
    merged = json.loads(capsys.readouterr().out)
    assert holds(merged["kernels"], json.loads(report.read_bytes())["kernels"])


@needs.compiler
def test_the_second_is_a_baseline_that_nothing_has_moved_from(project):
    run = project.run(f"--triton-sim-baseline={SECOND}", "--triton-sim-fail-on=uncompared")
    changes = [run.case(name)["baseline"]["percent"] for name in ("scale", "tuned", "product")]
    assert (run.ret, changes) == (0, [0, 0, 0])


@needs.compiler
def test_the_first_is_a_baseline_and_compares_and_merges_with_a_new_report(project, capsys):
    run = project.run(
        "--triton-sim-baseline=old.json",
        "--triton-sim-fail-on=new-unmeasured",
        "--triton-sim-shapes=small",
    )
    cases = [run.case(name) for name in ("scale", "tuned", "product")]
    # If these cycles move, the model has changed, and so must its version.
    assert (offline.MODEL, [case["cycles"] for case in cases]) == ("2", [3166, 2621, 4149])
    assert (run.ret, [case["baseline"]["percent"] for case in cases]) == (0, [None] * 3)
    capsys.readouterr()
    assert main(["merge", "old.json", "report.json", "--json"]) == 0
    merged = json.loads(capsys.readouterr().out)
    assert (merged["gate"]["estimated"], merged["toolchain"]["model"]) == (3, "1 and 2")
    assert main(["compare", "old.json", "report.json", "--json"]) == 0
    outcomes = {kernel["outcome"] for kernel in json.loads(capsys.readouterr().out)["kernels"]}
    assert outcomes.isdisjoint({"slower", "faster"})

    strict = project.run("--triton-sim-baseline=old.json", "--triton-sim-fail-on=uncompared")
    assert (strict.ret, sorted(strict.failures)) == (1, ["product", "scale", "tuned"])
