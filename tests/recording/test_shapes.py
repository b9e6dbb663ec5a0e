"""Which of a test's variants become cases, and what large ones cost."""

from support import needs
from support.project import scale

pytestmark = needs.compiler

#: Takes too many rows at a time for the widths just below its step.
ROWS = """
    @triton.jit
    def _rows(X, width, WIDTH: tl.constexpr, ROWS: tl.constexpr):
        column = tl.arange(0, WIDTH)[None, :]
        at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * width + column
        tl.store(X + at, tl.load(X + at, mask=column < width) * 2, mask=column < width)

    def rows(x):
        height, width = x.shape
        each = 8 if width >= 512 else 128
        _rows[(height // each,)](x, width, triton.next_power_of_2(width), each)
"""
WIDTHS = """
    import ops

    @pytest.mark.parametrize("width", [48, 64, 384, 512])
    def test_rows(width): ops.rows(torch.randn(128, width, device="npu"))
"""
SIZES = """
    import ops

    @pytest.mark.parametrize("n", [64, 2**14, 2**20])
    def test_scale(n): ops.scale(torch.randn(n, device="npu"))
"""


def test_an_overflow_at_one_width_is_found_by_all_and_the_other_modes_say_unchecked(project):
    project.ops(ROWS)
    project.tests(WIDTHS)
    for shapes, width in (("small", 64), ("large", 512)):
        result = project.run(f"--triton-sim-shapes={shapes}", "--triton-sim-report=html:r.html")
        assert (result.case("_rows")["shape"], result.ret) == ({"width": width}, 0)
        assert result.row("_rows")["unchecked"] == 3
        said = "3 test variants unchecked: _rows (3). --triton-sim-shapes=all"
        assert said in result.text
        assert said in (project.path / "r.html").read_text(encoding="utf-8")
    result = project.run("--triton-sim-shapes=all")
    row = result.row("_rows")
    statuses = {case["shape"]["width"]: case["status"] for case in row["cases"]}
    assert statuses == {64: "estimated", 384: "failed", 512: "estimated"}  # 48 compiles as 64.
    assert (row["unchecked"], "ub-overflow" in row["reason"]) == (0, True)
    assert "variants unchecked" not in result.text


def test_the_largest_launch_is_the_default_and_a_baselines_case_or_a_marker_wins(project):
    project.ops(scale())
    project.tests(SIZES)
    assert project.run().case("_scale")["shape"] == {"n": 2**20}
    project.run("-o", "triton_sim_shapes=small", "--triton-sim-report=json:small.json")
    compared = project.run("--triton-sim-baseline=small.json")
    assert (compared.case("_scale")["shape"], compared.ret) == ({"n": 2**14}, 0)
    project.edit("test_ops.py", "def test", "@pytest.mark.triton_sim(shape={'n': 99})\ndef test")
    assert project.run("--triton-sim-shapes=all").case("_scale")["shape"] == {"n": 99}


def test_a_grid_that_only_the_largest_variant_has_is_refused(project):
    project.ops(scale(block=16))
    project.tests(SIZES)
    result = project.run()
    assert (result.statuses["_scale"], result.rules("_scale")) == ("failed", ["grid-too-large"])


def test_six_gib_of_inputs_and_their_reference_take_no_memory(project):
    project.ops(scale(block=8192).replace("triton.cdiv(x.numel(), 8192)", "48"))
    project.tests("""
        import resource, ops

        def test_scale():
            x = torch.randn(3 * 2**29, device="npu", requires_grad=True)
            reference = (x * 2).softmax(0)
            reference.sum().backward()
            torch.testing.assert_close(ops.scale(x.detach().clone()), reference)
            with open("NOTES/peak", "w") as file:
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=file)
    """)
    result = project.run("--triton-sim-driver-memory=1")
    assert result.case("_scale")["tensors"]["X"]["shape"] == [3 * 2**29]
    assert not result.report["drivers"]["failed"]
    assert int((project.notes / "peak").read_text()) < 2**20  # KiB


def test_values_that_host_code_reads_from_large_tensors_are_true_or_the_case_says_so(project):
    project.ops(scale("a"), scale("b"))
    project.tests("""
        import ops

        def test_a():
            scores = torch.arange(2**18, dtype=torch.float32).npu()
            before = scores * 2
            scores[1000:] = 0
            ops.a(torch.ones(int((scores > 0).sum()) + before[1000:].argmin().item() + 1))

        def test_b():
            ops.b(torch.ones(64 + int(torch.ones(2**31).max())))
    """)
    result = project.run()
    assert (result.case("_a")["tensors"]["X"]["shape"], result.case("_a")["reliable"]) == (
        [1000],
        True,
    )
    assert not result.case("_b")["reliable"]
    assert "too costly to compute" in result.case("_b")["notes"][0]


