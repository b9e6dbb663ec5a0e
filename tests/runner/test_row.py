"""The runner, between hand-made runs of a driver and a hand-made back end."""

import itertools
from dataclasses import replace

import pytest

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.launch import spec
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Core, Kernel, Note, Overflow, Profile, Reason, Row
from pytest_triton_sim.recording.driver_runs import BaselineConfig, DistinctLaunch, DriverRun
from pytest_triton_sim.recording.steps import MADE_UP_INPUTS, UNCOMPUTED_INPUTS, RecordedLaunch
from pytest_triton_sim.runner.row import RowOptions, measure_kernel
from pytest_triton_sim.workspace.folders import Workspace

TOOL_LIMIT = Reason("compiling", "an old front end", "tool-limit")


class Backend:
    """A program costs a cycle, times the config's `cost`. A config may also name a failure."""

    soc, seeks_cures = "Ascend910B1", False

    def __init__(self, name="offline", evidence="estimate", too_slow=100):
        self.name, self.evidence, self.too_slow = name, evidence, too_slow
        self.toolchain, self.launches, self.timeouts = {"defaults": "3.2.0"}, [], []
        #: The reason for a launch of so many programs.
        self.failures = {}
        #: The sizes of the launches whose causes were asked for.
        self.explained = []

    def profile(self, request):
        (programs,), config = request.launch.grid, request.launch.config or {}
        self.launches.append((programs, request.launch.config))
        self.timeouts.append(request.timeout)
        if request.explains:
            self.explained.append(programs)
        if "refused" in config:
            raise NoProfile(Reason("compiling", "refused"))
        if "needs" in config:
            raise NoProfile(Reason("compiling", overflow=Overflow(int(config["needs"]), 8)))
        if programs in self.failures:
            raise NoProfile(self.failures[programs])
        if programs > self.too_slow:
            raise NoProfile(Reason("simulating", "too slow", "timeout"))
        cycles = programs * int(config.get("cost", 1))
        return Profile(self.evidence, None, Core("vector", (Row("VADD", "VECTOR", 1, 1),), cycles))

    @property
    def sizes(self):
        return [programs for programs, _ in self.launches]


def simulator():
    return Backend("msprof", "simulator")


@pytest.fixture
def launch(tmp_path):
    function = spec.Function("_k", str(tmp_path / "ops.py"), 1, "def _k(): pass")
    numbers = itertools.count()

    def launch(size, configs=(None,), doubts=(), **fields):
        plain = spec.Launch((function,), "_k", (size,), (), {}, {}, (), (), "cpu")
        files = [LaunchFile(tmp_path / f"{next(numbers)}.json") for _ in configs]
        for file, config in zip(files, configs, strict=True):
            spec.save(replace(plain, config=config, scalars=config or {}), file.path)
        recorded = RecordedLaunch("ops.py:1", "_k", (), size, 1, False, doubts)
        return DistinctLaunch(recorded, files, **fields)

    return launch


@pytest.fixture
def measure(tmp_path):
    def measure(*cases, backend=None, **options):
        kernel, workspace = Kernel("ops.py::_k", "_k", "ops.py", 1), Workspace(tmp_path, "session")
        measurer = Measurer(kernel, tmp_path, backend or Backend(), workspace, 60, False, print)
        return measure_kernel(cases, measurer, RowOptions(**options))

    return measure


def run(*launches, id="test", **fields):
    return DriverRun(id, launches, total=sum(each.count for each in launches), **fields)


def test_a_drivers_launches_are_summed_and_the_first_is_shown(measure, launch):
    backend = Backend()
    row = measure([run(launch(10, count=2), launch(30), timeout=5)], backend=backend)
    (case,) = row.cases
    assert (row.status, case.cycles, case.spent.cycles) == ("estimated", 10, 50)
    assert [each.file for each in row.sources] == ["ops.py"]
    assert backend.timeouts == [5, 5]


