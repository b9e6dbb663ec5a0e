"""A budget is met by every launch that it covers, or the run fails.

These are real runs. Most scenarios share one, in which each has its own module and tests.
"""

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler

#: Between the cycles of a launch on 256 elements and one on 2**20.
BUDGET = 5000
#: Each writes its files into the shared project.
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ini("pythonpath = .", "testpaths = build/te*")
    for write in SCENARIOS:
        write(project)
    return project


@pytest.fixture(scope="module")
def result(project):
    return project.run()


def failures(result, module):
    """The failures of one scenario's kernels, by kernel name."""
    rows = (row for row in result.report["kernels"] if row["file"] == f"{module}.py")
    return {row["name"]: row["failures"] for row in rows if row["failures"]}


def problems(result, file):
    return [each for each in result.report["problems"] if file in each]


@scenario
def markers_on_variants(project):
    names = ("params", "plain", "stacked", "variants", "shaped", "flagged")
    project.ops(*map(scale, names))
    project.tests(f"""
        import ops

        LIMIT = pytest.mark.triton_sim("_params", max_cycles={BUDGET})
        PLAIN = pytest.mark.triton_sim("_plain")

        @pytest.mark.parametrize("n", [pytest.param(n, marks=LIMIT) for n in (256, 2**20)])
        def test_params(n): ops.params(torch.ones(n))

        @pytest.mark.parametrize("n", [pytest.param(n, marks=PLAIN) for n in (256, 512)] + [768])
        def test_plain(n): ops.plain(torch.ones(n))

        @pytest.mark.triton_sim("_stacked")
        @pytest.mark.triton_sim("_stacked")
        def test_stacked(): ops.stacked(torch.ones(256))

        @pytest.mark.triton_sim("_variants", max_cycles={BUDGET})
        @pytest.mark.parametrize("n", [256, pytest.param(10**12, marks=pytest.mark.skip), 2**20])
        def test_variants(n): ops.variants(torch.ones(n))

        @pytest.mark.triton_sim("_shaped", shape={{"n": 256}}, max_cycles={BUDGET})
        @pytest.mark.parametrize("rows", [1, 4096])
        @pytest.mark.parametrize("n", [10**12, 10**13])
        def test_shaped(n, rows): ops.shaped(torch.ones(rows, n))

        @pytest.mark.triton_sim("_flagged", max_cycles={BUDGET})
        @pytest.mark.parametrize("fused", [False, True])
        def test_flagged(fused): fused and ops.flagged(torch.ones(256))
    """)


def test_each_marker_is_a_case_and_a_budget_covers_each_variant(result):
    ids = {
        row["name"]: [case["id"].removeprefix("test_ops.py::test_") for case in row["cases"]]
        for row in result.report["kernels"]
        if row["file"] == "ops.py"
    }
    assert ids == {
        "_params": ["params[256]", "params[1048576]"],
        "_plain": ["plain[256]", "plain[512]"],
        "_stacked": ["stacked", "stacked#2"],
        "_variants": ["variants[256]", "variants[1048576]"],
        "_shaped": ["shaped[n=256]", "shaped[n=256,rows=4096]"],
        "_flagged": ["flagged[True]"],
    }
    assert (result.ret, list(failures(result, "ops"))) == (1, ["_params", "_variants", "_shaped"])
    for name, (failure,) in failures(result, "ops").items():
        assert f"exceed max_cycles={BUDGET} in test_ops.py::test_{ids[name][1]}" in failure


@scenario
def distinct_launches(project):
    kernel = """
        @triton.jit
        def {}(X, Rounds, ROUNDS: tl.constexpr, B: tl.constexpr):
            value = tl.load(X + tl.arange(0, B))
            for _ in range(ROUNDS * tl.load(Rounds)):
                value = tl.exp(value) * 0.5
            tl.store(X + tl.arange(0, B), value)
    """
    project.ops(*map(kernel.format, ("modes", "overflows", "values", "fine")), name="loops.py")
    tests = f"""
        import loops

        def launch(kernel, rounds=1, constant=1, block=1024):
            kernel[(1,)](torch.randn(1024), torch.tensor([rounds]).int(), constant, block)

        @pytest.mark.triton_sim(max_cycles={BUDGET})
        def test_all():
            for constant in (1, 500, 2): launch(loops.modes, constant=constant)
            for mode in ((1, 1024), (500, 1024), (1, 65536)): launch(loops.overflows, 1, *mode)
            for rounds in (1, 2, 3, 4, 5, 500, 1): launch(loops.values, rounds)
            for _ in range(50): launch(loops.fine)
    """
    project.tests(tests, name="test_loops.py")


