"""Code written for an NPU reaches its launches on the CPU, and the stand-in says what it lacks.

Each test writes its own files, and records them, in a fork of one warm process.
"""

import textwrap

import pytest
from support import needs
from support.project import SharedProject, driver, scale
from support.recorder import Recorder

from pytest_triton_sim.recording.steps import UNCOMPUTED_INPUTS

pytestmark = needs.compiler


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    with Recorder(SharedProject(tmp_path_factory), soc="Ascend910B4") as recorder:
        yield recorder


@pytest.fixture
def project(recorder):
    """The shared project. A test replaces its `ops.py` and `test_ops.py`."""
    return recorder.project


def by_kernel(recorded, test):
    """Each kernel's last stored launch in a test, under every autotune config."""
    return {each.name: recorded.load_all(each) for each in recorded.run(test).recorded}


CHECKS = {
    "device": """
        x = torch.ones(2, device="npu:0")
        need(x.device.type == "npu" and x.is_npu and str(x.device) == "npu:0")
        need(x.device == torch.device("npu") and isinstance(x.device, torch.device))
        need(torch.zeros(2).to(x.device).to("npu", torch.int32).new_ones(1, device="npu").item())
        need(torch.empty(1, device="meta").device.type == "meta")
    """,
    "modules": """
        import copy
        layer = copy.deepcopy(torch.nn.Linear(2, 2, device="npu").to("npu").npu())
        layer(torch.randn(2, requires_grad=True).npu()).sum().backward()
        torch.optim.SGD(layer.parameters(), 0.1).step()
    """,
    "generator": """
        generator = torch.Generator(device="npu").manual_seed(1)
        torch.randn(2, generator=generator, device=torch.device("npu", 0))
    """,
    "philox": """
        torch.manual_seed(7)
        generator = torch.npu.default_generators[0]
        seed, offset = state = generator.get_state().view(torch.int64)
        need((seed, offset) == (7, 0))
        offset += 4
        generator.set_state(state.view(torch.uint8))
        need(generator.get_offset() == 4)
        torch.randn(2, generator=generator, device="npu")
    """,
    "unraised": """
        with pytest.raises(RuntimeError):
            torch.ones(2).npu()
    """,
    "autocast": """
        with torch.autocast("npu", torch.bfloat16), torch.npu.device(0):
            need(torch.is_autocast_enabled("npu"))
        torch.npu.current_stream().synchronize()
        torch_npu.npu.utils.set_device(0)
    """,
    "chip": """
        import triton
        from tbe.common.platform import get_soc_spec
        need(get_soc_spec("UB_SIZE") == 192 * 1024)
        need(torch_npu.npu.get_device_properties(0).name == "Ascend910B4")
        need(triton.runtime.driver.active.utils.get_device_properties(0)["num_aicore"] == 20)
        need(triton.runtime.driver.active.get_current_target().backend == "npu")
    """,
    "newer_paths": """
        from triton.language.extra.cann import libdevice
        from triton.language.extra.cann.extension import extract_slice
        from triton.tools.tensor_descriptor import TensorDescriptor
    """,
    "histc": "need(torch.histc(torch.tensor([0, 1, 1]), 2, 0, 1).tolist() == [1, 2])",
    "own_comparison": "compare(1, 2)\ntorch.testing.assert_close(torch.ones(1), torch.zeros(1))",
    "graphs": """
        with torch.npu.graph(graph := torch.npu.NPUGraph()):
            graph.replay()
    """,
    "written_for_a_gpu": """
        from torch_npu.contrib import transfer_to_npu
        need(torch.cuda.is_available() and torch.ones(1, device="cuda:0").cuda().is_cuda)
        layer = torch.nn.Linear(2, 2).cuda()
        layer(torch.ones(2).to("cuda")).sum().backward()
        torch.optim.Adam(layer.parameters()).step()
        torch.manual_seed(1)
        torch.cuda.synchronize()
    """,
}


