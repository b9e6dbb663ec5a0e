"""A run in which nothing has changed takes its results from the last, and no other run does."""

import random
import shutil

import pytest
from support import needs
from support.project import SharedProject, scale

pytestmark = needs.compiler

TESTS = """
    import json, os, pathlib
    import ops

    def test_one():
        print("ran", file=open("NOTES/ran", "a"))
        n = int(pathlib.Path("size.txt").read_text()) * int(os.getenv("FACTOR", "1"))
        ops.two(ops.one(torch.ones(n).npu()))

    def test_large():
        if os.getenv("NEVER"):
            json.load(open("shapes.json"))
        ops.large(torch.ones(2**18).npu())
"""
#: A conftest that says whether the pytest process itself, or one of xdist's, has had to measure.
CONFTEST = """
    import sys

    def pytest_unconfigure(config):
        if config.option.triton_sim and "pytest_triton_sim.plugin.measuring" in sys.modules:
            open("NOTES/measured", "a").close()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale("one"), scale("two", "3"), scale("large", block=2**18), scale("unused"))
    project.tests(TESTS)
    project.write("conftest.py", CONFTEST)
    project.write("size.txt", "256")
    return project


def happened(project, what):
    """Whether drivers have `ran`, or a process has `measured`, since the last look."""
    found = (project.notes / what).exists()
    (project.notes / what).unlink(missing_ok=True)
    return found


def without(data, *keys):
    if isinstance(data, dict):
        return {key: without(value, *keys) for key, value in data.items() if key not in keys}
    return [without(each, *keys) for each in data] if isinstance(data, list) else data


def test_an_unchanged_run_measures_nothing_and_starts_no_worker(project):
    first = project.run("-n2")
    assert happened(project, "measured") and "2 workers" in first.text
    assert first.statuses["_large"] == "failed"
    project.env["JOB"] = "2"
    again = project.run("-n2")
    assert not happened(project, "measured") and "2 workers" not in again.text
    assert (again.ret, again.pytest.parseoutcomes()) == (first.ret, first.pytest.parseoutcomes())
    assert without(again.report, "cached") == without(first.report, "cached")
    assert again.case("_one")["cached"] and again.case("_one")["log"]

    # As in a new job, only the cache is left.
    shutil.rmtree(project.path / ".triton-sim/profiles")
    restored = project.run()
    assert not happened(project, "measured")
    assert (restored.case("_one")["log"], restored.case("_one")["timeline"]) == (None, None)


def test_a_kernel_that_is_edited_and_run_alone_needs_no_driver(project):
    whole = project.run()
    happened(project, "ran")
    project.edit("ops.py", "x * 3", "tl.exp(x) * 3")
    alone = project.run("ops.py::_two")
    assert not happened(project, "ran")
    assert alone.case("_two")["work"] != whole.case("_two")["work"]


def test_after_any_change_a_run_with_the_cache_equals_one_without(project):
    marked = '@pytest.mark.triton_sim("_one", max_cycles=1)\ndef test_more():\n'
    changes = [
        lambda: project.write("size.txt", "512"),
        lambda: project.env.update(FACTOR="3"),
        lambda: project.write("shapes.json", "[1]"),
        lambda: project.edit("ops.py", "import torch\n", "import torch\n\n\n"),
        lambda: project.edit("ops.py", "* 3", "* x"),
        lambda: project.tests(
            "import ops", f"{marked}    ops.unused(ops.one(torch.ones(9)))", name="test_more.py"
        ),
        lambda: project.ini("triton_sim_fail_on = failed"),
    ]
    random.Random(0).shuffle(changes)
    last = project.run().report
    for change in changes:
        change()
        cached, fresh = project.run(), project.run("--triton-sim-no-cache")
        ignored = "cached", "log", "timeline", "capture"
        assert without(cached.report, *ignored) == without(fresh.report, *ignored)
        assert without(cached.report, *ignored) != without(last, *ignored)
        last = cached.report


def test_a_result_that_may_come_out_otherwise_is_not_kept(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale("steady"), name="steady.py")
    project.ops(scale("flaky"), name="flaky.py")
    project.tests("import steady\ndef test_it(): steady.steady(torch.ones(8))", name="test_a.py")
    size = "int(subprocess.check_output(['cat', 'size.txt']))"
    project.tests(f"import flaky, subprocess\ndef test_it(): flaky.flaky(torch.ones({size}))")
    for n in (100, 200):
        project.write("size.txt", str(n))
        result = project.run()
        assert result.case("_flaky")["tensors"]["X"]["shape"] == [n]
    assert result.case("_steady")["cached"]


def test_a_kernel_that_is_skipped_takes_no_operator_from_another(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale("one"), scale("two"), "def both(x): return two(one(x))")
    project.tests("import ops\ndef test_it(): ops.both(torch.ones(2**20).npu())")
    project.write(
        "conftest.py",
        """
        import os, pytest

        def pytest_collection_modifyitems(config, items):
            if config.option.triton_sim and os.getenv("QUICK"):
                items[0].add_marker(pytest.mark.skip)
        """,
    )
    whole = project.run("--triton-sim-fail-on=fusable")
    project.env["QUICK"] = "1"
    quick = project.run("--triton-sim-fail-on=fusable")
    assert quick.statuses == {"_one": "excluded", "_two": "estimated"}
    assert (quick.ret, len(quick.report["operators"])) == (whole.ret, 1) == (1, 1)


def test_a_variable_that_a_later_conftest_sets_is_an_input(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale(), name="lib/ops.py")
    project.tests(
        "import os\nfrom lib import ops",
        "def test_it():\n    print(file=open('NOTES/ran', 'a'))\n"
        "    ops.scale(torch.ones(int(os.getenv('SIZE', 100))))",
    )
    project.run()
    project.write("lib/conftest.py", "import os\nos.environ.setdefault('SIZE', '200')")
    for must_run in (True, False):
        happened(project, "ran")
        assert project.run().case("_scale")["tensors"]["X"]["shape"] == [200]
        assert happened(project, "ran") == must_run
