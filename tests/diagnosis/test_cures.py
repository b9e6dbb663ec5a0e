"""A gain is that of the cure that is named, and a cause without a cure is no next step."""

import random
from dataclasses import replace

import pytest
import torch
from support import needs

from pytest_triton_sim.backends.offline.trials import CompiledTrials
from pytest_triton_sim.chips import CHIPS, DEFAULT_SOC
from pytest_triton_sim.compiler.patience import Patience
from pytest_triton_sim.compiler.releases import RELEASES
from pytest_triton_sim.diagnosis.diagnose import Diagnosis, with_figures
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.estimator.causes import what_if
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.explain import explain
from pytest_triton_sim.model import Case
from pytest_triton_sim.workspace import cache

pytestmark = needs.compiler

SCORE = """
for job in range(tl.program_id(0), 24 * 64, 24):
    n, h, d = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 128)
    keys = tl.load(K + (job * 128 + n[:, None]) * 128 + d[None, :])
    scale = tl.load(S + job * 128 + n)
    q = tl.load(Q + (job * 64 + h[:, None]) * 128 + d[None, :])
    {before}
    hits = {product}
    tl.store(Out + job * 128 + n, tl.sum(tl.abs(hits), 0))
"""
PLAIN = "tl.dot(q, tl.trans(keys))"
WIDENED = "tl.dot(q.to(keys.dtype), tl.trans(keys))"


@pytest.fixture
def score(bench, empty):
    def run(before, product):
        kernel = bench.jit(SCORE.format(before=before, product=product), "Q, K, S, Out")
        q, k = (empty(24 * 64 * n, 128, dtype="bfloat16") for n in (64, 128))
        return bench(kernel, (24,), q, k, empty(24 * 64 * 128), empty(24 * 64 * 128))

    return run


def steps(case):
    return [finding for finding in case.findings if finding.advice]


def assert_kept(finding, before, after, within=1.1):
    assert 1 / within < finding.gain / (before.cycles / after.cycles) < within


def test_a_scale_before_a_product_is_to_go_after_it(score):
    before = score("keys = keys * scale[:, None]", WIDENED)
    first = before.findings[0]
    assert (first.rule, first.text) == ("cube-waits-for-vector", "keys = keys * scale[:, None]")
    assert "through Vector" in first.message
    assert "fp32" in first.message
    assert "scale the product" in first.advice
    after = score("pass", f"{PLAIN} * scale[None, :]")
    assert_kept(first, before, after)
    crossings = [(each.source, each.avoidable) for each in before.hand_offs]
    assert sorted(crossings) == [("cube", ""), ("vector", "cast"), ("vector", "scale")]
    scaled = next(each for each in before.hand_offs if each.avoidable == "scale")
    assert (scaled.line, scaled.to_line) == (first.line, first.line + 1)
    assert (scaled.size, scaled.times) == (128 * 128 * 4, 64)
    assert [(each.source, each.avoidable) for each in after.hand_offs] == [("cube", "")]


def test_a_scale_along_the_sum_of_a_product_cannot_move(score):
    case = score("keys = keys * scale[None, :]", WIDENED)
    assert len(case.hand_offs) == 3
    assert "scale" not in [each.avoidable for each in case.hand_offs]
    assert "scale" not in [finding.figures.get("kind") for finding in case.findings]


def test_a_cast_before_a_product_is_to_go(score):
    before = score("keys = keys.to(tl.float32)", WIDENED)
    first = before.findings[0]
    assert (first.rule, first.figures["kind"]) == ("cube-waits-for-vector", "cast")
    assert_kept(first, before, score("pass", PLAIN))


