"""A launch is judged as the chosen release would judge it."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from support import needs

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.compiler.releases import RELEASES
from pytest_triton_sim.diagnosis.rules import blocker_of
from pytest_triton_sim.launch import compat

pytestmark = needs.compiler

UB_BYTES = 192 * 1024
HELPERS = """
import triton.language.extra.cann.extension as al
import triton.language.extra.cann.libdevice as libdevice
from triton.language.extra import libdevice as empty

@triton.jit
def pick(a, n):
    if n > 3:
        return a
    else:
        return a + 1
"""
SQUARE = "at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]; m = tl.load(X + at)"
#: What no release compiles, and a part of the fix.
REFUSED = {
    "x += n > 0 and n > 1 and n > 2": "(a and b) and c",
    "x += 0 < n < 4": "(a < b) & (b < c)",
    "if N in (1, 256): x += 1": "with ==",
    "both = x, x; x += both[0]": "a variable for each",
    "y = [x for i in range(2)]": "tl.static_range",
    "x += tl.zeros(*[(N,), tl.float32])": "one by one",
    "x += tl.sum(x, dtype=tl.float32)": "convert its operand",
    "x += tl.reduce_or(x.to(tl.int32), 0)": "write it with",
    "for i in range(n):\n    if i > 3: break": "`while`",
    "for i in range(n):\n    if i > 3: return": "`while`",
    "for i in range(n):\n    x = pick(x, i)": "one `return`",
    "tl.static_assert(n > 1)": "tl.device_assert",
    "al.fixpipe(x, x)": "950",
    "x = x ** 2": "multiply",
    "x = empty.tanh(x)": "import libdevice from triton.language.extra.cann",
    "x = (x.to(tl.float64) * 2).to(tl.float32)": "compute in float32",
    "x = (x.to(tl.uint32) // 3).to(tl.float32)": "compute in float32",
}
#: What the pinned front end lacks, and the first release that has it.
LATER = {
    'with al.scope(core_mode="vector"): x += 1': "3.2.1",
    "x += al.sub_vec_id()": "3.2.1",
    "x = libdevice.fast_expf(x)": "3.2.1",
    "x = libdevice.atan2(x, x)": "3.2.1",
    "x = libdevice.fmod(x, x)": "3.2.1",
    'x += x.to(tl.int8, overflow_mode="saturate")': "3.2.1",
    "x += tl.umulhi(x.to(tl.int64), x.to(tl.int64))": "3.2.1",
    "x += tl.make_tensor_descriptor(X, [N], [1], [N]).load([0])": "3.2.1",
    "x += al.SYNC_HINT()": "3.2.2",
    "x = pick(x, n)": "3.2.1",
}


@pytest.fixture
def around(bench, empty):
    """Makes the launch of a kernel that has these lines between a load and a store."""
    compat.install()

    def launch(lines, programs=1):
        body = f"x = tl.load(X + tl.arange(0, N))\n{lines}\ntl.store(X + tl.arange(0, N), x)"
        kernel = bench.jit(body, "X, n, N: tl.constexpr", HELPERS)
        return bench.launch(kernel, (programs,), empty(2**16), 5, 256)

    return launch


def refusal(bench, launch, release):
    try:
        bench.profile(launch, release=release)
    except NoProfile as error:
        return error.reason
    return None


@pytest.mark.parametrize("lines", REFUSED)
def test_what_no_release_takes_is_the_kernels_error_with_a_fix(bench, around, lines):
    launch = around(lines)
    reason = refusal(bench, launch, None)
    assert reason.kind == "error"
    assert REFUSED[lines] in reason.detail
    assert launch.function_at(reason.file, reason.line)


@pytest.mark.parametrize("lines", LATER)
def test_a_later_feature_is_a_tool_limit_only_for_a_release_that_has_it(bench, around, lines):
    launch = around(lines)
    for release in RELEASES:
        reason = refusal(bench, launch, release)
        assert reason.kind == ("tool-limit" if release >= LATER[lines] else "error")
        assert ("or use" in reason.detail) == (reason.kind == "error")


@pytest.mark.parametrize(
    ("call", "first"),
    [
        ('tl.dot(m, m, input_precision="tf32")', "3.2.1"),
        ('tl.dot(m.to(tl.float16), m.to(tl.float16), input_precision="hf32")', "3.2.1"),
        ("tl.dot(m, m, allow_tf32=True)", "3.2.2"),
    ],
)
def test_a_precision_compiles_from_the_release_that_takes_it(bench, empty, call, first):
    kernel = bench.jit(f"{SQUARE}\ntl.store(X + at, {call})", "X")
    launch = bench.launch(kernel, (1,), empty(256))
    compiles = [refusal(bench, launch, release) is None for release in RELEASES]
    assert compiles == [release >= first for release in RELEASES]


def test_a_name_that_the_release_has_moved_is_noted(bench, around):
    launch = around("x += tl.get_element(x, (1,))")
    old, new = (bench.profile(launch, release=each).notes for each in ("3.2.0", "3.2.2"))
    assert ([note.kind for note in old], new[0].figures["name"]) == ([], "tl.get_element")


@pytest.mark.parametrize("seed", range(4))
def test_only_a_compiler_that_retries_fits_a_loop_with_single_buffers(bench, empty, seed):
    """A loop's tile has two buffers. ascendnpu-ir 1.0.0 and 1.1.0 never drop the second."""
    generator = random.Random(seed)
    dtype, width = generator.choice([("float32", 4), ("float16", 2), ("int8", 1)])
    tile_bytes = 4096 * generator.choice([range(4, 25), range(25, 49), range(49, 80)][seed % 3])
    body = """
        for start in range(0, n, BLOCK):
            at = start + tl.arange(0, BLOCK)
            tl.store(Y + at, tl.load(X + at))
    """
    kernel, x = bench.jit(body, "X, Y, n, BLOCK: tl.constexpr"), empty(2**20, dtype=dtype)
    launch = bench.launch(kernel, (1,), x, x, 2**19, tile_bytes // width)
    for release in RELEASES:
        needed = tile_bytes * (1 if release == "3.2.2" else 2)
        reason = refusal(bench, launch, release)
        assert (reason and reason.overflow.needed_bytes) == (needed if needed > UB_BYTES else None)
        if reason:
            assert ("multibuffer=False" in blocker_of(reason).advice) == (tile_bytes <= UB_BYTES)


@pytest.mark.parametrize(
    ("offset", "mask", "loops"),
    [
        ("tl.program_id(0) * N", "x > 0", True),
        ("tl.program_id(0) * n", "x > 0", False),
        ("tl.program_id(0) * 2 * N", "x > 0", False),
        ("tl.program_id(0) * n", "tl.arange(0, N) < n", True),
    ],
)
def test_a_store_that_takes_a_lock_rules_out_the_loop(bench, around, offset, mask, loops):
    store = f"tl.store(X + ({offset} + tl.arange(0, N)), tl.where(x > 1, x, 0.0), mask={mask})"
    profile = bench.profile(around(store, programs=100))
    assert profile.loops_over_grid is loops
    assert ("blockify" in Path(profile.log).read_text(encoding="utf-8")) is loops


@pytest.mark.parametrize(
    ("keyword", "release", "fix"),
    [
        ("num_wraps", "3.2.2", "did you mean num_warps?"),
        ("enable_mixed_cv", "3.2.0", "or use 3.2.1 or later"),
        ("enable_mixed_cv", "3.2.2", None),
    ],
)
def test_a_keyword_that_the_release_does_not_know(bench, around, keyword, release, fix):
    reason = refusal(bench, replace(around(""), options={keyword: True}), release)
    assert (reason and (reason.kind, reason.detail[-len(fix) :])) == (fix and ("error", fix))
