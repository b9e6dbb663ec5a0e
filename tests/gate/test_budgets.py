"""A budget is met by every launch that it covers, or the run fails."""

import pytest
from support import needs
from support.project import driver, scale

pytestmark = needs.compiler

#: Between the cycles of a launch on 256 elements and one on 2**20.
BUDGET = 5000


def test_each_marker_is_a_case_and_a_budget_covers_each_variant(project):
    project.ops(*map(scale, ("params", "plain", "stacked", "variants", "shaped", "flagged")))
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
    result = project.run()
    ids = {row["name"]: [c["id"][18:] for c in row["cases"]] for row in result.report["kernels"]}
    assert ids == {
        "_params": ["params[256]", "params[1048576]"],
        "_plain": ["plain[256]", "plain[512]"],
        "_stacked": ["stacked", "stacked#2"],
        "_variants": ["variants[256]", "variants[1048576]"],
        "_shaped": ["shaped[n=256]", "shaped[n=256,rows=4096]"],
        "_flagged": ["flagged[True]"],
    }
    assert (result.ret, list(result.failures)) == (1, ["_params", "_variants", "_shaped"])
    for name, (failure,) in result.failures.items():
        assert f"exceed max_cycles={BUDGET} in test_ops.py::test_{ids[name][1]}" in failure


def test_a_budget_covers_every_distinct_launch(project):
    kernel = """
        @triton.jit
        def {}(X, Rounds, ROUNDS: tl.constexpr, B: tl.constexpr):
            value = tl.load(X + tl.arange(0, B))
            for _ in range(ROUNDS * tl.load(Rounds)):
                value = tl.exp(value) * 0.5
            tl.store(X + tl.arange(0, B), value)
    """
    project.ops(*map(kernel.format, ("modes", "overflows", "values", "fine")))
    project.tests(f"""
        import ops

        def launch(kernel, rounds=1, constant=1, block=1024):
            kernel[(1,)](torch.randn(1024), torch.tensor([rounds]).int(), constant, block)

        @pytest.mark.triton_sim(max_cycles={BUDGET})
        def test_all():
            for constant in (1, 500, 2): launch(ops.modes, constant=constant)
            for mode in ((1, 1024), (500, 1024), (1, 65536)): launch(ops.overflows, 1, *mode)
            for rounds in (1, 2, 3, 4, 5, 500, 1): launch(ops.values, rounds)
            for _ in range(50): launch(ops.fine)
    """)
    result = project.run()
    assert list(result.failures) == ["modes", "overflows", "values"]
    assert result.case("modes")["constexprs"]["ROUNDS"] == 500
    assert result.rules("overflows") == ["ub-overflow"]
    unmeasured, over = result.failures["overflows"]
    assert ("not measured (failed)" in unmeasured, over[0]) == (True, "~")
    values = result.case("values")
    assert (values["launches"], len(values["spent"]["distinct"])) == (7, 6)
    assert [each["count"] for each in result.case("fine")["spent"]["distinct"]] == [50]


def test_a_budget_fails_when_its_driver_stops_at_any_point(project):
    names = ("raises", "skips", "crashes", "checks", "checks_first", "compares")
    project.ops(*map(scale, names))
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
    bodies = {
        "raises": "ops.raises(SMALL); 1 / 0",
        "skips": "ops.skips(SMALL); pytest.skip('no more')",
        "crashes": "ops.crashes(SMALL); os.abort()",
        "checks": "api.checked(ops.checks, SMALL); api.checked(ops.checks, LARGE)",
        "checks_first": "op = ops.checks_first; api.checked(op, LARGE); api.checked(op, SMALL)",
        "compares": "api.run_and_compare(ops.compares, SMALL)",
    }
    project.tests(
        "import os, api, ops\nSMALL, LARGE = torch.ones(256), torch.ones(4096)",
        *(
            f"@pytest.mark.triton_sim('_{name}', max_cycles={BUDGET})\ndef test_{name}(): {body}"
            for name, body in bodies.items()
        ),
    )
    result = project.run()
    assert set(result.statuses.values()) == {"estimated"}
    said = ("ZeroDivisionError", "was skipped: no more", "SIGABRT", "too large", "too large")
    assert list(result.failures) == [f"_{name}" for name in names[:-1]]
    for (failure,), words in zip(result.failures.values(), said, strict=True):
        assert words in failure


