"""A bad day costs one row."""

import json
import os
import signal
import subprocess

import pytest
from support import needs
from support.project import HEADER, SharedProject, driver, end, is_alive, scale, wait_for

pytestmark = needs.compiler

STRAY = """
import os, subprocess, time
from multiprocessing import get_context
from pathlib import Path

def stray():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path("NOTES/pids.new").write_text(f"{os.getpid()} {child.pid} {os.getppid()}")
    os.rename("NOTES/pids.new", "NOTES/pids")
"""
FAULTS = {
    "segfault": ("import ctypes; ctypes.string_at(0)", "failed", "killed by SIGSEGV"),
    "exits": ("os._exit(0)", "failed", "exited with status 0"),
    "reads": ("input()", "failed", "EOFError"),
    "greedy": ("bytearray(6 * 2**30)", "failed", "more than the 3 GiB"),
    "hangs": ("time.sleep(600)", "timeout", "did not finish in 8 s"),
    "floods": ("[print('x' * 2**20) for _ in range(100)]", "estimated", ""),
    "wanders": ("os.chdir('/')", "estimated", ""),
    "strays": ("stray()", "estimated", ""),
    "spawns": (
        "get_context('spawn').Process(target=time.sleep, args=(600,)).start()",
        "estimated",
        "",
    ),
    "healthy": ("assert Path('ops.py').exists() or 1 / 0", "estimated", ""),
}


def read_pids(project):
    """Those of a driver, of its stray child and of the warm process that started it."""
    file = project.notes / "pids"
    return [int(pid) for pid in wait_for(lambda: file.exists() and file.read_text()).split()]


def end_strays(project):
    file = project.notes / "pids"
    if file.exists():
        for pid in read_pids(project)[:2]:
            end(pid)
        file.unlink()


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(*map(scale, FAULTS))
    project.tests(
        "import ops",
        STRAY,
        *(
            f"def test_{name}():\n    {fault}\n    ops.{name}(torch.ones(256))"
            for name, (fault, _, _) in FAULTS.items()
        ),
    )
    mark = '@pytest.mark.triton_sim("_hangs", timeout=8)\ndef test_hangs'
    project.edit("test_ops.py", "def test_hangs", mark)
    project.ops(scale("a"), scale("b"), name="other.py")
    marked = "@pytest.mark.triton_sim\ndef test_it(): other.{}(torch.ones(8))"
    project.tests("import os, other; os.abort()", marked.format("a"), name="test_a.py")
    project.tests("import other", marked.format("b"), name="test_b.py")
    yield project, project.run("--triton-sim-driver-memory=3")
    end_strays(project)


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_driver_costs_no_other_in_its_file(faulty, name):
    row, (_, status, words) = faulty[1].row(f"_{name}"), FAULTS[name]
    assert (row["status"], words in row["reason"]) == (status, True), row["reason"]


def test_faulty_drivers_leave_no_process_and_no_endless_log(faulty):
    project, _ = faulty
    assert not any(map(is_alive, read_pids(project)))
    logs = list(project.path.glob(".triton-sim/recordings/*/*/driver-*.log"))
    assert 2**20 < max(log.stat().st_size for log in logs) < 10 * 2**20


def test_a_crash_on_import_costs_that_file_alone(faulty):
    _, result = faulty
    assert (result.statuses["_a"], result.statuses["_b"]) == ("failed", "estimated")
    assert "SIGABRT" in result.row("_a")["reason"]


CONFTEST = """
    import os, pathlib, signal, threading, time

    if "PYTEST_XDIST_WORKER" in os.environ:
        pathlib.Path("NOTES/worker").write_text(str(os.getpid()))

    def ring_once_the_driver_hangs():
        while not os.path.exists("NOTES/pids"):
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGALRM)

    def pytest_runtest_call(item):
        if item.name == "_b" and item.config.option.timeout:
            threading.Thread(target=ring_once_the_driver_hangs, daemon=True).start()
"""


@pytest.fixture(scope="module")
def cached_project(tmp_path_factory):
    """Tests share it so that the first kernel is compiled only once."""
    project = SharedProject(tmp_path_factory)
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a", size=16384), name="test_a.py")
    project.write("conftest.py", CONFTEST)
    return project


