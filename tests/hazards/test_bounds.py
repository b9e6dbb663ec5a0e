"""`out-of-bounds` and `index-overflow`, on Triton's real front end."""

from dataclasses import replace

import pytest
from support import needs

from pytest_triton_sim.launch.spec import Storage

pytestmark = needs.compiler


@pytest.fixture
def overruns(bench):
    def overruns(*args, **kwargs):
        hazards = bench.check(bench.launch(*args, **kwargs)).hazards
        found = [each.figures for each in hazards if each.rule == "out-of-bounds"]
        return [(each["tensor"], each["verb"], each["elements"], each["where"]) for each in found]

    return overruns


@pytest.mark.parametrize(
    ("guarded", "expected"), [(False, [("Ends", "reads", 1, "before the start")]), (True, [])]
)
def test_a_read_before_the_start(overruns, causes, integers, guarded, expected):
    ends, lengths = integers(range(200)), integers(range(200))
    assert overruns(causes.differences, (2,), ends, lengths, 200, 128, guarded) == expected


def test_an_atomic_past_the_end(overruns, causes):
    found = overruns(causes.add_atomically, (4,), causes.empty(1024), causes.empty(1000), 256)
    assert found == [("Y", "writes", 24, "past the end")]


def test_one_bad_index_amid_a_scatter(overruns, causes, integers):
    index = integers([*range(333), 1030, *range(334, 1024)])
    found = overruns(causes.scatter, (1,), causes.empty(1024), index, causes.empty(1024), 1024)
    assert found == [("Y", "writes", 7, "past the end")]


@pytest.mark.parametrize(("programs", "rounds"), [(48, 5000), (1000, 3)])
def test_the_last_round_of_a_loop_runs_past_the_end(overruns, causes, programs, rounds):
    found = overruns(*causes.doubled(programs, 64, n=programs * 64 * rounds + 7 * 64 + 1))
    assert found == [("Y", "writes", 63, "past the end")]


def test_a_view_may_reach_into_the_rest_of_its_storage(overruns, causes):
    pool = causes.empty(4096)
    assert overruns(causes.double_one_tile, (2,), pool[:100], pool[2048:2148], 1024) == []
    late = overruns(causes.double_one_tile, (2,), pool[:100], pool[3000:3100], 1024)
    assert late == [("Y", "writes", 952, "past the end")]


@pytest.mark.parametrize(
    ("shift", "checks", "expected"),
    [(-3, True, []), (3, True, []), (0, False, [("X", "reads", 28 * 64, "past the end")])],
)
def test_block_pointers(overruns, causes, shift, checks, expected):
    x, y = causes.empty(100, 64), causes.empty(100, 64)
    assert overruns(causes.shifted_blocks, (4,), x, y, 100, shift, checks) == expected


def test_a_masked_gather_raises_no_alarm(overruns, causes, integers):
    x, y, index = causes.empty(10, 100), causes.empty(5, 100), integers([9, 3, 9, 0, 1])
    assert overruns(causes.gather_rows, (1,), x, index, y, 5, 100, 8, 128) == []


@pytest.mark.parametrize(
    ("flags", "unreliable", "expected"),
    [
        ([1, 1, 1], (), [("X", "reads", 64, "past the end")]),
        ([1, 0, 1], (), []),
        ([1, 1, 1], ("Flags",), []),
        ([1, 1, 1], ("Table",), []),
    ],
)
def test_an_address_from_a_table(overruns, causes, integers, flags, unreliable, expected):
    x, y, table = causes.empty(4, 64), causes.empty(3, 64), integers([0, 4, 3])
    found = overruns(
        causes.copy_pages, (1,), x, table, integers(flags), y, 3, unreliable=unreliable
    )
    assert found == expected


