"""Which drivers run, and which of their launches becomes the case."""

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_the_launch_nearest_128_by_128_is_chosen_and_large_variants_never_run(project):
    project.ops(scale("a"), scale("b"))
    project.tests("""
        import ops

        @pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
        @pytest.mark.parametrize("n", [2**26, 64, 20000, 2048])
        def test_a(n, dtype):
            assert n < 2**26 or open("NOTES/too-large", "w")
            ops.a(torch.ones(n, dtype=dtype).npu())

        def test_b():
            for n in (16, 2**20, 2**13, 2**17):
                ops.b(torch.ones(n).npu())
    """)
    project.write("test_unrelated.py", "open('NOTES/unrelated', 'w')\ndef test_a(): a = b = 1")
    result = project.run("--triton-sim-shapes=small")
    assert result.case("_a")["shape"] == {"n": 20000}
    assert result.case("_b")["tensors"]["X"]["shape"] == [2**13]
    assert (result.case("_b")["launches"], result.case("_b")["spent"]["launches"]) == (1, 4)
    assert not (project.notes / "too-large").exists()
    assert not (project.notes / "unrelated").exists()


def test_flags_are_varied_until_each_kernel_is_reached(project):
    project.ops(scale("a"), scale("b"), "def op(x, fast): return a(x) if fast else b(x)")
    project.tests("""
        from ops import op

        @pytest.mark.parametrize("fast", [True, False])
        @pytest.mark.parametrize("n", range(16384, 16484))
        def test_op(n, fast):
            op(torch.ones(n).npu(), fast)
    """)
    result = project.run("--triton-sim-shapes=small")
    assert set(result.statuses.values()) == {"estimated"}
    assert len(result.report["drivers"]["ran"]) == 2


def test_an_input_that_is_too_large_costs_one_driver(project):
    project.ops(scale())
    project.tests("""
        import ops

        @pytest.mark.parametrize("flag", "abc")
        def test_op(flag): ops.scale(torch.frombuffer(bytearray(6 * 2**30), dtype=torch.uint8))
    """)
    result = project.run()
    assert result.report["drivers"]["ran"] == ["test_ops.py::test_op[a]"]
    assert "--triton-sim-driver-memory" in result.row("_scale")["reason"]


def test_a_kernel_behind_a_size_threshold_is_reached(project):
    project.ops(scale("a"), scale("b"), "def op(x): return a(x) if x.shape[1] <= 2048 else b(x)")
    project.tests("""
        from ops import op

        @pytest.mark.parametrize("shape", [(128, n) for n in range(128, 148)] + [(8, 4096)])
        def test_op(shape):
            op(torch.ones(shape).npu())
    """)
    assert project.run().case("_b")["shape"] == {"shape": [8, 4096]}


def test_a_test_is_widened_for_a_kernel_that_none_of_its_shapes_reaches(project):
    project.ops(
        *map(scale, ("narrow", "wide", "vast")),
        """
        def op(x):
            return (narrow if x.shape[1] <= 4096 else wide if x.shape[1] < 10**6 else vast)(x)
        """,
    )
    project.tests("""
        from ops import op

        @pytest.mark.parametrize("rows, columns, axis", [(2, 8, 1), (3, 16, 1)])
        def test_op(rows, columns, axis):
            x = op(torch.ones(rows, columns).npu())
            for _ in range(columns**3 // 512):
                x = x + 1
    """)
    result = project.run()
    assert result.case("_narrow")["shape"] == {"rows": 3, "columns": 16, "axis": 1}
    wide = result.case("_wide")
    assert (wide["id"], wide["shape"]["columns"]) == ("test_ops.py::test_op[columns=8192]", 8192)
    assert "widened to columns=8192" in result.text
    assert result.statuses["_vast"] == "not-triggered"
    assert result.report["drivers"]["failed"] == []


def test_widening_gives_up_on_an_argument_that_counts_a_loop(project):
    project.ops(*map(scale, ("few", "many")), "def op(x, n): (few if n < 99 else many)(x)")
    project.tests("""
        from ops import op

        @pytest.mark.parametrize("rounds", [8])
        def test_op(rounds):
            x = torch.ones(8).npu()
            for _ in range(4 * rounds):
                x = x + 1
            op(x, rounds)
    """)
    assert project.run().statuses == {"_few": "estimated", "_many": "not-triggered"}


