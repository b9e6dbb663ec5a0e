"""Under pytest-xdist, and beside pytest-cov and pytest-timeout."""

import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler

COUNTED = "import os\nprint(os.getcwd(), file=open('NOTES/imports', 'a'), flush=True)\n"
#: execnet's own server, on a port of loopback that the system picks.
SERVER = [sys.executable, "-u", "-m", "execnet.script.socketserver", "127.0.0.1:0"]


def write(project):
    project.ops(*map(scale, "abcd"), scale("huge", block=2**17), scale("idle"))
    project.tests(COUNTED, driver(*"abcd", "huge"))


def imports(project):
    """The folder of each process that has imported the tests."""
    return list(map(Path, (project.notes / "imports").read_text().splitlines()))


def test_the_report_equals_a_serial_run_and_each_driver_is_recorded_once(project):
    write(project)
    serial = project.run("--triton-sim-no-cache")
    parallel = project.run("--triton-sim-no-cache", "-n2", "--cov=.", "--timeout=300")
    assert parallel.report == serial.report
    parallel.pytest.assert_outcomes(passed=4, xfailed=1, skipped=1)
    assert "gate passed: 4 of 6" in parallel.text
    assert imports(project) == [project.path] * 2
    assert project.run("-n2", "-k", "_a").statuses["_b"] == "deselected"


def test_remote_workers_with_no_folder_in_common(project, tmp_path):
    write(project)
    hosts = [shutil.copytree(project.path, tmp_path / name) for name in ("east", "west")]
    serial = project.run("--triton-sim-no-cache", "--triton-sim-report=json:baseline.json")
    expected = project.run("--triton-sim-no-cache", "--triton-sim-baseline=baseline.json")
    assert serial.ret == 0
    shutil.rmtree(project.path / ".triton-sim")
    with contextlib.ExitStack() as stack:
        specs = []
        for host in hosts:
            server = stack.enter_context(subprocess.Popen(SERVER, cwd=host, stdout=subprocess.PIPE))
            stack.callback(server.kill)
            port = next(m[1] for line in server.stdout if (m := re.search(rb"1', (\d+)", line)))
            specs += ["--tx", f"socket=127.0.0.1:{port.decode()}//chdir={host}"]
        remote = project.run(
            "--triton-sim-no-cache", "--triton-sim-baseline=baseline.json", "--dist=load", *specs
        )
    assert remote.report == expected.report
    assert sorted(imports(project)[2:]) == hosts
    assert not (project.path / ".triton-sim").exists()