def test_a_large_tensor_and_its_numpy_array_stay_the_same_memory(project):
    project.ops(scale())
    project.tests("""
        import numpy, ops

        def test_scale():
            lent, owner = numpy.ones(2**19, "f"), torch.zeros(2**19)
            borrowed = owner.numpy()
            torch.from_numpy(lent).mul_(3)
            owner.add_(20)
            n = int(lent[0] + borrowed[0]) + int((owner * 1)[0])
            borrowed[0] = 100
            ops.scale(torch.ones(n + int((owner * 1)[0])))
    """)
    assert project.run().case("_scale")["tensors"]["X"]["shape"] == [143]


def test_all_shows_a_specialization_beside_one_of_the_same_test_that_overflows(project):
    project.ops("""
        @triton.jit
        def _fill(X, B: tl.constexpr):
            tl.store(X + tl.arange(0, B), tl.load(X + tl.arange(0, B)) * 2)
    """)
    project.tests("""
        import ops

        def test_fill():
            for size in (2**17, 128):
                ops._fill[(1,)](torch.ones(size).npu(), size)
    """)
    cases = project.run("--triton-sim-shapes=all").row("_fill")["cases"]
    assert {c["constexprs"]["B"]: c["status"] for c in cases} == {2**17: "failed", 128: "estimated"}


TUNED = """
    @triton.autotune([triton.Config({"B": b}, num_warps=w) for b in SIZES for w in (4, 8)], ["n"])
    @triton.jit
    def _tuned(X, n, B: tl.constexpr):
        for start in range(tl.program_id(0) * B, n, B * 48):
            at = start + tl.arange(0, B)
            tl.store(X + at, tl.load(X + at, mask=at < n) * 2, mask=at < n)

    if __name__ == "__main__":
        _tuned[(48,)](torch.randn(48 * 2**16).npu(), 48 * 2**16)
"""


def test_an_autotuned_kernel_gets_its_fastest_config_unless_a_baseline_has_one(project):
    project.ops("SIZES = [64]", TUNED)
    project.run("--triton-sim-report=json:first.json")
    project.ops("SIZES = [64, 8192, 512, 2**17]", TUNED)
    best = project.run().case("_tuned")
    assert best["constexprs"] == {"B": 8192}
    assert "it has the fastest of its 4 autotune configs, by estimate" in best["notes"]
    assert [each["config"] for each in best["attempts"]] == ["B=131072, num_warps=4"]
    pinned = project.run("--triton-sim-baseline=first.json").case("_tuned")
    assert pinned["constexprs"] == {"B": 64}
    assert pinned["cycles"] > 10 * best["cycles"]


def test_of_many_autotune_configs_a_bounded_number_is_estimated(project):
    project.ops("SIZES = range(64, 64 * 41, 64)", TUNED)
    case = project.run().case("_tuned")
    assert case["constexprs"]["B"] > 64 * 30
    assert "the fastest of 12 of its 40 autotune configs" in case["notes"][-1]
    assert len(list((project.path / ".triton-sim" / "profiles").glob("*/offline.log"))) == 12


def test_a_largest_launch_without_a_reliable_estimate_gives_way_to_a_smaller_one(project):
    project.ops("""
        @triton.jit
        def _walk(X):
            for i in range(tl.load(X).to(tl.int32)):
                tl.store(X + i % 64 + tl.arange(0, 64), 1.0)

        def walk(n):
            _walk[(1,)](torch.full([n], 4.0).npu())
    """)
    project.tests("""
        import ops

        @pytest.mark.parametrize("n", [128, 4096])
        def test_walk(n): ops.walk(n)
    """)
    case = project.run().case("_walk")
    assert (case["shape"], case["reliable"]) == ({"n": 128}, True)
    assert any("test_walk[4096]" in note for note in case["notes"])


def test_a_long_backward_pass_is_skipped_unless_a_kernel_is_in_it(project):
    project.ops(
        scale("gradient"),
        """
        class Doubled(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x * 2)
            backward = staticmethod(lambda ctx, dy: gradient(dy.contiguous()))
        """,
    )
    project.tests("""
        import ops

        def long_sum(x):
            for _ in range(3000): x = x + x * 0
            return (x * 5).sum()

        def test_gradient():
            x, y = (torch.ones(64, requires_grad=True) for _ in "xy")
            long_sum(x).backward()
            long_sum(ops.Doubled.apply(y)).backward()
            print(int(x.grad[0]), file=open("NOTES/gradient", "w"))
    """)
    assert project.run().statuses == {"_gradient": "estimated"}
    assert int((project.notes / "gradient").read_text()) != 5
