"""Where a launch's accesses lie changes its time: in shared lines, in L2, and in a core's cache.

Device times that are quoted are from the measurements that `docs/accuracy.md` credits.
"""

import pytest
from support import needs

pytestmark = needs.compiler

GATHER_ROWS = """
rows = tl.load(index + tl.program_id(0) * 64 + tl.arange(0, 64))
total = tl.zeros((64, 64), tl.float32)
for start in range(0, 512, 64):
    at = rows[:, None] * 512 + start + tl.arange(0, 64)[None, :]
    total += tl.load(x + at, mask=(tl.arange(0, 64) < live)[:, None], other=0)
tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), tl.sum(total, 1))
"""


def test_masked_rows_of_a_gather_meet_at_one_line(bench, empty, integers):
    kernel = bench.jit(GATHER_ROWS, "x, index, out, live")
    x, out = empty(4096, 512), empty(16 * 64)
    apart = integers([[64 * program + row for row in range(64)] for program in range(16)])
    met = apart * (integers(range(64)) < 40)
    spread, padded = (bench(kernel, (16,), x, index, out, 40) for index in (apart, met))
    assert padded.cycles > 3 * spread.cycles
    assert padded.vector.top_pipe == "MTE2"
    first = padded.findings[0]
    assert first.figures == {"kind": "same-index", "tensor": "x"}
    assert first.gain == pytest.approx(padded.cycles / spread.cycles, rel=0.1)


def test_masked_lanes_are_no_part_of_a_footprint(bench, empty, integers):
    """Else an edit after which the compiler reads none would seem to leave work out."""
    index = integers([[64 * program + row for row in range(64)] for program in range(16)])
    kernel = bench.jit(GATHER_ROWS, "x, index, out, live")
    work = bench(kernel, (16,), empty(4096, 512), index, empty(16 * 64), 40).work
    assert work.bytes_read > 16 * 64 * 512 * 4
    assert work.footprints["x"].read == 16 * 40 * 512 * 4


def test_tiny_stores_of_many_cores_queue_at_their_line(bench, empty):
    body = "for n in range(8):\n    tl.store(out + tl.program_id(0) * pitch + n, n)"
    kernel, out = bench.jit(body, "out, pitch"), empty(480 * 256, dtype="int16")
    packed, apart = (bench(kernel, (480,), out, pitch) for pitch in (8, 256))
    assert packed.cycles > 2 * apart.cycles
    assert packed.vector.top_pipe == "MTE3"


def test_cores_that_pass_through_the_same_lines_fall_into_step(bench, empty):
    """On a device, 40 cores that copy neighbouring words take 235 cycles a round."""
    body = """
    for n in range(512):
        at = n * 8192 + tl.program_id(0) * pitch + tl.arange(0, 1)
        tl.store(out + at, tl.load(x + at))
    """
    kernel, x, out = bench.jit(body, "x, out, pitch"), empty(512, 8192), empty(512, 8192)
    together, apart = (bench(kernel, (40,), x, out, pitch) for pitch in (2, 128))
    assert together.cycles < 1.2 * apart.cycles


def test_a_small_part_of_a_huge_tensor_stays_in_l2(bench, empty):
    body = """
    total = tl.zeros((8192,), tl.float32)
    for n in range(1024):
        total += tl.load(x + (tl.program_id(0) * 16 + n % 16) * 8192 + tl.arange(0, 8192))
    tl.store(out + tl.program_id(0), tl.sum(total))
    """
    kernel, out = bench.jit(body, "x, out"), empty(48)
    small, huge = (bench(kernel, (48,), empty(n), out) for n in (48 * 16 * 8192, 2**29))
    assert huge.cycles == small.cycles
    assert huge.bound == small.bound


def test_a_gather_costs_what_its_indices_spread_over(bench, empty, integers):
    body = """
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(out + at, tl.load(table + tl.load(index + at)))
    """
    kernel, table, out = bench.jit(body, "table, index, out"), empty(2**20), empty(4096)
    scrambled = integers([n * 40_503 for n in range(4096)])
    near, far = (bench(kernel, (2,), table, scrambled % n, out) for n in (256, 2**20))
    assert far.cycles > 2 * near.cycles


@pytest.mark.parametrize(("release", "is_scalar"), [("3.2.0", True), ("3.2.1", False)])
def test_later_releases_keep_an_int64_range_out_of_a_select(bench, empty, release, is_scalar):
    body = """
    at = tl.load(ends).to(tl.int64) + tl.arange(0, 1024)
    is_live = at < tl.load(ends + 1).to(tl.int64)
    values = tl.where(is_live, tl.load(x + at, mask=is_live) + 1, 7)
    tl.store(x + tl.arange(0, 1024), values)
    """
    kernel = bench.jit(body, "x, ends")
    case = bench(kernel, (1,), empty(1024), empty(2, dtype="int32"), release=release)
    assert (case.work.scalar_accesses > 1024) == is_scalar
