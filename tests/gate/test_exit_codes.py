"""Outcomes and exit codes of whole runs."""

import json

import pytest
from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_a_run_that_measured_nothing_fails_unless_that_is_allowed(project):
    project.ops(scale())
    result = project.run()
    result.pytest.assert_outcomes(skipped=1)
    assert result.ret == 1
    assert result.report["gate"]["reasons"] == ["nothing was measured"]
    assert project.run("--triton-sim-fail-under=0").ret == 0


def test_many_rows_are_cut_short_unless_the_user_asks_for_all(project):
    project.ops(*(scale(f"op{index}") for index in range(60)))
    assert "see -v" in project.run("-o", "log_cli=true").text
    assert "see -v" not in project.run("-v").text


def test_selecting_excluding_and_coverage(project):
    project.ops(scale("a"), scale("b"))
    project.ops(scale("c"), name="other.py")
    project.tests(driver("a"))

    partial = project.run("-k", "_a")
    assert partial.ret == 0
    assert partial.statuses == {"_a": "estimated", "_b": "deselected", "_c": "deselected"}
    assert "_b" in partial.report["conclusions"][0]["withheld"]
    assert partial.case("_a")["hot_lines"]

    covered = project.run("--triton-sim-exclude=other.py::*", "--triton-sim-fail-under=51")
    assert covered.ret == 1
    assert covered.statuses == {"_a": "estimated", "_b": "not-triggered", "_c": "excluded"}
    assert covered.report["gate"]["total"] == 2
    assert covered.report["conclusions"][0]["unmeasured"] == ["ops.py::_b"]


def test_a_module_that_does_not_parse_fails_the_run(project):
    project.write("broken.py", "import triton\n\ndef f(:\n")
    assert project.run().ret == 1
    project.ops(scale())
    project.tests(driver("scale"))
    result = project.run()
    assert (result.ret, result.statuses) == (1, {"_scale": "estimated"})
    assert "broken.py:3" in result.text


def test_wrong_markers_fail_the_run_and_name_the_place(project):
    project.ops(scale())
    project.ops(scale("elsewhere"), name="other.py")
    marks = {
        'triton_sim("_scael")': "no kernel is called '_scael'; did you mean '_scale'?",
        'triton_sim(shape={"sise": 1})': "did you mean 'size'?",
        'triton_sim(shpe={"size": 1})': "no argument 'shpe'; did you mean 'shape'?",
        'triton_sim(shape={"size": 1}, shrink=["n"])': "shrink names 'n'",
        'triton_sim(max_cycles="many")': "max_cycles must be a positive number",
        "triton_sm": "no marker 'triton_sm'; did you mean 'triton_sim'?",
    }
    project.tests(
        driver("scale"),
        '@pytest.mark.triton_sim("_elsewhere")\ndef test_right(): pass',
        *(f"@pytest.mark.{mark}\ndef test_{i}(size=8): pass" for i, mark in enumerate(marks)),
    )
    result = project.run("ops.py")
    assert (result.ret, result.statuses) == (1, {"_scale": "estimated"})
    assert len(result.report["problems"]) == len(marks)
    for mark, message in marks.items():
        place = f"test_ops.py:{project.line_of('mark.' + mark, 'test_ops.py')}:"
        assert any(p.startswith(place) and message in p for p in result.report["problems"]), mark


def test_budgets_and_last_failed(project):
    project.ops(scale("cheap"), scale("dear"), scale("idle"))
    project.tests("""
        import ops

        @pytest.mark.triton_sim("_cheap", max_cycles=10**9)
        @pytest.mark.triton_sim("_dear", max_cycles=10)
        @pytest.mark.triton_sim("_idle", max_cycles=10**9)
        def test_all():
            ops.dear(ops.cheap(torch.ones(256).npu()))
    """)
    result = project.run()
    result.pytest.assert_outcomes(passed=1, failed=2)
    assert result.ret == 1
    assert "exceed max_cycles=10" in result.row("_dear")["failures"][0]
    assert "was not measured (not-triggered)" in result.row("_idle")["failures"][0]
    assert project.run("--lf").statuses["_cheap"] == "deselected"

    stopped = project.run("-x")
    assert stopped.statuses["_idle"] == "missing"
    assert stopped.report["conclusions"][0]["withheld"]


def test_a_test_file_that_does_not_import_is_the_reason_and_its_budgets_are_not_lost(project):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a"))
    project.write("test_typo.py", "from ops import b\ndef test_b(: b()")
    budget = '@pytest.mark.triton_sim("_a", max_cycles=1)\ndef test_a(): pass'
    project.tests("import absent_library", budget, name="test_budget.py")
    result = project.run()
    assert (result.ret, result.statuses) == (1, {"_a": "estimated", "_b": "failed"})
    assert "SyntaxError" in result.row("_b")["reason"]
    assert "budgets in test_budget.py were not checked" in result.report["gate"]["reasons"][0]