def test_markers_win_and_each_is_a_case(project):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a", "b", size=16384), name="test_plain.py")
    project.tests("""
        import ops

        @pytest.mark.triton_sim("ops.py::_a", shape={"n": 256})
        @pytest.mark.triton_sim("_a", shape={"n": 512, "rows": 3})
        @pytest.mark.parametrize(
            "dtype", [pytest.param(torch.int8, marks=pytest.mark.skip), torch.int16, torch.float16]
        )
        @pytest.mark.parametrize("n", [10**12])
        def test_a(n, dtype, rows=2):
            if dtype is torch.int16:
                pytest.skip("at run time")
            ops.a(torch.ones(rows, n, dtype=dtype).npu())

        class TestB:
            @pytest.mark.triton_sim(shape={"n": 32})
            def test_b(self, n):
                ops.b(torch.ones(n).npu())
    """)
    result = project.run()
    assert [case["tensors"]["X"] for case in result.row("_a")["cases"]] == [
        {"shape": [2, 256], "dtype": "float16"},
        {"shape": [3, 512], "dtype": "float16"},
    ]
    assert result.case("_b")["id"] == "test_ops.py::TestB::test_b[n=32]"
    assert not any("test_plain" in id for id in result.report["drivers"]["ran"])


def test_a_test_id_restricts_the_drivers(project):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a", "b"))
    project.tests(driver("b"), name="test_more.py")
    assert project.run("test_ops.py::test_a").statuses == {"_a": "estimated", "_b": "not-triggered"}
    assert "no test matches test_ops.py::test_z" in project.run("test_ops.py::test_z").text


def test_one_name_in_two_modules(project):
    for name, size in (("one", 128), ("two", 512)):
        project.ops(scale(), name=f"{name}.py")
        project.tests(
            f"import {name}",
            f'@pytest.mark.triton_sim("_scale")\ndef test_it(): {name}.scale(torch.ones({size}))',
            name=f"test_{name}.py",
        )
    result = project.run()
    assert result.case("one.py::_scale")["grid"] == [1, 1, 1]
    assert result.case("two.py::_scale")["grid"] == [4, 1, 1]


def test_unittest_scripts_and_generated_operators(project):
    project.ops(scale("unit"), scale("unnamed"))
    project.tests("""
        import unittest
        import ops

        class Checks(unittest.TestCase):
            def test_unit(self):
                self.assertEqual(1, 2)
                ops.unit(torch.ones(256).npu())
    """)
    project.write("train.py", "import ops, torch\nops.unnamed(torch.ones(256))")
    project.ops(scale("top"), "assert top(torch.ones(256).npu()).sum() == 512", name="01-top.py")
    project.write("pkg/__init__.py")
    project.write("pkg/sizes.py", "SIZE = 384")
    project.ops(
        "import sys\nfrom .sizes import SIZE",
        scale("main"),
        "if __name__ == '__main__':\n    main(torch.ones(SIZE, device='npu'))\n    sys.exit(0)",
        name="pkg/02-main.py",
    )
    model = """
        class ModelNew(torch.nn.Module):
            def __init__(self, width=1):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(width))

            def forward(self, x):
                with open("NOTES/seen", "a") as file:
                    print(torch.is_grad_enabled(), self.weight.device.type, file=file)
                return {}(x * self.weight)
    """
    inputs = "def get_inputs(): return [torch.ones(640)]\ndef get_init_inputs(): return [640]"
    project.ops(scale("whole"), model.format("whole"), inputs, name="gen/whole.py")
    project.ops(scale("listed"), model.format("listed"), name="gen/3_Listed_generated.py")
    project.write("gen/3_Listed.py", "class Model: pass")
    case = '{"inputs": [{"name": "x", "type": "tensor", "dtype": "float32", "shape": [%d]}]}'
    project.write("gen/3_Listed.json", "\ufeff" + case % 10**11 + "\r", case % 768 + "\r", "")
    project.ops(scale("bare"), model.format("bare"), name="lonely/bare.py")

    result = project.run("--triton-sim-shapes=small")
    grids = {
        name: result.case(f"_{name}")["grid"][0]
        for name in ("unit", "top", "main", "whole", "listed")
    }
    assert grids == {"unit": 2, "top": 2, "main": 3, "whole": 5, "listed": 6}
    assert (project.notes / "seen").read_text("utf-8").splitlines() == ["False npu"] * 2
    assert "ModelNew has no inputs" in result.row("_bare")["reason"]
    assert [failed["id"] for failed in result.report["drivers"]["failed"]] == ["lonely/bare.py"]
    assert project.run("gen").case("_listed")["tensors"]["X"]["shape"] == [10**11]
    # A script outside the operator modules runs only when it is named.
    assert result.statuses["_unnamed"] == "not-triggered"
    assert project.run("train.py").statuses["_unnamed"] == "estimated"


