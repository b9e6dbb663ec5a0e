"""`race`: faulty kernels, each beside sound ones that look like it."""

import pytest
from support import needs

pytestmark = needs.compiler

HEAD = """
pid, lanes = tl.program_id(0), tl.arange(0, 64)
own = pid * 64 + lanes
x = tl.load(X + own)
"""
ADD = "tl.store(Y + lanes, tl.load(Y + lanes) + x)"
LOCK, UNLOCK = "while tl.atomic_cas(Lock, 0, 1) == 1: pass\n", "\ntl.atomic_xchg(Lock, 0)\n"
NEXT = "tl.load(Y + (pid + 1) % 8 * 64 + lanes)"

#: By name: the rest of the kernel, and the kind of its race.
KERNELS = {
    "own tile": ("tl.store(Y + own, x)", None),
    "one tile for all": ("tl.store(Y + lanes, x)", "writes"),
    "the same values from all": ("tl.store(Y + lanes, tl.exp(tl.load(X + lanes)))", None),
    "the same constant from all": ("tl.store(Y, 1.0)", None),
    "its own number from each": ("tl.store(Y, pid.to(tl.float32))", "writes"),
    "only the first stores": ("if pid == 0: tl.store(Y + lanes, x)", None),
    "tiles overlap by one": ("tl.store(Y + pid * 63 + lanes, x)", "writes"),
    "tiles overlap and agree": ("tl.store(Y + own - pid, tl.load(X + own - pid) * 2)", None),
    "interleaved": ("tl.store(Y + lanes * 8 + pid, x)", None),
    "interleaved too closely": ("tl.store(Y + lanes * 7 + pid, x)", "writes"),
    "all add without an atomic": (ADD, "writes"),
    "all add with an atomic": ("tl.atomic_add(Y + lanes, x)", None),
    "all double the same tile": ("tl.store(Y + lanes, tl.load(Y + lanes) * 2)", "reads"),
    "the first resets a sum": (
        "if pid == 0: tl.store(Y + lanes, 0.0)\ntl.atomic_add(Y + lanes, x)",
        "atomic",
    ),
    "each resets its own sum": ("tl.store(Y + own, 0.0)\ntl.atomic_add(Y + own, x)", None),
    "under a lock": (LOCK + ADD + UNLOCK, None),
    "after the lock": (LOCK + UNLOCK + ADD, "writes"),
    "before the lock": (f"{ADD}\n{LOCK}{UNLOCK}", "writes"),
    "in place": ("tl.store(Y + own, tl.load(Y + own) + x)", None),
    "reads a neighbour's": (f"tl.store(Y + own, {NEXT} + x)", "reads"),
    "drops a neighbour's": (
        "near = tl.load(Y + own + 8)\ntl.store(Y + own, tl.where(lanes < 56, near, x))",
        None,
    ),
    "a barrier within the program": (
        f"tl.store(Y + own, x)\ntl.debug_barrier()\ntl.store(X + own, {NEXT})",
        "reads",
    ),
    "a barrier between blocks": (
        f"tl.store(Y + own, x)\ntl.sync_block_all('all_vector', 1)\ntl.store(X + own, {NEXT})",
        None,
    ),
    "the last to arrive reads": (
        f"tl.store(Y + own, x)\nif tl.atomic_add(Lock, 1) == 7: tl.store(X + own, {NEXT})",
        None,
    ),
    "each waits for the one before": (
        "if pid > 0:\n  while tl.load(Lock, volatile=True) < pid: pass\n"
        f"{ADD}\ntl.store(Lock, pid + 1)",
        None,
    ),
    "all write and read back the same": (
        "tl.store(Y + lanes, lanes * 2.0)\ntl.store(X + own, tl.load(Y + lanes))",
        None,
    ),
    "a scatter": ("tl.store(Y + tl.load(Distinct + own), x)", None),
    "a scatter with a repeat across programs": ("tl.store(Y + tl.load(Across + own), x)", "writes"),
    "a scatter with a repeat in a tile": ("tl.store(Y + tl.load(Within + own), x)", "lanes"),
    "a repeat that marks": ("tl.store(Y + tl.load(Within + own), 1.0)", None),
    "a repeat that is masked": ("tl.store(Y + tl.load(Within + own), x, mask=own != 301)", None),
    "lanes to one element": ("tl.store(Y + pid + lanes * 0, x)", "lanes"),
    "a sum to one element": ("tl.store(Y + pid + lanes * 0, tl.sum(x))", None),
    "rounds in turn": ("for r in range(pid, 512, 8): tl.store(Y + r, tl.sum(x) + r)", None),
    "rounds that collide": ("for r in range(pid, 512, 7): tl.store(Y + r, tl.sum(x))", "writes"),
    "a partial sum from each": (
        "total = 0.0\nfor r in range(pid, 512, 8): total += tl.load(X + r)\ntl.store(Y, total)",
        "writes",
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_race_is_shown_or_there_is_none(bench, empty, integers, name):
    body, kind = KERNELS[name]
    kernel = bench.jit(HEAD + body, "X, Y, Lock, Distinct, Across, Within")
    order = [*range(511, -1, -1)]
    across, within = ([*order[:301], order[other], *order[302:]] for other in (100, 300))
    tables = map(integers, ([0], order, across, within))
    checked = bench.check(bench.launch(kernel, (8,), empty(512), empty(600), *tables))
    assert [(each.rule, each.figures["kind"]) for each in checked.hazards] == (
        [("race", kind)] if kind else []
    )


def test_a_race_names_both_statements_and_programs_and_the_element(bench, empty):
    body = """
        row = tl.program_id(0) * 4 + tl.program_id(1)
        before = tl.load(Y + 100, mask=row == 7)
        tl.store(Y + row * 10,
                 before + 1)
    """
    (race,) = bench.check(bench.launch(bench.jit(body, "Y"), (3, 4), empty(200))).hazards
    assert (race.spot.line, race.other.line) == (4, 3)
    assert race.figures == {
        "kind": "reads",
        "verb": "writes",
        "tensor": "Y",
        "element": 100,
        "program": "(2, 2)",
        "other_program": "(1, 3)",
    }


def test_two_arguments_that_share_a_storage_can_race(bench, empty):
    kernel = bench.jit("tl.store(Y + tl.program_id(0), tl.load(X + tl.program_id(0)))", "X, Y")
    pool = empty(100)
    assert not bench.check(bench.launch(kernel, (8,), pool[:8], pool[8:])).hazards
    assert bench.check(bench.launch(kernel, (8,), pool[:8], pool[7:])).hazards


@pytest.mark.parametrize(("shift", "races"), [(0, False), (1, True)])
def test_one_shifted_tile_amid_a_large_matrix(bench, empty, shift, races):
    body = """
        m, n = tl.program_id(0), tl.program_id(1)
        rows = m * 64 + tl.arange(0, 64) + tl.where((m == 77) & (n == 101), shift * 17, 0)
        at = rows[:, None] * 16384 + (n * 128 + tl.arange(0, 128))[None, :]
        tl.store(Y + at, tl.load(X + m * 128 + n))
    """
    launch = bench.launch(
        bench.jit(body, "X, Y, shift"), (256, 128), empty(2**15), empty(2**28), shift
    )
    checked = bench.check(launch)
    assert checked.is_whole
    programs = [{x.figures["program"], x.figures["other_program"]} for x in checked.hazards]
    assert programs == ([{"(77, 101)", "(78, 101)"}] if races else [])


@pytest.mark.parametrize(
    ("value", "programs", "is_whole"),
    [("1.0", 2, True), ("1.0", 48, False), ("tl.atomic_add(X, 1.0)", 2, False)],
)
def test_a_search_that_leaves_a_suspect_open_is_partial(bench, empty, value, programs, is_whole):
    kernel = bench.jit(f"tl.store(Y, {value})", "X, Y")
    checked = bench.check(bench.launch(kernel, (programs,), empty(1), empty(1)))
    assert (checked.hazards, checked.is_whole) == ((), is_whole)