def test_a_budget_covers_every_distinct_launch(result):
    assert list(failures(result, "loops")) == ["modes", "overflows", "values"]
    assert result.case("modes")["constexprs"]["ROUNDS"] == 500
    assert result.rules("overflows") == ["ub-overflow"]
    unmeasured, over = result.failures["overflows"]
    assert ("not measured (failed)" in unmeasured, over[0]) == (True, "~")
    values = result.case("values")
    assert (values["launches"], len(values["spent"]["distinct"])) == (7, 6)
    assert [each["count"] for each in result.case("fine")["spent"]["distinct"]] == [50]


#: For each kernel: the body of its test, and what its failure must say.
STOPS = {
    "raises": ("op(SMALL); 1 / 0", "ZeroDivisionError"),
    "skips": ("op(SMALL); pytest.skip('no more')", "was skipped: no more"),
    "crashes": ("op(SMALL); os.abort()", "SIGABRT"),
    "exits": ("op(SMALL); sys.exit(0)", "was not measured"),
    "checks": ("api.checked(op, SMALL); api.checked(op, LARGE)", "too large"),
    "checks_first": ("api.checked(op, LARGE); api.checked(op, SMALL)", "too large"),
    "compares": ("api.run_and_compare(op, SMALL)", None),
}


@scenario
def drivers_stop(project):
    project.ops(*map(scale, STOPS), name="stops.py")
    project.write(
        "api.py",
        """
        def checked(op, x):
            assert x.numel() < 1000, "too large"
            return op(x)

        def run_and_compare(op, x):
            y = op(x)
            assert y.sum() > 0
        """,
    )
    tests = (
        f"@pytest.mark.triton_sim('_{name}', max_cycles={BUDGET})\n"
        f"def test_{name}(): op = stops.{name}; {body}"
        for name, (body, _) in STOPS.items()
    )
    head = "import os, sys, api, stops\nSMALL, LARGE = torch.ones(256), torch.ones(4096)"
    project.tests(head, *tests, name="test_stops.py")


@pytest.mark.parametrize("name", STOPS)
def test_a_budget_fails_when_its_driver_stops_at_any_point(result, name):
    row, said = result.row(f"_{name}"), STOPS[name][1]
    assert row["status"] == "estimated"
    assert [said in failure for failure in row["failures"]] == ([True] if said else [])


@scenario
def budgets_in_unlikely_places(project):
    project.ops(*map(scale, ("crowded", "helped", "built", "late")), name="hidden.py")
    project.tests(driver("helped", module="hidden"), name="test_hidden.py")
    for letter in "abcde":
        project.tests(driver("crowded", module="hidden"), name=f"test_crowded_{letter}.py")
    test = "import hidden\n{}\ndef test_it(): hidden.{}(torch.ones(8))"
    marker = "pytest.mark.triton_sim(max_cycles=10)"
    project.tests(test.format(f"@{marker}", "crowded"), name="test_perf.py")
    project.tests(test.format(f"@{marker}", "built"), name="build/tests/test_built.py")
    project.write("budgets.py", "import pytest", f"LIMIT = {marker}")
    project.tests("import budgets", test.format("@budgets.LIMIT", "helped"), name="test_helper.py")
    misspelt = test.format("@budgets.LIMIT", "helped").replace("import hidden", "import hiden")
    project.tests("import budgets", misspelt, name="test_misspelt.py")
    late = f"def test_late(request): request.applymarker({marker}); hidden.late(torch.ones(8))"
    project.tests("import hidden", late, name="test_late.py")


@pytest.mark.parametrize("name", ["_crowded", "_helped", "_built"])
def test_an_unnamed_budget_counts_in_any_file_from_a_helper_and_in_testpaths(result, name):
    assert "exceed max_cycles=10" in result.failures[name][0]


