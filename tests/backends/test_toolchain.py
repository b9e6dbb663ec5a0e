"""Finding CANN, and saying what to fix."""

import importlib.machinery
import shutil
import sys

import pytest
from support import fake_cann, needs

from pytest_triton_sim import backends, chips
from pytest_triton_sim.backends import host, simulator
from pytest_triton_sim.backends.msprof import toolchain
from pytest_triton_sim.backends.simulator import deadlock
from pytest_triton_sim.cli import main, trials
from pytest_triton_sim.errors import UserError

pytestmark = needs.compiler


def test_versions_come_from_files_and_nothing_is_started(cann):
    before = backends.choose("auto", None, "driver").main
    (info := cann.home / "share/info/mindstudio-opprof").mkdir(parents=True)
    (info / "version.info").write_text("[PACKAGE]\nVersion=26.0.0", encoding="utf-8")
    assert (before.name, before.soc, cann.journal("pid")) == ("msprof", "Ascend910B1", [])
    assert before.toolchain.items() >= {"cann": "9.0.0", "mode": "driver"}.items()
    assert before.toolchain["msprof"].startswith("sha256:")
    assert simulator.create(None).toolchain["msprof"] == "26.0.0"


@pytest.mark.parametrize(
    ("given", "chip"),
    [
        ("ascend310p3", "Ascend310P3"),
        ("ascend950dt_9582", "Ascend950DT_9582"),
        ("ascend950dt_95a1", "Ascend950DT_95A1"),
        ("ASCEND950PR_957B", "Ascend950PR_957b"),
    ],
)
def test_the_chip_is_spelled_as_the_tool_wants_it(cann, given, chip):
    assert simulator.create(given).soc == chip


def test_the_option_names_the_chip_then_the_device_then_the_variable(cann, warm_torch, monkeypatch):
    monkeypatch.setenv("SOC_VERSION", "ascend310p3")
    assert backends.choose("auto", None).main.soc == "Ascend310P3"
    monkeypatch.setenv(host.NPU_VARIABLE, "1")
    assert backends.choose("auto", None).main.soc == "Ascend910B3"
    chosen = backends.choose("auto", "Ascend910B1")
    assert (chosen.main.soc, chosen.device_soc) == ("Ascend910B1", "Ascend910B3")


def test_without_a_device_the_chip_is_of_the_family_whose_operators_are_installed(cann):
    (cann.home / "opp/built-in/op_impl/ai_core/tbe/kernel/ascend950").mkdir(parents=True)
    assert simulator.create(None).soc == "Ascend950PR_9589"


@pytest.mark.parametrize(
    ("soc", "cores"),
    [
        ("Ascend910B4-1", 20),
        ("Ascend910_9579", 28),
        ("Ascend950DT_9582", 32),
        ("Ascend910_9599", 36),
    ],
)
def test_drivers_are_told_the_cores_of_chips_under_any_of_their_names(soc, cores):
    assert chips.nearest_chip(soc).cube_cores == cores


def test_a_950_that_would_not_flush_its_data_names_the_edit(cann):
    settings = cann.home / "tools/simulator/dav_3510/lib/config.json"
    settings.write_text('{"flush_level": 3}', encoding="utf-8")
    with pytest.raises(UserError, match=f'In {settings}, change "flush_level": 3 to'):
        simulator.create("Ascend950PR_9599")
    assert simulator.create("Ascend910B1").soc == "Ascend910B1"
    settings.write_text('{"flush_level": 2}', encoding="utf-8")
    assert simulator.create("Ascend950PR_9599").soc == "Ascend950PR_9599"


@pytest.mark.parametrize(
    ("triton", "cann", "is_pair"),
    [
        ("3.2.0", "8.5.2", True),
        ("3.2.2", "9.1.0", True),
        ("3.2.1", "8.5.0", False),
        ("3.6.0", "9.2", False),
    ],
)
def test_the_pairs_of_triton_ascend_and_cann(triton, cann, is_pair):
    assert (toolchain.why_mismatched({"triton-ascend": triton, "cann": cann}) is None) == is_pair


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