def test_benchmarks_and_endless_loops_in_scripts_are_cut_short(project):
    project.ops(
        scale("swept"),
        scale("looped"),
        """
        @triton.testing.perf_report(
            triton.testing.Benchmark(["n"], [256, 2**40], "how", ["triton"], ["Triton"], "plot", {})
        )
        def benchmark(n, how):
            return triton.testing.do_bench(lambda: swept(torch.ones(n)))

        benchmark.run(show_plots=True)
        while True:
            looped(torch.ones(8))
        """,
    )
    result = project.run("--triton-sim-timeout=100")
    assert set(result.statuses.values()) == {"estimated"}
    assert result.report["drivers"]["failed"] == []


def test_a_back_end_that_is_swapped_in_at_run_time_is_reached(project):
    project.ops(scale("fast"), name="lib/npu.py")
    project.write(
        "lib/backends.py",
        """
        class Npu:
            def norm(self, x):
                from lib.npu import fast
                return fast(x)
        """,
    )
    project.write(
        "lib/api.py",
        """
        from lib import backends

        def dispatch(function):
            (backend,) = (each for each in vars(backends).values() if type(each) is type)
            return getattr(backend(), function.__name__)

        @dispatch
        def norm(x): raise NotImplementedError
        """,
    )
    for index in range(8):
        project.tests("import lib.api\ndef test_nothing(): pass", name=f"test_{index}.py")
    project.tests(
        "from lib.api import norm\ndef test_it(): norm(torch.ones(256))", name="test_z.py"
    )
    assert project.run().report["drivers"]["ran"] == ["test_z.py::test_it"]


def test_a_registry_in_a_package_that_is_not_installed_is_reached(project):
    package = "python/lib/lib"
    project.ops(scale("fast"), name=f"{package}/kernels/npu.py")
    project.write(
        f"{package}/kernels/__init__.py",
        """
        import importlib

        fast = getattr(importlib.import_module("." + "npu", __name__), "fast")
        """,
    )
    project.write(
        f"{package}/__init__.py",
        """
        import torch
        from lib.kernels import fast

        torch.ops.load_library("not_built.so")

        class Norm:
            def __new__(cls): return object.__new__(cls.__subclasses__()[0])

        class NpuNorm(Norm):
            def __call__(self, x): return fast(x)
        """,
    )
    test = "from lib import Norm\ndef test_it(): Norm()(torch.ones(16384))"
    project.tests(test, name="tests/lib/test_norm.py")
    project.tests(test, name="benchmarks/test_norm.py")
    result = project.run("--triton-sim-shapes=small")
    assert result.report["drivers"]["ran"] == ["tests/lib/test_norm.py::test_it"]


def test_scripts_with_deep_relative_imports_arguments_or_refused_inputs(project):
    project.write("guide/sizes.py", "SIZE = 256")
    project.ops("from ..sizes import SIZE", scale("a"), "a(torch.ones(SIZE))", name="guide/1/a.py")
    parse = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('n')"
    project.ops(scale("b"), parse, "b(torch.ones(parser.parse_args().n))", name="b.py")
    checked = scale("c").replace("    y =", "    assert x.ndim == 2, 'wants a matrix'\n    y =")
    project.ops(checked, "c(torch.ones(8))", name="c.py")
    project.ops(scale("d"), "_d[(1,)](torch.ones(8).numpy(), torch.ones(8), 8, 8)", name="d.py")
    result = project.run()
    assert result.statuses["_a"] == "estimated"
    assert "scripts are run without arguments" in result.row("_b")["reason"]
    assert "wants a matrix" in result.row("_c")["reason"]
    assert "X (ndarray)" in result.row("_d")["reason"]


def test_namesakes_in_torch_and_of_the_marker_make_no_file_a_driver(project):
    project.ops(scale().replace("_scale", "argsort"), "def triton_sum(): pass")
    project.write("api.py", "import ops")
    project.tests("import absent, api\ndef test_it(): torch.argsort(torch.ones(2))")
    result = project.run()
    assert result.statuses == {"argsort": "not-triggered"}
    assert not list(project.path.glob(".triton-sim/recordings/*/survey"))


def test_a_child_pytest_that_cannot_start_says_why(project):
    project.ops(scale())
    project.tests(driver("scale"))
    refused = project.run("--triton-sim-driver-arg=--bogus").row("_scale")["reason"]
    assert "status 4: error: unrecognized arguments: --bogus" in refused
    project.write("conftest.py", "def pytest_triton_sim_setup(): raise RuntimeError('no device')")
    assert "status 3: RuntimeError: no device" in project.run().row("_scale")["reason"]


def test_hooks_beside_the_tests_are_called_when_only_operators_are_named(project):
    project.ops(scale(), name="ops/norm.py")
    project.write("checks/conftest.py", "def pytest_triton_sim_report(): print('the hook ran')")
    assert "the hook ran" in project.run("ops").text