def test_an_unnamed_budget_counts_in_any_file(project):
    project.ops(scale())
    for letter in "abcde":
        project.tests(driver("scale"), name=f"test_scale_{letter}.py")
    budget = "@pytest.mark.triton_sim(max_cycles=10)\ndef test_it(): {}"
    project.tests("import ops", budget.format("ops.scale(torch.ones(8))"), name="test_perf.py")
    assert "exceed max_cycles=10" in project.run().failures["_scale"][0]


@pytest.mark.parametrize(
    ("arguments", "body", "said"),
    [
        ("", "torch.ones(8) * 2", "its test launches no kernel"),
        ("", "import absent", "No module named 'absent'"),
        ("", "comm.scale(torch.ones(8))", "launches _scale in lib/dist/comm.py"),
        ("'_scale', ", "comm.scale(torch.ones(8))", "launches _scale in lib/dist/comm.py"),
    ],
)
def test_a_budget_that_no_kernel_answers_for_fails_the_run(project, arguments, body, said):
    project.ops(scale())
    project.ops(scale(), name="lib/dist/comm.py")  # pytest stays out of `dist`.
    project.tests(driver("scale"))
    marker = f"@pytest.mark.triton_sim({arguments}max_cycles=10**9)"
    project.tests(f"from lib.dist import comm\n{marker}\ndef test_it(): {body}", name="test_b.py")
    result = project.run()
    (problem,) = result.report["problems"]
    assert result.ret == 1
    assert problem.startswith("test_b.py:6: test_it: max_cycles=1000000000 was not checked")
    assert said in problem


def test_a_budget_from_a_helper_counts_though_its_test_does_not_import(project):
    project.ops(scale())
    project.tests(driver("scale"))
    project.write("budgets.py", "import pytest\nLIMIT = pytest.mark.triton_sim(max_cycles=10)")
    test = "import budgets, {}\n@budgets.LIMIT\ndef test_it(): ops.scale(torch.ones(8))"
    project.tests(test.format("ops"), name="test_budget.py")
    assert "exceed max_cycles=10" in project.run().failures["_scale"][0]
    project.tests(test.format("misspelt_ops"), name="test_budget.py")
    result = project.run()
    assert result.ret == 1
    assert "budgets in test_budget.py were not checked" in result.report["problems"][0]


def test_a_budget_from_a_plugin_counts(project):
    project.ops(scale())
    project.tests(driver("scale"))
    project.tests(driver("scale", size=2**20), name="test_large.py")
    project.write("conftest.py", "pytest_plugins = ['limits']")
    project.write(
        "limits.py",
        f"""
        import pytest

        def pytest_itemcollected(item):
            item.add_marker(pytest.mark.triton_sim(max_cycles={BUDGET}))
        """,
    )
    (failure,) = project.run().failures["_scale"]
    assert failure.endswith("in test_large.py::test_scale")


def test_a_chosen_test_answers_for_a_kernel_that_it_no_longer_imports(project):
    project.ops(scale())
    project.ops(scale("other"), name="other.py")
    budget = "@pytest.mark.triton_sim('_scale', max_cycles=10**9)\ndef test_it(): pass"
    project.tests(driver("other", module="other"), budget)
    result = project.run("test_ops.py")
    assert (result.ret, result.statuses) == (1, {"_other": "estimated"})
    assert "_scale is in a module which the chosen tests" in result.report["problems"][0]
    assert project.run("other.py").ret == 0


def test_a_budget_is_not_lost_to_an_exit_or_an_ignored_folder_or_by_coming_late(project):
    project.pytester.makeini("[pytest]\npythonpath = .\ntestpaths = build/te*")
    project.ops(scale("exits"), scale("late"), scale("built"))
    tests = """
        import sys, ops

        @pytest.mark.triton_sim("_exits", max_cycles=10**6)
        def test_exits(): ops.exits(torch.ones(8)), sys.exit(0)

        def test_late(request):
            request.applymarker(pytest.mark.triton_sim(max_cycles=1))
            ops.late(torch.ones(8))
    """
    project.tests(tests)
    built = "@pytest.mark.triton_sim(max_cycles=1)\ndef test_it(): ops.built(torch.ones(8))"
    project.tests("import ops", built, name="build/tests/test_built.py")
    result = project.run()
    assert list(result.failures) == ["_exits", "_built"]
    (problem,) = result.report["problems"]
    assert "test_late got a max_cycles while it ran" in problem
