"""Scripts and tests as repositories keep them. All but the nested package share one run."""

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for write in (write_odd_tests, write_helpers, write_task, write_undriven, write_nested_kernel):
        write(project)
    return project.run()


def write_odd_tests(project):
    own_test = """
        def test_gridded(n=256):
            def unused(meta): ...
            x = torch.ones(n).npu()
            _gridded[lambda meta: (n // meta["BLOCK"],)](x, x, n, BLOCK=128)
    """
    given = """
        import others

        def run(size):
            others.given(torch.ones(size).npu())

        def test_given(size):
            run(size)

        if __name__ == "__main__":
            test_given(640)
    """
    plain = "import others\nif __name__ == '__main__':\n    others.plain(torch.ones(384).npu())"
    project.ops(scale("gridded"), own_test, name="gridded.py")
    project.ops(scale("given"), scale("plain"), name="others.py")
    project.tests(given, name="test_given.py")
    project.tests(plain, name="test_plain.py")


def test_tests_that_pytest_alone_would_not_run(result):
    grids = [result.case(name)["grid"][0] for name in ("_gridded", "_given", "_plain")]
    assert grids == [2, 5, 3]
    failed = [each["id"] for each in result.report["drivers"]["failed"]]
    assert failed == ["test_ops.py::test_native"]  # See `write_undriven`.


def write_helpers(project):
    project.write("a/common.py", "def other(): ...")
    project.write("unit/deep/common.py", "from sizes import SIZE\ndef size(): return SIZE")
    project.write("unit/deep/sizes.py", "SIZE = 512")
    project.write("unit/deep/accelerator.py", "def speed(): ...")
    project.ops(scale(), name="kernels/scaling.py")
    test = """
        import common

        try:
            import accelerator
            accelerator.speed
        except ImportError:
            def test_scale():
                from scaling import scale

                scale(torch.ones(common.size()).npu())
    """
    project.tests(test, name="tutorials/test_scale.py")


def test_a_helper_in_another_folder(result):
    case = result.case("_scale")
    assert case["grid"] == [4, 1, 1]
    assert "common is not on the path, so it was imported from unit/deep/common.py" in case["notes"]


def write_task(project):
    model = "class ModelNew(torch.nn.Module):\n    def forward(self, x): return tasked(x)"
    project.ops(scale("tasked"), model, name="out/1_Scale_triton_ascend_impl_best.py")
    task = "import torch\nclass Model: ...\ndef get_inputs(): return [torch.ones(896)]"
    project.write("tasks/level1/1_Scale.py", task)


def test_a_task_in_a_tree_of_its_own(result):
    assert result.case("_tasked")["grid"] == [7, 1, 1]


def write_undriven(project):
    chain = [f"def step{n + 1}(): step{n}()" for n in range(5)]
    project.ops(*map(scale, "abcde"), "def step0(): d(None)", *chain)
    test = """
        def test_native():
            ops.c(torch.ones(128).npu())
            torch.ops.mine.fused()
            ops.step5()
    """
    project.tests(driver("c"), test)


def test_like_reasons_share_one_fix(result):
    assert result.row("_a")["reason"].endswith("triton-sim scaffold ops.py::_a")
    assert "test_native broke before the launch" in result.row("_d")["reason"]
    assert result.row("_d")["reason"].endswith("so it may not be a test of it)")
    assert "torch.ops.mine.fused at test_ops.py:" in result.text
    assert "3 kernels, as no test, script or ModelNew reaches them _a, _b, _e fix:" in result.text
    assert result.text.count("triton-sim scaffold ops.py::") == 1


def write_nested_kernel(project):
    test = """
        @pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int32"])
        @pytest.mark.parametrize("case", [((8,), 0), ((8, 8), 0), ((8, 9), 1), ((8, 8, 8), 0)])
        def test_any(case, dtype):
            shape, axis = case
            if len(shape) == 2 and axis == 1:

                @triton.jit
                def nested(X):
                    tl.store(X, 1)

                nested[(1,)](torch.ones(shape).npu())
    """
    project.ops("import pytest", test, name="forms.py")


def test_a_test_that_chooses_kernels_by_rank_and_axis(result):
    assert result.case("nested")["shape"] == {"case": [[8, 9], 1]}


def test_a_package_beside_a_nested_setup_py(project):
    (project.path / "tox.ini").unlink()
    project.write("python/lib/setup.py", "")
    project.write("python/lib/lib/__init__.py", "")
    project.ops(scale(), name="python/lib/lib/norm/ops.py")
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef size(): return 384")
    project.tests(
        """
        from lib.norm.ops import scale

        def test_scale(size):
            assert scale(torch.ones(size).npu()).sum() == 2 * size
        """,
        name="tests/test_ops.py",
    )
    result = project.run("python/lib/lib")
    case = result.case("lib/norm/ops.py::_scale")
    assert (case["id"], case["grid"]) == ("../../tests/test_ops.py::test_scale", [3, 1, 1])
    assert result.report["drivers"]["failed"] == []
