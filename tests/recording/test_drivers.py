"""Which drivers run, and which of their launches becomes the case.

Each scenario is a function that writes files of its own, and all those of one kind share a run.
"""

from types import SimpleNamespace

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler

MODEL = """
    class ModelNew(torch.nn.Module):
        def __init__(self, width=1):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(width))

        def forward(self, x):
            with open("NOTES/forward", "a") as file:
                print(torch.is_grad_enabled(), self.weight.device.type, file=file)
            return {}(x * self.weight)
"""


def ran(result, file):
    """The drivers that ran, of the files whose path starts so."""
    return [id for id in result.report["drivers"]["ran"] if id.startswith(file)]


def failed(result, file=""):
    ids = [each["id"] for each in result.report["drivers"]["failed"]]
    return [id for id in ids if id.startswith(file)]


def write_listed_operator(project):
    project.ops(scale("listed"), MODEL.format("listed"), name="gen/3_Listed_generated.py")
    project.write("gen/3_Listed.py", "class Model: pass")
    case = '{"inputs": [{"name": "x", "type": "tensor", "dtype": "float32", "shape": [%d]}]}'
    project.write("gen/3_Listed.json", "\ufeff" + case % 10**11 + "\r", case % 768 + "\r", "")


# With the default shapes.


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for write in (
        write_huge_input,
        write_widths,
        write_loop_count,
        write_markers,
        write_namesakes,
        write_endless_script,
        write_swapped_back_end,
        write_odd_scripts,
        write_broken_setup,
        write_drivers_that_do_not_launch,
        write_hanging_drivers,
        write_listed_operator,
    ):
        write(project)
    return project.run("--triton-sim-timeout=100")


def write_huge_input(project):
    project.ops(scale("huge"), name="memory.py")
    test = """
        import memory

        @pytest.mark.parametrize("flag", "abc")
        def test_op(flag): memory.huge(torch.frombuffer(bytearray(6 * 2**30), dtype=torch.uint8))
    """
    project.tests(test, name="test_memory.py")


def test_an_input_that_is_too_large_costs_only_its_own_drivers(result):
    assert ran(result, "test_memory.py") == [f"test_memory.py::test_op[{flag}]" for flag in "abc"]
    assert "--triton-sim-driver-memory" in result.row("_huge")["reason"]


def write_widths(project):
    wrapper = """
        def op(x):
            return (narrow if x.shape[1] <= 4096 else wide if x.shape[1] < 10**6 else vast)(x)
    """
    project.ops(*map(scale, ("narrow", "wide", "vast")), wrapper, name="widths.py")
    test = """
        from widths import op

        @pytest.mark.parametrize("rows, columns, axis", [(2, 8, 1), (3, 16, 1)])
        def test_op(rows, columns, axis):
            x = op(torch.ones(rows, columns).npu())
            for _ in range(columns**3 // 512):
                x = x + 1
    """
    project.tests(test, name="test_widths.py")


def test_a_test_is_widened_for_a_kernel_that_none_of_its_shapes_reaches(result):
    assert result.case("_narrow")["shape"] == {"rows": 3, "columns": 16, "axis": 1}
    wide = result.case("_wide")
    assert wide["id"] == "test_widths.py::test_op[columns=8192]"
    assert wide["shape"]["columns"] == 8192
    assert "widened to columns=8192" in result.text
    assert result.statuses["_vast"] == "not-triggered"
    assert failed(result, "test_widths.py") == []


def write_loop_count(project):
    wrapper = "def op(x, n): (few if n < 99 else many)(x)"
    project.ops(*map(scale, ("few", "many")), wrapper, name="rounds.py")
    test = """
        from rounds import op

        @pytest.mark.parametrize("rounds", [8])
        def test_op(rounds):
            x = torch.ones(8).npu()
            for _ in range(4 * rounds):
                x = x + 1
            op(x, rounds)
    """
    project.tests(test, name="test_rounds.py")


