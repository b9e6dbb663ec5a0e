"""A run changes none of the user's files, and says which it kept from changing."""

import sys

import pytest
from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def contents(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    ours = (".triton-sim", "report.json", "stdout", "stderr", ".pytest_cache")
    return {path: path.read_bytes() for path in files if not set(ours) & set(path.parts)}


def test_what_drivers_write_reaches_neither_the_project_nor_the_home_folder(project, monkeypatch):
    monkeypatch.setenv("HOME", str(home := project.notes / "home"))
    (home / ".cache").mkdir(parents=True)
    (home / ".cache" / "tuning").write_text("measured on a device")
    project.write("tuned.json", '{"BLOCK": 4096}')
    project.ops(
        scale("tuned"),
        """
        if __name__ == "__main__":
            import json
            times = {n: triton.testing.do_bench(lambda: tuned(torch.ones(n))) for n in (64, 256)}
            json.dump(times, open("tuned.json", "w"))
        """,
        name="tuning.py",
    )
    project.ops(scale("saved"), scale("other"))
    project.tests("""
        import pathlib, tempfile, ops

        def test_saved(tmp_path):
            torch.save(torch.tensor(300), "golden.pt")
            pathlib.Path.home().joinpath(".cache/tuning").write_text("40")
            (tmp_path / "n").write_text(str(1 + len(list(pathlib.Path().rglob("golden.pt")))))
            open("NOTES/real", "w").write("written")
            n = torch.load("golden.pt") + int(open(pathlib.Path.home() / ".cache/tuning").read())
            ops.saved(torch.ones(n + int((tmp_path / "n").read_text())))
    """)
    project.tests(
        "import os, ops\ndef test_it(): ops.other(torch.ones(8 + os.path.exists('golden.pt')))",
        name="test_other.py",
    )
    before = contents(project.path, home)
    for _ in ("recorded", "from the cache"):
        result = project.run()
        assert contents(project.path, home) == before
        assert "left these as they were: golden.pt, tuned.json, ~/.cache/tuning" in result.text
    assert result.case("_saved")["tensors"]["X"]["shape"] == [342]
    assert result.case("_other")["tensors"]["X"]["shape"] == [8]
    assert (result.case("_tuned")["grid"], result.case("_tuned")["reliable"]) == ([2, 1, 1], True)
    assert (project.notes / "real").read_text() == "written"


#: Runs a command as a host would that forbids ptrace.
WITHOUT_PTRACE = """
import os, sys
from pytest_triton_sim.sandbox import linux, syscalls
syscalls.SYSCALLS.clear()
syscalls.REFUSED["ptrace"] = {"x86_64": 101, "aarch64": 117}[os.uname().machine]
linux.stop_at_traced_calls()
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_without_a_sandbox_no_driver_runs_unless_the_user_asks(project):
    project.ops(scale())
    project.tests("open('written', 'w')", driver("scale"))
    start = (sys.executable, "-c", WITHOUT_PTRACE)
    refused = project.pytester.run(*start, *project.command())
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    refused.stdout.fnmatch_lines(["ERROR: no driver was run*(ptrace: *--triton-sim-no-sandbox"])
    assert not (project.path / "written").exists()
    assert project.pytester.run(*start, *project.command("--triton-sim-no-sandbox")).ret == 0
    assert (project.path / "written").exists()