def test_a_budget_holds_for_the_kernels_it_names_and_never_lapses(project):
    kernels = ("skipped", "unreached", "unread", "given", "twice", "bystander")
    project.ops(*map(scale, kernels))
    project.tests(driver(*kernels[:4]), name="test_plain.py")
    project.tests("""
        import ops

        @pytest.mark.skip
        @pytest.mark.triton_sim(max_cycles=10**9)
        def test_a(): ops.skipped(torch.ones(8))

        @pytest.mark.triton_sim("_unreached", max_cycles=10**9)
        def test_b(): pass

        @pytest.mark.triton_sim("_twice")
        @pytest.mark.triton_sim("_twice", max_cycles=1)
        def test_c(): ops.bystander(ops.twice(torch.ones(8)))
    """)
    budget = '@pytest.mark.triton_sim("_unread", max_cycles=1)\ndef test_it(): pass'
    project.tests('pytest.importorskip("absent")', budget, name="test_unread.py")
    project.tests("import absent", driver("given"), name="sub/test_given.py")
    project.write(
        "sub/conftest.py",
        """
        import pytest

        def pytest_itemcollected(item):
            item.add_marker(pytest.mark.triton_sim("_given", max_cycles=1))
        """,
    )
    result = project.run()
    failing = {row["name"] for row in result.report["kernels"] if row["failures"]}
    assert failing == {"_skipped", "_unreached", "_twice"}
    assert [case["id"][-8:] for case in result.row("_twice")["cases"]] == ["::test_c", "test_c#2"]
    assert result.case("_bystander")["max_cycles"] is None
    unread, given = result.report["problems"]
    assert "test_unread.py were not checked, as it is skipped" in unread
    assert "sub/test_given.py were not checked, as it does not import" in given


def test_markers_count_in_a_module_that_holds_its_own_tests(project):
    project.ops(
        "import pytest",
        scale(),
        """
        @pytest.mark.triton_sim("_scale", max_cycles=1)
        @pytest.mark.triton_sim("_scael")
        def test_it(): scale(torch.ones(8))
        """,
    )
    for arguments in ((), ("ops.py::test_it",)):
        result = project.run(*arguments)
        assert "exceed max_cycles=1" in result.row("_scale")["failures"][0]
        assert "did you mean '_scale'" in result.report["problems"][0]


def test_options_that_select_nothing_are_pointed_out(project):
    project.ops(scale())
    text = project.run("-k", "test_scale", "--triton-sim-exclude=_scale").text
    assert "--triton-sim-exclude=_scale matches no item id" in text
    assert "-k and -m select kernels, not tests" in text


def test_baseline(project):
    project.ops(scale("same"), scale("slower"), scale("resized"))
    project.tests(driver("same", "slower", "resized"))
    baseline = project.path / "baseline.json"
    baseline.write_text(json.dumps(project.run().report), encoding="utf-8")

    slow = "tl.load(X + (offsets * offsets) % n)"
    project.ops(scale("same"), scale("slower", factor=slow), scale("resized"))
    project.tests(driver("same", "slower"), driver("resized", size=65536))
    result = project.run("--triton-sim-baseline=baseline.json")
    result.pytest.assert_outcomes(passed=2, failed=1)
    assert result.case("_same")["baseline"]["percent"] == 0
    assert "over the baseline" in result.row("_slower")["failures"][0]
    assert result.case("_resized")["baseline"]["percent"] is None
    assert "shape" in result.case("_resized")["baseline"]["note"]

    baseline_text = baseline.read_text("utf-8")
    rolling = ("--triton-sim-baseline=baseline.json", "--triton-sim-report=json:baseline.json")
    assert "left as it is" in project.run(*rolling, "-x").text
    assert baseline.read_text("utf-8") == baseline_text
    assert project.run(*rolling, "--triton-sim-max-regression=100000").ret == 0
    assert baseline.read_text("utf-8") != baseline_text

    refused = project.run("--triton-sim-baseline=baseline.json", "--triton-sim-soc=Ascend910B4")
    assert (refused.ret, refused.report) == (pytest.ExitCode.USAGE_ERROR, None)
    assert "Ascend910B1" in refused.text


@pytest.mark.parametrize("text", ['{"schema": 1, "backend"', '{"schema": 99}'])
def test_a_bad_baseline_is_refused_before_any_kernel_runs(project, text):
    project.ops(scale())
    project.tests(driver("scale"))
    project.write("baseline.json", text)
    result = project.run("--triton-sim-baseline=baseline.json")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "baseline.json" in result.text
    assert not (project.path / ".triton-sim").exists()


def test_shards_merge_into_the_whole(project):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a", "b"))
    for name in "ab":
        project.run(f"ops.py::_{name}", f"--triton-sim-report=json:{name}.json")
    merged = project.pytester.run(
        *project.command()[:2], "pytest_triton_sim", "merge", "a.json", "b.json", "--json"
    )
    report = json.loads(merged.stdout.str())
    assert merged.ret == 0
    assert [row["status"] for row in report["kernels"]] == ["estimated", "estimated"]
    assert report["conclusions"][0]["withheld"] is None


def test_a_run_in_which_every_kernel_times_out_is_not_green(project):
    project.ops(scale())
    project.tests("import ops, time\ndef test_it(): ops.scale(time.sleep(600))")
    result = project.run("--junitxml=junit.xml", "--triton-sim-timeout=2")
    result.pytest.assert_outcomes(xfailed=1)
    assert result.ret == 1
    assert 'message="timeout: recording: ' in (project.path / "junit.xml").read_text("utf-8")
