"""Each part of the chip costs what it must, on the real compiler's IR.

Device times that are quoted are from the measurements that `docs/accuracy.md` credits.
"""

import pytest
from support import needs

pytestmark = needs.compiler


@pytest.fixture
def on_910b4(estimate):
    def run(*args):
        case = estimate(*args, soc="Ascend910B4")
        assert not case.work.unknown_ops
        return case

    return run


def rows(bench, *args):
    profile = bench.profile(bench.launch(*args))
    assert not profile.work.unknown_ops
    return {row.instr: row for row in sorted(profile.vector.rows, key=lambda row: row.cycles)}


def test_many_small_programs_go_at_the_pace_of_their_arguments(bench, physics, empty):
    x = empty(8192, 64)
    few = bench(physics.copy, (8192,), x, x, 1, 64, release="3.2.0")
    many = bench(physics.copy_with_many_arguments, (8192,), *[x] * 6, 1, 64, release="3.2.0")
    assert few.cycles == pytest.approx(8192 * 67, rel=0.1)  # 307 us at 1,800 MHz.
    assert many.cycles == pytest.approx(2 * few.cycles, rel=0.05)
    assert few.vector.top_pipe == "SCALAR"
    assert few.microseconds == pytest.approx(few.cycles / 1850, rel=0.001)