def test_what_real_code_asks_of_the_device(project, recorder):
    project.ops(scale())
    project.tests(
        """
        import ops

        def need(condition):  # An assertion would be forgiven.
            if not condition:
                raise RuntimeError

        def compare(a, b):
            raise AssertionError("they differ")
        """,
        *(
            f"def test_{name}():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
            "    ops.scale(torch.ones(8))"
            for name, body in CHECKS.items()
        ),
    )
    recorded = recorder.record()
    assert recorded.failures == {}
    assert [recorded.shape(name) for name in CHECKS] == [[8]] * len(CHECKS)


def test_launches_that_steer_later_ones_are_interpreted_and_the_rest_are_tainted(project, recorder):
    project.ops("""
        @triton.jit
        def _count(X, Count):
            x = tl.load(X + tl.arange(0, 64)).to(tl.float32)
            tl.store(Count, tl.sum((x >= tl.max(x, axis=0)).to(tl.int32), axis=0))

        @triton.jit
        def _spin(Count):
            total = 0
            for i in range(10**8):
                total += i % 3
            tl.store(Count, total)

        @triton.jit
        def _fill(Count, Y):
            for i in range(tl.load(Count)):
                tl.store(Y + i * 64 + tl.arange(0, 64), 1.0)

        @triton.jit
        def _fill_again(Count, Y):
            for i in range(tl.load(Count)):
                tl.store(Y + i * 64 + tl.arange(0, 64), 2.0)

        def steered(x):
            count = torch.empty(1, dtype=torch.int32, device=x.device)
            _count[(1,)](x, count)
            _fill[(1,)](count, torch.empty(count.item(), 64, device=x.device))

        def owed(x):
            count = torch.empty(1, dtype=torch.int32, device=x.device)
            _spin[(1,)](count)
            _fill_again[(1,)](count.clamp(max=4), x)
    """)
    project.tests("""
        import ops
        def test_steered(): ops.steered(torch.tensor([3.5] * 5 + [-1.0] * 59).bfloat16().npu())
        def test_owed(): ops.owed(torch.ones(256).npu())
    """)
    recorded = recorder.record()
    known, unknown = (recorded.load(recorded.last(test)) for test in ("steered", "owed"))
    assert (known.inputs, recorded.last("steered").reliable) == ("cpu", True)
    assert recorded.data(known, "Count") == (5).to_bytes(4, "little")
    assert recorded.shape("steered", "Y") == [5, 64]
    assert (unknown.inputs, recorded.last("owed").reliable) == ("unreliable", False)


def test_wrapped_kernels_and_launches_of_compiled_ones(project, recorder):
    body = """(X, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = True):
            offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(X + offsets, tl.load(X + offsets, mask=offsets < n) + 1, mask=offsets < n)
    """
    project.ops(f"""
        from triton.runtime.libentry import libentry

        class Remembering(triton.runtime.Autotuner):
            def run(self, *args, **kwargs):
                raise RuntimeError("a made-up winner would have been stored")

        def remembering(configs):
            return lambda fn: Remembering(fn, fn.arg_names, configs, ["n"], None, None)

        @libentry()
        @triton.jit
        def _entry{body}
        @triton.jit
        def _warm{body}
        @remembering([triton.Config({{"BLOCK": size}}) for size in (2**17, 256, 1024)])
        @triton.heuristics({{"EVEN": lambda args: args["BLOCK"] == 256}})
        @triton.jit
        def _tuned{body}
        @triton.autotune([], ["n"], hints={{"enable_ascend_autotune": True}})
        @triton.jit
        def _tiled{body.replace(", EVEN: tl.constexpr = True", "")}
        def run(x):
            for n in (512, 16384):
                _entry[(n // 128,)](x[:n], n, 128)
            _warm.warmup(x, 512, BLOCK=64, grid=(1,))[(8, 1, 1)](x, 512)
            for kernel in (_tuned, _tiled):
                kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x))

            @triton.jit
            def _nested(X):
                tl.store(X + tl.arange(0, 64), 1.0)

            _nested[(1,)](x)
    """)
    project.tests(driver("run", size=16384))
    recorded = recorder.record()
    assert recorded.failures == {}
    launches = by_kernel(recorded, "run")
    assert launches.keys() == {"_entry", "_warm", "_tuned", "_tiled", "_nested"}
    assert launches["_entry"][0].grid == (128, 1, 1)
    assert launches["_warm"][0].grid == (8, 1, 1)
    tuned = [(x.scalars["BLOCK"], x.scalars["EVEN"], x.grid[0]) for x in launches["_tuned"]]
    assert tuned == [(2**17, False, 1), (256, True, 64), (1024, False, 16)]
    assert all(x.grid[0] * x.scalars["BLOCK"] >= 16384 for x in launches["_tiled"])
    assert not any(x.unbundled for configs in launches.values() for x in configs)


