"""A real report of each release opens, compares and merges.

Commit 045bc5e wrote `first_release/report.json` for the project beside it, and e253e98 wrote
`second_release.json` for the same project. Never write them again.
"""

import json
import shutil
from pathlib import Path

import pytest
from support import needs, schema
from support.project import SharedProject

from pytest_triton_sim.backends import offline
from pytest_triton_sim.cli import main
from pytest_triton_sim.reports import store

FOLDER = Path(__file__).parent / "fixtures" / "first_release"
FIRST, SECOND = FOLDER / "report.json", FOLDER.with_name("second_release.json")
each_release = pytest.mark.parametrize("report", [FIRST, SECOND], ids=["first", "second"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    shutil.copytree(FOLDER, project.path, dirs_exist_ok=True)
    return project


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
    # The second was held to a baseline of another model.
    assert main(["merge", str(report), str(report), "--allow=uncompared", "--json"]) == 0
    merged = json.loads(capsys.readouterr().out)
    assert holds(merged["kernels"], json.loads(report.read_bytes())["kernels"])


@each_release
def test_it_compares_with_itself_as_unchanged(capsys, report):
    assert main(["compare", str(report), str(report), "--json"]) == 0
    changes = json.loads(capsys.readouterr().out)["kernels"]
    assert [each["outcome"] for each in changes].count("unchanged") == 3


@needs.compiler
def test_the_second_is_a_baseline_to_renew_whatever_its_defaults(project):
    run = project.run(f"--triton-sim-baseline={SECOND}")
    assert run.ret == 1
    assert "is from model 2 of the estimates. Renew it" in " ".join(run.pytest.stdout.str().split())


@needs.compiler
def test_with_its_defaults_every_case_of_the_second_is_compared(project):
    old = json.loads(SECOND.read_bytes())
    old["toolchain"]["model"] = offline.MODEL
    project.write("second.json", json.dumps(old))
    options = "--triton-sim-compiler=3.2.0", "--triton-sim-fail-on=uncompared"
    run = project.run("--triton-sim-baseline=second.json", *options)
    changes = [run.case(name)["baseline"] for name in ("scale", "tuned", "product")]
    assert [change["cycles"] for change in changes] == [
        next(row for row in old["kernels"] if row["name"] == name)["cases"][0]["cycles"]
        for name in ("scale", "tuned", "product")
    ]
    assert None not in [change["percent"] for change in changes]


@needs.compiler
def test_the_first_is_a_baseline_and_compares_and_merges_with_a_new_report(project, capsys):
    run = project.run(
        f"--triton-sim-baseline={FIRST}",
        "--triton-sim-fail-on=new-unmeasured",
        "--triton-sim-shapes=small",
        "--triton-sim-allow=uncompared",
    )
    cases = [run.case(name) for name in ("scale", "tuned", "product")]
    # If these cycles move, the model has changed, and so must its version.
    assert (offline.MODEL, [case["cycles"] for case in cases]) == ("4", [3681, 3141, 5211])
    assert (run.ret, [case["baseline"]["percent"] for case in cases]) == (0, [None] * 3)
    capsys.readouterr()
    assert main(["merge", str(FIRST), str(project.report_path), "--json"]) == 0
    merged = json.loads(capsys.readouterr().out)
    assert (merged["gate"]["estimated"], merged["toolchain"]["model"]) == (3, "1 and 4")
    assert main(["compare", str(FIRST), str(project.report_path), "--json"]) == 0
    outcomes = {kernel["outcome"] for kernel in json.loads(capsys.readouterr().out)["kernels"]}
    assert outcomes.isdisjoint({"slower", "faster"})
    assert project.run(f"--triton-sim-baseline={FIRST}", "--triton-sim-shapes=small").ret == 1


@needs.compiler
def test_the_cases_of_the_first_are_found_again_by_their_ids_and_labels(project):
    """Its simulator's reports compare as they are. Its estimates do so if the model is the same."""
    old = json.loads(FIRST.read_bytes())
    old["toolchain"]["model"] = offline.MODEL
    project.write("relabelled.json", json.dumps(old))
    run = project.run("--triton-sim-baseline=relabelled.json")
    held = [
        case
        for name in ("scale", "tuned", "product")
        for case in run.cases(name)
        if case["baseline"]["before"]
    ]
    assert [case["baseline"]["before"] for case in held] == [784, 705, 2039]
    (alike,) = (x for x in held[0]["spent"]["distinct"] if x["tensors"]["x"]["shape"] == [16384])
    assert held[0]["baseline"]["now"] == alike["cycles"]
