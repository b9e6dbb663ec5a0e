import os

from support import needs
from support.project import driver, scale

from pytest_triton_sim import workspace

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
    for entry, damage in zip((project.path / ".triton-sim/cache").iterdir(), damages, strict=True):
        entry.write_bytes(damage(entry.read_bytes()))
    with project.start("--triton-sim-report=json:other.json") as other:
        result = project.run()
        other.communicate()
    assert (result.ret, other.returncode) == (0, 0)
    assert result.case("_plain")["cycles"] == cycles
    assert all(
        entry.stat().st_size > 50 for entry in (project.path / ".triton-sim/cache").iterdir()
    )


def test_pruning_drops_the_least_recently_used(tmp_path):
    for age, name in enumerate("abcd"):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    workspace.prune(tmp_path, 250, spare_after=float("inf"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    workspace.prune(tmp_path, 0, spare_after=1000)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
