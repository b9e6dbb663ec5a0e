"""Code written for an NPU reaches its launches on the CPU."""

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler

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


def test_what_real_code_asks_of_the_device(project):
    import textwrap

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
    drivers = project.run("--triton-sim-soc=ascend910b4").report["drivers"]
    assert drivers["failed"] == []
    assert len(drivers["ran"]) == len(CHECKS)


def test_launches_that_steer_later_ones_are_interpreted_and_the_rest_are_tainted(project):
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
    result = project.run("-k", "_fill")
    known, unknown = result.case("_fill"), result.case("_fill_again")
    assert (known["inputs"], known["reliable"]) == ("cpu", True)
    assert known["work"]["bytes_written"] == 5 * 64 * 4
    assert (unknown["inputs"], unknown["reliable"]) == ("unreliable", False)
    assert unknown["notes"]


def test_wrapped_kernels_and_launches_of_compiled_ones(project):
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
    result = project.run()
    assert set(result.statuses.values()) == {"estimated"}, result.report["drivers"]
    assert result.case("_entry")["grid"] == [128, 1, 1]
    assert result.case("_warm")["grid"] == [8, 1, 1]
    tuned = result.case("_tuned")
    assert (tuned["constexprs"], tuned["grid"]) == ({"BLOCK": 1024, "EVEN": False}, [16, 1, 1])
    assert "ub-overflow" in tuned["attempts"][0]["reason"]

    searched = project.run("--triton-sim-all-configs", "-k", "_tuned")
    searched.pytest.assert_outcomes(passed=1, deselected=4)
    cases = {case["config"]: case for case in searched.row("_tuned")["cases"]}
    assert cases["BLOCK=131072"]["findings"][0]["rule"] == "ub-overflow"
    assert [cases[f"BLOCK={size}"]["rank"] for size in (1024, 256, 131072)] == [1, 2, None]
    assert "ranked by estimates" in searched.text


def test_a_tuner_on_either_side_of_libentry_keeps_its_configs(project):
    tune = '@triton.autotune([triton.Config({"BLOCK": size}) for size in (2**17, 256)], [])'
    orders = {"inner": f"@libentry()\n{tune}", "outer": f"{tune}\n@libentry()"}
    project.ops(
        "from triton.runtime.libentry import libentry",
        *(
            scale(name).replace("@triton.jit", f"{order}\n@triton.jit").replace(", BLOCK=128", "")
            for name, order in orders.items()
        ),
        "for n in (512, 16384):\n    inner(outer(torch.ones(n)))",
    )
    result = project.run("--triton-sim-timeout=60")
    for name in orders:
        case = result.case(f"_{name}")
        assert (case["status"], case["config"]) == ("estimated", "BLOCK=256")
        assert case["tensors"]["X"]["shape"] == [16384]


def test_operators_registered_with_torch_for_the_npu_are_dispatched_to(project):
    project.ops(
        *map(scale, ("builtin", "defined", "custom", "withdrawn")),
        """
        aten = torch.library.Library("aten", "IMPL")
        aten.impl("neg", lambda x: builtin(x.neg()), "PrivateUse1")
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

        def test_it(): ops.again(torch.ops.ours.twice(-torch.ones(8).abs()))
    """)
    statuses = project.run().statuses
    assert statuses.pop("_withdrawn") == "not-triggered"
    assert set(statuses.values()) == {"estimated"}


def test_kernels_generated_at_run_time_are_listed(project):
    project.ops(
        scale(),
        """
        import importlib.util

        def generate(path):
            path.write_text(
                "import triton, triton.language as tl\\n"
                "@triton.jit\\ndef made_rank_1(X): tl.store(X, 1.0)\\n"
            )
            spec = importlib.util.spec_from_file_location("made", path)
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            module.made_rank_1[(1,)](scale(torch.ones(8)))
        """,
    )
    project.tests("import ops\ndef test_it(tmp_path): ops.generate(tmp_path / 'made.py')")
    result = project.run()
    assert [each["name"] for each in result.report["generated"]] == ["made_rank_1"]
    assert "made_rank_1" in result.text