def test_a_budget_from_a_helper_counts_though_its_test_does_not_import(result):
    (problem,) = problems(result, "test_misspelt.py")
    assert "budgets in test_misspelt.py were not checked" in problem


def test_a_budget_that_comes_while_its_test_runs_is_a_problem(result):
    (problem,) = problems(result, "test_late")
    assert "test_late got a max_cycles while it ran" in problem
    assert "_late" not in result.failures


#: For each test file: its marker's kernel, its body, and what the problem must say.
UNANSWERED = {
    "idle": ("", "torch.ones(8) * 2", "its test launches no kernel"),
    "broken": ("", "import absent", "No module named 'absent'"),
    "unseen": ("", "comm.send(torch.ones(8))", "launches _send in lib/dist/comm.py"),
    "namesake": ("'_send', ", "comm.send(torch.ones(8))", "launches _send in lib/dist/comm.py"),
}


@scenario
def no_kernel_answers(project):
    project.ops(scale("send"), name="seen.py")
    project.ops(scale("send"), name="lib/dist/comm.py")  # pytest stays out of `dist`.
    project.tests(driver("send", module="seen"), name="test_seen.py")
    for name, (kernel, body, _) in UNANSWERED.items():
        marker = f"@pytest.mark.triton_sim({kernel}max_cycles=10**9)"
        test = f"from lib.dist import comm\n{marker}\ndef test_it(): {body}"
        project.tests(test, name=f"test_{name}.py")


@pytest.mark.parametrize("name", UNANSWERED)
def test_a_budget_that_no_kernel_answers_for_is_a_problem(result, name):
    (problem,) = problems(result, f"test_{name}.py")
    assert problem.startswith(f"test_{name}.py:6: test_it: max_cycles=1000000000 was not checked")
    assert UNANSWERED[name][2] in problem


@scenario
def budgets_that_could_lapse(project):
    names = ("skipped", "unreached", "unread", "given", "lost", "twice", "bystander", "mistyped")
    project.ops(*map(scale, names), name="lapses.py")
    project.tests(driver(*names[:5], module="lapses"), name="test_plain.py")
    tests = """
        import lapses

        @pytest.mark.skip
        @pytest.mark.triton_sim(max_cycles=10**9)
        def test_a(): lapses.skipped(torch.ones(8))

        @pytest.mark.triton_sim("_unreached", max_cycles=10**9)
        def test_b(): pass

        @pytest.mark.triton_sim("_twice")
        @pytest.mark.triton_sim("_twice", max_cycles=1)
        def test_c(): lapses.bystander(lapses.twice(torch.ones(8)))
    """
    project.tests(tests, name="test_lapses.py")
    budget = '@pytest.mark.triton_sim("{}", max_cycles=1)\ndef test_it(): pass'
    project.tests('pytest.importorskip("absent")', budget.format("_unread"), name="test_unread.py")
    project.tests("import absent_library", budget.format("_lost"), name="test_lost.py")
    project.write("test_typo.py", "from lapses import mistyped\ndef test_it(: mistyped()")
    project.tests("import absent", driver("given", module="lapses"), name="sub/test_given.py")
    project.write(
        "sub/conftest.py",
        """
        import pytest

        def pytest_itemcollected(item):
            item.add_marker(pytest.mark.triton_sim("_given", max_cycles=1))
        """,
    )


def test_a_budget_holds_for_the_kernels_that_it_names(result):
    assert list(failures(result, "lapses")) == ["_skipped", "_unreached", "_twice"]
    assert "was not measured (not-triggered)" in result.failures["_unreached"][0]
    assert [case["id"][-8:] for case in result.row("_twice")["cases"]] == ["::test_c", "test_c#2"]
    assert {case["max_cycles"] for case in result.cases("_bystander")} == {None}


@pytest.mark.parametrize(
    ("file", "why"),
    [
        ("test_unread.py", "is skipped"),
        ("test_lost.py", "does not import"),
        ("sub/test_given.py", "does not import"),
    ],
)
def test_the_budgets_of_a_file_that_does_not_load_fail_the_gate(result, file, why):
    (problem,) = problems(result, file)
    assert f"budgets in {file} were not checked, as it {why}" in problem
    assert problem in result.report["gate"]["reasons"]