@pytest.fixture
def stuck(cached_project):
    """The first kernel is measured, and the second's driver hangs."""
    hang = "import ops\ndef test_b():\n    stray()\n    time.sleep(600)\n    ops.b(0)"
    cached_project.tests(STRAY, hang, name="test_b.py")
    cached_project.report_path.unlink(missing_ok=True)
    yield cached_project
    end_strays(cached_project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_an_interrupted_run_writes_its_partial_report(stuck, number, workers):
    with stuck.start(workers) as run:
        started = read_pids(stuck)
        (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
        run.communicate(timeout=120)
    report = stuck.report()
    assert run.returncode == pytest.ExitCode.INTERRUPTED
    assert [row["status"] for row in report["kernels"]] == ["estimated", "missing"]
    assert [bool(conclusion["withheld"]) for conclusion in report["conclusions"]] == [True]
    wait_for(lambda: not any(map(is_alive, started)), 20)


def test_a_lost_worker_is_a_missing_row(stuck):
    with stuck.start("-n1") as run:
        started = read_pids(stuck)
        os.kill(int((stuck.notes / "worker").read_text()), signal.SIGKILL)
        run.communicate(timeout=120)
    assert run.returncode == 1
    rows = stuck.report()["kernels"]
    assert [row["status"] for row in rows] == ["estimated", "missing"]
    assert "crashed" in rows[1]["reason"]
    wait_for(lambda: not any(map(is_alive, started)), 20)


def test_pytest_timeout(stuck):
    result = stuck.run("--timeout=500")
    assert (result.ret, result.statuses) == (1, {"_a": "estimated", "_b": "missing"})
    assert "Timeout" in result.row("_b")["reason"]
    assert not any(map(is_alive, read_pids(stuck)))


def test_the_timeout_option_ends_a_driver_that_hangs(stuck):
    result = stuck.run("--triton-sim-timeout=2", "--triton-sim-no-cache", "-k", "_b")
    assert result.row("_b")["reason"].startswith("timeout: recording: ")


def test_a_run_that_is_killed_leaves_no_process_no_lock_and_no_green_report(stuck):
    stuck.report_path.write_text("an earlier, green report")
    with stuck.start() as run:
        started = read_pids(stuck)
        run.kill()
        run.communicate(timeout=60)
    wait_for(lambda: not any(map(is_alive, started)), 20)
    assert not stuck.report()["gate"]["passed"]
    stuck.tests(driver("b"), name="test_b.py")
    assert stuck.run().ret == 0


@pytest.mark.parametrize(
    ("mount", "code"), [("-t tmpfs -o size=40k none .triton-sim", 1), ("--bind -o ro . .", 4)]
)
def test_a_full_disk_or_a_read_only_rootdir(project, mount, code, tmp_path):
    if subprocess.run(["sh", "-c", "unshare -rm true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    project.ops(scale())
    project.tests(driver("scale", size=2**20).replace("npu()", "int()"))
    project.report_path = tmp_path / "report.json"
    (project.path / ".triton-sim").mkdir()
    script = f'mount {mount} && cd "$PWD" && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *project.command()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == code, result.stdout
    assert "--triton-sim-dir" in result.stdout + result.stderr


def test_awkward_files_and_paths_give_the_clean_result(project, monkeypatch, tmp_path):
    source = HEADER + "# 缩放\n" + scale().replace("offsets < n)\n", "offsets < n)  # 读取\n", 1)
    forms = {
        "clean": source.encode(),
        "bom": source.encode("utf-8-sig"),
        "crlf": source.replace("\n", "\r\n").encode(),
        "gbk": source.replace("import torch_npu", "# coding: gbk").encode("gbk"),
    }
    forms["gbk"] = b"# coding: gbk\n" + forms["gbk"].replace(b"# coding: gbk\n", b"")
    root = project.path / "my 项目 [v2], final"
    folder = "算子 [a], b"
    project.write(f"{root.name}/pytest.ini", "[pytest]")
    for name, data in forms.items():
        project.tests(driver("scale", module=name), name=f"{root.name}/{folder}/test_{name}.py")
        (root / folder / f"{name}.py").write_bytes(data)
    (tmp_path / "link").symlink_to(root)
    monkeypatch.chdir(tmp_path / "link")
    for name, value in {"LANG": "C", "LC_ALL": "C", "PWD": str(tmp_path / "link")}.items():
        monkeypatch.setenv(name, value)
    result = project.run(f"--rootdir={tmp_path / 'link'}")

    def essence(name):
        case = result.case(f"{folder}/{name}.py::_scale")
        assert {hot["file"] for hot in case["hot_lines"]} == {f"{folder}/{name}.py"}
        return case["cycles"], [(hot["line"], hot["text"]) for hot in case["hot_lines"]]

    assert result.ret == 0
    assert any("读取" in text for _, text in essence("clean")[1])
    assert all(essence(name) == essence("clean") for name in forms)


def test_a_failed_assertion_of_a_conftest_is_quoted_without_its_values(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    check = "assert os.environ['TOKEN'].startswith('key')"
    hooks = [f"def pytest_triton_sim_{name}():\n    {check}" for name in ("findings", "report")]
    project.write("conftest.py", "import os", *hooks)
    project.write("other/conftest.py", "import os", check)
    project.ops(scale("other"), name="other/more.py")
    project.ops(scale())
    project.tests(driver("scale"))
    result = project.run()
    assert "hunter2" not in json.dumps(result.report) + result.text
    for failure in ("findings failed", "report failed", "other/conftest.py does not load"):
        assert f"{failure}: AssertionError: {check}" in result.text
