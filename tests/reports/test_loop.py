"""The worked loops in the manual print what their pages show, on the real compiler."""

import json
import re
import shutil

import pytest
from support import needs, schema
from support.project import SharedProject

pytestmark = needs.compiler

OFFLINE = {"PYTEST_ADDOPTS": "--triton-sim-backend=offline"}


def sessions(page):
    text = (needs.CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```console\n(.*?)```", text, re.DOTALL)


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


@pytest.fixture
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    example = needs.CHECKOUT / "conftest_examples" / "loop"
    shutil.copytree(example, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    return project


def test_the_loop_goes_from_a_first_finding_to_a_comparison(project):
    first, second, *_ = sessions("loop.md")
    assert "suspected scalar-lowering at line 17" in " ".join(replay(project, first).split())

    project.edit("rms_norm.py", "Weight + at % N", "Weight + columns")
    compared = replay(project, second)
    assert re.search(r"down ~[\d,]+ +Vector +rms_norm.py:17 gone .* at % N", compared)
    schema.validate(json.loads((project.path / "2.json").read_bytes()))


def test_the_brief_leads_to_the_limit_and_the_history_has_the_way(project):
    assert replay(project, *sessions("agent.md")).endswith("stop: it is near its limit")
    replay(project, *sessions("history.md"))

    text = (project.path / "brief.json").read_bytes()
    assert len(text) < 4000
    brief = json.loads(text)
    (operator,), (change,) = brief["operators"], brief["changed"]
    (version, *_) = json.loads(project.bash("triton-sim history --json").stdout.str())
    for page, keys in (
        ("agent.md", [*brief, *operator, *operator["next"], *change]),
        ("history.md", version),
    ):
        manual = (needs.CHECKOUT / "docs" / page).read_text(encoding="utf-8")
        assert [key for key in keys if f"`{key}`" not in manual] == []