def test_widening_gives_up_on_an_argument_that_counts_a_loop(result):
    assert (result.statuses["_few"], result.statuses["_many"]) == ("estimated", "not-triggered")


def write_markers(project):
    project.ops(scale("a"), scale("b"), name="marked.py")
    project.tests(driver("a", "b", module="marked", size=16384), name="test_plain.py")
    test = """
        import marked

        @pytest.mark.triton_sim("marked.py::_a", shape={"n": 256})
        @pytest.mark.triton_sim("_a", shape={"n": 512, "rows": 3})
        @pytest.mark.parametrize(
            "dtype", [pytest.param(torch.int8, marks=pytest.mark.skip), torch.int16, torch.float16]
        )
        @pytest.mark.parametrize("n", [10**12])
        def test_a(n, dtype, rows=2):
            if dtype is torch.int16:
                pytest.skip("at run time")
            marked.a(torch.ones(rows, n, dtype=dtype).npu())

        class TestB:
            @pytest.mark.triton_sim(shape={"n": 32})
            def test_b(self, n):
                marked.b(torch.ones(n).npu())
    """
    project.tests(test, name="test_marked.py")


def test_markers_win_and_each_is_a_case(result):
    assert [case["tensors"]["X"] for case in result.row("_a")["cases"]] == [
        {"shape": [2, 256], "dtype": "float16"},
        {"shape": [3, 512], "dtype": "float16"},
    ]
    assert result.case("_b")["id"] == "test_marked.py::TestB::test_b[n=32]"
    assert ran(result, "test_plain.py") == []


def write_namesakes(project):
    for name, size in (("one", 128), ("two", 512)):
        project.ops(scale(), name=f"{name}.py")
        project.tests(
            f"import {name}",
            f'@pytest.mark.triton_sim("_scale")\ndef test_it(): {name}.scale(torch.ones({size}))',
            name=f"test_{name}.py",
        )


def test_one_name_in_two_modules(result):
    assert result.case("one.py::_scale")["grid"] == [1, 1, 1]
    assert result.case("two.py::_scale")["grid"] == [4, 1, 1]


def write_endless_script(project):
    script = """
        @triton.testing.perf_report(
            triton.testing.Benchmark(["n"], [256, 2**40], "how", ["triton"], ["Triton"], "plot", {})
        )
        def benchmark(n, how):
            return triton.testing.do_bench(lambda: swept(torch.ones(n)))

        benchmark.run(show_plots=True)
        while True:
            looped(torch.ones(8))
    """
    project.ops(scale("swept"), scale("looped"), script, name="endless.py")


def test_benchmarks_and_endless_loops_in_scripts_are_cut_short(result):
    assert (result.statuses["_swept"], result.statuses["_looped"]) == ("estimated", "estimated")
    assert failed(result, "endless.py") == []


def write_swapped_back_end(project):
    project.ops(scale("swapped"), name="lib/npu.py")
    backends = """
        class Npu:
            def norm(self, x):
                from lib.npu import swapped
                return swapped(x)
    """
    api = """
        from lib import backends

        def dispatch(function):
            (backend,) = (each for each in vars(backends).values() if type(each) is type)
            return getattr(backend(), function.__name__)

        @dispatch
        def norm(x): raise NotImplementedError
    """
    project.write("lib/backends.py", backends)
    project.write("lib/api.py", api)
    for index in range(8):
        project.tests("import lib.api\ndef test_nothing(): pass", name=f"test_lib_{index}.py")
    test = "from lib.api import norm\ndef test_it(): norm(torch.ones(256))"
    project.tests(test, name="test_lib_z.py")


def test_a_back_end_that_is_swapped_in_at_run_time_is_reached(result):
    assert ran(result, "test_lib_") == ["test_lib_z.py::test_it"]


