"""Which of a test's variants become cases, and what large ones cost.

There is one run for each choice of shapes, and one against a baseline.
"""

import re
from types import SimpleNamespace

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler


def run(project, *arguments):
    result = project.run("--triton-sim-report=html:report.html", *arguments)
    html = (project.path / "report.html").read_text(encoding="utf-8")
    return SimpleNamespace(project=project, result=result, html=html)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.env["TRITON_ALL_BLOCKS_PARALLEL"] = "1"
    for write in (write_rows, write_sizes, write_mixed_sizes, write_long_grid):
        write(project)
    write_tuned(project, "tuned", "[64]")
    return run(project, "-o", "triton_sim_shapes=small", "--triton-sim-report=json:small.json")


@pytest.fixture(scope="module")
def compared(small):
    """The default shapes against the small ones as a baseline, with more autotune configs."""
    write_tuned(small.project, "tuned", FOUR_BLOCKS)
    return small.project.run("--triton-sim-baseline=small.json")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for write in (
        write_rows,
        write_sizes,
        write_six_gib,
        write_host_reads,
        write_numpy_alias,
        write_unreliable_largest,
        write_long_backward,
        write_late_launches,
    ):
        write(project)
    write_sizes(project, "fine", block=16)
    write_tuned(project, "tuned", FOUR_BLOCKS)
    write_tuned(project, "many", "range(64, 64 * 41, 64)")
    project.env["TRITON_ALL_BLOCKS_PARALLEL"] = "0"  # Or no grid is too large.
    return run(project, "--triton-sim-driver-memory=1")


