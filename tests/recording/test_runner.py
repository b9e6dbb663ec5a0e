"""The runner, between a hand-made source of launches and a hand-made back end."""

from dataclasses import replace

import pytest

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch_source import LaunchSource, StoredLaunch
from pytest_triton_sim.model import Case, Core, Kernel, Note, Profile, Reason
from pytest_triton_sim.runner import Runner
from pytest_triton_sim.workspace.folders import Workspace

BLANK = Case("test", "missing")


class Backend:
    """A program costs a cycle. Over 100 time out, and the config `bad` does not compile."""

    name, soc, evidence = "fake", "Ascend910B1", "estimate"

    def __init__(self):
        self.toolchain, self.requests = {}, []

    def profile(self, request):
        self.requests.append(request)
        (programs,) = request.launch.grid
        if request.launch.config == "bad":
            raise NoProfile(Reason("compiling", "refused"))
        if programs > 100:
            raise NoProfile(Reason("simulating", "too slow", "timeout"))
        return Profile(self.evidence, None, Core("vector", (), programs))


@pytest.fixture
def loaded(monkeypatch):
    paths, load = [], spec.load
    monkeypatch.setattr(spec, "load", lambda path: paths.append(path) or load(path))
    return paths


@pytest.fixture
def runner(tmp_path, loaded):
    kernel, workspace = Kernel("ops.py::_k", "_k", "ops.py", 1), Workspace(tmp_path, "session")
    return Runner(kernel, tmp_path, Backend(), None, workspace, 60, False, False, lambda text: None)


@pytest.fixture
def stored(tmp_path):
    function = spec.Function("_k", str(tmp_path / "ops.py"), 1, "def _k(): pass")

    def stored(size, configs=(None,), **fields):
        paths = [tmp_path / f"{size}-{config}.json" for config in configs]
        for path, config in zip(paths, configs, strict=True):
            launch = spec.Launch((function,), "_k", (size,), (), {}, {}, (), (), "cpu")
            spec.save(replace(launch, config=config), path)
        return StoredLaunch(paths, size, lambda launch: launch.config, **fields)

    return stored


def test_a_drivers_launches_are_summed_and_the_first_is_shown(runner, stored):
    source = LaunchSource(BLANK, [stored(10, count=2), stored(30)], total=3, timeout=5)
    row = runner.measure([source])
    (case,) = row.cases
    assert (row.status, case.cycles, case.spent.cycles) == ("estimated", 10, 50)
    assert [each.file for each in row.sources] == ["ops.py"]
    assert [request.timeout for request in runner.backend.requests] == [5, 5]


@pytest.mark.parametrize("needs_total, cycles", [(False, None), (True, 40)])
def test_larger_launches_are_simulated_only_for_a_total(runner, stored, needs_total, cycles):
    runner.backend.evidence = "simulator"
    source = LaunchSource(BLANK, [stored(10), stored(30)], total=2, needs_total=needs_total)
    assert runner.measure([source]).cases[0].spent.cycles == cycles


@pytest.mark.parametrize("sizes, cycles", [((400, 200, 50), 50), ((800, 400, 200, 50), None)])
def test_a_timeout_is_retried_twice_at_smaller_sizes(runner, stored, sizes, cycles):
    source = None
    for size in reversed(sizes):
        source = LaunchSource(BLANK, [stored(size)], smaller=lambda smaller=source: smaller)
    (case,) = runner.measure([source]).cases
    assert (case.cycles, case.shrunk) == (cycles, cycles is not None)
    assert len(runner.backend.requests) == 3


def test_the_baselines_config_goes_first_and_each_file_is_loaded_once(runner, stored, loaded):
    launch = stored(10, ("one", "two", "bad"))
    runner.measure([LaunchSource(BLANK, [launch], earlier=[replace(BLANK, config="bad")])])
    assert [request.rerun() for request in runner.backend.requests] == ["bad", "one"]
    assert loaded == launch.files


def test_a_source_without_launches_keeps_its_reason_and_equal_ids_are_numbered(runner, stored):
    broken = LaunchSource(replace(BLANK, status="failed", reason="it broke"), [])
    row = runner.measure([LaunchSource(BLANK, [stored(10)]), broken])
    assert (row.status, row.reason) == ("failed", "it broke")
    assert [(case.id, case.launches) for case in row.cases] == [("test", 1), ("test#2", 0)]


def test_made_up_values_that_host_code_read_are_noted_and_unreliable(runner, stored):
    launch = stored(10, guess=Note("guessed-made-up", {}, "/project/ops.py", 7))
    note = Note("widened", {"shape": "n=4096"})
    (case,) = runner.measure([LaunchSource(BLANK, [launch], note=note, made_up=["ids"])]).cases
    assert not case.reliable
    assert case.notes == (
        "widened to n=4096, as the test's own shapes do not launch this kernel",
        "the values of ids are made up: random zeros and ones. "
        "Define get_inputs() to give real ones",
        "ops.py:7: host code read made-up inputs, and that may have decided what it launched next",
    )
