import itertools
import os
import shutil
import subprocess
import sys

from support import needs
from support.project import driver, scale

from pytest_triton_sim.workspace import cache, folders

HELPER = "@triton.jit\ndef helper(x):\n    return x + {}\n"


def write(project, *, top="", step=1, constant=3, factor="2"):
    project.ops(
        top,
        f"K = tl.constexpr({constant})",
        HELPER.format(step),
        scale("plain", factor),
        scale("calls", "helper(x)"),
        scale("reads", "K"),
    )
    project.tests(driver("plain", "calls", "reads"))


def profiled(result):
    return [
        row["name"] for row in result.report["kernels"] for c in row["cases"] if not c["cached"]
    ]


@needs.compiler
def test_only_what_changed_is_profiled_again(project):
    write(project)
    first = project.run()
    assert profiled(first) == ["_plain", "_calls", "_reads"]

    write(project, top="# Three\n# more\n# lines.")
    moved = project.run()
    assert profiled(moved) == []
    for old, new in zip(
        first.case("_calls")["hot_lines"], moved.case("_calls")["hot_lines"], strict=True
    ):
        assert new == old | {"line": old["line"] + 2}

    write(project, step=2)
    assert profiled(project.run()) == ["_calls"]
    write(project, constant=4)
    assert profiled(project.run()) == ["_reads"]
    write(project, factor="5")
    assert profiled(project.run()) == ["_plain"]
    assert profiled(project.run("-k", "_plain", "--triton-sim-no-cache")) == ["_plain"]
    assert profiled(project.run("-k", "_plain", "--triton-sim-soc=Ascend910B3")) == ["_plain"]


@needs.compiler
def test_damaged_entries_are_recomputed_by_sessions_that_run_at_once(project):
    write(project)
    cycles = project.run().case("_plain")["cycles"]
    damages = (
        lambda data: data[:50],
        lambda data: b"",
        lambda data: data.replace(b'"cycles": ', b'"cycles": 9'),
    )
    entries = sorted(cache.entries(project.path / ".triton-sim/cache"), key=lambda p: p.parent)
    assert len(entries) > len(damages)  # The profiles, then the recordings.
    for entry, damage in zip(entries, itertools.cycle(damages)):
        entry.write_bytes(damage(entry.read_bytes()))
    with project.start("--triton-sim-report=json:other.json") as other:
        result = project.run()
        other.communicate()
    assert (result.ret, other.returncode) == (0, 0)
    assert result.case("_plain")["cycles"] == cycles
    assert all(entry.stat().st_size > 50 for entry in entries[: len(damages)])


@needs.compiler
def test_pruning_drops_the_least_recently_used_and_only_what_the_plugin_wrote(project, monkeypatch):
    out = project.path / "out"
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
    write(project)
    project.run("--triton-sim-dir=out", "--collect-only")
    assert project.run("--triton-sim-dir=out").ret == 0
    assert [path for path in own if not path.exists()] == []

    *older, newest = sorted(set(cache.entries(out / "cache")) - set(own), key=os.path.getmtime)
    assert len(older) >= 2
    monkeypatch.setattr(cache, "MAX_BYTES", newest.stat().st_size)
    monkeypatch.setattr(folders, "MAX_PROFILE_BYTES", 0)
    for number in range(5):
        session = folders.Workspace(out, f"session-{number}")
        session.prepare()
        session.close()
    session.tidy(started=0)
    assert len(list(out.glob("profiles/*/offline.log"))) == 3  # Those of a run that is going on.
    session.tidy(started=float("inf"))
    assert set(cache.entries(out / "cache")) == {own[1], newest}
    assert list((out / "profiles").iterdir()) == [own[2].parent]
    assert len(list((out / "recordings").iterdir())) == 5 + 3
    assert [path for path in own if not path.exists()] == []


@needs.compiler
def test_kernels_in_the_working_folder_are_still_found(project):
    project.ops(scale(), name="out/ops.py")
    assert project.run("--triton-sim-dir=out").statuses == {"_scale": "not-triggered"}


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
