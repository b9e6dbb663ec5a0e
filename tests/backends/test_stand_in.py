"""The stand-in is as strict as the tool, or the other tests would prove little."""

import subprocess
import sys

import pytest
from support.fake_cann import injection

APPLICATION = (sys.executable, "-m", injection.__name__)


@pytest.fixture
def tool(cann, tmp_path):
    def run(*words):
        program = cann.home / "tools/msopprof/bin/msopprof"
        command = [
            program,
            "simulator",
            f"--output={tmp_path}",
            "--soc-version=Ascend910B1",
            *words,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    "words",
    [
        "--timeout 5",
        "--",
        "--kill=on",
        "--timeout=0.5",
        "--kernel-name=a.b",
        "--aic-metrics=MemoryUB",
    ],
)
def test_it_refuses_what_the_tool_refuses(tool, words):
    assert tool(*words.split(), *APPLICATION).returncode == 255


def test_only_the_strict_release_refuses_a_shared_folder(cann, tool, tmp_path):
    tmp_path.chmod(0o770)
    assert tool(*APPLICATION).returncode == 0
    cann.act(release="26.0")
    assert "is writable by any other users" in tool(*APPLICATION).stdout


def test_it_drops_streamed_events_and_reports_success(cann, tool, tmp_path, monkeypatch):
    cann.act(streamed="cores")
    monkeypatch.setenv("BLOCKS", "40")
    said = tool(*APPLICATION, "foo").stdout
    assert "All task success" in said
    assert said.count("veccore0") == len(list(tmp_path.rglob("*instr_exe.csv"))) == 5


def test_it_splits_at_spaces_and_matches_by_prefix(tool, tmp_path, diagnose):
    tool("--kernel-name=foo|*bar", "--launch-count=2", *APPLICATION, "bar_x foo_bwd my_bar foo")
    assert [case["kernel"] for case in diagnose(tmp_path)] == ["foo_bwd", "my_bar"]
