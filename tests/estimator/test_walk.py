"""Counts follow the launch's arguments and recorded data, and say so where they cannot."""

from dataclasses import replace

import pytest
from support import needs

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.estimator.limits import WalkLimits

pytestmark = needs.compiler

TILE = 128 * 4


def notes_at(case, line):
    return [note for note in case.notes if note.startswith(f"offline_kernels.py:{line}: ")]


def test_loops_follow_recorded_lengths_and_the_slowest_core_is_shown(
    bench, kernels, empty, integers
):
    x, lengths = empty(4, 512), integers([7, 7, 0, 128, 512, 3], "int64")[2:]
    case = bench(kernels.copy_ragged, (4,), x, lengths, x, 512, 128)
    assert case.work.bytes_written == (0 + 1 + 4 + 1) * TILE
    assert (case.reliable, case.work.blocks_walked, case.vector.name) == (True, 4, "core1.veccore0")


def test_an_unreliable_length_is_not_believed(estimate, kernels, empty, integers, line_of):
    x = empty(4, 512)
    case = estimate(
        kernels.copy_ragged, (4,), x, integers([0] * 4), x, 512, 128, unreliable=["lengths"]
    )
    assert not case.reliable
    assert case.work.bytes_written == 4 * TILE
    assert "skipped launch" in notes_at(case, line_of("copy_ragged"))[0]


def test_unreliable_indices_that_steer_nothing_do_no_harm(bench, kernels, empty):
    x, index = empty(128), empty(128, dtype="int32")
    assert bench(kernels.gather, (1,), x, index, x, 128, 128, unreliable=["index"]).reliable


def test_a_branch_follows_recorded_data(bench, kernels, empty, integers):
    x = empty(5, 128)
    case = bench(kernels.copy_if_chosen, (5,), x, integers([0, 1, 0, 0, 9]), x, 128)
    assert case.work.bytes_written == 2 * TILE


@pytest.mark.parametrize(("unreliable", "reliable"), [([], True), (["chosen"], False)])
def test_an_unknown_branch_counts_the_work(estimate, kernels, empty, line_of, unreliable, reliable):
    x, too_large_to_record = empty(100, 128), empty(4096)
    arguments = (x, too_large_to_record, x, 128)
    case = estimate(kernels.copy_if_chosen, (100,), *arguments, unreliable=unreliable)
    assert case.work.bytes_written == 100 * TILE
    assert "a branch depends on" in notes_at(case, line_of("copy_if_chosen"))[0]
    assert case.reliable is reliable


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_values_are_followed_through_vector_ops(bench, kernels, empty, integers, dtype):
    x, lengths = empty(100, 128), integers([0, 1, 5, 3, -9, 2, 2, 4] * 8, dtype)
    longest = bench(kernels.copy_longest, (1,), x, lengths, x, 64, 128)
    assert (longest.work.bytes_written, longest.reliable) == (11 * TILE, True)
    counted = bench(kernels.copy_counted, (1,), x, lengths, x, 2, 64, 128)
    assert (counted.work.bytes_written, counted.reliable) == (24 * TILE, True)


def test_a_loop_that_never_ends_is_refused(estimate, kernels, empty):
    endless = kernels.copy_while_halving, (1,), empty(128), empty(128), 1e999, 128
    with pytest.raises(Refusal) as caught:
        estimate(*endless, limits=WalkLimits(most_steps=20_000))
    reason = word_reason(caught.value.reason)
    assert reason.startswith("estimating: the launch takes over 20,000 IR steps")


def test_a_while_loop_on_a_float(estimate, kernels, empty):
    case = estimate(kernels.copy_while_halving, (1,), empty(128), empty(128), 20.0, 128)
    assert case.work.bytes_written == 5 * TILE


def test_what_the_kernel_stored_replaces_what_was_recorded(
    bench, kernels, empty, integers, line_of
):
    x = empty(100, 128)
    known = bench(kernels.copy_as_stored, (1,), x, integers([50]), x, 3, False, 128)
    assert (known.work.bytes_written, known.reliable) == (4 + 3 * TILE, True)
    unknown = bench(kernels.copy_as_stored, (1,), x, integers([50]), x, 3, True, 128)
    assert not unknown.reliable
    assert "a loop bound depends on" in notes_at(unknown, line_of("copy_as_stored"))[0]


def test_a_long_loop_keeps_its_tail_and_its_pace(estimate, kernels, empty):
    x = empty(2**20)
    short, long = (
        estimate(kernels.add_in_a_loop, (2,), x, x, x, n, 128) for n in (20_001, 2_000_000_001)
    )
    assert long.work.bytes_written == 2_000_000_001 * 4
    assert 85_000 < long.cycles / short.cycles < 100_000  # Each starts only once.
    assert any("extrapolated" in note for note in long.notes)
    assert not any("extrapolated" in note for note in short.notes)


def test_uneven_blocks_are_sampled_fairly(bench, kernels, empty):
    case = bench(kernels.copy_triangle, (20_000,), empty(128), empty(128), 128)
    assert case.work.bytes_written == pytest.approx(sum(range(20_000)) * TILE, rel=0.02)
    assert f"extrapolated from {case.work.blocks_walked} of 20000 blocks" in case.notes