def test_an_autotuner_on_either_side_of_libentry_keeps_its_configs(project, recorder):
    tune = '@triton.autotune([triton.Config({"BLOCK": size}) for size in (2**17, 256)], [])'
    orders = {"inner": f"@libentry()\n{tune}", "outer": f"{tune}\n@libentry()"}
    project.ops(
        "from triton.runtime.libentry import libentry",
        *(
            scale(name).replace("@triton.jit", f"{order}\n@triton.jit").replace(", BLOCK=128", "")
            for name, order in orders.items()
        ),
        "def run(x):\n    for n in (512, 16384):\n        inner(outer(x[:n]))",
    )
    project.tests(driver("run", size=16384))
    launches = by_kernel(recorder.record(), "run")
    for name in orders:
        configs = [(x.config, x.tensors["X"].shape) for x in launches[f"_{name}"]]
        assert configs == [({"BLOCK": "131072"}, (16384,)), ({"BLOCK": "256"}, (16384,))]


def test_operators_registered_with_torch_for_the_npu_are_dispatched_to(project, recorder):
    project.ops(
        *map(scale, ("builtin", "composite", "defined", "custom", "withdrawn")),
        """
        aten = torch.library.Library("aten", "IMPL")
        aten.impl("neg", lambda x: builtin(x.neg()), "PrivateUse1")
        aten.impl("hstack", lambda xs: composite(torch.hstack(xs)), "PrivateUse1")
        ours = torch.library.Library("ours", "DEF")
        ours.define("twice(Tensor x) -> Tensor")
        ours.impl("twice", defined, "PrivateUse1")

        @torch.library.custom_op("ours::again", mutates_args=(), device_types="npu")
        def again(x: torch.Tensor) -> torch.Tensor:
            return custom(x)

        gone = torch.library.Library("aten", "IMPL")
        gone.impl("abs", withdrawn, "PrivateUse1")
        gone._destroy()
        """,
    )
    project.tests("""
        import ops

        def test_it(): ops.again(torch.ops.ours.twice(-torch.hstack([torch.ones(8).abs()])))
    """)
    launched = by_kernel(recorder.record(), "it").keys()
    assert launched == {"_builtin", "_composite", "_defined", "_custom"}


SPREAD = """
@triton.jit
def {0}(X):
    tl.store(X + tl.program_id(0), 1.0)

def test_{0}():
    try:
        cores = {1}
    except Exception:
        cores = 7
    {0}[(cores,)](torch.ones(64).npu())
"""
ASKED = {
    "lacking": "torch.npu.get_core_count()",
    "limited": "torch_npu.npu.npu_config.get_device_limit(0)['vector_core_num']",
    "native": "torch_npu._C._npu_get_core_count()",
    "operator": "torch.ops.npu.core_count()",
    "others": (
        "torch.npu.ExternalEvent().record() and torch.accelerator.synchronize() or "
        "torch.accelerator.device_count() + torch.npu.memory_stats()['allocated_bytes.all.peak']"
    ),
}


