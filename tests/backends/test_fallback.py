"""When replay mode runs the driver instead."""

from dataclasses import replace

import pytest
from support import needs
from support.fake_cann import injection

from pytest_triton_sim.backends import simulator
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.cli.tiny_kernel import tiny_launch
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch import spec

pytestmark = needs.compiler


@pytest.fixture
def profile(cann, warm_torch, tmp_path):
    def run(driver_launches="doctor_double", **changes):
        launch, path = replace(tiny_launch(tmp_path), **changes), tmp_path / "launch.json"
        spec.save(launch, path)
        receipt, arguments = tmp_path / "receipt", ("-m", injection.__name__, driver_launches)
        added = {"RECEIPT": str(receipt)}
        rerun = Application(arguments, added, tmp_path, launch.symbol, receipt, lambda: None)
        return simulator.create(None).profile(Request(launch, path, tmp_path, 120, lambda: rerun))

    return run


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"unbundled": "it uses SETTINGS (Namespace)"}, "it uses SETTINGS"),
        ({"unreplayable": "its tensors are too large"}, "too large"),
        ({"inputs": "unreliable"}, "integer inputs"),
    ],
)
def test_a_launch_that_replay_would_get_wrong_is_not_replayed(cann, profile, changes, why):
    result = profile(**changes)
    assert (result.vector.elapsed, result.reliable, len(cann.journal("run"))) == (1000, True, 1)
    assert why in word_note(result.notes[-1])


def test_unreliable_inputs_are_replayed_as_a_last_resort_and_say_so(profile):
    result = profile("another", inputs="unreliable")
    assert (result.vector.elapsed, result.reliable) == (701, False)
    assert result.notes[-1].kind == "replayed-unreliable-inputs"


def test_the_reason_tells_of_both_modes(profile):
    with pytest.raises(NoProfile, match=r"it uses X; then in driver mode, capturing: .* another"):
        profile("another", unbundled="it uses X")


def test_a_copy_that_runs_out_of_memory_names_its_size(cann, profile):
    cann.act(pool=2**20)
    result = profile(storages=(spec.Storage(3 * 2**20, None),) * 2)
    assert "copying its 6 MiB of tensors to the device: " in word_note(result.notes[-1])


def test_a_launcher_that_does_not_build_is_a_fault_of_the_set_up(cann, profile):
    cann.act(launcher="Failed to compile /tmp/launcher_cxx11abi1.cxx, error: no Python.h")
    with pytest.raises(UserError, match=r"(?s)no Python\.h.*C\+\+ compiler"):
        profile()
    assert len(cann.journal("run")) == 1


def test_a_compile_error_does_not_start_the_driver(cann, profile):
    with pytest.raises(NoProfile, match=r"^compiling: "):
        profile(scalars={"BLOCK": "no size"})
    assert len(cann.journal("run")) == 1


def test_a_mixed_kernel_needs_the_vector_cores_of_each_cube_core(cann, warm_torch, tmp_path):
    """Of its six cores, five are left: both Cube cores, and three Vector cores."""
    launch = tiny_launch(tmp_path)
    body = "    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]\n"
    body += "    tl.store(target + tile, tl.dot(tl.load(source + tile), tl.load(source + tile)))\n"
    kernel = replace(launch.kernel, source=launch.kernel.source + body)
    launch = replace(launch, functions=(kernel,), grid=(2, 1, 1))
    spec.save(launch, path := tmp_path / "launch.json")
    cann.act(streamed="cores", dumped="cores")
    result = simulator.create(None).profile(Request(launch, path, tmp_path, 120))
    assert not result.reliable
    assert "3 of the 4 Vector cores" in word_note(result.notes[0])


@pytest.mark.parametrize(("is_ruled_out", "cores"), [(False, None), (True, 48)])
def test_a_kernel_that_rules_out_the_loop_over_its_grid_outnumbers_the_cores(
    cann, profile, is_ruled_out, cores
):
    """For a lock between blocks, triton-ascend 3.2.2 prints nothing."""
    metadata = {"has_auto_blockify_blacklist_op": is_ruled_out}
    cann.act(kernels={"doctor_double": "segfault"}, metadata=metadata)
    with pytest.raises(NoProfile) as raised:
        profile(grid=(64, 1, 1), environment={"TRITON_ALL_BLOCKS_PARALLEL": "1"})
    assert raised.value.reason.cores == cores