def test_under_a_budget_the_dearest_launch_is_shown(measure, launch):
    (case,) = measure([run(launch(10), launch(30), launch(20), max_cycles=15)]).cases
    assert (case.cycles, case.max_cycles, case.spent.cycles) == (30, 15, 60)


def test_a_launch_that_cannot_work_is_shown_and_leaves_no_sum(measure, launch):
    (case,) = measure([run(launch(10), launch(30, [{"needs": "9"}]))]).cases
    assert (case.status, case.findings[0].rule) == ("failed", "ub-overflow")
    assert (case.spent.cycles, case.spent.reason) == (None, case.reason)


@pytest.mark.parametrize("needs_total, cycles", [(False, None), (True, 40)])
def test_larger_launches_are_simulated_only_for_a_total(measure, launch, needs_total, cycles):
    row = measure([run(launch(10), launch(30), needs_total=needs_total)], backend=simulator())
    assert row.cases[0].spent.cycles == cycles


def test_a_smaller_run_is_not_asked_for_while_the_first_will_do(measure, launch):
    runs = iter([run(launch(10), is_queued=True), "the next"])
    measure(runs)
    assert list(runs) == ["the next"]


@pytest.mark.parametrize("sizes, cycles", [((400, 200, 50), 50), ((800, 400, 200, 50), None)])
def test_a_timeout_is_retried_twice_at_smaller_sizes(measure, launch, sizes, cycles):
    backend = Backend()
    (case,) = measure([run(launch(n), shape={"n": n}) for n in sizes], backend=backend).cases
    assert (case.cycles, case.shrunk) == (cycles, cycles is not None)
    assert backend.sizes == list(sizes[:3])
    assert [each.shape["n"] for each in case.attempts] == [n for n in sizes[:3] if n > 100]
    assert ("; then n=400: timeout" in case.reason) == (cycles is None)


def test_after_a_crash_the_next_grid_fits_the_simulators_cores(measure, launch):
    backend = simulator()
    backend.failures[96] = Reason("simulating", "it crashed", programs=96, cores=40)
    (case,) = measure([run(launch(size)) for size in (96, 48, 24, 12)], backend=backend).cases
    assert (backend.sizes, case.cycles, case.shrunk) == ([96, 24], 24, True)


@pytest.mark.parametrize("configs", [[None], [{"cost": "1"}, {"cost": "2"}]])
def test_a_limit_of_the_tools_is_the_cause_with_or_without_autotuning(measure, launch, configs):
    backend = Backend()
    backend.failures[10] = TOOL_LIMIT
    row = measure([run(launch(10, configs))], backend=backend)
    assert (row.status, row.cause.kind) == ("failed", "tool-limit")
    assert row.cause.detail == "compiling: tool limit: an old front end"


@pytest.mark.parametrize("configs", [[None], [{"cost": "1"}, {"cost": "2"}]])
def test_a_queued_variant_beyond_the_tools_is_set_aside(measure, launch, configs):
    backend = Backend()
    backend.failures[90] = TOOL_LIMIT
    runs = [[run(launch(n, configs), id=f"test[{n}]", is_queued=True)] for n in (90, 10)]
    row = measure(*runs, backend=backend)
    large, small = row.cases
    assert (row.status, row.unchecked, large.set_aside) == ("estimated", 1, True)
    assert (small.cycles, small.shrunk, small.explained) == (10, False, True)
    assert any("by test[90], was left out" in note for note in small.notes)


@pytest.mark.parametrize(
    "failure, is_queued", [(TOOL_LIMIT, False), (Reason("compiling", "a wrong type"), True)]
)
def test_a_marked_case_or_the_kernels_own_error_is_never_set_aside(
    measure, launch, failure, is_queued
):
    backend = Backend()
    backend.failures[10] = failure
    runs = [[run(launch(n), id=f"test[{n}]", is_queued=is_queued)] for n in (90, 10)]
    assert measure(*runs, backend=backend).status == "failed"