def test_doctor_tries_all_that_a_run_will_meet(cann, warm_torch, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv(host.NPU_VARIABLE, "1")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    faults = {"doctor_oversized": "segfault", "doctor_driven": "no-operators"}
    cann.act(kernels=faults)
    assert main(["doctor"]) == 1
    lines = capsys.readouterr().out.splitlines()
    pytest.LineMatcher(lines).fnmatch_lines(
        [
            "  * open files * under msprof*",
            "  ok   chip*Ascend910B3",
            "  warn pair*3.2.0 with CANN 9.0.0 is not one of Huawei's pairs*",
            "  ok   tiny kernel*profiled at 701 cycles, hottest on line 3*",
            "  ok   Cube + Vector*profiled at*",
            "  warn oversized grid*56 programs outnumber the 40 cores*core_ostd_num*",
            "  FAIL driver mode*need CANN's operator package*",
            "  ok   board fallback*profiled at * us",
        ]
    )


def test_doctor_fails_a_replay_that_only_its_driver_made_up_for(
    cann, warm_torch, monkeypatch, tmp_path
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cann.act(kernels={"doctor_mixed_mix_aic": {"faults": "raise", "only_in": "msprof.replay"}})
    outcome = next(trials.run(backends.choose("auto", None), tmp_path, 600))
    assert (outcome.mark, outcome.part) == ("FAIL", "Cube + Vector")
    assert "profiled in driver mode" in outcome.detail


def test_doctor_sees_that_upstream_triton_overwrote_the_library(
    cann, capsys, monkeypatch, tmp_path
):
    (back_end := tmp_path / "triton/backends/ascend").mkdir(parents=True)
    (tmp_path / "triton/__init__.py").touch()
    (back_end / "compiler.py").write_text("import triton._C.libtriton.ascend", encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert main(["doctor"]) == 1
    assert "--force-reinstall --no-deps triton-ascend==3.2.0" in capsys.readouterr().out


@pytest.mark.parametrize("answer", ["{!r}", "({!r}, {{}})"], ids=["3.2.0", "3.2.2"])
def test_doctor_shows_the_compiler_that_triton_picks(cann, capsys, monkeypatch, tmp_path, answer):
    (back_end := tmp_path / "triton/backends/ascend").mkdir(parents=True)
    (tmp_path / "triton/__init__.py").touch()
    (back_end / "compiler.py").touch()
    for version, folder in (("1.2.0", back_end), ("0.1.0", cann.home / "bin")):
        program = folder / "bishengir-compile"
        program.write_text(f"#!/bin/sh\necho bishengir-compile {version}\n", encoding="utf-8")
        program.chmod(0o755)
    picked = answer.format(str(back_end / "bishengir-compile"))
    (back_end / "utils.py").write_text(f"_get_npucompiler_path = lambda: {picked}", "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann.home / "gone"))
    main(["doctor"])
    assert f"{back_end}/bishengir-compile (bishengir-compile 1.2.0)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cpus", "kind"), [(80, "Vector"), (40, "Cube"), (120, "Cube + Vector"), (64, None)]
)
def test_the_kind_of_kernel_whose_full_grid_deadlocks(monkeypatch, cpus, kind):
    monkeypatch.setattr("os.cpu_count", lambda: cpus)
    assert deadlock.fatal_full_grid(chips.CHIPS["Ascend910B1"]) == kind


def test_doctor_lists_every_missing_part(cann, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", [p for p in sys.path if p != str(fake_cann.SITE)])
    if importlib.machinery.PathFinder.find_spec("torch_npu"):
        pytest.skip("the real torch_npu is installed")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann.home / "gone"))
    assert main(["doctor"]) == 1
    failed = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "FAIL" in line]
    assert failed == ["CANN", "torch_npu"]


def test_doctor_warns_of_a_deadlock_and_shows_the_log_of_a_broken_torch_npu(
    cann, capsys, monkeypatch, tmp_path
):
    fake_cann.break_torch_npu(tmp_path, monkeypatch)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("os.cpu_count", lambda: 80)
    assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    pytest.LineMatcher(printed.splitlines()).fnmatch_lines(["  warn full grid*every Vector*"])
    assert "no kernel can run under msprof" in printed
    assert "ImportError: libhccl.so" in printed
    assert "Running task failed" in printed


def test_doctor_checks_the_offline_back_end_too(capsys):
    assert main(["doctor", "--backend=offline"]) == 0
    assert "estimated at ~" in capsys.readouterr().out