def write_odd_scripts(project):
    project.write("guide/sizes.py", "SIZE = 256")
    deep = "from ..sizes import SIZE", scale("deep"), "deep(torch.ones(SIZE))"
    project.ops(*deep, name="guide/1/deep.py")
    parse = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('n')"
    project.ops(scale("asks"), parse, "asks(torch.ones(parser.parse_args().n))", name="asks.py")
    picky = scale("picky").replace("    y =", "    assert x.ndim == 2, 'wants a matrix'\n    y =")
    project.ops(picky, "picky(torch.ones(8))", name="picky.py")
    launch = "_foreign[(1,)](torch.ones(8).numpy(), torch.ones(8), 8, 8)"
    project.ops(scale("foreign"), launch, name="foreign.py")


def test_scripts_with_deep_relative_imports_arguments_or_refused_inputs(result):
    assert result.statuses["_deep"] == "estimated"
    assert "scripts are run without arguments" in result.row("_asks")["reason"]
    assert "wants a matrix" in result.row("_picky")["reason"]
    assert "X (ndarray)" in result.row("_foreign")["reason"]


def write_broken_setup(project):
    project.ops(scale("unready"), name="board/devices.py")
    project.tests(driver("unready", module="devices"), name="board/test_devices.py")
    hook = "def pytest_triton_sim_setup(): raise RuntimeError('no device')"
    project.write("board/conftest.py", hook)


def test_a_setup_hook_that_fails_says_why(result):
    assert "status 3: RuntimeError: no device" in result.row("_unready")["reason"]


def write_drivers_that_do_not_launch(project):
    wrappers = """
        def checked(x):
            assert x.ndim == 2, "wants a matrix"
            refused(x)

        def optional(x, on=False):
            return on and flagged(x)
    """
    names = "skipped", "broken", "refused", "native", "flagged", "sharded", "gpu"
    project.ops(*map(scale, names), wrappers)
    project.ops(scale("unimportable"), name="other.py")
    project.tests(
        "import absent_library", driver("unimportable", module="other"), name="test_other.py"
    )
    project.tests("""
        import ops
        from torch_npu import npu_rms_norm

        def test_broken(): ops.broken({}["key"])
        @pytest.mark.skip(reason="needs 8 cards")
        def test_skipped(): ops.skipped(torch.ones(1))
        def test_refused(): ops.checked(torch.ones(1))
        def test_native(): ops.native(npu_rms_norm(torch.ones(1)))
        def test_sharded(): torch.multiprocessing.spawn(ops.sharded, nprocs=8)
        def test_gpu(): ops.gpu(torch.ones(1, device="xpu"))
        def test_flagged(): ops.optional(torch.ones(1))
    """)


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("_skipped", "not-triggered", "needs 8 cards"),
        ("_sharded", "not-triggered", "spawns a process"),
        ("_flagged", "not-triggered", "test_ops.py"),
        ("_broken", "failed", "KeyError at test_ops.py:9"),
        ("_gpu", "failed", "XPU"),
        ("_refused", "failed", "wants a matrix"),
        ("_native", "failed", "torch_npu.npu_rms_norm is native code"),
        ("_unimportable", "failed", "No module named 'absent_library'"),
    ],
)
def test_reasons_for_no_launch(result, name, status, words):
    assert result.row(name)["reason"].startswith(f"{status}: recording: ")
    assert words in result.row(name)["reason"]


def write_hanging_drivers(project):
    project.ops(scale("slow"), scale("stuck"), name="hangs.py")
    test = """
        import time, hangs

        @pytest.mark.triton_sim("_slow", shape={"m": 64, "n": 512}, shrink=["n"], timeout=2)
        def test_slow(m, n):
            time.sleep(1000 * (n > 256))
            hangs.slow(torch.ones(m, n))

        @pytest.mark.triton_sim("_stuck", shape={"m": 8, "n": 32}, timeout=1)
        def test_stuck(m, n):
            time.sleep(1000)
    """
    project.tests(test, name="test_hangs.py")