def test_attention_gets_fewer_rounds_that_compile(bench, kernels, empty):
    def attention(programs, rows, keys):
        x, out = (empty(4096, 64, dtype="float16") for _ in "xo")
        return bench(kernels.attention, (programs,), x, x, x, out, 4096, 64, rows, keys)

    before = attention(128, 32, 32)
    first = before.findings[0]
    assert "which compiles" in first.advice
    assert not [each for each in before.findings if "tiles a round" in each.advice]
    sizes = {"BM": 32, "BN": 32}
    for setting in first.figures["settings"].split(", "):
        name, value = setting.split("=")
        sizes[name] = int(value)
    assert_kept(first, before, attention(4096 // sizes["BM"], *sizes.values()), within=1.01)


ARITHMETIC = """
for first in range(tl.program_id(0) * 8, 48 * 8 * 32, 48 * 8):
    at = (first + tl.arange(0, 8))[:, None] * 512 + tl.arange(0, 512)[None, :]
    x = tl.load(X + at)
    for _ in tl.static_range(10):
        x = {}
    tl.store(Y + at, x)
"""


@pytest.fixture
def arithmetic(bench, empty):
    x, y = empty(48 * 8 * 32, 512), empty(48 * 8 * 32, 512)
    return lambda formula: bench(bench.jit(ARITHMETIC.format(formula), "X, Y, s"), (48,), x, y, 3.0)


@pytest.mark.parametrize(
    ("slow", "fast", "said"),
    [
        (
            "tl.maximum(x + s, 0.0)",
            "tl.maximum(x + s, 0.0, propagate_nan=tl.PropagateNan.ALL)",
            "propagate_nan",
        ),
        ("(x + 1) / s", "(x + 1) * (1 / s)", "reciprocal"),
    ],
    ids=["maximum", "division"],
)
def test_vector_bound_names_a_cure_for_its_operations(arithmetic, slow, fast, said):
    before = arithmetic(slow)
    first = before.findings[0]
    assert (first.rule, first.text) == ("vector-bound", f"x = {slow}")
    assert said in first.advice
    assert_kept(first, before, arithmetic(fast))


def test_arithmetic_that_is_all_needed_is_no_next_step(arithmetic):
    (found,) = (each for each in arithmetic("x * x + x").findings if each.rule == "vector-bound")
    assert (found.advice, found.points, found.gain) == ("", (), None)
    assert "multiplies" in found.message


@pytest.mark.parametrize(
    ("loop", "tile"),
    [
        (
            "for i in range(4096):\n    tl.store(Y + first + i, tl.load(X + first + i) * 2 + 1)",
            "at = first + tl.arange(0, 4096)\ntl.store(Y + at, tl.load(X + at) * 2 + 1)",
        ),
        (
            "t = 0.0\nfor i in range(4096):\n    t += tl.load(X + first + i)\n"
            "tl.store(Y + first, t)",
            "tl.store(Y + first, tl.sum(tl.load(X + first + tl.arange(0, 4096))))",
        ),
    ],
    ids=["map", "sum"],
)
def test_a_loop_over_elements_is_told_to_use_a_tile(bench, empty, loop, tile):
    x, y, head = empty(48 * 4096), empty(48 * 4096), "first = tl.program_id(0) * 4096\n"
    before, after = (bench(bench.jit(head + body, "X, Y"), (48,), x, y) for body in (loop, tile))
    (first,) = steps(before)
    assert (first.rule, "tl.arange" in first.advice) == ("scalar-lowering", True)
    assert_kept(first, before, after, within=1.3)


GATHER = """
at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
tl.store(Y + at, {})
"""


def test_a_gather_is_cured_only_if_its_table_fits_in_ub(bench, empty):
    def gather(size, value="tl.load(X + tl.load(Index + at))"):
        index = torch.arange(48 * 4096, dtype=torch.int32) * 7919 % size
        kernel = bench.jit(GATHER.format(value), "X, Index, Y")
        return bench(kernel, (48,), empty(size), index, empty(48 * 4096))

    before = gather(4096)
    after = gather(4096, "tl.gather(tl.load(X + tl.arange(0, 4096)), tl.load(Index + at), 0)")
    assert "tl.gather" in before.findings[0].advice
    assert_kept(before.findings[0], before, after, within=1.3)
    huge = gather(2**22)
    assert (huge.findings[0].rule, steps(huge)) == ("scalar-lowering", [])


def test_a_gather_within_a_row_needs_room_only_for_that_row(bench, empty):
    body = """
    row, at = X + tl.program_id(0) * 4096, tl.arange(0, 4096)
    tl.store(Y + tl.program_id(0) * 4096 + at, {})
    """
    x, y, index = empty(96, 4096), empty(96, 4096), torch.arange(4096, dtype=torch.int32) * 7 % 4096
    values = (
        "tl.load(row + tl.load(Index + at))",
        "tl.gather(tl.load(row + at), tl.load(Index + at), 0)",
    )
    before, after = (
        bench(bench.jit(body.format(value), "X, Index, Y"), (96,), x, index, y) for value in values
    )
    assert "tl.gather" in before.findings[0].advice
    assert_kept(before.findings[0], before, after, within=1.3)


def test_a_small_index_does_not_make_a_huge_table_fit(bench, empty):
    body = "at = tl.arange(0, 4096)\ntl.store(Y + at, tl.load(X + tl.load(Index + at)))"
    index = torch.arange(4096, dtype=torch.int32) % 2 * (2**22 - 1)
    case = bench(bench.jit(body, "X, Index, Y"), (1,), empty(2**22), index, empty(4096))
    assert "tl.gather" not in " ".join(finding.advice for finding in case.findings)


def test_repeated_loads_name_every_tensor_that_the_gain_counts(bench, empty):
    body = """
    for row in range(tl.program_id(0), 48 * 256, 48):
        at = tl.arange(0, 2048)
        x = tl.load(X + row * 2048 + at)
        tl.store(X + row * 2048 + at, x * tl.load(W + at) + tl.load(B + at))
    """
    launch = bench.launch(
        bench.jit(body, "X, W, B"), (48,), empty(48 * 256, 2048), empty(2048), empty(2048)
    )
    (found,) = (each for each in bench.profile(launch).causes if each.rule == "repeated-loads")
    assert set(found.figures["tensor"].split(" and ")) == {"W", "B"}


def test_rows_that_an_index_places_are_not_to_be_joined(bench, empty):
    body = """
    at, row = tl.arange(0, 512), tl.program_id(0)
    tl.store(Y + {} * 512 + at, tl.load(X + row * 512 + at))
    """
    x, y, index = empty(4096, 512), empty(4096, 512), torch.arange(4096, dtype=torch.int32).flip(0)
    in_order, placed = (
        bench(bench.jit(body.format(row), "X, Index, Y"), (4096,), x, index, y)
        for row in ("row", "tl.load(Index + row)")
    )
    assert "2-D tile" in in_order.findings[0].advice
    assert not steps(placed)


def test_programs_that_take_tiles_in_turn_are_not_told_to(bench, causes):
    case = bench(*causes.doubled(48, 8192, n=8192 * (48 * 2 + 4)))
    assert "imbalance" not in [finding.rule for finding in case.findings]


def test_idle_cores_get_the_size_that_fills_them(bench, causes):
    before = bench(*causes.multiplied(128, 128, 128, n=256, dtype=torch.float32))
    (found,) = (each for each in before.findings if each.rule == "idle-cores")
    sizes = {"BM": 128, "BN": 128, found.figures["name"]: found.figures["then"]}
    kernel, _, *arguments = causes.multiplied(*sizes.values(), 128, n=256, dtype=torch.float32)
    grid = tuple(map(int, found.figures["grid"].split("x")))
    assert_kept(found, before, bench(kernel, grid, *arguments), within=1.001)


@pytest.mark.parametrize("seed", range(4))
def test_a_setting_that_is_promised_compiles_and_wins_its_gain(bench, empty, seed):
    """The kernels keep many tiles alive, in ways that the size of one tile does not foretell."""
    rng = random.Random(seed)
    formulas = ["tl.where(x > y, x, y * 2)", "tl.sigmoid(x) * y", "x.to(tl.int64).to(x.dtype) + y"]
    steps_of_loop = [f"    x, y = y, {rng.choice(formulas)}" for _ in range(rng.randint(1, 3))]
    body = [
        "for start in range(tl.program_id(0) * BLOCK, n, BLOCK * 48):",
        "    at = start + tl.arange(0, BLOCK)",
        "    x, y = tl.load(X + at, mask=at < n), tl.load(Y + at, mask=at < n)",
        *steps_of_loop,
        "    tl.store(Y + at, x + y, mask=at < n)",
    ]
    kernel = bench.jit("\n".join(body), "X, Y, n, BLOCK: tl.constexpr")
    dtype, n = rng.choice(["float16", "float32"]), 48 * 2**16

    def run(block):
        return bench(kernel, (48,), empty(n, dtype=dtype), empty(n, dtype=dtype), n, block)

    before = run(rng.choice([8, 64, 256]))
    promised = [finding for finding in steps(before) if "then" in finding.figures]
    assert promised
    for finding in promised:
        assert_kept(finding, before, run(finding.figures["then"]), within=1.001)


SHARED_ROW = """
columns = tl.arange(0, 512)
for row in range(tl.program_id(0), 48 * 256, 48):
    at = row * 512 + columns
    tl.store(Y + at, tl.load(X + at) * tl.load(W + {index}))
"""


def test_plain_addresses_are_promised_no_more_than_the_queue_at_their_line_leaves(bench, empty):
    def run(index):
        kernel = bench.jit(SHARED_ROW.format(index=index), "X, W, Y, N")
        return bench(kernel, (48,), empty(48 * 256, 512), empty(512), empty(48 * 256, 512), 512)

    before = run("at % N")
    assert before.findings[0].rule == "scalar-lowering"
    assert_kept(before.findings[0], before, run("columns"), within=1.5)


LEAST_OF_ALL = """
x = tl.load(X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
tl.atomic_min(Y, tl.min(x))
"""


def test_a_larger_tile_is_tried_where_two_causes_hide_each_other(bench, empty):
    """Fewer programs start sooner and queue less. Neither alone wins anything."""
    kernel = bench.jit(LEAST_OF_ALL, "X, Y, BLOCK: tl.constexpr")

    def run(block):
        return bench(kernel, (2**16 // block,), empty(2**16), empty(1), block, release="3.2.0")

    before = run(512)
    first = steps(before)[0]
    assert (first.rule, "which compiles" in first.advice) == ("program-overhead", True)
    assert_kept(first, before, run(first.figures["then"]), within=1.001)


def test_a_larger_tile_is_tried_though_its_what_if_was_given_up(bench, causes, monkeypatch):
    launch = bench.launch(*causes.multiplied(32, 32, 32))
    trials = CompiledTrials(
        bench.save(launch), DEFAULT_SOC, RELEASES["3.2.2"], Patience(launch, 120)
    )
    walked = trials.walk(launch)
    monkeypatch.setattr(what_if, "LIMITS", replace(what_if.LIMITS, most_steps=1))
    profile, _ = explain(walked, CostModel(CHIPS[DEFAULT_SOC]), trials=trials)
    assert [each.rule for each in profile.causes if "settings" in each.figures] == [
        "small-transfers"
    ]


LONG_PRODUCT = """
rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
at, peak = Sum + rows[:, None] * 64 + columns[None, :], tl.zeros((64,), tl.float32)
for start in range(0, n, BLOCK):
    inner = start + tl.arange(0, BLOCK)
    a = tl.load(A + rows[:, None] * n + inner[None, :])
    b = tl.load(B + inner[:, None] * 64 + columns[None, :])
    total = tl.load(at) + tl.dot(a, b)
    peak = tl.maximum(peak, tl.max(total, 1))
    tl.store(at, total + 0 * peak[:, None])
"""


def test_a_product_that_stores_its_sum_in_each_round_gets_fewer_rounds(bench, empty):
    kernel = bench.jit(LONG_PRODUCT, "A, B, Sum, n, BLOCK: tl.constexpr")
    a, b = empty(24 * 64, 2048, dtype="float16"), empty(2048, 64, dtype="float16")

    def run(block):
        return bench(kernel, (24,), a, b, empty(24 * 64, 64), 2048, block)

    before = run(32)
    (found,) = (each for each in steps(before) if each.rule == "small-transfers")
    assert_kept(found, before, run(found.figures["then"]), within=1.001)


@pytest.mark.parametrize("has_time", [True, False])
def test_a_profile_is_cached_only_if_its_cures_had_time(bench, causes, tmp_path, has_time):
    """Else a run with a longer timeout, or on an idle machine, would still find no cure."""
    launch = bench.launch(*causes.multiplied(32, 32, 32))
    patience = Patience(launch, 120)
    trials = CompiledTrials(bench.save(launch), DEFAULT_SOC, RELEASES["3.2.2"], patience)
    walked = trials.walk(launch)
    if not has_time:
        patience.seconds = 0
    profile, _ = explain(walked, CostModel(CHIPS[DEFAULT_SOC]), trials=trials)
    assert any("settings" in each.figures for each in profile.causes) == has_time
    assert cache.put(tmp_path / "cache", "0" * 64, launch, profile) == has_time
    assert any("--triton-sim-timeout" in word_note(note) for note in profile.notes) != has_time
    case = with_figures(Case("a", "estimated"), profile, Diagnosis())
    assert case.cut_short == (None if has_time else "cures-out-of-time")