def test_a_test_file_that_does_not_parse_is_the_reason_for_its_kernel(result):
    row = result.row("_mistyped")
    assert (row["status"], "SyntaxError" in row["reason"]) == ("failed", True)


WRONG_MARKERS = {
    'triton_sim("_scael")': "no kernel is called '_scael'; did you mean '_scale'?",
    'triton_sim(shape={"sise": 1})': "did you mean 'size'?",
    'triton_sim(shpe={"size": 1})': "no argument 'shpe'; did you mean 'shape'?",
    'triton_sim(shape={"size": 1}, shrink=["n"])': "shrink names 'n'",
    'triton_sim(max_cycles="many")': "max_cycles must be a positive number",
    "triton_sm": "no marker 'triton_sm'; did you mean 'triton_sim'?",
}
OWN_TESTS = """
    import pytest

    @pytest.mark.triton_sim("_inner", max_cycles=1)
    @pytest.mark.triton_sim("_iner")
    def test_it(): inner(torch.ones(8))
"""


@scenario
def wrong_markers(project):
    project.ops(scale(), name="marked.py")
    tests = (f"@pytest.mark.{m}\ndef test_{i}(size=8): pass" for i, m in enumerate(WRONG_MARKERS))
    project.tests(driver("scale", module="marked"), *tests, name="test_marked.py")
    project.ops(scale("inner"), OWN_TESTS, name="own.py")


@pytest.mark.parametrize("marker", WRONG_MARKERS)
def test_a_wrong_marker_is_a_problem_that_names_its_place(project, result, marker):
    line = project.line_of(f"mark.{marker}", "test_marked.py")
    (problem,) = problems(result, f"test_marked.py:{line}:")
    assert WRONG_MARKERS[marker] in problem
    assert result.statuses["_scale"] == "estimated"


def test_there_is_no_other_problem(result):
    files = ("misspelt", "late", "unread", "lost", "given", "own")
    assert len(result.report["problems"]) == len(files) + len(UNANSWERED) + len(WRONG_MARKERS)


@pytest.fixture(scope="module")
def chosen_project(tmp_path_factory):
    """A project for runs that choose their drivers. Its plugin would affect every scenario."""
    project = SharedProject(tmp_path_factory)
    project.ops(scale())
    project.tests(driver("scale"))
    project.tests(driver("scale", size=2**20), name="test_large.py")
    project.write("conftest.py", "pytest_plugins = ['limits']")
    project.write(
        "limits.py",
        f"""
        import pytest

        def pytest_itemcollected(item):
            if item.name == "test_scale":
                item.add_marker(pytest.mark.triton_sim(max_cycles={BUDGET}))
        """,
    )
    project.ops(scale("inner"), OWN_TESTS, name="own.py")
    project.ops(scale("other"), name="other.py")
    project.ops(scale("dropped"), name="dropped.py")
    budget = "@pytest.mark.triton_sim('_dropped', max_cycles=10**9)\ndef test_it(): pass"
    project.tests(driver("other", module="other"), budget, name="test_other.py")
    return project


@pytest.fixture(scope="module")
def chosen(chosen_project):
    return chosen_project.run("test_ops.py", "test_large.py", "test_other.py", "own.py::test_it")


def test_a_budget_from_a_plugin_counts(chosen):
    (failure,) = chosen.failures["_scale"]
    assert failure.endswith("in test_large.py::test_scale")


@pytest.mark.parametrize("run", ["result", "chosen"])
def test_markers_count_in_a_module_that_holds_its_own_tests(request, run):
    result = request.getfixturevalue(run)
    assert "exceed max_cycles=1" in result.failures["_inner"][0]
    (problem,) = problems(result, "own.py")
    assert "did you mean '_inner'" in problem


def test_a_chosen_test_answers_for_a_kernel_that_it_no_longer_imports(chosen):
    assert ("_dropped" in chosen.statuses, chosen.statuses["_other"]) == (False, "estimated")
    (problem,) = problems(chosen, "test_other.py")
    assert "_dropped is in a module which the chosen tests" in problem


def test_a_marker_may_name_a_kernel_outside_the_chosen_modules(chosen_project):
    result = chosen_project.run("other.py")
    assert (result.ret, result.statuses) == (0, {"_other": "estimated"})
