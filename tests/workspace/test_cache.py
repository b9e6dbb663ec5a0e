"""The cache of profiles, and the pruning of the plugin's folder."""

import itertools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import filelock
import pytest
from support import needs
from support.project import SharedProject, driver, scale

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.launch import spec
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Core, Kernel, Overflow, Profile, Reason, SlowCompile
from pytest_triton_sim.recording.child import sources
from pytest_triton_sim.workspace import cache, folders

HELPER = "@triton.jit\ndef helper(x):\n    return x + {}\n"
DAMAGES = (
    lambda data: data[:50],
    lambda data: b"",
    lambda data: data.replace(b'"cycles": ', b'"cycles": 9').replace(b"77", b"78"),
)


def write(project, *, top="", step=1, constant=3, factor="2"):
    project.ops(
        top,
        f"K = tl.constexpr({constant})",
        HELPER.format(step),
        scale("same"),
        scale("plain", factor),
        scale("calls", "helper(x)"),
        scale("reads", "K"),
    )
    project.tests(driver("same", "plain", "calls", "reads"))


def profiled(result):
    return [
        row["name"] for row in result.report["kernels"] for c in row["cases"] if not c["cached"]
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs whose working folder `out` also holds files of the user's, with edits between."""
    project = SharedProject(tmp_path_factory)
    own = [
        project.write(f"out/{name}", "mine")
        for name in (
            *("cache/notes.txt", f"cache/{'a' * 64}.json", "profiles/norm-0123456789/trace.bin"),
            *(f"recordings/20260101-00000{n}-abcdef/closed" for n in range(5)),
        )
    ]
    os.truncate(own[0], 300 * 2**20)
    os.truncate(own[2], 9 * 2**30)
    for path in own:
        for each in (path, path.parent):
            os.utime(each, (1, 1))
    project.ops(scale("inside"), name="out/ops.py")
    write(project)
    first = project.run("--triton-sim-dir=out")
    write(project, top="# Three\n# more\n# lines.", step=2, constant=4, factor="5")
    edited = project.run("--triton-sim-dir=out")
    return SimpleNamespace(project=project, own=own, first=first, edited=edited)


@needs.compiler
def test_only_what_changed_is_profiled_again(runs):
    assert profiled(runs.first) == ["_same", "_plain", "_calls", "_reads"]
    assert profiled(runs.edited) == ["_plain", "_calls", "_reads"]


@needs.compiler
def test_a_cached_profile_moves_with_its_kernel(runs):
    before, after = (each.case("_same")["hot_lines"] for each in (runs.first, runs.edited))
    assert before
    assert after == [old | {"line": old["line"] + 2} for old in before]
    before, after = (each.case("_same")["ub_map"]["buffers"] for each in (runs.first, runs.edited))
    assert after == [old | {"line": old["line"] + 2} for old in before]


@needs.compiler
def test_kernels_in_the_working_folder_are_still_found(runs):
    assert runs.first.statuses["_inside"] == "not-triggered"


@needs.compiler
def test_pruning_drops_the_least_recently_used_and_only_what_the_plugin_wrote(
    runs, monkeypatch, tmp_path
):
    assert [path for path in runs.own if not path.exists()] == []
    # A copy by hard links keeps the times, and takes no room for the large files.
    out = shutil.copytree(runs.project.path / "out", tmp_path / "out", copy_function=os.link)
    own = [tmp_path / path.relative_to(runs.project.path) for path in runs.own]
    *older, newest = sorted(set(cache.entries(out / "cache")) - set(own), key=os.path.getmtime)
    assert len(older) >= 2
    os.utime(newest)  # Two entries may have been written in one tick of the clock.
    monkeypatch.setattr(cache, "MAX_BYTES", newest.stat().st_size)
    monkeypatch.setattr(folders, "MAX_PROFILE_BYTES", 0)
    for number in range(5):
        session = folders.Workspace(out, f"session-{number}")
        session.prepare()
        session.close()
    logs = list(out.glob("profiles/*/offline.log"))
    session.tidy(started=0)
    assert logs and all(log.exists() for log in logs)  # Those of a run that is going on.
    session.tidy(started=float("inf"))
    assert set(cache.entries(out / "cache")) == {own[1], newest}
    assert list((out / "profiles").iterdir()) == [own[2].parent]
    assert len(list((out / "recordings").iterdir())) == 5 + 3
    assert [path for path in own if not path.exists()] == []


@needs.compiler
def test_damaged_entries_are_recomputed_by_sessions_that_run_at_once(runs):
    project = runs.project
    entries = set(cache.entries(project.path / "out/cache")) - set(runs.own)
    assert len({entry.parent for entry in entries}) > 1  # The profiles, and the recordings.
    for entry, damage in zip(sorted(entries), itertools.cycle(DAMAGES)):
        data = entry.read_bytes()
        entry.unlink()
        entry.write_bytes(damage(data))
    options = "--triton-sim-dir=out", "ops.py::_same"
    with project.start(*options, "--triton-sim-report=json:other.json") as other:
        result = project.run(*options)
        other.communicate()
    assert (result.ret, other.returncode) == (0, 0)
    assert result.case("_same")["cycles"] == runs.first.case("_same")["cycles"]


@dataclass
class Backend:
    soc: str = "Ascend910B1"
    name: str = "offline"
    evidence: str = "estimate"
    toolchain: dict = field(default_factory=dict)
    seeks_cures: bool = True

    def profile(self, request):
        return Profile("estimate", None, Core("vector", (), 77))


@pytest.fixture
def profile(tmp_path):
    """Profiles a launch that has been profiled once, with the given changes to the measurer."""
    function = spec.Function("_k", "ops.py", 1, "def _k(): pass")
    spec.save(spec.Launch((function,), "_k", (1,), (), {}, {}, (), (), "cpu"), tmp_path / "k.json")
    kernel, sessions = Kernel("ops.py::_k", "_k", "ops.py", 1), itertools.count()

    def profile(**changes):
        workspace = folders.Workspace(tmp_path, f"run-{next(sessions)}")
        measurer = Measurer(kernel, tmp_path, Backend(), workspace, 60, True, print)
        return replace(measurer, **changes).profile(LaunchFile(tmp_path / "k.json"))

    assert not profile().cached
    return profile


def test_another_chip_or_toolchain_or_no_cache_profiles_again(profile):
    assert profile().cached
    assert not profile(use_cache=False).cached
    assert not profile(backend=Backend(soc="Ascend910B3")).cached
    assert not profile(backend=Backend(toolchain={"model": "0"})).cached


def test_a_simulation_that_lost_events_is_not_kept(profile, monkeypatch):
    partial = Profile("simulator", None, Core("vector", (), 7), reliable=False)
    monkeypatch.setattr(Backend, "profile", lambda backend, request: partial)
    assert [profile(backend=Backend(name="msprof")).cached for _ in range(2)] == [False, False]


def test_an_estimate_that_the_machine_disturbed_is_not_kept(profile, monkeypatch):
    def with_a_killed_trial(backend, request):
        backend.mishaps.append(request.folder)
        return Profile("estimate", None, Core("vector", (), 7))

    monkeypatch.setattr(OfflineBackend, "profile", with_a_killed_trial)
    backend = OfflineBackend("Ascend910B3", {"defaults": "3.2.0"})
    assert [profile(backend=backend).cached for _ in range(2)] == [False, False]


def test_bytecode_is_not_taken_from_other_code_of_the_plugin(tmp_path, monkeypatch):
    (path := tmp_path / "ops.py").write_text("import triton\n@triton.jit\ndef kernel(): pass\n")
    monkeypatch.setattr(sources, "_folder", [tmp_path])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(sources.bodies, "mark", lambda tree: tree)
        earlier_release.setattr(cache, "own_code", lambda *parts: "earlier")
        unmarked = sources._compiled(str(path))
    assert sources._compiled(str(path)) != unmarked


@dataclass
class Refusing(Backend):
    reason: Reason | None = None
    asked: int = 0

    def profile(self, request):
        self.asked += 1
        raise NoProfile(self.reason)


OVERFLOW = Reason("compiling", file="ops.py", line=1, overflow=Overflow(300_000, 196_608))


def slow_compile(kind):
    return Reason("compiling", kind="timeout", slow_compile=SlowCompile(kind, 30, 2000, True))


@pytest.mark.parametrize(
    ("reason", "changes", "asked"),
    [
        (OVERFLOW, {}, 1),
        (OVERFLOW, {"use_cache": False}, 2),
        (OVERFLOW, {"explains": True}, 2),
        (Reason("compiling", "killed by SIGKILL", "tool-limit"), {}, 2),
        (Reason("compiling", "no result within 60 s", "timeout"), {}, 2),
        (slow_compile("stopped"), {"explains": True}, 1),
        (slow_compile("stopped"), {"timeout": 6000}, 2),
        (slow_compile("starved"), {}, 2),
        (slow_compile("like-another"), {}, 2),
    ],
)
def test_only_a_failure_that_would_come_again_is_remembered(profile, reason, changes, asked):
    backend = Refusing("Ascend910B3", reason=reason)
    outcomes = [profile(**{"backend": backend, "explains": False} | changes) for _ in range(2)]
    assert (outcomes, backend.asked) == ([reason, reason], asked)


def test_a_remembered_overflow_does_not_keep_the_line_that_its_kernel_has_left(profile, tmp_path):
    profile(backend=Refusing(reason=OVERFLOW), explains=False)
    launch = spec.load(tmp_path / "k.json")
    spec.save(
        replace(launch, functions=(replace(launch.functions[0], line=5),)), tmp_path / "k.json"
    )
    assert profile(backend=Refusing(reason=replace(OVERFLOW, line=5)), explains=False).line == 5


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_replaced(profile, tmp_path, damage):
    (entry,) = cache.entries(tmp_path / "cache")
    entry.write_bytes(damage(entry.read_bytes()))
    again = profile()
    assert (again.cached, again.vector.elapsed) == (False, 77)
    assert profile().cached


def test_the_key_follows_the_code_that_makes_profiles(tmp_path):
    copy = tmp_path / "pytest_triton_sim"
    shutil.copytree(needs.CHECKOUT / copy.name, copy)

    def after_editing(name):
        with (copy / name).open("a", encoding="utf-8") as file:
            file.write("# edited\n")
        code = (
            "import pytest_triton_sim.workspace.cache as c; print(c.own_code(*c._PROFILING_CODE))"
        )
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    files = ("cli/merge.py", "chips.py", "launch/rebuild.py", "estimator/estimate.py")
    keys = list(map(after_editing, files))
    assert len(set(keys)) == len(files)
    assert after_editing("reports/html.py") == keys[-1]


def test_a_worker_need_not_wait_for_a_value_that_another_is_computing(tmp_path):
    workspace = folders.Workspace(tmp_path, "run")
    workspace.prepare()

    def compute():
        with pytest.raises(filelock.Timeout):
            workspace.once("value", int, lambda: 2, waits=False)
        return 1

    assert workspace.once("value", int, compute) == 1
    assert workspace.once("value", int, lambda: 2, waits=False) == 1