@pytest.mark.parametrize(
    ("mebibytes", "slowest", "fastest"), [(640, 550, 700), (20, 1500, 3500)], ids=["memory", "L2"]
)
def test_cores_share_the_bandwidth(on_910b4, physics, empty, mebibytes, slowest, fastest):
    x, out = empty(mebibytes * 2**18), empty(mebibytes * 2**18)
    case = on_910b4(physics.copy, (40,), x, out, x.numel() // 40 // 8192, 8192)
    gigabytes_per_second = (
        (case.work.bytes_read + case.work.bytes_written) / case.microseconds / 1e3
    )
    assert slowest < gigabytes_per_second < fastest
    assert case.vector.top_pipe == "MTE2"
    assert 0.5 < case.vector.pipes["MTE2"].busy <= 1


def test_reading_again_costs_no_bandwidth_of_memory(on_910b4, kernels, empty):
    a, b, c = (empty(4096, 4096, dtype="float16") for _ in range(3))
    case = on_910b4(kernels.matmul, (32, 32), a, b, c, 4096, 4096, 4096, 128, 128, 128)
    assert case.work.bytes_read / case.microseconds / 1e3 > 1500


def test_a_view_of_a_large_pool_is_as_fast_as_a_tensor_of_its_own(on_910b4, kernels, empty):
    size, out = 2048 * 2048, empty(2048, 2048, dtype="float16")
    own, view = (
        on_910b4(kernels.matmul, (32, 32), x, x, out, 2048, 2048, 2048, 64, 64, 256)
        for x in (empty(size, dtype="float16"), empty(256 * size, dtype="float16")[:size])
    )
    assert view.cycles == own.cycles


def test_rows_that_need_padding_load_slowly(on_910b4, physics, empty):
    x = empty(1024, 4224)
    odd, even = (on_910b4(physics.sum_columns, (32,), x, x, 1024, 4224, n) for n in (103, 128))
    assert 2 < odd.cycles / even.cycles < 5  # 3.5 on the device.


def test_a_strided_slice_is_far_slower_than_weaving(bench, physics, empty):
    x = empty(96, 4096)
    sliced, woven = (
        bench(kernel, (96,), x, x, x, 2048)
        for kernel in (physics.evens_by_slice, physics.evens_by_weaving)
    )
    assert sliced.cycles > 10 * woven.cycles
    assert sliced.work.bytes_written == woven.work.bytes_written


def test_a_pitch_given_at_run_time_is_far_slower_than_a_constant(bench, physics, empty):
    x, out = empty(1024, 1024, 32), empty(1024, 1024)
    runtime, constant = (
        bench(kernel, (32, 8), x, out, 1024, 1024, 32768, 32)
        for kernel in (physics.pack, physics.pack_with_constant_pitch)
    )
    assert runtime.cycles > 2 * constant.cycles
    assert (runtime.vector.top_pipe, constant.vector.top_pipe) == ("MTE3", "MTE2")


def test_a_slice_that_is_not_aligned_in_ub_turns_scalar(bench, physics, empty):
    x = empty(32, 256)
    odd, even = (bench(physics.scale_in_slices, (1,), x, x, x, rows) for rows in (4, 8))
    assert (odd.vector.top_pipe, even.work.scalar_accesses) == ("SCALAR", 0)
    assert odd.cycles > 5 * even.cycles


def test_hand_offs_set_the_pace_of_attention_on_a_full_chip(estimate, kernels, empty):
    x = empty(65536, 64, dtype="float16")
    alone, full = (
        estimate(kernels.attention, (n,), x, x, x, x, 65536, 64, 16, 16) for n in (1, 24)
    )
    assert full.cycles > 1.5 * alone.cycles
    assert full.cycles / 4096 > 3.5 * 1850  # A round never takes under 3.5 us.
    for core in (full.cube, full.vector):
        assert 0 < core.wait_share <= 1
        assert all(0 <= pipe.busy <= 1 for pipe in core.pipes.values())
    assert full.cube.pipes["FLOWCTRL"].summed_cycles < full.cycles


def test_attention_of_any_length_is_estimated(estimate, kernels, empty):
    x = empty(2**22, 64, dtype="float16")
    short, long = (
        estimate(kernels.attention, (48,), x, x, x, x, n, 64, 16, 16) for n in (2**12, 2**22)
    )
    assert long.cycles == pytest.approx(1024 * short.cycles, rel=0.03)
    assert long.reliable
    assert not [note for note in long.notes if "no signal" in note]


def test_atomics_queue_only_where_they_meet(bench, physics, empty):
    x, line = empty(48 * 100 * 64), empty(64)
    apart = bench(physics.accumulate, (48,), x, x, 100, "add", True)
    together = bench(physics.accumulate, (48,), x, line, 100, "add", False)
    assert together.cycles > 3 * apart.cycles
    assert together.work.bytes_written == apart.work.bytes_written == x.numel() * 4
    assert together.vector.top_pipe == "MTE3"


def test_blocks_under_a_lock_go_one_at_a_time(estimate, physics, empty):
    x, out = empty(48 * 64), empty(48 * 64)
    one, all_cores = (
        estimate(physics.accumulate, (n,), x, out, 1, "exchange", True) for n in (1, 48)
    )
    unlocked = estimate(physics.accumulate, (48,), x, out, 1, "store", True)
    assert all_cores.cycles > 5 * unlocked.cycles
    assert all_cores.cycles > 10 * one.cycles
    assert not all_cores.work.unknown_ops


def test_a_sort_takes_more_passes_as_it_grows(bench, physics, empty):
    x = empty(4096)
    short, long = (
        rows(bench, physics.along_axis, (1,), x, x, "sort", 1, 1, n) for n in (128, 2048)
    )
    assert (short["VMS4V2"].calls, long["VMS4V2"].calls) == (1, 3)
    assert long["VMS4V2"].cycles > 16 * short["VMS4V2"].cycles


def test_a_scan_waits_for_each_row(bench, physics, empty):
    x = empty(4096)
    tall, wide = (
        rows(bench, physics.along_axis, (1,), x, x, "cumsum", 0, *shape)["VADD"]
        for shape in ((256, 16), (16, 256))
    )
    assert (tall.calls, wide.calls) == (256, 16)
    assert tall.cycles > 5 * wide.cycles


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_is_dearer_than_a_sum(bench, physics, empty, axis):
    x, out = empty(64, 128), empty(128, dtype="int32")
    argmax, total = (
        bench(physics.along_axis, (1,), x, out, how, axis, 64, 128) for how in ("argmax", "sum")
    )
    assert not argmax.work.unknown_ops
    assert argmax.cycles > 1.5 * total.cycles


def test_the_core_shown_is_the_one_with_work_though_an_idle_one_starts_later(bench, kernels, empty):
    x = empty(128)
    case = bench(kernels.add, (48,), x, x, x, 128, 128)
    assert case.vector.name == "core0.veccore0"
    assert [finding.rule for finding in case.findings] == ["program-overhead"]