@pytest.fixture(scope="module")
def every(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    write_rows(project)
    write_two_specializations(project)
    write_sizes(project)
    marked = "@pytest.mark.triton_sim('_scale', shape={'n': 99})\ndef test"
    project.edit("test_scale.py", "def test", marked)
    return project.run("--triton-sim-shapes=all")


def write_rows(project):
    """The wrapper takes too many rows at a time for the widths just below 512."""
    operator = """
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
    test = """
        import ops

        @pytest.mark.parametrize("width", [48, 64, 384, 512])
        def test_rows(width): ops.rows(torch.randn(128, width, device="npu"))
    """
    project.ops(operator)
    project.tests(test)


def test_small_shapes_say_how_many_variants_are_unchecked(small):
    result = small.result
    assert (result.case("_rows")["shape"], result.ret) == ({"width": 64}, 0)
    assert result.row("_rows")["unchecked"] == 3
    total = sum(row["unchecked"] for row in result.report["kernels"])
    said = rf"{total} test variants unchecked: _rows \(3\)[^.]*\. --triton-sim-shapes=all"
    assert re.search(said, result.text)
    assert re.search(said, small.html)


def test_by_default_a_small_test_is_taken_whole_and_its_trouble_is_shown(large):
    row, cases = large.result.row("_rows"), large.result.cases("_rows")
    assert sorted(case["shape"]["width"] for case in cases) == [48, 64, 384, 512]
    assert (row["status"], row["unchecked"], cases[0]["shape"]) == ("failed", 0, {"width": 384})
    assert (large.result.ret, "2 other cases, without a diagnosis" in large.html) == (0, True)


def test_an_overflow_at_one_width_is_found_by_all(every):
    row = every.row("_rows")
    statuses = {case["shape"]["width"]: case["status"] for case in row["cases"]}
    assert statuses == {64: "estimated", 384: "failed", 512: "estimated"}  # 48 compiles as 64.
    assert (row["unchecked"], "ub-overflow" in row["reason"]) == (0, True)
    assert not re.search(r"variants? unchecked:[^.]*_rows", every.text)


def write_sizes(project, name="scale", block=128):
    test = f"""
        from {name}_op import {name}

        @pytest.mark.parametrize("n", [64, 2**14, 2**20])
        def test_it(n): {name}(torch.randn(n, device="npu"))
    """
    project.ops(scale(name, block=block), name=f"{name}_op.py")
    project.tests(test, name=f"test_{name}.py")


def test_the_largest_launch_is_the_default(large):
    assert large.result.case("_scale")["shape"] == {"n": 2**20}


def test_a_baseline_is_held_and_takes_no_case_away(compared):
    changes = {case["shape"]["n"]: case["baseline"]["percent"] for case in compared.cases("_scale")}
    assert changes == {2**20: None, 2**14: 0, 64: None}
    assert list(compared.failures) == ["_rows"]


def test_a_marker_wins_over_the_shapes(every):
    assert every.case("_scale")["shape"] == {"n": 99}


def test_a_grid_that_only_the_largest_variant_has_is_refused(large):
    assert large.result.statuses["_fine"] == "failed"
    assert large.result.cases("_fine")[0]["findings"][0]["rule"] == "grid-too-large"


def write_long_grid(project):
    project.ops(scale("long", block=1), name="grids.py")
    project.tests(driver("long", module="grids", size=65_536), name="test_grids.py")


def test_any_grid_is_allowed_where_triton_is_told_to_loop_over_the_blocks(small):
    assert small.result.statuses["_long"] == "estimated"


def write_mixed_sizes(project):
    project.ops(scale("once"), scale("mixed"), name="totals.py")
    test = """
        import totals

        def test_once(): totals.once(torch.ones(2**18))
        def test_mixed(): [totals.mixed(torch.ones(n)) for n in (16384, 2**20)]
    """
    project.tests(test, name="test_totals.py")


def test_a_total_has_the_launches_that_are_larger_than_the_case(small):
    parts = {p["kernel"]: p for total in small.result.report["totals"] for p in total["parts"]}
    mixed, once = parts["totals.py::_mixed"], parts["totals.py::_once"]
    assert mixed["launches"] == 2
    assert mixed["cycles"] > once["cycles"] > 2 * small.result.case("_mixed")["cycles"]


def write_six_gib(project):
    operator = scale("vast", block=8192).replace("triton.cdiv(x.numel(), 8192)", "48")
    test = """
        import resource, memory

        def test_vast():
            x = torch.randn(3 * 2**29, device="npu", requires_grad=True)
            reference = (x * 2).softmax(0)
            reference.sum().backward()
            torch.testing.assert_close(memory.vast(x.detach().clone()), reference)
            with open("NOTES/peak", "w") as file:
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=file)
    """
    project.ops(operator, name="memory.py")
    project.tests(test, name="test_memory.py")


def test_six_gib_of_inputs_and_their_reference_take_no_memory(large):
    assert large.result.case("_vast")["tensors"]["X"]["shape"] == [3 * 2**29]
    assert not large.result.report["drivers"]["failed"]
    assert int((large.project.notes / "peak").read_text()) < 2**20  # KiB


def write_host_reads(project):
    test = """
        import reads

        def test_counted():
            scores = torch.arange(2**18, dtype=torch.float32).npu()
            before = scores * 2
            scores[1000:] = 0
            reads.counted(torch.ones(int((scores > 0).sum()) + before[1000:].argmin().item() + 1))

        def test_guessed():
            reads.guessed(torch.ones(64 + int(torch.ones(2**31).max())))
    """
    project.ops(scale("counted"), scale("guessed"), name="reads.py")
    project.tests(test, name="test_reads.py")


def test_values_that_host_code_reads_from_large_tensors_are_true_or_the_case_says_so(large):
    counted, guessed = large.result.case("_counted"), large.result.case("_guessed")
    assert (counted["tensors"]["X"]["shape"], counted["reliable"]) == ([1000], True)
    assert not guessed["reliable"]
    assert "too costly to compute" in guessed["notes"][0]


def write_numpy_alias(project):
    test = """
        import numpy, aliases

        def test_shared():
            lent, owner = numpy.ones(2**19, "f"), torch.zeros(2**19)
            borrowed = owner.numpy()
            torch.from_numpy(lent).mul_(3)
            owner.add_(20)
            n = int(lent[0] + borrowed[0]) + int((owner * 1)[0])
            borrowed[0] = 100
            aliases.shared(torch.ones(n + int((owner * 1)[0])))
    """
    project.ops(scale("shared"), name="aliases.py")
    project.tests(test, name="test_aliases.py")


def test_a_large_tensor_and_its_numpy_array_stay_the_same_memory(large):
    assert large.result.case("_shared")["tensors"]["X"]["shape"] == [143]


def write_two_specializations(project):
    operator = """
        @triton.jit
        def _fill(X, B: tl.constexpr):
            tl.store(X + tl.arange(0, B), tl.load(X + tl.arange(0, B)) * 2)
    """
    test = """
        import fills

        def test_fill():
            for size in (2**17, 128):
                fills._fill[(1,)](torch.ones(size).npu(), size)
    """
    project.ops(operator, name="fills.py")
    project.tests(test, name="test_fills.py")


def test_all_shows_a_specialization_beside_one_of_the_same_test_that_overflows(every):
    cases = every.row("_fill")["cases"]
    assert {c["constexprs"]["B"]: c["status"] for c in cases} == {2**17: "failed", 128: "estimated"}


FOUR_BLOCKS = "[64, 8192, 512, 2**17]"
TUNED = """
    @triton.autotune([triton.Config({"B": b}, num_warps=w) for b in SIZES for w in (4, 8)], ["n"])
    @triton.jit
    def _NAME(X, n, B: tl.constexpr):
        for start in range(tl.program_id(0) * B, n, B * 48):
            at = start + tl.arange(0, B)
            tl.store(X + at, tl.load(X + at, mask=at < n) * 2, mask=at < n)

    if __name__ == "__main__":
        _NAME[(48,)](torch.randn(48 * 2**16).npu(), 48 * 2**16)
