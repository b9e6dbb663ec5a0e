"""Each cause is named, its cure removes it, and the gain is about the one that was predicted."""

import itertools
import json
import re
from pathlib import Path

import pytest
from support import needs

from pytest_triton_sim.diagnosis import wording

pytestmark = needs.compiler

MANUAL = " ".join((needs.CHECKOUT / "docs" / "rules.md").read_text(encoding="utf-8").split())
#: For each of the `PAIRS`: what its finding says, and a part of its line.
EXPECTED = {
    "idle-cores": ("1 program for 48 Vector cores.* over 48 programs", "at = "),
    "imbalance": (r"4\d\.\d times the average", "program_id"),
    "program-overhead": ("6,144 programs.* launch 48 programs", "program_id"),
    "small-transfers": ("512 bytes.* raise BLOCK from 64 to 8192, which compiles", "tl.store"),
    "small-transfers rows": ("take 4 rows at a time", "tl.load"),
    "small-transfers cube": (r"16x16 by 16x16, and Cube reaches 0\.\d% of its peak", "tl.dot"),
    "scattered-access": ("X is read in 786,432 separate runs of 64 bytes", "tl.load"),
    "masked-work": ("88% of the 64x128 tile.* lower TILE from 64 to 8,", "tl.sigmoid"),
    "repeated-loads": ("same bytes of X again: 50%.* merge the passes", "again = "),
    "scalar-lowering": ("fetches 1,024 elements one by one", "tl.minimum"),
    "vector-bound": ("checks for NaN.* propagate_nan", "tl.maximum"),
    "cube-waits-for-vector": ("through Vector.* scale the product", "keys * scale"),
    "compute-bound": ("in fp32", "tl.dot"),
    "memory-bound": ("read 16 MiB 16.0 times over", "tl.load"),
    "barrier-overhead": ("wait for the one before", "x * 0.5"),
}


def rules(case):
    return [finding.rule for finding in case.findings]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_cause_and_its_cure(bench, causes, name):
    release = "3.2.1" if name == "program-overhead" else None  # 3.2.2 makes the loop itself.
    before, after = (bench(*launch(), release=release) for launch in causes.PAIRS[name])
    first, (said, line) = before.findings[0], EXPECTED[name]
    assert first.rule == name.split()[0]
    assert re.search(said, f"{first.message} {first.advice}")
    assert line in first.text
    assert first.rule not in [finding.rule for finding in after.findings if finding.gain]
    assert 1 / 1.5 < first.gain / (before.cycles / after.cycles) < 1.5
    gains = [finding.gain for finding in before.findings]
    assert gains == sorted(gains, reverse=True)
    assert gains[-1] >= 1.1
    is_less_work = name in ("vector-bound", "cube-waits-for-vector")
    assert is_less_work or first.gain <= 1.01 * before.cycles / before.bound.cycles
    assert after.bound.cycles <= after.cycles
    assert not [hot for hot in before.hot_lines if hot.text.startswith(("for ", "def "))]
    assert ("passes" in first.advice) == (name == "repeated-loads")

    assert f"{wording.gain(before, first)}: {wording.message(before, first)}" in MANUAL
    assert f"try: {first.advice}" in MANUAL
    assert f"~{before.cycles:,} to ~{after.cycles:,} cycles" in MANUAL


@pytest.mark.parametrize("n", [48 * 8192 * 16, 48 * 8192 * 400], ids=["in L2", "beyond it"])
def test_a_kernel_at_the_limit_has_no_next_step(bench, causes, n):
    case = bench(*causes.doubled(48, 8192, n=n))
    (near,) = case.findings
    assert (near.rule, near.advice, near.points, near.gain) == ("near-limit", "", (), None)
    assert "confirm" in near.message
    assert case.bound.by == "memory"
    assert case.bound.fraction == case.bound.cycles / case.cycles > 1 / 1.3


def test_a_tiny_shape_is_too_small_to_judge(bench, causes):
    case = bench(*causes.tiled(2, 128))
    assert (rules(case), case.bound.by) == (["near-limit"], "launch")
    assert "too small to judge" in case.notes[0]


def test_a_scatter_by_data_is_named_and_is_no_next_step(bench, causes):
    (found,) = bench(*causes.permuted()).findings
    assert "Y is written in 49,152 separate runs of 4 bytes" in found.message
    assert (found.rule, found.advice, found.gain) == ("scattered-access", "", None)


def test_a_strided_load_is_blamed_and_not_the_store_that_it_pads(bench, causes):
    x, y = causes.empty(48 * 2048 * 5), causes.empty(48 * 2048)
    first = bench(causes.every_nth, (48,), x, y, 5, 2048).findings[0]
    assert (first.rule, first.figures["tensor"]) == ("scattered-access", "X")
    assert first.text.startswith("x = tl.load")


