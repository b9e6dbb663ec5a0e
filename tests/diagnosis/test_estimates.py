"""The rules fire rightly on estimates, over ordinary variations of each kernel."""

from pathlib import Path

import pytest
from support import needs

pytestmark = needs.compiler


def rules(case):
    return [finding.rule for finding in case.findings]


@pytest.mark.parametrize(
    ("n", "block", "dtype"),
    [(128, 128, "float16"), (4000, 1024, "float32"), (1_000_003, 128, "float32"),
     (10_000_001, 8192, "float16")],
)  # fmt: skip
def test_elementwise_bytes_add_up_and_starting_is_not_memory_bound(
    bench, kernels, empty, n, block, dtype
):
    x = empty(n, dtype=dtype)
    case = bench(kernels.add, (-(-n // block),), x, x, x, n, block, release="3.2.1")
    assert rules(case) == (["near-limit"] if n <= 4000 else ["program-overhead"])
    size = n * x.element_size()
    assert (case.work.bytes_read, case.work.bytes_written) == (2 * size, size)
    assert (case.work.macs, case.work.scalar_accesses, case.work.unknown_ops) == (0, 0, ())
    assert (case.status, case.cube, case.reliable) == ("estimated", None, True)


@pytest.mark.parametrize(
    ("kernel", "mark", "n", "block", "index"),
    [("gather", "gather", 100, 128, "int32"), ("gather", "gather", 500_000, 8192, "int32"),
     ("masked_gather", "masked_gather", 4000, 1024, "int64"),
     ("gather_by_call", "look_up", 4000, 256, "int32")],
)  # fmt: skip
def test_gather_is_scalar_lowering(bench, kernels, empty, line_of, kernel, mark, n, block, index):
    x = empty(n)
    case = bench(getattr(kernels, kernel), (-(-n // block),), x, empty(n, dtype=index), x, n, block)
    first = case.findings[0]
    assert (first.rule, first.file, first.line) == (
        "scalar-lowering",
        kernels.__file__,
        line_of(mark),
    )
    assert case.work.scalar_accesses >= 3 * n


@pytest.mark.parametrize(
    ("kernel", "mark", "n", "block"),
    [("multiply", "multiply", 128, 128), ("multiply_by_call", "times", 400_000, 4096)],
)
def test_i64_arithmetic_is_scalar_lowering_and_fp32_is_not(
    bench, kernels, empty, line_of, kernel, mark, n, block
):
    def run(dtype):
        x = empty(n, dtype=dtype)
        return bench(getattr(kernels, kernel), (-(-n // block),), x, x, x, n, block)

    first = run("int64").findings[0]
    assert (first.rule, first.line) == ("scalar-lowering", line_of(mark))
    assert "scalar-lowering" not in rules(run("float32"))


@pytest.mark.parametrize(
    ("n", "depth", "tile", "dtype"),
    [
        (1024, 32, 32, "float32"),
        (256, 64, 128, "float16"),
        (4096, 64, 64, "float16"),
        (1024, 64, 64, "float32"),
    ],
)
def test_attention_hands_three_tiles_over_in_each_round(
    bench, kernels, empty, n, depth, tile, dtype
):
    x = empty(n, depth, dtype=dtype)
    case = bench(kernels.attention, (n // tile,), x, x, x, x, n, depth, tile, tile)
    ends = [(each.source, each.times, each.avoidable) for each in case.hand_offs]
    assert sorted(ends) == [(source, n // tile, "") for source in ("cube", "cube", "vector")]
    assert case.work.macs == 2 * n * n * depth
    assert case.work.waits > 0
    assert not [note for note in case.notes if "no signal" in note]


def test_a_matmul_with_a_light_epilogue_does_not_wait(bench, kernels, empty):
    x = empty(2048, 256, dtype="float16")
    case = bench(kernels.matmul_then_relu, (2,), x, x, empty(2048, 32), 2048, 256, 32)
    assert case.work.waits > 0
    assert "cube-waits-for-vector" not in rules(case)


@pytest.mark.parametrize(
    ("m", "n", "k", "tile", "dtype"),
    [
        (64, 64, 64, 32, "float32"),
        (250, 130, 70, 64, "float16"),
        (4100, 3000, 2050, 128, "float16"),
    ],
)
def test_matmul_does_not_wait_and_its_macs_add_up(bench, kernels, empty, m, n, k, tile, dtype):
    a, b, c = (empty(*shape, dtype=dtype) for shape in ((m, k), (k, n), (m, n)))
    case = bench(kernels.matmul, (-(-m // tile), -(-n // tile)), a, b, c, m, n, k, tile, tile, tile)
    assert not {"cube-waits-for-vector", "out-of-bounds", "scalar-lowering"} & set(rules(case))
    assert case.work.macs == m * n * k
    assert case.work.bytes_written == m * n * c.element_size()
    assert case.cube.wait_share == 0


def test_multiplying_resident_tiles_is_compute_bound(bench, kernels, empty, line_of):
    case = bench(kernels.matrix_power, (1,), empty(128, 128), empty(128, 128), 64, 128)
    assert rules(case) == ["idle-cores", "compute-bound"]
    assert case.findings[1].line == line_of("matrix_power")
    assert "hardware limit" not in case.findings[1].advice


def test_a_loop_of_tiny_vector_ops_has_barrier_overhead(bench, kernels, empty, line_of):
    tiny = bench(kernels.iterate, (1,), empty(128), empty(128), 200, 128)
    assert [(f.rule, f.line) for f in tiny.findings] == [("barrier-overhead", line_of("iterate"))]
    large = bench(kernels.iterate, (1,), empty(8192), empty(8192), 200, 8192)
    assert rules(large) == ["idle-cores", "vector-bound"]


@pytest.mark.parametrize(
    ("rows", "programs", "n", "block"), [(8192, 48, 100, 128), (96, 96, 8000, 8192)]
)
def test_softmax_has_no_absurd_finding(bench, kernels, empty, rows, programs, n, block):
    x = empty(rows, n)
    case = bench(kernels.softmax, (programs,), x, x, rows, n, block)
    assert set(rules(case)) <= {"small-transfers", "masked-work", "program-overhead"}
    assert case.work.bytes_read == case.work.bytes_written == rows * n * 4


def test_a_large_grid_makes_no_loop_of_a_layer_norm(bench, kernels, empty):
    x = empty(20_000, 100)
    arguments = x, empty(100), x, empty(20_000), 100, 1e-5, 128
    case = bench(kernels.layer_norm, (20_000,), *arguments, release="3.2.1")
    assert rules(case) == ["program-overhead"]
    assert "program_id" in Path(kernels.__file__).read_text().split("\n")[case.findings[0].line - 1]


def test_a_loaded_length_of_zero_is_a_degenerate_launch(bench, kernels, empty, integers):
    x = empty(4, 512)
    assert rules(bench(kernels.copy_ragged, (4,), x, integers([0] * 4), x, 512, 128)) == [
        "degenerate-launch"
    ]


def test_an_empty_grid_is_a_degenerate_launch(bench, kernels, empty):
    x = empty(128)
    assert rules(bench(kernels.add, (0,), x, x, x, 0, 128)) == ["degenerate-launch"]