"""


def write_tuned(project, name, blocks):
    project.ops(f"SIZES = {blocks}", TUNED.replace("NAME", name), name=f"{name}.py")


def test_an_autotuned_kernel_gets_its_fastest_config_whatever_the_baseline_has(large, compared):
    best, held = large.result.case("_tuned"), compared.case("_tuned")
    assert best["constexprs"] == {"B": 8192}
    assert "it has the fastest of its 4 autotune configs, by estimate" in best["notes"]
    assert [each["config"] for each in best["attempts"]] == ["B=131072, num_warps=4"]
    assert held["constexprs"] == {"B": 8192}
    assert held["baseline"]["percent"] < -90


def test_of_many_autotune_configs_a_bounded_number_is_estimated(large):
    case = large.result.case("_many")
    assert case["constexprs"]["B"] > 64 * 30
    assert "the fastest of 12 of its 40 autotune configs" in case["notes"][-1]
    profiles = large.project.path / ".triton-sim" / "profiles"
    assert len(list(profiles.glob("_many-*/offline.log"))) == 12


def write_unreliable_largest(project):
    operator = """
        @triton.jit
        def _walk(X):
            for i in range(tl.load(X).to(tl.int32)):
                tl.store(X + i % 64 + tl.arange(0, 64), 1.0)

        def walk(n):
            _walk[(1,)](torch.full([n], 4.0).npu())
    """
    test = """
        import walks

        @pytest.mark.parametrize("n", [128, 4096])
        def test_walk(n): walks.walk(n)
    """
    project.ops(operator, name="walks.py")
    project.tests(test, name="test_walks.py")


def test_a_largest_launch_without_a_reliable_estimate_gives_way_to_a_smaller_one(large):
    case = large.result.cases("_walk")[0]
    assert (case["shape"], case["reliable"]) == ({"n": 128}, True)
    assert any("test_walk[4096]" in note for note in case["notes"])


def write_long_backward(project):
    function = """
        class Doubled(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x * 2)
            backward = staticmethod(lambda ctx, dy: gradient(dy.contiguous()))
    """
    test = """
        import gradients

        def long_sum(x):
            for _ in range(3000): x = x + x * 0
            return (x * 5).sum()

        def test_gradient():
            x, y = (torch.ones(64, requires_grad=True) for _ in "xy")
            long_sum(x).backward()
            long_sum(gradients.Doubled.apply(y)).backward()
            print(int(x.grad[0]), file=open("NOTES/gradient", "w"))
    """
    project.ops(scale("gradient"), function, name="gradients.py")
    project.tests(test, name="test_gradients.py")


def test_a_long_backward_pass_is_skipped_unless_a_kernel_is_in_it(large):
    assert large.result.statuses["_gradient"] == "estimated"
    assert int((large.project.notes / "gradient").read_text()) != 5


def write_late_launches(project):
    tests = """
        import late

        @pytest.mark.parametrize("mode", list("abcdefgh"))
        def test_modes(mode):
            if mode == "e":
                late.fifth(torch.ones(64))

        def test_many_launches():
            x = torch.ones(2**17)
            for n in range(1, 40):
                late._last[(1,)](x, x, n, BLOCK=512)
            late._last[(1,)](x, x, 7, BLOCK=2**17)
    """
    project.ops(scale("fifth"), scale("last"), name="late.py")
    project.tests(tests, name="test_late.py")


def test_a_kernel_that_only_one_of_eight_modes_launches_is_measured(large):
    assert large.result.case("_fifth")["id"] == "test_late.py::test_modes[e]"


def test_an_overflow_is_found_however_many_launches_come_first(large):
    assert large.result.rules("_last") == ["ub-overflow"]
