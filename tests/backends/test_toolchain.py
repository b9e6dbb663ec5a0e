"""Finding CANN, and saying what to fix."""

import importlib.machinery
import shutil
import sys

import pytest
from support import fake_cann, needs

from pytest_triton_sim import backends
from pytest_triton_sim.backends import host, simulator
from pytest_triton_sim.cli import main
from pytest_triton_sim.errors import UserError

pytestmark = needs.compiler


def test_versions_come_from_files_and_nothing_is_started(cann):
    before = backends.choose("auto", None, "driver")
    (info := cann.home / "share/info/mindstudio-opprof").mkdir(parents=True)
    (info / "version.info").write_text("[PACKAGE]\nVersion=26.0.0", encoding="utf-8")
    assert (before.name, before.soc, cann.journal("pid")) == ("msprof", "Ascend910B1", [])
    assert before.toolchain.items() >= {"cann": "9.0.0", "mode": "driver"}.items()
    assert before.toolchain["msprof"].startswith("sha256:")
    assert simulator.create(None).toolchain["msprof"] == "26.0.0"


@pytest.mark.parametrize(
    ("given", "chip"), [("ascend310p3", "Ascend310P3"), ("Ascend950PR_9599", "Ascend950PR_9599")]
)
def test_the_chip_is_spelled_as_the_tool_wants_it(cann, given, chip):
    assert simulator.create(given).soc == chip


def test_the_device_names_the_chip_unless_the_user_does(cann, monkeypatch):
    monkeypatch.setenv(host.NPU_VARIABLE, "1")
    assert simulator.create(None).soc == "Ascend910B3"
    assert simulator.create("Ascend910B1").soc == "Ascend910B1"


def test_a_wrong_chip_lists_the_right_ones(cann):
    with pytest.raises(
        UserError, match=r"Ascend999.*one of: Ascend310P3, Ascend910B1, Ascend910B3"
    ):
        simulator.create("Ascend999")


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        (["tools/simulator"], "has no simulators.*Install the full CANN toolkit"),
        (["tools/simulator/Ascend910B1/lib"], "libruntime_camodel.so of Ascend910B1 is not in"),
        (["bin", "tools/msopprof"], "msprof is neither on PATH nor in"),
    ],
)
def test_auto_names_a_missing_part_and_never_settles_for_estimates(cann, removed, message):
    for part in removed:
        shutil.rmtree(cann.home / part)
    with pytest.raises(UserError, match=f"(?s){message}.*--triton-sim-backend=offline"):
        backends.choose("auto", None)


def test_an_installed_cann_that_is_not_set_up_names_its_script(cann, monkeypatch, tmp_path):
    (script := tmp_path / "Ascend/ascend-toolkit/set_env.sh").parent.mkdir(parents=True)
    script.touch()
    monkeypatch.setattr(host, "install_folders", lambda: [tmp_path / "Ascend"])
    monkeypatch.delenv("ASCEND_HOME_PATH")
    monkeypatch.delenv("ASCEND_TOOLKIT_HOME")
    with pytest.raises(UserError, match=f"Run `source {script}` first"):
        backends.choose("auto", None)


def test_upstream_triton_is_not_triton_ascend(cann, monkeypatch, tmp_path):
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="has no Ascend back end"):
        simulator.create(None)


def test_a_device_counts_only_with_torch_npu(cann, monkeypatch, tmp_path):
    monkeypatch.delenv(host.NPU_VARIABLE)
    monkeypatch.setattr(host, "device_nodes", lambda: [tmp_path])
    assert host.has_npu()
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert not host.has_npu()


def test_doctor_profiles_a_kernel_end_to_end(cann, capsys):
    assert main(["doctor", "--soc=Ascend910B3"]) == 0
    printed = capsys.readouterr().out
    assert "cann 9.0.0" in printed
    assert "profiled at 701 cycles, hottest on line 3" in printed
    assert [launch["name"] for launch in cann.launches(simulated=True)] == ["doctor_double"]


def test_doctor_lists_every_missing_part(cann, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", [p for p in sys.path if p != str(fake_cann.SITE)])
    if importlib.machinery.PathFinder.find_spec("torch_npu"):
        pytest.skip("the real torch_npu is installed")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann.home / "gone"))
    assert main(["doctor"]) == 1
    failed = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "FAIL" in line]
    assert failed == ["CANN", "torch_npu"]


def test_doctor_shows_the_log_when_torch_npu_is_broken(cann, capsys, monkeypatch, tmp_path):
    fake_cann.break_torch_npu(tmp_path, monkeypatch)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    assert "no kernel can run under the simulator" in printed
    assert "ImportError: libhccl.so" in printed
    assert "Running task failed" in printed


def test_doctor_checks_the_offline_back_end_too(capsys):
    assert main(["doctor", "--backend=offline"]) == 0
    assert "estimated at ~" in capsys.readouterr().out