@pytest.mark.parametrize("explains_all, explained", [(False, [90]), (True, [90, 30, 10])])
def test_only_the_case_that_is_shown_has_its_causes_sought(
    measure, launch, explains_all, explained
):
    backend = Backend()
    runs = [[run(launch(n), id=f"test[{n}]", is_queued=True)] for n in (90, 30, 10)]
    row = measure(*runs, backend=backend, explains_all=explains_all)
    assert [case.cycles for case in row.cases] == [90, 30, 10]
    assert backend.explained == [case.cycles for case in row.cases if case.explained] == explained


def test_after_two_timeouts_only_the_baselines_variants_are_tried(measure, launch):
    backend = Backend()
    runs = [
        [run(launch(n), id=f"test[{n}]", is_queued=True, needs_total=n == 400)]
        for n in (800, 600, 400, 200, 10)
    ]
    row = measure(*runs, backend=backend)
    assert list(dict.fromkeys(backend.sizes)) == [800, 10, 200, 400]
    assert (row.status, row.unchecked) == ("estimated", 4)


@pytest.mark.parametrize("sizes", [(400,), (10, 400)])
def test_the_device_takes_the_whole_run_that_is_too_large_to_simulate(measure, launch, sizes):
    board = Backend("board", "board", too_slow=1000)
    runs = [run(*map(launch, sizes), needs_total=True), run(launch(5))]
    (case,) = measure(runs, backend=simulator(), board=board).cases
    assert (case.evidence, case.spent.cycles, board.sizes) == ("board", sum(sizes), list(sizes))
    assert [each.status for each in case.attempts] == ["timeout"]
    assert "as the simulator gave no profile (timeout: simulating: too slow)" in case.notes[-1]


@pytest.mark.parametrize("has_board", [False, True])
def test_a_deadlock_goes_to_the_device_and_to_no_smaller_launch(measure, launch, has_board):
    backend, board = simulator(), Backend("board", "board") if has_board else None
    backend.failures[48] = Reason("parsing", "deadlock", "timeout", deadlocked=True)
    (case,) = measure([run(launch(48)), run(launch(5))], backend=backend, board=board).cases
    assert (backend.sizes, case.status) == ([48], "profiled" if has_board else "timeout")


def test_a_failure_on_the_device_too_tells_both(measure, launch):
    board = Backend("board", "board")
    (case,) = measure([run(launch(400))], backend=simulator(), board=board).cases
    slow = "timeout: simulating: too slow"
    assert case.reason == f"{slow}; then on the device, {slow}"


def test_a_baseline_from_the_device_is_met_there(measure, launch):
    backend, board = simulator(), Backend("board", "board")
    row = measure([run(launch(10), baseline_is_from_board=True)], backend=backend, board=board)
    assert (backend.sizes, board.sizes) == ([], [10])
    assert row.cases[0].notes[-1] == "measured on the device, as its baseline was"


def test_estimates_pick_the_fastest_of_a_bounded_number_of_configs(measure, launch):
    backend, configs = Backend(), [{"cost": str(1 + abs(n - 15))} for n in range(30)]
    configs = [config | {"n": str(n)} for n, config in enumerate(configs)]
    (case,) = measure([run(launch(10, configs))], backend=backend).cases
    assert (case.config, case.config_settings) == ("cost=1, n=15", configs[15])
    assert len(backend.launches) == 12
    assert "the fastest of 12 of its 30 autotune configs" in case.notes[-1]


def test_the_simulator_takes_the_first_config_that_compiles(measure, launch):
    configs = [{"refused": "1"}, {"cost": "5"}, {"cost": "1"}]
    (case,) = measure([run(launch(10, configs))], backend=simulator()).cases
    assert (case.config, [each.config for each in case.attempts]) == ("cost=5", ["refused=1"])


def test_of_configs_that_all_overflow_the_nearest_to_fitting_is_shown(measure, launch):
    (case,) = measure([run(launch(10, [{"needs": "30"}, {"needs": "9"}, {"needs": "20"}]))]).cases
    assert case.config == "needs=9"
    assert case.reason.endswith("(all 3 autotune configs failed)")