def test_a_marked_driver_that_hangs_is_retried_at_smaller_shapes(result):
    shrunk = result.case("_slow")
    assert (shrunk["status"], shrunk["shrunk"]) == ("estimated", True)
    assert (shrunk["shape"], shrunk["tensors"]["X"]["shape"]) == ({"m": 64, "n": 256}, [64, 256])
    assert result.statuses["_stuck"] == "timeout"
    assert [each["shape"]["n"] for each in result.case("_stuck")["attempts"]] == [32, 16]


def test_a_generated_operator_gets_its_largest_listed_inputs(result):
    assert result.cases("_listed")[0]["tensors"]["X"]["shape"] == [10**11]


# With small shapes, and a conftest.


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for write in (write_sizes, write_flags, write_other_drivers, write_registry, write_conftest):
        write(project)
    result = project.run(
        *("--triton-sim-shapes=small", "--rows", "3"),
        *("--triton-sim-driver-arg=--wide", "--triton-sim-stub=vendor_native"),
    )
    return SimpleNamespace(result=result, notes=project.notes, path=project.path)


def write_sizes(project):
    project.ops(scale("a"), scale("b"), name="sizes.py")
    test = """
        import sizes

        @pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
        @pytest.mark.parametrize("n", [2**26, 64, 20000, 2048])
        def test_a(n, dtype):
            assert n < 2**26 or open("NOTES/too-large", "w")
            sizes.a(torch.ones(n, dtype=dtype).npu())

        def test_b():
            for n in (16, 2**20, 2**13, 2**17):
                sizes.b(torch.ones(n).npu())
    """
    project.tests(test, name="test_sizes.py")
    project.write("test_unrelated.py", "open('NOTES/unrelated', 'w')\ndef test_a(): a = b = 1")


def test_the_launch_nearest_128_by_128_is_chosen_and_large_variants_never_run(small):
    looped = small.result.case("_b")
    assert small.result.case("_a")["shape"] == {"n": 20000}
    assert looped["tensors"]["X"]["shape"] == [2**13]
    assert (looped["launches"], looped["spent"]["launches"]) == (1, 4)
    assert not (small.notes / "too-large").exists()
    assert not (small.notes / "unrelated").exists()


def write_flags(project):
    wrapper = "def op(x, flag): return on(x) if flag else off(x)"
    project.ops(scale("on"), scale("off"), wrapper, name="flags.py")
    test = """
        from flags import op

        @pytest.mark.parametrize("flag", [True, False])
        @pytest.mark.parametrize("n", range(16384, 16484))
        def test_op(n, flag):
            op(torch.ones(n).npu(), flag)
    """
    project.tests(test, name="test_flags.py")


def test_flags_are_varied_until_each_kernel_is_reached(small):
    assert [small.result.statuses[name] for name in ("_on", "_off")] == ["estimated"] * 2
    assert len(ran(small.result, "test_flags.py")) == 2


def write_other_drivers(project):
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
    inputs = "def get_inputs(): return [torch.ones(640)]\ndef get_init_inputs(): return [640]"
    project.ops(scale("whole"), MODEL.format("whole"), inputs, name="gen/whole.py")
    write_listed_operator(project)
    project.ops(scale("bare"), MODEL.format("bare"), name="lonely/bare.py")


@pytest.mark.parametrize(
    ("name", "programs"), [("_unit", 2), ("_top", 2), ("_main", 3), ("_whole", 5), ("_listed", 6)]
)
def test_unittest_scripts_and_generated_operators_are_drivers(small, name, programs):
    assert small.result.case(name)["grid"][0] == programs


def test_a_generated_operator_runs_on_the_device_without_gradients_and_needs_inputs(small):
    assert (small.notes / "forward").read_text("utf-8").splitlines() == ["False npu"] * 2
    assert "ModelNew has no inputs" in small.result.row("_bare")["reason"]
    assert failed(small.result) == ["lonely/bare.py"]


