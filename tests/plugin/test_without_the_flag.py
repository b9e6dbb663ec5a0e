def test_results_are_unchanged_and_nothing_heavy_is_imported(project):
    project.write("ops.py", "import triton\n@triton.jit\ndef kernel(): pass")
    project.write(
        "test_plain.py",
        """
        import importlib.util, sys
        import pytest

        @pytest.mark.triton_sim("kernel", shape={"n": 1})
        @pytest.mark.parametrize("n", [5])
        def test_marker_changes_nothing(n):
            assert n == 5

        def test_light():
            assert not {"pandas", "torch", "triton", "numpy", "jinja2"} & set(sys.modules)
            assert not any("triton_sim.recording" in name for name in sys.modules)

        def test_fails():
            assert False
        """,
    )
    result = project.pytester.runpytest_subprocess("--strict-markers")
    result.assert_outcomes(passed=2, failed=1)
    assert not (project.path / ".triton-sim").exists()


def test_arguments_that_nothing_supplies_come_from_the_shapes(project):
    project.write(
        "test_plain.py",
        """
        import pytest

        @pytest.fixture
        def N():
            return 7

        @pytest.mark.triton_sim("a", shape={"M": 1, "N": 2, "K": 3})
        @pytest.mark.triton_sim("b", shape={"M": 4})
        @pytest.mark.triton_sim("c", shape={"M": 4})
        def test_shapes(M, N, K=9):
            print(f"got {M} {N} {K}")
        """,
    )
    result = project.pytester.runpytest_inprocess("-s")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*got 1 7 9", "*got 4 7 9"])