def test_all_configs_are_ranked(measure, launch):
    configs = [{"cost": "3"}, {"refused": "1"}, {"cost": "2"}]
    (case,) = measure([run(launch(10, configs))], all_configs=True).cases
    assert (case.config, case.rank, case.position, case.attempts) == ("cost=2", 1, 2, ())
    assert [(each.rank, each.status) for each in case.other_configs] == [
        (2, "estimated"),
        (None, "failed"),
    ]


def test_the_best_config_is_measured_and_not_the_baselines(measure, launch):
    configs, old = [{"cost": "3"}, {"cost": "1"}], BaselineConfig({"cost": "3"}, {}, 20)
    (case,) = measure([run(launch(10, configs), baseline_configs=[old])]).cases
    assert (case.config, case.cycles) == ("cost=1", 10)


@pytest.mark.parametrize("backend", [Backend, simulator])
def test_the_baselines_config_is_tried_if_the_search_finds_none_as_fast(measure, launch, backend):
    configs = [{"cost": "5", "shape": f"(2, {n})"} for n in range(100)]
    configs[50]["cost"] = "1"
    (alone,) = measure([run(launch(10, configs))], backend=backend()).cases
    old = BaselineConfig(configs[50], {}, 10)
    (held,) = measure([run(launch(10, configs), baseline_configs=[old])], backend=backend()).cases
    assert (alone.cycles, held.cycles) == (50, 10)


def test_a_file_is_loaded_once_and_only_if_it_is_needed(measure, launch, monkeypatch):
    stored, loaded, load = launch(10, [{"cost": "1"}, {"cost": "2"}]), [], spec.load
    monkeypatch.setattr(spec, "load", lambda path: loaded.append(path) or load(path))
    measure([run(stored)], backend=simulator())
    assert loaded == [stored.files[0].path]


def test_a_grid_that_a_device_refuses_is_not_profiled(measure, launch):
    backend = Backend()
    (case,) = measure([run(launch(70_000))], backend=backend).cases
    assert (backend.launches, case.findings[0].rule) == ([], "grid-too-large")
    assert case.reason == f"failed: launching: grid-too-large: {case.findings[0].message}"


def test_a_run_without_launches_keeps_its_reason_and_equal_ids_are_numbered(measure, launch):
    row = measure([run(launch(10))], [run(no_launch=("failed", "it broke"))])
    assert (row.status, row.reason) == ("failed", "it broke")
    assert [(case.id, case.run_id, case.launches) for case in row.cases] == [
        ("test", "test", 1),
        ("test#2", "test", 0),
    ]


def test_made_up_values_that_host_code_read_are_noted_and_unreliable(measure, launch):
    doubts = (
        Note(MADE_UP_INPUTS, {"names": "ids"}),
        Note("guessed-made-up", {}, "/project/ops.py", 7),
    )
    widened = Note("widened", {"shape": "n=4096"})
    (case,) = measure([run(launch(10, doubts=doubts), notes=[widened])]).cases
    assert not case.reliable
    assert case.notes[:3] == (
        "widened to n=4096, as the test's own shapes do not launch this kernel",
        "the values of ids are made up: random zeros and ones. "
        "Define get_inputs() to give real ones",
        "ops.py:7: host code read made-up inputs, and that may have decided what it launched next",
    )


@pytest.mark.parametrize("backend, reliable", [(Backend, True), (simulator, False)])
def test_only_an_estimate_can_tell_that_made_up_inputs_steer_nothing(
    measure, launch, backend, reliable
):
    doubts = (Note(MADE_UP_INPUTS, {"names": "ids"}), Note(UNCOMPUTED_INPUTS, {"names": "Ids"}))
    (case,) = measure([run(launch(10, doubts=doubts))], backend=backend()).cases
    assert case.reliable == reliable