def test_reasons_for_no_launch(project):
    project.ops(
        *map(scale, ("skipped", "broken", "refused", "native", "flagged", "sharded", "gpu")),
        """
        def checked(x):
            assert x.ndim == 2, "wants a matrix"
            refused(x)

        def optional(x, on=False):
            return on and flagged(x)
        """,
    )
    project.ops(scale("unimportable"), name="other.py")
    project.tests(
        "import absent_library", driver("unimportable", module="other"), name="test_other.py"
    )
    project.tests("""
        import ops
        from torch_npu import npu_rms_norm

        @pytest.mark.skip(reason="needs 8 cards")
        def test_skipped(): ops.skipped(torch.ones(1))
        def test_broken(): ops.broken({}["key"])
        def test_refused(): ops.checked(torch.ones(1))
        def test_native(): ops.native(npu_rms_norm(torch.ones(1)))
        def test_sharded(): torch.multiprocessing.spawn(ops.sharded, nprocs=8)
        def test_gpu(): ops.gpu(torch.ones(1, device="xpu"))
        def test_flagged(): ops.optional(torch.ones(1))
    """)
    result = project.run()
    for name, status, words in (
        ("skipped", "not-triggered", "needs 8 cards"),
        ("sharded", "not-triggered", "spawns a process"),
        ("flagged", "not-triggered", "test_ops.py"),
        (
            "broken",
            "failed",
            f"KeyError at test_ops.py:{project.line_of('def test_broken', 'test_ops.py')}",
        ),
        ("gpu", "failed", "XPU"),
        ("refused", "failed", "wants a matrix"),
        ("native", "failed", "torch_npu.npu_rms_norm is native code"),
        ("unimportable", "failed", "No module named 'absent_library'"),
    ):
        assert result.row(f"_{name}")["reason"].startswith(f"{status}: recording: ")
        assert words in result.row(f"_{name}")["reason"]


def test_a_marked_driver_that_hangs_is_retried_at_smaller_shapes(project):
    project.ops(scale("a"), scale("b"))
    project.tests("""
        import time, ops

        @pytest.mark.triton_sim("_a", shape={"m": 64, "n": 512}, shrink=["n"], timeout=2)
        def test_a(m, n):
            time.sleep(1000 * (n > 256))
            ops.a(torch.ones(m, n))

        @pytest.mark.triton_sim("_b", shape={"m": 8, "n": 32}, timeout=1)
        def test_b(m, n):
            time.sleep(1000)
    """)
    result = project.run()
    shrunk = result.case("_a")
    assert (shrunk["status"], shrunk["shrunk"]) == ("estimated", True)
    assert (shrunk["shape"], shrunk["tensors"]["X"]["shape"]) == ({"m": 64, "n": 256}, [64, 256])
    assert result.statuses["_b"] == "timeout"
    assert [each["shape"]["n"] for each in result.case("_b")["attempts"]] == [32, 16]


def test_conftests_keep_working(project):
    project.ops("import vendor_native.ops", scale("a"), scale("b"))
    project.tests("""
        import os, ops

        def test_a(size, request):
            option = request.config.option
            with open("NOTES/seen", "w") as file:
                print(os.environ["PREPARED"], option.triton_sim, option.maxfail or 0, file=file)
            ops.a(torch.ones(size).npu())
    """)
    project.write(
        "conftest.py",
        """
        import os, pytest, torch, torch_npu

        assert torch.npu.is_available()

        def pytest_addoption(parser):
            parser.addoption("--rows", type=int, default=1)
            parser.addoption("--wide", action="store_true")

        @pytest.fixture
        def size(request):
            return request.config.option.rows * (256 if request.config.option.wide else 128)

        def pytest_runtest_protocol(item):
            assert item._request.node is item and item.function.__name__ and item.module
            assert "db" not in item.fixturenames

        def pytest_collection_modifyitems(items):
            for item in items:
                if item.name == "_b":
                    item.add_marker(pytest.mark.skip(reason="not ready"))

        def pytest_triton_sim_setup():
            os.environ["PREPARED"] = "1"
        """,
    )
    project.pytester.makeini(
        "[pytest]\naddopts = -x --triton-sim --junitxml=junit.xml -p no:cacheprovider\n"
        "strict_config = true"
    )
    result = project.run(
        "--rows", "3", "--triton-sim-driver-arg=--wide", "--triton-sim-stub=vendor_native"
    )
    assert result.case("_a")["tensors"]["X"]["shape"] == [768]
    assert (project.notes / "seen").read_text("utf-8").split() == ["1", "False", "0"]
    assert result.row("_b")["reason"] == "excluded: not ready"
    junit = (project.path / "junit.xml").read_text("utf-8")
    assert 'message="excluded: not ready"' in junit
    assert 'name="triton_sim_status" value="excluded"' in junit
    assert result.report["drivers"]["failed"] == []