AT = "at = tl.program_id(0) * 64 + tl.arange(0, 64)\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tl.store(Y + at, 1.0, mask=at < n)", None),
        ("tl.store(Y + at, 1.0, mask=at <= n)", 1),
        ("tl.store(Y + at, 1.0, mask=n > at)", None),
        ("tl.store(Y + at, 1.0, mask=~(at >= n))", None),
        ("tl.store(Y + at, 1.0, mask=(at < n) | (at == 1010))", 11),
        ("tl.store(Y + at, 1.0, mask=at.to(tl.float32) < n)", None),
        ("tl.store(Y + at, 1.0, mask=tl.arange(0, 64) < n)", 24),
        ("tl.store(Y + at % n, 1.0)", None),
        ("tl.store(Y + tl.minimum(at, n - 1), 1.0)", None),
        ("tl.store(Y + tl.where(at < n, at, 0), 1.0)", None),
        ("tl.store(Y + at // 2 + 500, 1.0)", 12),
        ("if tl.program_id(0) * 64 + 64 > n: return\ntl.store(Y + at, 1.0)", None),
        ("if tl.program_id(0) * 64 > n: return\ntl.store(Y + at, 1.0)", 24),
        ("if tl.program_id(0) == 7: at += 600\ntl.store(Y + at, 1.0, mask=at != 0)", 112),
        ("if n / 3 > 0: tl.store(Y + at, 1.0)", 24),
        ("tl.store(Y + (at * 0.977 + 0.5).to(tl.int32), 1.0)", None),
        ("tl.store(Y + (at * 0.978 + 0.5).to(tl.int32), 1.0)", 1),
        # Whether these run depends on floats in memory, so they are only possible.
        ("if tl.load(Y) > 0: tl.store(Y + at, 1.0)", None),
        ("tl.store(Y + at, 1.0, mask=tl.load(Y) > 0)", None),
        ("p = Y + at\nfor _ in range(n // 500):\n  tl.store(p, 1.0, mask=at < 8)\n  p += 999", 7),
        ("i = 1\nwhile i < n:\n  i *= 2\ntl.store(Y + i, 1.0)", 25),
        ("i = 0\nfor k in range(n // 20):\n  i += k\ntl.store(Y + i, 1.0)", 226),
        ("tl.store(Y + tl.cumsum(tl.arange(0, 64), 0), 1.0)", 1017),
    ],
)
def test_only_what_is_shown_to_leave_its_storage(bench, overruns, empty, body, expected):
    found = overruns(bench.jit(AT + body, "Y, n"), (16,), empty(1000), 1000)
    assert found == ([("Y", "writes", expected, "past the end")] if expected else [])


def test_one_program_among_many_is_found_in_a_huge_tensor(bench, empty):
    body = """
        pid = tl.program_id(0).to(tl.int64)
        for tile in range(pid * 4096, pid * 4096 + 4096):
            shift = tl.where(pid == 31_007, -(2**40), 0)
            tl.store(Y + tile * 64 + tl.arange(0, 64) + shift, 1.0)
    """
    launch = bench.launch(bench.jit(body, "Y"), (65_535,), empty(100))
    huge = replace(launch, storages=(Storage(65_535 * 4096 * 64 * 4, None),))
    (hazard,) = bench.check(huge).hazards
    assert (hazard.rule, hazard.figures["program"]) == ("out-of-bounds", "31007")


@pytest.mark.parametrize(
    ("offset", "result"),
    [
        ("(row * 4096).to(tl.int64) + lanes", "product"),
        ("row.to(tl.int64) * 4096 + lanes", None),
        ("row * 2048 + row * 2048 + lanes", "sum"),
        ("(row.to(tl.int64) * 4096).to(tl.int32) + lanes", "cast"),
        # A hash is meant to wrap.
        ("(row * 1_000_003 & 0xFFFF) * 4096 + lanes", None),
        ("row * 8192 - row * 8191 + lanes", None),
    ],
)
def test_an_offset_that_wraps(bench, empty, offset, result):
    body = f"""
        lanes = tl.arange(0, 4096)
        for row in range(tl.program_id(0), rows, 48):
            at = {offset}
            tl.store(Y + at, 1.0)
    """
    launch = bench.launch(bench.jit(body, "Y, rows"), (48,), empty(100), 600_000)
    checked = bench.check(replace(launch, storages=(Storage(600_000 * 4096 * 4, None),)))
    found = [(each.rule, each.spot.line, each.figures["result"]) for each in checked.hazards]
    assert found == ([("index-overflow", 4, result)] if result else [])


def test_an_offset_that_wraps_back_into_its_tensor(bench, empty):
    kernel = bench.jit("tl.load(X + tl.program_id(0) * stride, volatile=True)", "X, stride")
    launch = bench.launch(kernel, (5,), empty(100), 2**30)
    tensors = {"X": replace(launch.tensors["X"], offset=2**31)}
    checked = bench.check(replace(launch, tensors=tensors, storages=(Storage(2**36, None),)))
    assert [each.rule for each in checked.hazards] == ["index-overflow"]


@pytest.mark.parametrize(("programs", "rules"), [(4, []), (5, ["out-of-bounds"])])
def test_a_pointer_to_pointers_steps_by_eight_bytes(bench, empty, programs, rules):
    body = """
        rows = Table.to(tl.pointer_type(tl.pointer_type(tl.float16)))
        tl.store(Y + tl.program_id(0), tl.load(tl.load(rows + tl.program_id(0))))
    """
    table = empty(4, dtype="int64")
    launch = bench.launch(bench.jit(body, "Table, Y"), (programs,), table, empty(8))
    assert [each.rule for each in bench.check(launch).hazards] == rules