def test_a_long_coupled_loop_is_scheduled_again_to_its_end(bench, kernels, empty):
    x = empty(2**21, 32, dtype="float16")
    case = bench(kernels.attention, (24,), x, x, x, x, 2**21, 32, 64, 64)
    assert case.findings[0].figures["kind"] == "mixed"
    assert not [note for note in case.notes if "given up" in note]


def test_a_few_masked_lanes_are_no_cause(bench, causes):
    x = causes.empty(4096, 60, 128)
    assert "masked-work" not in rules(bench(causes.silu_heads, (48,), x, x, 4096, 60, 64))


def test_the_compilers_loop_over_the_grid_is_not_the_users(bench, kernels, empty):
    x = empty(20_000, 100)
    launch = bench.launch(
        kernels.layer_norm, (20_000,), x, empty(100), x, empty(20_000), 100, 1e-5, 128
    )
    found = {cause.rule for cause in bench.profile(launch, release="3.2.2").causes}
    assert "small-transfers" in found
    assert not found & {"repeated-loads", "barrier-overhead", "scalar-lowering"}


def test_the_tile_of_a_looped_program_is_to_be_raised(bench, causes):
    first = bench(*causes.tiled(6144, 1024)).findings[0]
    assert first.message.startswith("each program moves only 8 KiB")
    assert first.advice.startswith("raise BLOCK from 1024")


def test_a_few_looped_programs_that_run_alone_are_named(bench, causes):
    case = bench(*causes.multiplied(128, 128, 128, 768))
    (found,) = (each for each in case.findings if each.rule == "imbalance")
    assert (found.figures["kind"], found.figures["last"]) == ("last-wave", 36 - 24)


@pytest.mark.parametrize(
    ("block", "advice"),
    [(32, "raise BLOCK from 32 to 128"), (256, "step through it with tl.extract_slice")],
)
def test_the_rounds_of_a_recurrence_are_not_joined(bench, causes, block, advice):
    x = causes.empty(512, 8192)
    case = bench(causes.running_mean, (8192 // block,), x, x, 512, 8192, block)
    assert advice in case.findings[0].advice


@pytest.mark.parametrize(("use", "kind"), [("as values", "addresses"), ("as indices", "gather")])
def test_only_loaded_addresses_make_a_gather(bench, causes, integers, use, kind):
    x, steps = causes.empty(2048), integers([*range(64)] * 32)
    case = bench(causes.weigh, (2,), x, causes.empty(100), steps, x, 100, 1024, use)
    (finding,) = (each for each in case.findings if each.rule == "scalar-lowering")
    assert finding.figures["kind"] == kind


def test_a_size_that_is_part_of_the_result_is_not_to_be_raised(bench, causes):
    x, y = causes.empty(48 * 64 * 128), causes.empty(48 * 64 * 128)
    case = bench(causes.norm_by_block, (48,), x, y, 128)
    assert "rows at a time" in case.findings[0].advice
    assert not [each for each in case.findings if re.search("BLOCK|as large", each.advice)]


def test_the_tile_of_a_sum_across_tiles_is_to_be_raised(bench, causes):
    case = bench(causes.sum_rows, (48,), causes.empty(48, 8192), causes.empty(48), 8192, 128)
    assert "raise BLOCK from 128" in case.findings[0].advice


def test_a_timeline_is_short_and_its_slices_do_not_overlap(bench, causes):
    case = bench(*causes.doubled(48, 64))
    events = json.loads(Path(case.timeline).read_bytes())["traceEvents"]
    lanes = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert set(lanes.values()) == {"SCALAR", "MTE2", "VECTOR", "MTE3", "left out"}
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) < 200
    for lane in lanes:
        own = sorted((e["ts"], e["dur"]) for e in slices if (e["pid"], e["tid"]) == lane)
        assert all(a[0] + a[1] <= b[0] + 1e-6 for a, b in itertools.pairwise(own))
    skipped = sum(int(re.sub(r"\D", "", e["name"])) for e in slices if "left out" in e["name"])
    assert 0.95 * case.cycles < skipped < case.cycles
    assert max(e["ts"] for e in slices) < case.microseconds / 20
    assert re.fullmatch("0+[1-9][0-9]*-+[0-9-]*", case.vector.pipes["MTE2"].activity)


def test_each_cores_load(bench, causes):
    peers = bench(*causes.doubled(3, 8192)).vector.peers
    assert [load > 0 for load in peers] == [True] * 3 + [False] * 45
