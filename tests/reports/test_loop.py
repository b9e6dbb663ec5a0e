"""The worked loop in docs/loop.md prints what that page shows, on the real compiler."""

import json
import re
import shutil

import pytest
from support import needs, schema
from support.project import SharedProject

pytestmark = needs.compiler

PAGE = (needs.CHECKOUT / "docs" / "loop.md").read_text(encoding="utf-8")
SESSIONS = re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL)
OFFLINE = {"PYTEST_ADDOPTS": "--triton-sim-backend=offline"}


def replay(project, session):
    """Run a session's commands, and check their output against it. `...` stands for any lines."""
    lines = session.splitlines()
    commands = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    result = project.bash("\n".join(commands), **OFFLINE)
    assert result.ret == 0
    shown = "".join(f"{line}\n" for line in lines if not line.startswith("$ "))
    rest = result.stdout.str() + "\n"
    for part in filter(None, shown.split("...\n")):
        assert part in rest
        rest = rest.partition(part)[2]
    return result.stdout.str()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    example = needs.CHECKOUT / "conftest_examples" / "loop"
    shutil.copytree(example, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    return project


def test_the_loop_goes_from_a_first_finding_to_the_limit(project):
    assert "suspected scalar-lowering at line 17" in " ".join(replay(project, SESSIONS[0]).split())

    project.edit("rms_norm.py", "Weight + at % N", "Weight + columns")
    compared = replay(project, SESSIONS[1])
    assert re.search(r"down ~[\d,]+ +Vector +rms_norm.py:17 gone .* at % N", compared)
    schema.validate(json.loads((project.path / "2.json").read_bytes()))

    def step():
        line = project.bash("python step.py", **OFFLINE).stdout.str()
        assert f"\n{line}\n" in PAGE
        return line

    assert step().startswith("edit line 17: load it once")
    load = "    weight = tl.load(Weight + columns)\n"
    project.edit("rms_norm.py", f"    {load}", "")
    project.edit("rms_norm.py", "    for start in", f"{load}    for start in")
    assert step() == "set: {'ROWS': 16}, grid [48, 1, 1]"
    project.edit("rms_norm.py", '"ROWS": 1', '"ROWS": 16')
    assert step().startswith("stop: ")