def test_a_script_outside_the_operator_modules_does_not_run_unasked(small):
    assert small.result.statuses["_unnamed"] == "not-triggered"


def write_registry(project):
    package = "python/lib/lib"
    kernels = """
        import importlib

        fast = getattr(importlib.import_module("." + "npu", __name__), "fast")
    """
    registry = """
        import torch
        from lib.kernels import fast

        torch.ops.load_library("not_built.so")

        class Norm:
            def __new__(cls): return object.__new__(cls.__subclasses__()[0])

        class NpuNorm(Norm):
            def __call__(self, x): return fast(x)
    """
    project.ops(scale("fast"), name=f"{package}/kernels/npu.py")
    project.write(f"{package}/kernels/__init__.py", kernels)
    project.write(f"{package}/__init__.py", registry)
    test = "from lib import Norm\ndef test_it(): Norm()(torch.ones(16384))"
    project.tests(test, name="tests/lib/test_norm.py")
    project.tests(test, name="benchmarks/test_norm.py")


def test_a_registry_in_a_package_that_is_not_installed_is_reached(small):
    assert ran(small.result, "tests/") == ["tests/lib/test_norm.py::test_it"]
    assert ran(small.result, "benchmarks/") == []


def write_conftest(project):
    project.ops("import vendor_native.ops", scale("sized"), scale("unready"), name="vendor.py")
    test = """
        import os, vendor

        def test_sized(size, request):
            option = request.config.option
            with open("NOTES/options", "w") as file:
                print(os.environ["PREPARED"], option.triton_sim, option.maxfail or 0, file=file)
            vendor.sized(torch.ones(size).npu())
    """
    conftest = """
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
                if item.name == "_unready":
                    item.add_marker(pytest.mark.skip(reason="not ready"))

        def pytest_triton_sim_setup():
            os.environ["PREPARED"] = "1"
    """
    project.tests(test, name="test_vendor.py")
    project.write("conftest.py", conftest)
    project.ini(
        "addopts = -x --triton-sim --junitxml=junit.xml -p no:cacheprovider", "strict_config = true"
    )


def test_a_conftests_options_fixtures_and_setup_hook_reach_the_drivers(small):
    assert small.result.case("_sized")["tensors"]["X"]["shape"] == [768]
    assert (small.notes / "options").read_text("utf-8").split() == ["1", "False", "0"]


def test_a_conftest_can_skip_a_kernel(small):
    assert small.result.row("_unready")["reason"] == "excluded: not ready"
    junit = (small.path / "junit.xml").read_text("utf-8")
    assert 'message="excluded: not ready"' in junit
    assert 'name="triton_sim_status" value="excluded"' in junit


# With arguments that name files.


def test_only_the_tests_and_scripts_that_are_named_run(project):
    project.ops(scale("a"), scale("b"), scale("trained"))
    project.tests(driver("a", "b"))
    project.tests(driver("b"), name="test_more.py")
    project.tests(driver("b"), name="test_typo.py")
    project.write("train.py", "import ops, torch\nops.trained(torch.ones(256))")
    result = project.run("test_ops.py::test_a", "test_typo.py::test_z", "train.py")
    assert result.statuses == {"_a": "estimated", "_b": "not-triggered", "_trained": "estimated"}
    assert "no test matches test_typo.py::test_z" in result.text


def test_naming_operators_keeps_the_tests_hooks_and_a_child_that_cannot_start_says_why(project):
    project.ops(scale(), name="ops/norm.py")
    project.tests(driver("scale", module="ops.norm"))
    project.write("checks/conftest.py", "def pytest_triton_sim_report(): print('the hook ran')")
    result = project.run("ops", "--triton-sim-driver-arg=--bogus")
    assert "the hook ran" in result.text
    assert "status 4: error: unrecognized arguments: --bogus" in result.row("_scale")["reason"]