def test_questions_about_the_device(project, recorder):
    project.ops(*(SPREAD.format(*each) for each in ASKED.items()), name="test_ops.py")
    recorded = recorder.record()
    launches = {name: recorded.last(name) for name in ASKED}
    seen = {
        name: (launch.programs, [note.figures["names"] for note in launch.notes])
        for name, launch in launches.items()
    }
    assert seen == {
        "lacking": (7, ["torch.npu.get_core_count"]),
        "limited": (40, []),
        "native": (7, ["torch_npu._C._npu_get_core_count"]),
        "operator": (7, ["torch.ops.npu.core_count"]),
        "others": (1, []),
    }


def test_a_builder_of_extensions_can_ask_where_torch_npu_is(project, recorder):
    project.tests("""
        import os, torch_npu

        def test_located():
            if os.path.exists(os.path.dirname(torch_npu.__file__)):
                raise RuntimeError("it would build against that folder")

        def test_other():
            torch_npu._C.__version__
    """)
    recorded = recorder.record()
    assert recorded.run("located").outcome == "passed"
    assert recorded.run("other").ending.reason.endswith(
        "fakes torch_npu._C, which has no __version__"
    )


def test_an_operator_that_is_not_registered_fails_by_name(project, recorder):
    project.tests("""
        def test_called():
            torch.ops.vendor.fused_norm(torch.ones(8))

        def test_probed():
            if hasattr(torch.ops.vendor, "fused_norm"):
                raise RuntimeError

        def test_quoted():
            raise ValueError("'_OpNamespace' 'vendor' object has no attribute 'fused_norm'")
    """)
    recorded = recorder.record()
    called = recorded.run("called").ending
    assert called.cause == "native-code"
    assert called.reason.startswith("torch.ops.vendor.fused_norm at test_ops.py:")
    assert called.reason.endswith("If it is native code, the CPU stand-in lacks it")
    assert recorded.run("probed").outcome == "passed"
    assert recorded.run("quoted").ending.cause == "driver-failed"


def test_native_operators_give_shapes_and_no_values(project, recorder):
    project.ops(
        scale("normed"),
        """
        @triton.jit
        def routed(X, Experts):
            for i in range(tl.load(Experts)):
                tl.store(X + i, 1.0)

        def test_normed():
            x = torch.ones(5, 256, requires_grad=True).npu()
            y, rstd = torch_npu.npu_rms_norm(x, gamma=torch.ones(256).npu())
            y.sum().backward()
            normed(torch.ops.npu.npu_swiglu(x.grad * rstd))

        def test_routed():
            x = torch.ones(8, 16).npu()
            routed[(1,)](x, torch_npu.npu_moe_gating_top_k_softmax(x, k=2)[1])
        """,
        name="test_ops.py",
    )
    recorded = recorder.record()
    assert recorded.shape("normed") == [5, 128]
    assert recorded.shape("routed", "Experts") == [8, 2]
    assert [doubt.kind for doubt in recorded.last("routed").doubts] == [UNCOMPUTED_INPUTS]


def test_a_timing_loop_is_not_interpreted_to_its_end(project, recorder):
    project.ops("""
        @triton.jit
        def _count(Count):
            tl.store(Count, 7)

        @triton.jit
        def _use(Count, Y):
            tl.store(Y, tl.load(Count).to(tl.float32))
    """)
    project.tests("""
        import dataclasses, ops
        from pytest_triton_sim.standin import execution

        execution.LIMITS = dataclasses.replace(execution.LIMITS, kernel_operations=1)

        def launch(rounds):
            for _ in range(rounds):
                ops._count[(1,)](count := torch.zeros(1).int())
            ops._use[(1,)](count, torch.ones(1))

        def test_repeated(): launch(2)
        def test_once(): launch(1)
    """)
    recorded = recorder.record()
    assert (recorded.last("repeated").reliable, recorded.last("once").reliable) == (False, True)
