"""Under pytest-xdist, and beside pytest-cov and pytest-timeout."""

import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler

COUNTED = "import os\nprint(os.getcwd(), file=open('NOTES/imports', 'a'), flush=True)\n"
#: Makes the line of progress come at once, and not after ten seconds.
CONFTEST = """
    from pytest_triton_sim.plugin import progress

    progress.IN_A_LOG = progress.Pace(first=0.1, then=0.1)
"""
OPTIONS = ("--triton-sim-no-cache", "-k", "not _left")
#: execnet's own server, on a port of loopback that the system picks.
SERVER = [sys.executable, "-u", "-m", "execnet.script.socketserver", "127.0.0.1:0"]


def take_imports(project):
    """The folder of each process that has imported the tests since the last call."""
    file = project.notes / "imports"
    folders = list(map(Path, file.read_text().splitlines()))
    file.unlink()
    return folders


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(*map(scale, "abcd"), scale("huge", block=2**17), scale("idle"), scale("left"))
    project.tests(COUNTED, driver(*"abcd", "huge"))
    project.write("conftest.py", CONFTEST)
    return project


@pytest.fixture(scope="module")
def serial(project):
    result = project.run(*OPTIONS, "--triton-sim-report=json:baseline.json")
    assert (result.ret, take_imports(project)) == (0, [project.path])
    return result


@pytest.fixture(scope="module")
def parallel(project, serial):
    result = project.run(*OPTIONS, "-n2", "--cov=.", "--timeout=300")
    return result, take_imports(project)


def test_the_report_equals_a_serial_run_and_each_driver_is_recorded_once(project, serial, parallel):
    result, imports = parallel
    assert result.report == serial.report
    assert result.statuses["_left"] == "deselected"
    result.pytest.assert_outcomes(passed=4, xfailed=1, skipped=1)
    assert "gate passed: 4 of 6" in result.text
    assert imports == [project.path]


def test_a_log_gets_lines_of_progress_from_the_workers(parallel):
    lines = [line for line in parallel[0].pytest.stderr.lines if line.startswith("[")]
    matches = [re.match(r"\[(\d) done, (\d) left, \d+:\d\d\] _\w+ ", line) for line in lines]
    assert all(matches), lines
    assert {int(match[1]) + int(match[2]) for match in matches} == {6}


def test_remote_workers_with_no_folder_in_common(project, serial, tmp_path):
    shutil.rmtree(project.path / ".triton-sim")
    ignored = shutil.ignore_patterns("*.json")
    hosts = [shutil.copytree(project.path, tmp_path / x, ignore=ignored) for x in ("east", "west")]
    with contextlib.ExitStack() as stack:
        specs = []
        for host in hosts:
            server = stack.enter_context(subprocess.Popen(SERVER, cwd=host, stdout=subprocess.PIPE))
            stack.callback(server.kill)
            port = next(m[1] for line in server.stdout if (m := re.search(rb"1', (\d+)", line)))
            specs += ["--tx", f"socket=127.0.0.1:{port.decode()}//chdir={host}"]
        remote = project.run(*OPTIONS, "--triton-sim-baseline=baseline.json", "--dist=load", *specs)
    assert sorted(take_imports(project)) == hosts
    assert sorted(x.name for x in (project.path / ".triton-sim").iterdir()) == [
        ".gitignore",
        "history",
    ]

    # Apart from its comparison with the serial run, the report is that run's.
    report = remote.report
    changes = [case["baseline"] for row in report["kernels"] for case in row["cases"]]
    assert [change["percent"] for change in changes] == [0, 0, 0, 0, None]
    assert (report["gate"]["compared"], len(report["baseline"]["kernels"])) == (4, 7)
    for row in report["kernels"]:
        row["cases"] = [case | {"baseline": None} for case in row["cases"]]
    report["operators"] = [each | {"baseline": None} for each in report["operators"]]
    assert report | {"baseline": None, "gate": report["gate"] | {"compared": 0}} == serial.report