def test_a_core_that_loops_over_programs_takes_as_long_as_over_tiles(estimate, causes):
    looped, by_hand = estimate(*causes.tiled(6144, 1024)), estimate(*causes.doubled(48, 1024))
    assert looped.cycles == pytest.approx(by_hand.cycles, rel=0.01)


def test_blocks_are_dealt_to_the_chips_cores(bench, kernels, empty):
    x = empty(48 * 64)
    launch = bench.launch(kernels.iterate, (48,), x, x, 10_000, 64)
    on_48 = bench.profile(launch, "Ascend910B1", release="3.2.1").vector
    for smaller in ("Ascend910B4", "Ascend910B4-1"):
        on_40 = bench.profile(launch, smaller, release="3.2.1").vector
        assert on_40.elapsed == pytest.approx(2 * on_48.elapsed, rel=0.02)
        assert [row.calls for row in on_40.rows] == [row.calls for row in on_48.rows]


def test_blocks_that_loop_over_the_grid(bench, kernels, empty, monkeypatch):
    n, x = 70_000 * 128 - 5, empty(128)
    with monkeypatch.context() as patch:
        patch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
        launch = bench.launch(kernels.add, (70_000,), x, x, x, n, 128)
    profile = bench.profile(launch)
    assert profile.loops_over_grid
    assert (profile.work.bytes_written, profile.work.blocks) == (n * 4, 70_000)


def test_an_unknown_op_is_named_and_not_free(bench, kernels, empty, line_of):
    x = empty(8, dtype="int64")
    profile = bench.profile(bench.launch(kernels.in_assembly, (1,), x, x, 8))
    assert profile.work.unknown_ops == ("llvm.inline_asm",)
    assert sum(row.cycles for row in profile.vector.rows if row.instr == "UNKNOWN") > 0
    note = profile.notes[0]
    assert (note.figures, note.line) == ({"op": "llvm.inline_asm"}, line_of("in_assembly"))


def test_arguments_are_specialized_as_at_a_launch(bench, kernels, empty):
    import triton
    import triton.language as tl

    x = triton.reinterpret(empty(1024, dtype="int16")[1:], tl.float16)
    profile = bench.profile(bench.launch(kernels.specialized, (1,), x, None, 1, 1, 3, x, 128))
    assert profile.work.bytes_written == 5 * 128 * 2
    text = (bench.folder / "0" / "kernel.ttadapter.mlir").read_text(encoding="utf-8")
    header = next(line for line in text.splitlines() if "func.func @specialized" in line)
    kinds = [each.split()[1] for each in header.split("%")[3:7]]
    assert kinds == ["memref<?xf16>", "i32", "i64", "memref<?xf16>"]
    assert "divisibility" not in header


def test_options_reach_the_compiler_or_are_noted(bench, kernels, empty):
    x = empty(4096)
    double = bench(kernels.add_in_a_loop, (1,), x, x, x, 4096, 128)
    options = {"multibuffer": False, "enable_flatten": True}
    single = bench(kernels.add_in_a_loop, (1,), x, x, x, 4096, 128, **options)
    assert single.work.ub_bytes < double.work.ub_bytes
    assert single.cycles > double.cycles
    assert any("without enable_flatten" in note for note in single.notes)
    assert bench(kernels.copy_with_one_buffer, (1,), x, x, 32, 128).work.ub_bytes == TILE


def test_a_moved_kernel_gives_the_same_profile(bench, kernels, empty, monkeypatch):
    x = empty(512, dtype="int64")
    launch = bench.launch(kernels.multiply_by_call, (4,), x, x, x, 512, 128)
    odd = '/a b/[1], (2)/it\'s "%x" -> {y}\\/算子 #loc1:3:4.py'
    moved = tuple(replace(each, file=odd, line=each.line + 1000) for each in launch.functions)
    here = bench.profile(launch)
    for name, value in {"LC_ALL": "C", "TRITON_INTERPRET": "1", "PYTHONHASHSEED": "7"}.items():
        monkeypatch.setenv(name, value)
    there = bench.profile(launch, functions=moved)
    rows = tuple(replace(row, file=odd, line=row.line + 1000) for row in here.vector.rows)
    assert there.vector == replace(here.vector, rows=rows)
    assert there.work == here.work


def test_a_scatter_is_said_to_move_single_elements(bench, kernels, empty, line_of):
    x = empty(1000)
    case = bench(kernels.scatter, (4,), x, empty(1000, dtype="int32"), x, 1000, 256)
    (found,) = (each for each in case.findings if each.rule == "scattered-access")
    assert "separate runs of 4 bytes" in found.message
    assert found.line == line_of("scatter")


def test_a_long_loop_that_carries_pointers_and_a_count(bench, kernels, empty):
    case = bench(kernels.copy_by_pointer, (1,), empty(128), empty(128), 5_000_000, 128, 128)
    assert (case.work.bytes_written, case.reliable) == (5_000_000 * TILE - 5 * 4, True)
