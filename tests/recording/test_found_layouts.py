"""Scripts and tests as repositories keep them."""

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_tests_that_pytest_alone_would_not_run(project):
    project.ops(
        scale("gridded"),
        """
        def test_gridded(n=256):
            def unused(meta): ...
            x = torch.ones(n).npu()
            _gridded[lambda meta: (n // meta["BLOCK"],)](x, x, n, BLOCK=128)
        """,
    )
    project.ops(scale("given"), scale("plain"), name="others.py")
    project.tests(
        """
        import others

        def run(size):
            others.given(torch.ones(size).npu())

        def test_given(size):
            run(size)

        if __name__ == "__main__":
            test_given(640)
        """
    )
    project.tests(
        "import others\nif __name__ == '__main__':\n    others.plain(torch.ones(384).npu())",
        name="test_plain.py",
    )
    result = project.run()
    grids = {name: result.case(name)["grid"][0] for name in result.statuses}
    assert grids == {"_gridded": 2, "_given": 5, "_plain": 3}
    assert result.report["drivers"]["failed"] == []


def test_a_helper_in_another_folder(project):
    project.write("a/common.py", "def other(): ...")
    project.write("unit/deep/common.py", "from sizes import SIZE\ndef size(): return SIZE")
    project.write("unit/deep/sizes.py", "SIZE = 512")
    project.write("unit/deep/accelerator.py", "def speed(): ...")
    project.ops(scale(), name="kernels/scaling.py")
    project.tests(
        """
        import common

        try:
            import accelerator
            accelerator.speed
        except ImportError:
            def test_scale():
                from scaling import scale

                scale(torch.ones(common.size()).npu())
        """,
        name="tutorials/test_scale.py",
    )
    case = project.run().case("_scale")
    assert case["grid"] == [4, 1, 1]
    assert "common is not on the path, so it was imported from unit/deep/common.py" in case["notes"]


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


def test_a_task_in_a_tree_of_its_own(project):
    model = "class ModelNew(torch.nn.Module):\n    def forward(self, x): return scale(x)"
    project.ops(scale(), model, name="out/1_Scale_triton_ascend_impl_best.py")
    task = "import torch\nclass Model: ...\ndef get_inputs(): return [torch.ones(896)]"
    project.write("tasks/level1/1_Scale.py", task)
    assert project.run().case("_scale")["grid"] == [7, 1, 1]


def test_like_reasons_share_one_fix(project):
    chain = [f"def step{n + 1}(): step{n}()" for n in range(5)]
    project.ops(*map(scale, "abcd"), "def step0(): d(None)", *chain, name="ops.py")
    project.tests(
        driver("c"),
        """
        def test_native():
            ops.c(torch.ones(128).npu())
            torch.ops.mine.fused()
            ops.step5()
        """,
    )
    result = project.run()
    assert result.row("_a")["reason"].endswith("triton-sim scaffold ops.py::_a")
    assert result.row("_d")["status"] == "not-triggered"
    assert "torch.ops.mine.fused is native code" in result.text
    assert "3 kernels, as no test, script or ModelNew reaches them _a, _b, _d fix:" in result.text
    assert result.text.count("triton-sim scaffold ops.py::") == 1


def test_a_test_that_chooses_kernels_by_rank_and_axis(project):
    project.ops(
        "import pytest",
        scale("flat"),
        """
        @pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int32"])
        @pytest.mark.parametrize("case", [((8,), 0), ((8, 8), 0), ((8, 9), 1), ((8, 8, 8), 0)])
        def test_any(case, dtype):
            shape, axis = case
            if len(shape) == 2 and axis == 1:

                @triton.jit
                def nested(X):
                    tl.store(X, 1)

                nested[(1,)](torch.ones(shape).npu())
            else:
                flat(torch.ones(shape).npu())
        """,
    )
    assert project.run("--triton-sim-shapes=small").case("nested")["shape"] == {"case": [[8, 9], 1]}
